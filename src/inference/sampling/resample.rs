//! Sampling-importance-resampling, for a small posterior that no Gaussian stands for. It takes
//! about a millisecond, where NUTS takes from twenty to a thousand.

use rand::seq::SliceRandom;

use super::{Gaussian, Run, sample_until};
use crate::numeric::elementary::ln;
use crate::runtime::{Job, Result, Stream};

/// The scale of the logistic proposals. Their sd is 1.13 times the guide's, and their tails are
/// exponential, as are the heaviest of a log-concave density.
const SCALE: f64 = 0.625;
/// The draws of the first run, which mostly serves to correct the guide.
const PILOT: usize = 400;

/// Equally weighted rows that are worth about `worth` independent draws, unless the proposals
/// cannot be made to fit. `log_densities` takes rows of points.
pub fn resample(
    job: &Job,
    mut guide: Gaussian,
    worth: usize,
    rng: &mut Stream,
    log_densities: impl Fn(&[f64]) -> Result<Vec<f64>>,
) -> Result<Option<Vec<f64>>> {
    let (size, counts) = (guide.size(), [PILOT, 2 * worth, 3 * worth, 6 * worth, 12 * worth]);
    let draw = |guide: &Gaussian, &count: &usize| {
        let (standard, proposed) = propose(size, count, rng);
        let points = guide.placed(&standard);
        let logs = log_densities(&points)?.iter().zip(proposed).map(|(p, q)| p - q).collect();
        Ok(Run::weighted(points, logs))
    };
    let is_enough = |run: &Run| run.ess >= worth as f64;
    let run = sample_until(job, &mut guide, &counts, draw, is_enough)?;
    let picks = run.weights.as_ref().map(|weights| systematic(weights, 2 * worth, 0.5));
    Ok(picks.filter(|_| is_enough(&run)).map(|picks| select_rows(&run.draws, size, &picks)))
}

/// A Latin hypercube of standard points, and their log densities up to a constant.
fn propose(size: usize, count: usize, rng: &mut Stream) -> (Vec<f64>, Vec<f64>) {
    let quantile = |k: usize| {
        let (below, above) = (ln(k as f64 + 0.5), ln((count - k) as f64 - 0.5));
        (SCALE * (below - above), below + above)
    };
    let mut quantiles: Vec<(f64, f64)> = (0..count).map(quantile).collect();
    let (mut points, mut logs) = (vec![0.0; count * size], vec![0.0; count]);
    for j in 0..size {
        for ((point, sum), (z, log)) in points.chunks_mut(size).zip(&mut logs).zip(&quantiles) {
            (point[j], *sum) = (*z, *sum + log);
        }
        quantiles.shuffle(rng);
    }
    (points, logs)
}

/// Systematic resampling: the places of `count` rows, evenly spaced in cumulative weight. The
/// weights sum to 1, and `offset` lies between 0 and 1.
pub fn systematic(weights: &[f64], count: usize, mut offset: f64) -> Vec<usize> {
    let mut picks = Vec::with_capacity(count);
    for (i, weight) in weights.iter().enumerate() {
        offset += weight * count as f64;
        picks.resize((offset as usize).min(count), i);
    }
    // Rounding may leave one short, and weights that are NaN leave all.
    picks.resize(count, picks.first().copied().unwrap_or(0));
    picks
}

pub fn select_rows(rows: &[f64], size: usize, picks: &[usize]) -> Vec<f64> {
    picks.iter().flat_map(|pick| &rows[pick * size..][..size]).copied().collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::stream;

    #[test]
    fn a_skewed_posterior_gets_its_known_moments_from_a_poor_guide() {
        // The logarithm of a Gamma(3, 1) variable has the mean ψ(3) and the variance ψ′(3).
        let logs = |points: &[f64]| Ok(points.iter().map(|x| 3.0 * x - x.exp()).collect());
        let guide = Gaussian::independent(vec![-1.0], &[2.0]);
        let draws =
            resample(&Job::default(), guide, 1000, &mut stream(0, 0), logs).unwrap().unwrap();
        let found = Gaussian::from_rows(&draws, &[0.0005; 2000]).unwrap();
        assert!(
            (found.mean[0] - 0.922_784).abs() < 0.01 && (found.sd()[0] - 0.628_438).abs() < 0.01
        );
    }

    #[test]
    fn each_row_is_picked_in_proportion() {
        assert_eq!(systematic(&[0.5, 0.0, 0.2, 0.3], 10, 0.5), [0, 0, 0, 0, 0, 2, 2, 3, 3, 3]);
    }
}
