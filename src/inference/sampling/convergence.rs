//! Bulk effective sample size and split R-hat, on normal scores of the ranks (Vehtari et al.,
//! 2021).

use crate::distribution::{Normal, Univariate};
use crate::runtime::{Job, Result};

/// The smallest effective sample size and the largest R-hat among the columns of `draws`, which
/// holds `chains` chains of one even length, one after the other.
pub fn worst(job: &Job, draws: &[f64], size: usize, chains: usize) -> Result<(f64, f64)> {
    let (count, normal) = (draws.len() / size, Normal::new(0.0, 1.0));
    let share = |rank: usize| (rank as f64 + 0.625) / (count as f64 + 0.25);
    let scores: Vec<f64> = (0..count).map(|rank| normal.quantile(share(rank))).collect();
    let columns = job.map(0..size, |column| {
        let mut order: Vec<(f64, usize)> =
            draws[column..].iter().step_by(size).copied().zip(0..).collect();
        order.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        let (mut ranked, mut rank) = (vec![0.0; count], 0);
        for tied in order.chunk_by(|a, b| a.0 == b.0) {
            tied.iter().for_each(|&(_, at)| ranked[at] = scores[rank + tied.len() / 2]);
            rank += tied.len();
        }
        Ok(judge(&mut ranked, count / (2 * chains)))
    })?;
    Ok(columns.iter().fold((f64::INFINITY, 0.0), |all, one| (all.0.min(one.0), all.1.max(one.1))))
}

fn judge(halves: &mut [f64], length: usize) -> (f64, f64) {
    let (count, n) = (halves.len() as f64, length as f64);
    let centre = |half: &mut [f64]| {
        let mean = half.iter().sum::<f64>() / n;
        half.iter_mut().for_each(|x| *x -= mean);
        mean
    };
    let means: Vec<f64> = halves.chunks_mut(length).map(centre).collect();
    let covariance = |lag: usize| {
        let products =
            |half: &[f64]| half.iter().zip(&half[lag..]).map(|(a, b)| a * b).sum::<f64>();
        halves.chunks(length).map(products).sum::<f64>() / count
    };
    let grand = means.iter().sum::<f64>() / means.len() as f64;
    let between = means.iter().map(|m| (m - grand).powi(2)).sum::<f64>() / (count / n - 1.0);
    let (within, pooled) = (covariance(0) * n / (n - 1.0), covariance(0) + between);
    if !(within > 1e-12) {
        return (0.0, f64::INFINITY);
    }
    let correlation = |lag| if lag == 0 { 1.0 } else { 1.0 - (within - covariance(lag)) / pooled };
    // Geyer's initial monotone sequence.
    let (mut time, mut last) = (-1.0, f64::INFINITY);
    for lag in (0..length - 1).step_by(2) {
        last = (correlation(lag) + correlation(lag + 1)).min(last);
        if last <= 0.0 {
            break;
        }
        time += 2.0 * last;
    }
    (count / time.max(1.0 / count.log10()), (pooled / within).sqrt())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::stream;

    #[test]
    fn an_autoregression_has_its_known_size_and_a_stray_chain_is_seen() {
        let mut draws = vec![0.0; 80_000];
        Normal::new(0.0, 1.0).sample(&mut stream(0, 0), &mut draws);
        (1..draws.len()).for_each(|i| draws[i] += 0.5 * draws[i - 1]);
        let (ess, r_hat) = worst(&Job::default(), &draws, 1, 4).unwrap();
        assert!((ess * 3.0 / 80_000.0 - 1.0).abs() < 0.08 && r_hat < 1.001, "{ess} {r_hat}");
        draws[..20_000].iter_mut().for_each(|x| *x += 2.0);
        assert!(worst(&Job::default(), &draws, 1, 4).unwrap().1 > 1.1);
    }
}
