use rand::RngExt;

use super::{Distribution, Moments, Range, Univariate};
use crate::numeric::elementary::log_sum_exp;
use crate::runtime::Stream;

/// Zero with some probability, and otherwise a value above zero.
pub struct Hurdled {
    /// The probabilities of the two, each to full relative precision.
    zero: f64,
    rest: f64,
    positive: Box<dyn Distribution>,
}

impl Hurdled {
    /// There is none unless `positive` is of one number.
    pub fn boxed(
        [zero, rest]: [f64; 2],
        positive: Box<dyn Distribution>,
    ) -> Option<Box<dyn Distribution>> {
        positive.univariate()?;
        Some(Box::new(Self { zero, rest, positive }))
    }

    fn positive(&self) -> &dyn Univariate {
        self.positive.univariate().expect("`boxed` has checked")
    }
}

impl Univariate for Hurdled {
    fn range(&self) -> Range {
        let own = self.positive().range();
        Range { low: 0.0, has_atom: !own.whole, ..own }
    }

    fn bulk(&self) -> (f64, f64) {
        self.positive().bulk()
    }

    fn moments(&self) -> Option<Moments> {
        let zero = Moments { mean: 0.0, sd: 0.0 };
        Some(Moments::of_total(
            &[(self.zero, zero), (self.rest, Moments::of(self.positive())?)],
            1.0,
        ))
    }

    fn log_density(&self, x: f64) -> f64 {
        if x == 0.0 { self.zero.ln() } else { self.rest.ln() + self.positive().log_density(x) }
    }

    fn tails(&self, x: f64) -> (f64, f64) {
        let (below, above) = if x == 0.0 { (0.0, 1.0) } else { self.positive().tails(x) };
        (self.zero + self.rest * below, self.rest * above)
    }

    fn log_tails(&self, x: f64) -> (f64, f64) {
        let (below, above) =
            if x == 0.0 { (f64::NEG_INFINITY, 0.0) } else { self.positive().log_tails(x) };
        (log_sum_exp([self.zero.ln(), self.rest.ln() + below].into_iter()), self.rest.ln() + above)
    }

    fn quantile(&self, p: f64) -> f64 {
        match (p - self.zero) / self.rest {
            own if own > 0.0 => self.positive().quantile(own.min(1f64.next_down())),
            _ => 0.0,
        }
    }

    fn sample(&self, rng: &mut Stream, out: &mut [f64]) {
        self.positive().sample(rng, out);
        out.iter_mut().for_each(|x| *x = if rng.random::<f64>() < self.zero { 0.0 } else { *x });
    }
}
