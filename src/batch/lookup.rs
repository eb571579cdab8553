use foldhash::HashMap;

use super::Key;
use super::keys::{Fingerprint, Fingerprinter, count_rows};
use crate::runtime::{Job, Result, chunks};

/// What [`Lookup::find`] gives for a key that is not known.
pub const UNKNOWN: u32 = u32::MAX;

const TASK_ROWS: usize = 1 << 14;

/// Finds new keys among known, distinct ones.
pub struct Lookup {
    fingerprinter: Fingerprinter,
    rows: HashMap<Fingerprint, u32>,
}

impl Lookup {
    pub fn new(job: &Job, known: &[Key]) -> Result<Self> {
        let (count, fingerprinter) = (count_rows(known)?, Fingerprinter::new());
        let mut rows = HashMap::with_capacity_and_hasher(count, Default::default());
        for task in chunks(0..count, TASK_ROWS) {
            job.check(task.start as f64 / count as f64)?;
            rows.extend(fingerprinter.of(known, task.clone()).into_iter().zip(task.start as u32..));
        }
        Ok(Self { fingerprinter, rows })
    }

    /// The known row for each row of `new`.
    pub fn find(&self, job: &Job, new: &[Key]) -> Result<Vec<u32>> {
        let found = job.map(chunks(0..count_rows(new)?, TASK_ROWS), |task| {
            let prints = self.fingerprinter.of(new, task);
            Ok(prints
                .iter()
                .map(|print| *self.rows.get(print).unwrap_or(&UNKNOWN))
                .collect::<Vec<_>>())
        })?;
        Ok(found.concat())
    }
}
