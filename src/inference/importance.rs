//! Draws from a smooth posterior: by importance sampling where a Student t fits it, which is a
//! hundred times cheaper, and by NUTS where none does.

use std::ops::RangeInclusive;

use rand::RngExt;
use rand_distr::StandardNormal;

use super::Draws;
use super::sampling::{CHAINS, Density, Gaussian, Nuts, Run, normalize, sample_until};
use crate::distribution::draw_log_gamma;
use crate::runtime::{Job, Result, Stream, checked_chunks, stream};

/// Draws come in so many equal batches, one after another, that are as good as independent.
pub const BATCHES: usize = 16;
/// Below this share of effective draws, NUTS takes over.
const LEAST_EFFICIENCY: f64 = 0.1;
/// Above these shares a guide is good enough, and below them its weights cannot correct it.
const ADAPTABLE: RangeInclusive<f64> = 0.05..=0.6;

pub struct Explorer<'a> {
    density: &'a dyn Density,
    guide: Gaussian,
    uses_chains: bool,
    seed: u64,
}

impl<'a> Explorer<'a> {
    /// Adapts `guide` to the posterior's moments. The density is given an empty gradient where
    /// none is needed.
    pub fn new(
        job: &Job,
        density: &'a dyn Density,
        mut guide: Gaussian,
        seed: u64,
    ) -> Result<Self> {
        let (count, rng) = (256 + 64 * density.size(), &mut stream(seed, 0));
        let draw = |guide: &Gaussian, &count: &usize| {
            propose(density, guide, rng, count).map(|(points, logs)| Run::weighted(points, logs))
        };
        let is_final = |run: &Run| !ADAPTABLE.contains(&(run.ess / count as f64));
        let efficiency =
            sample_until(job, &mut guide, &[count; 4], draw, is_final)?.ess / count as f64;
        Ok(Self { density, guide, uses_chains: !(efficiency > LEAST_EFFICIENCY), seed })
    }

    /// [`BATCHES`] times an even `length` of draws, and the number of divergent transitions.
    pub fn draw(&self, job: &Job, length: usize) -> Result<(Draws, usize)> {
        let (size, seed) = (self.density.size(), self.seed.wrapping_add(length as u64));
        if self.uses_chains {
            let plan =
                Nuts { draws: length * BATCHES / CHAINS, acceptance: 0.9, ..Nuts::default() };
            let chains = plan.sample(job, self.density, &self.guide, seed)?;
            let weights = vec![1.0; length * BATCHES];
            return Ok((Draws::new(size, chains.draws, weights), chains.divergences));
        }
        let batch = |batch| propose(self.density, &self.guide, &mut stream(seed, batch), length);
        let (points, logs): (Vec<_>, Vec<_>) = job.map(0..BATCHES, batch)?.into_iter().unzip();
        let mut weights = logs.concat();
        normalize(&mut weights);
        Ok((Draws::new(size, points.concat(), weights), 0))
    }
}

/// Antithetic pairs of Student t draws around the guide, and their log weights.
fn propose(
    density: &dyn Density,
    guide: &Gaussian,
    rng: &mut Stream,
    count: usize,
) -> Result<(Vec<f64>, Vec<f64>)> {
    let (size, df) = (density.size(), 4.0 + density.size() as f64);
    let (mut standard, mut logs) = (vec![0.0; count * size], Vec::with_capacity(count));
    for pair in standard.chunks_mut(2 * size) {
        let stretch = (-0.5 * draw_log_gamma(0.5 * df, rng)).exp();
        for i in 0..size {
            pair[i] = stretch * rng.sample::<f64, _>(StandardNormal);
            pair[size + i] = -pair[i];
        }
        let distance: f64 = pair[..size].iter().map(|z| z * z).sum();
        logs.extend([0.5 * (df + size as f64) * (distance / df).ln_1p(); 2]);
    }
    let points = guide.placed(&standard);
    for index in checked_chunks(0..count, 64).flatten() {
        let log_density = density.log_density(&points[index * size..][..size], &mut [])?;
        logs[index] = (logs[index] + log_density).max(f64::NEG_INFINITY);
    }
    Ok((points, logs))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The logarithm of a Gamma(3, 1) variable, whose mean is ψ(3).
    struct LogGamma;

    impl Density for LogGamma {
        fn size(&self) -> usize {
            1
        }

        fn log_density(&self, point: &[f64], gradient: &mut [f64]) -> Result<f64> {
            gradient.fill(3.0 - point[0].exp());
            Ok(3.0 * point[0] - point[0].exp())
        }
    }

    #[test]
    fn weights_serve_a_fair_guide_and_chains_a_hopeless_one() {
        let job = &Job::default();
        let explorer =
            |sd| Explorer::new(job, &LogGamma, Gaussian::independent(vec![0.0], &[sd]), 0);
        let (fair, hopeless) = (explorer(1.5).unwrap(), explorer(200.0).unwrap());
        assert!(!fair.uses_chains && hopeless.uses_chains);
        assert!((fair.draw(job, 512).unwrap().0.mean()[0] - 0.922_784).abs() < 0.04);
    }
}
