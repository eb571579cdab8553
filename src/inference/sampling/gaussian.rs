use faer::{Accum, Col, ColRef, Mat, MatRef, Side};
use rand_distr::StandardNormal;

use crate::numeric::matrix::{columns, columns_mut, product};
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
        // faer's norm of a strided row underflows below 1e-160, and that of a column does not.
        self.factor.transpose().to_owned().col_iter().map(|column| column.norm_l2()).collect()
    }

    /// The Gaussian that has this mean and covariance in the standard coordinates, if there is one.
    pub fn with_moments(&self, mean: &Col<f64>, covariance: Mat<f64>) -> Option<Self> {
        let factor = &self.factor * covariance.llt(Side::Lower).ok()?.L();
        let mean = ColRef::from_slice(&self.mean) + &self.factor * mean;
        Some(Self { mean: mean.iter().copied().collect(), factor })
    }

    /// Maps rows of standard coordinates to rows of points.
    pub fn place(&self, standard: &[f64], points: &mut [f64]) {
        let size = self.size();
        points.chunks_mut(size).for_each(|point| point.copy_from_slice(&self.mean));
        product(columns_mut(points, size), Accum::Add, &self.factor, columns(standard, size));
    }

    pub fn placed(&self, standard: &[f64]) -> Vec<f64> {
        let mut points = vec![0.0; standard.len()];
        self.place(standard, &mut points);
        points
    }

    /// Maps rows of gradients to the standard coordinates.
    pub fn pull_back(&self, gradients: &[f64], standard: &mut [f64]) {
        let (out, factor) = (columns_mut(standard, self.size()), self.factor.transpose());
        product(out, Accum::Replace, factor, columns(gradients, self.size()));
    }

    /// So many independent rows.
    pub fn sample(&self, rng: &mut Stream, count: usize) -> Vec<f64> {
        let mut standard = vec![0.0; count * self.size()];
        fill(rng, StandardNormal, &mut standard);
        self.placed(&standard)
    }
}
