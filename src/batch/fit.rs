use std::ops::Range;
use std::sync::Arc;

use super::clean::{Removed, clean};
use super::{Fault, Groups, Rows};
use crate::family::{Family, Layout, Method, Status};
use crate::runtime::{Job, Output, Result, chunks};

/// The numbers that one task reads: few enough to stay in the second-level cache.
const TASK_VALUES: usize = 1 << 14;

/// One estimate for each group. It keeps the summaries, and nothing of the caller's.
pub struct Fit {
    pub(super) family: Arc<dyn Family>,
    pub(super) layout: Layout,
    summaries: Vec<f64>,
    params: Vec<f64>,
    statuses: Vec<Status>,
    removed: Removed,
}

impl Fit {
    pub fn new(
        job: &Job,
        family: Arc<dyn Family>,
        rows: &Rows,
        groups: &Groups,
        method: Method,
    ) -> Result<Self> {
        let layout = family.layout();
        rows.check_length(groups.rows(), layout.components)?;
        let source = Source { family: &*family, layout, rows, groups };
        let mut summaries = Output::new(groups.count(), layout.summary)?;
        let mut params = Output::new(groups.count(), layout.params)?;
        let mut statuses = Output::new(groups.count(), 1)?;
        let (mut cut_summaries, mut cut_params, mut cut_statuses) =
            (summaries.cutter(), params.cutter(), statuses.cutter());
        let tasks = source.tasks().map(move |task| {
            let count = task.len();
            (
                task,
                cut_summaries(count * layout.summary),
                cut_params(count * layout.params),
                cut_statuses(count),
            )
        });
        let reports = job.map(tasks, |(task, summaries, params, statuses)| {
            let (summaries, params, statuses) =
                (summaries.claim(), params.claim(), statuses.claim());
            let removed = source.summarize(job, task.clone(), summaries)?;
            family.estimate_all(summaries, method, params, statuses);
            removed
                .faults
                .iter()
                .for_each(|fault| statuses[fault.group - task.start] = fault.status);
            if !Status::all_ok(statuses) {
                let failed = params
                    .chunks_mut(layout.params)
                    .zip(statuses)
                    .filter(|(_, status)| **status != Status::Ok);
                failed.for_each(|(params, _)| params.fill(f64::NAN));
            }
            Ok(removed)
        })?;
        let mut removed = Removed::default();
        reports.into_iter().for_each(|report| removed.append(report));
        let (summaries, params, statuses) =
            (summaries.finish(), params.finish(), statuses.finish());
        Ok(Self { family, layout, summaries, params, statuses, removed })
    }

    /// The fit of one group alone.
    pub fn take(&self, group: usize) -> Self {
        let missing = &self.removed.missing;
        let own = missing[missing.partition_point(|&(other, _)| other < group)..].iter();
        let removed = Removed {
            missing: own
                .take_while(|&&(other, _)| other == group)
                .map(|&(_, count)| (0, count))
                .collect(),
            faults: self
                .fault(group)
                .map(|fault| Fault { group: 0, ..fault })
                .into_iter()
                .collect(),
        };
        Self {
            family: self.family.clone(),
            layout: self.layout,
            summaries: self.summary(group).to_vec(),
            params: self.params_of(group).to_vec(),
            statuses: vec![self.statuses[group]],
            removed,
        }
    }

    pub fn layout(&self) -> Layout {
        self.layout
    }

    pub fn count(&self) -> usize {
        self.statuses.len()
    }

    /// One row for each group, with NaN where there is no estimate.
    pub fn params(&self) -> &[f64] {
        &self.params
    }

    pub fn params_of(&self, group: usize) -> &[f64] {
        &self.params[group * self.layout.params..][..self.layout.params]
    }

    pub fn summary(&self, group: usize) -> &[f64] {
        &self.summaries[group * self.layout.summary..][..self.layout.summary]
    }

    pub fn statuses(&self) -> &[Status] {
        &self.statuses
    }

    /// Each group's number of missing rows.
    pub fn missing(&self) -> Vec<i64> {
        let mut counts = vec![0; self.count()];
        self.removed.missing.iter().for_each(|&(group, count)| counts[group] += count as i64);
        counts
    }

    pub fn fault(&self, group: usize) -> Option<Fault> {
        let faults = &self.removed.faults;
        faults.binary_search_by_key(&group, |fault| fault.group).ok().map(|at| faults[at])
    }
}

/// The rows of a call, on their way to summaries.
struct Source<'a, 'columns> {
    family: &'a dyn Family,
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
        let (most_groups, mut first) = (TASK_VALUES / self.layout.summary, 0);
        std::iter::from_fn(move || {
            (first < self.groups.count()).then(|| {
                let end = self.groups.group_at(self.groups.start(first) + self.task_rows());
                let task = first..end.min(first + most_groups).max(first + 1);
                first = task.end;
                task
            })
        })
    }

    fn summarize(&self, job: &Job, task: Range<usize>, summaries: &mut [f64]) -> Result<Removed> {
        let positions = self.groups.start(task.start)..self.groups.start(task.end);
        if positions.len() <= self.task_rows() {
            return Ok(self.summarize_block(
                positions,
                self.groups.bounds(task.clone()),
                task.start,
                summaries,
            ));
        }
        let pieces = job.map(chunks(positions, self.task_rows()), |piece| {
            let (mut summary, bounds) = (vec![0.0; self.layout.summary], vec![0, piece.len()]);
            let removed = self.summarize_block(piece, bounds, task.start, &mut summary);
            Ok((summary, removed))
        })?;
        let mut removed = Removed::default();
        for (index, (summary, report)) in pieces.into_iter().enumerate() {
            if index == 0 {
                summaries.copy_from_slice(&summary)
            } else {
                self.family.merge(summaries, &summary)
            }
            removed.append(report);
        }
        removed.faults.truncate(1);
        Ok(removed)
    }

    fn summarize_block(
        &self,
        positions: Range<usize>,
        bounds: Vec<usize>,
        first_group: usize,
        summaries: &mut [f64],
    ) -> Removed {
        let selection = self.groups.select(positions);
        let mut block = self.rows.read(&selection, bounds, self.layout.components);
        let removed = clean(&mut block, self.layout, &selection, first_group);
        self.family.summarize(&block, summaries);
        removed
    }
}
