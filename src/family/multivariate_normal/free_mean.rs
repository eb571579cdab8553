//! The multivariate normal with a prior on the mean that is independent of the covariance. The
//! covariance integrates out, so only the mean is sampled; given it, the covariance is conjugate.

use faer::Mat;
use faer::linalg::solvers::DenseSolveCore;

use super::posterior::Factored;
use crate::family::*;
use crate::inference::sampling::{Density, Gaussian};
use crate::inference::{Draws, Explorer, Posterior};
use crate::numeric::matrix::{cholesky, view};
use crate::runtime::{Job, Result, Status, stream};

pub struct FreeMean {
    /// With a flat prior on the mean, and the prior on the covariance.
    pub flat: MultivariateNormal,
    pub means: Vec<f64>,
    pub sds: Vec<f64>,
}

struct MeanPosterior<'a> {
    prior: &'a FreeMean,
    flat: NormalInverseWishart,
    /// The inverse of the scale matrix, times n.
    inverse: Mat<f64>,
    power: f64,
}

impl FreeMean {
    fn posterior(&self, summary: &[f64], method: Method) -> Result<MeanPosterior<'_>> {
        let (size, mut flat) = (self.means.len(), self.flat.prior.update(summary));
        if summary[0] == 0.0 {
            (flat.mean, flat.scale) = (self.means.clone(), self.flat.prior.scale.clone());
        }
        Status::Ok.unless(flat.df <= size as f64, Status::TooFew).into_result()?;
        let inverse =
            view(&flat.scale, size).llt(faer::Side::Lower).map_err(|_| Status::Singular)?.inverse()
                * summary[0];
        let power =
            0.5 * (flat.df + 1.0 + if method == Method::Map { size as f64 + 1.0 } else { 0.0 });
        Ok(MeanPosterior { prior: self, flat, inverse, power })
    }
}

impl MeanPosterior<'_> {
    /// The inverse times the distance from the data's mean, and 1 plus that squared distance.
    fn pull(&self, mean: &[f64]) -> (faer::Col<f64>, f64) {
        let gap = faer::Col::from_fn(mean.len(), |i| mean[i] - self.flat.mean[i]);
        let pull = &self.inverse * &gap;
        let distance = gap.transpose() * &pull;
        (pull, 1.0 + distance)
    }

    /// A prior that contradicts the data has a peak of its own, so both are tried.
    fn laplace(&self, tolerance: f64) -> Result<Gaussian> {
        let size = self.size();
        let curvature = |mean: &[f64], out: &mut [f64]| {
            let factor = 2.0 * self.power / self.pull(mean).1;
            for (at, entry) in out.iter_mut().enumerate() {
                let (i, j) = (at / size, at % size);
                *entry = factor * self.inverse[(i, j)]
                    + if i == j { self.prior.sds[i].powi(-2) } else { 0.0 };
            }
        };
        let height =
            |normal: &Gaussian| self.log_density(&normal.mean, &mut []).unwrap_or(f64::NAN);
        let [first, second] = [&self.flat.mean, &self.prior.means]
            .map(|start| laplace_approximation(self, curvature, start.clone(), tolerance));
        [first, second]
            .into_iter()
            .flatten()
            .max_by(|a, b| height(a).total_cmp(&height(b)))
            .ok_or(Status::NoConvergence.into())
    }

    /// The covariance's posterior, given the mean.
    fn given(&self, mean: &[f64]) -> NormalInverseWishart {
        let (size, flat) = (mean.len(), &self.flat);
        let spread = |at: usize| {
            flat.count
                * (mean[at / size] - flat.mean[at / size])
                * (mean[at % size] - flat.mean[at % size])
        };
        let scale = flat.scale.iter().enumerate().map(|(at, entry)| entry + spread(at)).collect();
        NormalInverseWishart { mean: mean.to_vec(), count: f64::INFINITY, df: flat.df + 1.0, scale }
    }
}

impl Density for MeanPosterior<'_> {
    fn size(&self) -> usize {
        self.flat.mean.len()
    }

    fn log_density(&self, mean: &[f64], gradient: &mut [f64]) -> Result<f64> {
        let ((pull, base), z) =
            (self.pull(mean), |i: usize| (mean[i] - self.prior.means[i]) / self.prior.sds[i]);
        gradient.iter_mut().enumerate().for_each(|(i, slope)| {
            *slope = -2.0 * self.power * pull[i] / base - z(i) / self.prior.sds[i]
        });
        Ok(-self.power * base.ln() - 0.5 * (0..mean.len()).map(|i| z(i).powi(2)).sum::<f64>())
    }
}

impl Sampler for FreeMean {
    fn family(&self) -> &dyn Family {
        &self.flat
    }

    fn with_source(
        &self,
        job: &Job,
        group: Group,
        seed: u64,
        work: &mut dyn FnMut(&Source) -> Result<()>,
    ) -> Result<()> {
        let posterior = self.posterior(group.summary, Method::Mpd)?;
        let (explorer, width) = (
            Explorer::new(job, &posterior, posterior.laplace(ROUGH_PEAK)?, seed)?,
            self.flat.layout().params,
        );
        work(&|length| {
            let ((means, divergences), rng) =
                (explorer.draw(job, length)?, &mut stream(!seed, length));
            let mut values = vec![0.0; means.weights.len() * width];
            for ((_, mean), params) in means.rows().zip(values.chunks_mut(width)) {
                job.check(0.0)?;
                let updated = posterior.given(mean);
                Factored {
                    factor: cholesky(&updated.scale, mean.len()).ok_or(Status::Singular)?,
                    updated,
                }
                .draw(rng, params);
            }
            Ok((Draws::new(width, values, means.weights), divergences))
        })
    }

    fn mode(&self, _: &Job, group: Group, method: Method, _seed: u64) -> Result<Vec<f64>> {
        if method == Method::Mle {
            let mut params = vec![0.0; self.flat.layout().params];
            self.flat.estimate(group.summary, method, &mut params).into_result()?;
            return Ok(params);
        }
        let posterior = self.posterior(group.summary, method)?;
        let given = posterior.given(&posterior.laplace(EXACT_PEAK)?.mean);
        let cov = given.scale.iter().map(|entry| entry / (2.0 * posterior.power));
        Ok(given.mean.iter().copied().chain(cov).collect())
    }
}
