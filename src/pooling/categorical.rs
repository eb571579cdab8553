//! A Dirichlet prior on the classes' probabilities. It keeps D finite, so the conjugate form is
//! safe.
//!
//! The hyperprior on the shares is Jeffreys's: its half a count keeps a class possible that no
//! group has. That on the logarithm of the shapes' sum is normal, around Jeffreys's sum.

use faer::Col;

use super::ascent::{Hyperparameters, LONGEST_LOG_STEP, Survey, ascend};
use super::no_convergence;
use crate::family::{Categorical, Layout, Learning};
use crate::numeric::special::{digamma_gap, trigamma_gap};
use crate::runtime::{Job, Result};

/// Within two sds, the prior may count for anything from 1/400 to 400 times Jeffreys's.
const HYPER_SD: f64 = 3.0;

/// The distinct counts above zero, each with the number of groups that have it.
struct Tally(Vec<(f64, f64)>);

impl Tally {
    fn new(counts: impl Iterator<Item = f64>) -> Self {
        let mut counts: Vec<f64> = counts.filter(|&count| count > 0.0).collect();
        counts.sort_unstable_by(f64::total_cmp);
        Self(counts.chunk_by(|a, b| a == b).map(|equal| (equal[0], equal.len() as f64)).collect())
    }

    fn sum(&self, term: impl Fn(f64) -> f64) -> f64 {
        self.0.iter().map(|&(count, times)| times * term(count)).sum()
    }

    /// Of Σ ln Γ(a + count)/Γ(a): a times its first derivative, and −a² times its second.
    fn derivatives(&self, a: f64) -> (f64, f64) {
        let (gap, second_gap) = (digamma_gap(a), trigamma_gap(a));
        let first = self.sum(|count| (count / a).ln_1p() + (gap - digamma_gap(a + count)));
        let second =
            self.sum(|count| second_gap - trigamma_gap(a + count) + count / (a + count) / a);
        (a * first, a * a * second)
    }
}

/// A step is in the logarithms of the sum, and then of the shares.
struct Shapes {
    sum: f64,
    shares: Col<f64>,
}

impl Shapes {
    fn new(sum: f64, masses: Col<f64>) -> Self {
        Self { sum, shares: &masses / masses.sum() }
    }

    /// The log marginal likelihood is the classes' Σ ln Γ(a + count)/Γ(a), less that of the totals.
    fn survey(&self, job: &Job, classes: &[Tally], totals: &Tally) -> Result<Option<Score>> {
        let each = job.map(classes.chunks(256).enumerate(), |(chunk, tallies)| {
            let pairs = tallies.iter().zip(self.shares.get(256 * chunk..).iter());
            Ok(pairs.map(|(tally, share)| tally.derivatives(self.sum * share)).collect::<Vec<_>>())
        })?;
        let (slopes, bends): (Vec<f64>, Vec<f64>) = each.into_iter().flatten().unzip();
        let (slope, bend) = (slopes.iter().sum::<f64>(), bends.iter().sum::<f64>());
        let ((total_slope, total_bend), usual) =
            (totals.derivatives(self.sum), 0.5 * classes.len() as f64);
        let (excess, precision) = (slope - total_slope, HYPER_SD.powi(-2));
        let sum_score = excess - precision * (self.sum / usual).ln();
        let share_scores = slopes
            .iter()
            .zip(self.shares.iter())
            .map(|(own, share)| own + 0.5 - share * (slope + usual));
        Ok(Some(Score {
            gradient: [sum_score].into_iter().chain(share_scores).collect(),
            sum_information: (bend - total_bend - excess).abs() + precision,
            variances: bends.iter().map(|bend| (bend + 0.5).recip()).collect(),
            shares: self.shares.clone(),
        }))
    }
}

impl Hyperparameters for Shapes {
    fn moved(&self, step: &Col<f64>) -> Self {
        let masses = Col::from_fn(self.shares.nrows(), |k| self.shares[k] * step[1 + k].exp());
        Self::new(self.sum * step[0].exp(), masses)
    }

    fn stride(&self, step: &Col<f64>) -> f64 {
        step.norm_max() / LONGEST_LOG_STEP
    }
}

struct Score {
    gradient: Col<f64>,
    sum_information: f64,
    /// The inverse information of each log share, were the shares free not to add up to 1.
    variances: Col<f64>,
    shares: Col<f64>,
}

impl Survey for Score {
    fn gradient(&self) -> &Col<f64> {
        &self.gradient
    }

    /// A Lagrange multiplier keeps the shares' total.
    fn solve(&self, gradient: &Col<f64>) -> Col<f64> {
        let (scores, across) = (gradient.get(1..), self.variances.as_diagonal() * &self.shares);
        let multiplier = (across.transpose() * scores) / (across.transpose() * &self.shares);
        let logs = self.variances.as_diagonal() * scores - across * multiplier;
        [gradient[0] / self.sum_information].iter().chain(logs.iter()).copied().collect()
    }
}

pub fn learn(job: &Job, layout: Layout, records: &[&[f64]]) -> Result<Vec<f64>> {
    let mut columns = vec![Vec::new(); layout.params];
    for (class, count) in records.iter().flat_map(|record| Categorical::counts(layout, record)) {
        columns[class].push(count);
    }
    let classes = job.map(columns, |counts| Ok(Tally::new(counts.into_iter())))?;
    let (totals, usual) =
        (Tally::new(records.iter().map(|record| record[0])), 0.5 * classes.len() as f64);
    let groups_with = classes.iter().map(|tally| 0.5 + tally.sum(|_| 1.0));
    let start = Shapes::new(usual, groups_with.collect());
    let (Shapes { sum, shares }, _) =
        ascend(start, Learning::LEAST_GAIN, |at| at.survey(job, &classes, &totals))?
            .ok_or_else(no_convergence)?;
    // A new group differs from the learned shares by their error too. They are known as well as
    // from this many independent rows, and a Dirichlet's variances are proportional to 1/(sum + 1).
    let rows = usual + totals.sum(|count| (sum + 1.0) * (count / (sum + count)));
    let sum = sum * rows / (sum + rows + 1.0);
    Ok(shares.iter().map(|share| share * sum).collect())
}
