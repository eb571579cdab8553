//! The way from rows to summaries.

use std::ops::Range;

use super::total::{Lists, add};
use super::weights::{Shares, fade};
use super::{Report, Summaries, TASK_VALUES, task_groups};
use crate::batch::clean::{Removed, clean};
use crate::batch::{Fault, Groups, Rows};
use crate::estimate::Engine;
use crate::family::{Layout, Summarizer};
use crate::runtime::{Job, Output, Result, chunks, reserve};

/// Of a large group whose rows are listed, so many pieces are held at once: 25 MB or less.
const HELD_PIECES: usize = 64;
/// Rows may be copied when they are read, cleaned and centred.
const BLOCK_COPIES: usize = 3;

impl Summaries {
    pub fn new(job: &Job, engine: &dyn Engine, rows: &Rows, groups: &Groups) -> Result<Self> {
        Self::with_each(job, engine, rows, groups, |_| (), |(), _, _, _| Ok(()))
    }

    /// Also hands each task's summaries to `work` while they are in cache, with what `prepare`
    /// gave for that many groups, the first group, and the faults.
    pub(in crate::batch) fn with_each<T: Send>(
        job: &Job,
        engine: &dyn Engine,
        rows: &Rows,
        groups: &Groups,
        mut prepare: impl FnMut(usize) -> T,
        work: impl Fn(T, usize, &[f64], &[Fault]) -> Result<()> + Sync,
    ) -> Result<Self> {
        let (family, layout, count) = (engine.family(), engine.layout(), groups.count());
        rows.check_length(groups.rows(), layout.components)?;
        let source = Source { summarizer: engine.summarizer()?, layout, rows, groups };
        if engine.implicit().is_some() {
            let tasks = source.tasks().map(|task| (prepare(task.len()), task));
            let lists = job.map(tasks, |(prepared, task)| {
                let (values, report) = source.list(job, task.clone())?;
                work(prepared, task.start, &values, &report.removed.faults)?;
                Ok((values, report))
            })?;
            return Self::from_lists(layout, lists);
        }
        let offset = |group: usize| {
            group
                .saturating_mul(layout.summary)
                .saturating_add(layout.per_row * groups.start(group))
        };
        let ragged = usize::from(layout.per_row > 0);
        let (mut values, mut starts) =
            (Output::new(offset(count), 1)?, Output::new(count, ragged)?);
        let (mut cut_values, mut cut_starts) = (values.cutter(), starts.cutter());
        let tasks = source.tasks().map(move |task| {
            (
                cut_values(offset(task.end) - offset(task.start)),
                cut_starts(task.len() * ragged),
                prepare(task.len()),
                task,
            )
        });
        let reports = job.map(tasks, |(values, starts, prepared, task)| {
            let (values, mut next) = (values.claim(), offset(task.start));
            let report = source.summarize(job, task.clone(), values)?;
            for (start, record) in starts.claim().iter_mut().zip(layout.records(values)) {
                (*start, next) = (next, next + record.len());
            }
            family.raised()?;
            work(prepared, task.start, values, &report.removed.faults).map(|()| report)
        })?;
        Self::from_reports(layout, values.finish(), starts.finish(), reports)
    }
}

/// The rows of a call, on their way to summaries.
struct Source<'a, 'columns> {
    summarizer: &'a dyn Summarizer,
    layout: Layout,
    rows: &'a Rows<'columns>,
    groups: &'a Groups,
}

impl Source<'_, '_> {
    /// A piece's summary must be small beside its rows.
    fn task_rows(&self) -> usize {
        TASK_VALUES.max(4 * self.layout.summary) / self.layout.components
    }

    /// Runs of whole groups. A group too large for a task stands alone.
    fn tasks(&self) -> impl Iterator<Item = Range<usize>> {
        let (most_groups, mut first) = (task_groups(self.layout), 0);
        std::iter::from_fn(move || {
            (first < self.groups.count()).then(|| {
                let end = self.groups.group_at(self.groups.start(first) + self.task_rows());
                let task = first..end.min(first + most_groups).max(first + 1);
                first = task.end;
                task
            })
        })
    }

    fn positions(&self, task: &Range<usize>) -> Range<usize> {
        self.groups.start(task.start)..self.groups.start(task.end)
    }

    fn summarize(&self, job: &Job, task: Range<usize>, summaries: &mut [f64]) -> Result<Report> {
        let positions = self.positions(&task);
        if positions.len() > self.task_rows() {
            return self.in_pieces(job, task, |piece, is_first| {
                add(self.summarizer, summaries, piece, is_first)
            });
        }
        self.summarize_block(positions, self.groups.bounds(task.clone()), task.start, summaries)
    }

    /// For summaries that may be far shorter than their rows.
    fn list(&self, job: &Job, task: Range<usize>) -> Result<(Vec<f64>, Report)> {
        let (layout, positions) = (self.layout, self.positions(&task));
        if positions.len() > self.task_rows() {
            let mut list = Lists::new(self.summarizer);
            let report = self.in_pieces(job, task, |piece, _| list.add(piece))?;
            list.close();
            return Ok((list.finish(), report));
        }
        let mut room = vec![0.0; task.len() * layout.summary + positions.len() * layout.per_row];
        let report = self.summarize(job, task.clone(), &mut room)?;
        let used = layout.records(&room).take(task.len()).map(<[f64]>::len).sum();
        Ok((room[..used].to_vec(), report))
    }

    /// Hands the summary of each piece of one large group to `add`, with whether it is the first.
    fn in_pieces(
        &self,
        job: &Job,
        task: Range<usize>,
        mut add: impl FnMut(&[f64], bool),
    ) -> Result<Report> {
        let (layout, positions) = (self.layout, self.positions(&task));
        let (mut removed, mut shares, mut n) = (Removed::default(), Shares::WHOLE, 0.0);
        let mut is_first = true;
        let held =
            if layout.per_row > 0 { HELD_PIECES * self.task_rows() } else { positions.len() };
        let length = |rows: usize| layout.summary + layout.per_row * rows;
        for rows in chunks(positions, held) {
            let pieces = rows.len().div_ceil(self.task_rows());
            let _room = reserve(pieces * length(self.task_rows()) * size_of::<f64>())?;
            let pieces = job.map(chunks(rows, self.task_rows()), |piece| {
                let (mut summary, bounds) = (vec![0.0; length(piece.len())], vec![0, piece.len()]);
                let report = self.summarize_block(piece, bounds, task.start, &mut summary)?;
                Ok((summary, report))
            })?;
            for (room, report) in pieces {
                let summary = layout.records(&room).next().unwrap_or_default();
                add(summary, std::mem::take(&mut is_first));
                shares.add(
                    &mut n,
                    report.shares.first().copied().unwrap_or(Shares::WHOLE),
                    summary[0],
                );
                removed.append(report.removed);
            }
        }
        removed.faults.truncate(1);
        let is_weighted = self.rows.weights.is_some() || self.rows.ages.is_some();
        Ok(Report { removed, shares: is_weighted.then_some(shares).into_iter().collect() })
    }

    fn summarize_block(
        &self,
        positions: Range<usize>,
        bounds: Vec<usize>,
        first_group: usize,
        summaries: &mut [f64],
    ) -> Result<Report> {
        let values = positions.len() * self.layout.components;
        let _room = reserve(BLOCK_COPIES * values * size_of::<f64>())?;
        let selection = self.groups.select(positions);
        let mut block = self.rows.read(&selection, bounds, self.layout.components);
        let (layout, skips) = (self.layout, self.rows.skips_invalid);
        let removed = clean(&mut block, self.summarizer, layout, &selection, first_group, skips);
        let shares = fade(&mut block);
        self.summarizer.summarize(&block, summaries);
        Ok(Report { removed, shares })
    }
}
