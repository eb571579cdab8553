//! Threads, cancellation, memory, random streams and the buffers that threads fill together.

mod checkpoint;
mod error;
mod job;
mod memory;
mod output;
mod pool;
mod status;
mod stream;

pub use checkpoint::{checked, checked_chunks, checked_slices, checkpoint, sort_by};
pub use error::{Error, Result, settle};
pub use job::{Job, chunks};
pub use memory::{Reservation, collect, concat, reserve, with_capacity};
pub use output::{Output, Part};
pub use status::Status;
pub use stream::{Stream, fill, stream};
