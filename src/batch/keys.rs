use std::hash::BuildHasher;
use std::ops::Range;

use xxhash_rust::xxh3::xxh3_128_with_seed;

use super::{Column, Text};
use crate::runtime::{Error, Job, Result, chunks};

/// Row numbers are held in 32 bits.
const MAX_ROWS: usize = i32::MAX as usize;
/// The tag of a missing number.
const MISSING: i64 = 1;

/// One column of keys.
#[derive(Clone, Copy)]
pub enum Key<'a> {
    /// Two numbers are equal if their words and their tags are. Tags are 0 by default, and a tag
    /// of 1 marks a missing number, so a mask serves as tags.
    Numbers {
        words: Column<'a>,
        tags: Option<Column<'a>>,
    },
    Text(&'a Text),
}

/// The number of rows that the columns have in common.
pub(super) fn count_rows(keys: &[Key]) -> Result<usize> {
    let mut lengths = keys.iter().flat_map(|key| match key {
        Key::Numbers { words, tags } => [Some(words.count()), tags.map(|tags| tags.count())],
        Key::Text(text) => [Some(text.rows()), None],
    });
    match lengths.next().flatten() {
        None => Err(Error::invalid("there must be at least one column of keys")),
        Some(rows) if rows > MAX_ROWS => Err(Error::invalid(format!(
            "there are {rows} keys, and the limit for one call is {MAX_ROWS}"
        ))),
        Some(rows) if lengths.flatten().all(|length| length == rows) => Ok(rows),
        Some(_) => Err(Error::invalid("the columns of keys differ in length")),
    }
}

/// A 128-bit hash that stands for a row's keys. Among a billion keys, the chance that two share
/// one is 1e-21; comparing the keys themselves would cost a cache miss on every row.
pub(super) type Fingerprint = (u64, u64);

/// A hash of each row's keys that is the same in every process.
pub fn stable_hashes(job: &Job, keys: &[Key]) -> Result<Vec<u64>> {
    let hash = |rows| {
        Ok(Fingerprinter(0x9e37_79b9_7f4a_7c15)
            .of(keys, rows)
            .into_iter()
            .map(|print| print.0)
            .collect::<Vec<_>>())
    };
    Ok(job.map(chunks(0..count_rows(keys)?, 1 << 14), hash)?.concat())
}

/// Makes fingerprints, under a random seed.
#[derive(Clone, Copy)]
pub(super) struct Fingerprinter(u64);

impl Fingerprinter {
    pub fn new() -> Self {
        Self(foldhash::quality::RandomState::default().hash_one(0))
    }

    pub fn of(self, keys: &[Key], rows: Range<usize>) -> Vec<Fingerprint> {
        let columns = keys.iter().map(|key| self.of_column(key, rows.clone()));
        let join = |(a, b): (&Fingerprint, &Fingerprint)| {
            self.hash(0, [a.0, a.1, b.0, b.1].map(u64::to_le_bytes).as_flattened())
        };
        columns
            .reduce(|prints, next| prints.iter().zip(&next).map(join).collect())
            .unwrap_or_default()
    }

    fn of_column(self, key: &Key, rows: Range<usize>) -> Vec<Fingerprint> {
        let missing = self.hash(1, &[]);
        let number = |word: i64, tag: i64| match tag {
            MISSING => missing,
            _ => self.hash(2, [word, tag].map(i64::to_le_bytes).as_flattened()),
        };
        match key {
            Key::Numbers { words, tags: None } => {
                words.words(rows).iter().map(|&word| number(word, 0)).collect()
            }
            Key::Numbers { words, tags: Some(tags) } => {
                let (words, tags) = (words.words(rows.clone()), tags.words(rows));
                words.iter().zip(&*tags).map(|(&word, &tag)| number(word, tag)).collect()
            }
            Key::Text(text) => {
                text.map(rows, |text| text.map_or(missing, |text| self.hash(3, text.as_bytes())))
            }
        }
    }

    /// Each kind of content has its own seed.
    #[inline(always)]
    fn hash(self, kind: u64, bytes: &[u8]) -> Fingerprint {
        let hash = xxh3_128_with_seed(bytes, self.0.rotate_left(16 * kind as u32));
        (hash as u64, (hash >> 64) as u64)
    }
}
