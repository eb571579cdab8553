//! Groups rows by a word. One large hash table would miss the cache on every row, so the
//! rows are first dealt by hash into partitions whose tables fit it.

use std::borrow::Cow;
use std::hash::{BuildHasher, Hash};
use std::ops::Range;

use foldhash::HashMap;

use super::keys::Fingerprint;
use crate::numeric::vector;
use crate::runtime::{Job, Output, Result, chunks};

/// A row's place in its chunk fits 16 bits.
const CHUNK_ROWS: usize = 1 << 16;
/// A partition's table then fits the second-level cache.
const PARTITION_ROWS: usize = 1 << 16;
/// More would scatter the dealing over more places than the cache holds.
const MAX_PARTITIONS: usize = 1 << 10;

/// What rows are grouped by: an integer key, or the fingerprint of any other.
pub trait Word: Copy + Default + Ord + Hash + Send + Sync + 'static {
    /// Appends `offset + i` for every `i > 0` at which the word changes, and tells whether it
    /// falls.
    fn find_changes(words: &[Self], offset: usize, changes: &mut Vec<u32>) -> bool {
        let before = changes.len();
        changes.extend(
            (1..words.len()).filter(|&i| words[i] != words[i - 1]).map(|i| (offset + i) as u32),
        );
        changes[before..]
            .iter()
            .any(|&at| words[at as usize - offset] < words[at as usize - offset - 1])
    }
}

impl Word for Fingerprint {}

impl Word for i64 {
    fn find_changes(words: &[Self], offset: usize, changes: &mut Vec<u32>) -> bool {
        vector::find_changes(words, offset, changes)
    }
}

/// Gives the words of some rows.
pub type Words<'a, W> = dyn Fn(Range<usize>) -> Cow<'a, [W]> + Sync + 'a;

/// Groups in order of first appearance.
pub struct Grouping<W> {
    /// Group `i` has the rows `order[starts[i]..starts[i + 1]]`, in their own order.
    pub starts: Vec<u32>,
    /// `None` where the rows already stand group after group.
    pub order: Option<Vec<u32>>,
    /// Each group's word.
    pub words: Vec<W>,
}

/// A chunk's rows, partition after partition.
struct Dealt<W> {
    words: Vec<W>,
    places: Vec<u16>,
    starts: Vec<u32>,
}

/// One partition's groups, in order of first appearance.
struct Partition<W> {
    words: Vec<W>,
    starts: Vec<u32>,
    rows: Vec<u32>,
    /// How many of the groups appear before each chunk, and then in all.
    seen_before: Vec<u32>,
}

pub fn group<W: Word>(job: &Job, rows: usize, words: &Words<W>) -> Result<Grouping<W>> {
    let count = (rows / PARTITION_ROWS).next_power_of_two().min(MAX_PARTITIONS);
    let hasher = foldhash::quality::RandomState::default();
    let dealt =
        job.map(chunks(0..rows, CHUNK_ROWS), |chunk| Ok(deal(&words(chunk), count, &hasher)))?;
    let partitions = job.map(0..count, |partition| collect(job, &dealt, partition))?;
    let chunk_count = dealt.len();
    drop(dealt);
    interleave(job, &partitions, rows, chunk_count)
}

/// Turns counts into the places at which each bucket starts, and then the total.
fn starts_from(counts: &[u32]) -> Vec<u32> {
    let ends = counts.iter().scan(0, |total, count| {
        *total += count;
        Some(*total)
    });
    std::iter::once(0).chain(ends).collect()
}

fn deal<W: Word>(words: &[W], count: usize, hasher: &impl BuildHasher) -> Dealt<W> {
    let partitions: Vec<u16> =
        words.iter().map(|word| (hasher.hash_one(word) as usize & (count - 1)) as u16).collect();
    let mut counts = vec![0; count];
    partitions.iter().for_each(|&partition| counts[partition as usize] += 1);
    let starts = starts_from(&counts);
    let (mut next, mut places) = (starts.clone(), vec![0; words.len()]);
    for (place, &partition) in partitions.iter().enumerate() {
        let next = &mut next[partition as usize];
        places[*next as usize] = place as u16;
        *next += 1;
    }
    Dealt { words: places.iter().map(|&place| words[place as usize]).collect(), places, starts }
}

fn collect<W: Word>(job: &Job, dealt: &[Dealt<W>], partition: usize) -> Result<Partition<W>> {
    let share =
        |chunk: &Dealt<W>| chunk.starts[partition] as usize..chunk.starts[partition + 1] as usize;
    let total: usize = dealt.iter().map(|chunk| share(chunk).len()).sum();
    let mut known =
        HashMap::with_capacity_and_hasher(total.min(PARTITION_ROWS) / 4, Default::default());
    let (mut codes, mut words, mut seen_before) = (Vec::with_capacity(total), Vec::new(), vec![0]);
    for chunk in dealt {
        job.check(0.0)?;
        codes.extend(chunk.words[share(chunk)].iter().map(|&word| {
            *known.entry(word).or_insert_with(|| {
                words.push(word);
                words.len() as u32 - 1
            })
        }));
        seen_before.push(words.len() as u32);
    }
    let mut counts = vec![0; words.len()];
    codes.iter().for_each(|&code| counts[code as usize] += 1);
    let starts = starts_from(&counts);
    let (mut next, mut rows, mut codes) = (starts.clone(), vec![0; total], codes.iter());
    for (index, chunk) in dealt.iter().enumerate() {
        for (&place, &code) in chunk.places[share(chunk)].iter().zip(&mut codes) {
            let next = &mut next[code as usize];
            rows[*next as usize] = (index * CHUNK_ROWS) as u32 + u32::from(place);
            *next += 1;
        }
    }
    Ok(Partition { words, starts, rows, seen_before })
}

impl<W> Partition<W> {
    /// The groups that first appear in this chunk.
    fn new_in(&self, chunk: usize) -> Range<usize> {
        self.seen_before[chunk] as usize..self.seen_before[chunk + 1] as usize
    }

    fn rows_of(&self, groups: Range<usize>) -> &[u32] {
        &self.rows[self.starts[groups.start] as usize..self.starts[groups.end] as usize]
    }
}

/// Puts the groups of all partitions in order of first appearance, chunk by chunk.
fn interleave<W: Word>(
    job: &Job,
    partitions: &[Partition<W>],
    rows: usize,
    chunk_count: usize,
) -> Result<Grouping<W>> {
    let groups = partitions.iter().map(|partition| partition.words.len()).sum();
    let (mut starts, mut order, mut words) =
        (Output::new(groups + 1, 1)?, Output::new(rows, 1)?, Output::new(groups, 1)?);
    let (mut cut_starts, mut cut_order, mut cut_words) =
        (starts.cutter(), order.cutter(), words.cutter());
    let mut placed = 0;
    let tasks = (0..chunk_count).map(|chunk| {
        let groups = partitions.iter().map(|partition| partition.new_in(chunk).len()).sum();
        let rows = partitions
            .iter()
            .map(|partition| partition.rows_of(partition.new_in(chunk)).len())
            .sum();
        placed += rows;
        (chunk, placed - rows, cut_starts(groups), cut_order(rows), cut_words(groups))
    });
    job.map(tasks, |(chunk, offset, starts, order, words)| {
        // The first row's place in the chunk, the partition and the group, packed to sort fast.
        let mut arrivals: Vec<u64> = Vec::new();
        for (index, partition) in partitions.iter().enumerate() {
            let place =
                |group: usize| u64::from(partition.rows[partition.starts[group] as usize] as u16);
            arrivals.extend(
                partition
                    .new_in(chunk)
                    .map(|group| place(group) << 48 | (index as u64) << 32 | group as u64),
            );
        }
        arrivals.sort_unstable();
        let (order, mut placed) = (order.claim(), 0);
        for ((arrival, start), word) in arrivals.into_iter().zip(starts.claim()).zip(words.claim())
        {
            let (partition, group) =
                (&partitions[(arrival >> 32) as u16 as usize], arrival as u32 as usize);
            let rows = partition.rows_of(group..group + 1);
            order[placed..placed + rows.len()].copy_from_slice(rows);
            (*start, *word) = ((offset + placed) as u32, partition.words[group]);
            placed += rows.len();
        }
        Ok(())
    })?;
    cut_starts(1).claim()[0] = rows as u32;
    drop((cut_starts, cut_order, cut_words));
    Ok(Grouping { starts: starts.finish(), order: Some(order.finish()), words: words.finish() })
}
