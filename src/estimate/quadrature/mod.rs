//! The engine of scalar families: their closed form where the prior and the rows allow one, and
//! otherwise quadrature over the parameters, under any prior and any censoring.

mod above_zero;
mod density;
mod future;
mod learned;
mod odd;
mod partial;
mod peaks;
mod project;
mod pseudo;
mod sample;

use std::borrow::Cow;
use std::slice;

use self::density::LogPosterior;
use super::{Answer, Batch, Engine};
use crate::distribution::{Distribution, Mapped, Mixture, Moments, sum};
use crate::family::*;
use crate::inference::{Domain, Nodes, Plane, Posterior, Precision, ScoreTable, integrate};
use crate::project::divergence;
use crate::runtime::{Job, Result, Status};

/// The predictive that users see reaches further than an estimate needs.
const PREDICTIVE: Precision = Precision { depth: 18.0, mismatch: 0.025, ..Precision::FAST };
/// One quadrature takes at least as long as summarising so many values.
const GROUP_COST: usize = 256;
/// A log mass beyond the first number, and the second for each row, has lost a posterior's few
/// nats to rounding. It takes a prior and data that disagree absurdly.
const DROWNED: (f64, f64) = (1e12, 1e3);

/// How a call's rows may be censored, and the horizons below and above, if they are given.
#[derive(Clone, Copy, Debug, Default)]
pub struct Censoring {
    /// Whether the rows must be kept, for their upper ends or their entries.
    pub present: bool,
    pub has_entries: bool,
    /// Whether the family is of counts behind a hurdle, so that neither a row nor a future value is 0.
    pub above_zero: bool,
    pub horizons: [Option<f64>; 2],
}

pub struct Quadrature<F> {
    family: F,
    prior: Prior,
    /// The power of the likelihood in the posterior.
    row_weight: f64,
    censoring: Censoring,
    /// The family's formulas under this prior, and any for the MLE, which takes no prior.
    formulas: Option<Box<dyn ClosedForm>>,
    mle_formulas: Option<Box<dyn ClosedForm>>,
    /// The summarizer where rows must be kept.
    list: RowList,
    /// For data that have no location or no spread of their own.
    fallback: Frame,
}

impl<F: ScalarFamily> Quadrature<F> {
    pub fn new(family: F, prior: Prior, row_weight: f64, censoring: Censoring) -> Self {
        let layout = Layout::new(family.support(), RowList::HEADER, family.domains().len());
        let is_full = censoring.has_entries || (censoring.present && family.size().is_some());
        let per_row = if is_full { RowList::FULL } else { 3 };
        Self {
            formulas: family
                .closed_form(prior, censoring.horizons[1])
                .filter(|_| !censoring.above_zero),
            mle_formulas: family
                .closed_form(Prior::DEFAULT, None)
                .filter(|_| !censoring.above_zero),
            list: RowList(Layout { size: family.size(), per_row, ..layout }),
            fallback: sample::frame_at_prior(&family, prior),
            family,
            prior,
            row_weight,
            censoring,
        }
    }

    fn has_spread(&self) -> bool {
        self.family.domains().len() == 2
    }

    fn formulas(&self, method: Method, has_own_prior: bool) -> Option<&dyn ClosedForm> {
        match method {
            Method::Mle => self.mle_formulas.as_deref(),
            _ => self.formulas.as_deref().filter(|_| !has_own_prior),
        }
    }

    /// The formulas that serve this group, if any do, and its sufficient statistics.
    fn closed<'a>(
        &self,
        group: Group<'a>,
        method: Method,
    ) -> Option<(&dyn ClosedForm, Cow<'a, [f64]>)> {
        Some((self.formulas(method, group.prior.is_some())?, self.statistics(group.summary)?))
    }

    fn given_prior(&self, group: Group) -> Prior {
        group.prior.map_or(self.prior, |&own| Prior::Joint(own))
    }

    /// The prior that the group's posterior starts from.
    fn prior_for(&self, group: Group, sample: &Sample) -> Prior {
        match self.given_prior(group) {
            Prior::Joint(joint) => Prior::Joint(self.adapt(sample, joint)),
            prior => prior,
        }
    }

    fn log_posterior<'a>(&'a self, group: Group, sample: &'a Sample) -> LogPosterior<'a, F> {
        LogPosterior::new(&self.family, sample, self.prior_for(group, sample), Method::Mpd)
    }

    /// What the data must offer where the prior says nothing.
    fn check(&self, sample: &Sample, prior: Prior, method: Method) -> Status {
        let is_default = |&index: &usize| prior.is_default_for(index);
        // The last is what the prior is worth at a tie, in rows.
        let (enough, spread, extra) = match method {
            Method::Mle => (sample.count > 0.0, sample.any_spread, 0.0),
            _ if !self.family.spread_parameters().iter().all(is_default) => return Status::Ok,
            Method::Map => (sample.count > 0.0, sample.has_spread, 1.0),
            Method::Mpd => (self.family.is_enough(sample.count), sample.has_spread, -1.0),
        };
        let needs_spread = self.has_spread() && !self.family.support().whole;
        let status = Status::Ok
            .unless(!enough, Status::TooFew)
            .unless(needs_spread && !spread, Status::NoSpread);
        if status == Status::Ok { self.check_ties(sample, extra) } else { status }
    }

    fn check_ties(&self, sample: &Sample, extra: f64) -> Status {
        let clusters = self.family.peaks().clusters().filter(|_| self.has_spread());
        clusters.map_or(Status::Ok, |clusters| clusters.check_ties(sample, extra))
    }

    fn estimate(&self, group: Group, sample: &Sample, method: Method) -> Result<Point, Status> {
        let (family, frame) = (&self.family, &sample.frame);
        let [first, second] = sample.statistics.unwrap_or_default();
        let sums = first + second + frame.origin + frame.log_unit + sample.count;
        let status = self.check(sample, self.given_prior(group), method);
        status.unless(!sums.is_finite(), Status::OutOfRange).into_result()?;
        let prior =
            if method == Method::Mle { Prior::DEFAULT } else { self.prior_for(group, sample) };
        let quick = match (method, prior) {
            _ if !sample.is_whole() => None,
            _ if prior.is_default() => family.quick_estimate(sample, method, &|sample| {
                let posterior = LogPosterior::new(family, sample, Prior::DEFAULT, Method::Mpd);
                self.project_nodes(&sample.frame, &posterior.nodes(Precision::FINE)?)
            }),
            (Method::Mpd, Prior::Joint(joint)) if sample.window == Window::OPEN => {
                family.under_joint(sample, &joint).map(|shortcut| shortcut.estimate)
            }
            _ => None,
        };
        if let Some(point) = quick {
            return Ok(point);
        }
        let posterior = LogPosterior::new(family, sample, prior, method);
        if method != Method::Mpd {
            return family.mode(sample, &posterior).ok_or(Status::NoConvergence);
        }
        let Window { low, high } = sample.window;
        let cuts_off_data = !(low..=high).contains(&posterior.start().1);
        let needs_tails = cuts_off_data || family.far_terms(sample).is_some();
        let precision = if needs_tails { Precision::FINE } else { Precision::FAST };
        // Few nodes serve a projection by moments, if those do not lie far out.
        let by_moments = sample.window == Window::OPEN && !needs_tails && !family.is_trimmed();
        let few =
            family.projection().filter(|_| by_moments).and_then(|_| posterior.few_nodes(true));
        let nodes = few.or_else(|| posterior.nodes(precision)).ok_or(Status::Diverges)?;
        Status::Ok
            .unless(cuts_off_data && !self.covers(frame, &nodes, sample.window), Status::BadHorizon)
            .unless(nodes.log_mass.abs() > DROWNED.0 + DROWNED.1 * sample.count, Status::OutOfRange)
            .into_result()?;
        let point = match self.censoring.above_zero {
            true => self.project_above_zero(frame, nodes),
            false => self.project_within(frame, nodes, sample.window),
        };
        point.ok_or(Status::NoConvergence)
    }

    /// The predictive, from the nodes that `thin` keeps.
    fn mix(
        &self,
        group: Group,
        size: f64,
        thin: &dyn Fn(&Frame, Nodes) -> Nodes,
    ) -> Option<Box<dyn Distribution>> {
        if let Some((formulas, summary)) = self.closed(group, Method::Mpd) {
            return formulas.predictive(&summary, size);
        }
        let sample = self.prepare(group, Method::Mpd);
        let (frame, prior) = (&sample.frame, self.prior_for(group, &sample));
        let quick = match prior {
            Prior::Joint(joint) if sample.is_whole() => {
                self.family.predictive_under_joint(&sample, &joint)
            }
            _ => None,
        };
        let posterior = || LogPosterior::new(&self.family, &sample, prior, Method::Mpd);
        let nodes = || Some(thin(frame, integrate(&posterior(), PREDICTIVE, false)?));
        let nodes = self.blur(frame, quick.or_else(nodes)?);
        if self.family.support().whole {
            let nodes = self.condition(frame, nodes);
            let mixture =
                self.with_members(frame, frame.link, &nodes, size, |own| sum(own, 1).ok());
            return mixture.map(|own| self.without_zero(own));
        }
        Some(Box::new(Mapped { link: frame.link, inner: self.latent_mixture(frame, &nodes, size) }))
    }

    /// The predictive on the latent scale.
    fn latent_mixture(&self, frame: &Frame, nodes: &Nodes, size: f64) -> Mixture<F::Latent> {
        let points = nodes.u.iter().zip(&nodes.v);
        let members = points.map(|(&u, &v)| self.family.latent(frame, u, v, size));
        Mixture::new(nodes.weights.iter().copied().zip(members))
    }
}

impl<F: ScalarFamily> Engine for Quadrature<F> {
    fn family(&self) -> &dyn Family {
        self
    }

    fn layout(&self) -> Layout {
        let layout = Family::summarizer(self).layout();
        let is_quick = self.formulas.is_some() && !self.censoring.present;
        let group_cost = if is_quick { layout.summary } else { GROUP_COST };
        Layout { group_cost, params: self.family.domains().len(), ..layout }
    }

    fn estimate_all(
        &self,
        job: &Job,
        batch: Batch,
        method: Method,
        rows: &mut [f64],
        statuses: &mut [Status],
    ) -> Result<()> {
        if let Some(formulas) = self.formulas(method, !batch.priors.is_empty())
            && !self.censoring.present
        {
            formulas.estimate_all(batch.summaries, method, rows, statuses);
            return Ok(());
        }
        batch.estimate_each(self.layout(), rows, statuses, |group, params| {
            let mut status = Status::Ok;
            if let Some((formulas, summary)) = self.closed(group, method) {
                formulas.estimate_all(&summary, method, params, slice::from_mut(&mut status));
                return Ok(status);
            }
            let sample = self.prepare(group, method);
            Ok(match self.estimate(group, &sample, method) {
                Ok(point) => self.write(&sample.frame, point, params),
                Err(status) => status,
            })
        })?;
        job.check(0.0)
    }

    fn posterior(&self, _: &Job, group: Group) -> Answer<Box<dyn Posterior>> {
        let closed = self.closed(group, Method::Mpd);
        Ok(closed.and_then(|(formulas, summary)| formulas.posterior(&summary)).or_else(|| {
            let sample = self.prepare(group, Method::Mpd);
            let free = |u, v| self.family.free(&sample.frame, u, v);
            let posterior = self.log_posterior(group, &sample);
            Some(Box::new(ScoreTable::new(&posterior, self.family.domains(), &free)?))
        }))
    }

    fn predictive(&self, _: &Job, group: Group, size: f64) -> Answer<Box<dyn Distribution>> {
        Ok(self.mix(group, size, &|_, nodes| nodes))
    }

    fn rough_predictive(&self, _: &Job, group: Group, size: f64) -> Answer<Box<dyn Distribution>> {
        Ok(self
            .mix(group, size, &|frame, nodes| nodes.halved(|u, v| self.family.width(frame, u, v))))
    }

    fn sum(&self, _: &Job, group: Group, size: f64, k: u32) -> Answer<Box<dyn Distribution>> {
        self.total(group, size, k)
    }

    fn sum_moments(&self, _: &Job, group: Group, size: f64, k: u32) -> Answer<Vec<Moments>> {
        Ok(self.total_moments(group, size, k)?.map(|moments| vec![moments]))
    }

    fn moments(&self, summary: &[f64], prior: &Joint) -> Option<(f64, [f64; 6])> {
        let sample = Some(self.sample(summary, self.fallback)).filter(|own| self.can_teach(own))?;
        self.moments_of(sample, *prior)
    }

    fn discrepancy(&self, _: &Job, group: Group, params: &[f64]) -> Answer<f64> {
        if let Some((formulas, summary)) = self.closed(group, Method::Mpd) {
            return Ok(formulas.discrepancy(&summary, params));
        }
        let sample = self.prepare(group, Method::Mpd);
        let (frame, posterior) = (&sample.frame, self.log_posterior(group, &sample));
        let Some(nodes) = posterior.nodes(PREDICTIVE).map(|nodes| self.blur(frame, nodes)) else {
            return Ok(integrate(&posterior, Precision::FAST, false).map(|_| f64::INFINITY));
        };
        let (u, v) = self.point_of(frame, params);
        let of_mixture = |Window { low, high }| {
            let mixture =
                self.latent_mixture(frame, &self.condition(frame, nodes.clone()), frame.size);
            let member = self.without_zero(Box::new(self.family.latent(frame, u, v, frame.size)));
            Some(divergence(
                self.without_zero(Box::new(mixture)).univariate()?,
                member.univariate()?,
                low,
                high,
            ))
        };
        if self.family.support().whole || self.family.domains()[0] == Domain::Angle {
            return Ok(of_mixture(Window::OPEN));
        }
        // Pseudo-data are quicker, but miss members of very different widths.
        let quick = pseudo::divergence(&self.family, frame, &nodes, sample.window, (u, v));
        Ok(quick.filter(|found| !found.is_nan()).or_else(|| of_mixture(sample.window)))
    }

    fn censoring(&self, summary: &[f64]) -> (f64, Option<f64>) {
        let Sample { count, window, frame, .. } = self.sample(summary, self.fallback);
        // The latent scale has rounded it.
        let ends = || self.list.rows(summary).flat_map(|row| [row.value, row.upper]);
        let horizon = window.high.is_finite().then(|| match self.censoring.present {
            true => ends().filter(|&end| end < self.family.support().high).fold(f64::MIN, f64::max),
            false => frame.link.backward(window.high),
        });
        (
            if self.family.support().whole && !self.censoring.present { summary[0] } else { count },
            horizon,
        )
    }

    fn is_trimmed(&self) -> bool {
        self.family.is_trimmed()
    }
}

#[cfg(test)]
mod tests;
