//! The Laplace distribution, with the density exp(−|z|)/2.

use super::location_scale::{self, LocationScale};
use super::*;
use crate::distribution::{self, Located};
use crate::inference::Nodes;
use crate::numeric::fused::exp;
use crate::numeric::newton::maximize;
use crate::numeric::order::weighted_rank;
use crate::numeric::vector::inlined;

pub struct Laplace;

impl LocationScale for Laplace {
    type Member = Located<distribution::Laplace>;

    fn located(&self, location: f64, scale: f64) -> Self::Member {
        Located::new(distribution::Laplace, location, scale)
    }

    fn peaks(&self) -> Peaks<'_> {
        Peaks::Kinked
    }

    fn guess_scale(&self, spread: f64, range: f64) -> f64 {
        // Ties may leave the quartiles no distance, so a share of the range is the floor.
        spread.max(0.01 * range)
    }

    fn add_rows_likelihood(&self, sample: &Sample, u: &[f64], v: &[f64], out: &mut [f64]) {
        location_scale::add_rows(distribution::Laplace, sample, u, v, out);
    }

    fn mixture_density(&self, nodes: &Nodes, y: &[f64], out: &mut [f64]) {
        location_scale::mixture_density(inlined!(|z: f64| 0.5 * exp(-z.abs())), nodes, y, out);
    }
}

impl Tails for Laplace {
    fn is_enough(&self, count: f64) -> bool {
        count >= 3.0
    }

    #[inline(always)]
    fn growth(&self, du: f64, _dv: f64) -> f64 {
        du
    }

    fn term_size(&self, du: f64, _dv: f64, dz: f64) -> f64 {
        du.exp() + dz.hypot(1.0)
    }
}

impl Shortcuts for Laplace {
    fn projection(&self) -> Option<&dyn Projection> {
        Some(self)
    }

    /// The predictive's median, and its mean distance from there. If the median lies beyond the
    /// window, only one exponential flank is seen, and the location matches its mass.
    fn project_within(&self, _: &Frame, nodes: &Nodes, window: Window) -> Option<Point> {
        let [u, v] = nodes.average(inlined!(|u, v| [u, v]));
        let (unit, mut shift) = (u.exp(), [0.0]);
        let closeness = |shift: &[f64], gradient: &mut [f64], curvature: &mut [f64]| {
            let [below, above, share, density] = partial_moments(nodes, v + unit * shift[0]);
            (gradient[0], curvature[0]) = (1.0 - 2.0 * share, 2.0 * density * unit);
            -(below + above) / unit
        };
        maximize(closeness, &mut shift, 1e-5).ok()?;
        let median = v + unit * shift[0];
        let pivot = median.clamp(window.low, window.high);
        let [below, above, ..] = partial_moments(nodes, pivot);
        let [under, _, low_share, _] =
            if window.low.is_finite() { partial_moments(nodes, window.low) } else { [0.0; 4] };
        let [_, over, high_share, _] = if window.high.is_finite() {
            partial_moments(nodes, window.high)
        } else {
            [0.0, 0.0, 1.0, 0.0]
        };
        let scale = ((below - under) + (above - over)) / (high_share - low_share);
        let location = match median {
            _ if median > window.high => pivot - scale * (2.0 * high_share).ln(),
            _ if median < window.low => pivot + scale * (2.0 * (1.0 - low_share)).ln(),
            _ => median,
        };
        Some((scale.ln(), location))
    }

    /// The middle of the medians, and the mean distance from there.
    fn quick_estimate(&self, sample: &Sample, method: Method, _: Integrator) -> Option<Point> {
        if method == Method::Mpd || !sample.censored.is_empty() {
            return None;
        }
        let rows = sample.exact.iter().map(|row| (row.value, row.weight));
        let reaching = |share: f64| weighted_rank(rows.clone(), share * sample.count);
        // From both sides, so that rounding does not decide between two rows.
        let median = f64::midpoint(reaching(0.5 - 1e-12)?, reaching(0.5 + 1e-12)?);
        let distance: f64 =
            sample.exact.iter().map(|row| row.weight * (row.value - median).abs()).sum();
        Some(((distance / (sample.count + f64::from(method == Method::Map))).ln(), median))
    }
}

impl Projection for Laplace {
    fn project(&self, frame: &Frame, nodes: &Nodes) -> Option<Point> {
        self.project_within(frame, nodes, Window::OPEN)
    }

    fn is_separable(&self) -> bool {
        true
    }
}

/// Under the predictive: E(y − Y)₊, E(Y − y)₊, P(Y ≤ y) and the density at `y`.
fn partial_moments(nodes: &Nodes, y: f64) -> [f64; 4] {
    nodes.average(inlined!(move |u, v| {
        let scale = exp(u);
        let tail = 0.5 * exp(-(y - v).abs() / scale);
        [
            (y - v).max(0.0) + scale * tail,
            (v - y).max(0.0) + scale * tail,
            if y < v { tail } else { 1.0 - tail },
            tail / scale,
        ]
    }))
}
