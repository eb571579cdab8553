//! Threads, cancellation, random streams and the buffers that threads fill together.

mod error;
mod job;
mod output;
mod pool;
mod stream;

pub use error::{Error, Result};
pub use job::{Job, chunks};
pub use output::{Output, Part};
pub use stream::{Stream, fill, stream};
