//! The peak of a density over one or two parameters, from its values alone.

use super::{Centre, Plane};
use crate::numeric::newton::maximize;
use crate::numeric::root::Bracket;

/// The step of the differences, in units in which one observation changes the density by about 1.
const STEP: f64 = 1e-4;

/// The rounding error of a second difference, as a share of the density's size.
const NOISE: f64 = 4.0 * f64::EPSILON / (STEP * STEP);

#[derive(Clone, Copy)]
pub struct Peak {
    pub u: f64,
    pub v: f64,
    pub height: f64,
    /// Minus the second derivatives: in `u` twice, across, and in `v` twice.
    pub curvature: [f64; 3],
}

impl Peak {
    /// Along `u`, and along `v` in a slice. Without a spread, the first means nothing.
    pub fn centres(&self) -> [Centre; 2] {
        let [uu, uv, vv] = self.curvature;
        [(self.u, uu - uv * uv / vv), (self.v, vv)]
            .map(|(at, bend)| Centre { at, unit: bend.sqrt().recip() })
    }

    /// By Laplace's approximation, up to a constant.
    pub fn log_mass(&self) -> f64 {
        self.height + self.centres().iter().map(|centre| centre.unit.ln()).sum::<f64>()
    }

    fn is_near(&self, other: &Self) -> bool {
        let mut pairs = self.centres().into_iter().zip(other.centres());
        pairs.all(|(own, other)| (own.at - other.at).abs() < own.unit)
    }

    /// A point that stands in for a peak, such as one at a kink, where Newton's method fails.
    pub fn guessed(plane: &dyn Plane, (u, v): (f64, f64)) -> Self {
        let ((outer, inner), mut heights) = (plane.deviations(u, v), [0.0; 8]);
        plane.log_density(&[u; 8], &[v; 8], &mut heights);
        Self { u, v, height: heights[0], curvature: [outer.powi(-2), 0.0, inner.powi(-2)] }
    }
}

/// The different peaks that are reached from these starts, in a plane with a spread.
pub fn find_peaks(plane: &dyn Plane, starts: &[(f64, f64)]) -> Vec<Peak> {
    let mut peaks: Vec<Peak> = Vec::new();
    for &start in starts {
        let peak = climb(plane, start, 1e-3).unwrap_or_else(|| Peak::guessed(plane, start));
        if peak.log_mass().is_finite() && !peaks.iter().any(|known| known.is_near(&peak)) {
            peaks.push(peak);
        }
    }
    peaks
}

pub fn find_peak(plane: &dyn Plane, tolerance: f64) -> Option<Peak> {
    let (u, v) = plane.start();
    // With a spread, the start already is the best of several peaks.
    let others = if plane.has_spread() { &[] } else { plane.landmarks() };
    let peaks = others.iter().chain([&v]).filter_map(|&v| climb(plane, (u, v), tolerance));
    peaks.max_by(|a, b| a.height.total_cmp(&b.height))
}

/// The highest point, to the precision of an estimate.
pub fn find_mode(plane: &dyn Plane, is_smooth: bool) -> Option<(f64, f64)> {
    match is_smooth {
        true => find_peak(plane, 1e-6).map(|peak| (peak.u, peak.v)),
        false => find_rough_peak(plane),
    }
}

/// Newton's method on central differences. One stencil is one vector.
fn climb(plane: &dyn Plane, (u0, v0): (f64, f64), tolerance: f64) -> Option<Peak> {
    let size = 1 + usize::from(plane.has_spread());
    let (unit, count) = (plane.width(u0, v0), plane.count() + 1.0);
    let mut peak = Peak { u: u0, v: v0, height: f64::NAN, curvature: [f64::NAN; 3] };
    let mut last = (u0, v0);
    let place = |point: &[f64]| (u0 + point.get(1).unwrap_or(&0.0), v0 + unit * point[0]);
    let objective = |point: &[f64], gradient: &mut [f64], curvature: &mut [f64]| {
        let (u, v) = place(point);
        last = (u, v);
        let (du, dv) = (STEP, STEP * plane.width(u, v));
        let (us, vs) = ([0, 1, -1, 0, 0, 1, -1, 0], [0, 0, 0, 1, -1, 1, -1, 0]);
        let mut f = [0.0; 8];
        plane.log_density(
            &us.map(|i| u + f64::from(i) * du),
            &vs.map(|i| v + f64::from(i) * dv),
            &mut f,
        );
        let [uu, vv, both] = [1, 3, 5].map(|i| (f[0] - f[i]) + (f[0] - f[i + 1]));
        let [uu, uv, vv] = [uu / (du * du), (both - uu - vv) / (2.0 * du * dv), vv / dv / dv];
        (peak.height, peak.curvature) = (f[0], [uu, uv, vv]);
        let slopes = [unit * (f[3] - f[4]) / (2.0 * dv), (f[1] - f[2]) / (2.0 * du)];
        gradient.copy_from_slice(&slopes.map(|slope| slope / count)[..size]);
        curvature.copy_from_slice(
            &[unit * vv * unit, unit * uv, unit * uv, uu].map(|bend| bend / count)[..size * size],
        );
        f[0] / count
    };
    let mut point = [0.0; 2];
    maximize(objective, &mut point[..size], tolerance).ok()?;
    (peak.u, peak.v) = place(&point[..size]);
    // The solver's last step was not evaluated; it gains what the parabola says.
    let ([uu, uv, vv], du, dv) = (peak.curvature, peak.u - last.0, peak.v - last.1);
    peak.height += 0.5 * (uu * du * du + vv * dv * dv) + uv * du * dv;
    // On a plateau, rounding can pass for a peak.
    let is_flat = size == 2 && uu - uv * uv / vv < NOISE * peak.height.abs();
    (!is_flat).then_some(peak)
}

/// For a density with kinks along `v`: bisection on its slopes. Of a flat top, it takes the middle.
fn find_rough_peak(plane: &dyn Plane) -> Option<(f64, f64)> {
    let (u0, v0) = plane.start();
    let slope = |u: f64, v: f64, du: f64, dv: f64| {
        let (sides, mut f) = ([1.0, -1.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0], [0.0; 8]);
        plane.log_density(
            &sides.map(|side| u + side * du),
            &sides.map(|side| v + side * dv),
            &mut f,
        );
        f[0] - f[1]
    };
    let best_v = |u: f64| {
        // A difference below `flat` is the rounding of the rows' terms.
        let (width, flat) = (plane.width(u, v0), 1e-13 * (plane.count() + 1.0));
        let edge = |level: f64| bisect(|v| slope(u, v, 0.0, 1e-8 * width) > level, v0, width);
        Some(0.5 * (edge(flat)? + edge(-flat)?))
    };
    let rises = |u: f64| best_v(u).is_some_and(|v| slope(u, v, STEP, 0.0) > 0.0);
    let u = if plane.has_spread() { bisect(rises, u0, 1.0)? } else { u0 };
    Some((u, best_v(u)?))
}

/// Where `rises` turns from true to false, to 1e-11 of `unit`.
pub(super) fn bisect(rises: impl Fn(f64) -> bool, start: f64, unit: f64) -> Option<f64> {
    Some(Bracket::around(start, unit, &rises)?.halve(1e-11 * unit, rises).middle())
}
