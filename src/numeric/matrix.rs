//! Small dense matrices, held as flat slices.

use faer::linalg::solvers::Solve;
use faer::mat::{AsMatMut, AsMatRef};
use faer::{Accum, Mat, MatMut, MatRef, Par, Side};

pub fn view(matrix: &[f64], size: usize) -> MatRef<'_, f64> {
    MatRef::from_row_major_slice(matrix, size, size)
}

pub fn view_mut(matrix: &mut [f64], size: usize) -> MatMut<'_, f64> {
    MatMut::from_row_major_slice_mut(matrix, size, size)
}

/// Vectors of this length that stand one after the other, as the columns of a matrix.
pub fn columns(vectors: &[f64], length: usize) -> MatRef<'_, f64> {
    MatRef::from_column_major_slice(vectors, length, vectors.len() / length)
}

pub fn columns_mut(vectors: &mut [f64], length: usize) -> MatMut<'_, f64> {
    MatMut::from_column_major_slice_mut(vectors, length, vectors.len() / length)
}

/// Writes a·b to `out`, or adds it, on this thread.
pub fn product(
    mut out: impl AsMatMut<T = f64, Rows = usize, Cols = usize>,
    accum: Accum,
    a: impl AsMatRef<T = f64, Rows = usize, Cols = usize>,
    b: impl AsMatRef<T = f64, Rows = usize, Cols = usize>,
) {
    let (a, b) = (a.as_mat_ref(), b.as_mat_ref());
    faer::linalg::matmul::matmul(out.as_mat_mut(), accum, a, b, 1.0, Par::Seq);
}

/// The lower Cholesky factor, if the matrix is positive definite.
pub fn cholesky(matrix: &[f64], size: usize) -> Option<Mat<f64>> {
    Some(view(matrix, size).llt(Side::Lower).ok()?.L().to_owned())
}

/// Overwrites `vector` with `matrix⁻¹·vector`, or tells that the matrix is not positive definite.
#[inline]
pub fn solve(matrix: &[f64], vector: &mut [f64]) -> bool {
    // One and two unknowns are solved once per group, where a library call would dominate.
    match (matrix, vector) {
        (&[a], [x]) => {
            *x /= a;
            a > 0.0
        }
        (&[a, b, _, d], [x, y]) => {
            let (slope, pivot) = (b / a, d - b * (b / a));
            *y = (*y - slope * *x) / pivot;
            *x = *x / a - slope * *y;
            a > 0.0 && pivot > 0.0
        }
        (_, vector) => {
            let size = vector.len();
            let factor = view(matrix, size).llt(Side::Lower);
            let column = MatMut::from_column_major_slice_mut(vector, size, 1);
            factor.map(|factor| factor.solve_in_place(column)).is_ok()
        }
    }
}

/// Applies a function to a symmetric matrix's eigenvalues.
pub fn spectral(matrix: MatRef<f64>, function: impl Fn(f64) -> f64) -> Mat<f64> {
    let Ok(eigen) = matrix.self_adjoint_eigen(Side::Lower) else {
        return Mat::identity(matrix.nrows(), matrix.nrows());
    };
    Mat::from_fn(matrix.nrows(), matrix.nrows(), |i, j| eigen.U()[(i, j)] * function(eigen.S()[j]))
        * eigen.U().transpose()
}
