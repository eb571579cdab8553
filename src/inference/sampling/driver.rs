//! The loop of every sampler that a Gaussian guides: draw, judge, fit the guide to the draws, and
//! draw again.

use super::{Gaussian, normalize};
use crate::runtime::{Job, Result};

/// A covariance needs about so many effective draws a dimension.
const DRAWS_PER_DIMENSION: f64 = 5.0;

/// One run of a sampler, with its diagnostics.
#[derive(Clone, Debug)]
pub struct Run {
    /// One row for each draw. Chains stand one after the other.
    pub draws: Vec<f64>,
    /// Importance weights, which sum to 1. Chains have none.
    pub weights: Option<Vec<f64>>,
    /// The effective sample size of the weights, or of chains the smallest bulk one of a
    /// coordinate.
    pub ess: f64,
    /// The largest split R-hat of a coordinate.
    pub r_hat: f64,
    pub divergences: usize,
}

impl Run {
    /// Independent draws with their log weights. NaN, where a density has overflowed, counts as −∞.
    pub fn weighted(draws: Vec<f64>, mut weights: Vec<f64>) -> Self {
        weights.iter_mut().for_each(|log| *log = log.max(f64::NEG_INFINITY));
        let ess = normalize(&mut weights).1;
        Self { draws, weights: Some(weights), ess, r_hat: 1.0, divergences: 0 }
    }

    /// The Gaussian with the moments of the draws. Where they are worth too few for that, weights
    /// are tempered by a square root, and chains give none.
    fn moments(self, size: usize) -> Option<Gaussian> {
        let (count, enough) =
            (self.draws.len() / size, self.ess > DRAWS_PER_DIMENSION * size as f64);
        let mut weights =
            self.weights.or_else(|| enough.then(|| vec![1.0 / count as f64; count]))?;
        if !enough {
            weights.iter_mut().for_each(|weight| *weight = 0.5 * weight.ln());
            normalize(&mut weights);
        }
        Gaussian::from_rows(&self.draws, &weights)
    }
}

/// Draws by each of the plans in turn, until a run `is_final` or the plans are spent. Returns the
/// last run, and leaves its guide in `guide`.
pub fn sample_until<Plan>(
    job: &Job,
    guide: &mut Gaussian,
    plans: &[Plan],
    mut draw: impl FnMut(&Gaussian, &Plan) -> Result<Run>,
    is_final: impl Fn(&Run) -> bool,
) -> Result<Run> {
    let mut run = draw(guide, &plans[0])?;
    for plan in &plans[1..] {
        if is_final(&run) {
            break;
        }
        job.check(0.0)?;
        if let Some(closer) = run.moments(guide.size()) {
            *guide = closer;
        }
        run = draw(guide, plan)?;
    }
    Ok(run)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::stream;

    #[test]
    fn the_guide_finds_a_distant_normal_and_the_loop_stops_there() {
        let (mut guide, mut runs) = (Gaussian::independent(vec![0.0], &[3.0]), 0);
        let draw = |guide: &Gaussian, &count: &usize| {
            runs += 1;
            let draws = guide.sample(&mut stream(0, runs), count);
            let square = |x: f64, mean: f64, sd: f64| 0.5 * ((x - mean) / sd).powi(2);
            let log_weight =
                |&x: &f64| square(x, guide.mean[0], guide.sd()[0]) - square(x, 4.0, 0.5);
            Ok(Run::weighted(draws.clone(), draws.iter().map(log_weight).collect()))
        };
        let is_final = |run: &Run| run.ess > 3800.0;
        let run = sample_until(&Job::default(), &mut guide, &[4000; 9], draw, is_final).unwrap();
        assert!(is_final(&run) && runs == 2, "{runs}");
        assert!((guide.mean[0] - 4.0).abs() < 0.06 && (guide.sd()[0] - 0.5).abs() < 0.04);
    }
}
