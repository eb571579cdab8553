//! Vectors and matrices of one or two dimensions, for loops that handle one for each group. A
//! library call would cost far more than their arithmetic.

use std::ops::{Add, AddAssign, Mul, Sub, SubAssign};

use super::vector::inlined;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Matrix<const ROWS: usize, const COLUMNS: usize>(pub [[f64; COLUMNS]; ROWS]);

pub type Square<const K: usize> = Matrix<K, K>;
pub type Vector<const K: usize> = Matrix<K, 1>;

impl<const R: usize, const C: usize> Matrix<R, C> {
    pub const ZERO: Self = Self([[0.0; C]; R]);

    #[inline(always)]
    pub fn from_fn(entry: impl Fn(usize, usize) -> f64) -> Self {
        let mut matrix = Self::ZERO;
        for at in 0..R * C {
            matrix.0[at / C][at % C] = entry(at / C, at % C);
        }
        matrix
    }

    /// From the first of these values, row after row.
    #[inline(always)]
    pub fn read(values: &[f64]) -> Self {
        Self::from_fn(|i, j| values[i * C + j])
    }

    #[inline(always)]
    pub fn entries(&self) -> &[f64] {
        self.0.as_flattened()
    }

    #[inline(always)]
    pub fn transpose(self) -> Matrix<C, R> {
        Matrix::from_fn(|i, j| self.0[j][i])
    }

    /// The sum of the entries' products.
    #[inline(always)]
    pub fn dot(self, other: Self) -> f64 {
        sum(R * C, inlined!(|at| self.entries()[at] * other.entries()[at]))
    }
}

impl<const K: usize> Square<K> {
    #[inline(always)]
    pub fn identity() -> Self {
        Self::from_fn(|i, j| f64::from(i == j))
    }

    #[inline(always)]
    pub fn determinant(self) -> f64 {
        const { assert!(K == 1 || K == 2) };
        let (a, last) = (self.0, K - 1);
        if K == 1 { a[0][0] } else { a[0][0] * a[last][last] - a[0][last] * a[last][0] }
    }

    #[inline(always)]
    pub fn inverse(self) -> Self {
        let cofactor = |i: usize, j: usize| match K {
            1 => 1.0,
            _ if i == j => self.0[1 - i][1 - i],
            _ => -self.0[i][j],
        };
        Self::from_fn(cofactor) * self.determinant().recip()
    }

    /// Without the asymmetry that rounding leaves.
    #[inline(always)]
    pub fn symmetric(self) -> Self {
        (self + self.transpose()) * 0.5
    }

    /// Of a symmetric matrix, the least and the greatest.
    #[inline(always)]
    pub fn eigenvalues(self) -> [f64; 2] {
        let (first, last) = (self.0[0][0], self.0[K - 1][K - 1]);
        let across = if K == 1 { 0.0 } else { self.0[0][K - 1] };
        let radius = (0.25 * (first - last) * (first - last) + across * across).sqrt();
        [first.midpoint(last) - radius, first.midpoint(last) + radius]
    }

    /// Applies a function to a symmetric matrix's eigenvalues, by Sylvester's formula.
    #[inline(always)]
    pub fn spectral(self, function: impl Fn(f64) -> f64) -> Self {
        let [low, high] = self.eigenvalues();
        let least = function(low);
        let slope = if high > low { (function(high) - least) / (high - low) } else { 0.0 };
        Self::identity() * least + (self - Self::identity() * low) * slope
    }

    /// The lower Cholesky factor.
    #[inline(always)]
    pub fn root(self) -> Self {
        let first = self.0[0][0].sqrt();
        let across = self.0[K - 1][0] / first;
        Self::from_fn(|i, j| match (i, j) {
            (0, 0) => first,
            (0, _) => 0.0,
            (_, 0) => across,
            _ => (self.0[i][j] - across * across).sqrt(),
        })
    }

    /// self·inner·selfᵀ.
    #[inline(always)]
    pub fn sandwich(self, inner: Self) -> Self {
        (self * inner * self.transpose()).symmetric()
    }
}

/// Of at least one term. An iterator's sum is not always inlined.
#[inline(always)]
fn sum(count: usize, term: impl Fn(usize) -> f64) -> f64 {
    let mut total = term(0);
    for at in 1..count {
        total += term(at);
    }
    total
}

macro_rules! entrywise {
    ($trait:ident, $method:ident, $assigning:ident, $assign:ident) => {
        impl<const R: usize, const C: usize> $trait for Matrix<R, C> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self::from_fn(|i, j| self.0[i][j].$method(other.0[i][j]))
            }
        }

        impl<const R: usize, const C: usize> $assigning for Matrix<R, C> {
            #[inline(always)]
            fn $assign(&mut self, other: Self) {
                *self = self.$method(other);
            }
        }
    };
}

entrywise!(Add, add, AddAssign, add_assign);
entrywise!(Sub, sub, SubAssign, sub_assign);

impl<const R: usize, const C: usize> Mul<f64> for Matrix<R, C> {
    type Output = Self;

    #[inline(always)]
    fn mul(self, factor: f64) -> Self {
        Self::from_fn(|i, j| self.0[i][j] * factor)
    }
}

impl<const R: usize, const M: usize, const C: usize> Mul<Matrix<M, C>> for Matrix<R, M> {
    type Output = Matrix<R, C>;

    #[inline(always)]
    fn mul(self, other: Matrix<M, C>) -> Matrix<R, C> {
        Matrix::from_fn(inlined!(|i, j| sum(M, inlined!(|k| self.0[i][k] * other.0[k][j]))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn inverses_and_roots_multiply_back() {
        let matrix = Matrix([[4.0, -1.0], [-1.0, 0.5]]);
        let (root, half) = (matrix.root(), matrix.spectral(f64::sqrt));
        let products = [root * root.transpose(), half * half, matrix * matrix * matrix.inverse()];
        for product in products {
            assert!((product - matrix).entries().iter().all(|error| error.abs() < 1e-13));
        }
        assert_eq!(Matrix([[4.0]]).spectral(f64::sqrt).inverse().entries(), [0.5]);
    }
}
