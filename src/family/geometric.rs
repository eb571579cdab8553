use super::binomial::add_trials;
use super::direct::{Direct, beta_mode, count_discrepancy, direct_methods};
use super::integrated::{Frame, Model, Point, Sample};
use super::{Block, Layout, Method, Status, Summarizer, interleave};
use crate::distribution::{self, BetaGeometric, Distribution, Range};
use crate::inference::{Domain, Nodes, Posterior};
use crate::numeric::elementary::ln_1m_exp;
use crate::numeric::elementary::{logistic, softplus};
use crate::project::NaturalForm;

const JEFFREYS: [f64; 2] = [0.0, 0.5];

/// Counts the failures before a success. The summary is `[n, failures]`.
pub struct Geometric {
    /// The shapes of a Beta.
    pub prior: Option<[f64; 2]>,
}

impl Geometric {
    #[inline(always)]
    fn belief(&self, summary: &[f64]) -> (f64, f64) {
        let [a, b] = self.prior.unwrap_or(JEFFREYS);
        (a + summary[0], b + summary[1])
    }
}

impl Summarizer for Geometric {
    #[inline(always)]
    fn layout(&self) -> Layout {
        Layout::scalar(Range::COUNTS, 2, 1)
    }

    fn summarize(&self, block: &Block, summaries: &mut [f64]) {
        interleave([&block.counts(), &block.totals(&block.x)], summaries);
    }
}

impl Direct for Geometric {
    #[inline(always)]
    fn estimate(&self, summary: &[f64], method: Method, params: &mut [f64]) -> Status {
        let (a, b) = self.belief(summary);
        let (enough, p) = match method {
            Method::Mpd => (a > 1.0, (a - 1.0) / (a - 1.0 + b)),
            Method::Map => (a > 1.0, beta_mode(a, b)),
            Method::Mle => (summary[0] > 0.0, summary[0] / (summary[0] + summary[1])),
        };
        params[0] = p;
        Status::Ok.unless(!enough, Status::TooFew).unless(p < f64::MIN_POSITIVE, Status::OutOfRange)
    }

    fn distribution(&self, params: &[f64], _size: f64) -> Option<Box<dyn Distribution>> {
        Some(Box::new(distribution::Geometric::new(params[0])))
    }

    fn posterior(&self, summary: &[f64]) -> Option<Box<dyn Posterior>> {
        let (a, b) = self.belief(summary);
        Some(Box::new(distribution::beta(a, b)))
    }

    fn predictive(&self, summary: &[f64], _size: f64) -> Option<Box<dyn Distribution>> {
        let (a, b) = self.belief(summary);
        Some(Box::new(BetaGeometric { a, b }))
    }

    fn discrepancy(&self, summary: &[f64], params: &[f64]) -> Option<f64> {
        let has_mean = self.belief(summary).0 > 1.0;
        if has_mean { count_discrepancy(self, summary, params, 1.0) } else { Some(f64::INFINITY) }
    }

    fn natural_form(&self) -> Option<&dyn NaturalForm> {
        Some(self)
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

/// The mean is e^(origin + v), which is also the odds of a failure.
impl Model for Geometric {
    type Latent = distribution::Geometric;

    const SUPPORT: Range = Range::COUNTS;

    direct_methods!();

    #[inline(always)]
    fn domains(&self) -> &'static [Domain] {
        &[Domain::UNIT]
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

    #[inline(always)]
    fn default_prior(&self, frame: &Frame, _u: f64, v: f64) -> [f64; 2] {
        [-0.5 * softplus(-frame.origin - v), 0.0]
    }

    fn latent(&self, frame: &Frame, _u: f64, v: f64, _size: f64) -> Self::Latent {
        distribution::Geometric::new(logistic(-frame.origin - v))
    }

    #[inline(always)]
    fn growth(&self, _du: f64, dv: f64) -> f64 {
        dv
    }

    fn is_enough(&self, count: f64) -> bool {
        count > 1.0
    }

    fn read_summary(&self, summary: &[f64], _: Frame) -> Sample {
        let (n, failures) = (summary[0], summary[1]);
        Sample::summarized(self.frame((failures + 0.5) / n, 1.0), n, 0.0, [failures, n, 0.0, 0.0])
    }

    fn add_summary_likelihood(&self, sample: &Sample, u: &[f64], v: &[f64], out: &mut [f64]) {
        add_trials(sample.statistics.unwrap_or_default(), sample.frame.origin, u, v, out);
    }

    fn project(&self, _: &Frame, nodes: &Nodes) -> Option<Point> {
        let (mean, excess) = nodes.mean_and_excess();
        Some((0.0, mean + excess))
    }
}
