//! A costly smooth function of two variables, replaced by Chebyshev tiles as they are needed.

use std::f64::consts::PI;

use once_cell::race::OnceBox;

const ORDER: usize = 8;
/// A tile whose highest coefficients exceed this has not converged, and is not used.
const TOLERANCE: f64 = 2e-6;

type Tile = [[f64; ORDER]; ORDER];

/// Unit tiles over `0..=ROWS` by `0..=COLUMNS`.
///
/// A tile depends on its place alone, so a value never depends on what was asked before. Racing
/// threads may both build a tile; none waits, which keeps a fork safe.
pub struct Surface<const ROWS: usize, const COLUMNS: usize> {
    function: fn(f64, f64) -> f64,
    tiles: [[OnceBox<Option<Tile>>; COLUMNS]; ROWS],
}

impl<const ROWS: usize, const COLUMNS: usize> Surface<ROWS, COLUMNS> {
    pub const fn new(function: fn(f64, f64) -> f64) -> Self {
        Self { function, tiles: [const { [const { OnceBox::new() }; COLUMNS] }; ROWS] }
    }

    /// The function's value: from a tile where there is a good one, and otherwise directly.
    #[inline(always)]
    pub fn at(&self, x: f64, y: f64) -> f64 {
        if (0.0..=ROWS as f64).contains(&x) && (0.0..=COLUMNS as f64).contains(&y) {
            let (row, column) = ((x as usize).min(ROWS - 1), (y as usize).min(COLUMNS - 1));
            let (left, bottom) = (row as f64, column as f64);
            if let Some(tile) = self.tiles[row][column].get_or_init(|| self.build(left, bottom)) {
                let (across, up) = (basis(2.0 * (x - left) - 1.0), basis(2.0 * (y - bottom) - 1.0));
                let mut line = [0.0; ORDER];
                for i in 0..ORDER {
                    for j in 0..ORDER {
                        line[j] += across[i] * tile[i][j];
                    }
                }
                return (0..ORDER).map(|j| line[j] * up[j]).sum();
            }
        }
        (self.function)(x, y)
    }

    #[cold]
    fn build(&self, left: f64, bottom: f64) -> Box<Option<Tile>> {
        let nodes: [f64; ORDER] =
            std::array::from_fn(|i| (PI * (i as f64 + 0.5) / ORDER as f64).cos());
        let norm = |degree: usize| (if degree == 0 { 1.0 } else { 2.0 }) / ORDER as f64;
        let mut tile = Tile::default();
        for (u, v) in nodes.iter().flat_map(|&u| nodes.map(|v| (u, v))) {
            let value = (self.function)(left + 0.5 * (u + 1.0), bottom + 0.5 * (v + 1.0));
            let (across, up) = (basis(u), basis(v));
            for (i, j) in (0..ORDER * ORDER).map(|k| (k / ORDER, k % ORDER)) {
                tile[i][j] += value * norm(i) * across[i] * norm(j) * up[j];
            }
        }
        let size = |degree: usize| {
            (0..ORDER).map(|k| tile[k][degree].abs() + tile[degree][k].abs()).sum::<f64>()
        };
        // Symmetry can make every other coefficient vanish, so two degrees are looked at.
        let highest = size(ORDER - 1).max(0.1 * size(ORDER - 2));
        Box::new((highest < TOLERANCE).then_some(tile))
    }
}

/// The Chebyshev polynomials at `x`.
#[inline(always)]
fn basis(x: f64) -> [f64; ORDER] {
    let mut values = [1.0; ORDER];
    values[1] = x;
    for degree in 2..ORDER {
        values[degree] = 2.0 * values[degree / 2] * values[degree.div_ceil(2)] - values[degree % 2];
    }
    values
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn is_accurate_inside_outside_and_across_a_kink() {
        let function = |x: f64, y: f64| (0.5 * x + y).sin() + (x - 1.5).abs();
        let surface = Surface::<3, 2>::new(function);
        for (x, y) in (0..400).map(|i| (f64::from(i) / 99.0 - 0.5, f64::from(i % 23) / 10.0)) {
            assert!((surface.at(x, y) - function(x, y)).abs() < 1e-7);
        }
    }
}
