use std::f64::consts::EULER_GAMMA;

use super::direct::{Direct, ShapeRate, direct_methods};
use super::integrated::{Frame, Joint, Model, Point, Sample, Shortcut};
use super::{Block, Layout, Method, Status, Summarizer, fixed, interleave};
use crate::distribution::{self, Distribution, Lomax, Range};
use crate::distribution::{Gumbel, Located};
use crate::inference::{Domain, Nodes, Posterior};
use crate::numeric::elementary::exp;
use crate::numeric::elementary::{exp_gap, exp_m1, ln_1p};
use crate::numeric::vector::add_each;
use crate::project::NaturalForm;

/// The summary is `[n, failures, total time, longest time]`. The last is only kept if some row
/// of the call may be censored.
pub struct Exponential {
    /// The default is 1/rate.
    pub prior: Option<ShapeRate>,
    /// With censored rows, where the future value is censored too; by default the longest time.
    pub horizon: Option<f64>,
}

impl Exponential {
    #[inline(always)]
    fn belief(&self, summary: &[f64]) -> ShapeRate {
        self.prior.unwrap_or(ShapeRate { shape: 0.0, rate: 0.0 }).update(summary[1], summary[2])
    }

    /// ln(1 + horizon/rate) for the posterior's rate, which is infinite without censored rows.
    #[inline(always)]
    fn log_reach(&self, summary: &[f64]) -> f64 {
        let [n, failures, _, longest] = fixed(summary);
        match failures < n {
            true => ln_1p(self.horizon.unwrap_or(longest) / self.belief(summary).rate),
            false => f64::INFINITY,
        }
    }
}

/// P(X ≤ H) and E min(X, H)/rate under the predictive, where `reach` is ln(1 + H/rate).
#[inline(always)]
fn failures_and_time(shape: f64, reach: f64) -> (f64, f64) {
    let time = if shape == 1.0 { reach } else { exp_m1((1.0 - shape) * reach) / (1.0 - shape) };
    (-exp_m1(-shape * reach), time)
}

impl Summarizer for Exponential {
    #[inline(always)]
    fn layout(&self) -> Layout {
        Layout::scalar(Range::POSITIVE, 4, 1)
    }

    fn summarize(&self, block: &Block, summaries: &mut [f64]) {
        let (counts, totals) = (block.counts(), block.totals(&block.x));
        let Some(upper) = &block.upper else {
            return interleave([&counts, &counts, &totals, &vec![0.0; counts.len()]], summaries);
        };
        let exact: Vec<f64> = upper.iter().map(|upper| f64::from(upper.is_finite())).collect();
        let longest =
            |rows: std::ops::Range<usize>| block.x[rows].iter().copied().fold(0.0, f64::max);
        let longest: Vec<f64> = block.groups().map(longest).collect();
        interleave([&counts, &block.totals(&exact), &totals, &longest], summaries);
    }

    fn reweigh(&self, summary: &mut [f64], factor: f64) {
        summary[..3].iter_mut().for_each(|total| *total *= factor);
    }

    fn merge(&self, summary: &mut [f64], other: &[f64]) {
        (0..3).for_each(|i| summary[i] += other[i]);
        summary[3] = summary[3].max(other[3]);
    }
}

impl Direct for Exponential {
    #[inline(always)]
    fn estimate(&self, summary: &[f64], method: Method, params: &mut [f64]) -> Status {
        let (ShapeRate { shape, rate }, reach) = (self.belief(summary), self.log_reach(summary));
        let (events, time) = match method {
            Method::Mle => (summary[1], summary[2]),
            Method::Map => (shape - 1.0, rate),
            Method::Mpd if reach == f64::INFINITY || (self.prior.is_none() && shape <= 1.0) => {
                (shape - 1.0, rate)
            }
            // Up to a horizon of zero, the estimate is the predictive's first hazard.
            Method::Mpd if reach == 0.0 => (shape, rate),
            Method::Mpd => {
                let (failures, time) = failures_and_time(shape, reach);
                (failures / time, rate)
            }
        };
        params[0] = events / time;
        let status = Status::Ok
            .unless(
                method == Method::Mpd
                    && self.horizon.is_some_and(|horizon| horizon < 0.0)
                    && reach != f64::INFINITY,
                Status::BadHorizon,
            )
            .unless(!(events > 0.0), Status::TooFew)
            .unless(time == 0.0, Status::NoSpread);
        status.unless(params[0] < f64::MIN_POSITIVE, Status::OutOfRange)
    }

    fn distribution(&self, params: &[f64], _size: f64) -> Option<Box<dyn Distribution>> {
        Some(Box::new(distribution::Exponential { rate: params[0] }))
    }

    fn posterior(&self, summary: &[f64]) -> Option<Box<dyn Posterior>> {
        let ShapeRate { shape, rate } = self.belief(summary).proper()?;
        Some(Box::new(distribution::gamma(shape, rate)))
    }

    fn predictive(&self, summary: &[f64], _size: f64) -> Option<Box<dyn Distribution>> {
        let ShapeRate { shape, rate } = self.belief(summary).proper()?;
        Some(Box::new(Lomax { shape, scale: rate }))
    }

    /// With hazards h and f, the divergence is ∫ S_h·(h·ln(h/f) − h + f) up to the horizon.
    fn discrepancy(&self, summary: &[f64], params: &[f64]) -> Option<f64> {
        let (ShapeRate { shape, rate }, reach) =
            (self.belief(summary).proper()?, self.log_reach(summary));
        let (failures, time) = failures_and_time(shape, reach);
        let hazard = shape * reach;
        // E[ln(1 + X/rate); X ≤ H], by which the predictive's log hazard has fallen.
        let fall = (if hazard < 700.0 { exp_gap(hazard) * (-hazard).exp() } else { 1.0 }) / shape;
        let scaled = params[0] * rate;
        Some((failures * ((shape / scaled).ln() - 1.0) - fall + scaled * time).max(0.0))
    }

    fn natural_form(&self) -> Option<&dyn NaturalForm> {
        Some(self)
    }
}

/// The statistic is x, and θ is the rate.
impl NaturalForm for Exponential {
    fn dimension(&self) -> usize {
        1
    }

    fn cumulants(&self, theta: &[f64], mean: &mut [f64], covariance: &mut [f64]) -> f64 {
        (mean[0], covariance[0]) = (1.0 / theta[0], theta[0].powi(-2));
        -theta[0].ln()
    }

    fn start(&self, moments: &[f64]) -> Option<Vec<f64>> {
        (moments[0] > 0.0).then(|| vec![1.0])
    }
}

/// The mean is e^(origin + v). The statistics are `[failures, total time]` in units of e^origin.
impl Model for Exponential {
    type Latent = Located<Gumbel<true>>;

    const SUPPORT: Range = Range::POSITIVE;
    const SUMMARIZES_CENSORED: bool = true;

    direct_methods!();

    #[inline(always)]
    fn domains(&self) -> &'static [Domain] {
        &[Domain::Positive]
    }

    fn frame(&self, typical: f64, _spread: f64) -> Frame {
        Frame::log(typical)
    }

    #[inline(always)]
    fn free(&self, frame: &Frame, _u: f64, v: f64) -> [f64; 2] {
        [-frame.origin - v, 0.0]
    }

    fn point(&self, frame: &Frame, free: [f64; 2]) -> Point {
        (0.0, -free[0] - frame.origin)
    }

    #[inline(always)]
    fn default_prior(&self, _: &Frame, _: f64, _: f64) -> [f64; 2] {
        [0.0; 2]
    }

    fn latent(&self, _: &Frame, _u: f64, v: f64, _size: f64) -> Self::Latent {
        Located::new(Gumbel, v, 1.0)
    }

    #[inline(always)]
    fn growth(&self, _du: f64, dv: f64) -> f64 {
        dv
    }

    fn is_enough(&self, count: f64) -> bool {
        count > 1.0
    }

    fn read_summary(&self, summary: &[f64], fallback: Frame) -> Sample {
        let [n, failures, time, longest] = fixed(summary);
        let origin = if time > 0.0 { time / failures.max(0.5) } else { fallback.origin.exp() };
        let mut sample = Sample::summarized(
            Frame::log(origin),
            failures,
            0.0,
            [failures, time / origin, 0.0, 0.0],
        );
        if failures < n && longest > 0.0 {
            sample.window.high = sample.frame.link.forward(longest);
        }
        sample
    }

    fn add_summary_likelihood(&self, sample: &Sample, u: &[f64], v: &[f64], out: &mut [f64]) {
        let [failures, time, ..] = sample.statistics.unwrap_or_default();
        add_each(
            u,
            v,
            out,
            #[inline(always)]
            move |_, v| -failures * v - if time > 0.0 { time * exp(-v) } else { 0.0 },
        );
    }

    /// A time of zero has the latent value −∞, which must stay out of the sum.
    fn log_density(&self, _: &Self::Latent, v: f64, y: f64) -> f64 {
        -v - exp(y - v)
    }

    fn shortcut(&self, sample: &Sample, prior: &Joint) -> Option<Shortcut> {
        Shortcut::of_rate(sample, prior, -1.0)
    }

    fn project(&self, _: &Frame, nodes: &Nodes) -> Option<Point> {
        let (mean, excess) = nodes.mean_and_excess();
        Some((0.0, mean + excess))
    }

    fn expected_log_density(&self, _: &Frame, nodes: &Nodes, (_, v): Point) -> Option<f64> {
        let (mean, excess) = nodes.mean_and_excess();
        Some(mean - EULER_GAMMA - v - exp(mean + excess - v))
    }
}
