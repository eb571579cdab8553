//! Two symmetric matrices, made diagonal by one change of basis.

use faer::{Mat, Side};

use crate::numeric::matrix::{columns_mut, view};

/// For a positive definite `metric`, writes the vectors, one after the other, that it makes
/// orthonormal and `other` diagonal, and that diagonal. Tells whether it worked.
pub fn diagonalize(metric: &[f64], other: &[f64], basis: &mut [f64], values: &mut [f64]) -> bool {
    // A small regression is fitted once for each group, where the library's set-up would take
    // several times as long as all the rest.
    match values.len() {
        1 => small::<1>(metric, other, basis, values),
        2 => small::<2>(metric, other, basis, values),
        3 => small::<3>(metric, other, basis, values),
        4 => small::<4>(metric, other, basis, values),
        5 => small::<5>(metric, other, basis, values),
        6 => small::<6>(metric, other, basis, values),
        _ => large(metric, other, basis, values).is_some(),
    }
}

fn large(metric: &[f64], other: &[f64], basis: &mut [f64], values: &mut [f64]) -> Option<()> {
    let (size, mut whitener) = (values.len(), Mat::identity(values.len(), values.len()));
    view(metric, size).llt(Side::Lower).ok()?.L().solve_lower_triangular_in_place(&mut whitener);
    let whitened = &whitener * view(other, size) * whitener.transpose();
    let eigen = whitened.self_adjoint_eigen(Side::Lower).ok()?;
    columns_mut(basis, size).copy_from(whitener.transpose() * eigen.U());
    values.iter_mut().zip(eigen.S().column_vector().iter()).for_each(|(out, value)| *out = *value);
    Some(())
}

/// Gram–Schmidt in the metric, and then Jacobi's rotations.
#[allow(clippy::needless_range_loop)]
fn small<const N: usize>(
    metric: &[f64],
    other: &[f64],
    basis: &mut [f64],
    values: &mut [f64],
) -> bool {
    use std::array::from_fn;
    let dot = |a: &[f64; N], b: &[f64; N]| (0..N).map(|k| a[k] * b[k]).sum::<f64>();
    let apply = |matrix: &[f64], v: &[f64; N]| -> [f64; N] {
        from_fn(|i| dot(&matrix.as_chunks().0[i], v))
    };
    let (mut vectors, mut images) = ([[0.0; N]; N], [[0.0; N]; N]);
    for j in 0..N {
        let v = from_fn(|k| {
            f64::from(k == j) - (0..j).map(|i| images[i][j] * vectors[i][k]).sum::<f64>()
        });
        let image = apply(metric, &v);
        let inverse = dot(&v, &image).sqrt().recip();
        (vectors[j], images[j]) = (v.map(|x| x * inverse), image.map(|x| x * inverse));
    }
    let images = vectors.map(|v| apply(other, &v));
    let mut a: [[f64; N]; N] = from_fn(|i| from_fn(|j| dot(&vectors[i], &images[j])));
    for _ in 0..30 {
        let mut largest: f64 = 0.0;
        (0..N).for_each(|i| (0..i).for_each(|j| largest = largest.max(a[i][j].abs())));
        if !(largest > 1e-15) {
            break;
        }
        // Constant rounds keep the matrices in registers.
        round::<N, 0>(&mut a, &mut vectors);
        round::<N, 1>(&mut a, &mut vectors);
        round::<N, 2>(&mut a, &mut vectors);
        round::<N, 3>(&mut a, &mut vectors);
        round::<N, 4>(&mut a, &mut vectors);
    }
    basis.copy_from_slice(vectors.as_flattened());
    (0..N).for_each(|j| values[j] = a[j][j]);
    basis.iter().all(|x| x.is_finite())
}

/// One round of a tournament between the axes. Its pairs share no index, so their square roots and
/// divisions overlap in the processor.
#[inline(always)]
fn round<const N: usize, const ROUND: usize>(a: &mut [[f64; N]; N], vectors: &mut [[f64; N]; N]) {
    let ring = N - 1 + N % 2;
    if ROUND >= ring {
        return;
    }
    for pair in N % 2..N.div_ceil(2) {
        let (p, q) =
            ((ROUND + pair) % ring, if pair == 0 { ring } else { (ROUND + ring - pair) % ring });
        let (half, cross) = (0.5 * (a[q][q] - a[p][p]), a[p][q]);
        let long = half + (half * half + cross * cross + 1e-200).sqrt().copysign(half);
        let (inverse, gain) = ((long * long + cross * cross).sqrt().recip(), cross * cross / long);
        let (cos, sin, ends) = (long * inverse, cross * inverse, (a[p][p] - gain, a[q][q] + gain));
        for k in 0..N {
            for rows in [&mut *vectors, &mut *a] {
                (rows[p][k], rows[q][k]) =
                    (cos * rows[p][k] - sin * rows[q][k], sin * rows[p][k] + cos * rows[q][k]);
            }
        }
        (0..N).for_each(|k| (a[k][p], a[k][q]) = (a[p][k], a[q][k]));
        (a[p][p], a[q][q], a[p][q], a[q][p]) = (ends.0, ends.1, 0.0, 0.0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_matrices_become_diagonal_at_every_size() {
        for size in 1..9 {
            let entry = |at: usize| 1.0 / (1 + at / size + at % size) as f64;
            let other: Vec<f64> = (0..size * size).map(entry).collect();
            let metric: Vec<f64> = (0..size * size)
                .map(|at| entry(at).sqrt() + f64::from(at % (size + 1) == 0))
                .collect();
            let (mut basis, mut values) = (other.clone(), vec![0.0; size]);
            assert!(diagonalize(&metric, &other, &mut basis, &mut values));
            let turned =
                |matrix| view(&basis, size) * view(matrix, size) * view(&basis, size).transpose();
            let diagonal = Mat::from_fn(size, size, |i, j| if i == j { values[i] } else { 0.0 });
            assert!((turned(&metric) - Mat::<f64>::identity(size, size)).norm_max() < 1e-14);
            assert!((turned(&other) - diagonal).norm_max() < 1e-14);
        }
    }
}
