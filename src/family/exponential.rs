//! The Exponential. Its mean is e^(origin + v), and its logarithm a Gumbel's minimum.

use std::f64::consts::EULER_GAMMA;

use bytemuck::{Pod, Zeroable};

use super::*;
use crate::distribution::{self, Distribution, Gumbel, Located, Lomax, Range};
use crate::inference::{Domain, Nodes, Posterior};
use crate::numeric::elementary::{exp, exp_gap, exp_m1, ln_1p};
use crate::numeric::vector::{add_each, inlined};
use crate::project::NaturalForm;
use crate::runtime::Status;

/// It is 1/rate.
const JEFFREYS: ShapeRate = ShapeRate { shape: 0.0, rate: 0.0 };

pub struct Exponential;

impl ScalarFamily for Exponential {
    type Latent = Located<Gumbel<true>>;

    fn support(&self) -> Range {
        Range::POSITIVE
    }

    fn size(&self) -> Option<Size> {
        None
    }

    fn member(&self, params: &[f64], _size: f64) -> Box<dyn Distribution> {
        Box::new(distribution::Exponential { rate: params[0] })
    }

    fn latent(&self, _: &Frame, _u: f64, v: f64, _size: f64) -> Self::Latent {
        Located::new(Gumbel, v, 1.0)
    }

    #[inline(always)]
    fn default_prior(&self, _: &Frame, _: f64, _: f64) -> [f64; 2] {
        [0.0; 2]
    }

    fn peaks(&self) -> Peaks<'_> {
        Peaks::Smooth
    }

    /// A time of zero has the latent value −∞, which must stay out of the sum.
    fn log_density(&self, _: &Self::Latent, v: f64, y: f64) -> f64 {
        -v - exp(y - v)
    }
}

impl Coordinates for Exponential {
    #[inline(always)]
    fn domains(&self) -> &'static [Domain] {
        &[Domain::Positive]
    }

    fn spread_parameters(&self) -> &'static [usize] {
        &[0]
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

    fn width(&self, _: &Frame, _u: f64, _v: f64) -> f64 {
        1.0
    }
}

impl Tails for Exponential {
    fn is_enough(&self, count: f64) -> bool {
        count > 1.0
    }

    #[inline(always)]
    fn growth(&self, _du: f64, dv: f64) -> f64 {
        dv
    }
}

impl Shortcuts for Exponential {
    fn sufficient(&self) -> Option<&dyn AnySufficient> {
        Some(self)
    }

    fn closed_form(&self, prior: Prior, horizon: Option<f64>) -> Option<Box<dyn ClosedForm>> {
        Some(Box::new(Conjugate { prior: prior.of_rate(JEFFREYS)?, horizon }))
    }

    fn projection(&self) -> Option<&dyn Projection> {
        Some(self)
    }

    fn expected_log_density(&self, _: &Frame, nodes: &Nodes, (_, v): Point) -> Option<f64> {
        let (mean, excess) = nodes.mean_and_excess();
        Some(mean - EULER_GAMMA - v - exp(mean + excess - v))
    }

    fn under_joint(&self, sample: &Sample, prior: &Joint) -> Option<Shortcut> {
        Shortcut::of_rate(sample, prior, -1.0)
    }
}

impl Projection for Exponential {
    /// The predictive's mean.
    fn project(&self, _: &Frame, nodes: &Nodes) -> Option<Point> {
        let (mean, excess) = nodes.mean_and_excess();
        Some((0.0, mean + excess))
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Summary {
    n: f64,
    failures: f64,
    time: f64,
    /// Only kept if some row of the call may be censored.
    longest: f64,
}

impl Sufficient for Exponential {
    type Summary = Summary;

    const TAKES_CENSORED: bool = true;

    fn summarize(block: &Block, summaries: &mut [Summary]) {
        for ((summary, n), time) in
            summaries.iter_mut().zip(block.counts()).zip(block.totals(&block.x))
        {
            *summary = Summary { n, failures: n, time, longest: 0.0 };
        }
        let Some(upper) = &block.upper else { return };
        let exact: Vec<f64> = upper.iter().map(|upper| f64::from(upper.is_finite())).collect();
        for ((own, failures), rows) in
            summaries.iter_mut().zip(block.totals(&exact)).zip(block.groups())
        {
            (own.failures, own.longest) =
                (failures, block.x[rows].iter().copied().fold(0.0, f64::max));
        }
    }

    fn merge(a: Summary, b: Summary) -> Summary {
        let (failures, longest) = (a.failures + b.failures, a.longest.max(b.longest));
        Summary { n: a.n + b.n, failures, time: a.time + b.time, longest }
    }

    fn reweigh(Summary { n, failures, time, longest }: Summary, factor: f64) -> Summary {
        Summary { n: n * factor, failures: failures * factor, time: time * factor, longest }
    }

    /// The statistics are the failures, and the time in units of e^origin.
    fn sample(&self, Summary { n, failures, time, longest }: Summary, fallback: Frame) -> Sample {
        let origin = if time > 0.0 { time / failures.max(0.5) } else { fallback.origin.exp() };
        let mut sample =
            Sample::summarized(Frame::log(origin), failures, 0.0, [failures, time / origin]);
        if failures < n && longest > 0.0 {
            sample.window.high = sample.frame.link.forward(longest);
        }
        sample
    }

    fn add_summary_likelihood(
        [failures, time]: [f64; 2],
        _: &Frame,
        u: &[f64],
        v: &[f64],
        out: &mut [f64],
    ) {
        let hazard = inlined!(move |v: f64| if time > 0.0 { time * exp(-v) } else { 0.0 });
        add_each(u, v, out, inlined!(move |_, v| -failures * v - hazard(v)));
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

/// Under a gamma prior, whose predictive is a Lomax.
struct Conjugate {
    prior: ShapeRate,
    /// With censored rows, where the future value is censored too; by default the longest time.
    horizon: Option<f64>,
}

impl Conjugate {
    /// ln(1 + horizon/rate) for the posterior's rate, which is infinite without censored rows.
    #[inline(always)]
    fn log_reach(&self, own: Summary) -> f64 {
        match own.failures < own.n {
            true => ln_1p(self.horizon.unwrap_or(own.longest) / (self.prior.rate + own.time)),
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

impl Formulas for Conjugate {
    type Summary = Summary;
    type Params = [f64; 1];

    #[inline(always)]
    fn estimate(&self, own: Summary, method: Method) -> ([f64; 1], Status) {
        let ShapeRate { shape, rate } = self.prior.update(own.failures, own.time);
        let (reach, is_default) = (self.log_reach(own), self.prior.shape == JEFFREYS.shape);
        let (events, time) = match method {
            Method::Mle => (own.failures, own.time),
            Method::Map => (shape - 1.0, rate),
            Method::Mpd if reach == f64::INFINITY || (is_default && shape <= 1.0) => {
                (shape - 1.0, rate)
            }
            // Up to a horizon of zero, the estimate is the predictive's first hazard.
            Method::Mpd if reach == 0.0 => (shape, rate),
            Method::Mpd => {
                let (failures, time) = failures_and_time(shape, reach);
                (failures / time, rate)
            }
        };
        let is_behind = self.horizon.is_some_and(|horizon| horizon < 0.0) && reach != f64::INFINITY;
        let status = Status::Ok
            .unless(method == Method::Mpd && is_behind, Status::BadHorizon)
            .unless(!(events > 0.0), Status::TooFew)
            .unless(time == 0.0, Status::NoSpread);
        ([events / time], status.unless(events / time < f64::MIN_POSITIVE, Status::OutOfRange))
    }

    fn posterior(&self, own: Summary) -> Option<Box<dyn Posterior>> {
        let ShapeRate { shape, rate } = self.prior.update(own.failures, own.time).proper()?;
        Some(Box::new(distribution::gamma(shape, rate)))
    }

    /// The total is a ratio of two gamma variables.
    fn sum(&self, own: Summary, _size: f64, k: f64) -> Option<Box<dyn Distribution>> {
        let ShapeRate { shape, rate } = self.prior.update(own.failures, own.time).proper()?;
        let link = distribution::Link::Log { origin: k * (rate / shape) };
        Some(Box::new(distribution::Mapped {
            link,
            inner: distribution::LogitBeta::new(k, shape, 0.0),
        }))
    }

    fn predictive(&self, own: Summary, _size: f64) -> Option<Box<dyn Distribution>> {
        let ShapeRate { shape, rate } = self.prior.update(own.failures, own.time).proper()?;
        Some(Box::new(Lomax { shape, scale: rate }))
    }

    /// With hazards h and f, the divergence is ∫ S_h·(h·ln(h/f) − h + f) up to the horizon.
    fn discrepancy(&self, own: Summary, params: [f64; 1]) -> Option<f64> {
        let (ShapeRate { shape, rate }, reach) =
            (self.prior.update(own.failures, own.time).proper()?, self.log_reach(own));
        let (failures, time) = failures_and_time(shape, reach);
        let hazard = shape * reach;
        // E[ln(1 + X/rate); X ≤ H], by which the predictive's log hazard has fallen.
        let fall = (if hazard < 700.0 { exp_gap(hazard) * (-hazard).exp() } else { 1.0 }) / shape;
        let scaled = params[0] * rate;
        Some((failures * ((shape / scaled).ln() - 1.0) - fall + scaled * time).max(0.0))
    }
}
