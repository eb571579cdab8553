//! The Binomial, and the Bernoulli, whose rows have one trial each. The log odds are `origin + v`.

use bytemuck::{Pod, Zeroable};

use super::*;
use crate::distribution::{self, BetaBinomial, Distribution, Range};
use crate::inference::{Domain, Nodes, Posterior};
use crate::numeric::elementary::{logistic, softplus};
use crate::numeric::vector::{add_each, inlined};
use crate::project::{NaturalForm, divergence};
use crate::runtime::Status;

const JEFFREYS: BetaShapes = BetaShapes { a: 0.5, b: 0.5 };

pub struct Binomial {
    pub single_trial: bool,
}

fn member(p: f64, trials: f64) -> distribution::Binomial {
    distribution::Binomial { trials, p, q: 1.0 - p }
}

impl ScalarFamily for Binomial {
    type Latent = distribution::Binomial;

    fn support(&self) -> Range {
        if self.single_trial { Range::up_to(1.0) } else { Range::COUNTS }
    }

    fn size(&self) -> Option<Size> {
        (!self.single_trial).then_some(Size::Trials)
    }

    fn member(&self, params: &[f64], trials: f64) -> Box<dyn Distribution> {
        Box::new(member(params[0], trials))
    }

    fn latent(&self, frame: &Frame, _u: f64, v: f64, trials: f64) -> Self::Latent {
        let logit = frame.origin + v;
        distribution::Binomial { trials, p: logistic(logit), q: logistic(-logit) }
    }

    #[inline(always)]
    fn default_prior(&self, frame: &Frame, _u: f64, v: f64) -> [f64; 2] {
        [0.5 * Domain::UNIT.log_slope(frame.origin + v), 0.0]
    }

    fn peaks(&self) -> Peaks<'_> {
        Peaks::Smooth
    }
}

impl Coordinates for Binomial {
    #[inline(always)]
    fn domains(&self) -> &'static [Domain] {
        &[Domain::UNIT]
    }

    fn spread_parameters(&self) -> &'static [usize] {
        &[0]
    }

    fn frame(&self, _typical: f64, _spread: f64) -> Frame {
        Frame::default()
    }

    #[inline(always)]
    fn free(&self, frame: &Frame, _u: f64, v: f64) -> [f64; 2] {
        [frame.origin + v, 0.0]
    }

    fn point(&self, frame: &Frame, free: [f64; 2]) -> Point {
        (0.0, free[0] - frame.origin)
    }

    fn width(&self, frame: &Frame, _u: f64, v: f64) -> f64 {
        (2.0 * (0.5 * (frame.origin + v)).cosh() / frame.size.sqrt()).min(2.0)
    }
}

impl Tails for Binomial {
    fn is_enough(&self, _count: f64) -> bool {
        true
    }

    #[inline(always)]
    fn growth(&self, _du: f64, dv: f64) -> f64 {
        // The rarer outcome's probability may grow by orders of magnitude, but not beyond 1.
        6.0 * dv * dv / (36.0 + dv * dv)
    }

    fn term_size(&self, _du: f64, dv: f64, _dz: f64) -> f64 {
        logistic(dv)
    }
}

impl Shortcuts for Binomial {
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

impl Projection for Binomial {
    fn project(&self, frame: &Frame, nodes: &Nodes) -> Option<Point> {
        let origin = frame.origin;
        let [p, q] =
            nodes.average(inlined!(move |_, v| [logistic(origin + v), logistic(-origin - v)]));
        Some((0.0, (p / q).ln() - origin))
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Summary {
    n: f64,
    successes: f64,
    failures: f64,
    /// What all rows have in common, or NaN.
    trials: f64,
}

impl Summary {
    fn mean_trials(self) -> f64 {
        ((self.successes + self.failures) / self.n).round().max(1.0)
    }
}

impl Sufficient for Binomial {
    type Summary = Summary;

    fn summarize(block: &Block, summaries: &mut [Summary]) {
        let misses: Vec<f64> = match &block.sizes {
            Some(trials) => trials.iter().zip(&*block.x).map(|(trials, x)| trials - x).collect(),
            None => block.x.iter().map(|x| 1.0 - x).collect(),
        };
        let totals = block.totals(&block.x).into_iter().zip(block.totals(&misses));
        for ((summary, n), (successes, failures)) in
            summaries.iter_mut().zip(block.counts()).zip(totals)
        {
            *summary = Summary { n, successes, failures, trials: 1.0 };
        }
        if let Some(trials) = &block.sizes {
            let ([_, spreads], firsts) = (block.powers(trials), block.firsts(trials));
            for ((summary, first), spread) in summaries.iter_mut().zip(firsts).zip(spreads) {
                summary.trials = if spread == 0.0 && summary.n > 0.0 { first } else { f64::NAN };
            }
        }
    }

    fn merge(a: Summary, b: Summary) -> Summary {
        let trials = match b.n > 0.0 {
            true if a.n == 0.0 || a.trials == b.trials => b.trials,
            true => f64::NAN,
            false => a.trials,
        };
        let (successes, failures) = (a.successes + b.successes, a.failures + b.failures);
        Summary { n: a.n + b.n, successes, failures, trials }
    }

    fn reweigh(Summary { n, successes, failures, trials }: Summary, factor: f64) -> Summary {
        Summary {
            n: n * factor,
            successes: successes * factor,
            failures: failures * factor,
            trials,
        }
    }

    fn default_size(summary: Summary) -> f64 {
        summary.trials
    }

    fn sample(&self, own: Summary, _: Frame) -> Sample {
        let BetaShapes { a, b } = JEFFREYS.update(own.successes, own.failures);
        let frame = Frame::counts((a / b).ln(), own.mean_trials());
        Sample::summarized(frame, own.n, 0.0, [own.successes, own.failures])
    }

    /// Of so many events and non-events, at the log odds `origin + v`.
    fn add_summary_likelihood(
        [events, others]: [f64; 2],
        frame: &Frame,
        u: &[f64],
        v: &[f64],
        out: &mut [f64],
    ) {
        let origin = frame.origin;
        add_each(
            u,
            v,
            out,
            inlined!(move |_, v| {
                let logit = origin + v;
                events * logit.min(0.0)
                    - others * logit.max(0.0)
                    - (events + others) * softplus(-logit.abs())
            }),
        );
    }
}

/// For one trial the statistic is x, and θ is −logit p.
impl NaturalForm for Binomial {
    fn dimension(&self) -> usize {
        1
    }

    fn cumulants(&self, theta: &[f64], mean: &mut [f64], covariance: &mut [f64]) -> f64 {
        mean[0] = logistic(-theta[0]);
        covariance[0] = mean[0] * logistic(theta[0]);
        softplus(-theta[0])
    }

    fn start(&self, moments: &[f64]) -> Option<Vec<f64>> {
        (moments[0] > 0.0 && moments[0] < 1.0).then(|| vec![0.0])
    }
}

/// Under a beta prior, whose predictive is beta-binomial.
struct Conjugate(BetaShapes);

impl Formulas for Conjugate {
    type Summary = Summary;
    type Params = [f64; 1];

    #[inline(always)]
    fn estimate(&self, own: Summary, method: Method) -> ([f64; 1], Status) {
        let posterior @ BetaShapes { a, b } = self.0.update(own.successes, own.failures);
        let p = match method {
            Method::Mpd => a / (a + b),
            Method::Map => posterior.mode(),
            Method::Mle => own.successes / (own.successes + own.failures),
        };
        let status = Status::Ok.unless((a + b).is_infinite(), Status::OutOfRange);
        ([p], status.unless(p.is_nan(), Status::TooFew))
    }

    fn posterior(&self, own: Summary) -> Option<Box<dyn Posterior>> {
        let BetaShapes { a, b } = self.0.update(own.successes, own.failures);
        Some(Box::new(distribution::beta(a, b)))
    }

    /// The trials add up.
    fn sum(&self, own: Summary, trials: f64, k: f64) -> Option<Box<dyn Distribution>> {
        Formulas::predictive(self, own, k * trials)
    }

    fn predictive(&self, own: Summary, trials: f64) -> Option<Box<dyn Distribution>> {
        let BetaShapes { a, b } = self.0.update(own.successes, own.failures);
        Some(match trials <= 1.0 {
            true => Box::new(distribution::Binomial { trials, p: a / (a + b), q: b / (a + b) }),
            false => Box::new(BetaBinomial { trials, a, b }),
        })
    }

    /// For a new row of the group's mean number of trials.
    fn discrepancy(&self, own: Summary, [p]: [f64; 1]) -> Option<f64> {
        let predictive = Formulas::predictive(self, own, own.mean_trials())?;
        Some(divergence(
            predictive.univariate()?,
            &member(p, own.mean_trials()),
            0.0,
            f64::INFINITY,
        ))
    }
}
