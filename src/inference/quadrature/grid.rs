//! The trapezoid rule on one grid, for a density whose moments are roughly known. It has the error
//! of lines within a line, and saves their search.

use super::{Nodes, Plane};
use crate::numeric::fused::exp;
use crate::numeric::vector::widened;

/// The nodes along each axis, and their step in sds. The second grid is tried if the first fails.
const GRIDS: [(usize, f64); 2] = [(16, 0.72), (24, 0.55)];
/// After so many sds, the steps start to grow.
const BEND: f64 = 3.5;
/// The most that every other node alone may err by. The error of all is about its square or less.
const MISMATCH: f64 = 0.03;
/// The most mass on the outermost nodes. About a tenth of that lies beyond.
const RIM: f64 = 1e-4;
/// The square of the longest step at a slice's peak, in that slice's own sds.
const SHARPEST: f64 = 9.0;

/// A normal distribution: the mean, the sd of `u`, and the slope and the sd of `v` given the
/// standard score of `u`.
#[derive(Clone, Copy)]
pub struct Placement {
    pub u: f64,
    pub v: f64,
    pub sd: f64,
    pub slope: f64,
    pub inner_sd: f64,
}

/// There are none if the grids are too coarse or too short, for the density or for its tilt.
pub fn grid_nodes(plane: &dyn Plane, place: Placement, tilted: bool) -> Option<Nodes> {
    GRIDS.iter().find_map(|&(count, step)| try_grid(plane, place, tilted, count, step))
}

/// Whether a slice's nodes resolve its peak. One that they miss would seem to have no mass.
fn has_peak(logs: &[f64]) -> bool {
    let is_peak = |&[a, b, c]: &[f64; 3]| b >= a && b >= c && a + c - 2.0 * b > -SHARPEST;
    logs.array_windows().any(is_peak)
}

fn try_grid(
    plane: &dyn Plane,
    place: Placement,
    tilted: bool,
    count: usize,
    step: f64,
) -> Option<Nodes> {
    // Each node's standard score, and the length that it stands for.
    let axis: Vec<(f64, f64)> = (0..count)
        .map(|at| {
            let z = (at as f64 - 0.5 * (count - 1) as f64) * step;
            let growth = (z / BEND).powi(2);
            (z * (1.0 + growth / 6.0), step * (1.0 + growth / 2.0))
        })
        .collect();
    let slices = if plane.has_spread() { &axis[..] } else { &[(0.0, 1.0)] };
    let [mut u, mut v, mut masses] =
        std::array::from_fn(|_| Vec::with_capacity(count * slices.len()));
    let typical = plane.deviations(place.u, place.v).1;
    for &(a, length) in slices {
        let (own, centre) = (place.u + place.sd * a, place.v + place.slope * a);
        let sd = place.inner_sd * plane.deviations(own, place.v).1 / typical;
        u.resize(u.len() + count, own);
        v.extend(axis.iter().map(|(b, _)| centre + sd * b));
        masses.extend(axis.iter().map(|(_, inner)| length * sd * inner));
    }
    let mut logs = vec![0.0; u.len()];
    plane.log_density(&u, &v, &mut logs);
    logs.chunks(count).all(has_peak).then_some(())?;
    let top = logs.iter().copied().fold(f64::MIN, f64::max);
    widened!(for (mass, log) in masses.iter_mut().zip(&logs) {
        *mass *= exp(log - top);
    });
    let is_covered = |masses: &[f64]| {
        let (mut total, mut rim, mut across, mut along) = (0.0, 0.0, 0.0, 0.0);
        for (at, slice) in masses.chunks(count).enumerate() {
            let [even, odd] = slice
                .as_chunks::<2>()
                .0
                .iter()
                .fold([0.0; 2], |sums, pair| [sums[0] + pair[0], sums[1] + pair[1]]);
            let is_outermost = slices.len() > 1 && (at == 0 || at == count - 1);
            total += even + odd;
            rim += if is_outermost { even + odd } else { slice[0] + slice[count - 1] };
            across += if at % 2 == 0 { even + odd } else { -even - odd };
            along += (even - odd).abs();
        }
        rim < RIM * total
            && along < MISMATCH * total
            && (slices.len() == 1 || across.abs() < MISMATCH * total)
    };
    is_covered(&masses).then_some(())?;
    if tilted {
        logs.fill(0.0);
        plane.add_tilt(&u, &v, &mut logs);
        widened!(for (log, mass) in logs.iter_mut().zip(&masses) {
            *log = mass * exp(*log);
        });
        is_covered(&logs).then_some(())?;
    }
    let mut nodes = Nodes::new(u, v, masses);
    nodes.log_mass += top;
    Some(nodes)
}
