//! Any family of one or two parameters, under any prior and any censoring, by quadrature.

mod belief;
mod joint;
mod model;
mod peaks;
mod pool;
pub mod pseudo;
mod rows;
mod sample;

pub use belief::{Belief, Prior};
pub use joint::{Joint, Shortcut};
pub use model::{Model, Point};
pub use sample::{Censored, Exact, Frame, Sample, Window};

use std::borrow::Cow;

use self::rows::summarize_rows;
use super::{Block, Family, Layout, Learning, Method, Status, Summarizer};
use crate::distribution::{Distribution, Mapped, Mixture, Univariate, VonMises};
use crate::inference::sampling::pareto_shape;
use crate::inference::{Domain, Draws, Nodes, Plane, Posterior, Precision, ScoreTable, integrate};
use crate::project::{HEAVY_TAIL, NaturalForm, divergence};
use crate::runtime::{Job, Result};

/// The predictive that users see reaches further than an estimate needs.
const PREDICTIVE: Precision = Precision { depth: 18.0, mismatch: 0.025, ..Precision::FAST };

/// Fine quadrature stops a few nats below the nodes that weigh this share of the heaviest.
const RIM: f64 = 1e-8;

/// How a call's rows may be censored, and the horizons below and above, if they are given.
#[derive(Clone, Copy, Debug, Default)]
pub struct Censoring {
    pub present: bool,
    pub horizons: [Option<f64>; 2],
}

/// Where rows are kept, a summary is `n`, their number, and for each its value, its weight, and
/// its upper end or its size.
pub struct Integrated<M> {
    model: M,
    prior: Prior,
    /// Whether the model's `direct` family has this very prior.
    is_direct: bool,
    censoring: Censoring,
    /// For data that have no location or no spread of their own.
    fallback: Frame,
}

/// What a group's answers come from.
#[expect(clippy::large_enum_variant, reason = "it lives on the stack, once for each group")]
enum Source<'a> {
    Direct(&'a dyn Family, Cow<'a, [f64]>),
    Sample(Sample),
}

impl<M: Model> Integrated<M> {
    pub fn new(model: M, prior: Prior, is_direct: bool, censoring: Censoring) -> Self {
        let member = model.member(&constrain(model.domains(), prior.centre(model.domains())), 1.0);
        let bulk =
            member.as_ref().and_then(|member| member.univariate()).map(|member| member.bulk());
        let usable = |&(typical, spread): &(f64, f64)| {
            M::SUPPORT.contains(typical) && typical != 0.0 && spread > 0.0
        };
        let (typical, spread) =
            bulk.filter(usable).unwrap_or((0.5, bulk.map_or(1.0, |(_, spread)| spread)));
        let is_direct = is_direct && model.direct().is_some();
        Self { fallback: model.frame(typical, spread), model, prior, is_direct, censoring }
    }

    /// The summarizer of the whole call, unless rows must be kept.
    fn summarizer(&self) -> Option<&dyn Summarizer> {
        self.model.summarizer().filter(|_| !self.censoring.present)
    }

    /// The group's sufficient statistics, unless the model has none or its censored rows need more.
    fn statistics<'a>(&self, record: &'a [f64]) -> Option<Cow<'a, [f64]>> {
        let summarizer = self.model.summarizer()?;
        if !self.censoring.present {
            return Some(record.into());
        }
        let rows = record[2..].as_chunks().0;
        let fits = |&[x, _, upper]: &[f64; 3]| {
            x == upper || (M::SUMMARIZES_CENSORED && upper == f64::INFINITY)
        };
        rows.iter().all(fits).then(|| summarize_rows(summarizer, rows.iter().copied()).into())
    }

    fn sample(&self, record: &[f64]) -> Sample {
        match self.statistics(record) {
            None => self.model.read_rows(record[2..].as_chunks().0, self.fallback),
            Some(summary) if summary[0] > 0.0 => self.model.read_summary(&summary, self.fallback),
            Some(_) => Sample { frame: self.fallback, start: (f64::NAN, 0.0), ..Sample::default() },
        }
    }

    fn source<'a>(&'a self, record: &'a [f64], method: Method) -> Source<'a> {
        let direct = self.model.direct().filter(|_| self.is_direct || method == Method::Mle);
        if let Some((direct, summary)) =
            direct.and_then(|direct| Some((direct, self.statistics(record)?)))
        {
            return Source::Direct(direct, summary);
        }
        let mut sample = self.sample(record);
        if method == Method::Mpd {
            sample.pool::<M>();
        }
        let is_censored = |end: f64| end.is_finite() || record[0] == 0.0;
        let [low, high] = self.censoring.horizons.map(|horizon| {
            horizon.map(|horizon| match horizon {
                _ if horizon <= M::SUPPORT.low => f64::NEG_INFINITY,
                _ if horizon >= M::SUPPORT.high => f64::INFINITY,
                _ => sample.frame.link.forward(horizon),
            })
        });
        let own = sample.window;
        let (low, high) =
            (low.filter(|_| is_censored(own.low)), high.filter(|_| is_censored(own.high)));
        sample.window = Window { low: low.unwrap_or(own.low), high: high.unwrap_or(own.high) };
        // A horizon that comes from the data gives way where it would leave nothing to predict.
        match (sample.window.low < sample.window.high, low, high) {
            (false, None, _) => sample.window.low = f64::NEG_INFINITY,
            (false, _, None) => sample.window.high = f64::INFINITY,
            _ => {}
        }
        Source::Sample(sample)
    }

    fn prior_for(&self, job: &Job, sample: &Sample) -> Prior {
        match self.prior {
            Prior::Joint(joint) => {
                Prior::Joint(self.moved_prior(job, sample, joint).unwrap_or(joint))
            }
            prior => prior,
        }
    }

    fn belief<'a>(&'a self, job: &'a Job, sample: &'a Sample) -> Belief<'a, M> {
        Belief::new(&self.model, sample, self.prior_for(job, sample), Method::Mpd, Some(job))
    }

    /// What the data must offer where the prior says nothing.
    fn check(&self, sample: &Sample, method: Method) -> Status {
        let needs_spread = self.model.domains().len() == 2 && !M::SUPPORT.whole;
        let (enough, spread, extra) = match method {
            Method::Mle => (sample.count > 0.0, sample.any_spread, 0.0),
            _ if !self
                .model
                .spread_parameters()
                .iter()
                .all(|&index| self.prior.is_default(index)) =>
            {
                return Status::Ok;
            }
            Method::Map => (sample.count > 0.0, sample.has_spread, 1.0),
            Method::Mpd => (self.model.is_enough(sample.count), sample.has_spread, -1.0),
        };
        let status = Status::Ok
            .unless(!enough, Status::TooFew)
            .unless(needs_spread && !spread, Status::NoSpread);
        if status == Status::Ok { self.model.check(sample, extra) } else { status }
    }

    fn estimate(&self, job: &Job, sample: &Sample, method: Method) -> Result<Point, Status> {
        let (status, frame) = (self.check(sample, method), &sample.frame);
        let sums = sample.statistics.unwrap_or_default().iter().sum::<f64>()
            + frame.origin
            + frame.log_unit
            + sample.count;
        status.unless(!sums.is_finite(), Status::OutOfRange).into_result()?;
        let prior =
            if method == Method::Mle { Prior::DEFAULT } else { self.prior_for(job, sample) };
        let quick = match (method, prior) {
            (_, Prior::Each([None, None])) => self.model.quick_estimate(sample, method),
            (Method::Mpd, Prior::Joint(joint)) if sample.window == Window::OPEN => {
                self.model.shortcut(sample, &joint).map(|shortcut| shortcut.estimate)
            }
            _ => None,
        };
        if let Some(point) = quick {
            return Ok(point);
        }
        let belief = Belief::new(&self.model, sample, prior, method, Some(job));
        if method != Method::Mpd {
            return self.model.peak(sample, &belief).ok_or(Status::NoConvergence);
        }
        let Window { low, high } = sample.window;
        let cuts_off_data = !(low..=high).contains(&belief.start().1);
        let needs_tails = cuts_off_data || self.model.far_terms(sample).is_some();
        let precision = if needs_tails { Precision::FINE } else { Precision::FAST };
        let nodes = belief.nodes(precision).ok_or(Status::Diverges)?;
        if cuts_off_data && !self.covers(frame, &nodes, sample.window) {
            return Err(Status::BadHorizon);
        }
        // Where the prior and the data disagree by this many nats, rounding drowns the posterior.
        if nodes.log_mass.abs() > 1e12 + 1e3 * sample.count {
            return Err(Status::OutOfRange);
        }
        self.project_nodes(frame, nodes, sample.window).ok_or(Status::NoConvergence)
    }

    /// Whether the predictive's mass in the window comes from well inside the nodes. Otherwise
    /// it comes from members that the quadrature left out.
    fn covers(&self, frame: &Frame, nodes: &Nodes, Window { low, high }: Window) -> bool {
        let rim = RIM * nodes.weights.iter().copied().fold(0.0, f64::max);
        let (mut whole, mut from_rim) = (0.0, 0.0);
        for ((&u, &v), &weight) in nodes.u.iter().zip(&nodes.v).zip(&nodes.weights) {
            let mass =
                weight * self.model.latent(frame, u, v, frame.size).log_interval(low, high).exp();
            (whole, from_rim) = (whole + mass, from_rim + if weight < rim { mass } else { 0.0 });
        }
        low < high && from_rim < 0.01 * whole
    }

    fn project_nodes(&self, frame: &Frame, nodes: Nodes, window: Window) -> Option<Point> {
        match window == Window::OPEN {
            true => self.model.project(frame, &nodes),
            false => self.model.project_within(frame, &self.blur(frame, nodes), window),
        }
    }

    /// Widens members that are too far apart to overlap. It takes a prior that is hundreds of
    /// times wider than one observation, and no data.
    fn blur(&self, frame: &Frame, mut nodes: Nodes) -> Nodes {
        for ((u, &v), &gap) in nodes.u.iter_mut().zip(&nodes.v).zip(&nodes.gaps) {
            *u += (0.5 * gap / self.model.width(frame, *u, v)).ln().max(0.0);
        }
        nodes
    }

    fn mixture(&self, frame: &Frame, nodes: &Nodes, size: f64) -> Mixture<M::Latent> {
        let members =
            nodes.u.iter().zip(&nodes.v).map(|(&u, &v)| self.model.latent(frame, u, v, size));
        Mixture::new(nodes.weights.iter().copied().zip(members))
    }

    fn point_of(&self, frame: &Frame, params: &[f64]) -> Point {
        self.model.point(
            frame,
            [0, 1]
                .map(|i| self.model.domains().get(i).map_or(0.0, |domain| domain.free(params[i]))),
        )
    }

    fn write(&self, frame: &Frame, (u, v): Point, params: &mut [f64]) -> Status {
        let (domains, free) = (self.model.domains(), self.model.free(frame, u, v));
        params.copy_from_slice(&constrain(domains, free)[..params.len()]);
        if domains[0] == Domain::Angle {
            params[0] = VonMises::wrap(params[0]);
        }
        let underflows = |i: usize| {
            domains[i] == Domain::Positive && free[i].is_finite() && params[i] < f64::MIN_POSITIVE
        };
        Status::Ok
            .unless((0..params.len()).any(underflows), Status::OutOfRange)
            .unless_infinite(params)
    }
}

fn constrain(domains: &[Domain], free: [f64; 2]) -> [f64; 2] {
    [0, 1].map(|i| domains.get(i).map_or(0.0, |domain| domain.constrain(free[i])))
}

impl<M: Model> Summarizer for Integrated<M> {
    fn layout(&self) -> Layout {
        let params = self.model.domains().len();
        let rows = Layout { size: M::SIZE, per_row: 3, ..Layout::scalar(M::SUPPORT, 2, params) };
        let is_quick = self.is_direct && self.summarizer().is_some();
        let layout = self.summarizer().map_or(rows, |summarizer| summarizer.layout());
        Layout { group_cost: if is_quick { layout.summary } else { 256 }, params, ..layout }
    }

    fn summarize(&self, block: &Block, summaries: &mut [f64]) {
        if let Some(summarizer) = self.summarizer() {
            return summarizer.summarize(block, summaries);
        }
        let third = block.upper.as_deref().or(block.sizes.as_deref());
        block.keep_rows(summaries, 3, |row, out| {
            let usual = if M::SIZE.is_some() { 1.0 } else { block.x[row] };
            out.copy_from_slice(&[
                block.x[row],
                block.weight(row),
                third.map_or(usual, |third| third[row]),
            ]);
        });
    }

    fn reweigh(&self, summary: &mut [f64], factor: f64) {
        if let Some(summarizer) = self.summarizer() {
            return summarizer.reweigh(summary, factor);
        }
        summary[0] *= factor;
        summary[2..].as_chunks_mut().0.iter_mut().for_each(|[_, weight, _]| *weight *= factor);
    }

    fn merge(&self, summary: &mut [f64], other: &[f64]) {
        self.summarizer().inspect(|summarizer| summarizer.merge(summary, other));
    }

    fn default_size(&self, summary: &[f64]) -> f64 {
        self.summarizer().map_or(1.0, |summarizer| summarizer.default_size(summary))
    }
}

impl<M: Model> Family for Integrated<M> {
    fn estimate_all(
        &self,
        job: &Job,
        summaries: &[f64],
        method: Method,
        params: &mut [f64],
        statuses: &mut [Status],
    ) -> Result<()> {
        if let Some(direct) = self
            .model
            .direct()
            .filter(|_| !self.censoring.present && (self.is_direct || method == Method::Mle))
        {
            return direct.estimate_all(job, summaries, method, params, statuses);
        }
        for ((record, params), status) in self
            .layout()
            .records(summaries)
            .zip(params.chunks_mut(self.model.domains().len()))
            .zip(statuses)
        {
            match self.source(record, method) {
                Source::Direct(direct, summary) => direct.estimate_all(
                    job,
                    &summary,
                    method,
                    params,
                    std::slice::from_mut(status),
                )?,
                Source::Sample(sample) => {
                    *status = self.estimate(job, &sample, method).map_or_else(
                        |status| status,
                        |point| self.write(&sample.frame, point, params),
                    );
                }
            }
        }
        job.check(0.0)
    }

    fn distribution(&self, params: &[f64], size: f64) -> Option<Box<dyn Distribution>> {
        self.model.member(params, size)
    }

    fn posterior(&self, job: &Job, record: &[f64]) -> Result<Option<Box<dyn Posterior>>> {
        let sample = match self.source(record, Method::Mpd) {
            Source::Direct(direct, summary) => return direct.posterior(job, &summary),
            Source::Sample(sample) => sample,
        };
        let table = ScoreTable::new(&self.belief(job, &sample), self.model.domains(), |u, v| {
            self.model.free(&sample.frame, u, v)
        });
        job.check(0.0).map(|()| table.map(|table| Box::new(table) as _))
    }

    fn predictive(
        &self,
        job: &Job,
        record: &[f64],
        size: f64,
    ) -> Result<Option<Box<dyn Distribution>>> {
        let sample = match self.source(record, Method::Mpd) {
            Source::Direct(direct, summary) => return direct.predictive(job, &summary, size),
            Source::Sample(sample) => sample,
        };
        let (frame, nodes) =
            (sample.frame, integrate(&self.belief(job, &sample), PREDICTIVE, false));
        let mixture = nodes.map(|nodes| self.mixture(&frame, &self.blur(&frame, nodes), size));
        job.check(0.0)?;
        Ok(mixture.map(|inner| {
            if M::SUPPORT.whole {
                Box::new(inner) as _
            } else {
                Box::new(Mapped { link: frame.link, inner }) as _
            }
        }))
    }

    fn discrepancy(&self, job: &Job, record: &[f64], params: &[f64]) -> Result<Option<f64>> {
        let sample = match self.source(record, Method::Mpd) {
            Source::Direct(direct, summary) => return direct.discrepancy(job, &summary, params),
            Source::Sample(sample) => sample,
        };
        let (frame, belief) = (&sample.frame, self.belief(job, &sample));
        let found = match belief.nodes(PREDICTIVE).map(|nodes| self.blur(frame, nodes)) {
            None => integrate(&belief, Precision::FAST, false).map(|_| f64::INFINITY),
            Some(nodes) => {
                let (u, v) = self.point_of(frame, params);
                let of_mixture = |window: Window| {
                    let member = self.model.latent(frame, u, v, frame.size);
                    let mixture = self.mixture(frame, &nodes, frame.size);
                    Some(divergence(&mixture, &member, window.low, window.high))
                };
                if M::SUPPORT.whole || self.model.domains()[0] == Domain::Angle {
                    of_mixture(Window::OPEN)
                } else {
                    // Pseudo-data are quicker, but miss members of very different widths.
                    pseudo::divergence(&self.model, frame, &nodes, sample.window, (u, v))
                        .filter(|found| !found.is_nan())
                        .or_else(|| of_mixture(sample.window))
                }
            }
        };
        job.check(0.0).map(|()| found)
    }

    fn project(&self, _: &Job, draws: &Draws, params: &mut [f64]) -> Result<Status> {
        let typical = draws
            .rows()
            .nth(draws.weights.len() / 2)
            .and_then(|(_, params)| self.model.member(params, 1.0));
        let Some((centre, spread)) =
            typical.as_ref().and_then(|member| member.univariate()).map(|member| member.bulk())
        else {
            return Ok(Status::TooFew);
        };
        let centre = if M::SUPPORT.whole {
            1.0
        } else if centre == M::SUPPORT.low {
            spread
        } else {
            centre
        };
        let frame =
            self.model.frame(centre.clamp(M::SUPPORT.low.max(-1e300), M::SUPPORT.high), spread);
        let (u, v) = draws.rows().map(|(_, params)| self.point_of(&frame, params)).unzip();
        let nodes = Nodes::new(u, v, draws.weights.clone());
        let Some((u, v)) = self.model.project(&frame, &nodes) else { return Ok(Status::Diverges) };
        let width = self.model.width(&frame, u, v);
        let burdens: Vec<f64> = nodes
            .u
            .iter()
            .zip(&nodes.v)
            .map(|(at_u, at_v)| self.model.burden(at_u - u, at_v - v, (at_v - v) / width))
            .collect();
        Ok(Status::Ok
            .unless(pareto_shape(&burdens) > HEAVY_TAIL, Status::Diverges)
            .unless(true, self.write(&frame, (u, v), params)))
    }

    fn uncensored(&self, record: &[f64]) -> f64 {
        if M::SUPPORT.whole { record[0] } else { self.sample(record).count }
    }

    fn horizon(&self, record: &[f64]) -> Option<f64> {
        let Sample { window, frame, .. } = self.sample(record);
        window.high.is_finite().then(|| frame.link.backward(window.high))
    }

    fn natural_form(&self) -> Option<&dyn NaturalForm> {
        self.model.natural_form()
    }

    fn learning(&self) -> Option<Learning<'_>> {
        Some(Learning::Joint(self))
    }
}
