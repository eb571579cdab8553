//! The Poisson, with the mean rate·exposure. Its log rate is `origin + v`.

use bytemuck::{Pod, Zeroable};

use super::*;
use crate::distribution::{self, Distribution, NegativeBinomial, Range};
use crate::inference::{Domain, Nodes, Posterior};
use crate::numeric::elementary::exp_gap;
use crate::numeric::vector::{add_each, inlined};
use crate::project::{NaturalForm, divergence};
use crate::runtime::Status;

const JEFFREYS: ShapeRate = ShapeRate { shape: 0.5, rate: 0.0 };

pub struct Poisson;

impl ScalarFamily for Poisson {
    type Latent = distribution::Poisson;

    fn support(&self) -> Range {
        Range::COUNTS
    }

    fn size(&self) -> Option<Size> {
        Some(Size::Exposure)
    }

    fn member(&self, params: &[f64], exposure: f64) -> Box<dyn Distribution> {
        Box::new(distribution::Poisson { mean: params[0] * exposure })
    }

    fn latent(&self, frame: &Frame, _u: f64, v: f64, exposure: f64) -> Self::Latent {
        distribution::Poisson { mean: (frame.origin + v).exp() * exposure }
    }

    #[inline(always)]
    fn default_prior(&self, _: &Frame, _u: f64, v: f64) -> [f64; 2] {
        [JEFFREYS.shape * v, 0.0]
    }

    fn peaks(&self) -> Peaks<'_> {
        Peaks::Smooth
    }
}

impl Coordinates for Poisson {
    #[inline(always)]
    fn domains(&self) -> &'static [Domain] {
        &[Domain::Positive]
    }

    fn spread_parameters(&self) -> &'static [usize] {
        &[0]
    }

    fn frame(&self, typical: f64, _spread: f64) -> Frame {
        Frame::counts(typical.ln(), 1.0)
    }

    #[inline(always)]
    fn free(&self, frame: &Frame, _u: f64, v: f64) -> [f64; 2] {
        [frame.origin + v, 0.0]
    }

    fn point(&self, frame: &Frame, free: [f64; 2]) -> Point {
        (0.0, free[0] - frame.origin)
    }

    fn width(&self, frame: &Frame, _u: f64, v: f64) -> f64 {
        ((frame.origin + v).exp() * frame.size).sqrt().recip().min(2.0)
    }
}

impl Tails for Poisson {
    fn is_enough(&self, count: f64) -> bool {
        count > 0.0
    }

    #[inline(always)]
    fn growth(&self, _du: f64, dv: f64) -> f64 {
        dv
    }
}

impl Shortcuts for Poisson {
    fn sufficient(&self) -> Option<&dyn AnySufficient> {
        Some(self)
    }

    fn closed_form(&self, prior: Prior, _horizon: Option<f64>) -> Option<Box<dyn ClosedForm>> {
        Some(Box::new(Conjugate(prior.of_rate(JEFFREYS)?)))
    }

    fn projection(&self) -> Option<&dyn Projection> {
        Some(self)
    }

    fn under_joint(&self, sample: &Sample, prior: &Joint) -> Option<Shortcut> {
        Shortcut::of_rate(sample, prior, 1.0)
    }
}

impl Projection for Poisson {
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
    events: f64,
    exposure: f64,
}

impl Sufficient for Poisson {
    type Summary = Summary;

    fn summarize(block: &Block, summaries: &mut [Summary]) {
        let (counts, events) = (block.counts(), block.totals(&block.x));
        let exposures = block.sizes.as_ref().map(|sizes| block.totals(sizes));
        let columns = counts.iter().zip(events).zip(exposures.as_ref().unwrap_or(&counts));
        for (summary, ((&n, events), &exposure)) in summaries.iter_mut().zip(columns) {
            *summary = Summary { n, events, exposure };
        }
    }

    fn merge(a: Summary, b: Summary) -> Summary {
        Summary { n: a.n + b.n, events: a.events + b.events, exposure: a.exposure + b.exposure }
    }

    fn reweigh(Summary { n, events, exposure }: Summary, factor: f64) -> Summary {
        Summary { n: n * factor, events: events * factor, exposure: exposure * factor }
    }

    /// The statistics are the events, and their mean at `v` = 0.
    fn sample(&self, Summary { n, events, exposure }: Summary, fallback: Frame) -> Sample {
        if exposure == 0.0 {
            return Sample::summarized(fallback, 0.0, 0.0, [0.0; 2]);
        }
        let mean = events + JEFFREYS.shape;
        Sample::summarized(
            Frame::counts((mean / exposure).ln(), exposure / n),
            n,
            0.0,
            [events, mean],
        )
    }

    fn add_summary_likelihood(
        [events, mean]: [f64; 2],
        _: &Frame,
        u: &[f64],
        v: &[f64],
        out: &mut [f64],
    ) {
        add_each(u, v, out, inlined!(move |_, v| (events - mean) * v - mean * exp_gap(v)));
    }
}

/// At unit exposure the statistic is x, θ is −ln rate, and ψ is 1/x!.
impl NaturalForm for Poisson {
    fn dimension(&self) -> usize {
        1
    }

    fn cumulants(&self, theta: &[f64], mean: &mut [f64], covariance: &mut [f64]) -> f64 {
        let rate = (-theta[0]).exp();
        (mean[0], covariance[0]) = (rate, rate);
        rate
    }

    fn start(&self, moments: &[f64]) -> Option<Vec<f64>> {
        (moments[0] > 0.0).then(|| vec![0.0])
    }
}

/// Under a gamma prior, whose predictive is negative binomial.
struct Conjugate(ShapeRate);

impl Formulas for Conjugate {
    type Summary = Summary;
    type Params = [f64; 1];

    #[inline(always)]
    fn estimate(&self, own: Summary, method: Method) -> ([f64; 1], Status) {
        let ShapeRate { shape, rate } = self.0.update(own.events, own.exposure);
        let (events, exposure) = match method {
            Method::Mpd => (shape, rate),
            Method::Map => ((shape - 1.0).max(0.0), rate),
            Method::Mle => (own.events, own.exposure),
        };
        let status = Status::Ok.unless(exposure == 0.0, Status::TooFew);
        ([events / exposure], status.unless(exposure.is_infinite(), Status::OutOfRange))
    }

    fn posterior(&self, own: Summary) -> Option<Box<dyn Posterior>> {
        let ShapeRate { shape, rate } = self.0.update(own.events, own.exposure).proper()?;
        Some(Box::new(distribution::gamma(shape, rate)))
    }

    /// The exposures add up.
    fn sum(&self, own: Summary, exposure: f64, k: f64) -> Option<Box<dyn Distribution>> {
        Formulas::predictive(self, own, k * exposure)
    }

    fn predictive(&self, own: Summary, exposure: f64) -> Option<Box<dyn Distribution>> {
        let ShapeRate { shape, rate } = self.0.update(own.events, own.exposure).proper()?;
        Some(Box::new(NegativeBinomial { shape, mean: shape * (exposure / rate) }))
    }

    /// For a new row of the group's mean exposure.
    fn discrepancy(&self, own: Summary, [rate]: [f64; 1]) -> Option<f64> {
        let exposure = if own.exposure > 0.0 { own.exposure / own.n } else { 1.0 };
        let (predictive, mean) = (Formulas::predictive(self, own, exposure)?, rate * exposure);
        Some(divergence(
            predictive.univariate()?,
            &distribution::Poisson { mean },
            0.0,
            f64::INFINITY,
        ))
    }
}
