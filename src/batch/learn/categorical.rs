//! A Dirichlet prior on the classes' probabilities. It keeps D finite, so the conjugate form is safe.

use crate::family::{Categorical, Layout};
use crate::numeric::newton::maximize;
use crate::numeric::special::{digamma_gap, ln_rising_rest, trigamma_gap};
use crate::runtime::{Job, Result};

const ROUNDS: usize = 30;
/// The logarithm of the shapes' sum has a normal hyperprior with this sd, around Jeffreys's.
const HYPER_SD: f64 = 3.0;

/// ψ(a + count) − ψ(a).
fn digamma_rise(a: f64, count: f64) -> f64 {
    (count / a).ln_1p() + digamma_gap(a) - digamma_gap(a + count)
}

/// The distinct values, each with the number of times it stands.
fn tally(values: impl Iterator<Item = f64>) -> Vec<(f64, f64)> {
    let mut values: Vec<f64> = values.filter(|&value| value > 0.0).collect();
    values.sort_unstable_by(f64::total_cmp);
    values.chunk_by(|a, b| a == b).map(|equal| (equal[0], equal.len() as f64)).collect()
}

/// Alternates between the shares, by Minka's fixed point, and the shapes' sum, by Newton's method.
pub fn learn(job: &Job, layout: Layout, records: &[&[f64]]) -> Result<Vec<f64>> {
    let mut columns = vec![Vec::new(); layout.params];
    for (class, count) in records.iter().flat_map(|record| Categorical::counts(layout, record)) {
        columns[class].push(count);
    }
    let classes = &job.map(columns, |counts| Ok(tally(counts.into_iter())))?;
    let totals = &tally(records.iter().map(|record| record[0]));
    let (mut shares, usual) =
        (vec![1.0 / classes.len() as f64; classes.len()], (0.5 * classes.len() as f64).ln());
    let mut log_sum = [usual];
    for round in 0..ROUNDS {
        job.check(round as f64 / ROUNDS as f64)?;
        for (share, counts) in shares.iter_mut().zip(classes) {
            // Half a count keeps a class possible that no group has.
            let shape = *share * log_sum[0].exp();
            *share = 0.5
                + shape
                    * counts
                        .iter()
                        .map(|&(count, times)| times * digamma_rise(shape, count))
                        .sum::<f64>();
        }
        let total: f64 = shares.iter().sum();
        shares.iter_mut().for_each(|share| *share /= total);
        let objective = |log_sum: &[f64], gradient: &mut [f64], curvature: &mut [f64]| {
            let z = (log_sum[0] - usual) / HYPER_SD;
            let mut value = -0.5 * z * z;
            (gradient[0], curvature[0]) = (-z / HYPER_SD, HYPER_SD.powi(-2));
            for (sign, share, counts) in shares
                .iter()
                .zip(classes)
                .map(|(&share, counts)| (1.0, share, counts))
                .chain([(-1.0, 1.0, totals)])
            {
                let a = share * log_sum[0].exp();
                for &(count, times) in counts {
                    let (slope, bend) = (
                        a * digamma_rise(a, count),
                        trigamma_gap(a) - trigamma_gap(a + count) + count / (a * (a + count)),
                    );
                    value += sign * times * (ln_rising_rest(a, count) + count * share.ln());
                    gradient[0] += sign * times * (slope - count);
                    curvature[0] += sign * times * (a * a * bend - slope);
                }
            }
            value
        };
        // If the sum is already as good as rounding can tell, it stays.
        maximize(objective, &mut log_sum, 1e-6).unwrap_or_default();
    }
    Ok(shares.iter().map(|share| share * log_sum[0].exp()).collect())
}
