//! One of several classes, whose probabilities are the softmax of their scores.

use std::f64::consts::PI;

use rand::RngExt;
use rand_distr::Exp1;

use super::{Contrasts, Facts, Response, Row, Run};
use crate::distribution::Distribution;
use crate::linear::each_row;
use crate::numeric::elementary::{exp, ln, log_sum_exp};
use crate::runtime::Stream;

/// The class is the largest of the scores plus Gumbel noise, which has this variance.
const NOISE: f64 = PI * PI / 6.0;
/// In a fit, no log probability is lower, so that products keep clear of slow subnormal numbers.
const FLOOR: f64 = -300.0;

/// For so many classes.
pub struct Multinomial(pub usize);

impl Multinomial {
    /// Replaces scores by probabilities. Returns for each row its largest score, and the log of
    /// the sum of the exponentials over that of the largest.
    fn softmax(&self, scores: &mut [f64], floor: f64) -> [Vec<f64>; 2] {
        let count = scores.len() / self.0;
        let (mut peaks, mut sums) = (scores[..count].to_vec(), vec![0.0; count]);
        for scores in scores.chunks_mut(count).skip(1) {
            each_row!(&mut peaks, scores, |_, peak, f| (if f > peak { f } else { peak }, f));
        }
        for scores in scores.chunks_mut(count) {
            let peaks = &peaks[..scores.len()];
            each_row!(scores, &mut sums, |i, f, sum| {
                let term = exp((f - peaks[i]).max(floor));
                (term, sum + term)
            });
        }
        let mut logs = sums.clone();
        each_row!(&mut logs, &mut sums, |_, _, sum| (ln(sum), 1.0 / sum));
        for terms in scores.chunks_mut(count) {
            terms.iter_mut().zip(&sums).for_each(|(term, inverse)| *term *= inverse);
        }
        [peaks, logs]
    }

    /// Replaces scores by log probabilities, which do not underflow.
    pub fn log_means(&self, scores: &mut [f64]) {
        let [peaks, logs] = self.softmax(&mut scores.to_vec(), FLOOR);
        let rows = peaks.iter().zip(&logs).cycle();
        scores.iter_mut().zip(rows).for_each(|(f, (peak, log))| *f = (*f - peak) - log);
    }
}

impl Response for Multinomial {
    fn facts(&self) -> Facts<'_> {
        Facts { width: self.0, noise: NOISE, ..Facts::PLAIN }
    }

    fn means(&self, scores: &mut [f64]) {
        self.softmax(scores, f64::MIN);
    }

    /// The loss is ln Σ exp(score) − Σ y·score. By the scores, its gradient is p − y and its
    /// Hessian diag(p) − p·pᵀ.
    fn losses(&self, Run { targets, predictors, losses, curvatures }: Run) {
        let (contrasts, count) = (Contrasts(self.0), losses.len());
        let mut means = vec![0.0; contrasts.0 * count];
        contrasts.expand(predictors, &mut means);
        losses.fill(0.0);
        for (scores, y) in means.chunks(count).zip(targets.clone()) {
            losses.iter_mut().zip(scores).zip(y).for_each(|((loss, f), y)| *loss -= y * f);
        }
        let [mut spare, logs] = self.softmax(&mut means, FLOOR);
        losses.iter_mut().zip(&spare).zip(logs).for_each(|((loss, peak), log)| *loss += peak + log);
        if let Some(take) = curvatures {
            contrasts.contract(&means, predictors);
            for (a, b) in (0..contrasts.predictors()).flat_map(|a| (0..=a).map(move |b| (a, b))) {
                let products = predictors[a * count..].iter().zip(&predictors[b * count..]);
                spare.iter_mut().zip(products).for_each(|(out, (a, b))| *out = -a * b);
                for (class, means) in means.chunks(count).enumerate().take(b + 2) {
                    let weight = contrasts.weight(class, a) * contrasts.weight(class, b);
                    spare.iter_mut().zip(means).for_each(|(out, p)| *out += weight * p);
                }
                take((a, b), &mut spare);
            }
        }
        for (means, y) in means.chunks_mut(count).zip(targets) {
            means.iter_mut().zip(y).for_each(|(p, y)| *p -= y);
        }
        contrasts.contract(&means, predictors);
    }

    fn log_loss(&self, row: Row, y: f64) -> f64 {
        log_sum_exp(row.scores.iter().copied()) - row.scores[y as usize]
    }

    fn draw(&self, row: Row, rng: &mut Stream) -> f64 {
        // Minus the log of an exponential draw is Gumbel noise.
        let noisy = row.scores.iter().map(|f| f - rng.sample::<f64, _>(Exp1).ln()).enumerate();
        noisy.max_by(|a, b| a.1.total_cmp(&b.1)).map_or(f64::NAN, |best| best.0 as f64)
    }

    fn mixture(&self, _: &mut dyn Iterator<Item = (f64, Row)>) -> Option<Box<dyn Distribution>> {
        None
    }
}
