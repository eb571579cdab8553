//! What a family offers whose posterior must be sampled.

use super::{Family, Group, Method};
use crate::inference::Draws;
use crate::inference::sampling::{Density, Gaussian};
use crate::numeric::matrix::view;
use crate::numeric::newton::maximize;
use crate::runtime::{Job, Result, Status};

/// Gives draws of the parameters in batches of some length, and the number of divergences.
pub type Source<'a> = dyn Fn(usize) -> Result<(Draws, usize)> + 'a;

/// Newton's tolerance for a peak from which sampling only starts, and for one that is the estimate.
pub const ROUGH_PEAK: f64 = 1e-4;
pub const EXACT_PEAK: f64 = 1e-9;

/// A family under one prior.
pub trait Sampler: Send + Sync {
    fn family(&self) -> &dyn Family;

    /// Lends `work` a source of draws from one group's posterior.
    fn with_source(
        &self,
        job: &Job,
        group: Group,
        seed: u64,
        work: &mut dyn FnMut(&Source) -> Result<()>,
    ) -> Result<()>;

    /// The MLE or the MAP estimate.
    fn mode(&self, job: &Job, group: Group, method: Method, seed: u64) -> Result<Vec<f64>>;

    /// The batches' length in the first try, and the longest, which take some seconds.
    fn lengths(&self) -> (usize, usize) {
        (128, 1 << 15)
    }

    /// Whether the estimate is known to exist, so that a tail which looks heavy is only slow.
    fn settles(&self, _group: Group) -> bool {
        false
    }
}

/// The normal that osculates a smooth posterior at its peak. `curvature` writes minus the Hessian,
/// or something close to it.
pub fn laplace_approximation(
    density: &dyn Density,
    curvature: impl Fn(&[f64], &mut [f64]),
    mut point: Vec<f64>,
    tolerance: f64,
) -> Result<Gaussian> {
    let size = point.len();
    let objective = |point: &[f64], gradient: &mut [f64], bend: &mut [f64]| {
        let value = density.log_density(point, gradient).unwrap_or(f64::NAN);
        if value.is_finite() {
            curvature(point, bend);
        }
        value
    };
    maximize(objective, &mut point, tolerance).map_err(|_| Status::Diverges)?;
    let mut bend = vec![0.0; size * size];
    curvature(&point, &mut bend);
    Ok(Gaussian::from_precision(point, view(&bend, size)).ok_or(Status::NoConvergence)?)
}
