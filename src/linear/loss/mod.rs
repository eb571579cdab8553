//! Losses of one linear predictor `f` and a response `y`, evaluated on runs of rows.

mod normal;
mod piecewise;
mod smooth;

pub use piecewise::Piecewise;
pub use smooth::{Logistic, Poisson, Smooth, hermite};

use crate::numeric::vector::widened;

/// Rows whose predictors are Gaussian.
#[derive(Clone, Copy)]
pub struct Marginals<'a> {
    pub y: &'a [f64],
    pub mean: &'a [f64],
    pub sd: &'a [f64],
}

pub trait Loss: Send + Sync {
    /// Replaces each predictor by its loss.
    fn values(&self, y: &[f64], f: &mut [f64]);

    /// Replaces each predictor by its loss, and writes the derivative.
    fn slopes(&self, y: &[f64], f: &mut [f64], slopes: &mut [f64]);

    /// Writes the means of the first and second derivatives.
    fn smooth(&self, rows: Marginals, slopes: &mut [f64], curvatures: &mut [f64]);

    /// In standard units x of each predictor, replaces `pulls` and `precisions` by the mean and
    /// variance of the density exp(pull·x − precision·x²/2 − power·loss).
    fn tilt(&self, rows: Marginals, powers: &[f64], pulls: &mut [f64], precisions: &mut [f64]);

    fn is_quadratic(&self) -> bool {
        false
    }

    /// The distance from `y` beyond which the loss is straight on both sides, if there is one.
    fn corner(&self) -> Option<f64> {
        None
    }
}

/// Writes two results for each row, in a loop that vectorises if `pair` has no branches.
#[inline(always)]
pub fn each_row(
    first: &mut [f64],
    second: &mut [f64],
    pair: impl Fn(usize, f64, f64) -> (f64, f64),
) {
    #[inline(always)]
    fn run(first: &mut [f64], second: &mut [f64], pair: impl Fn(usize, f64, f64) -> (f64, f64)) {
        let second = &mut second[..first.len()];
        for i in 0..first.len() {
            (first[i], second[i]) = pair(i, first[i], second[i]);
        }
    }
    widened!(run(first, second, pair));
}

/// Replaces each predictor by `value(f, y)`.
#[inline(always)]
fn each_value(y: &[f64], f: &mut [f64], value: impl Fn(f64, f64) -> f64) {
    #[inline(always)]
    fn run(y: &[f64], f: &mut [f64], value: impl Fn(f64, f64) -> f64) {
        f.iter_mut().zip(y).for_each(
            #[inline(always)]
            |(f, &y)| *f = value(*f, y),
        );
    }
    widened!(run(y, f, value));
}

impl Marginals<'_> {
    /// With a length that the compiler knows, so that indexing needs no checks.
    #[inline(always)]
    fn cut(self, count: usize) -> Self {
        Self { y: &self.y[..count], mean: &self.mean[..count], sd: &self.sd[..count] }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Sums over a fine grid of x: the mass and two moments under this log density.
    fn moments(log_density: impl Fn(f64) -> f64, of: impl Fn(f64) -> f64) -> (f64, f64) {
        let grid = || (-200_000..200_000).map(|i| f64::from(i) * 1e-4);
        let peak = grid().map(&log_density).fold(f64::MIN, f64::max);
        let sum = |k| grid().map(|x| (log_density(x) - peak).exp() * of(x).powi(k)).sum::<f64>();
        (sum(1) / sum(0), sum(2) / sum(0) - (sum(1) / sum(0)).powi(2))
    }

    #[test]
    fn every_loss_matches_a_slow_quadrature() {
        let losses: [&dyn Loss; 5] = [
            &Piecewise::squared(),
            &Piecewise::pinball(0.9),
            &Piecewise::huber(0.7),
            &Logistic,
            &Poisson,
        ];
        for (which, loss) in losses.into_iter().enumerate() {
            for (mean, sd, power) in
                [(0.9, 0.1, 3.0), (-1.0, 0.7, 1.0), (2.5, 1.2, 0.5), (-3.0, 4.0, 2.0)]
            {
                let at = |x: f64| {
                    let (mut value, mut slope) = ([mean + sd * x], [0.0]);
                    loss.slopes(&[1.0], &mut value, &mut slope);
                    (value[0], slope[0])
                };
                let rows = Marginals { y: &[1.0], mean: &[mean], sd: &[sd] };
                let assert_close = |got: [f64; 1], expected: f64| {
                    let close = (got[0] - expected).abs() < 2e-3 * (expected.abs() + 0.1);
                    assert!(close, "loss {which} at sd {sd}: {got:?} is not {expected}");
                };
                let (mut first, mut second) = ([0.0], [0.0]);
                loss.smooth(rows, &mut first, &mut second);
                assert_close(first, moments(|x| -0.5 * x * x, |x| at(x).1).0);
                assert_close(second, moments(|x| -0.5 * x * x, |x| x * at(x).1 / sd).0);
                // The cavity that makes the tilted density about standard, as it is in use.
                let precision = (1.0 - power * second[0] * sd * sd).max(0.2);
                let pull = (power * first[0] * sd).clamp(-2.0, 2.0);
                let tilted =
                    moments(|x| pull * x - 0.5 * precision * x * x - power * at(x).0, |x| x);
                (first, second) = ([pull], [precision]);
                loss.tilt(rows, &[power], &mut first, &mut second);
                assert_close(first, tilted.0);
                assert_close(second, tilted.1);
            }
        }
    }
}
