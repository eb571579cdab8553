use std::ops::Range;

use faer::linalg::matmul::triangular::{BlockStructure, matmul};
use faer::linalg::triangular_solve::solve_lower_triangular_in_place;
use faer::{Accum, Mat, MatMut, Par};
use rand::RngExt;
use rand_distr::StandardNormal;

use super::{Distribution, Moments, Query, StudentT, Univariate, draw_log_gamma};
use crate::numeric::special::{LN_SQRT_TAU, ln_rising_rest};
use crate::runtime::{Stream, checked_chunks};

/// A multivariate Student t, or with `df` of `None` a multivariate normal.
pub struct Elliptical {
    pub centre: Vec<f64>,
    /// The lower Cholesky factor of the scale matrix.
    pub factor: Mat<f64>,
    pub df: Option<f64>,
}

impl Elliptical {
    /// Cuts so many vectors into runs whose product with a matrix of this size takes some tens of
    /// milliseconds, with a checkpoint between them.
    pub fn runs(size: usize, vectors: usize) -> impl Iterator<Item = Range<usize>> {
        checked_chunks(0..vectors, ((1 << 28) / (size * size)).max(1))
    }

    pub fn log_peak(&self) -> f64 {
        let size = self.centre.len();
        let log_volume: f64 = (0..size).map(|i| self.factor[(i, i)].ln() + LN_SQRT_TAU).sum();
        self.df.map_or(0.0, |df| ln_rising_rest(0.5 * df, 0.5 * size as f64)) - log_volume
    }

    /// Expresses the columns of `vectors` in units of the scale matrix.
    pub fn whiten(&self, mut vectors: MatMut<f64>) {
        for run in Self::runs(self.centre.len(), vectors.ncols()) {
            let vectors = vectors.as_mut().subcols_mut(run.start, run.len());
            solve_lower_triangular_in_place(self.factor.as_ref(), vectors, Par::Seq);
        }
    }
}

impl Distribution for Elliptical {
    fn score(&self, query: Query, x: &[f64], out: &mut [f64]) {
        debug_assert_eq!(query, Query::LogDensity);
        let (size, log_peak) = (self.centre.len(), self.log_peak());
        let mut deviations =
            Mat::from_fn(size, out.len(), |i, row| x[row * size + i] - self.centre[i]);
        self.whiten(deviations.as_mut());
        for ((deviation, row), out) in deviations.col_iter().zip(x.chunks(size)).zip(out) {
            let distance: f64 = deviation.iter().map(|z| z * z).sum();
            *out = match self.df {
                _ if row.iter().any(|x| x.is_nan()) => f64::NAN,
                _ if !distance.is_finite() => f64::NEG_INFINITY,
                Some(df) => log_peak - 0.5 * (df + size as f64) * (distance / df).ln_1p(),
                None => log_peak - 0.5 * distance,
            };
        }
    }

    fn each_moments(&self) -> Option<Vec<Moments>> {
        let component = |(i, &mean): (usize, &f64)| {
            let sd = self.factor.row(i).subcols(0, i + 1).norm_l2();
            self.df.map_or(Some(Moments { mean, sd }), |df| StudentT::new(mean, sd, df).moments())
        };
        self.centre.iter().enumerate().map(component).collect()
    }

    fn draw(&self, rng: &mut Stream, out: &mut [f64]) {
        let (size, rows) = (self.centre.len(), out.len() / self.centre.len());
        let mut standard = Mat::from_fn(size, rows, |_, _| rng.sample::<f64, _>(StandardNormal));
        for (column, out) in standard.col_iter_mut().zip(out.chunks_mut(size)) {
            let stretch = self.df.map_or(1.0, |df| (-0.5 * draw_log_gamma(0.5 * df, rng)).exp());
            column.iter_mut().for_each(|z| *z *= stretch);
            out.copy_from_slice(&self.centre);
        }
        let out = MatMut::from_column_major_slice_mut(out, size, rows);
        let (full, lower) = (BlockStructure::Rectangular, BlockStructure::TriangularLower);
        matmul(out, full, Accum::Add, &self.factor, lower, &standard, full, 1.0, Par::Seq);
    }
}
