//! A Gaussian approximation of exp(−rate·L)·prior, by a few tempered rounds of one step each.
//!
//! Every step is anchored to the original prior, so the errors of early rounds are forgotten. The
//! fixed point is the Gaussian with the least divergence to the posterior: this is Gaussian
//! variational inference by natural gradients.

mod check;
mod probes;
mod stein;

pub use check::Check;
pub use probes::Probes;
pub use stein::marginals_agree;

use faer::{Col, ColRef, Mat, Side};

use super::sampling::Gaussian;
use crate::runtime::Result;

const MAX_ROUNDS: usize = 400;
/// Full steps overshoot where the averaged Hessian changes with the Gaussian.
const MAX_DAMPING: f64 = 0.7;

/// A Gaussian prior with the precision `rootᵀ·root`, which may be singular.
#[derive(Clone, Debug)]
pub struct GaussianPrior {
    pub mean: Vec<f64>,
    pub root: Mat<f64>,
}

impl GaussianPrior {
    /// For a Gaussian with an upper triangular factor.
    pub fn new(prior: &Gaussian) -> Self {
        let mut root = Mat::identity(prior.size(), prior.size());
        prior.factor.solve_upper_triangular_in_place(&mut root);
        Self { mean: prior.mean.clone(), root }
    }

    pub fn standardize(&self, point: &[f64]) -> Col<f64> {
        &self.root * Col::from_fn(point.len(), |i| point[i] - self.mean[i])
    }

    /// Up to a constant.
    pub fn log_density(&self, point: &[f64]) -> f64 {
        -0.5 * self.standardize(point).squared_norm_l2()
    }

    /// Turns the gradient of a loss into that of the log posterior, and returns the log prior.
    pub fn combine(&self, point: &[f64], rate: f64, gradient: &mut [f64]) -> f64 {
        let standard = self.standardize(point);
        let penalty = self.root.transpose() * &standard;
        gradient
            .iter_mut()
            .zip(penalty.iter())
            .for_each(|(slope, own)| *slope = -rate * *slope - own);
        -0.5 * standard.squared_norm_l2()
    }
}

/// The gradient and Hessian of the loss, averaged over a Gaussian, in its standard coordinates.
/// The Hessian is positive semi-definite.
#[derive(Clone, Debug)]
pub struct Derivatives {
    pub gradient: Col<f64>,
    pub hessian: Mat<f64>,
}

/// An approximation, and the rate to which it belongs.
#[derive(Clone, Debug)]
pub struct Rounds {
    pub gaussian: Gaussian,
    /// Zero for the prior.
    pub rate: f64,
    /// The passes over the data so far.
    pub passes: usize,
    pub converged: bool,
}

/// How far a Gaussian is from the fixed point, in its own standard coordinates. There the mean
/// gradient of minus the log posterior is 0, and its mean Hessian the identity.
pub struct Gap {
    gradient: Col<f64>,
    precision: Mat<f64>,
}

impl Gap {
    /// NaN if anything is not finite.
    pub fn size(&self) -> f64 {
        let shape =
            &self.precision - Mat::<f64>::identity(self.gradient.nrows(), self.gradient.nrows());
        let finite = self.gradient.is_all_finite() && shape.is_all_finite();
        if finite { self.gradient.norm_max().max(0.5 * shape.norm_max()) } else { f64::NAN }
    }
}

impl Rounds {
    pub fn new(start: Gaussian, rate: f64) -> Self {
        Self { gaussian: start, rate, passes: 0, converged: false }
    }

    /// Raises the rate to `rate`, and goes on until the gap is within `tolerance`.
    pub fn temper(
        &mut self,
        prior: &GaussianPrior,
        rate: f64,
        tolerance: f64,
        mut smooth: impl FnMut(&Gaussian) -> Result<Derivatives>,
    ) -> Result<()> {
        // The trust region, in sds: twice the distance of a typical draw from the mean.
        let usual_radius = 2.0 * (self.gaussian.size() as f64).sqrt();
        let (mut damping, mut last_gap) = (MAX_DAMPING, f64::INFINITY);
        let (mut radius, mut clipped) = (usual_radius, None::<Col<f64>>);
        self.converged = false;
        for _ in 0..MAX_ROUNDS {
            let slopes = smooth(&self.gaussian)?;
            // The loss starts at about the weight of the prior, and gains fourfold a round.
            self.rate = match self.rate {
                0.0 => rate.min(3.0 / slopes.hessian.norm_l2()),
                held if clipped.is_some() => held,
                last => rate.min(4.0 * last),
            };
            let gap = self.gap(prior, &slopes);
            let size = gap.size();
            if self.rate == rate {
                let rose = size > last_gap && clipped.is_none();
                damping = (damping * if rose { 0.5 } else { 1.2 }).clamp(0.05, MAX_DAMPING);
                last_gap = size;
            }
            // A long way in one direction is covered in ever longer strides.
            if let Some(last) = &clipped {
                let onward = last.transpose() * &gap.gradient < 0.0;
                radius = usual_radius.max(if onward { 2.0 * radius } else { 0.25 * radius });
            }
            let Some(step) = self.step(gap, damping, radius).filter(|_| size.is_finite()) else {
                break;
            };
            clipped = (step.norm_l2() >= 0.999 * radius).then_some(step);
            radius = if clipped.is_some() { radius } else { usual_radius };
            if self.rate == rate && size < tolerance {
                self.converged = true;
                break;
            }
        }
        Ok(())
    }

    pub fn gap(&mut self, prior: &GaussianPrior, slopes: &Derivatives) -> Gap {
        self.passes += 1;
        let root = &prior.root * &self.gaussian.factor;
        let mut gradient = root.transpose() * prior.standardize(&self.gaussian.mean);
        let mut precision = root.transpose() * &root;
        let add = |total: &mut f64, term: &f64| *total += self.rate * term;
        faer::zip!(&mut gradient, &slopes.gradient).for_each(|faer::unzip!(a, b)| add(a, b));
        faer::zip!(&mut precision, &slopes.hessian).for_each(|faer::unzip!(a, b)| add(a, b));
        Gap { gradient, precision }
    }

    /// Closes the share `damping` of the gap, moving the mean by at most `radius` sds. Returns the
    /// move, or nothing if the precision would not be positive.
    pub fn step(&mut self, gap: Gap, damping: f64, radius: f64) -> Option<Col<f64>> {
        let Gap { gradient: mut step, mut precision } = gap;
        precision *= damping;
        (0..step.nrows()).for_each(|i| precision[(i, i)] += 1.0 - damping);
        let root = precision.llt(Side::Lower).ok()?;
        faer::linalg::solvers::Solve::solve_in_place(&root, step.as_mat_mut());
        step *= -damping.min(radius / step.norm_l2());
        if !step.is_all_finite() {
            return None;
        }
        let Gaussian { mean, factor } = &mut self.gaussian;
        let moved = ColRef::from_slice(mean) + &*factor * &step;
        mean.iter_mut().zip(moved.iter()).for_each(|(mean, moved)| *mean = *moved);
        root.L().solve_lower_triangular_in_place(factor.as_mut().transpose_mut());
        Some(step)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::stream;

    #[test]
    fn a_quadratic_loss_gets_its_conjugate_posterior() {
        // At the rate 2, the loss (x − 30)² has the precision 4, and the prior 1/4.
        let prior = Gaussian::independent(vec![1.0], &[2.0]);
        let (mut rounds, probes) =
            (Rounds::new(prior.clone(), 0.0), Probes::new(1, &mut stream(0, 0)));
        let gradients = |points: &[f64]| Ok(points.iter().map(|x| 2.0 * (x - 30.0)).collect());
        let smooth = |gaussian: &Gaussian| probes.smooth(gaussian, gradients);
        rounds.temper(&GaussianPrior::new(&prior), 2.0, 1e-9, smooth).unwrap();
        assert!(rounds.converged && (rounds.gaussian.mean[0] - 120.25 / 4.25).abs() < 1e-8);
        assert!((rounds.gaussian.sd()[0].powi(-2) - 4.25).abs() < 1e-7);
    }
}
