//! Quadrature over one or two parameters, as lines within a line.

use super::line::{FIRST_STEP, Line, Precision};
use super::{Centre, Peak, thinned};
use crate::numeric::elementary::{exp, exp_gap, logistic};
use crate::numeric::vector::{inlined, weighted_sums, widened};

/// The spread may be e^±250 times its start.
const OUTER_REACH: f64 = 250.0;
/// Beyond this ln E[e^tilt], the tilted density has left the posterior's bulk.
const STEEP_LIFT: f64 = 7.0;
/// A line finds the peaks within so many of their units of its centre by itself.
const SIGHT: f64 = 6.0;
/// A landmark may lie this many nats below the peak that it marks.
const OFF_PEAK: f64 = 3.0;
/// A light slice may stop this many nats below its own peak, and no sooner.
const LEAST_DEPTH: f64 = 5.0;
/// A slice with less than this share of the mass leaves no mark on a mixture of the members.
const NEGLIGIBLE: f64 = 1e-5;

/// A posterior over the logarithm `u` of a spread, and a location `v` in the spread's units.
pub trait Plane {
    /// Writes the log density at each point. There are whole vectors of eight.
    fn log_density(&self, u: &[f64], v: &[f64], out: &mut [f64]);

    /// A point near the mass.
    fn start(&self) -> (f64, f64);

    /// About how many observations the density is worth.
    fn count(&self) -> f64;

    /// Guesses at the sd of `u`, and at that of `v` in a slice.
    fn deviations(&self, u: f64, v: f64) -> (f64, f64) {
        (0.8 / (self.count() + 1.0).sqrt(), self.width(u, v) / self.count().max(0.3).sqrt())
    }

    /// How far `v` must move to change the distribution of one observation.
    fn width(&self, u: f64, v: f64) -> f64;

    /// Without a spread, `u` stays at its start.
    fn has_spread(&self) -> bool;

    /// Adds, at each point, a smooth bound on the logarithm of what will be averaged. The nodes
    /// then reach as far as that average needs, and there are none if it is infinite.
    fn add_tilt(&self, _u: &[f64], _v: &[f64], _out: &mut [f64]) {}

    /// The peaks, if there are several that matter.
    fn peaks(&self) -> &[Peak] {
        &[]
    }

    /// The values of `v` near which a slice may peak, if it can do so more than once.
    fn landmarks(&self) -> &[f64] {
        &[]
    }

    /// What the density's shape in `v` asks beyond the usual.
    fn inner_precision(&self, usual: Precision) -> Precision {
        usual
    }
}

type LogDensity<'a> = dyn Fn(&[f64], &[f64], &mut [f64]) + 'a;

/// One slice of a density, as a plane without a spread.
pub struct Section<'a> {
    pub log_density: &'a LogDensity<'a>,
    pub width: &'a dyn Fn(f64, f64) -> f64,
    pub start: (f64, f64),
    pub count: f64,
    pub landmarks: &'a [f64],
}

impl Plane for Section<'_> {
    fn log_density(&self, u: &[f64], v: &[f64], out: &mut [f64]) {
        out.fill(0.0);
        (self.log_density)(u, v, out);
    }

    fn start(&self) -> (f64, f64) {
        self.start
    }

    fn count(&self) -> f64 {
        self.count
    }

    fn width(&self, u: f64, v: f64) -> f64 {
        (self.width)(u, v)
    }

    fn has_spread(&self) -> bool {
        false
    }

    fn landmarks(&self) -> &[f64] {
        self.landmarks
    }
}

/// Weighted points that stand for a posterior.
#[derive(Clone, Default)]
pub struct Nodes {
    pub u: Vec<f64>,
    pub v: Vec<f64>,
    /// They sum to one.
    pub weights: Vec<f64>,
    /// Each weight is also `tilted·e^−tilt`, a form that does not underflow.
    pub tilted: Vec<f64>,
    pub tilts: Vec<f64>,
    /// The distance to the next node in `v`.
    pub gaps: Vec<f64>,
    /// Where a mixture of the members may have narrow peaks, unless it is sure to be simple.
    pub centres: Vec<Centre>,
    /// The logarithm of the density's integral.
    pub log_mass: f64,
}

impl Nodes {
    /// From points whose weights need not sum to one.
    pub fn new(u: Vec<f64>, v: Vec<f64>, mut weights: Vec<f64>) -> Self {
        let (total, zeros): (f64, _) = (weights.iter().sum(), vec![0.0; u.len()]);
        weights.iter_mut().for_each(|weight| *weight *= total.recip());
        Self {
            u,
            v,
            tilted: weights.clone(),
            weights,
            tilts: zeros.clone(),
            gaps: zeros,
            centres: Vec::new(),
            log_mass: total.ln(),
        }
    }

    /// Every other slice, and in each every other node, if members of this `width` then still
    /// overlap. The trapezoid rule's error grows to about a percent.
    #[must_use]
    pub fn halved(self, width: impl Fn(f64, f64) -> f64) -> Self {
        let (mut kept, mut start) = (Vec::new(), 0);
        for (index, slice) in self.u.chunk_by(|a, b| a == b).enumerate() {
            let middle = start + slice.len() / 2;
            let step = 1 + usize::from(self.gaps[middle] < 0.7 * width(slice[0], self.v[middle]));
            let own = (start..start + slice.len()).step_by(step).map(|at| (at, step as f64));
            kept.extend(own.filter(|_| index % 2 == 0));
            start += slice.len();
        }
        let pick = |values: &[f64]| kept.iter().map(|&(at, _)| values[at]).collect();
        let weights = kept.iter().map(|&(at, step)| step * self.weights[at]).collect();
        Self { gaps: pick(&self.gaps), ..Self::new(pick(&self.u), pick(&self.v), weights) }
    }

    /// Sets the weights from their tilted form, and returns the sum by which both were divided.
    fn weigh(&mut self) -> f64 {
        self.weights = self.tilted.clone();
        widened!(for (weight, tilt) in self.weights.iter_mut().zip(&self.tilts) {
            *weight *= exp(-tilt);
        });
        let total: f64 = self.weights.iter().sum();
        self.weights.iter_mut().chain(&mut self.tilted).for_each(|weight| *weight *= total.recip());
        total
    }

    /// The posterior means of some functions.
    #[inline(always)]
    pub fn average<const K: usize>(&self, functions: impl Fn(f64, f64) -> [f64; K]) -> [f64; K] {
        weighted_sums(&self.u, &self.v, &self.weights, functions)
    }

    /// E[v], and how far ln E[eᵛ] lies above it. That mass may lie where the weights underflow.
    pub fn mean_and_excess(&self) -> (f64, f64) {
        let [mean] = self.average(inlined!(|_, v| [v]));
        // Beyond 30 nats the factor moves into the exponent, where the tilt cancels it.
        let [excess] = weighted_sums(
            &self.v,
            &self.tilts,
            &self.tilted,
            inlined!(move |v, tilt| {
                let far = (v - mean - 30.0).max(0.0);
                [exp_gap(v - mean - far) * exp(far - tilt)]
            }),
        );
        (mean, excess.ln_1p())
    }
}

/// The density along `v` at one `u`.
pub struct Slice {
    pub u: f64,
    pub line: Line,
    log_mass: f64,
    centre: f64,
    unit: f64,
}

/// Traces slices, each from what its neighbours showed.
pub struct Slicer<'a> {
    plane: &'a dyn Plane,
    precision: Precision,
    tilted: bool,
    /// In order of `u`.
    slices: Vec<Slice>,
    /// The `u` and the log mass of the heaviest.
    best: (f64, f64),
    failed: bool,
}

impl<'a> Slicer<'a> {
    pub fn new(plane: &'a dyn Plane, precision: Precision, tilted: bool) -> Self {
        let best = (plane.start().0, f64::NEG_INFINITY);
        Self { plane, precision, tilted, slices: Vec::with_capacity(32), best, failed: false }
    }

    /// The marginal density of `u`. Its slices stay here.
    pub fn outer(&mut self) -> Option<Line> {
        let (centre, v) = self.plane.start();
        let unit = self.plane.deviations(centre, v).0;
        // Each outer node costs a whole slice, so these thin out sooner.
        let precision = Precision { reach: OUTER_REACH, bend: 2.5, ..self.precision };
        let centres = thinned(self.plane.peaks().iter().map(|peak| peak.centres()[0]));
        let mut density = |nodes: &[f64], out: &mut [f64]| self.log_masses(nodes, out);
        let line = match centres.is_empty() {
            true => Line::trace(&mut density, centre, unit, precision),
            false => Line::trace_around(&mut density, &centres, precision),
        };
        line.filter(|_| !self.failed)
    }

    /// Works outwards from the heaviest slice, and stops where the mass has faded.
    fn log_masses(&mut self, nodes: &[f64], out: &mut [f64]) {
        let split = nodes.partition_point(|&u| u < self.best.0);
        for index in (split..nodes.len()).chain((0..split).rev()) {
            let (u, floor) = (nodes[index], self.best.1 - self.precision.depth - 1.0);
            let faded = self.inward(u).next().is_some_and(|last| {
                let lies_ahead = |peak: &Peak| (peak.u - last.u) * (u - last.u) > 0.0;
                last.log_mass < floor && !self.plane.peaks().iter().any(lies_ahead)
            });
            let slice = if faded || self.failed { None } else { self.slice(u) };
            out[index] = slice.map_or(f64::NEG_INFINITY, |slice| slice.log_mass);
        }
    }

    /// The slices that are met on the way from `u` to the heaviest one and beyond.
    fn inward(&self, u: f64) -> impl Iterator<Item = &Slice> {
        let (below, above) = self.slices.split_at(self.slices.partition_point(|slice| slice.u < u));
        let (below, above) = if u > self.best.0 { (below, &[][..]) } else { (&[][..], above) };
        below.iter().rev().chain(above)
    }

    fn guess(&self, u: f64) -> (f64, f64) {
        let mut known = self.inward(u);
        match (known.next(), known.next()) {
            (Some(near), Some(far)) if near.u != far.u => {
                let ahead = ((u - near.u) / (near.u - far.u)).min(2.0);
                (
                    near.centre + ahead * (near.centre - far.centre),
                    near.unit * (near.unit / far.unit).powf(ahead),
                )
            }
            (Some(near), _) => (near.centre, near.unit * (u - near.u).clamp(-1.0, 1.0).exp()),
            _ => {
                let v = self.plane.start().1;
                (v, self.plane.deviations(u, v).1)
            }
        }
    }

    /// The guess, the landmarks and the peaks at which this slice has mass, highest first.
    fn centres(&self, u: f64, guess: f64, depth: f64) -> Vec<Centre> {
        let (plane, peaks) = (self.plane, self.plane.peaks());
        if plane.landmarks().is_empty() && peaks.is_empty() {
            return Vec::new();
        }
        let places = plane.landmarks().iter().copied().chain([guess]);
        let centres: Vec<Centre> = places
            .map(|at| Centre { at, unit: plane.width(u, at) })
            .chain(peaks.iter().map(|peak| peak.centres()[1]))
            .collect();
        let heights = heights(plane, u, centres.iter().map(|centre| centre.at), self.tilted);
        let floor = heights.iter().copied().fold(f64::MIN, f64::max) - depth - OFF_PEAK;
        let mut ranked: Vec<_> =
            heights.into_iter().zip(centres).filter(|&(height, _)| height > floor).collect();
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
        thinned(ranked.into_iter().map(|(_, centre)| centre))
    }

    pub fn slice(&mut self, u: f64) -> Option<&Slice> {
        let (plane, tilted, (centre, unit)) = (self.plane, self.tilted, self.guess(u));
        let mut precision = plane.inner_precision(self.precision);
        // A light slice needs less care.
        let deficit = self.inward(u).next().map_or(0.0, |near| self.best.1 - near.log_mass);
        precision.depth = (precision.depth - deficit).max(LEAST_DEPTH);
        precision.mismatch *= 1.0 + 0.4 * deficit;
        let longest = precision.step;
        // Neighbouring members must overlap, or their mixture is a comb.
        precision.step = precision.step.min((plane.width(u, centre) / unit).max(FIRST_STEP / 32.0));
        let (mut us, mut finite) = (Vec::new(), false);
        let mut density = |v: &[f64], out: &mut [f64]| {
            us.resize(v.len(), u);
            plane.log_density(&us, v, out);
            if tilted {
                plane.add_tilt(&us, v, out);
            }
            finite |= out.iter().any(|log| log.is_finite());
        };
        let centres = self.centres(u, centre, precision.depth);
        let is_simple = centres.iter().all(|other| (other.at - centre).abs() < SIGHT * other.unit);
        let line = is_simple.then(|| Line::trace(&mut density, centre, unit, precision)).flatten();
        let precision = Precision { step: longest, ..precision };
        let Some(line) = line.or_else(|| Line::trace_around(&mut density, &centres, precision))
        else {
            // Far out, a slice may be lost to rounding. Near the mass, it does not fade.
            self.failed |= finite && deficit < 0.7 * self.precision.depth;
            return None;
        };
        let (log_mass, (centre, unit)) = (line.log_mass(), line.moments());
        if log_mass > self.best.1 {
            self.best = (u, log_mass);
        }
        let at = self.slices.partition_point(|slice| slice.u < u);
        self.slices.insert(at, Slice { u, line, log_mass, centre, unit });
        Some(&self.slices[at])
    }
}

/// The log density at one `u`, for any number of `v`.
pub fn heights(plane: &dyn Plane, u: f64, v: impl Iterator<Item = f64>, tilted: bool) -> Vec<f64> {
    let mut v: Vec<f64> = v.collect();
    let count = v.len();
    v.resize(count.next_multiple_of(8), 0.0);
    let mut heights = vec![0.0; v.len()];
    let u = vec![u; v.len()];
    plane.log_density(&u, &v, &mut heights);
    if tilted {
        plane.add_tilt(&u, &v, &mut heights);
    }
    heights.truncate(count);
    heights
}

/// Covers the posterior with nodes, unless it is improper or, if `tilted`, the tilt's mean is
/// infinite.
pub fn integrate(plane: &dyn Plane, precision: Precision, tilted: bool) -> Option<Nodes> {
    let (nodes, lift) = cover(plane, precision, tilted)?;
    if lift < STEEP_LIFT {
        return Some(nodes);
    }
    let deeper = Precision { depth: 2.0 * precision.depth, ..precision };
    let (tail, lift) = cover(plane, deeper, true).unwrap_or((nodes, lift));
    let (bulk, _) = cover(plane, deeper, false).or_else(|| cover(plane, precision, false))?;
    Some(combine(plane, bulk, tail, lift))
}

/// The nodes, and ln E[e^tilt] over them.
fn cover(plane: &dyn Plane, precision: Precision, tilted: bool) -> Option<(Nodes, f64)> {
    let mut slicer = Slicer::new(plane, precision, tilted);
    let (outer, log_mass): (Vec<(f64, f64)>, f64) = match plane.has_spread() {
        true => slicer.outer().map(|line| (line.weighted_nodes().collect(), line.log_mass()))?,
        false => {
            slicer.slice(plane.start().0).map(|slice| (vec![(slice.u, 1.0)], slice.log_mass))?
        }
    };
    let (mut nodes, floor) = (Nodes::default(), 0.3 * (-precision.depth).exp());
    let room = slicer.slices.iter().map(|slice| slice.line.nodes.len()).sum::<usize>() + 8;
    [&mut nodes.u, &mut nodes.v, &mut nodes.tilted, &mut nodes.gaps]
        .into_iter()
        .for_each(|values| values.reserve(room));
    let is_rough = !plane.landmarks().is_empty() || !plane.peaks().is_empty();
    for (u, share) in outer.into_iter().filter(|&(_, share)| share > floor) {
        let line = &slicer.slices[slicer.slices.partition_point(|slice| slice.u < u)].line;
        if is_rough && share > NEGLIGIBLE {
            let centres = line.warp.centres().map(|Centre { at, .. }| at);
            nodes.centres.extend(centres.map(|at| Centre { at, unit: plane.width(u, at) }));
        }
        let scale = share / line.total();
        let is_kept = |mass: &f64| scale * mass > floor;
        let Some(first) = line.masses.iter().position(is_kept) else { continue };
        let kept = first..line.masses.iter().rposition(is_kept).unwrap_or(first) + 1;
        nodes.u.resize(nodes.u.len() + kept.len(), u);
        nodes.v.extend_from_slice(&line.nodes[kept.clone()]);
        nodes.tilted.extend(line.masses[kept.clone()].iter().map(|mass| scale * mass));
        nodes.gaps.extend(kept.map(|at| (line.nodes[at.max(1)] - line.nodes[at.max(1) - 1]).abs()));
    }
    nodes.centres = thinned(nodes.centres);
    // Weightless copies of a node fill the last vector.
    let (count, u, v) = (nodes.u.len().next_multiple_of(8), *nodes.u.first()?, nodes.v[0]);
    for (values, filler) in [
        (&mut nodes.u, u),
        (&mut nodes.v, v),
        (&mut nodes.tilted, 0.0),
        (&mut nodes.gaps, 0.0),
        (&mut nodes.tilts, 0.0),
    ] {
        values.resize(count, filler);
    }
    if tilted {
        plane.add_tilt(&nodes.u, &nodes.v, &mut nodes.tilts);
    }
    let total = nodes.weigh();
    nodes.log_mass = log_mass + total.ln();
    // If the average lies where the posterior has no mass to speak of, it is as good as infinite.
    (total > 1e-200).then(|| (nodes, -total.ln()))
}

/// Nodes that follow a steep tilt may miss the posterior's bulk. So the `bulk` and the `tail` each
/// take the share of a point that their own density has there: the balance heuristic of multiple
/// importance sampling.
fn combine(plane: &dyn Plane, mut bulk: Nodes, mut tail: Nodes, own_lift: f64) -> Nodes {
    let (lift, mut tilts) = (tail.log_mass + own_lift - bulk.log_mass, vec![0.0; bulk.u.len()]);
    plane.add_tilt(&bulk.u, &bulk.v, &mut tilts);
    for (weight, tilt) in bulk.tilted.iter_mut().zip(tilts) {
        *weight *= logistic(lift - tilt);
    }
    let scale = (-own_lift).exp();
    for (weight, tilt) in tail.tilted.iter_mut().zip(&mut tail.tilts) {
        *tilt -= lift;
        *weight *= scale * logistic(*tilt);
    }
    bulk.u.extend(tail.u);
    bulk.v.extend(tail.v);
    bulk.tilted.extend(tail.tilted);
    bulk.tilts.extend(tail.tilts);
    bulk.gaps.extend(tail.gaps);
    bulk.weigh();
    bulk
}
