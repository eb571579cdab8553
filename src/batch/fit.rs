use std::ops::Range;
use std::sync::Arc;

use super::clean::{Removed, clean};
use super::{Fault, Groups, Rows};
use crate::family::{Family, Layout, Method, Status};
use crate::runtime::{Error, Job, Output, Result, chunks};

/// The numbers that one task reads: few enough to stay in the second-level cache.
const TASK_VALUES: usize = 1 << 14;

/// One estimate for each group. It keeps the summaries, and nothing of the caller's.
pub struct Fit {
    pub(super) family: Arc<dyn Family>,
    pub(super) layout: Layout,
    summaries: Vec<f64>,
    /// Where each summary starts, if they hold rows and so differ in length.
    starts: Vec<usize>,
    estimates: Vec<f64>,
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
        let (layout, count) = (family.layout(), groups.count());
        rows.check_length(groups.rows(), layout.components)?;
        let source = Source { family: &*family, layout, rows, groups };
        let offset = |group: usize| {
            group
                .saturating_mul(layout.summary)
                .saturating_add(layout.per_row * groups.start(group))
        };
        let ragged = usize::from(layout.per_row > 0);
        let (mut summaries, mut starts) =
            (Output::new(offset(count), 1)?, Output::new(count, ragged)?);
        let (mut estimates, mut statuses) =
            (Output::new(count, layout.row())?, Output::new(count, 1)?);
        let (mut cut_summaries, mut cut_starts) = (summaries.cutter(), starts.cutter());
        let (mut cut_estimates, mut cut_statuses) = (estimates.cutter(), statuses.cutter());
        let tasks = source.tasks().map(move |task| {
            let parts = (
                cut_summaries(offset(task.end) - offset(task.start)),
                cut_starts(task.len() * ragged),
                cut_estimates(task.len() * layout.row()),
                cut_statuses(task.len()),
            );
            (task, parts)
        });
        let reports = job.map(tasks, |(task, (summaries, starts, estimates, statuses))| {
            let (summaries, estimates, statuses) =
                (summaries.claim(), estimates.claim(), statuses.claim());
            let removed = source.summarize(job, task.clone(), summaries)?;
            let mut next = offset(task.start);
            for (start, record) in starts.claim().iter_mut().zip(layout.records(summaries)) {
                (*start, next) = (next, next + record.len());
            }
            let faults =
                removed.faults.iter().map(|fault| (fault.group - task.start, fault.status));
            estimate(job, &*family, summaries, method, faults, estimates, statuses)
                .map(|()| removed)
        })?;
        let mut removed = Removed::default();
        reports.into_iter().for_each(|report| removed.append(report));
        let (summaries, starts, estimates, statuses) =
            (summaries.finish(), starts.finish(), estimates.finish(), statuses.finish());
        Ok(Self { family, layout, summaries, starts, estimates, statuses, removed })
    }

    /// From a table of summaries of one length.
    pub fn from_summaries(
        job: &Job,
        family: Arc<dyn Family>,
        summaries: Vec<f64>,
        method: Method,
    ) -> Result<Self> {
        let layout = family.layout();
        if layout.per_row > 0 || !summaries.len().is_multiple_of(layout.summary) {
            return Err(Error::invalid("these are not summaries of this family"));
        }
        let count = summaries.len() / layout.summary;
        let (mut estimates, mut statuses) =
            (Output::new(count, layout.row())?, Output::new(count, 1)?);
        let (mut cut_estimates, mut cut_statuses) = (estimates.cutter(), statuses.cutter());
        let tasks = summaries.chunks(task_groups(layout) * layout.summary).map(move |task| {
            let count = task.len() / layout.summary;
            (task, cut_estimates(count * layout.row()), cut_statuses(count))
        });
        job.map(tasks, |(task, estimates, statuses)| {
            estimate(
                job,
                &*family,
                task,
                method,
                std::iter::empty(),
                estimates.claim(),
                statuses.claim(),
            )
        })?;
        let (estimates, statuses) = (estimates.finish(), statuses.finish());
        Ok(Self {
            family,
            layout,
            summaries,
            starts: Vec::new(),
            estimates,
            statuses,
            removed: Removed::default(),
        })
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
            starts: Vec::new(),
            estimates: self.estimates[group * self.layout.row()..][..self.layout.row()].to_vec(),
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

    /// Each group's parameters, NaN where there is no estimate, and then its notes.
    pub fn estimates(&self) -> &[f64] {
        &self.estimates
    }

    pub fn params(&self, group: usize) -> &[f64] {
        &self.estimates[group * self.layout.row()..][..self.layout.params]
    }

    pub fn summary(&self, group: usize) -> &[f64] {
        let start = self.starts.get(group).copied().unwrap_or(group * self.layout.summary);
        self.layout.records(&self.summaries[start..]).next().unwrap_or_default()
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

fn task_groups(layout: Layout) -> usize {
    (TASK_VALUES / layout.group_cost.max(layout.summary)).max(1)
}

/// Estimates one task's groups. `faults` are those that a bad row costs their estimate.
fn estimate(
    job: &Job,
    family: &dyn Family,
    summaries: &[f64],
    method: Method,
    faults: impl Iterator<Item = (usize, Status)>,
    estimates: &mut [f64],
    statuses: &mut [Status],
) -> Result<()> {
    family.raised()?;
    family.estimate_all(job, summaries, method, estimates, statuses)?;
    faults.for_each(|(group, status)| statuses[group] = status);
    if !Status::all_ok(statuses) {
        let layout = family.layout();
        let failed = estimates
            .chunks_mut(layout.row())
            .zip(statuses)
            .filter(|(_, status)| **status != Status::Ok);
        failed.for_each(|(row, _)| row[..layout.params].fill(f64::NAN));
    }
    family.raised()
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

    fn summarize(&self, job: &Job, task: Range<usize>, summaries: &mut [f64]) -> Result<Removed> {
        let positions = self.groups.start(task.start)..self.groups.start(task.end);
        if positions.len() <= self.task_rows() || self.layout.per_row > 0 {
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
        let removed = clean(&mut block, self.family, self.layout, &selection, first_group);
        self.family.summarize(&block, summaries);
        removed
    }
}
