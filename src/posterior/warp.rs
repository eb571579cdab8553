//! Where the nodes of a line lie: close together at a centre, and ever further apart away from it.

use crate::numeric::fused;
use crate::numeric::vector::widened;

/// Newton's steps that a node may take, where about five will do. With the bisections among them,
/// these exhaust the digits of a float.
const MOST_STEPS: usize = 100;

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
    fn search(&self, position: f64, mut x: f64) -> (f64, f64) {
        let (mut low, mut high, mut slope) = (f64::MIN, f64::MAX, f64::NAN);
        for _ in 0..MOST_STEPS {
            let reached;
            (reached, slope) = self.position(x);
            if (position - reached).abs() < 1e-9 {
                break;
            }
            *(if reached < position { &mut low } else { &mut high }) = x;
            let distance = |centre: &Centre| (x - centre.at).hypot(centre.unit * self.bend);
            let near = self.centres().min_by(|a, b| distance(a).total_cmp(&distance(b)));
            let near = near.unwrap_or(self.centre);
            let scale = near.unit * self.bend;
            let own = |x: f64| ((x - near.at) / scale).asinh();
            let step = ((position - reached) / (slope * distance(&near))).clamp(-8.0, 8.0);
            let inside =
                |own: f64| Some(near.at + scale * own.sinh()).filter(|&x| low < x && x < high);
            let Some(next) = inside(own(x) + step).or_else(|| inside(own(low).midpoint(own(high))))
            else {
                break;
            };
            x = next;
        }
        (x, 1.0 / (slope * self.centre.unit))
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
