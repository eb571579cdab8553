use std::sync::Arc;

use super::summaries::{reserve_for, task_groups};
use super::{Fault, Groups, Rows, Summaries};
use crate::estimate::{Batch, Engine};
use crate::family::{Group, Joint, Layout, Method};
use crate::runtime::{Error, Job, Output, Part, Result, Status, chunks};

/// One estimate for each group. It keeps the summaries, and nothing of the caller's.
pub struct Fit {
    pub(super) engine: Arc<dyn Engine>,
    pub(super) layout: Layout,
    summaries: Arc<Summaries>,
    /// The layout of the rows as they are kept.
    kept: Layout,
    estimates: Arc<Vec<f64>>,
    statuses: Vec<Status>,
    /// One for each group, or none where all share that of the engine.
    priors: Vec<Joint>,
}

/// One task's share of the estimates and the statuses.
type Share<'a> = (Part<'a, f64>, Part<'a, Status>);

impl Fit {
    /// Summarises and estimates in one pass.
    pub fn new(
        job: &Job,
        engine: Arc<dyn Engine>,
        rows: &Rows,
        groups: &Groups,
        method: Method,
    ) -> Result<Self> {
        let layout = kept(&*engine);
        let (mut estimates, mut statuses) =
            (Output::new(groups.count(), layout.row())?, Output::new(groups.count(), 1)?);
        let work = |share: Share, first: usize, summaries: &[f64], faults: &[Fault]| {
            estimate(job, &*engine, method, share, first, Batch { summaries, priors: &[] }, faults)
        };
        let summaries = Summaries::with_each(
            job,
            &*engine,
            rows,
            groups,
            cutter(layout, &mut estimates, &mut statuses),
            work,
        )?;
        Self::from_parts(engine, Arc::new(summaries), estimates.finish(), statuses.finish())
    }

    /// With `priors`, each group has its own in place of the engine's.
    pub fn from_summaries(
        job: &Job,
        engine: Arc<dyn Engine>,
        summaries: Arc<Summaries>,
        priors: Vec<Joint>,
        method: Method,
    ) -> Result<Self> {
        let (layout, count) = (kept(&*engine), summaries.count());
        summaries.check_layout(layout)?;
        check_priors(&priors, count)?;
        let (mut estimates, mut statuses) =
            (Output::new(count, layout.row())?, Output::new(count, 1)?);
        let mut cut = cutter(layout, &mut estimates, &mut statuses);
        job.map(
            chunks(0..count, task_groups(layout)).map(move |task| (cut(task.len()), task)),
            |(share, task)| {
                let (table, faults) =
                    (summaries.table(task.clone())?, summaries.faults(task.clone()));
                let batch =
                    Batch { summaries: &table, priors: priors.get(task.clone()).unwrap_or(&[]) };
                estimate(job, &*engine, method, share, task.start, batch, faults)
            },
        )?;
        Self::from_parts(engine, summaries, estimates.finish(), statuses.finish())?
            .with_priors(priors)
    }

    pub fn from_parts(
        engine: Arc<dyn Engine>,
        summaries: Arc<Summaries>,
        estimates: Vec<f64>,
        statuses: Vec<Status>,
    ) -> Result<Self> {
        let (layout, kept) = (engine.layout(), kept(&*engine));
        summaries.check_layout(layout)?;
        if statuses.len() != summaries.count() || estimates.len() != statuses.len() * kept.row() {
            return Err(Error::invalid(
                "there must be one estimate and one status for each summary",
            ));
        }
        let (estimates, priors) = (Arc::new(estimates), Vec::new());
        Ok(Self { engine, layout, summaries, kept, estimates, statuses, priors })
    }

    /// For estimates that were made under one prior for each group.
    pub fn with_priors(self, priors: Vec<Joint>) -> Result<Self> {
        check_priors(&priors, self.count()).map(|()| Self { priors, ..self })
    }

    /// The fit of one group alone.
    pub fn take(&self, group: usize) -> Result<Self> {
        let summaries = Arc::new(self.summaries.take(&[group])?);
        let row = self.estimates[group * self.kept.row()..][..self.kept.row()].to_vec();
        let own =
            Self::from_parts(self.engine.clone(), summaries, row, vec![self.statuses[group]])?;
        Ok(Self { priors: self.priors.get(group).into_iter().copied().collect(), ..own })
    }

    pub fn layout(&self) -> Layout {
        self.layout
    }

    pub fn count(&self) -> usize {
        self.statuses.len()
    }

    /// Each group's parameters as they are kept, NaN where there is no estimate, and then its
    /// notes.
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

    pub fn is_implicit(&self) -> bool {
        self.engine.implicit().is_some()
    }

    pub fn summaries(&self) -> &Arc<Summaries> {
        &self.summaries
    }

    pub fn summary(&self, group: usize) -> &[f64] {
        self.summaries.get(group)
    }

    pub(super) fn group(&self, group: usize) -> Group<'_> {
        Group { summary: self.summary(group), prior: self.priors.get(group) }
    }

    pub fn statuses(&self) -> &[Status] {
        &self.statuses
    }
}

fn check_priors(priors: &[Joint], groups: usize) -> Result<()> {
    let fits = [0, groups].contains(&priors.len());
    fits.ok_or_else(|| Error::invalid("each group needs one prior on this family's free values"))
}

/// The engine's layout, with the parameters as a fit keeps them.
fn kept(engine: &dyn Engine) -> Layout {
    let layout = engine.layout();
    if engine.implicit().is_some() { Layout { params: 1, ..layout } } else { layout }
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
    engine: &dyn Engine,
    method: Method,
    share: Share,
    first: usize,
    batch: Batch,
    faults: &[Fault],
) -> Result<()> {
    let (estimates, statuses) = (share.0.claim(), share.1.claim());
    let layout = kept(engine);
    // Summaries of one length need no search for the longest.
    let candidates = if layout.per_row > 0 { statuses.len() } else { 1 };
    let _room = reserve_for(layout.records(batch.summaries).take(candidates))?;
    engine.estimate_all(job, batch, method, estimates, statuses)?;
    faults.iter().for_each(|fault| statuses[fault.group - first] = fault.status);
    if !Status::all_ok(statuses) {
        let failed = estimates
            .chunks_mut(layout.row())
            .zip(statuses)
            .filter(|(_, status)| **status != Status::Ok);
        failed.for_each(|(row, _)| row[..layout.params].fill(f64::NAN));
    }
    engine.family().raised()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::batch::Target;
    use crate::estimate::testing::VALUES;
    use crate::estimate::{Scalar, Spec};
    use crate::family::Prior;

    fn fit(name: &str, shared: Prior, x: &[f64], priors: Vec<Joint>) -> Result<Fit> {
        let engine = Spec::Scalar(Scalar { prior: shared, ..Scalar::named(name) }).engine()?;
        let (job, groups) = (Job::default(), Groups::Even { groups: x.len() / 4, size: 4 });
        let summaries = Summaries::new(&job, &*engine, &Rows::new(x), &groups)?;
        Fit::from_summaries(&job, engine, Arc::new(summaries), priors, Method::Mpd)
    }

    fn prior(centre: f64) -> Joint {
        Joint { mean: [centre, -1.0], inverse_sd: [2.0, 2.5], correlation: 0.3, hurdle: [0.0; 2] }
    }

    #[test]
    fn a_group_with_its_own_prior_is_fitted_as_it_would_be_alone() {
        let job = Job::default();
        let draws = |fit: &Fit| fit.sample(&job, &Target::Predictive, 3, None, 0).unwrap();
        for name in ["Normal", "Weibull"] {
            let priors = vec![prior(0.2), prior(0.9)];
            let both = fit(name, Prior::DEFAULT, &VALUES, priors.clone()).unwrap();
            for (group, (x, prior)) in VALUES.chunks(4).zip(&priors).enumerate() {
                let alone = fit(name, Prior::Joint(*prior), x, Vec::new()).unwrap();
                assert_eq!(both.params(group), alone.params(0));
                assert_eq!(draws(&both.take(group).unwrap()), draws(&alone));
            }
        }
    }

    #[test]
    fn priors_that_do_not_suit_the_groups_are_refused() {
        assert!(fit("Normal", Prior::DEFAULT, &VALUES, vec![prior(0.0)]).is_err());
    }
}
