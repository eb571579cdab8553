//! Draws from a smooth posterior: by importance sampling where a Student t fits it, which is a
//! hundred times cheaper, and by NUTS where none does.

use rand::RngExt;
use rand_distr::StandardNormal;

use super::Draws;
use super::sampling::{CHAINS, Density, Gaussian, Nuts, normalize};
use crate::distribution::draw_log_gamma;
use crate::runtime::{Job, Result, Stream, checked_chunks, stream};

/// Draws come in so many equal batches, one after another, that are as good as independent.
pub const BATCHES: usize = 16;
/// Below this share of effective draws, NUTS takes over.
const LEAST_EFFICIENCY: f64 = 0.1;

pub struct Explorer<'a> {
    density: &'a dyn Density,
    guide: Gaussian,
    uses_chains: bool,
    seed: u64,
}

impl<'a> Explorer<'a> {
    /// Adapts `guide` to the posterior's moments. The density is given an empty gradient where
    /// none is needed.
    pub fn new(job: &Job, density: &'a dyn Density, guide: Gaussian, seed: u64) -> Result<Self> {
        let (count, rng) = (256 + 64 * density.size(), &mut stream(seed, 0));
        let mut explorer = Self { density, guide, uses_chains: true, seed };
        for round in 0..4 {
            job.check(0.0)?;
            let (points, mut weights) = explorer.propose(rng, count)?;
            let efficiency = normalize(&mut weights).1 / count as f64;
            explorer.uses_chains = !(efficiency > LEAST_EFFICIENCY);
            if round == 3 || efficiency > 0.6 || !(efficiency > 0.05) {
                break;
            }
            explorer.guide = Gaussian::from_rows(&points, &weights).unwrap_or(explorer.guide);
        }
        Ok(explorer)
    }

    /// Mirrored pairs of points, and their log weights.
    fn propose(&self, rng: &mut Stream, count: usize) -> Result<(Vec<f64>, Vec<f64>)> {
        let size = self.density.size();
        let (df, mut standard, mut logs) =
            (4.0 + size as f64, vec![0.0; count * size], Vec::with_capacity(count));
        for pair in standard.chunks_mut(2 * size) {
            let stretch = (-0.5 * draw_log_gamma(0.5 * df, rng)).exp();
            for i in 0..size {
                pair[i] = stretch * rng.sample::<f64, _>(StandardNormal);
                pair[size + i] = -pair[i];
            }
            let distance: f64 = pair[..size].iter().map(|z| z * z).sum();
            logs.extend([0.5 * (df + size as f64) * (distance / df).ln_1p(); 2]);
        }
        let mut points = vec![0.0; standard.len()];
        self.guide.place(&standard, &mut points);
        for index in checked_chunks(0..count, 64).flatten() {
            let log_density = self.density.log_density(&points[index * size..][..size], &mut [])?;
            logs[index] = (logs[index] + log_density).max(f64::NEG_INFINITY);
        }
        Ok((points, logs))
    }

    /// [`BATCHES`] times an even `length` of draws, and the number of divergent transitions.
    pub fn draw(&self, job: &Job, length: usize) -> Result<(Draws, usize)> {
        let (size, seed) = (self.density.size(), self.seed.wrapping_add(length as u64));
        if self.uses_chains {
            let plan =
                Nuts { draws: length * BATCHES / CHAINS, acceptance: 0.9, ..Nuts::default() };
            let chains = plan.sample(job, self.density, &self.guide, seed)?;
            return Ok((
                Draws::new(size, chains.draws, vec![1.0; length * BATCHES]),
                chains.divergences,
            ));
        }
        let batches =
            job.map(0..BATCHES, |batch| self.propose(&mut stream(seed, batch), length))?;
        let (mut points, mut weights): (Vec<f64>, Vec<f64>) = Default::default();
        for (own_points, logs) in batches {
            points.extend(own_points);
            weights.extend(logs);
        }
        normalize(&mut weights);
        Ok((Draws::new(size, points, weights), 0))
    }
}
