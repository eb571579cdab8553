//! The axes along which the precisions of both data and prior are diagonal.

use faer::{ColRef, Mat};

use super::pencil::diagonalize;
use super::{Ridge, Totals};
use crate::linear::short_dot;
use crate::numeric::matrix::columns_mut;
use crate::regression::basis::principal_axes;
use crate::regression::conditioning::{NULL, Pivoted, Reduced};
use crate::regression::{Prior, Settings};
use crate::runtime::Result;

/// The least mean square along a direction of length 1 that the products serve for. They then give
/// the least squares to 11 digits, and to a proper prior more digits than its quadrature keeps.
const WEAKEST_FLAT: f64 = 1e-5;
const WEAKEST_PROPER: f64 = 1e-8;

impl Ridge {
    /// The penalty is scaled so that λ = 1 is of the right order.
    pub(super) fn set_prior(&mut self, settings: &Settings) {
        let (size, Totals { level, sd: spread, .. }) = (self.moments.len(), self.response);
        self.penalty.clear();
        self.penalty.resize(size * size, 0.0);
        self.centre.clear();
        self.centre.resize(size, 0.0);
        match &settings.prior {
            Prior::Flat => {}
            Prior::Learned => (usize::from(settings.intercept)..size)
                .for_each(|j| self.penalty[j * (size + 1)] = 1.0),
            Prior::Normal(mean, sd) => {
                self.scaling.reduce(mean, &mut self.centre);
                self.centre[0] -= level;
                self.origin.clear();
                self.origin.extend((0..size).map(|j| self.scaling.slope(0, j) * spread / sd[0]));
                for (i, row) in self.penalty.chunks_mut(size).enumerate() {
                    row.iter_mut()
                        .zip(&self.origin)
                        .for_each(|(x, root)| *x = root * self.origin[i]);
                    if i > 0 {
                        row[i] += (spread / (self.scaling.units[i] * sd[i])).powi(2);
                    }
                }
            }
        }
    }

    /// From the products, unless they have lost too many digits. Returns the least mean square of
    /// the rows along an axis that they see. `squares` sums the rows' squares along a direction.
    pub(super) fn find_axes(
        &mut self,
        flat: bool,
        unseen: &mut [f64],
        squares: impl FnOnce(&[f64]) -> f64,
    ) -> Option<f64> {
        let (size, count) = (self.moments.len(), self.response.count);
        self.metric.clear();
        self.metric.extend(self.products.iter().zip(&self.penalty).map(|(a, b)| a + b));
        self.basis.resize(size * size, 0.0);
        self.prior.resize(size, 0.0);
        if !diagonalize(&self.metric, &self.penalty, &mut self.basis, &mut self.prior) {
            return None;
        }
        self.origin.clear();
        let rows = self.products.chunks(size).zip(&self.moments);
        self.origin.extend(rows.map(|(row, moment)| moment - short_dot(row, &self.centre)));
        self.data.clear();
        self.scores.clear();
        unseen.fill(0.0);
        let mut weakest = f64::INFINITY;
        for (axis, prior) in self.basis.chunks(size).zip(&mut self.prior) {
            let data: f64 =
                self.products.chunks(size).zip(axis).map(|(row, x)| x * short_dot(row, axis)).sum();
            // The metric is 1 along the axis, and that is what is left of terms of this size.
            let terms: f64 = (0..size).map(|j| axis[j].powi(2) * self.metric[j * (size + 1)]).sum();
            if !(terms * if flat { WEAKEST_FLAT } else { WEAKEST_PROPER } < 1.0) {
                return None;
            }
            let length = short_dot(axis, axis);
            let seen = data > WEAKEST_PROPER * count * length;
            if seen {
                weakest = weakest.min(data / (count * length));
            } else {
                unseen.iter_mut().zip(axis).for_each(|(sum, x)| *sum += x / length.sqrt());
            }
            *prior = prior.max(0.0);
            self.data.push(if seen { data } else { 0.0 });
            self.scores.push(if seen { short_dot(axis, &self.origin) } else { 0.0 });
        }
        // Only the rows can tell a direction of little spread from one that redundant columns leave
        // free.
        (!self.data.contains(&0.0) || (!flat && squares(unseen) < NULL * count)).then_some(weakest)
    }

    /// The generalised singular value decomposition of the rows and the penalty's root, from the QR
    /// factorisation of their stack (Golub and Van Loan, Matrix Computations, section 8.7).
    pub(super) fn find_axes_stably(&mut self, settings: &Settings, rows: &Reduced) -> Result<()> {
        let size = self.moments.len();
        let root = match &settings.prior {
            Prior::Normal(mean, sd) => self.scaling.prior(mean, sd, 1).root * self.response.sd,
            _ => Mat::from_fn(size, size, |i, j| self.penalty[i * size + j]),
        };
        let factors = Pivoted::new(faer::concat![[root], [rows.x]].as_ref());
        let (mut images, mut basis) = (factors.q(), factors.inverse_root());
        // Without a penalty any axes will do, and mixing the long with the short would cost digits.
        let flat = matches!(settings.prior, Prior::Flat);
        if !flat {
            let (axes, _) = principal_axes(images.get(size.., ..))?;
            (images, basis) = (images * &axes, basis * &axes);
        }
        let residuals = &rows.y - &rows.x * ColRef::from_slice(&self.centre);
        (self.data, self.prior, self.scores) = Default::default();
        for (image, axis) in images.col_iter().zip(basis.col_iter()) {
            let (prior, data) = image.split_at_row(size);
            let seen = flat || rows.resolves(axis, data.norm_l2());
            self.prior.push(if flat { 0.0 } else { prior.squared_norm_l2() });
            self.data.push(if seen { data.squared_norm_l2() } else { 0.0 });
            self.scores.push(if seen { data.transpose() * &residuals } else { 0.0 });
        }
        columns_mut(&mut self.basis, size).copy_from(basis);
        Ok(())
    }
}
