//! The number of failures before a success. Its mean, e^(origin + v), is also the odds of a
//! failure.

use bytemuck::{Pod, Zeroable};

use super::*;
use crate::distribution::{self, BetaGeometric, Distribution, Range};
use crate::inference::{Domain, Nodes, Posterior};
use crate::numeric::elementary::{ln_1m_exp, logistic, softplus};
use crate::project::{NaturalForm, divergence};
use crate::runtime::Status;

const JEFFREYS: BetaShapes = BetaShapes { a: 0.0, b: 0.5 };

pub struct Geometric;

impl ScalarFamily for Geometric {
    type Latent = distribution::Geometric;

    fn support(&self) -> Range {
        Range::COUNTS
    }

    fn size(&self) -> Option<Size> {
        None
    }

    fn member(&self, params: &[f64], _size: f64) -> Box<dyn Distribution> {
        Box::new(distribution::Geometric::new(params[0]))
    }

    fn latent(&self, frame: &Frame, _u: f64, v: f64, _size: f64) -> Self::Latent {
        distribution::Geometric::new(logistic(-frame.origin - v))
    }

    #[inline(always)]
    fn default_prior(&self, frame: &Frame, _u: f64, v: f64) -> [f64; 2] {
        [-JEFFREYS.b * softplus(-frame.origin - v), 0.0]
    }

    fn peaks(&self) -> Peaks<'_> {
        Peaks::Smooth
    }
}

impl Coordinates for Geometric {
    #[inline(always)]
    fn domains(&self) -> &'static [Domain] {
        &[Domain::UNIT]
    }

    fn spread_parameters(&self) -> &'static [usize] {
        &[0]
    }

    fn frame(&self, typical: f64, _spread: f64) -> Frame {
        Frame::counts(typical.ln(), 1.0)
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

impl Tails for Geometric {
    fn is_enough(&self, count: f64) -> bool {
        count > 1.0
    }

    #[inline(always)]
    fn growth(&self, _du: f64, dv: f64) -> f64 {
        dv
    }
}

impl Shortcuts for Geometric {
    fn sufficient(&self) -> Option<&dyn AnySufficient> {
        Some(self)
    }

    fn closed_form(&self, prior: Prior, _horizon: Option<f64>) -> Option<Box<dyn ClosedForm>> {
        Some(Box::new(Conjugate(prior.of_share(JEFFREYS)?)))
    }

    fn projection(&self) -> Option<&dyn Projection> {
        Some(self)
    }
}

impl Projection for Geometric {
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
}

impl Sufficient for Geometric {
    type Summary = Summary;

    fn summarize(block: &Block, summaries: &mut [Summary]) {
        let totals = block.counts().into_iter().zip(block.totals(&block.x));
        summaries
            .iter_mut()
            .zip(totals)
            .for_each(|(own, (n, failures))| *own = Summary { n, failures });
    }

    fn merge(a: Summary, b: Summary) -> Summary {
        Summary { n: a.n + b.n, failures: a.failures + b.failures }
    }

    fn reweigh(own: Summary, factor: f64) -> Summary {
        Summary { n: own.n * factor, failures: own.failures * factor }
    }

    fn sample(&self, Summary { n, failures }: Summary, _: Frame) -> Sample {
        Sample::summarized(self.frame((failures + JEFFREYS.b) / n, 1.0), n, 0.0, [failures, n])
    }

    /// It is a Binomial's, with the failures as its events.
    fn add_summary_likelihood(
        totals: [f64; 2],
        frame: &Frame,
        u: &[f64],
        v: &[f64],
        out: &mut [f64],
    ) {
        <Binomial as Sufficient>::add_summary_likelihood(totals, frame, u, v, out);
    }
}

/// The statistic is x, and θ is −ln(1 − p).
impl NaturalForm for Geometric {
    fn dimension(&self) -> usize {
        1
    }

    fn cumulants(&self, theta: &[f64], mean: &mut [f64], covariance: &mut [f64]) -> f64 {
        mean[0] = 1.0 / theta[0].exp_m1();
        covariance[0] = mean[0] * (1.0 + mean[0]);
        -ln_1m_exp(-theta[0])
    }

    fn start(&self, moments: &[f64]) -> Option<Vec<f64>> {
        (moments[0] > 0.0).then(|| vec![1.0])
    }
}

/// Under a beta prior, whose predictive is beta-geometric. That has a mean only where a > 1.
struct Conjugate(BetaShapes);

impl Formulas for Conjugate {
    type Summary = Summary;
    type Params = [f64; 1];

    #[inline(always)]
    fn estimate(&self, Summary { n, failures }: Summary, method: Method) -> ([f64; 1], Status) {
        let posterior @ BetaShapes { a, b } = self.0.update(n, failures);
        let (enough, p) = match method {
            Method::Mpd => (a > 1.0, (a - 1.0) / (a - 1.0 + b)),
            Method::Map => (a > 1.0, posterior.mode()),
            Method::Mle => (n > 0.0, n / (n + failures)),
        };
        let status = Status::Ok.unless(!enough, Status::TooFew);
        ([p], status.unless(p < f64::MIN_POSITIVE, Status::OutOfRange))
    }

    fn posterior(&self, own: Summary) -> Option<Box<dyn Posterior>> {
        let BetaShapes { a, b } = self.0.update(own.n, own.failures);
        Some(Box::new(distribution::beta(a, b)))
    }

    fn predictive(&self, own: Summary, _size: f64) -> Option<Box<dyn Distribution>> {
        let BetaShapes { a, b } = self.0.update(own.n, own.failures);
        Some(Box::new(BetaGeometric { a, b }))
    }

    fn discrepancy(&self, own: Summary, [p]: [f64; 1]) -> Option<f64> {
        let BetaShapes { a, b } = self.0.update(own.n, own.failures);
        let (predictive, member) = (BetaGeometric { a, b }, distribution::Geometric::new(p));
        Some(if a > 1.0 {
            divergence(&predictive, &member, 0.0, f64::INFINITY)
        } else {
            f64::INFINITY
        })
    }
}
