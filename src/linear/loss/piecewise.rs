//! Convex losses that are piecewise quadratic in u = f − y. Their Gaussian integrals are closed.

use std::f64::consts::TAU;

use super::normal::{density_and_cdf, tail_moments};
use super::{Loss, Marginals, Pointwise};
use crate::linear::each_row;
use crate::numeric::elementary::exp;

/// level + slope·u + curvature·u²/2, from `low` to the next piece.
#[derive(Clone, Copy, Debug)]
struct Piece {
    low: f64,
    level: f64,
    slope: f64,
    curvature: f64,
}

const FIRST: Piece = Piece { low: f64::NEG_INFINITY, level: 0.0, slope: 0.0, curvature: 0.0 };

#[derive(Clone, Copy, Debug)]
pub struct Piecewise<const N: usize>([Piece; N]);

impl Piecewise<1> {
    pub fn squared() -> Self {
        Self([Piece { curvature: 2.0, ..FIRST }])
    }
}

impl Piecewise<2> {
    /// With `tau` and `y` both 1, this is the hinge loss.
    pub fn pinball(tau: f64) -> Self {
        Self([Piece { slope: -tau, ..FIRST }, Piece { low: 0.0, slope: 1.0 - tau, ..FIRST }])
    }
}

impl Piecewise<3> {
    pub fn huber(delta: f64) -> Self {
        let level = -0.5 * delta * delta;
        Self([
            Piece { level, slope: -delta, ..FIRST },
            Piece { low: -delta, curvature: 1.0, ..FIRST },
            Piece { low: delta, level, slope: delta, ..FIRST },
        ])
    }
}

impl Piece {
    #[inline(always)]
    fn at(self, u: f64) -> [f64; 3] {
        let Self { level, slope, curvature, .. } = self;
        [level + u * (slope + 0.5 * curvature * u), slope + curvature * u, curvature]
    }
}

impl<const N: usize> Pointwise for Piecewise<N> {
    #[inline(always)]
    fn at(self, f: f64, y: f64) -> [f64; 3] {
        let (u, mut found) = (f - y, self.0[0].at(f - y));
        for piece in &self.0[1..] {
            let next = piece.at(u);
            found = if u > piece.low { next } else { found };
        }
        found
    }
}

impl<const N: usize> Piecewise<N> {
    /// A residual and an sd with the same Gaussian integrals, whose terms neither cancel nor
    /// overflow, and the factor by which they shrank. Far out in a straight tail the distance does
    /// not matter, and against a wide Gaussian neither does the width of Huber's bend.
    #[inline(always)]
    fn rescaled(self, u: f64, sd: f64) -> (f64, f64, f64) {
        // What this neglects and what it leaves to rounding are then both about 1e-8.
        const RATIO: f64 = 1e4;
        let Some(corner) = self.corner() else { return (u, sd, 1.0) };
        let shrink = if N > 2 { (RATIO * corner / sd).min(1.0) } else { 1.0 };
        let far = 2.0 * corner + RATIO * shrink * sd;
        ((shrink * u).max(-far).min(far), shrink * sd, shrink)
    }

    #[inline(always)]
    fn smoothed(self, u: f64, sd: f64) -> (f64, f64) {
        let (u, sd, shrink) = self.rescaled(u, sd);
        let (mut slope, mut curvature) = (self.0[0].at(u)[1], self.0[0].curvature);
        for j in 1..N {
            let (left, right) = (self.0[j - 1], self.0[j]);
            let jump = right.at(right.low)[1] - left.at(right.low)[1];
            let (bend, inverse) = (right.curvature - left.curvature, 1.0 / sd);
            let (density, beyond) = density_and_cdf((u - right.low) * inverse);
            slope += jump * beyond + bend * ((u - right.low) * beyond + sd * density);
            curvature += jump * density * inverse + bend * beyond;
        }
        (slope, shrink * curvature.max(0.0))
    }

    /// Each piece is part of a Gaussian: all of it if it holds its own mode, less or plus the tail
    /// that falls away from each of its ends.
    #[inline(always)]
    fn tilted(self, u: f64, sd: f64, power: f64, pull: f64, precision: f64) -> (f64, f64) {
        let (u, sd, shrink) = self.rescaled(u, sd);
        let power = power / shrink;
        let (mut knots, mut modes, mut widths) = ([f64::NEG_INFINITY; N], [0.0; N], [0.0; N]);
        // The density is log-concave, so its mode is the last piece's own that lies beyond its
        // knot.
        let mut peak = f64::NEG_INFINITY;
        for j in 0..N {
            let variance = 1.0 / (precision + power * self.0[j].curvature * sd * sd);
            (modes[j], widths[j]) =
                ((pull - power * sd * self.0[j].at(u)[1]) * variance, variance.sqrt());
            knots[j] = (self.0[j].low - u) / sd;
            peak = if j == 0 {
                modes[0]
            } else if peak > knots[j] {
                modes[j].max(knots[j])
            } else {
                peak
            };
        }
        let peak_loss = self.at(u + sd * peak, 0.0)[0];
        let mut sums = [0.0; 3];
        for j in 0..N {
            let high = if j + 1 < N { knots[j + 1] } else { f64::INFINITY };
            let mass = if (modes[j] > knots[j]) & (modes[j] <= high) {
                TAU.sqrt() * widths[j]
            } else {
                0.0
            };
            (sums[0], sums[2]) = (sums[0] + mass, sums[2] + mass * widths[j] * widths[j]);
        }
        for (j, &knot) in knots.iter().enumerate().skip(1) {
            let away = knot - peak;
            let rise = away * (pull - 0.5 * precision * (knot + peak))
                - power * (self.0[j].at(self.0[j].low)[0] - peak_loss);
            let height = exp(rise.clamp(-300.0, 0.0));
            for (piece, inward) in [(j - 1, -1.0), (j, 1.0)] {
                let width = if knot >= modes[piece] { widths[piece] } else { -widths[piece] };
                let [mass, first, second] = tail_moments(((knot - modes[piece]) / width).min(1e30));
                let scale = inward * width * height;
                sums[0] += scale * mass;
                sums[1] += scale * (away * mass + width * first);
                sums[2] +=
                    scale * (away * (away * mass + 2.0 * width * first) + width * width * second);
            }
        }
        let shift = sums[1] / sums[0];
        (peak + shift, sums[2] / sums[0] - shift * shift)
    }
}

impl<const N: usize> Loss for Piecewise<N> {
    fn is_quadratic(&self) -> bool {
        N == 1
    }

    #[inline(always)]
    fn corner(&self) -> Option<f64> {
        (N > 1).then_some(self.0[N - 1].low)
    }

    fn smooth(&self, rows: Marginals, slopes: &mut [f64], curvatures: &mut [f64]) {
        let (loss, Marginals { y, mean, sd }) = (*self, rows.cut(slopes.len()));
        each_row!(slopes, curvatures, |i, _, _| loss.smoothed(mean[i] - y[i], sd[i]));
    }

    fn tilt(&self, rows: Marginals, powers: &[f64], pulls: &mut [f64], precisions: &mut [f64]) {
        let (loss, Marginals { y, mean, sd }) = (*self, rows.cut(pulls.len()));
        let powers = &powers[..pulls.len()];
        each_row!(pulls, precisions, |i, pull, precision| {
            loss.tilted(mean[i] - y[i], sd[i], powers[i], pull, precision)
        });
    }
}
