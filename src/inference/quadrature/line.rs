//! Quadrature along one coordinate. On a smooth density that fades at both ends, the trapezoid
//! rule converges faster than any power of the step. The nodes thin out away from the centre, so
//! that heavy tails take few of them.

use super::warp::{Centre, Warp};
use crate::numeric::fused;
use crate::numeric::vector::widened;

/// The first nodes are this many units apart at the centre.
pub const FIRST_STEP: f64 = 0.75;
/// The nodes are extended by so many at a time.
const BATCH: usize = 8;
/// With steps that grow, so many nodes reach any tail that fades.
const MAX_NODES: usize = 2048;
/// Among several centres the steps grow early, since each centre adds its own nodes everywhere.
const SHARED_BEND: f64 = 1.5;
/// Each move may change the unit fourfold, so these cover all that a start can be wrong by.
const MOST_MOVES: usize = 120;
/// A step that is halved so often is lost in the rounding of its position.
const MOST_HALVINGS: usize = 40;

#[derive(Clone, Copy, Debug)]
pub struct Precision {
    /// Nodes this far below the peak, in nats, are left out.
    pub depth: f64,
    /// A bound on the roughness, whose cube is about the error.
    pub mismatch: f64,
    /// The longest step, in units.
    pub step: f64,
    /// After so many units, the steps start to grow.
    pub bend: f64,
    /// Mass further than this from the start means that the density does not fade.
    pub reach: f64,
}

impl Precision {
    /// Good to about 1e-4.
    pub const FAST: Self =
        Self { depth: 12.0, mismatch: 0.04, step: FIRST_STEP, bend: 4.0, reach: 1e150 };
    /// Good to about 1e-8.
    pub const FINE: Self =
        Self { depth: 22.0, mismatch: 2e-3, step: 0.5 * FIRST_STEP, ..Self::FAST };
}

/// Writes the log density at the nodes that it is given.
type Density<'a> = &'a mut dyn FnMut(&[f64], &mut [f64]);

/// A density on nodes that cover its mass.
pub struct Line {
    pub warp: Warp,
    /// The position of the first node, and the step between positions.
    pub first: f64,
    pub step: f64,
    pub nodes: Vec<f64>,
    /// The density per position, over e^`level`.
    pub masses: Vec<f64>,
    level: f64,
}

impl Line {
    /// Finds the mass of a density, starting from a guess at its centre and its standard
    /// deviation. There is no line if the density does not fade, or is nowhere finite.
    pub fn trace(density: Density, centre: f64, unit: f64, precision: Precision) -> Option<Self> {
        let within_reach = |node: f64| (node - centre).abs() <= precision.reach;
        let warp = Warp::new(Centre { at: centre, unit }, &[], precision.bend);
        Self::locate(density, warp, within_reach)?.complete(density, precision, within_reach)
    }

    /// The same, for a density that may peak at each of these centres, however deep the valleys.
    pub fn trace_around(
        density: Density,
        centres: &[Centre],
        precision: Precision,
    ) -> Option<Self> {
        let (&first, others) = centres.split_first()?;
        let warp = Warp::new(first, others, SHARED_BEND);
        let (low, high) = centres.iter().fold((f64::MAX, f64::MIN), |(low, high), centre| {
            (low.min(centre.at - 2.0 * centre.unit), high.max(centre.at + 2.0 * centre.unit))
        });
        let (start, end) = (warp.position(low).0, warp.position(high).0);
        let count = (((end - start) / FIRST_STEP) as usize).clamp(BATCH, MAX_NODES) + 1;
        let line = Self::evaluate(density, warp, start, FIRST_STEP, count);
        let within_reach = |node: f64| (node - first.at).abs() <= precision.reach;
        (line.peak() > 0.0).then(|| line.complete(density, precision, within_reach))?
    }

    /// Extends the line until the density has faded, and halves its step until it is smooth.
    fn complete(
        self,
        density: Density,
        precision: Precision,
        within_reach: impl Fn(f64) -> bool,
    ) -> Option<Self> {
        let mut line = self;
        let fade = (-precision.depth).exp();
        loop {
            let (floor, count) = (fade * line.peak(), line.nodes.len());
            let (end, offset) = match line.masses[0] >= floor {
                true => (0, -(BATCH as f64)),
                false if line.masses[count - 1] >= floor => (count - 1, count as f64),
                false => break,
            };
            if count > MAX_NODES || !within_reach(line.nodes[end]) {
                return None;
            }
            let more = line.shifted(density, offset, BATCH);
            let at = if end == 0 { 0 } else { count };
            line.nodes.splice(at..at, more.nodes);
            line.masses.splice(at..at, more.masses);
            line.first = line.first.min(more.first);
        }
        for _ in 0..MOST_HALVINGS {
            line.trim(fade);
            let mismatch = line.mismatch();
            if line.step <= precision.step && mismatch < precision.mismatch {
                return Some(line);
            } else if line.nodes.len() > MAX_NODES / 2 {
                // A kink or rounding noise keeps the rules apart, but they have long converged.
                return (mismatch < 0.2).then_some(line);
            }
            let between = line.shifted(density, 0.5, line.nodes.len());
            let weave = |own: &[f64], new: &[f64]| {
                own.iter().zip(new).flat_map(|(&a, &b)| [a, b]).collect()
            };
            (line.nodes, line.masses) =
                (weave(&line.nodes, &between.nodes), weave(&line.masses, &between.masses));
            line.step *= 0.5;
        }
        None
    }

    /// Moves and scales a short line until the peak lies in its middle and spans several nodes.
    fn locate(
        density: Density,
        mut warp: Warp,
        within_reach: impl Fn(f64) -> bool,
    ) -> Option<Self> {
        let (count, mut blind) = (2 * BATCH, 0);
        for attempt in 0..MOST_MOVES {
            // A quarter step off centre, no node lies on a kink at the guess.
            let line = Self::evaluate(density, warp.clone(), -7.25 * FIRST_STEP, FIRST_STEP, count);
            let (peak, total) = (line.peak(), line.total());
            let Some(best) = line.masses.iter().position(|&mass| mass == peak && mass > 0.0) else {
                // Nothing was finite, so the line looks much further out.
                blind += 1;
                warp.centre.unit *= 30.0;
                if blind < 8 { continue } else { return None }
            };
            let (inside, middling) =
                ((1..count - 1).contains(&best), (4..count - 4).contains(&best));
            // The stretching tilts a flat top outwards, so after some tries any peak inside will
            // do.
            if total > 1.5 * peak && (middling || (inside && attempt > 8)) {
                return Some(line);
            }
            warp.centre.at = line.nodes[best];
            // Wider if the peak lies beyond an end, to its own sd if it is resolved, else narrower.
            warp.centre.unit *= match inside {
                false => 4.0,
                true if total > 1.5 * peak => line.moments().1 / warp.centre.unit,
                true => 0.3 * line.warp.at(line.first + best as f64 * line.step).1,
            };
            if !within_reach(warp.centre.at) {
                break;
            }
        }
        None
    }

    fn evaluate(density: Density, warp: Warp, first: f64, step: f64, count: usize) -> Self {
        let padded = count.next_multiple_of(BATCH);
        let (mut nodes, mut masses, mut logs) =
            (vec![0.0; padded], vec![0.0; padded], vec![0.0; padded]);
        warp.place(first, step, &mut nodes, &mut masses);
        density(&nodes, &mut logs);
        logs[count..].fill(f64::NEG_INFINITY);
        let level = widened!(weigh(&logs, &mut masses));
        nodes.truncate(count);
        masses.truncate(count);
        Self { warp, first, step, nodes, masses, level }
    }

    /// So many more nodes, from `offset` steps after the first. Both lines are brought to one
    /// level.
    fn shifted(&mut self, density: Density, offset: f64, count: usize) -> Self {
        let first = self.first + offset * self.step;
        let mut other = Self::evaluate(density, self.warp.clone(), first, self.step, count);
        let (low, high) =
            if self.level < other.level { (self, &mut other) } else { (&mut other, self) };
        let factor = (low.level - high.level).exp();
        low.masses.iter_mut().for_each(|mass| *mass *= factor);
        low.level = high.level;
        other
    }

    fn peak(&self) -> f64 {
        self.masses.iter().fold(0.0, |peak, &mass| if mass > peak { mass } else { peak })
    }

    pub fn total(&self) -> f64 {
        self.masses.iter().sum()
    }

    /// The nodes with their weights, which sum to one.
    pub fn weighted_nodes(&self) -> impl Iterator<Item = (f64, f64)> + Clone {
        let scale = 1.0 / self.total();
        self.nodes.iter().zip(&self.masses).map(move |(&node, mass)| (node, mass * scale))
    }

    /// The length that a node stands for.
    pub fn spacing(&self, index: usize) -> f64 {
        self.warp.centre.unit * self.step * self.warp.at(self.first + index as f64 * self.step).1
    }

    /// The logarithm of the density's integral.
    pub fn log_mass(&self) -> f64 {
        self.level + (self.warp.centre.unit * self.step * self.total()).ln()
    }

    /// A centre and a unit for a similar density: the mean and, for a normal, the sd.
    pub fn moments(&self) -> (f64, f64) {
        let (mut total, mut sum, mut squares) = (0.0, 0.0, 0.0);
        for (index, mass) in self.masses.iter().enumerate() {
            let index = f64::from(index as i32);
            (total, sum, squares) =
                (total + mass, sum + mass * index, squares + mass * index * index);
        }
        let mean = sum / total;
        let (centre, slope) = self.warp.at(self.first + mean * self.step);
        // A peak within one step still gets a third of one.
        let sd = (squares / total - mean * mean).max(0.1).sqrt();
        (centre, self.warp.centre.unit * slope * self.step * sd)
    }

    /// Drops the negligible nodes, but for one at either end.
    fn trim(&mut self, fade: f64) {
        let floor = fade * self.peak();
        let end = self.masses.iter().rposition(|&mass| mass >= floor).unwrap_or(0) + 2;
        let start =
            self.masses.iter().position(|&mass| mass >= floor).unwrap_or(0).saturating_sub(1);
        for values in [&mut self.nodes, &mut self.masses] {
            values.truncate(end);
            values.drain(..start);
        }
        self.first += start as f64 * self.step;
    }

    /// The density's Fourier amplitude at a period of three steps, whatever its phase. The rule's
    /// error is the amplitude at one step, which for a smooth density is at most the cube. A sharp
    /// edge decays more slowly, and shows at a period of two.
    fn mismatch(&self) -> f64 {
        let mut sums = [0.0; 6];
        for masses in self.masses.chunks(6) {
            sums.iter_mut().zip(masses).for_each(|(sum, mass)| *sum += mass);
        }
        let [a, b, c] = [0, 1, 2].map(|i| sums[i] + sums[i + 3]);
        let of_three = (0.5 * ((a - b).powi(2) + (b - c).powi(2) + (c - a).powi(2))).sqrt();
        let of_two = (sums[0] + sums[2] + sums[4] - sums[1] - sums[3] - sums[5]).abs();
        of_three.max(8.0 * of_two) / (a + b + c)
    }
}

/// Multiplies each slope by its density, over e to the returned level. Far tails may overflow to
/// NaN, which counts as no mass.
#[inline(always)]
fn weigh(logs: &[f64], slopes: &mut [f64]) -> f64 {
    let mut peaks = [f64::MIN; BATCH];
    for logs in logs.as_chunks::<BATCH>().0 {
        for lane in 0..BATCH {
            let is_higher = (logs[lane] > peaks[lane]) & (logs[lane] < f64::INFINITY);
            peaks[lane] = if is_higher { logs[lane] } else { peaks[lane] };
        }
    }
    let level =
        peaks.into_iter().fold(f64::MIN, |level, peak| if peak > level { peak } else { level });
    for (slope, log) in slopes.iter_mut().zip(logs) {
        let drop = log - level;
        // What would underflow is zero at once, since subnormal numbers are slow.
        *slope = if (drop <= 0.0) & (drop > -600.0) { *slope * fused::exp(drop) } else { 0.0 };
    }
    level
}

#[cfg(test)]
mod tests {
    use super::*;

    fn trace(density: impl Fn(f64) -> f64, centre: f64, unit: f64) -> Option<Line> {
        let mut density = |nodes: &[f64], out: &mut [f64]| {
            out.iter_mut().zip(nodes).for_each(|(out, &u)| *out = density(u))
        };
        Line::trace(&mut density, centre, unit, Precision::FINE)
    }

    #[test]
    fn finds_the_mass_from_a_poor_start() {
        // The integral of exp(3u − eᵘ) is Γ(3).
        for (centre, unit) in [(0.0, 0.3), (-200.0, 0.5), (5.0, 1e-6), (40.0, 5e4), (900.0, 1.0)] {
            let line = trace(|u| 3.0 * u - u.exp(), centre, unit).unwrap();
            assert!((line.log_mass() - 2f64.ln()).abs() < 1e-7, "{centre} {unit}");
        }
    }

    #[test]
    fn covers_a_heavy_tail() {
        let line = trace(|u| -(u * u).ln_1p(), 0.0, 1.0).unwrap();
        assert!((line.log_mass() - std::f64::consts::PI.ln()).abs() < 1e-7);
    }

    #[test]
    fn covers_peaks_with_a_deep_valley_between_them() {
        let centres = [Centre { at: 0.0, unit: 1.0 }, Centre { at: 1e6, unit: 0.01 }];
        let mut density = |nodes: &[f64], out: &mut [f64]| {
            for (out, x) in out.iter_mut().zip(nodes) {
                let bump = |centre: &Centre| (-((x - centre.at) / centre.unit).powi(2)).exp();
                *out = centres.iter().map(bump).sum::<f64>().ln();
            }
        };
        let line = Line::trace_around(&mut density, &centres, Precision::FINE).unwrap();
        assert!((line.log_mass().exp() - 1.01 * std::f64::consts::PI.sqrt()).abs() < 1e-6);
    }

    #[test]
    fn refuses_a_density_that_does_not_fade() {
        assert!(trace(|u| -u.exp(), 0.0, 0.5).is_none());
        assert!(trace(|_| f64::NAN, 0.0, 0.5).is_none());
    }
}
