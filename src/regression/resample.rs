//! Adaptive importance sampling, for a small posterior that no Gaussian stands for. It takes about a
//! millisecond, where NUTS takes from twenty to a thousand.

use rand::seq::SliceRandom;

use crate::inference::sampling::{Gaussian, normalize};
use crate::numeric::elementary::ln;
use crate::runtime::{Result, Stream};

/// The scale of the logistic proposals. Their sd is 1.13 times the guide's, and their tails are
/// exponential, as are the heaviest of a log-concave density.
const SCALE: f64 = 0.625;
const PILOT: usize = 400;

/// Equally weighted rows that are worth about `worth` independent draws, unless the proposals cannot
/// be made to fit. `log_densities` takes rows of points.
pub fn resample(
    mut guide: Gaussian,
    worth: usize,
    rng: &mut Stream,
    log_densities: impl Fn(&[f64]) -> Result<Vec<f64>>,
) -> Result<Option<Vec<f64>>> {
    let size = guide.size();
    for count in [PILOT, 2 * worth, 3 * worth, 6 * worth, 12 * worth] {
        let (standard, proposed) = propose(size, count, rng);
        let mut points = vec![0.0; standard.len()];
        guide.place(&standard, &mut points);
        let mut weights = log_densities(&points)?;
        // Where the density is NaN, a mean count has overflowed.
        weights.iter_mut().zip(proposed).for_each(|(log, less)| *log = (*log - less).max(f64::MIN));
        let effective = normalize(&mut weights).1;
        if effective >= worth as f64 {
            return Ok(Some(systematic(&points, &weights, 2 * worth)));
        }
        // A covariance takes several draws a dimension, so too few weights are flattened.
        if effective < 5.0 * size as f64 {
            weights.iter_mut().for_each(|weight| *weight = 0.5 * weight.ln());
            normalize(&mut weights);
        }
        guide = Gaussian::from_rows(&points, &weights).unwrap_or(guide);
    }
    Ok(None)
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

/// So many rows, evenly spaced in cumulative weight.
fn systematic(rows: &[f64], weights: &[f64], count: usize) -> Vec<f64> {
    let size = rows.len() / weights.len();
    let (mut picked, mut due) = (Vec::with_capacity(count * size), 0.5);
    for (row, weight) in rows.chunks(size).zip(weights) {
        due += weight * count as f64;
        (0..due as usize).for_each(|_| picked.extend_from_slice(row));
        due = due.fract();
    }
    picked
}
