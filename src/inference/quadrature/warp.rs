//! Where the nodes of a line lie: close together at a centre, and ever further apart away from it.

use std::cell::Cell;

use crate::numeric::fused;
use crate::numeric::root::{Bracket, Probe};
use crate::numeric::vector::widened;

/// A place where a density peaks, and about its standard deviation there.
#[derive(Clone, Copy, Debug)]
pub struct Centre {
    pub at: f64,
    pub unit: f64,
}

/// Maps equally spaced positions to nodes. The position of x is the sum, over the centres, of
/// bend·asinh((x − at)/(unit·bend)). That is analytic, so the trapezoid rule keeps its speed.
#[derive(Clone, Debug)]
pub struct Warp {
    pub centre: Centre,
    others: Vec<Centre>,
    bend: f64,
}

impl Warp {
    pub fn new(centre: Centre, others: &[Centre], bend: f64) -> Self {
        Self { centre, others: others.to_vec(), bend }
    }

    pub fn centres(&self) -> impl Iterator<Item = Centre> + Clone {
        std::iter::once(self.centre).chain(self.others.iter().copied())
    }

    /// The node, and its derivative in the first centre's units.
    pub fn at(&self, position: f64) -> (f64, f64) {
        match self.others.is_empty() {
            true => stretch(self.centre, self.bend, (position / self.bend).exp()),
            false => self.search(position, self.centre.at),
        }
    }

    /// Writes the nodes at equally spaced positions, and their derivatives.
    pub fn place(&self, first: f64, step: f64, nodes: &mut [f64], slopes: &mut [f64]) {
        let (centre, bend) = (self.centre, self.bend);
        if self.others.is_empty() {
            return widened!(place(centre, bend, first / bend, step / bend, nodes, slopes));
        }
        let mut last = centre.at;
        for (index, (node, slope)) in (0..).zip(nodes.iter_mut().zip(slopes)) {
            (*node, *slope) = self.search(first + f64::from(index) * step, last);
            last = *node;
        }
    }

    /// The position of a node, and its derivative.
    pub fn position(&self, x: f64) -> (f64, f64) {
        self.centres().fold((0.0, 0.0), |(position, slope), Centre { at, unit }| {
            let z = (x - at) / (unit * self.bend);
            (position + self.bend * z.asinh(), slope + 1.0 / (unit * z.hypot(1.0)))
        })
    }

    /// Inverts `position` by Newton's method inside a shrinking bracket. Each step is taken along
    /// the nearest centre's own term, in which the position is nearly linear.
    fn search(&self, position: f64, start: f64) -> (f64, f64) {
        let (mut node, mut slope) = (start, f64::NAN);
        let near = Cell::new(self.centre);
        let scale = || near.get().unit * self.bend;
        let own = |x: f64| ((x - near.get().at) / scale()).asinh();
        let back = |own: f64| near.get().at + scale() * own.sinh();
        let newton = |x: f64| {
            let reached;
            (node, (reached, slope)) = (x, self.position(x));
            let excess = reached - position;
            if excess.abs() < 1e-9 {
                return Probe::Root(x);
            }
            let distance = |centre: &Centre| (x - centre.at).hypot(centre.unit * self.bend);
            let nearest = self.centres().min_by(|a, b| distance(a).total_cmp(&distance(b)));
            near.set(nearest.unwrap_or(self.centre));
            // A step multiplies the distance by e⁸ at most.
            let step = (-excess / (slope * distance(&near.get()))).clamp(-8.0, 8.0);
            Probe::Miss { excess, next: back(own(x) + step) }
        };
        // Where rounding keeps the position from being met, the last node tried is next to it.
        let _ = Bracket { low: f64::MIN, high: f64::MAX }
            .search(start, newton, |ends| back(own(ends.low).midpoint(own(ends.high))));
        (node, 1.0 / (slope * self.centre.unit))
    }
}

/// The node at which e^(position/bend) is `rise`, and its derivative.
#[inline(always)]
fn stretch(centre: Centre, bend: f64, rise: f64) -> (f64, f64) {
    let fall = 1.0 / rise;
    (centre.at + 0.5 * centre.unit * bend * (rise - fall), 0.5 * (rise + fall))
}

#[inline(always)]
fn place(centre: Centre, bend: f64, first: f64, step: f64, nodes: &mut [f64], slopes: &mut [f64]) {
    for (index, (node, slope)) in (0..).zip(nodes.iter_mut().zip(slopes)) {
        (*node, *slope) = stretch(centre, bend, fused::exp(first + f64::from(index) * step));
    }
}

/// The centres, less those that an earlier one is near enough to serve.
pub fn thinned(centres: impl IntoIterator<Item = Centre>) -> Vec<Centre> {
    let mut kept: Vec<Centre> = Vec::new();
    for Centre { at, unit } in centres {
        if kept.iter().all(|other| (other.at - at).hypot(other.unit) > 3.0 * unit) {
            kept.push(Centre { at, unit });
        }
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nodes_lie_at_their_positions_among_several_centres() {
        let others = [Centre { at: 5.0, unit: 1e-3 }, Centre { at: -1e4, unit: 2.0 }];
        let warp = Warp::new(Centre { at: 0.0, unit: 0.1 }, &others, 1.5);
        for position in (-100..100).map(f64::from) {
            assert!((warp.position(warp.at(position).0).0 - position).abs() < 1e-8, "{position}");
        }
    }
}
