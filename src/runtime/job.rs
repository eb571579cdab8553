use std::mem::needs_drop;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use rayon::prelude::*;

use super::memory::check_headroom;
use super::pool::with_pool;
use super::{Error, Result};

const POLL: Duration = Duration::from_millis(50);
/// The results of so many tasks, a megabyte or less each, fit the headroom.
const TASKS_PER_HEADROOM: usize = 32;

/// Is told the finished share of the current stage, and answers whether to go on.
type Watcher<'a> = &'a (dyn Fn(f64) -> bool + Sync);

/// One call's threads and its cancellation.
///
/// Work is cut into tasks that depend on the input alone, and results come back in task order,
/// so the thread count never changes a bit of the answer.
pub struct Job<'a> {
    threads: usize,
    watcher: Watcher<'a>,
    started: Instant,
    polls: AtomicU64,
    cancelled: AtomicBool,
}

impl Default for Job<'_> {
    fn default() -> Self {
        Self::new(0, &|_| true)
    }
}

impl<'a> Job<'a> {
    /// Zero threads means one per core. The watcher runs on the calling thread only, since no
    /// other sees Ctrl-C.
    pub fn new(threads: usize, watcher: Watcher<'a>) -> Self {
        let (polls, cancelled) = Default::default();
        Self { threads, watcher, started: Instant::now(), polls, cancelled }
    }

    /// Runs `work` on every task. A lone task runs inline, and a task may call `map` in turn.
    pub fn map<T: Send, R: Send>(
        &self,
        tasks: impl IntoIterator<Item = T>,
        work: impl Fn(T) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        let tasks: Vec<T> = tasks.into_iter().collect();
        let (planned, done) = (tasks.len(), AtomicUsize::new(0));
        let is_short = AtomicBool::new(false);
        let run = |task| {
            self.check(0.0)?;
            if is_short.load(Relaxed) {
                check_headroom()?;
            }
            let result = self.enter(|| work(task));
            let finished = done.fetch_add(1, Relaxed) + 1;
            // Results that own memory pile up. Once that is short, no task may add to them.
            if needs_drop::<R>() && finished.is_multiple_of(TASKS_PER_HEADROOM) {
                is_short.fetch_or(check_headroom().is_err(), Relaxed);
            }
            result
        };
        if planned <= 1 {
            return tasks.into_iter().map(run).collect();
        }
        let run_all = || {
            let results: Vec<Result<R>> = tasks.into_par_iter().with_max_len(1).map(run).collect();
            results.into_iter().collect()
        };
        if on_worker() {
            return run_all();
        }
        let mut results = Err(Error::Interrupted);
        with_pool(self.threads, |pool| {
            pool.in_place_scope(|scope| {
                let (running, finished) = mpsc::channel::<()>();
                scope.spawn(|_| {
                    let _dropped_at_the_end = running;
                    results = run_all();
                });
                while finished.recv_timeout(POLL) == Err(RecvTimeoutError::Timeout) {
                    self.poll(done.load(Relaxed) as f64 / planned as f64);
                }
            })
        })?;
        self.check(1.0).and(results)
    }

    /// Fails once the call is cancelled. A long loop inside one task calls this now and then.
    pub fn check(&self, finished: f64) -> Result<()> {
        if !on_worker() {
            self.poll(finished);
        }
        if self.cancelled.load(Relaxed) { Err(Error::Interrupted) } else { Ok(()) }
    }

    fn poll(&self, finished: f64) {
        let due = (self.started.elapsed().as_millis() / POLL.as_millis()) as u64;
        let is_due = self.polls.swap(due, Relaxed) < due;
        if is_due && !self.cancelled.load(Relaxed) && !(self.watcher)(finished) {
            self.cancelled.store(true, Relaxed);
        }
    }
}

fn on_worker() -> bool {
    rayon::current_thread_index().is_some()
}

/// Cuts `range` into consecutive ranges of at most `size`.
pub fn chunks(range: Range<usize>, size: usize) -> impl Iterator<Item = Range<usize>> + Clone {
    let end = range.end;
    range.step_by(size).map(move |start| start..end.min(start + size))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nested_results_keep_their_order() {
        let job = Job::default();
        let nested = job.map(0..50, |i| job.map(0..4, |j| Ok(4 * i + j))).unwrap();
        assert_eq!(nested.concat(), (0..200).collect::<Vec<_>>());
    }

    #[test]
    fn the_watcher_cancels_the_remaining_tasks() {
        let (job, ran) = (Job::new(2, &|_| false), AtomicUsize::new(0));
        let result = job.map(0..20_000, |_| {
            std::thread::sleep(Duration::from_millis(1));
            Ok(ran.fetch_add(1, Relaxed))
        });
        assert!(matches!(result, Err(Error::Interrupted)));
        assert!(ran.into_inner() < 20_000);
    }
}
