//! Cancellation for loops that have no job at hand and no way to return an error, such as the
//! comparisons of a sort. They unwind to the start of their task.

use std::cell::Cell;
use std::cmp::Ordering;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use super::{Error, Job, Result, chunks};

/// About a millisecond of sorting.
const COMPARISONS: usize = 1 << 17;
/// Some milliseconds of the slowest likelihood terms, which are incomplete beta functions.
const ROWS: usize = 1 << 13;

thread_local! {
    static CURRENT: Cell<*const Job<'static>> = const { Cell::new(std::ptr::null()) };
}

struct Cancelled;

impl Job<'_> {
    /// Runs `work` on this thread, with this job as the one that [`checkpoint`] asks.
    pub fn enter<R>(&self, work: impl FnOnce() -> Result<R>) -> Result<R> {
        let outer = CURRENT.replace(std::ptr::from_ref(self).cast());
        let result = catch_unwind(AssertUnwindSafe(work));
        CURRENT.set(outer);
        result.unwrap_or_else(|cause| match cause.is::<Cancelled>() {
            true => Err(Error::Interrupted),
            false => resume_unwind(cause),
        })
    }
}

/// Leaves the running task if its job is cancelled. Outside a job it does nothing.
pub fn checkpoint() {
    // SAFETY: the pointer is null, or was set by an `enter` further up this thread's stack, which
    // borrows the job until it takes the pointer back.
    if unsafe { CURRENT.get().as_ref() }.is_some_and(|job| job.check(0.0).is_err()) {
        resume_unwind(Box::new(Cancelled));
    }
}

/// [`chunks`], with a checkpoint between each two.
pub fn checked_chunks(range: Range<usize>, size: usize) -> impl Iterator<Item = Range<usize>> {
    let first = range.start;
    chunks(range, size).inspect(move |chunk| {
        if chunk.start > first {
            checkpoint();
        }
    })
}

/// The rows in slices, with a checkpoint between each two.
pub fn checked_slices<T>(rows: &[T]) -> impl Iterator<Item = &[T]> {
    checked_chunks(0..rows.len(), ROWS).map(|chunk| &rows[chunk])
}

/// The items, with a checkpoint after every so many.
pub fn checked<T>(items: impl Iterator<Item = T>) -> impl Iterator<Item = T> {
    items.enumerate().map(|(index, item)| {
        if index % ROWS == ROWS - 1 {
            checkpoint();
        }
        item
    })
}

/// `sort_unstable_by`, with checkpoints.
pub fn sort_by<T>(values: &mut [T], mut compare: impl FnMut(&T, &T) -> Ordering) {
    if values.len() < COMPARISONS {
        return values.sort_unstable_by(compare);
    }
    let mut count = 0usize;
    values.sort_unstable_by(|a, b| {
        count += 1;
        if count.is_multiple_of(COMPARISONS) {
            checkpoint();
        }
        compare(a, b)
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_checkpoint_ends_the_tasks_of_a_cancelled_job() {
        let endless = |_| -> Result<()> {
            loop {
                checkpoint();
            }
        };
        for tasks in [1, 2] {
            let result = Job::new(2, &|_| false).map(0..tasks, endless);
            assert!(matches!(result, Err(Error::Interrupted)));
        }
        checkpoint();
    }
}
