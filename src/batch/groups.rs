use std::borrow::Cow;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};

use super::keys::{Fingerprinter, count_rows};
use super::partition::{self, Grouping, Word, Words};
use super::{Key, Selection};
use crate::runtime::{Job, Output, Result, chunks};

/// One task's keys take 256 KB, which stays in the second-level cache.
const SCAN_ROWS: usize = 1 << 15;

/// Which rows belong to which group. With the rows listed group after group, a row's number in
/// that list is its position.
pub enum Groups {
    /// Consecutive groups of one size: a matrix, or a single sample.
    Even {
        groups: usize,
        size: usize,
    },
    Keyed {
        starts: Vec<u32>,
        order: Option<Vec<u32>>,
    },
}

impl Groups {
    /// Groups equal keys, in order of first appearance. For one column of untagged numbers, also
    /// returns each group's word.
    pub fn by_keys(job: &Job, keys: &[Key]) -> Result<(Self, Option<Vec<i64>>)> {
        let rows = count_rows(keys)?;
        if let [Key::Numbers { words, tags: None }] = keys {
            let Grouping { starts, order, words } = by_words(job, rows, &|rows| words.words(rows))?;
            return Ok((Self::Keyed { starts, order }, Some(words)));
        }
        let fingerprinter = Fingerprinter::new();
        let Grouping { starts, order, .. } =
            by_words(job, rows, &|rows| fingerprinter.of(keys, rows).into())?;
        Ok((Self::Keyed { starts, order }, None))
    }

    pub fn count(&self) -> usize {
        match self {
            Self::Even { groups, .. } => *groups,
            Self::Keyed { starts, .. } => starts.len() - 1,
        }
    }

    pub fn rows(&self) -> usize {
        self.start(self.count())
    }

    /// The position at which a group starts.
    #[inline]
    pub fn start(&self, group: usize) -> usize {
        match self {
            Self::Even { size, .. } => group * size,
            Self::Keyed { starts, .. } => starts[group] as usize,
        }
    }

    /// The group at this position, or `count()` beyond the last.
    pub fn group_at(&self, position: usize) -> usize {
        match self {
            Self::Even { groups, size } => {
                position.checked_div(*size).unwrap_or(*groups).min(*groups)
            }
            Self::Keyed { starts, .. } => {
                starts.partition_point(|&start| start as usize <= position) - 1
            }
        }
    }

    /// Where each of these groups starts, and where the last ends, counted from the first.
    pub fn bounds(&self, groups: Range<usize>) -> Vec<usize> {
        match self {
            Self::Even { size, .. } => (0..groups.len() + 1).map(|group| group * size).collect(),
            Self::Keyed { starts, .. } => {
                let starts = &starts[groups.start..=groups.end];
                starts.iter().map(|start| (start - starts[0]) as usize).collect()
            }
        }
    }

    /// The groups that meet these positions, each with its share of them, counted from the first.
    pub fn segments(&self, positions: Range<usize>) -> impl Iterator<Item = (usize, Range<usize>)> {
        let groups = (self.group_at(positions.start)..self.count())
            .take_while(move |&g| self.start(g) < positions.end);
        let place = move |group: usize| {
            self.start(group).clamp(positions.start, positions.end) - positions.start
        };
        groups.map(move |group| (group, place(group)..place(group + 1)))
    }

    /// The rows at these positions.
    pub fn select(&self, positions: Range<usize>) -> Selection<'_> {
        match self {
            Self::Keyed { order: Some(order), .. } => Selection::Listed(&order[positions]),
            _ => Selection::Range(positions),
        }
    }

    pub fn first_rows(&self) -> Vec<usize> {
        let all = self.select(0..self.rows());
        (0..self.count()).map(|group| all.row(self.start(group))).collect()
    }

    /// Each row's group.
    pub fn codes(&self, job: &Job) -> Result<Vec<u32>> {
        let codes: Vec<AtomicU32> = (0..self.rows()).map(|_| AtomicU32::default()).collect();
        job.map(chunks(0..self.rows(), SCAN_ROWS), |positions| {
            let rows = self.select(positions.clone());
            for (group, places) in self.segments(positions) {
                places.for_each(|place| codes[rows.row(place)].store(group as u32, Relaxed));
            }
            Ok(())
        })?;
        Ok(codes.into_iter().map(AtomicU32::into_inner).collect())
    }
}

fn by_words<W: Word>(job: &Job, rows: usize, words: &Words<W>) -> Result<Grouping<W>> {
    match runs(job, rows, words)? {
        Some(grouping) => Ok(grouping),
        None => partition::group(job, rows, words),
    }
}

/// The grouping, if each group is one run of consecutive rows, as it is after sorting.
fn runs<W: Word>(job: &Job, rows: usize, words: &Words<W>) -> Result<Option<Grouping<W>>> {
    let shuffled = AtomicBool::new(false);
    let scans = job.map(chunks(0..rows, SCAN_ROWS), |chunk| {
        if shuffled.load(Relaxed) {
            return Ok(Default::default());
        }
        let from = chunk.start.saturating_sub(1);
        let (words, mut starts) = (words(from..chunk.end), Vec::with_capacity(SCAN_ROWS / 8));
        starts.extend((chunk.start == 0).then_some(0));
        let falls = W::find_changes(&words, from, &mut starts);
        if falls && 2 * starts.len() > SCAN_ROWS {
            shuffled.store(true, Relaxed);
        }
        let heads: Vec<W> = starts.iter().map(|&start| words[start as usize - from]).collect();
        Ok((starts, heads, falls))
    })?;
    if shuffled.into_inner() {
        return Ok(None);
    }
    let count = scans.iter().map(|(starts, ..)| starts.len()).sum();
    let (mut starts, mut heads) = (Output::new(count + 1, 1)?, Output::new(count, 1)?);
    let (mut cut_starts, mut cut_heads) = (starts.cutter(), heads.cutter());
    let tasks = scans.iter().map(|scan| (scan, cut_starts(scan.0.len()), cut_heads(scan.0.len())));
    job.map(tasks, |(scan, starts, heads)| {
        starts.claim().copy_from_slice(&scan.0);
        heads.claim().copy_from_slice(&scan.1);
        Ok(())
    })?;
    cut_starts(1).claim()[0] = rows as u32;
    drop((cut_starts, cut_heads));
    let (starts, heads) = (starts.finish(), heads.finish());
    let distinct = scans.iter().all(|&(.., falls)| !falls)
        || partition::group(job, count, &|runs| Cow::Borrowed(&heads[runs]))?.words.len() == count;
    Ok(distinct.then_some(Grouping { starts, order: None, words: heads }))
}
