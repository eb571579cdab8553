//! Gauss–Hermite quadrature of a density that is nearly normal, with the rule moved to the
//! density's own moments (Naylor and Smith, 1982). It takes a tenth of the nodes that lines do. A
//! density that proves skewed gets a grid at those moments instead.

use std::sync::LazyLock;

use super::grid::{Placement, grid_nodes};
use super::{Nodes, Plane};
use crate::numeric::fused::exp;
use crate::numeric::integral::hermite_rule;
use crate::numeric::vector::{add_each, inlined, weighted_sums, widened};

/// The nodes along `u`, and in each slice, which fill one vector.
const OUTER: usize = 6;
const INNER: usize = 8;
const MOST_MOVES: usize = 4;
/// The most χ² divergence of the density from the rule's normal. A shift of a third of an sd has
/// it, and leaves an error of about 1e-5.
const MOST_DIVERGENCE: f64 = 0.12;
/// If the density is so many times the normal's at any node, it has a tail that the rule cuts off.
const MOST_RATIO: f64 = 20.0;
/// Below this variance of a point, the mean of a tilt lies within an sd of the density's own.
const NARROW: f64 = 0.25;
/// A rule that moves by less than so many sds, in its mean and its sds, has found the density.
const SETTLED: f64 = 0.5;

/// Without a spread and with one: each node's two standard scores, and its weight.
static RULES: LazyLock<[[Vec<f64>; 3]; 2]> = LazyLock::new(|| {
    [1, OUTER].map(|count| {
        let slice = |(a, outer)| {
            hermite_rule(INNER).into_iter().map(move |(b, inner)| (a, b, outer * inner))
        };
        let (a, b, weights) = hermite_rule(count).into_iter().flat_map(slice).collect();
        [a, b, weights]
    })
});

/// The nodes of a smooth density with one peak, unless it is too far from normal. If `tilted`, they
/// serve the mean of the plane's tilt too.
pub fn hermite_nodes(plane: &dyn Plane, tilted: bool) -> Option<Nodes> {
    let ([a, b, weights], (u, v)) = (&RULES[usize::from(plane.has_spread())], plane.start());
    let (sd, inner_sd) = plane.deviations(u, v);
    let mut place =
        Placement { u, v, sd: if plane.has_spread() { sd } else { 0.0 }, slope: 0.0, inner_sd };
    for _ in 0..MOST_MOVES {
        let Placement { u, v, sd, slope, inner_sd } = place;
        let us: Vec<f64> = a.iter().map(|a| u + sd * a).collect();
        let vs: Vec<f64> = a.iter().zip(b).map(|(a, b)| v + slope * a + inner_sd * b).collect();
        let mut ratios = vec![0.0; a.len()];
        plane.log_density(&us, &vs, &mut ratios);
        add_each(a, b, &mut ratios, inlined!(|a, b| 0.5 * (a * a + b * b)));
        let (top, mut masses) = (ratios.iter().copied().fold(f64::MIN, f64::max), weights.clone());
        widened!(for (ratio, mass) in ratios.iter_mut().zip(&mut masses) {
            *ratio = exp(*ratio - top);
            *mass *= *ratio;
        });
        let [squares] = weighted_sums(&ratios, &ratios, &masses, inlined!(|ratio, _| [ratio]));
        let mut nodes = Nodes::new(us, vs, masses);
        let total = nodes.log_mass.exp();
        let [du, dv, uu, uv, vv] = nodes.average(inlined!(move |at_u, at_v| {
            let (du, dv) = (at_u - u, at_v - v);
            [du, dv, du * du, du * dv, dv * dv]
        }));
        let [uu, uv, vv] = [uu - du * du, uv - du * dv, vv - dv * dv];
        let is_normal =
            squares < (1.0 + MOST_DIVERGENCE) * total * total && total * MOST_RATIO > 1.0;
        if is_normal && (!tilted || uu + vv < NARROW) {
            nodes.log_mass += top;
            return Some(nodes);
        }
        // Where the rule has missed the mass, its moments are far too narrow.
        (place.u, place.v, place.sd) = (u + du, v + dv, uu.sqrt().max(0.3 * sd));
        place.slope = if sd > 0.0 { uv / place.sd } else { 0.0 };
        place.inner_sd = (vv - place.slope.powi(2)).sqrt().max(0.3 * inner_sd);
        let outer = du.hypot(place.sd - sd) <= SETTLED * sd;
        if outer && dv.hypot(place.inner_sd - inner_sd) <= SETTLED * inner_sd.hypot(slope) {
            return grid_nodes(plane, place, tilted);
        }
    }
    None
}
