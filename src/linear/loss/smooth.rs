//! Analytic losses, such as the logistic one, whose Gaussian integrals need quadrature.

use std::sync::LazyLock;

use super::normal::density_and_cdf;
use super::{Loss, Marginals, Pointwise, Rowwise};
use crate::linear::{BLOCK, each_row};
use crate::numeric::elementary::{exp, ln_normal, logistic};
use crate::numeric::integral::hermite_rule;
use crate::numeric::newton::maximize;
use crate::numeric::root::Bracket;

/// An analytic loss, which becomes a [`Loss`] by quadrature.
pub trait Smooth: Pointwise {
    /// How far from the real line the loss stays analytic, in units of π.
    const STRIP: f64;

    /// Where `power` times the loss turns from flat to steep.
    fn knee(self, y: f64, power: f64) -> f64;

    /// Writes the means of the first and second derivatives.
    fn smooth_rows(self, rows: Marginals, slopes: &mut [f64], curvatures: &mut [f64]);
}

/// ln(1 + eᶠ) − y·f.
#[derive(Clone, Copy, Debug)]
pub struct Logistic;

/// The points and weights of a Gauss–Hermite rule for the standard normal distribution, fine
/// enough for a function that changes over `1 / width`.
pub fn hermite(width: f64) -> &'static [(f64, f64)] {
    static RULES: LazyLock<[Vec<(f64, f64)>; 4]> =
        LazyLock::new(|| [4, 6, 10, 16].map(hermite_rule));
    &RULES[[0.15, 0.5, 1.2].partition_point(|&limit| limit < width)]
}

/// The widest predictor, in units of the strip, for which a Gauss–Hermite rule is used.
const NARROW: f64 = 2.5;

fn widest(sd: &[f64]) -> f64 {
    sd.iter().copied().fold(0.0, f64::max)
}

impl Pointwise for Logistic {
    #[inline(always)]
    fn at(self, f: f64, y: f64) -> [f64; 3] {
        // The bound keeps the products clear of subnormal numbers, which are slow.
        let small = exp(-f.abs().min(300.0));
        let (sum, side) = (1.0 + small, if f > 0.0 { 1.0 } else { 0.0 });
        let (large, rounding) = (1.0 / sum, small - (sum - 1.0));
        let lesser = small * large;
        [
            (side - y) * f + (ln_normal(sum) + rounding),
            (side - y) + (1.0 - 2.0 * side) * lesser,
            lesser * large,
        ]
    }
}

impl Smooth for Logistic {
    const STRIP: f64 = 1.0;

    fn knee(self, y: f64, power: f64) -> f64 {
        (2.0 * y - 1.0) * power.max(1.0).ln()
    }

    fn smooth_rows(self, rows: Marginals, slopes: &mut [f64], curvatures: &mut [f64]) {
        let Marginals { y, mean, sd } = rows.cut(slopes.len());
        slopes.fill(0.0);
        curvatures.fill(0.0);
        for &(x, weight) in hermite(widest(sd)) {
            each_row!(slopes, curvatures, |i, slope, curvature| {
                let [_, first, second] = Self.at(mean[i] + sd[i] * x, y[i]);
                (slope + weight * first, curvature + weight * second)
            });
        }
        for i in (0..sd.len()).filter(|&i| sd[i] > 1.6) {
            // Against a wide Gaussian, the integral is taken over the logistic variable instead,
            // by the trapezoid rule from −20 upwards.
            let (distance, sd) = (mean[i].abs(), sd[i]);
            let (mut lesser, mut density) = ([0.0; 48], [0.0; 48]);
            each_row!(&mut lesser, &mut density, |k, _, _| {
                let node = 1.25 * (k as i32 as f64 - 16.0);
                let mass = 1.25 * logistic(node) * logistic(-node);
                let (density, below) = density_and_cdf((node - distance) / sd);
                (mass * below, mass * density)
            });
            let lesser: f64 = lesser.iter().sum();
            slopes[i] = if mean[i] > 0.0 { (1.0 - y[i]) - lesser } else { lesser - y[i] };
            curvatures[i] = density.iter().sum::<f64>() / sd;
        }
    }
}

impl<S: Smooth> Loss for S {
    fn is_quadratic(&self) -> bool {
        false
    }

    fn corner(&self) -> Option<f64> {
        None
    }

    fn smooth(&self, rows: Marginals, slopes: &mut [f64], curvatures: &mut [f64]) {
        self.smooth_rows(rows, slopes, curvatures);
    }

    fn tilt(&self, rows: Marginals, powers: &[f64], pulls: &mut [f64], precisions: &mut [f64]) {
        let (loss, count) = (*self, pulls.len());
        let (Marginals { y, mean, sd }, powers) = (rows.cut(count), &powers[..count]);
        let mut space = [[0.0; BLOCK]; 5];
        let [centre, terms, mass, first, second] = space.each_mut().map(|part| &mut part[..count]);
        centre.copy_from_slice(mean);
        loss.values(y, centre);
        // The tilted density is nearly standard, so the rule only has to integrate what is left.
        let least = precisions.iter().copied().fold(1.0, f64::min);
        for &(x, weight) in hermite((widest(sd) / S::STRIP).max(2.0 * (1.0 - least))) {
            let (centre, pulls, precisions) = (&*centre, &pulls[..count], &precisions[..count]);
            each_row!(terms, mass, |i, _, mass| {
                let change = powers[i] * (loss.at(mean[i] + sd[i] * x, y[i])[0] - centre[i]);
                let term = weight * exp(x * (pulls[i] + 0.5 * (1.0 - precisions[i]) * x) - change);
                (term, mass + term)
            });
            let terms = &*terms;
            each_row!(first, second, |i, a, b| (a + x * terms[i], b + x * x * terms[i]));
        }
        for i in 0..count {
            let shift = first[i] / mass[i];
            let variance = second[i] / mass[i] - shift * shift;
            let standard = shift.abs() < 1.0 && (0.5..1.5).contains(&variance);
            let gentle =
                sd[i] < 0.5 * S::STRIP || (sd[i] < NARROW * S::STRIP && precisions[i] > 0.3);
            (pulls[i], precisions[i]) = if standard && gentle {
                (shift, variance)
            } else {
                tilt_wide(loss, [y[i], mean[i], sd[i]], powers[i], pulls[i], precisions[i])
            };
        }
    }
}

/// The trapezoid rule between the ends of the density, with points crowded at the loss's knee.
fn tilt_wide(
    loss: impl Smooth,
    [y, mean, sd]: [f64; 3],
    power: f64,
    pull: f64,
    precision: f64,
) -> (f64, f64) {
    const NODES: usize = 48;
    let level = move |x: f64, value: f64| x * (pull - 0.5 * precision * x) - power * value;
    let shape = move |x: f64| {
        let [value, slope, curvature] = loss.at(mean + sd * x, y);
        [
            level(x, value),
            pull - precision * x - power * sd * slope,
            precision + power * sd * sd * curvature,
        ]
    };
    let mut mode = [0.0];
    let objective = |x: &[f64], gradient: &mut [f64], curvature: &mut [f64]| {
        let value;
        [value, gradient[0], curvature[0]] = shape(x[0]);
        value
    };
    if maximize(objective, &mut mode, 1e-3).is_err() {
        return (f64::NAN, f64::NAN);
    }
    let ([mode], [peak, _, sharpness]) = (mode, shape(mode[0]));
    let end = |side: f64| {
        // The ends are where the density has fallen by 16 nats, to within 15% of their distance.
        // The Gaussian factor alone has fallen far enough at the longest distance.
        let ends = Bracket { low: 0.1 / sharpness.sqrt().max(sd), high: 6.0 / precision.sqrt() };
        let split = |Bracket { low, high }| (high > 1.15 * low).then(|| (low * high).sqrt());
        mode + side * ends.bisect(|far| shape(mode + side * far)[0] > peak - 16.0, split).high
    };
    let (low, high) = (end(-1.0), end(1.0));
    let (knee, unit) = (((loss.knee(y, power) - mean) / sd).max(low).min(high), 3.0 / sd);
    let (from, to) = (((low - knee) / unit).asinh(), ((high - knee) / unit).asinh());
    let (mut points, mut masses) = ([0.0; NODES], [0.0; NODES]);
    each_row!(&mut points, &mut masses, |k, _, _| {
        let rising = exp(from + (to - from) / NODES as f64 * (k as i32 as f64 + 0.5));
        let x = knee + 0.5 * unit * (rising - 1.0 / rising);
        (x - mode, (rising + 1.0 / rising) * exp(level(x, loss.at(mean + sd * x, y)[0]) - peak))
    });
    let sum = |k| points.iter().zip(masses).map(|(x, mass)| mass * x.powi(k)).sum::<f64>();
    let (mass, shift) = (sum(0), sum(1) / sum(0));
    (mode + shift, sum(2) / mass - shift * shift)
}
