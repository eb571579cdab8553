//! The Gamma under its default prior, 1/shape² and flat in the rate.
//!
//! Given the shape, the rate is Gamma(n·shape + 1, Σx), so only the shape needs quadrature. The
//! predictive mean is the data's, and all else depends on n and the gap ln(mean x) − mean(ln x).

use super::{Summary, shape_with_gap};
use crate::distribution::{Distribution, Link, LogitBeta, Mapped, Mixture, Moments};
use crate::family::{Formulas, Method};
use crate::inference::{Line, Posterior, Precision};
use crate::numeric::elementary::{exp, exp_m1, ln_1p, softplus};
use crate::numeric::newton::maximize;
use crate::numeric::special::{digamma_gap, ln_gamma_peak, stirling_rest, trigamma_gap};
use crate::numeric::surface::Surface;
use crate::numeric::vector::{add_each, inlined};
use crate::project::entropy;
use crate::runtime::Status;

/// Floats that differ have a gap above this.
const LOWEST_LOG_GAP: f64 = -80.0;

/// ln(shape·gap) of the MPD estimate, over ln gap and 16/(n − 1). That is steep at n = 3, which
/// has the last column to itself.
static MPD_SHAPES: Surface<88, 9, 1> = Surface::empty();

#[inline(always)]
fn mpd_shape(n: f64, gap: f64) -> Option<f64> {
    let exact = |n: f64, gap: f64| shape_with_gap(ShapePosterior { n, gap }.expected_gap()?);
    // The columns run from n = ∞ at 0 to n = 3 at 8, and the ninth is all n = 3.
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

pub struct Reference;

impl Formulas for Reference {
    type Summary = Summary;
    type Params = [f64; 2];

    #[inline(always)]
    fn estimate(&self, own: Summary, method: Method) -> ([f64; 2], Status) {
        let (n, mean, gap) = (own.n, own.mean(), own.gap);
        let enough = if method == Method::Mle { n > 0.0 } else { n >= 3.0 };
        let status = Status::Ok
            .unless(!enough, Status::TooFew)
            .unless(gap == 0.0, Status::NoSpread)
            .unless(!(gap + mean).is_finite(), Status::OutOfRange);
        let shape = match method {
            _ if status != Status::Ok => None,
            Method::Mpd => mpd_shape(n, gap),
            Method::Mle => shape_with_gap(gap),
            Method::Map => modal_shape(n, gap),
        };
        let shape = shape.unwrap_or(f64::NAN);
        let status = status.unless(shape.is_nan(), Status::NoConvergence);
        ([shape, shape / mean], status.unless(shape / mean < f64::MIN_POSITIVE, Status::OutOfRange))
    }

    /// The joint posterior has no name, so it is left to quadrature.
    fn posterior(&self, _: Summary) -> Option<Box<dyn Posterior>> {
        None
    }

    /// Given the shape, the total over Σx is a ratio of gamma variables.
    fn sum(&self, own: Summary, _size: f64, k: f64) -> Option<Box<dyn Distribution>> {
        let (n, nodes) = (own.n, ShapePosterior { n: own.n, gap: own.gap }.nodes()?);
        let given =
            |shape: f64| LogitBeta::new(k * shape, n * shape + 1.0, -ln_1p(1.0 / (n * shape)));
        let inner = Mixture::new(nodes.into_iter().map(|(weight, shape)| (weight, given(shape))));
        Some(Box::new(Mapped { link: Link::Log { origin: k * own.mean() }, inner }))
    }

    /// Each shape gives the data's mean, and those below 1/n an infinite variance.
    fn sum_moments(&self, own: Summary, _size: f64, k: f64) -> Option<Moments> {
        (own.n > 1.0 && own.gap > 0.0).then(|| Moments { mean: k * own.mean(), sd: f64::INFINITY })
    }

    fn predictive(&self, own: Summary, _size: f64) -> Option<Box<dyn Distribution>> {
        let inner = ShapePosterior { n: own.n, gap: own.gap }.log_predictive()?;
        Some(Box::new(Mapped { link: Link::Log { origin: own.mean() }, inner }))
    }

    fn discrepancy(&self, own: Summary, [shape, _]: [f64; 2]) -> Option<f64> {
        let posterior = ShapePosterior { n: own.n, gap: own.gap };
        if posterior.n <= 2.0 {
            return posterior.nodes().map(|_| f64::INFINITY);
        }
        // Every method keeps the data's mean. Much of the predictive's mean may lie beyond the
        // range of floats, so D comes from the moments.
        let expected_log_density = ln_gamma_peak(shape) - shape * posterior.expected_gap()?;
        Some((-entropy(&posterior.log_predictive()?) - expected_log_density).max(0.0))
    }
}

/// Its coordinate is t = ln(shape/unit), which is near zero at the mode.
#[derive(Clone, Copy)]
struct ShapePosterior {
    n: f64,
    gap: f64,
}

impl ShapePosterior {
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
        let mut density = |t: &[f64], out: &mut [f64]| {
            let posterior = *self;
            add_each(
                t,
                t,
                out,
                inlined!(move |t, _| posterior.log_density(unit, t) + tilt * softplus(-t)),
            );
        };
        // At n near 3, tight data give a long plateau that ends in a cliff, so steps must not grow.
        let plateau = Precision { bend: 60.0, mismatch: 1e-5, ..Precision::FINE };
        let precision = if self.n < 4.0 { plateau } else { Precision::FINE };
        let line = Line::trace(&mut density, 0.0, (2.0 / self.n).sqrt(), precision)?;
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

/// The shape at the posterior's joint mode, found on the log scale, where the profile is concave.
fn modal_shape(n: f64, gap: f64) -> Option<f64> {
    let profile = |u: &[f64], gradient: &mut [f64], curvature: &mut [f64]| {
        let shape = u[0].exp();
        let slope = shape * (digamma_gap(shape) - gap);
        (gradient[0], curvature[0]) =
            (slope - 2.0 / n, shape * shape * trigamma_gap(shape) - slope);
        ln_gamma_peak(shape) - shape * gap - 2.0 / n * u[0]
    };
    // The mode at a large shape, where ψ(a) is about ln a − 1/(2a), or else a small shape.
    let mut u = [((0.5 - 2.0 / n) / gap).max(0.2f64.min(0.3 / gap)).ln()];
    maximize(profile, &mut u, 1e-7).ok()?;
    Some(u[0].exp())
}
