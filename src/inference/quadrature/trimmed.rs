//! Quadrature over the region in which a location and scale's log density is near its peak.
//!
//! In the coordinates (1/scale, location/scale) a log-concave likelihood makes that region
//! convex, so rays from the peak meet its edge once, and the edge is a smooth function of angle.

use std::f64::consts::TAU;

use super::mode::{Peak, bisect, find_peak};
use super::{Nodes, Plane, heights};
use crate::numeric::elementary::cos_turns;
use crate::numeric::fused::{exp, ln};
use crate::numeric::integral::gauss_legendre;
use crate::numeric::root::Bracket;
use crate::numeric::vector::widened;

/// Half the 99% point of χ² with two degrees of freedom, which is ln 100.
const DROP: f64 = 2.0 * std::f64::consts::LN_10;

/// The same with one degree of freedom: 2.5758²/2.
const LINE_DROP: f64 = 3.317_448_300_510_606;

/// Nodes over the region of a plane without a spread, which is an interval.
pub fn trimmed_line(plane: &dyn Plane) -> Option<Nodes> {
    let peak = find_peak(plane, 1e-4)?;
    let at = |v: &[f64]| heights(plane, peak.u, v.iter().copied(), false);
    let is_inside = |v: f64| at(&[v])[0] > peak.height - LINE_DROP;
    let unit = peak.curvature[2].sqrt().recip();
    let low = bisect(|v| v < peak.v && !is_inside(v), peak.v, unit)?;
    let high = bisect(|v| v < peak.v || is_inside(v), peak.v, unit)?;
    let rule = gauss_legendre(32);
    let v: Vec<f64> = rule.iter().map(|(share, _)| low + share * (high - low)).collect();
    let weigh = |(log, (_, weight)): (f64, &(f64, f64))| weight * (log - peak.height).exp();
    let weights = at(&v).into_iter().zip(rule).map(weigh).collect();
    Some(Nodes::new(vec![peak.u; v.len()], v, weights))
}

/// The rays from a peak to the edge of its region.
pub struct Region<'a> {
    plane: &'a dyn Plane,
    peak: Peak,
    /// The lower triangle that takes a whitened point to the two coordinates.
    factor: [f64; 3],
}

impl<'a> Region<'a> {
    pub fn new(plane: &'a dyn Plane) -> Option<Self> {
        let peak = find_peak(plane, 1e-2)?;
        let ([uu, uv, vv], scale) = (peak.curvature, peak.u.exp());
        let (across, along) = (-uv * scale, vv * scale * scale);
        let first = (uu - across * across / along).sqrt().recip();
        Some(Self { plane, peak, factor: [first, -first * across / along, along.sqrt().recip()] })
    }

    /// `rays` is a multiple of eight, and ray `i` has the nodes `i`, `i + rays`, and so on.
    /// There are none if the region is unbounded.
    pub fn nodes(&self, rays: usize, depth: usize) -> Option<Nodes> {
        let [first, shear, second] = self.factor;
        let (mut across, mut along) = (vec![0.0; rays], vec![0.0; rays]);
        widened!(for (ray, (across, along)) in across.iter_mut().zip(&mut along).enumerate() {
            let turns = f64::from(ray as i32) / rays as f64;
            let (cos, sin) = (cos_turns(turns), cos_turns(turns - 0.25));
            (*across, *along) = (first * cos, shear * cos + second * sin);
        });
        let edges = self.edges(&across, &along)?;
        let rule = gauss_legendre(depth);
        let mut radii = edges.repeat(depth);
        for (ring, (share, _)) in radii.chunks_mut(rays).zip(rule) {
            ring.iter_mut().for_each(|radius| *radius *= share);
        }
        let (u, v, mut weights) =
            self.evaluate(&across.repeat(depth), &along.repeat(depth), &radii);
        let (height, centre) = (self.peak.height, self.peak.u);
        // The area element is r·dr·dθ, and du·dv is scale² times the coordinates' own.
        widened!(for ((weight, u), radius) in weights.iter_mut().zip(&u).zip(&radii) {
            *weight = radius * exp(*weight - height + 2.0 * (u - centre));
        });
        let unit = TAU / rays as f64 * first * second;
        for (ring, &(_, share)) in weights.chunks_mut(rays).zip(rule) {
            ring.iter_mut().zip(&edges).for_each(|(weight, edge)| *weight *= unit * share * edge);
        }
        Some(Nodes::new(u, v, weights))
    }

    /// How far each ray goes, all in lockstep. The signed root of the drop is nearly linear
    /// along it, so secant steps converge at once, and a bracket catches those that do not.
    fn edges(&self, across: &[f64], along: &[f64]) -> Option<Vec<f64>> {
        let target = (2.0 * DROP).sqrt();
        let reach = |across: f64| if across < 0.0 { -1.0 / across } else { f64::INFINITY };
        let mut brackets: Vec<Bracket> =
            across.iter().map(|&across| Bracket { low: 0.0, high: reach(across) }).collect();
        let first =
            |far: f64| if far.is_finite() { far * (1.0 - (-target / far).exp()) } else { target };
        let mut radii: Vec<f64> = brackets.iter().map(|ends| first(ends.high)).collect();
        let mut previous = vec![(0.0, 0.0); radii.len()];
        let height = self.peak.height;
        for round in 0..80 {
            let logs = self.evaluate(across, along, &radii).2;
            let mut settled = true;
            for (((radius, log), ends), last) in
                radii.iter_mut().zip(logs).zip(&mut brackets).zip(&mut previous)
            {
                let root = if log.is_nan() {
                    f64::INFINITY
                } else {
                    (2.0 * (height - log)).max(0.0).sqrt()
                };
                if (root - target).abs() < 1e-7 {
                    continue;
                }
                ends.narrow(*radius, root < target);
                let secant = *radius + (target - root) * (*radius - last.0) / (root - last.1);
                // An unbounded ray grows at most eightfold. After eight rounds, every other step
                // bisects.
                let inside = ends.contains(secant)
                    && secant < 8.0 * *radius
                    && (round < 8 || round % 2 == 0);
                // From this near, the secant step that follows is good enough without a check.
                settled &= inside && (root - target).abs() < 2e-2;
                *last = (*radius, root);
                *radius = if inside { secant } else { ends.middle().min(8.0 * *radius) };
            }
            if settled {
                return Some(radii);
            }
        }
        None
    }

    fn evaluate(
        &self,
        across: &[f64],
        along: &[f64],
        radii: &[f64],
    ) -> (Vec<f64>, Vec<f64>, Vec<f64>) {
        let [mut u, mut v, mut logs] = [(); 3].map(|()| vec![0.0; radii.len()]);
        widened!(place((self.peak.u, self.peak.v), across, along, radii, &mut u, &mut v));
        self.plane.log_density(&u, &v, &mut logs);
        (u, v, logs)
    }
}

#[inline(always)]
fn place(
    peak: (f64, f64),
    across: &[f64],
    along: &[f64],
    radii: &[f64],
    u: &mut [f64],
    v: &mut [f64],
) {
    let scale = exp(peak.0);
    for (((u, v), radius), (across, along)) in
        u.iter_mut().zip(v).zip(radii).zip(across.iter().zip(along))
    {
        let precision = 1.0 + radius * across;
        (*u, *v) = (peak.0 - ln(precision), peak.1 + scale * radius * along / precision);
    }
}
