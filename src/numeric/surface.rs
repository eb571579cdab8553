//! A costly smooth function of two variables, replaced by Chebyshev tiles as they are needed.

use std::f64::consts::PI;

use once_cell::race::OnceBox;

const ORDER: usize = 8;
/// A tile whose highest coefficients exceed this has not converged, and is not used.
const TOLERANCE: f64 = 2e-6;

type Tile = [[f64; ORDER]; ORDER];

/// Unit tiles over `0..=ROWS` by `0..=COLUMNS`, for a function with `K` values.
///
/// A tile depends on its place alone, so a value never depends on what was asked before. Racing
/// threads may both build a tile; none waits, which keeps a fork safe.
pub struct Surface<const ROWS: usize, const COLUMNS: usize, const K: usize> {
    tiles: [[OnceBox<Option<[Tile; K]>>; COLUMNS]; ROWS],
}

impl<const ROWS: usize, const COLUMNS: usize, const K: usize> Surface<ROWS, COLUMNS, K> {
    pub const fn empty() -> Self {
        Self { tiles: [const { [const { OnceBox::new() }; COLUMNS] }; ROWS] }
    }

    /// The function's values, if there is a good tile here. It must be the same at every call.
    #[inline(always)]
    pub fn at(
        &self,
        x: f64,
        y: f64,
        function: impl Fn(f64, f64) -> Option<[f64; K]>,
    ) -> Option<[f64; K]> {
        if !((0.0..=ROWS as f64).contains(&x) && (0.0..=COLUMNS as f64).contains(&y)) {
            return None;
        }
        let (row, column) = ((x as usize).min(ROWS - 1), (y as usize).min(COLUMNS - 1));
        let (left, bottom) = (row as f64, column as f64);
        let tiles = self.tiles[row][column]
            .get_or_init(|| Box::new(build(|x, y| function(left + x, bottom + y))));
        let (across, up) = (basis(2.0 * (x - left) - 1.0), basis(2.0 * (y - bottom) - 1.0));
        let mut values = [0.0; K];
        for (value, tile) in values.iter_mut().zip(tiles.as_ref()?) {
            let mut line = [0.0; ORDER];
            for i in 0..ORDER {
                for j in 0..ORDER {
                    line[j] += across[i] * tile[i][j];
                }
            }
            *value = (0..ORDER).map(|j| line[j] * up[j]).sum();
        }
        Some(values)
    }
}

/// The coefficients on the unit square, if they have converged.
#[cold]
fn build<const K: usize>(function: impl Fn(f64, f64) -> Option<[f64; K]>) -> Option<[Tile; K]> {
    let nodes: [f64; ORDER] = std::array::from_fn(|i| (PI * (i as f64 + 0.5) / ORDER as f64).cos());
    let norm = |degree: usize| (if degree == 0 { 1.0 } else { 2.0 }) / ORDER as f64;
    let mut tiles = [Tile::default(); K];
    for (u, v) in nodes.iter().flat_map(|&u| nodes.map(|v| (u, v))) {
        let (across, up) = (basis(u), basis(v));
        for (tile, value) in tiles.iter_mut().zip(function(0.5 * (u + 1.0), 0.5 * (v + 1.0))?) {
            for (i, j) in (0..ORDER * ORDER).map(|k| (k / ORDER, k % ORDER)) {
                tile[i][j] += value * norm(i) * across[i] * norm(j) * up[j];
            }
        }
    }
    let size = |tile: &Tile, degree: usize| {
        (0..ORDER).map(|k| tile[k][degree].abs() + tile[degree][k].abs()).sum::<f64>()
    };
    // Symmetry can make every other coefficient vanish, so two degrees are looked at.
    let converged =
        |tile| size(tile, ORDER - 1) < TOLERANCE && size(tile, ORDER - 2) < 10.0 * TOLERANCE;
    tiles.iter().all(converged).then_some(tiles)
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
    fn is_accurate_and_declines_outside_and_across_a_kink() {
        let function = |x: f64, y: f64| (0.5 * x + y).sin() + (x - 1.5).abs();
        let surface = Surface::<3, 2, 1>::empty();
        for (x, y) in (0..400).map(|i| (f64::from(i) / 99.0 - 0.5, f64::from(i % 21) / 10.0)) {
            match surface.at(x, y, |x, y| Some([function(x, y)])) {
                Some([value]) => assert!((value - function(x, y)).abs() < 1e-7),
                None => assert!(!(0.0..1.0).contains(&x) && !(2.0..3.0).contains(&x)),
            }
        }
    }
}
