use faer::linalg::matmul::matmul;
use faer::{Accum, Mat, MatMut, MatRef, Par, Side};
use rand_distr::StandardNormal;

use crate::runtime::{Stream, fill};

/// The distribution of `mean + factor·z` for a standard normal `z`. The factor is any square
/// root of the covariance.
#[derive(Clone, Debug)]
pub struct Gaussian {
    pub mean: Vec<f64>,
    pub factor: Mat<f64>,
}

impl Gaussian {
    pub fn independent(mean: Vec<f64>, sd: &[f64]) -> Self {
        let factor = Mat::from_fn(sd.len(), sd.len(), |i, j| if i == j { sd[i] } else { 0.0 });
        Self { mean, factor }
    }

    /// There is none unless `precision` is positive definite. The factor is upper triangular.
    pub fn from_precision(mean: Vec<f64>, precision: MatRef<f64>) -> Option<Self> {
        let mut factor = Mat::identity(mean.len(), mean.len());
        let root = precision.llt(Side::Lower).ok()?;
        root.L().transpose().solve_upper_triangular_in_place(&mut factor);
        Some(Self { mean, factor })
    }

    /// The mean and covariance of rows whose weights sum to 1, if they span all directions. The
    /// factor is lower triangular.
    pub fn from_rows(rows: &[f64], weights: &[f64]) -> Option<Self> {
        let size = rows.len() / weights.len();
        let mut mean = vec![0.0; size];
        for (row, weight) in rows.chunks(size).zip(weights) {
            mean.iter_mut().zip(row).for_each(|(mean, x)| *mean += weight * x);
        }
        let centred = Mat::from_fn(size, weights.len(), |j, i| {
            weights[i].sqrt() * (rows[i * size + j] - mean[j])
        });
        // Whether each coordinate has this share of its sd left, given those before it.
        let spans = |factor: &Mat<f64>, share: f64| {
            (0..size).all(|j| factor[(j, j)] > share * factor.row(j).norm_l2())
        };
        let products = (&centred * centred.transpose()).llt(Side::Lower).ok();
        let factor = products.map(|products| products.L().to_owned());
        // The products lose twice the digits that QR does, which counts for a far intercept.
        let factor = factor.filter(|factor| spans(factor, 1e-6)).or_else(|| {
            let qr = (weights.len() > size).then(|| centred.transpose().qr())?;
            let r = qr.thin_R();
            let factor = Mat::from_fn(size, size, |i, j| r[(j, i)] * r[(j, j)].signum());
            spans(&factor, 1e-12).then_some(factor)
        })?;
        Some(Self { mean, factor })
    }

    pub fn size(&self) -> usize {
        self.mean.len()
    }

    pub fn sd(&self) -> Vec<f64> {
        self.factor.row_iter().map(|row| row.norm_l2()).collect()
    }

    /// Maps rows of standard coordinates to rows of points.
    pub fn place(&self, standard: &[f64], points: &mut [f64]) {
        let (size, count) = (self.size(), points.len() / self.size());
        points.chunks_mut(size).for_each(|point| point.copy_from_slice(&self.mean));
        let points = MatMut::from_column_major_slice_mut(points, size, count);
        let standard = MatRef::from_column_major_slice(standard, size, count);
        matmul(points, Accum::Add, &self.factor, standard, 1.0, Par::Seq);
    }

    /// Maps rows of gradients to the standard coordinates.
    pub fn pull_back(&self, gradients: &[f64], standard: &mut [f64]) {
        let (size, count) = (self.size(), gradients.len() / self.size());
        let standard = MatMut::from_column_major_slice_mut(standard, size, count);
        let gradients = MatRef::from_column_major_slice(gradients, size, count);
        matmul(standard, Accum::Replace, self.factor.transpose(), gradients, 1.0, Par::Seq);
    }

    /// Fills `out` with independent rows.
    pub fn draw(&self, rng: &mut Stream, out: &mut [f64]) {
        let mut standard = vec![0.0; out.len()];
        fill(rng, StandardNormal, &mut standard);
        self.place(&standard, out);
    }
}
