//! A group's rows, turned so that each tells of one direction of the coefficients alone.
//!
//! Under the prior, log σ = μ + τ·t and the coefficients are m + c·t + L·u, for standard normal t
//! and u. Rotations make the rows of R·L orthogonal. Given t, their residuals are then independent.

use super::Triangle;
use crate::inference::sampling::Gaussian;
use crate::linear::short_dot;

/// Jacobi's method converges quadratically, in under ten sweeps.
const MOST_SWEEPS: usize = 40;

/// One turned row: `residual − drift·t` is √`variance` times the u along it, plus the noise.
#[derive(Clone, Copy)]
pub struct Axis {
    pub variance: f64,
    pub residual: f64,
    pub drift: f64,
}

#[derive(Default)]
pub struct Axes {
    pub each: Vec<Axis>,
    /// For each axis: its row of R·L, its drift and its residual.
    rows: Vec<f64>,
}

impl Axes {
    /// The last sweep is the first to meet no cosine above `tolerance`, and leaves about its
    /// square.
    #[inline(always)]
    pub fn turn(&mut self, prior: &Gaussian, triangle: Triangle, size: usize, tolerance: f64) {
        let width = size + 2;
        self.rows.resize(triangle.rank * width, 0.0);
        for (out, row) in
            self.rows.chunks_exact_mut(width).zip(triangle.rows.chunks_exact(size + 1))
        {
            for (j, out) in out[..=size].iter_mut().enumerate() {
                *out = short_dot(&row[..size], &prior.factor.col_as_slice(j)[..size]);
            }
            out[size + 1] = row[size] - short_dot(&row[..size], &prior.mean[..size]);
        }
        for _ in 0..MOST_SWEEPS {
            let mut is_last = true;
            for i in 1..triangle.rank {
                let (earlier, rest) = self.rows.split_at_mut(i * width);
                for other in earlier.chunks_exact_mut(width) {
                    is_last &= rotate(other, &mut rest[..width], size, tolerance);
                }
            }
            if is_last {
                break;
            }
        }
        self.each.clear();
        self.each.extend(self.rows.chunks_exact(width).map(|row| Axis {
            variance: short_dot(&row[..size], &row[..size]),
            drift: row[size],
            residual: row[size + 1],
        }));
    }

    /// An axis's direction in u, with the squared length `variance`.
    #[inline(always)]
    pub fn direction(&self, axis: usize, size: usize) -> &[f64] {
        &self.rows[axis * (size + 2)..][..size]
    }
}

/// Makes the first `size` entries of two rows orthogonal (Hestenes, 1958), and tells whether they
/// nearly were. This is done for each group in each pass, where a library call would dominate.
#[inline(always)]
fn rotate(a: &mut [f64], b: &mut [f64], size: usize, tolerance: f64) -> bool {
    let (left, right) = (&a[..size], &b[..size]);
    let (aa, bb, ab) = (short_dot(left, left), short_dot(right, right), short_dot(left, right));
    let (square, limit) = (ab * ab, tolerance * tolerance * aa * bb);
    if square > tolerance * tolerance * limit {
        let gap = 0.5 * (bb - aa);
        let radius = (gap * gap + square).sqrt();
        let side = gap.abs() + radius;
        let scale = (2.0 * radius * side).sqrt().recip();
        let (cos, sin) = (side * scale, ab * scale * gap.signum());
        for j in 0..a.len() {
            (a[j], b[j]) = (cos * a[j] - sin * b[j], sin * a[j] + cos * b[j]);
        }
    }
    square <= limit
}
