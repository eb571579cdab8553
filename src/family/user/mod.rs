//! Families that users define by functions of their own.

mod custom;
mod grid;
mod maximum_entropy;
mod tabulated;

pub use custom::{Custom, CustomFunctions};
pub use grid::{Describe, Support};
pub use maximum_entropy::{MaximumEntropy, ThetaPrior};

use std::sync::Mutex;

use crate::runtime::{Error, Result};

/// Holds the first error of a user's function, for callers that can only return NaN.
#[derive(Default)]
struct Mailbox(Mutex<Option<Error>>);

impl Mailbox {
    fn keep<T>(&self, result: Result<T>) -> Option<T> {
        let post = |error| self.0.lock().map(|mut slot| *slot = slot.take().or(Some(error)));
        result.map_err(post).ok()
    }

    fn take(&self) -> Result<()> {
        self.0.lock().ok().and_then(|mut slot| slot.take()).map_or(Ok(()), Err)
    }
}
