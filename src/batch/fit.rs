use std::sync::Arc;

use super::summaries::{reserve_for, task_groups};
use super::{Fault, Groups, Rows, Summaries};
use crate::family::{Family, Layout, Method, Status};
use crate::runtime::{Error, Job, Output, Part, Result, chunks};

/// One estimate for each group. It keeps the summaries, and nothing of the caller's.
pub struct Fit {
    pub(super) family: Arc<dyn Family>,
    pub(super) layout: Layout,
    summaries: Arc<Summaries>,
    /// The layout of the rows as they are kept.
    kept: Layout,
    estimates: Arc<Vec<f64>>,
    statuses: Vec<Status>,
}

/// One task's share of the estimates and the statuses.
type Share<'a> = (Part<'a, f64>, Part<'a, Status>);

impl Fit {
    /// Summarises and estimates in one pass.
    pub fn new(
        job: &Job,
        family: Arc<dyn Family>,
        rows: &Rows,
        groups: &Groups,
        method: Method,
    ) -> Result<Self> {
        let layout = kept(&*family);
        let (mut estimates, mut statuses) =
            (Output::new(groups.count(), layout.row())?, Output::new(groups.count(), 1)?);
        let work = |share: Share, first: usize, summaries: &[f64], faults: &[Fault]| {
            estimate(job, &*family, method, share, first, summaries, faults)
        };
        let summaries = Summaries::with_each(
            job,
            &*family,
            rows,
            groups,
            cutter(layout, &mut estimates, &mut statuses),
            work,
        )?;
        Self::from_parts(family, Arc::new(summaries), estimates.finish(), statuses.finish())
    }

    pub fn from_summaries(
        job: &Job,
        family: Arc<dyn Family>,
        summaries: Arc<Summaries>,
        method: Method,
    ) -> Result<Self> {
        let (layout, count) = (kept(&*family), summaries.count());
        summaries.check_layout(layout)?;
        let (mut estimates, mut statuses) =
            (Output::new(count, layout.row())?, Output::new(count, 1)?);
        let mut cut = cutter(layout, &mut estimates, &mut statuses);
        job.map(
            chunks(0..count, task_groups(layout)).map(move |task| (cut(task.len()), task)),
            |(share, task)| {
                estimate(
                    job,
                    &*family,
                    method,
                    share,
                    task.start,
                    &summaries.table(task.clone())?,
                    summaries.faults(task),
                )
            },
        )?;
        Self::from_parts(family, summaries, estimates.finish(), statuses.finish())
    }

    pub fn from_parts(
        family: Arc<dyn Family>,
        summaries: Arc<Summaries>,
        estimates: Vec<f64>,
        statuses: Vec<Status>,
    ) -> Result<Self> {
        let (layout, kept) = (family.layout(), kept(&*family));
        summaries.check_layout(layout)?;
        if statuses.len() != summaries.count() || estimates.len() != statuses.len() * kept.row() {
            return Err(Error::invalid(
                "there must be one estimate and one status for each summary",
            ));
        }
        Ok(Self { family, layout, summaries, kept, estimates: Arc::new(estimates), statuses })
    }

    /// The fit of one group alone.
    pub fn take(&self, group: usize) -> Result<Self> {
        let summaries = Arc::new(self.summaries.take(&[group])?);
        let row = self.estimates[group * self.kept.row()..][..self.kept.row()].to_vec();
        Self::from_parts(self.family.clone(), summaries, row, vec![self.statuses[group]])
    }

    pub fn count(&self) -> usize {
        self.statuses.len()
    }

    /// Each group's parameters as they are kept, NaN where there is no estimate, and then its notes.
    pub fn estimates(&self) -> &Arc<Vec<f64>> {
        &self.estimates
    }

    /// The parameters as they are kept.
    pub fn params(&self, group: usize) -> &[f64] {
        &self.estimates[group * self.kept.row()..][..self.kept.params]
    }

    pub fn notes(&self, group: usize) -> &[f64] {
        &self.estimates[group * self.kept.row() + self.kept.params..][..self.kept.notes]
    }

    pub fn family(&self) -> &dyn Family {
        &*self.family
    }

    pub fn summaries(&self) -> &Arc<Summaries> {
        &self.summaries
    }

    pub fn summary(&self, group: usize) -> &[f64] {
        self.summaries.get(group)
    }

    pub fn statuses(&self) -> &[Status] {
        &self.statuses
    }
}

/// The family's layout, with the parameters as a fit keeps them.
fn kept(family: &dyn Family) -> Layout {
    let layout = family.layout();
    if family.implicit().is_some() { Layout { params: 1, ..layout } } else { layout }
}

fn cutter<'a>(
    layout: Layout,
    estimates: &'a mut Output<f64>,
    statuses: &'a mut Output<Status>,
) -> impl FnMut(usize) -> Share<'a> {
    let (mut cut_estimates, mut cut_statuses) = (estimates.cutter(), statuses.cutter());
    move |count| (cut_estimates(count * layout.row()), cut_statuses(count))
}

/// Estimates one task's groups, from `first` on. A fault costs its group the estimate.
fn estimate(
    job: &Job,
    family: &dyn Family,
    method: Method,
    share: Share,
    first: usize,
    summaries: &[f64],
    faults: &[Fault],
) -> Result<()> {
    let (estimates, statuses) = (share.0.claim(), share.1.claim());
    let layout = kept(family);
    // Summaries of one length need no search for the longest.
    let candidates = if layout.per_row > 0 { statuses.len() } else { 1 };
    let _room = reserve_for(layout.records(summaries).take(candidates))?;
    family.estimate_all(job, summaries, method, estimates, statuses)?;
    faults.iter().for_each(|fault| statuses[fault.group - first] = fault.status);
    if !Status::all_ok(statuses) {
        let failed = estimates
            .chunks_mut(layout.row())
            .zip(statuses)
            .filter(|(_, status)| **status != Status::Ok);
        failed.for_each(|(row, _)| row[..layout.params].fill(f64::NAN));
    }
    family.raised()
}
