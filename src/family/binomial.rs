//! The Binomial, and the Bernoulli, whose rows have one trial each.

use super::direct::{Direct, beta_mode, count_discrepancy, direct_methods};
use super::fixed;
use super::integrated::{Frame, Model, Point, Sample};
use super::{Block, Layout, Method, Size, Status, Summarizer, interleave};
use crate::distribution::{self, BetaBinomial, Distribution, Range};
use crate::inference::{Domain, Nodes, Posterior};
use crate::numeric::elementary::{logistic, softplus};
use crate::numeric::vector::add_each;
use crate::project::NaturalForm;

const JEFFREYS: [f64; 2] = [0.5, 0.5];

/// The summary is `[n, successes, failures, trials]`, where the last is what all rows have in
/// common, or NaN.
pub struct Binomial {
    /// The shapes of a Beta.
    pub prior: Option<[f64; 2]>,
    pub single_trial: bool,
}

impl Binomial {
    #[inline(always)]
    fn belief(&self, summary: &[f64]) -> (f64, f64) {
        let [a, b] = self.prior.unwrap_or(JEFFREYS);
        (a + summary[1], b + summary[2])
    }
}

impl Summarizer for Binomial {
    #[inline(always)]
    fn layout(&self) -> Layout {
        let support = if self.single_trial { Range::up_to(1.0) } else { Range::COUNTS };
        Layout {
            size: (!self.single_trial).then_some(Size::Trials),
            ..Layout::scalar(support, 4, 1)
        }
    }

    fn summarize(&self, block: &Block, summaries: &mut [f64]) {
        let (failures, common): (Vec<f64>, Vec<f64>) = match &block.sizes {
            Some(trials) => {
                let ([_, spreads], firsts) = (block.powers(trials), block.firsts(trials));
                let common = firsts.iter().zip(spreads).zip(block.groups());
                let common =
                    common.map(
                        |((&first, spread), rows)| {
                            if spread == 0.0 && !rows.is_empty() { first } else { f64::NAN }
                        },
                    );
                (
                    trials.iter().zip(&*block.x).map(|(trials, x)| trials - x).collect(),
                    common.collect(),
                )
            }
            None => (block.x.iter().map(|x| 1.0 - x).collect(), vec![1.0; block.groups().len()]),
        };
        interleave(
            [&block.counts(), &block.totals(&block.x), &block.totals(&failures), &common],
            summaries,
        );
    }

    fn merge(&self, summary: &mut [f64], other: &[f64]) {
        if other[0] > 0.0 {
            summary[3] =
                if summary[0] == 0.0 || summary[3] == other[3] { other[3] } else { f64::NAN };
        }
        (0..3).for_each(|i| summary[i] += other[i]);
    }

    fn reweigh(&self, summary: &mut [f64], factor: f64) {
        summary[..3].iter_mut().for_each(|total| *total *= factor);
    }

    fn default_size(&self, summary: &[f64]) -> f64 {
        summary[3]
    }
}

impl Direct for Binomial {
    #[inline(always)]
    fn estimate(&self, summary: &[f64], method: Method, params: &mut [f64]) -> Status {
        let (a, b) = self.belief(summary);
        params[0] = match method {
            Method::Mpd => a / (a + b),
            Method::Map => beta_mode(a, b),
            Method::Mle => summary[1] / (summary[1] + summary[2]),
        };
        Status::Ok
            .unless((a + b).is_infinite(), Status::OutOfRange)
            .unless(params[0].is_nan(), Status::TooFew)
    }

    fn distribution(&self, params: &[f64], trials: f64) -> Option<Box<dyn Distribution>> {
        Some(Box::new(distribution::Binomial { trials, p: params[0], q: 1.0 - params[0] }))
    }

    fn posterior(&self, summary: &[f64]) -> Option<Box<dyn Posterior>> {
        let (a, b) = self.belief(summary);
        Some(Box::new(distribution::beta(a, b)))
    }

    fn predictive(&self, summary: &[f64], trials: f64) -> Option<Box<dyn Distribution>> {
        let (a, b) = self.belief(summary);
        Some(match trials <= 1.0 {
            true => Box::new(distribution::Binomial { trials, p: a / (a + b), q: b / (a + b) }),
            false => Box::new(BetaBinomial { trials, a, b }),
        })
    }

    fn discrepancy(&self, summary: &[f64], params: &[f64]) -> Option<f64> {
        let mean_trials = (summary[1] + summary[2]) / summary[0];
        count_discrepancy(self, summary, params, mean_trials.round().max(1.0))
    }

    fn natural_form(&self) -> Option<&dyn NaturalForm> {
        Some(self)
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

/// The statistics are the successes and the failures.
impl Model for Binomial {
    type Latent = distribution::Binomial;

    const SUPPORT: Range = Range::COUNTS;
    const SIZE: Option<Size> = Some(Size::Trials);

    direct_methods!();

    #[inline(always)]
    fn domains(&self) -> &'static [Domain] {
        &[Domain::UNIT]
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

    #[inline(always)]
    fn default_prior(&self, frame: &Frame, _u: f64, v: f64) -> [f64; 2] {
        [0.5 * Domain::UNIT.log_slope(frame.origin + v), 0.0]
    }

    fn latent(&self, frame: &Frame, _u: f64, v: f64, trials: f64) -> Self::Latent {
        distribution::Binomial {
            trials,
            p: logistic(frame.origin + v),
            q: logistic(-frame.origin - v),
        }
    }

    #[inline(always)]
    fn growth(&self, _du: f64, dv: f64) -> f64 {
        // The rarer outcome's probability may grow by orders of magnitude, but not beyond 1.
        6.0 * dv * dv / (36.0 + dv * dv)
    }

    fn burden(&self, _du: f64, dv: f64, _dz: f64) -> f64 {
        logistic(dv)
    }

    fn is_enough(&self, _count: f64) -> bool {
        true
    }

    fn read_summary(&self, summary: &[f64], _: Frame) -> Sample {
        let [n, successes, failures] = fixed(summary);
        let frame = Frame::counts(
            ((successes + 0.5) / (failures + 0.5)).ln(),
            ((successes + failures) / n).round().max(1.0),
        );
        Sample::summarized(frame, n, 0.0, [successes, failures, 0.0, 0.0])
    }

    fn add_summary_likelihood(&self, sample: &Sample, u: &[f64], v: &[f64], out: &mut [f64]) {
        add_trials(sample.statistics.unwrap_or_default(), sample.frame.origin, u, v, out);
    }

    fn project(&self, frame: &Frame, nodes: &Nodes) -> Option<Point> {
        let origin = frame.origin;
        let [p, q] = nodes.average(
            #[inline(always)]
            move |_, v| [logistic(origin + v), logistic(-origin - v)],
        );
        Some((0.0, (p / q).ln() - origin))
    }

    fn width(&self, frame: &Frame, _u: f64, v: f64) -> f64 {
        (2.0 * (0.5 * (frame.origin + v)).cosh() / frame.size.sqrt()).min(2.0)
    }
}

/// Adds the log likelihood of so many events and non-events, at the log odds `origin + v`.
pub(super) fn add_trials(
    [events, others, ..]: [f64; 4],
    origin: f64,
    u: &[f64],
    v: &[f64],
    out: &mut [f64],
) {
    add_each(
        u,
        v,
        out,
        #[inline(always)]
        move |_, v| {
            let logit = origin + v;
            events * logit.min(0.0)
                - others * logit.max(0.0)
                - (events + others) * softplus(-logit.abs())
        },
    );
}
