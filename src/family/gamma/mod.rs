//! The Gamma, under the prior 1/shape², flat in the rate.
//!
//! Given the shape, the rate is Gamma(n·shape + 1, Σx), so only the shape needs quadrature. The
//! predictive mean is the data's, and all else depends on n and the gap ln(mean x) − mean(ln x).

mod learned;

use super::direct::{Direct, direct_methods};
use super::integrated::{
    Censoring, Frame, Integrated, Joint, Model, Point, Prior, Sample, Shortcut,
};
use super::{Block, Layout, Method, Status, Summarizer, fixed};
use crate::distribution::{self, Distribution, Link, LogGamma, LogitBeta, Mapped, Mixture, Range};
use crate::inference::{Domain, Line, Nodes, Posterior, Precision};
use crate::numeric::elementary::{exp, exp_gap, exp_m1, ln, ln_1p, ln_gap, ln_ratio, softplus};
use crate::numeric::newton::maximize;
use crate::numeric::special::{digamma_gap, ln_gamma_peak, stirling_rest, trigamma_gap};
use crate::numeric::surface::Surface;
use crate::numeric::vector::{add_each, repeat_over, widened};
use crate::project::{NaturalForm, entropy, match_moments};
use crate::runtime::Job;

const LOWEST_LOG_GAP: f64 = -80.0;

pub(super) const SUMMARY: usize = 4;

/// ln(shape·gap) of the MPD estimate, over ln gap and 16/(n − 1). That is steep at n = 3, which
/// has the last column to itself.
static MPD_SHAPES: Surface<88, 9, 1> = Surface::empty();

#[inline(always)]
fn mpd_shape(n: f64, gap: f64) -> Option<f64> {
    let exact = |n: f64, gap: f64| shape_with_gap(Belief { n, mean: 1.0, gap }.expected_gap()?);
    let column = if n > 3.0 {
        16.0 / (n - 1.0)
    } else if n == 3.0 {
        8.5
    } else {
        f64::NAN
    };
    let tiled = MPD_SHAPES.at(gap.ln() - LOWEST_LOG_GAP, column, |x, y| {
        let gap = (x + LOWEST_LOG_GAP).exp();
        Some([(exact(1.0 + 16.0 / y.min(8.0), gap)? * gap).ln()])
    });
    tiled.map(|[log]| log.exp() / gap).or_else(|| exact(n, gap))
}

pub(super) fn mean_and_gap(summary: &[f64]) -> (f64, f64) {
    let belief = Belief::new(summary);
    (belief.mean, belief.gap)
}

/// For each group, the summaries of several columns, one after another.
pub(super) fn summarize_components(block: &Block, columns: &[&[f64]], summaries: &mut [f64]) {
    let mut own = vec![0.0; summaries.len() / columns.len()];
    for (index, &column) in columns.iter().enumerate() {
        let weights = block.weights.as_deref().map(Into::into);
        Gamma.summarize(
            &Block { x: column.into(), weights, bounds: block.bounds.clone(), ..Block::default() },
            &mut own,
        );
        let places = summaries.chunks_mut(SUMMARY).skip(index).step_by(columns.len());
        places.zip(own.chunks(SUMMARY)).for_each(|(place, own)| place.copy_from_slice(own));
    }
}

pub(super) fn merge_components(summary: &mut [f64], other: &[f64]) {
    summary
        .chunks_mut(SUMMARY)
        .zip(other.chunks(SUMMARY))
        .for_each(|(summary, other)| Gamma.merge(summary, other));
}

pub(super) fn reweigh_components(summary: &mut [f64], factor: f64) {
    summary.chunks_mut(SUMMARY).for_each(|summary| Gamma.reweigh(summary, factor));
}

/// The summary is `[n, origin, offset, gap]`, where the mean is origin·e^offset.
pub struct Gamma;

impl Summarizer for Gamma {
    #[inline(always)]
    fn layout(&self) -> Layout {
        Layout::scalar(Range::ABOVE_ZERO, SUMMARY, 2)
    }

    fn summarize(&self, block: &Block, summaries: &mut [f64]) {
        let counts = block.counts();
        let mean = |(total, &n): (f64, &f64)| if n > 0.0 { total / n } else { 1.0 };
        let origins: Vec<f64> = block.totals(&block.x).into_iter().zip(&counts).map(mean).collect();
        let mut gaps = repeat_over(origins.iter().copied(), &block.bounds);
        let mut excesses = vec![0.0; gaps.len()];
        widened!(for ((gap, excess), &x) in gaps.iter_mut().zip(&mut excesses).zip(&*block.x) {
            (*gap, *excess) = (ln_gap(x, *gap), (x - *gap) / *gap);
        });
        let (gaps, excesses) = (block.totals(&gaps), block.totals(&excesses));
        for (i, summary) in summaries.as_chunks_mut().0.iter_mut().enumerate() {
            // The offset is the rounding error of the mean. In constant data it is all of the gap.
            let n = counts[i].max(f64::MIN_POSITIVE);
            let (offset, raw) = (excesses[i] / n, gaps[i] / n);
            let gap = raw - 0.5 * offset * offset;
            *summary = [counts[i], origins[i], offset, if gap <= 1e-12 * raw { 0.0 } else { gap }];
        }
    }

    fn reweigh(&self, summary: &mut [f64], factor: f64) {
        summary[0] *= factor;
    }

    fn merge(&self, summary: &mut [f64], other: &[f64]) {
        let other_leads = summary[0] == 0.0 || (other[0] > 0.0 && other[1] > summary[1]);
        let (high, low) = if other_leads { (other, &*summary) } else { (&*summary, other) };
        let ([n, origin, offset, gap], [low_n, low_origin, low_offset, low_gap]) =
            (fixed(high), fixed(low));
        let mut merged = [n, origin, offset, gap];
        if low_n > 0.0 {
            let (kept, added) = (n / (n + low_n), low_n / (n + low_n));
            let drop = ln_ratio(low_origin, origin) + (low_offset - offset);
            // Equal constants differ here by the rounding of their offsets.
            let drop = if gap + low_gap == 0.0 && drop.abs() < 1e-18 { 0.0 } else { drop };
            let shift = if drop > -1.0 {
                ln_1p(added * exp_m1(drop))
            } else {
                ln(kept + added * exp(drop))
            };
            let gap = kept * (gap + exp_gap(-shift)) + added * (low_gap + exp_gap(drop - shift));
            merged = [n + low_n, origin, offset + shift, gap];
        }
        summary.copy_from_slice(&merged);
    }
}

impl Direct for Gamma {
    #[inline(always)]
    fn estimate(&self, summary: &[f64], method: Method, params: &mut [f64]) -> Status {
        let Belief { n, mean, gap } = Belief::new(summary);
        let enough = if method == Method::Mle { n > 0.0 } else { n >= 3.0 };
        let status = Status::Ok
            .unless(!enough, Status::TooFew)
            .unless(gap == 0.0, Status::NoSpread)
            .unless(!(gap + mean).is_finite(), Status::OutOfRange);
        if status != Status::Ok {
            return status;
        }
        let shape = match method {
            Method::Mpd => mpd_shape(n, gap).unwrap_or(f64::NAN),
            Method::Mle => shape_with_gap(gap).unwrap_or(f64::NAN),
            Method::Map => modal_shape(n, gap).unwrap_or(f64::NAN),
        };
        (params[0], params[1]) = (shape, shape / mean);
        status
            .unless(shape.is_nan(), Status::NoConvergence)
            .unless(params[1] < f64::MIN_POSITIVE, Status::OutOfRange)
    }

    fn distribution(&self, params: &[f64], _size: f64) -> Option<Box<dyn Distribution>> {
        Some(Box::new(distribution::gamma(params[0], params[1])))
    }

    fn posterior(&self, summary: &[f64]) -> Option<Box<dyn Posterior>> {
        let general = Integrated::new(Self, Prior::DEFAULT, false, Censoring::default());
        super::Family::posterior(&general, &Job::default(), summary).ok()?
    }

    fn predictive(&self, summary: &[f64], _size: f64) -> Option<Box<dyn Distribution>> {
        let belief = Belief::new(summary);
        Some(Box::new(Mapped {
            link: Link::Log { origin: belief.mean },
            inner: belief.log_predictive()?,
        }))
    }

    fn discrepancy(&self, summary: &[f64], params: &[f64]) -> Option<f64> {
        let belief = Belief::new(summary);
        if belief.n <= 2.0 {
            return belief.nodes().map(|_| f64::INFINITY);
        }
        // Every method keeps the data's mean. Much of the predictive's mean may lie beyond the
        // range of floats, so D comes from the moments.
        let expected_log_density = ln_gamma_peak(params[0]) - params[0] * belief.expected_gap()?;
        Some((-entropy(&belief.log_predictive()?) - expected_log_density).max(0.0))
    }

    fn natural_form(&self) -> Option<&dyn NaturalForm> {
        Some(self)
    }
}

/// The posterior. Its coordinate is t = ln(shape/unit), which is near zero at the mode.
#[derive(Clone, Copy)]
struct Belief {
    n: f64,
    mean: f64,
    gap: f64,
}

impl Belief {
    #[inline(always)]
    fn new(summary: &[f64]) -> Self {
        let [n, origin, offset, gap] = fixed(summary);
        let growth = if offset.abs() < 1e-9 { 1.0 + offset } else { offset.exp() };
        Self { n, mean: origin * growth, gap }
    }

    fn unit(&self) -> f64 {
        shape_with_gap(self.gap).unwrap_or(f64::NAN)
    }

    #[inline(always)]
    fn log_density(&self, unit: f64, t: f64) -> f64 {
        let (n, shape) = (self.n, unit * exp(t));
        0.5 * (n - 1.0) * t + stirling_rest(n * shape)
            - n * (stirling_rest(shape) + self.gap * unit * exp_m1(t))
    }

    /// Weights and shapes. They reach far enough down for E[1/shape], which E[ln x] depends on,
    /// unless that is infinite or all but.
    fn nodes(&self) -> Option<Vec<(f64, f64)>> {
        let (unit, tilt) = (self.unit(), f64::from(self.n > 2.2));
        let density = |t: &[f64], out: &mut [f64]| {
            let belief = *self;
            add_each(
                t,
                t,
                out,
                #[inline(always)]
                move |t, _| belief.log_density(unit, t) + tilt * softplus(-t),
            );
        };
        // At n near 3, tight data give a long plateau that ends in a cliff, so steps must not grow.
        let plateau = Precision { bend: 60.0, mismatch: 1e-5, ..Precision::FINE };
        let precision = if self.n < 4.0 { plateau } else { Precision::FINE };
        let line = Line::trace(density, 0.0, (2.0 / self.n).sqrt(), precision)?;
        let untilted = line
            .weighted_nodes()
            .map(|(t, weight)| (weight * exp(-tilt * softplus(-t)), unit * t.exp()))
            .filter(|node| node.0 > 0.0);
        let total: f64 = untilted.clone().map(|(weight, _)| weight).sum();
        Some(untilted.map(|(weight, shape)| (weight / total, shape)).collect())
    }

    /// ln E[x] − E[ln x] under the predictive.
    fn expected_gap(&self) -> Option<f64> {
        let given =
            |shape: f64| digamma_gap(shape) - digamma_gap(self.n * shape) + 1.0 / (self.n * shape);
        Some(self.nodes()?.iter().map(|&(weight, shape)| weight * given(shape)).sum())
    }

    /// The predictive of ln(x/mean). Given the shape, x/Σx is a ratio of gamma variables.
    fn log_predictive(&self) -> Option<Mixture<LogitBeta>> {
        let given = |shape: f64| {
            LogitBeta::new(shape, self.n * shape + 1.0, -ln_1p(1.0 / (self.n * shape)))
        };
        Some(Mixture::new(self.nodes()?.into_iter().map(|(weight, shape)| (weight, given(shape)))))
    }
}

/// The shape at which ln E[x] − E[ln x] is `gap`: equation 1, once the mean is matched.
fn shape_with_gap(gap: f64) -> Option<f64> {
    Some(match_moments(&UnitMean, &[gap]).ok()?[0])
}

/// The shape at the posterior's joint mode, found on the log scale, where the profile is concave.
fn modal_shape(n: f64, gap: f64) -> Option<f64> {
    let profile = |u: &[f64], gradient: &mut [f64], curvature: &mut [f64]| {
        let shape = u[0].exp();
        let slope = shape * (digamma_gap(shape) - gap);
        (gradient[0], curvature[0]) =
            (slope - 2.0 / n, shape * shape * trigamma_gap(shape) - slope);
        ln_gamma_peak(shape) - shape * gap - 2.0 / n * u[0]
    };
    let mut u = [((0.5 - 2.0 / n) / gap).max(0.2f64.min(0.3 / gap)).ln()];
    maximize(profile, &mut u, 1e-7).ok()?;
    Some(u[0].exp())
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

/// The shape is e^(−2u), and the mean e^(origin + v). The statistics are `[n, gap]`.
impl Model for Gamma {
    type Latent = LogGamma;

    const SUPPORT: Range = Range::ABOVE_ZERO;
    const SEPARABLE: bool = true;

    direct_methods!();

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

    #[inline(always)]
    fn default_prior(&self, _: &Frame, u: f64, v: f64) -> [f64; 2] {
        [2.0 * u, -2.0 * u - v]
    }

    fn latent(&self, _: &Frame, u: f64, v: f64, _size: f64) -> LogGamma {
        LogGamma::new((-2.0 * u).exp(), v)
    }

    /// The terms are 1/shape and the mean.
    #[inline(always)]
    fn growth(&self, du: f64, dv: f64) -> f64 {
        du + 0.5 * dv + ((du - 0.5 * dv).powi(2) + 0.25).sqrt()
    }

    /// Below a shape of 1, the density's upper flank stays as steep.
    fn width(&self, _: &Frame, u: f64, _v: f64) -> f64 {
        u.exp().min(1.0)
    }

    fn read_summary(&self, summary: &[f64], _: Frame) -> Sample {
        let Belief { n, mean, gap } = Belief::new(summary);
        let shape = UnitMean.start(&[gap]).map_or(f64::NAN, |shape| shape[0]);
        Sample::summarized(Frame::log(mean), n, -0.5 * shape.ln(), [n, gap, 0.0, 0.0])
    }

    fn add_summary_likelihood(&self, sample: &Sample, u: &[f64], v: &[f64], out: &mut [f64]) {
        let [n, gap, ..] = sample.statistics.unwrap_or_default();
        add_each(
            u,
            v,
            out,
            #[inline(always)]
            move |u, v| {
                let shape = exp(-2.0 * u);
                n * (-u - stirling_rest(shape) - shape * (gap + exp_gap(-v)))
            },
        );
    }

    fn shortcut(&self, sample: &Sample, prior: &Joint) -> Option<Shortcut> {
        learned::shortcut(sample, prior)
    }

    fn project(&self, _: &Frame, nodes: &Nodes) -> Option<Point> {
        let ((mean, excess), [gap]) = (
            nodes.mean_and_excess(),
            nodes.average(
                #[inline(always)]
                |u, _| [digamma_gap(exp(-2.0 * u))],
            ),
        );
        Some((-0.5 * shape_with_gap(gap + excess)?.ln(), mean + excess))
    }

    fn expected_log_density(&self, _: &Frame, nodes: &Nodes, (u, v): Point) -> Option<f64> {
        let ((mean, excess), [gap]) = (
            nodes.mean_and_excess(),
            nodes.average(
                #[inline(always)]
                |u, _| [digamma_gap(exp(-2.0 * u))],
            ),
        );
        let shape = (-2.0 * u).exp();
        Some(ln_gamma_peak(shape) - shape * (gap + excess + exp_gap(mean + excess - v)))
    }
}
