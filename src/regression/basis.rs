//! A change of coefficients after which nearly dependent columns are orthogonal, so that Newton's
//! method and the rounds can work with their products.

use faer::{Col, Mat, MatRef};

use super::Likelihood;
use super::conditioning::{Pivoted, Reduced};
use crate::inference::rounds::GaussianPrior;
use crate::linear::Design;
use crate::numeric::matrix::columns;
use crate::runtime::{Error, Result};

/// The old coefficients of each predictor are `basis` times the new.
pub struct Basis {
    basis: Mat<f64>,
    inverse: Mat<f64>,
}

impl Basis {
    /// A rotation of the columns from `first` on, which leaves a spherical prior as it is.
    pub fn rotation(reduced: &Reduced, first: usize) -> Result<Self> {
        let size = reduced.x.ncols();
        let mut basis = Mat::identity(size, size);
        let (axes, _) = principal_axes(reduced.x.get(.., first..))?;
        basis.get_mut(first.., first..).copy_from(axes);
        Ok(Self { inverse: basis.transpose().to_owned(), basis })
    }

    /// Makes XᵀWX + priorᵀ·prior the total weight times the identity.
    pub fn whitening(reduced: &Reduced, prior: MatRef<f64>) -> Self {
        let stack = faer::concat![[prior], [reduced.x]] / reduced.total.sqrt();
        let factors = Pivoted::new(stack.as_ref());
        Self { basis: factors.inverse_root(), inverse: factors.root() }
    }

    /// So many of `size` columns, as they are.
    pub fn subset(size: usize, columns: &[usize]) -> Self {
        let basis = Mat::from_fn(size, columns.len(), |i, j| f64::from(i == columns[j]));
        Self { inverse: basis.transpose().to_owned(), basis }
    }

    /// Standardised axes for all that these columns span, beyond rounding.
    pub fn span(reduced: &Reduced, columns: &[usize]) -> Result<Self> {
        let picks = Self::subset(reduced.x.ncols(), columns).basis;
        let (axes, lengths) = principal_axes((&reduced.x * &picks).as_ref())?;
        let axes = picks * axes;
        let kept: Vec<usize> =
            (0..columns.len()).filter(|&j| reduced.resolves(axes.col(j), lengths[j])).collect();
        let scaled = |power: i32| {
            Mat::from_fn(axes.nrows(), kept.len(), |i, j| {
                axes[(i, kept[j])] * (lengths[kept[j]] / reduced.total.sqrt()).powi(power)
            })
        };
        Ok(Self { basis: scaled(-1), inverse: scaled(1).transpose().to_owned() })
    }

    /// Appends what each of these columns adds to a `span`, standardised, or else zeros.
    pub fn extend(self, reduced: &Reduced, columns: &[usize]) -> Self {
        let (size, spanned) = (self.basis.nrows(), &reduced.x * &self.basis);
        let mut added = Self::subset(size, columns).basis;
        // Gram–Schmidt, which has to be done twice.
        for _ in 0..2 {
            added -= &self.basis * (spanned.transpose() * (&reduced.x * &added)) / reduced.total;
        }
        for mut axis in added.col_iter_mut() {
            let length = (&reduced.x * &axis).norm_l2();
            let resolved = reduced.resolves(axis.as_ref(), length);
            axis *= if resolved { reduced.total.sqrt() / length } else { 0.0 };
        }
        Self {
            basis: faer::concat![[self.basis, added]],
            inverse: faer::concat![[self.inverse], [Mat::<f64>::zeros(columns.len(), size)]],
        }
    }

    /// The number of new coefficients of one predictor.
    pub fn size(&self) -> usize {
        self.basis.ncols()
    }

    pub fn design(&self, design: &Design) -> Design {
        design.map_blocks(self.size(), |x| x * &self.basis)
    }

    /// The new coefficients, for any number of predictors.
    pub fn forward(&self, old: &[f64]) -> Vec<f64> {
        apply(&self.inverse, old)
    }

    pub fn back(&self, new: &[f64]) -> Vec<f64> {
        apply(&self.basis, new)
    }

    pub fn prior(&self, mut prior: GaussianPrior) -> GaussianPrior {
        for at in (0..prior.mean.len()).step_by(self.size()) {
            let root = prior.root.subcols(at, self.size()) * &self.basis;
            prior.root.subcols_mut(at, self.size()).copy_from(root);
        }
        GaussianPrior { mean: self.forward(&prior.mean), ..prior }
    }

    /// The least loss that moves along the basis reach from `start`.
    pub fn project(&self, likelihood: Likelihood, mut start: Vec<f64>) -> Result<Vec<f64>> {
        if self.size() == 0 {
            return Ok(start);
        }
        let (design, from) = (&self.design(likelihood.design), self.forward(&start));
        let mut moved = Likelihood { design, ..likelihood }.project(from.clone())?;
        moved.iter_mut().zip(from).for_each(|(to, from)| *to -= from);
        start.iter_mut().zip(self.back(&moved)).for_each(|(x, step)| *x += step);
        Ok(start)
    }
}

fn apply(matrix: &Mat<f64>, vectors: &[f64]) -> Vec<f64> {
    let images = matrix * columns(vectors, matrix.ncols());
    images.col_iter().flat_map(|image| image.iter().copied()).collect()
}

/// The right singular vectors, and the singular values.
pub fn principal_axes(matrix: MatRef<f64>) -> Result<(Mat<f64>, Col<f64>)> {
    if matrix.ncols() == 0 {
        return Ok((Mat::new(), Col::zeros(0)));
    }
    let stuck = |_| Error::NoEstimate("the columns' principal axes did not converge".into());
    let svd = matrix.thin_svd().map_err(stuck)?;
    Ok((svd.V().to_owned(), svd.S().column_vector().to_owned()))
}
