use super::line::Line;
use super::warp::Warp;
use crate::numeric::elementary::exp;
use crate::numeric::vector::widened;

/// Each step of a line is cut into so many cells.
const CELLS: usize = 4;

/// The quantile function of the density on a fine [`Line`], good to about 1e-3 of its spread.
pub struct Marginal {
    warp: Warp,
    first: f64,
    width: f64,
    /// The log density at the cells' edges. It is linear across each cell.
    edges: Vec<f64>,
    cumulative: Vec<f64>,
}

impl Marginal {
    pub fn new(line: &Line) -> Self {
        // The floor keeps a node far down a steep tail from swinging the cubic.
        let total = line.total();
        let logs: Vec<f64> =
            line.masses.iter().map(|mass| (mass / total).ln().max(-45.0)).collect();
        let edges: Vec<f64> = (0..=(logs.len() - 1) * CELLS)
            .map(|edge| cubic(&logs, edge as f64 / CELLS as f64))
            .collect();
        let mut cumulative = vec![0.0; edges.len() - 1];
        widened!(for (mass, cell) in cumulative.iter_mut().zip(edges.iter().zip(&edges[1..])) {
            // The integral of an exponential over the cell, to second order in its rise.
            *mass = exp(0.5 * (cell.0 + cell.1)) * (1.0 + (cell.1 - cell.0).powi(2) / 24.0);
        });
        (1..cumulative.len()).for_each(|cell| cumulative[cell] += cumulative[cell - 1]);
        Self {
            warp: line.warp.clone(),
            first: line.first,
            width: line.step / CELLS as f64,
            edges,
            cumulative,
        }
    }

    pub fn quantile(&self, p: f64) -> f64 {
        let last = self.cumulative.len() - 1;
        let target = p * self.cumulative[last];
        let cell = self.cumulative.partition_point(|&sum| sum < target).min(last);
        let before = if cell == 0 { 0.0 } else { self.cumulative[cell - 1] };
        let share = (target - before) / (self.cumulative[cell] - before);
        let rise = self.edges[cell + 1] - self.edges[cell];
        let within = if rise.abs() < 1e-9 { share } else { (share * rise.exp_m1()).ln_1p() / rise };
        self.warp.at(self.first + (cell as f64 + within) * self.width).0
    }
}

/// The cubic through the four values nearest to the fractional index `at`.
pub(super) fn cubic(values: &[f64], at: f64) -> f64 {
    let start = (at as usize).saturating_sub(1).min(values.len() - 4);
    let ([a, b, c, d], t) = ([0, 1, 2, 3].map(|i| values[start + i]), at - start as f64);
    // Newton's forward differences.
    a + t
        * ((b - a)
            + (t - 1.0) * (0.5 * (c - 2.0 * b + a) + (t - 2.0) * (d - 3.0 * (c - b) - a) / 6.0))
}
