use super::{Categorical, Range, Univariate};
use crate::numeric::elementary::log_sum_exp;
use crate::runtime::Stream;

/// A weighted mixture of distributions with one range: a predictive found by quadrature.
pub struct Mixture<U> {
    choice: Categorical,
    components: Vec<U>,
}

impl<U: Univariate> Mixture<U> {
    /// The weights sum to one.
    pub fn new(weighted: impl Iterator<Item = (f64, U)>) -> Self {
        let (weights, components) = weighted.unzip();
        Self { choice: Categorical::new(weights), components }
    }

    fn parts(&self) -> impl Iterator<Item = (f64, &U)> {
        self.choice.masses().iter().copied().zip(&self.components)
    }
}

impl<U: Univariate> Univariate for Mixture<U> {
    fn range(&self) -> Range {
        self.components[0].range()
    }

    fn bulk(&self) -> (f64, f64) {
        self.components[self.choice.quantile(0.5) as usize].bulk()
    }

    fn log_density(&self, x: f64) -> f64 {
        log_sum_exp(self.parts().map(|(weight, part)| weight.ln() + part.log_density(x)))
    }

    fn tails(&self, x: f64) -> (f64, f64) {
        let (below, above) = self.parts().fold((0.0, 0.0), |sums, (weight, part)| {
            let (below, above) = part.tails(x);
            (sums.0 + weight * below, sums.1 + weight * above)
        });
        (below / (below + above), above / (below + above))
    }

    fn sample(&self, rng: &mut Stream, out: &mut [f64]) {
        self.choice.sample(rng, out);
        for x in out {
            self.components[*x as usize].sample(rng, std::slice::from_mut(x));
        }
    }
}
