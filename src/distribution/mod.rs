//! Distributions at known parameters: the estimates, the predictives and the conjugate posteriors.
//!
//! Parameters are taken as valid; the families check them. Positive and bounded quantities are
//! held on the log or logit scale and [`Mapped`] back, so that tiny shapes do not underflow.

mod beta_binomial;
mod beta_geometric;
mod binomial;
mod calibrated;
mod calibrated_sum;
mod categorical;
mod count_mixture;
mod dirichlet;
mod elliptical;
mod exponential;
mod form;
mod geometric;
mod hurdled;
mod located;
mod log_gamma;
mod logit_beta;
mod lomax;
mod mapped;
mod mixture;
mod moments;
mod negative_binomial;
mod normal;
mod poisson;
mod quantile;
mod student_t;
mod sum;
mod table;
mod truncated;
mod von_mises;

pub use beta_binomial::BetaBinomial;
pub use beta_geometric::BetaGeometric;
pub use binomial::Binomial;
pub use calibrated::{Calibration, Curve, log_between};
pub use calibrated_sum::SumCalibration;
pub use categorical::Categorical;
pub use dirichlet::Dirichlet;
pub use elliptical::Elliptical;
pub use exponential::Exponential;
pub use form::Form;
pub use geometric::Geometric;
pub use hurdled::Hurdled;
pub use located::{Gumbel, Laplace, Located, Logistic, Standard};
pub use log_gamma::{LogGamma, draw_gamma, draw_log_gamma, gamma};
pub use logit_beta::{LogitBeta, beta};
pub use lomax::Lomax;
pub use mapped::{Link, Mapped};
pub use mixture::Mixture;
pub use moments::{ExpMoments, Moments, no_moments};
pub use negative_binomial::NegativeBinomial;
pub use normal::Normal;
pub use poisson::Poisson;
pub use student_t::StudentT;
pub use sum::{MOST_TERMS, Members, no_sum, sum};
pub use truncated::{truncated, with_entry};
pub use von_mises::VonMises;

use crate::numeric::elementary::ln_1m_exp;
use crate::numeric::far_tails::log_tails;
use crate::numeric::vector::widened;
use crate::runtime::Stream;

/// An interval that changes a log tail by less than this is measured by the density at its middle.
/// Both that and the difference of the tails are then good to about 1e-10.
pub const NARROW: f64 = 1e-4;

/// What can be asked of a distribution about a value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Query {
    LogDensity,
    Cdf,
    Sf,
    Quantile,
}

/// A distribution of one number or of several.
pub trait Distribution: Send + Sync {
    /// Answers the query for each row of `x`. NaN gives NaN.
    fn score(&self, query: Query, x: &[f64], out: &mut [f64]);

    /// Fills `out` with independent rows.
    fn draw(&self, rng: &mut Stream, out: &mut [f64]);

    fn univariate(&self) -> Option<&dyn Univariate> {
        None
    }

    /// The moments of each number in a row, if there are formulas for them.
    fn each_moments(&self) -> Option<Vec<Moments>> {
        Some(vec![Moments::of(self.univariate()?)?])
    }
}

/// The values that a univariate distribution can take.
#[derive(Clone, Copy, Debug)]
pub struct Range {
    pub low: f64,
    pub high: f64,
    pub whole: bool,
    /// Any angle is allowed, and stands for its like between the two ends.
    pub wraps: bool,
    /// The lowest value has a probability of its own, though the others are not whole.
    pub has_atom: bool,
}

impl Range {
    pub const REAL: Self = Self {
        low: f64::NEG_INFINITY,
        high: f64::INFINITY,
        whole: false,
        wraps: false,
        has_atom: false,
    };
    pub const POSITIVE: Self = Self { low: 0.0, ..Self::REAL };
    pub const ABOVE_ZERO: Self = Self { low: f64::from_bits(1), ..Self::REAL };
    pub const COUNTS: Self = Self { whole: true, ..Self::POSITIVE };

    pub fn up_to(high: f64) -> Self {
        Self { high, ..Self::COUNTS }
    }

    #[inline(always)]
    pub fn contains(self, x: f64) -> bool {
        let (low, high) = (self.low.max(f64::MIN), self.high.min(f64::MAX));
        (x >= low) & (x <= high) & (!self.whole || x == x.floor())
    }

    /// An angle's like between the two ends, and any other value itself.
    #[inline(always)]
    fn wrap(self, x: f64) -> f64 {
        match self.wraps && x.is_finite() && !self.contains(x) {
            true => (self.low + (x - self.low).rem_euclid(self.high - self.low)).min(self.high),
            false => x,
        }
    }

    /// The answer, where it follows from the range alone.
    #[inline(always)]
    fn edge(self, query: Query, x: f64) -> Option<f64> {
        let below = x < self.low || (x == self.low && !(self.whole || self.has_atom));
        match query {
            _ if x.is_nan() => Some(x),
            Query::LogDensity => (!self.contains(x)).then_some(f64::NEG_INFINITY),
            Query::Cdf => (below || x >= self.high).then_some(f64::from(!below)),
            Query::Sf => (below || x >= self.high).then_some(f64::from(below)),
            Query::Quantile if x <= 0.0 => Some(self.low),
            Query::Quantile => (x >= 1.0).then_some(self.high),
        }
    }
}

/// A distribution of one number. Its methods are only asked about values in its range.
pub trait Univariate: Send + Sync {
    fn range(&self) -> Range;

    /// A rough centre and spread, from which searches and integrals start.
    fn bulk(&self) -> (f64, f64);

    /// For whole numbers, a function that is also smooth between them.
    fn log_density(&self, x: f64) -> f64;

    /// P(X ≤ x) and P(X > x), each to full relative precision.
    fn tails(&self, x: f64) -> (f64, f64);

    fn sample(&self, rng: &mut Stream, out: &mut [f64]);

    /// Is read through [`Form::of`].
    fn form(&self) -> Form {
        Form::Other
    }

    /// Is read through [`Moments::of`]. A mixture has none, as its members may be only some of a
    /// posterior's.
    fn moments(&self) -> Option<Moments> {
        None
    }

    /// The moments of the variable's exponential.
    fn exp_moments(&self) -> Option<ExpMoments> {
        None
    }

    /// The link and the distribution of its image, if this is held that way.
    fn latent(&self) -> Option<(Link, &dyn Univariate)> {
        None
    }

    /// Whether this query's function is inlined, takes any number and has no branches.
    #[inline(always)]
    fn vectorises(&self, _query: Query) -> bool {
        false
    }

    /// Is only asked if the query `vectorises`. Outside the range, the answers mean nothing.
    fn answer_all(&self, query: Query, x: &[f64], out: &mut [f64]) {
        macro_rules! one_loop_for_each {
            ($($query:ident),*) => {
                $(if query == Query::$query && self.vectorises(Query::$query) {
                    widened!(for (&x, out) in x.iter().zip(&mut *out) {
                        *out = answer(self, Query::$query, x);
                    });
                })*
            };
        }
        one_loop_for_each!(LogDensity, Cdf, Sf, Quantile);
    }

    /// The logarithms of the tails, where they can be had beyond underflow.
    fn log_tails(&self, x: f64) -> (f64, f64) {
        let (below, above) = self.tails(x);
        log_tails((below, above), || below.min(above).ln())
    }

    /// ln(P(X ≤ x)/P(X > x)), for any value.
    fn log_odds(&self, x: f64) -> f64 {
        let range = self.range();
        let x = if range.whole { x.floor() } else { range.wrap(x) };
        match range.edge(Query::Cdf, x) {
            Some(below) => below.ln() - (-below).ln_1p(),
            None => {
                let (below, above) = self.log_tails(x);
                below - above
            }
        }
    }

    /// For 0 < p < 1.
    fn quantile(&self, p: f64) -> f64 {
        quantile::invert(self, p)
    }

    /// ln P(low ≤ X ≤ high), for any two values.
    fn log_interval(&self, low: f64, high: f64) -> f64 {
        let range = self.range();
        let (low, high) = if range.whole { (low.ceil() - 1.0, high.floor()) } else { (low, high) };
        let log_tails = |x: f64| match x {
            _ if x < range.low || (x == range.low && !range.whole) => (f64::NEG_INFINITY, 0.0),
            _ if x >= range.high => (0.0, f64::NEG_INFINITY),
            _ => self.log_tails(x),
        };
        let ((below_low, above_low), (below_high, above_high)) = (log_tails(low), log_tails(high));
        let (larger, smaller) =
            if below_high < above_low { (below_high, below_low) } else { (above_low, above_high) };
        if larger == f64::NEG_INFINITY {
            larger
        } else if larger - smaller < NARROW && !range.whole {
            // The tails would cancel, and the density is all but constant.
            self.log_density(low.midpoint(high)) + (high - low).ln()
        } else {
            larger + ln_1m_exp(smaller - larger)
        }
    }
}

impl<U: Univariate> Distribution for U {
    fn score(&self, query: Query, x: &[f64], out: &mut [f64]) {
        let (range, is_quick) = (self.range(), x.len() >= 8 && self.vectorises(query));
        if is_quick {
            self.answer_all(query, x, out);
        }
        for (&x, out) in x.iter().zip(out) {
            let x = match query {
                Query::Quantile => x,
                Query::Cdf | Query::Sf if range.whole => x.floor(),
                _ => range.wrap(x),
            };
            match range.edge(query, x) {
                Some(edge) => *out = edge,
                None if is_quick => {}
                None => *out = answer(self, query, x),
            }
        }
    }

    fn draw(&self, rng: &mut Stream, out: &mut [f64]) {
        self.sample(rng, out);
    }

    fn univariate(&self) -> Option<&dyn Univariate> {
        Some(self)
    }
}

#[inline(always)]
fn answer(distribution: &(impl Univariate + ?Sized), query: Query, x: f64) -> f64 {
    match query {
        Query::LogDensity => distribution.log_density(x),
        Query::Cdf => distribution.tails(x).0,
        Query::Sf => distribution.tails(x).1,
        Query::Quantile => distribution.quantile(x),
    }
}
