//! Quadrature along one coordinate. On a smooth density that fades at both ends, the trapezoid
//! rule converges faster than any power of the step.

use crate::numeric::elementary::exp;
use crate::numeric::vector::widened;

/// Nodes this far below the peak, in nats, are left out.
const DEPTH: f64 = 26.0;
/// The nodes are extended by so many at a time.
const BATCH: usize = 8;
const MAX_NODES: usize = 4096;

/// A log density on equally spaced nodes that cover its mass.
pub struct Line {
    pub first: f64,
    pub step: f64,
    pub log_densities: Vec<f64>,
}

impl Line {
    /// Finds the mass of a log density, starting near `centre`, and covers it with nodes no
    /// further apart than `step`. The density replaces each value of its slice by the log density
    /// there. There is no line if the density does not fade.
    pub fn trace(mut density: impl FnMut(&mut [f64]), centre: f64, step: f64) -> Option<Self> {
        let mut evaluate = |first: f64, step: f64, count: usize| {
            let mut values: Vec<f64> = (0..count).map(|i| first + i as f64 * step).collect();
            density(&mut values);
            // Far tails may overflow to NaN.
            values.iter_mut().for_each(|value| *value = value.max(f64::NEG_INFINITY));
            values
        };
        let first = centre - BATCH as f64 * step;
        let mut line = Self { first, step, log_densities: evaluate(first, step, 2 * BATCH) };
        for round in 0.. {
            let (floor, count) = (line.peak() - DEPTH, line.log_densities.len());
            if round == MAX_NODES / BATCH || !floor.is_finite() {
                return None;
            } else if count > 16 * BATCH {
                line.log_densities = line.log_densities.iter().copied().step_by(2).collect();
                line.step *= 2.0;
            } else if line.log_densities[0] >= floor {
                line.first -= BATCH as f64 * line.step;
                line.log_densities.splice(..0, evaluate(line.first, line.step, BATCH));
            } else if line.log_densities[count - 1] >= floor {
                line.log_densities.extend(evaluate(line.node(count), line.step, BATCH));
            } else {
                break;
            }
        }
        for _ in 0..64 {
            line.trim();
            if line.step <= step && line.is_resolved() {
                return Some(line);
            } else if line.log_densities.len() > MAX_NODES {
                break;
            }
            let between =
                evaluate(line.first + 0.5 * line.step, line.step, line.log_densities.len());
            line.log_densities =
                line.log_densities.iter().zip(between).flat_map(|(&a, b)| [a, b]).collect();
            line.step *= 0.5;
        }
        None
    }

    pub fn node(&self, index: usize) -> f64 {
        self.first + index as f64 * self.step
    }

    /// The nodes with their weights, which sum to one.
    pub fn weighted_nodes(&self) -> impl Iterator<Item = (f64, f64)> {
        let masses = self.masses();
        let total: f64 = masses.iter().sum();
        masses.into_iter().enumerate().map(move |(i, mass)| (self.node(i), mass / total))
    }

    /// The logarithm of the density's integral.
    pub fn log_mass(&self) -> f64 {
        self.peak() + (self.step * self.masses().iter().sum::<f64>()).ln()
    }

    pub fn peak(&self) -> f64 {
        self.log_densities.iter().copied().fold(f64::NEG_INFINITY, f64::max)
    }

    fn masses(&self) -> Vec<f64> {
        let (peak, mut masses) = (self.peak(), self.log_densities.clone());
        widened!(for mass in masses.iter_mut() {
            *mass = exp(*mass - peak);
        });
        masses
    }

    /// Drops the negligible nodes, but for one at either end.
    fn trim(&mut self) {
        let floor = self.peak() - DEPTH;
        let values = &mut self.log_densities;
        values.truncate(values.iter().rposition(|&v| v >= floor).unwrap_or(0) + 2);
        let skipped = values.iter().position(|&v| v >= floor).unwrap_or(0).saturating_sub(1);
        values.drain(..skipped);
        self.first = self.node(skipped);
    }

    /// The odd and the even nodes are two rules of twice the step. Where they nearly agree, the
    /// whole rule's error is about the square of their difference.
    fn is_resolved(&self) -> bool {
        let masses = self.masses();
        let (total, even) = (masses.iter().sum::<f64>(), masses.iter().step_by(2).sum::<f64>());
        total > 2.6 && (2.0 * even - total).abs() < 2e-3 * total
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn trace(density: impl Fn(f64) -> f64, centre: f64, step: f64) -> Option<Line> {
        Line::trace(|nodes| nodes.iter_mut().for_each(|u| *u = density(*u)), centre, step)
    }

    #[test]
    fn finds_the_mass_from_a_poor_start() {
        // The integral of exp(3u − eᵘ) is Γ(3).
        for (centre, step) in [(0.0, 0.3), (-200.0, 0.5), (5.0, 0.02), (40.0, 50.0)] {
            let line = trace(|u| 3.0 * u - u.exp(), centre, step).unwrap();
            assert!((line.log_mass() - 2f64.ln()).abs() < 1e-5, "{centre} {step}");
        }
    }

    #[test]
    fn refuses_a_density_that_does_not_fade() {
        assert!(trace(|u| -u.exp(), 0.0, 0.5).is_none());
        assert!(trace(|_| f64::NAN, 0.0, 0.5).is_none());
    }
}
