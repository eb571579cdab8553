use std::sync::OnceLock;

use super::{Categorical, Range, Univariate};
use crate::numeric::elementary::log_sum_exp;
use crate::numeric::far_tails::log_tails;
use crate::numeric::order::weighted_rank;
use crate::runtime::Stream;

/// A weighted mixture of distributions with one range: a predictive found by quadrature.
pub struct Mixture<U> {
    choice: Categorical,
    log_weights: Vec<f64>,
    components: Vec<U>,
    range: Range,
    bulk: OnceLock<(f64, f64)>,
}

impl<U: Univariate> Mixture<U> {
    /// The weights sum to one.
    pub fn new(weighted: impl Iterator<Item = (f64, U)>) -> Self {
        let (weights, components): (Vec<f64>, Vec<U>) =
            weighted.filter(|&(weight, _)| weight > 0.0).unzip();
        let widest = |all: Range, one: Range| Range {
            low: all.low.min(one.low),
            high: all.high.max(one.high),
            ..all
        };
        let range = components.iter().map(U::range).reduce(widest).unwrap_or(Range::REAL);
        Self {
            range,
            bulk: OnceLock::new(),
            log_weights: weights.iter().map(|weight| weight.ln()).collect(),
            choice: Categorical::new(weights),
            components,
        }
    }

    fn parts(&self) -> impl Iterator<Item = (f64, &U)> {
        self.choice.masses().iter().copied().zip(&self.components)
    }
}

impl<U: Univariate> Univariate for Mixture<U> {
    fn range(&self) -> Range {
        self.range
    }

    fn bulk(&self) -> (f64, f64) {
        // Medians, since the far components of a heavy tail would rule any mean.
        let median = |values: &dyn Fn(&U) -> f64| {
            let mut values: Vec<(f64, f64)> =
                self.parts().map(|(weight, part)| (values(part), weight)).collect();
            values.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
            weighted_rank(values, 0.5).unwrap_or(f64::NAN)
        };
        *self.bulk.get_or_init(|| {
            let centre = median(&|part| part.bulk().0);
            (centre, median(&|part| part.bulk().1.hypot(part.bulk().0 - centre)))
        })
    }

    fn log_density(&self, x: f64) -> f64 {
        log_sum_exp(
            self.log_weights
                .iter()
                .zip(&self.components)
                .map(|(log_weight, part)| log_weight + part.log_density(x)),
        )
    }

    fn log_interval(&self, low: f64, high: f64) -> f64 {
        log_sum_exp(
            self.log_weights
                .iter()
                .zip(&self.components)
                .map(|(log_weight, part)| log_weight + part.log_interval(low, high)),
        )
    }

    fn tails(&self, x: f64) -> (f64, f64) {
        let (below, above) = self.parts().fold((0.0, 0.0), |sums, (weight, part)| {
            let (below, above) = part.tails(x);
            (sums.0 + weight * below, sums.1 + weight * above)
        });
        (below / (below + above), above / (below + above))
    }

    fn log_tails(&self, x: f64) -> (f64, f64) {
        let (below, above) = self.tails(x);
        log_tails((below, above), || {
            let parts = self.log_weights.iter().zip(&self.components);
            let side = |(low, high): (f64, f64)| if below < above { low } else { high };
            log_sum_exp(parts.map(|(log_weight, part)| log_weight + side(part.log_tails(x))))
        })
    }

    fn sample(&self, rng: &mut Stream, out: &mut [f64]) {
        self.choice.sample(rng, out);
        for x in out {
            self.components[*x as usize].sample(rng, std::slice::from_mut(x));
        }
    }
}
