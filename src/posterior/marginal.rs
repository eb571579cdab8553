use super::Line;

/// Each step of a line is cut into so many cells.
const CELLS: usize = 16;
/// The log density is interpolated through so many nodes.
const STENCIL: usize = 6;

/// The quantile function of the density on a [`Line`], good to about 1e-3 of its spread.
pub struct Marginal {
    first: f64,
    width: f64,
    /// The log density, less its peak, at the cells' edges. It is linear across each cell.
    edges: Vec<f64>,
    cumulative: Vec<f64>,
}

impl Marginal {
    pub fn new(line: &Line) -> Self {
        let peak = line.peak();
        // The floor keeps a node far down a steep tail from swinging the polynomial.
        let values: Vec<f64> = line.log_densities.iter().map(|v| (v - peak).max(-60.0)).collect();
        let edges: Vec<f64> = (0..=(values.len() - 1) * CELLS)
            .map(|edge| interpolate(&values, edge as f64 / CELLS as f64))
            .collect();
        let mut total = 0.0;
        let cumulative = edges.windows(2).map(|cell| {
            let rise = cell[1] - cell[0];
            total += cell[0].exp() * if rise.abs() < 1e-9 { 1.0 } else { rise.exp_m1() / rise };
            total
        });
        let cumulative = cumulative.collect();
        Self { first: line.first, width: line.step / CELLS as f64, edges, cumulative }
    }

    pub fn quantile(&self, p: f64) -> f64 {
        let last = self.cumulative.len() - 1;
        let target = p * self.cumulative[last];
        let cell = self.cumulative.partition_point(|&sum| sum < target).min(last);
        let before = if cell == 0 { 0.0 } else { self.cumulative[cell - 1] };
        let share = (target - before) / (self.cumulative[cell] - before);
        let rise = self.edges[cell + 1] - self.edges[cell];
        let within = if rise.abs() < 1e-9 { share } else { (share * rise.exp_m1()).ln_1p() / rise };
        self.first + (cell as f64 + within) * self.width
    }
}

/// Lagrange's polynomial through the values nearest to the fractional index `at`.
fn interpolate(values: &[f64], at: f64) -> f64 {
    let count = STENCIL.min(values.len());
    let start = (at as usize).saturating_sub(STENCIL / 2 - 1).min(values.len() - count);
    let nodes = start..start + count;
    let weight = |i: usize| {
        let others =
            nodes.clone().filter(|&j| j != i).map(|j| (at - j as f64, i as f64 - j as f64));
        let (top, bottom) = others.fold((1.0, 1.0), |p, factor| (p.0 * factor.0, p.1 * factor.1));
        top / bottom
    };
    nodes.clone().map(|i| values[i] * weight(i)).sum()
}
