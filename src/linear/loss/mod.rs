//! Losses of one linear predictor `f` and a response `y`, evaluated on runs of rows.

mod normal;
mod piecewise;
mod smooth;

pub use piecewise::Piecewise;
pub use smooth::{Logistic, Smooth, hermite};

use crate::numeric::vector::widened;

/// Rows whose predictors are Gaussian.
#[derive(Clone, Copy)]
pub struct Marginals<'a> {
    pub y: &'a [f64],
    pub mean: &'a [f64],
    pub sd: &'a [f64],
}

/// A loss at one row.
pub trait Pointwise: Copy + Send + Sync {
    /// The loss and its first two derivatives by `f`. It must be inlined, and have no branches.
    fn at(self, f: f64, y: f64) -> [f64; 3];
}

/// A [`Pointwise`] loss on runs of rows, with vector instructions.
pub trait Rowwise: Send + Sync {
    /// Replaces each predictor by its loss.
    fn values(&self, y: &[f64], f: &mut [f64]);

    /// Replaces each predictor by its loss, and writes the derivative.
    fn slopes(&self, y: &[f64], f: &mut [f64], slopes: &mut [f64]);

    /// Also writes the second derivative.
    fn curvatures(&self, y: &[f64], f: &mut [f64], slopes: &mut [f64], curvatures: &mut [f64]);
}

/// A convex loss, with the Gaussian integrals that the rounds and expectation propagation need.
pub trait Loss: Rowwise {
    /// Writes the means of the first and second derivatives.
    fn smooth(&self, rows: Marginals, slopes: &mut [f64], curvatures: &mut [f64]);

    /// In standard units x of each predictor, replaces `pulls` and `precisions` by the mean and
    /// variance of the density exp(pull·x − precision·x²/2 − power·loss).
    fn tilt(&self, rows: Marginals, powers: &[f64], pulls: &mut [f64], precisions: &mut [f64]);

    fn is_quadratic(&self) -> bool;

    /// The distance from `y` beyond which the loss is straight on both sides, if there is one.
    fn corner(&self) -> Option<f64>;
}

impl<P: Pointwise> Rowwise for P {
    fn values(&self, y: &[f64], f: &mut [f64]) {
        widened!(evaluate::<0>(*self, y, f, &mut [], &mut []));
    }

    fn slopes(&self, y: &[f64], f: &mut [f64], slopes: &mut [f64]) {
        widened!(evaluate::<1>(*self, y, f, slopes, &mut []));
    }

    fn curvatures(&self, y: &[f64], f: &mut [f64], slopes: &mut [f64], curvatures: &mut [f64]) {
        widened!(evaluate::<2>(*self, y, f, slopes, curvatures));
    }
}

/// The values and so many derivatives. The compiler drops the work for the others.
#[inline(always)]
fn evaluate<const ORDER: usize>(
    loss: impl Pointwise,
    y: &[f64],
    f: &mut [f64],
    slopes: &mut [f64],
    curvatures: &mut [f64],
) {
    let count = |order: usize| if order <= ORDER { f.len() } else { 0 };
    let (y, slopes, curvatures) =
        (&y[..count(0)], &mut slopes[..count(1)], &mut curvatures[..count(2)]);
    for i in 0..f.len() {
        match ORDER {
            0 => [f[i], ..] = loss.at(f[i], y[i]),
            1 => [f[i], slopes[i], _] = loss.at(f[i], y[i]),
            _ => [f[i], slopes[i], curvatures[i]] = loss.at(f[i], y[i]),
        }
    }
}

impl Marginals<'_> {
    /// With a length that the compiler knows, so that indexing needs no checks.
    #[inline(always)]
    pub fn cut(self, count: usize) -> Self {
        Self { y: &self.y[..count], mean: &self.mean[..count], sd: &self.sd[..count] }
    }
}

#[cfg(test)]
pub mod tests {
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
        assert_integrals_match(&Piecewise::squared(), "squared");
        assert_integrals_match(&Piecewise::pinball(0.9), "pinball");
        assert_integrals_match(&Piecewise::huber(0.7), "huber");
        assert_integrals_match(&Logistic, "logistic");
    }

    pub fn assert_integrals_match(loss: &dyn Loss, which: &str) {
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
            let tilted = moments(|x| pull * x - 0.5 * precision * x * x - power * at(x).0, |x| x);
            (first, second) = ([pull], [precision]);
            loss.tilt(rows, &[power], &mut first, &mut second);
            assert_close(first, tilted.0);
            assert_close(second, tilted.1);
        }
    }
}
