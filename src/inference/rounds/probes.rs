use faer::{Col, Side};
use rand_distr::StandardNormal;

use super::Derivatives;
use crate::inference::sampling::Gaussian;
use crate::numeric::matrix::{columns, columns_mut, spectral};
use crate::runtime::{Result, Stream, fill};

/// Fixed points in standard coordinates, with mean 0 and covariance I exactly, at which a loss that
/// only offers gradients is smoothed. Stein's identity E[∇²f] = E[∇f·zᵀ] then gives its Hessian.
pub struct Probes {
    size: usize,
    standard: Vec<f64>,
}

impl Probes {
    pub fn new(size: usize, rng: &mut Stream) -> Self {
        let pairs = (3 * size).max(12);
        let mut standard = vec![0.0; pairs * size];
        fill(rng, StandardNormal, &mut standard);
        let columns = columns_mut(&mut standard, size);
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
    ) -> Result<Derivatives> {
        let (size, count) = (self.size, self.standard.len() / self.size);
        let mut rows = gaussian.placed(&self.standard);
        gaussian.pull_back(&gradients(&rows)?, &mut rows);
        let [slopes, probes] = [&rows, &self.standard].map(|rows| columns(rows, size));
        let products = slopes * probes.transpose() / (2 * count) as f64;
        let mut hessian = &products + products.transpose();
        // Where the loss curves downwards, only the prior holds the Gaussian together.
        if hessian.is_all_finite() && hessian.llt(Side::Lower).is_err() {
            hessian = spectral(hessian.as_ref(), |x| x.max(0.0));
        }
        Ok(Derivatives { gradient: slopes * Col::full(count, 1.0 / count as f64), hessian })
    }
}
