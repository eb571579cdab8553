use faer::{Col, Mat, MatMut, MatRef, Side};
use rand_distr::StandardNormal;

use super::Slopes;
use crate::inference::sampling::Gaussian;
use crate::runtime::{Result, Stream, fill};

/// Fixed points in standard coordinates, with mean 0 and covariance I exactly, at which a loss that
/// only offers gradients is smoothed. Stein's identity then gives its Hessian.
pub struct Probes {
    size: usize,
    standard: Vec<f64>,
}

impl Probes {
    pub fn new(size: usize, rng: &mut Stream) -> Self {
        let pairs = (3 * size).max(12);
        let mut standard = vec![0.0; pairs * size];
        fill(rng, StandardNormal, &mut standard);
        let columns = MatMut::from_column_major_slice_mut(&mut standard, size, pairs);
        let covariance = &columns * columns.as_ref().transpose() / pairs as f64;
        if let Ok(root) = covariance.llt(Side::Lower) {
            root.L().solve_lower_triangular_in_place(columns);
        }
        let mirrored: Vec<f64> = standard.iter().map(|z| -z).collect();
        Self { size, standard: [standard, mirrored].concat() }
    }

    /// `gradients` maps rows of points to rows of gradients.
    pub fn smooth(
        &self,
        gaussian: &Gaussian,
        gradients: impl FnOnce(&[f64]) -> Result<Vec<f64>>,
    ) -> Result<Slopes> {
        let (size, count) = (self.size, self.standard.len() / self.size);
        let mut rows = self.standard.clone();
        gaussian.place(&self.standard, &mut rows);
        gaussian.pull_back(&gradients(&rows)?, &mut rows);
        let [pulls, probes] =
            [&rows, &self.standard].map(|rows| MatRef::from_column_major_slice(rows, size, count));
        let products = pulls * probes.transpose() / (2 * count) as f64;
        let mut hessian = &products + products.transpose();
        // Where the loss curves downwards, only the prior holds the Gaussian together.
        if hessian.is_all_finite()
            && hessian.llt(Side::Lower).is_err()
            && let Ok(eigen) = hessian.self_adjoint_eigen(Side::Lower)
        {
            let root =
                Mat::from_fn(size, size, |i, j| eigen.U()[(i, j)] * eigen.S()[j].max(0.0).sqrt());
            hessian = &root * root.transpose();
        }
        Ok(Slopes { gradient: pulls * Col::full(count, 1.0 / count as f64), hessian })
    }
}
