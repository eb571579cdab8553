use std::mem::MaybeUninit;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::{Error, Result, checked_chunks, with_capacity};

/// The most values that one result may hold: 16 GiB of floats.
const MAX_VALUES: usize = 1 << 31;
/// Clearing so many fresh values takes a few milliseconds.
const CLEARED_VALUES: usize = 1 << 20;

/// A vector that tasks fill part by part. Clearing it up front, on one thread, would take as
/// long as a simple fit.
pub struct Output<T> {
    values: Vec<T>,
    len: usize,
    claimed: AtomicUsize,
}

/// One task's share of an [`Output`].
pub struct Part<'a, T> {
    values: &'a mut [MaybeUninit<T>],
    claimed: &'a AtomicUsize,
}

impl<T: Copy + Default> Output<T> {
    pub fn new(rows: usize, width: usize) -> Result<Self> {
        let len = rows.saturating_mul(width);
        if len > MAX_VALUES {
            return Err(Error::invalid(format!(
                "the result would hold {rows} x {width} values, and the limit is {MAX_VALUES}: \
                 split the call"
            )));
        }
        Ok(Self { values: with_capacity(len)?, len, claimed: AtomicUsize::new(0) })
    }

    /// Returns a function that hands out the next so many values.
    pub fn cutter<'a>(&'a mut self) -> impl FnMut(usize) -> Part<'a, T> {
        *self.claimed.get_mut() = 0;
        let (mut rest, claimed) =
            (&mut self.values.spare_capacity_mut()[..self.len], &self.claimed);
        move |len| Part {
            values: rest.split_off_mut(..len).expect("parts fit the output"),
            claimed,
        }
    }

    pub fn finish(mut self) -> Vec<T> {
        assert_eq!(self.claimed.into_inner(), self.len, "every part is claimed");
        // SAFETY: the parts of one cutter are disjoint, and each adds its length to `claimed`
        // once, after it is initialised. The count is `len`, so all `len` values are.
        unsafe { self.values.set_len(self.len) };
        self.values
    }
}

impl<'a, T: Copy + Default> Part<'a, T> {
    /// The part, cleared.
    pub fn claim(self) -> &'a mut [T] {
        for chunk in checked_chunks(0..self.values.len(), CLEARED_VALUES) {
            self.values[chunk].fill(MaybeUninit::new(T::default()));
        }
        self.claimed.fetch_add(self.values.len(), Relaxed);
        // SAFETY: every value was just written.
        unsafe { self.values.assume_init_mut() }
    }
}
