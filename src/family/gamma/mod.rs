//! The Gamma. Its shape is e^(−2u), and its mean e^(origin + v).

mod learned;
mod reference;
mod summary;

pub use summary::Summary;

use super::*;
use crate::distribution::{self, Distribution, LogGamma, Range};
use crate::inference::{Domain, Nodes};
use crate::numeric::elementary::{exp, exp_gap};
use crate::numeric::special::{digamma_gap, ln_gamma_peak, stirling_rest, trigamma_gap};
use crate::numeric::vector::{add_each, inlined};
use crate::project::{NaturalForm, match_moments};

pub struct Gamma;

impl ScalarFamily for Gamma {
    type Latent = LogGamma;

    fn support(&self) -> Range {
        Range::ABOVE_ZERO
    }

    fn size(&self) -> Option<Size> {
        None
    }

    fn member(&self, params: &[f64], _size: f64) -> Box<dyn Distribution> {
        Box::new(distribution::gamma(params[0], params[1]))
    }

    fn latent(&self, _: &Frame, u: f64, v: f64, _size: f64) -> LogGamma {
        LogGamma::new((-2.0 * u).exp(), v)
    }

    #[inline(always)]
    fn default_prior(&self, _: &Frame, u: f64, v: f64) -> [f64; 2] {
        [2.0 * u, -2.0 * u - v]
    }

    fn peaks(&self) -> Peaks<'_> {
        Peaks::Smooth
    }
}

impl Coordinates for Gamma {
    #[inline(always)]
    fn domains(&self) -> &'static [Domain] {
        &[Domain::Positive; 2]
    }

    fn spread_parameters(&self) -> &'static [usize] {
        &[0]
    }

    fn frame(&self, typical: f64, _spread: f64) -> Frame {
        Frame::log(typical)
    }

    #[inline(always)]
    fn free(&self, frame: &Frame, u: f64, v: f64) -> [f64; 2] {
        [-2.0 * u, -2.0 * u - v - frame.origin]
    }

    fn point(&self, frame: &Frame, [log_shape, log_rate]: [f64; 2]) -> Point {
        (-0.5 * log_shape, log_shape - log_rate - frame.origin)
    }

    /// Below a shape of 1, the density's upper flank stays as steep.
    fn width(&self, _: &Frame, u: f64, _v: f64) -> f64 {
        u.exp().min(1.0)
    }
}

impl Tails for Gamma {
    fn is_enough(&self, count: f64) -> bool {
        count >= 3.0
    }

    /// The terms are 1/shape and the mean.
    #[inline(always)]
    fn growth(&self, du: f64, dv: f64) -> f64 {
        du + 0.5 * dv + ((du - 0.5 * dv).powi(2) + 0.25).sqrt()
    }
}

impl Shortcuts for Gamma {
    fn sufficient(&self) -> Option<&dyn AnySufficient> {
        Some(self)
    }

    fn closed_form(&self, prior: Prior, _horizon: Option<f64>) -> Option<Box<dyn ClosedForm>> {
        prior.is_default().then(|| Box::new(reference::Reference) as _)
    }

    fn projection(&self) -> Option<&dyn Projection> {
        Some(self)
    }

    fn expected_log_density(&self, _: &Frame, nodes: &Nodes, (u, v): Point) -> Option<f64> {
        let ((log_mean, gap), shape) = (log_mean_and_gap(nodes), (-2.0 * u).exp());
        Some(ln_gamma_peak(shape) - shape * (gap + exp_gap(log_mean - v)))
    }

    fn under_joint(&self, sample: &Sample, prior: &Joint) -> Option<Shortcut> {
        learned::under_joint(sample, prior)
    }
}

impl Projection for Gamma {
    fn project(&self, _: &Frame, nodes: &Nodes) -> Option<Point> {
        let (log_mean, gap) = log_mean_and_gap(nodes);
        Some((-0.5 * shape_with_gap(gap)?.ln(), log_mean))
    }

    fn is_separable(&self) -> bool {
        true
    }
}

/// Under the predictive: ln E[x], and how far E[ln x] lies below it.
fn log_mean_and_gap(nodes: &Nodes) -> (f64, f64) {
    let (mean, excess) = nodes.mean_and_excess();
    let [gap] = nodes.average(inlined!(|u: f64, _| [digamma_gap(exp(-2.0 * u))]));
    (mean + excess, gap + excess)
}

impl Sufficient for Gamma {
    type Summary = Summary;

    fn summarize(block: &Block, summaries: &mut [Summary]) {
        Summary::write(block, &block.x, summaries);
    }

    fn merge(a: Summary, b: Summary) -> Summary {
        a.merge(b)
    }

    fn reweigh(summary: Summary, factor: f64) -> Summary {
        summary.reweigh(factor)
    }

    fn sample(&self, own: Summary, _: Frame) -> Sample {
        let shape = UnitMean.start(&[own.gap]).map_or(f64::NAN, |shape| shape[0]);
        Sample::summarized(Frame::log(own.mean()), own.n, -0.5 * shape.ln(), [own.n, own.gap])
    }

    fn add_summary_likelihood(
        [n, gap]: [f64; 2],
        _: &Frame,
        u: &[f64],
        v: &[f64],
        out: &mut [f64],
    ) {
        add_each(
            u,
            v,
            out,
            inlined!(move |u, v| {
                let shape = exp(-2.0 * u);
                n * (-u - stirling_rest(shape) - shape * (gap + exp_gap(-v)))
            }),
        );
    }
}

/// The statistics are (ln x, x), θ is (−shape, rate), and ψ is 1/x.
impl NaturalForm for Gamma {
    fn dimension(&self) -> usize {
        2
    }

    fn cumulants(&self, theta: &[f64], moments: &mut [f64], covariance: &mut [f64]) -> f64 {
        let (shape, rate) = (-theta[0], theta[1]);
        if !(shape > 0.0) {
            return f64::NAN;
        }
        let mean = shape / rate;
        moments.copy_from_slice(&[mean.ln() - digamma_gap(shape), mean]);
        covariance.copy_from_slice(&[
            trigamma_gap(shape) + 1.0 / shape,
            1.0 / rate,
            1.0 / rate,
            mean / rate,
        ]);
        shape * (mean.ln() - 1.0) - ln_gamma_peak(shape)
    }

    fn start(&self, moments: &[f64]) -> Option<Vec<f64>> {
        let shape = UnitMean.start(&[moments[1].ln() - moments[0]])?[0];
        Some(vec![-shape, shape / moments[1]])
    }
}

/// The shape at which ln E[x] − E[ln x] is `gap`: equation 1, once the mean is matched.
fn shape_with_gap(gap: f64) -> Option<f64> {
    Some(match_moments(&UnitMean, &[gap]).ok()?[0])
}

/// The members with mean 1. Their one statistic, x − 1 − ln x, does not cancel at a large shape
/// as the pair (ln x, x) does. θ is the shape.
struct UnitMean;

impl NaturalForm for UnitMean {
    fn dimension(&self) -> usize {
        1
    }

    fn cumulants(&self, theta: &[f64], mean: &mut [f64], covariance: &mut [f64]) -> f64 {
        if !(theta[0] > 0.0) {
            return f64::NAN;
        }
        (mean[0], covariance[0]) = (digamma_gap(theta[0]), trigamma_gap(theta[0]));
        -ln_gamma_peak(theta[0])
    }

    /// Minka's approximation, which is good to 1.5%.
    fn start(&self, moments: &[f64]) -> Option<Vec<f64>> {
        let gap = moments[0];
        (gap > 0.0)
            .then(|| vec![(3.0 - gap + (gap - 3.0).hypot((24.0 * gap).sqrt())) / (12.0 * gap)])
    }
}
