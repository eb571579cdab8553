//! Loops over a block's columns. A sampler spends its time in the first two, where they are twice
//! as fast as a general matrix-vector product.

use faer::Mat;
use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f64x8};

use crate::numeric::vector::widened;

const LANES: usize = 8;
/// The rows whose sums are held in registers.
const STRIP: usize = 4 * LANES;

/// `each_row!(a, b, |i, a, b| (new_a, new_b))` replaces the entries of two slices, in a loop that
/// vectorises if the body has no branches. The body must be inlined for that.
macro_rules! each_row {
    ($first:expr, $second:expr, |$($argument:pat_param),*| $body:expr) => {
        $crate::linear::update_pairs($first, $second, #[inline(always)] move |$($argument),*| $body)
    };
}

/// Replaces each value by an inlined function of it, with vector instructions.
macro_rules! map_values {
    ($values:expr, $function:path) => {
        $crate::numeric::vector::widened!(for value in $values.iter_mut() {
            *value = $function(*value)
        })
    };
}
pub(crate) use {each_row, map_values};

#[inline(always)]
pub fn update_pairs(a: &mut [f64], b: &mut [f64], pair: impl Fn(usize, f64, f64) -> (f64, f64)) {
    #[inline(always)]
    fn run(a: &mut [f64], b: &mut [f64], pair: impl Fn(usize, f64, f64) -> (f64, f64)) {
        let b = &mut b[..a.len()];
        for i in 0..a.len() {
            (a[i], b[i]) = pair(i, a[i], b[i]);
        }
    }
    widened!(run(a, b, pair));
}

/// Writes x·coefficients.
pub fn multiply(x: &Mat<f64>, coefficients: &[f64], out: &mut [f64]) {
    #[inline(always)]
    fn add<const N: usize>(x: &Mat<f64>, first: usize, coefficients: [f64; N], out: &mut [f64]) {
        let columns: [&[f64]; N] = std::array::from_fn(|j| &x.col_as_slice(first + j)[..out.len()]);
        for (i, out) in out.iter_mut().enumerate() {
            *out += (1..N).fold(columns[0][i] * coefficients[0], |sum, j| {
                sum + columns[j][i] * coefficients[j]
            });
        }
    }
    #[inline(always)]
    fn run(x: &Mat<f64>, coefficients: &[f64], out: &mut [f64]) {
        out.fill(0.0);
        let (fours, rest) = coefficients.as_chunks::<4>();
        for (k, &four) in fours.iter().enumerate() {
            add(x, 4 * k, four, out);
        }
        for (j, &one) in rest.iter().enumerate() {
            add(x, 4 * fours.len() + j, [one], out);
        }
    }
    widened!(run(x, coefficients, out));
}

/// Adds xᵀ·values to `sums`.
pub fn add_products(x: &Mat<f64>, values: &[f64], sums: &mut [f64]) {
    dispatch!(Level::new(), simd => {
        for (j, sum) in sums.iter_mut().enumerate().rev() {
            *sum += dot_with(simd, x.col_as_slice(j), values);
        }
    })
}

/// For a few terms, where choosing the vector instructions would take longer than the sum.
#[inline(always)]
pub fn short_dot(a: &[f64], b: &[f64]) -> f64 {
    let mut sum = -0.0;
    for i in 0..a.len().min(b.len()) {
        sum += a[i] * b[i];
    }
    sum
}

pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    dispatch!(Level::new(), simd => dot_with(simd, a, b))
}

#[inline(always)]
fn dot_with<S: Simd>(simd: S, a: &[f64], b: &[f64]) -> f64 {
    let ((a_strips, a), (b_strips, b)) = (a.as_chunks::<STRIP>(), b.as_chunks::<STRIP>());
    let mut sums = [f64x8::splat(simd, 0.0); STRIP / LANES];
    for (a, b) in a_strips.iter().zip(b_strips) {
        for (k, sum) in sums.iter_mut().enumerate() {
            *sum += f64x8::from_slice(simd, &a[k * LANES..][..LANES])
                * f64x8::from_slice(simd, &b[k * LANES..][..LANES]);
        }
    }
    let ((a_lanes, a), (b_lanes, b)) = (a.as_chunks::<LANES>(), b.as_chunks::<LANES>());
    for (a, b) in a_lanes.iter().zip(b_lanes) {
        sums[0] += f64x8::from_slice(simd, a) * f64x8::from_slice(simd, b);
    }
    let (low, high) = ((sums[0] + sums[1]) + (sums[2] + sums[3])).split();
    let (low, high) = (low + high).split();
    let pair = low + high;
    a.iter().zip(b).fold(pair[0] + pair[1], |sum, (a, b)| sum + a * b)
}

/// The length of each row. A floor keeps a row of zeros from being divided by.
pub fn row_norms(columns: &[f64], norms: &mut [f64]) {
    #[inline(always)]
    fn run(columns: &[f64], norms: &mut [f64]) {
        norms.fill(1e-200);
        for column in columns.chunks_exact(norms.len()) {
            norms.iter_mut().zip(column).for_each(|(sum, z)| *sum += z * z);
        }
        norms.iter_mut().for_each(|sum| *sum = sum.sqrt());
    }
    widened!(run(columns, norms));
}

pub fn scale_rows(columns: &[f64], factors: &[f64], out: &mut [f64]) {
    #[inline(always)]
    fn run(columns: &[f64], factors: &[f64], out: &mut [f64]) {
        let count = factors.len();
        for (column, out) in columns.chunks_exact(count).zip(out.chunks_exact_mut(count)) {
            out.iter_mut().zip(column).zip(factors).for_each(|((out, z), by)| *out = z * by);
        }
    }
    widened!(run(columns, factors, out));
}
