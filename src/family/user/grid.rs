//! Quadrature over the support of a maximum-entropy family, on panels that are split until the
//! members at hand are resolved. The user's statistics are evaluated once for each node.

use std::f64::consts::PI;
use std::sync::LazyLock;

use faer::{ColRef, Mat, MatRef};

use crate::numeric::elementary::exp;
use crate::numeric::vector::widened;
use crate::runtime::{Error, Result};

/// A panel's nodes are Chebyshev's, with both ends, so that no jump hides beside an edge.
pub const NODES: usize = 13;
/// These bound the work on a function that no splitting makes smooth.
const MAX_PANELS: usize = 4000;
const MAX_ROUNDS: usize = 200;
/// A panel is split while its highest coefficients exceed this share of the whole integral.
const TOLERANCE: f64 = 1e-8;
/// What the panels may add up to once they run out, as they do on functions in single precision.
const MOST_ROUGHNESS: f64 = 1e-3;
/// With more than this share of its mass in an outermost panel, a member cannot be normalised.
const ESCAPED: f64 = 2e-3;

/// Gives, for each value, ln ψ and then the statistics.
pub type Describe = dyn Fn(&[f64]) -> Result<Vec<f64>> + Send + Sync;

#[derive(Clone)]
pub enum Support {
    Interval(f64, f64),
    /// Sorted and distinct.
    Set(Vec<f64>),
}

/// The nodes on (0, 1), with Clenshaw and Curtis's weights.
pub static RULE: LazyLock<[(f64, f64); NODES]> = LazyLock::new(|| {
    let n = (NODES - 1) as f64;
    std::array::from_fn(|i| {
        let angle = PI * i as f64 / n;
        let term = |k: f64| {
            (if 2.0 * k == n { 1.0 } else { 2.0 }) * (2.0 * k * angle).cos() / (4.0 * k * k - 1.0)
        };
        let weight = (1.0 - (1..=NODES / 2).map(|k| term(k as f64)).sum::<f64>()) / n;
        (0.5 - 0.5 * angle.cos(), if i % (NODES - 1) == 0 { 0.5 * weight } else { weight })
    })
});

/// The weights of interpolation at Chebyshev's nodes alternate, and are halved at the ends.
pub fn barycentric_weight(node: usize) -> f64 {
    (if node.is_multiple_of(2) { 1.0 } else { -1.0 })
        * if node.is_multiple_of(NODES - 1) { 0.5 } else { 1.0 }
}

#[derive(Clone)]
pub struct Grid {
    pub size: usize,
    /// In no order. A finite support has none.
    pub panels: Vec<(f64, f64)>,
    pub x: Vec<f64>,
    /// The logarithms of the nodes' weights times ψ.
    log_weights: Vec<f64>,
    statistics: Vec<f64>,
    /// Below the first and above the second lie the outermost panels.
    inner: (f64, f64),
}

impl Grid {
    /// Panels that grow away from `centre` and shrink towards a finite end.
    pub fn new(
        describe: &Describe,
        size: usize,
        support: &Support,
        centre: f64,
        scale: f64,
    ) -> Result<Self> {
        let all = (f64::NEG_INFINITY, f64::INFINITY);
        let mut grid = Self {
            size,
            panels: Vec::new(),
            x: Vec::new(),
            log_weights: Vec::new(),
            statistics: Vec::new(),
            inner: all,
        };
        let &Support::Interval(low, high) = support else {
            if let Support::Set(values) = support {
                grid.add_nodes(describe, values.iter().map(|&value| (value, 1.0)).collect())?;
            }
            return Ok(grid);
        };
        // In scales: even through the bulk, and then doubling ever faster up to 2⁶⁰.
        let distances = [0.0, 0.5, 1.0, 1.5, 3.0, 6.0]
            .into_iter()
            .chain((1..12).chain((12..=60).step_by(4)).map(|power| 2f64.powi(power)));
        let mut edges: Vec<f64> = distances
            .flat_map(|distance| [centre - scale * distance, centre + scale * distance])
            .collect();
        if (high - low).is_finite() {
            edges.extend((1..8).map(|i| low + (high - low) * f64::from(i) / 8.0));
        }
        for (end, inwards) in
            [(low, 1.0), (high, -1.0)].into_iter().filter(|(end, _)| end.is_finite())
        {
            // Towards an end they halve down to 2⁻³³⁶, or 1e-101, for densities that are singular
            // there.
            let reach = (centre - end).abs().max(scale).min(0.125 * (high - low));
            let powers =
                (0..12).step_by(2).chain((12..48).step_by(4)).chain((48..=336).step_by(24));
            edges.extend(powers.map(|power| end + inwards * reach * 0.5f64.powi(power)));
            edges.extend(
                (end != 0.0).then(|| if inwards > 0.0 { end.next_up() } else { end.next_down() }),
            );
        }
        edges.retain(|&edge| low < edge && edge < high);
        edges.sort_unstable_by(f64::total_cmp);
        edges.dedup();
        grid.inner = (
            edges.get(2).copied().unwrap_or(low),
            edges.iter().rev().nth(2).copied().unwrap_or(high),
        );
        grid.add_panels(describe, edges.array_windows().map(|&[low, high]| (low, high)).collect())?;
        Ok(grid)
    }

    fn add_panels(&mut self, describe: &Describe, panels: Vec<(f64, f64)>) -> Result<()> {
        let nodes = |&(low, high): &(f64, f64)| {
            RULE.map(|(share, weight)| {
                ((low + share * (high - low)).min(high), weight * (high - low))
            })
        };
        self.add_nodes(describe, panels.iter().flat_map(nodes).collect())?;
        self.panels.extend(panels);
        Ok(())
    }

    fn add_nodes(&mut self, describe: &Describe, nodes: Vec<(f64, f64)>) -> Result<()> {
        let x: Vec<f64> = nodes.iter().map(|&(x, _)| x).collect();
        for (row, (_, weight)) in describe(&x)?.chunks(1 + self.size).zip(nodes) {
            // Far out, the user's functions may overflow, which counts as no mass.
            let usable = row[0].is_finite() && row[1..].iter().all(|value| value.abs() < 1e150);
            self.log_weights.push(if usable { row[0] + weight.ln() } else { f64::NEG_INFINITY });
            self.statistics.extend(row[1..].iter().map(|&value| if usable { value } else { 0.0 }));
        }
        self.x.extend(x);
        Ok(())
    }

    /// One column for each node.
    pub fn statistics(&self) -> MatRef<'_, f64> {
        MatRef::from_column_major_slice(&self.statistics, self.size, self.x.len())
    }

    pub fn has_mass(&self, node: usize) -> bool {
        self.log_weights[node].is_finite()
    }

    /// ln Z and the nodes' probabilities, whatever escapes.
    fn weigh(&self, theta: &[f64]) -> (f64, Vec<f64>) {
        let energies = self.statistics().transpose() * ColRef::from_slice(theta);
        let mut masses: Vec<f64> = self
            .log_weights
            .iter()
            .zip(energies.iter())
            .map(|(log, energy)| log - energy)
            .collect();
        let peak = masses.iter().fold(f64::MIN, |peak, &log| if log > peak { log } else { peak });
        // Subnormal numbers are slow, so what would underflow is zero at once.
        widened!(for log in masses.iter_mut() {
            *log = if *log - peak > -700.0 { exp((*log - peak).max(-700.0)) } else { 0.0 };
        });
        let total: f64 = masses.iter().sum();
        masses.iter_mut().for_each(|mass| *mass *= total.recip());
        (peak + total.ln(), masses)
    }

    /// ln Z and the nodes' probabilities, if the member can be normalised.
    pub fn masses(&self, theta: &[f64]) -> Option<(f64, Vec<f64>)> {
        let (log_partition, masses) = self.weigh(theta);
        let outer =
            self.x.iter().zip(&masses).filter(|&(&x, _)| x < self.inner.0 || x > self.inner.1);
        (log_partition.is_finite() && outer.map(|(_, mass)| mass).sum::<f64>() < ESCAPED)
            .then_some((log_partition, masses))
    }

    pub fn mean(&self, masses: &[f64], out: &mut [f64]) {
        out.iter_mut()
            .zip((self.statistics() * ColRef::from_slice(masses)).iter())
            .for_each(|(out, mean)| *out = *mean);
    }

    /// The statistics less their mean, times the root of the mass, at the nodes that matter.
    pub fn deviations(&self, masses: &[f64], mean: &[f64]) -> (Vec<usize>, Mat<f64>) {
        let nodes: Vec<usize> = (0..masses.len()).filter(|&node| masses[node] > 1e-40).collect();
        let roots: Vec<f64> = nodes.iter().map(|&node| masses[node].sqrt()).collect();
        let deviations = Mat::from_fn(self.size, nodes.len(), |j, i| {
            roots[i] * (self.statistics[nodes[i] * self.size + j] - mean[j])
        });
        (nodes, deviations)
    }

    /// As `NaturalForm::cumulants`, on the panels as they are.
    pub fn cumulants(&self, theta: &[f64], mean: &mut [f64], covariance: &mut [f64]) -> f64 {
        let Some((log_partition, masses)) = self.masses(theta) else { return f64::NAN };
        self.mean(&masses, mean);
        let (_, deviations) = self.deviations(&masses, mean);
        crate::numeric::matrix::view_mut(covariance, self.size)
            .copy_from(&deviations * deviations.transpose());
        log_partition
    }

    /// Splits panels until this member's density and moments are resolved.
    pub fn refine(&mut self, describe: &Describe, theta: &[f64]) -> Result<()> {
        for round in 0.. {
            let (_, masses) = self.weigh(theta);
            let escapes = |&(low, high): &(f64, f64)| high <= self.inner.0 || low >= self.inner.1;
            let (rough, roughness): (Vec<usize>, Vec<f64>) = self
                .rough_panels(theta, &masses)
                .into_iter()
                .filter(|&(panel, _)| !escapes(&self.panels[panel]))
                .unzip();
            if rough.is_empty() || self.panels.len() > MAX_PANELS || round == MAX_ROUNDS {
                if roughness.iter().sum::<f64>() > MOST_ROUGHNESS {
                    return Err(Error::invalid(
                        "the statistics or the base measure vary too quickly to be integrated",
                    ));
                }
                break;
            }
            let mut halves = Vec::new();
            for &panel in rough.iter().rev() {
                let (low, high) = self.panels.swap_remove(panel);
                let is_geometric = low * high > 0.0 && (low / high).ln().abs() > 1.0;
                let middle = if is_geometric {
                    (low.abs().sqrt() * high.abs().sqrt()).copysign(low)
                } else {
                    0.5 * (low + high)
                };
                halves.extend([(low, middle), (middle, high)]);
                for (values, width) in [
                    (&mut self.x, NODES),
                    (&mut self.log_weights, NODES),
                    (&mut self.statistics, NODES * self.size),
                ] {
                    let last = values.len() - width;
                    values.copy_within(last.., panel * width);
                    values.truncate(last);
                }
            }
            self.add_panels(describe, halves)?;
        }
        Ok(())
    }

    /// The panels that should be split, each with its error as a share of the whole integral.
    fn rough_panels(&self, theta: &[f64], masses: &[f64]) -> Vec<(usize, f64)> {
        let value = |node: usize, j: usize| {
            masses[node] * if j == self.size { 1.0 } else { self.statistics[node * self.size + j] }
        };
        let sizes: Vec<f64> = (0..=self.size)
            .map(|j| (0..masses.len()).map(|node| value(node, j).abs()).sum())
            .collect();
        // No splitting smooths the rounding of θ·s, which is vast where a search runs to an edge.
        let energy: f64 = theta.iter().zip(&sizes).map(|(theta, size)| theta.abs() * size).sum();
        let tolerance = TOLERANCE.max(f64::EPSILON * energy);
        let roughness = |panel: usize, j: usize| {
            // The two highest Chebyshev coefficients, in units of the panel's integral.
            let (mut highest, mut next) = (0.0, 0.0);
            for (i, (share, weight)) in RULE.iter().enumerate() {
                let term = value(panel * NODES + i, j) / weight * barycentric_weight(i);
                (highest, next) = (highest + term, next + term * (1.0 - 2.0 * share));
            }
            (highest.abs() + next.abs()) / NODES as f64 / sizes[j]
        };
        // A narrower panel has nodes that round together.
        let can_split = |&(low, high): &(f64, f64)| high - low > 1e-13 * low.abs().max(high.abs());
        (0..self.panels.len())
            .filter(|&panel| can_split(&self.panels[panel]))
            .map(|panel| (panel, (0..=self.size).map(|j| roughness(panel, j)).fold(0.0, f64::max)))
            .filter(|&(_, roughness)| roughness > tolerance)
            .collect()
    }
}
