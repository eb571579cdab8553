//! The rows that a check is made from: all of them, or those of a sample of the groups.

use std::ops::Range;

use crate::batch::{Groups, Rows, Summaries};
use crate::estimate::Engine;
use crate::family::Row;
use crate::runtime::{Result, chunks};

/// So many rows show a share of 0.1% to within an eighth of itself.
const MOST_ROWS: usize = 1 << 16;
/// Where each estimate is found by sampling, so many rows already take a minute.
const MOST_SAMPLED_ROWS: usize = 1 << 8;
/// A large group is thinned to its share of the rows, so that there are at least so many groups.
const LEAST_GROUPS: usize = 32;

fn most_rows(engine: &dyn Engine) -> usize {
    if engine.layout().notes > 0 { MOST_SAMPLED_ROWS } else { MOST_ROWS }
}

/// The groups with the lowest hashes, in that order, until they have enough rows. The choice
/// depends neither on the family nor on how the groups are ordered or divided.
pub fn check_sample(engine: &dyn Engine, summaries: &Summaries, hashes: &[u64]) -> Vec<usize> {
    let weight = |group: usize| summaries.get(group)[0] * summaries.kish_factor(group);
    let ranked = hashes.iter().copied().zip(0..summaries.count());
    let (mut ranked, most): (Vec<_>, _) = (ranked.collect(), most_rows(engine));
    let mut room = most as f64;
    let groups = super::super::lowest_first(&mut ranked, most).filter(|&group| weight(group) > 0.0);
    let fits = |&group: &usize| {
        let had_room = room > 0.0;
        room -= weight(group).clamp(1.0, (most / LEAST_GROUPS) as f64);
        had_room
    };
    groups.take_while(fits).collect()
}

/// Clean rows, group after group.
pub struct RowSample {
    rows: Vec<Row>,
    bounds: Vec<usize>,
}

impl RowSample {
    /// Of the chosen groups, or else of evenly spaced runs of groups, which is quick to copy.
    pub fn new(
        engine: &dyn Engine,
        rows: &Rows,
        groups: &Groups,
        chosen: Option<&[usize]>,
    ) -> Result<Self> {
        let most = most_rows(engine);
        let runs: Vec<Range<usize>> = match chosen {
            Some(chosen) => chosen.iter().map(|&group| group..group + 1).collect(),
            None => {
                let stretches =
                    chunks(0..groups.count(), groups.count().div_ceil(LEAST_GROUPS).max(1));
                let kept = |length: usize| (length * most).div_ceil(groups.rows().max(most));
                stretches.map(|all| all.start..all.start + kept(all.len())).collect()
            }
        };
        let longest = most / runs.len().clamp(1, LEAST_GROUPS);
        let positions = |run: &Range<usize>| groups.start(run.start)..groups.start(run.end);
        let mut sample = Self { rows: Vec::new(), bounds: vec![0] };
        for run in runs {
            let is_short = |group| positions(&(group..group + 1)).len() <= longest;
            if run.clone().all(is_short) {
                let block =
                    rows.read_clean(engine, &groups.select(positions(&run)), groups.bounds(run))?;
                sample.bounds.extend(block.bounds[1..].iter().map(|end| sample.rows.len() + end));
                sample.rows.extend(block.rows());
                continue;
            }
            // Single rows at even steps, which no drift within a group can bias.
            for own in run.map(|group| positions(&(group..group + 1))) {
                for at in own.clone().step_by(own.len().div_ceil(longest).max(1)) {
                    let block = rows.read_clean(engine, &groups.select(at..at + 1), vec![0, 1])?;
                    sample.rows.extend(block.rows());
                }
                sample.bounds.push(sample.rows.len());
            }
        }
        Ok(sample)
    }

    /// The rows that lie behind a hurdle.
    pub fn above_zero(&self) -> Self {
        let mut sample = Self { rows: Vec::new(), bounds: vec![0] };
        for rows in self.groups() {
            sample.rows.extend(rows.iter().filter(|row| row.value > 0.0));
            sample.bounds.push(sample.rows.len());
        }
        sample
    }

    pub fn groups(&self) -> Vec<&[Row]> {
        self.bounds.array_windows().map(|&[start, end]| &self.rows[start..end]).collect()
    }
}
