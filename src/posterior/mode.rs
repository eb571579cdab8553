//! The peak of a density over one or two parameters, from its values alone.

use super::Plane;
use crate::numeric::newton::maximize;

/// The step of the differences, in units in which one observation changes the density by about 1.
const STEP: f64 = 1e-4;

pub struct Peak {
    pub u: f64,
    pub v: f64,
    pub height: f64,
    /// Minus the second derivatives: in `u` twice, across, and in `v` twice.
    pub curvature: [f64; 3],
}

/// Newton's method on central differences. One stencil is one vector.
pub fn find_peak(plane: &impl Plane, tolerance: f64) -> Option<Peak> {
    let ((u0, v0), size) = (plane.start(), 1 + usize::from(plane.has_spread()));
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
    Some(peak)
}

/// For a density with kinks along `v`: bisection on its slopes. Of a flat top, it takes the middle.
pub fn find_rough_peak(plane: &impl Plane) -> Option<(f64, f64)> {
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
        let (width, flat) = (plane.width(u, v0), 1e-13 * (plane.count() + 1.0));
        let edge = |level: f64| bisect(|v| slope(u, v, 0.0, 1e-8 * width) > level, v0, width);
        Some(0.5 * (edge(flat)? + edge(-flat)?))
    };
    let u = bisect(|u| best_v(u).is_some_and(|v| slope(u, v, STEP, 0.0) > 0.0), u0, 1.0)?;
    Some((u, best_v(u)?))
}

/// Where `rises` turns from true to false, to 1e-11 of `unit`.
fn bisect(rises: impl Fn(f64) -> bool, start: f64, unit: f64) -> Option<f64> {
    let strides = || (0..40).map(|doubling| unit * 2f64.powi(doubling));
    let mut low = strides().map(|stride| start - stride).find(|&at| rises(at))?;
    let mut high = strides().map(|stride| start + stride).find(|&at| !rises(at))?;
    for _ in 0..((high - low) / unit * 1e11).log2() as usize {
        let middle = 0.5 * (low + high);
        *(if rises(middle) { &mut low } else { &mut high }) = middle;
    }
    Some(0.5 * (low + high))
}
