//! Worker pools. Rayon's global pool is never used, because a forked child would wait for ever
//! on threads that it does not have.

use std::sync::Mutex;

use rayon::{ThreadPool, ThreadPoolBuilder};

use super::Result;

struct Pool {
    process: u32,
    threads: usize,
    workers: ThreadPool,
}

/// Only ever tried, never waited for: a fork can copy it in the locked state.
static IDLE: Mutex<Option<Pool>> = Mutex::new(None);

/// Lends `work` a pool of its own, so that one caller never queues behind another.
/// Zero threads means one per core.
pub fn with_pool<R>(threads: usize, work: impl FnOnce(&ThreadPool) -> R) -> Result<R> {
    let process = std::process::id();
    let pool = match IDLE.try_lock().ok().and_then(|mut idle| idle.take()) {
        Some(pool) if pool.process == process && pool.threads == threads => pool,
        other => {
            // Dropping a parent's pool would take locks that its threads may have held.
            std::mem::forget(other.filter(|pool| pool.process != process));
            let builder = ThreadPoolBuilder::new().thread_name(|i| format!("mpdfit-{i}"));
            Pool { process, threads, workers: builder.num_threads(threads).build()? }
        }
    };
    let result = work(&pool.workers);
    if let Ok(mut idle) = IDLE.try_lock() {
        idle.get_or_insert(pool);
    }
    Ok(result)
}
