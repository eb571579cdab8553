use super::Method;
use super::integrated::{Frame, Model, Point, Sample, Window};
use super::location_scale::{self, located_methods};
use crate::distribution::{self, Distribution, Located, Range};
use crate::inference::{Domain, Nodes, Precision};
use crate::numeric::fused::exp;
use crate::numeric::newton::maximize;
use crate::numeric::order::weighted_rank;

pub struct Laplace;

/// Under the predictive: E(y − Y)₊, E(Y − y)₊, P(Y ≤ y) and the density at `y`.
fn partial_moments(nodes: &Nodes, y: f64) -> [f64; 4] {
    nodes.average(
        #[inline(always)]
        move |u, v| {
            let scale = exp(u);
            let tail = 0.5 * exp(-(y - v).abs() / scale);
            [
                (y - v).max(0.0) + scale * tail,
                (v - y).max(0.0) + scale * tail,
                if y < v { tail } else { 1.0 - tail },
                tail / scale,
            ]
        },
    )
}

impl Model for Laplace {
    type Latent = Located<distribution::Laplace>;

    const SMOOTH: bool = false;
    const SEPARABLE: bool = true;

    located_methods!();

    fn latent(&self, _: &Frame, u: f64, v: f64, _size: f64) -> Self::Latent {
        Located::new(distribution::Laplace, v, u.exp())
    }

    fn member(&self, params: &[f64], _size: f64) -> Option<Box<dyn Distribution>> {
        Some(Box::new(Located::new(distribution::Laplace, params[0], params[1])))
    }

    #[inline(always)]
    fn growth(&self, du: f64, _dv: f64) -> f64 {
        du
    }

    fn burden(&self, du: f64, _dv: f64, dz: f64) -> f64 {
        du.exp() + dz.hypot(1.0)
    }

    fn start(&self, spread: f64, range: f64) -> f64 {
        spread.max(0.01 * range).ln()
    }

    fn add_rows_likelihood(&self, sample: &Sample, u: &[f64], v: &[f64], out: &mut [f64]) {
        location_scale::add_rows(distribution::Laplace, sample, u, v, out);
    }

    fn mixture_density(&self, _: &Frame, nodes: &Nodes, y: &[f64], out: &mut [f64]) {
        location_scale::mixture_density(
            #[inline(always)]
            |z: f64| 0.5 * exp(-z.abs()),
            nodes,
            y,
            out,
        );
    }

    /// The predictive's median, and its mean distance from there. If the median lies beyond the
    /// window, only one exponential flank is seen, and the location matches its mass.
    fn project_within(&self, _: &Frame, nodes: &Nodes, window: Window) -> Option<Point> {
        let [u, v] = nodes.average(
            #[inline(always)]
            |u, v| [u, v],
        );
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
    fn quick_estimate(&self, sample: &Sample, method: Method) -> Option<Point> {
        if method == Method::Mpd || !sample.censored.is_empty() {
            return None;
        }
        let rows = sample.exact.iter().map(|row| (row.value, row.weight));
        let reaching = |share: f64| weighted_rank(rows.clone(), share * sample.count);
        let median = f64::midpoint(reaching(0.5 - 1e-12)?, reaching(0.5 + 1e-12)?);
        let distance: f64 =
            sample.exact.iter().map(|row| row.weight * (row.value - median).abs()).sum();
        Some(((distance / (sample.count + f64::from(method == Method::Map))).ln(), median))
    }

    /// At the kinks, the trapezoid rule's error is only the square of the step.
    fn inner_precision(&self, usual: Precision) -> Precision {
        Precision { step: usual.step / 8.0, mismatch: usual.mismatch.max(0.025), ..usual }
    }
}
