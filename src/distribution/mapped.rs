use super::{Distribution, Form, Moments, Query, Range, Univariate};
use crate::numeric::elementary::{exp, ln, ln_1p, ln_ratio};
use crate::numeric::vector::{add_each, inlined, widened};
use crate::runtime::Stream;

/// Between two values that differ by less than this share, a link is straight to 1e-13.
const CLOSE: f64 = 1e-6;

/// An increasing map from a variable's range onto the real line.
#[derive(Clone, Copy, Debug)]
pub enum Link {
    /// (x − origin)/unit.
    Linear { origin: f64, unit: f64 },
    /// ln(x/origin).
    Log { origin: f64 },
    /// ln(x/(1 − x)/odds).
    Logit { odds: f64 },
}

impl Link {
    #[inline(always)]
    pub fn forward(self, x: f64) -> f64 {
        match self {
            Self::Linear { origin, unit } => (x - origin) / unit,
            Self::Log { origin } => ln_ratio(x, origin),
            Self::Logit { odds } => ln_ratio(x, odds) - ln_1p(-x),
        }
    }

    #[inline(always)]
    pub fn backward(self, y: f64) -> f64 {
        match self {
            Self::Linear { origin, unit } => origin + unit * y,
            // In halves, since e^y may overflow where the product does not.
            Self::Log { origin } => origin * exp(0.5 * y) * exp(0.5 * y),
            Self::Logit { odds } => 1.0 / (1.0 + exp(-y) / odds),
        }
    }

    fn backward_all(self, values: &mut [f64]) {
        widened!(for y in values {
            *y = self.backward(*y);
        });
    }

    #[inline(always)]
    fn log_slope(self, x: f64) -> f64 {
        match self {
            Self::Linear { unit, .. } => -ln(unit),
            Self::Log { .. } => -ln(x),
            Self::Logit { .. } => -ln(x) - ln_1p(-x),
        }
    }
}

/// The distribution of a variable whose image under `link` follows `inner`.
pub struct Mapped<U> {
    pub link: Link,
    pub inner: U,
}

impl<U: Univariate> Univariate for Mapped<U> {
    fn range(&self) -> Range {
        match self.link {
            Link::Linear { .. } => {
                let inner = self.inner.range();
                Range {
                    low: self.link.backward(inner.low),
                    high: self.link.backward(inner.high),
                    ..inner
                }
            }
            Link::Log { .. } => Range::POSITIVE,
            Link::Logit { .. } => Range { high: 1.0, ..Range::POSITIVE },
        }
    }

    fn vectorises(&self, _: Query) -> bool {
        !self.inner.range().wraps
    }

    fn answer_all(&self, query: Query, x: &[f64], out: &mut [f64]) {
        let link = self.link;
        if query == Query::Quantile {
            self.inner.score(query, x, out);
            return link.backward_all(out);
        }
        let mut y = x.to_vec();
        widened!(for y in &mut y {
            *y = link.forward(*y);
        });
        self.inner.score(query, &y, out);
        if query == Query::LogDensity {
            add_each(
                x,
                &y,
                out,
                inlined!(move |x, y| if y.is_finite() { link.log_slope(x) } else { 0.0 }),
            );
        }
    }

    fn form(&self) -> Form {
        match (self.link, self.inner.form()) {
            (Link::Linear { unit, .. }, Form::Normal { mean, sd }) => {
                Form::Normal { mean: self.link.backward(mean), sd: unit * sd }
            }
            (Link::Log { origin }, Form::LogGamma { shape, mode }) => {
                Form::Gamma { shape, log_mean: origin.ln() + mode }
            }
            _ => Form::Other,
        }
    }

    fn latent(&self) -> Option<(Link, &dyn Univariate)> {
        Some((self.link, &self.inner))
    }

    fn moments(&self) -> Option<Moments> {
        match (self.link, self.inner.form()) {
            (Link::Linear { origin, unit }, _) => {
                Some(Moments::of(&self.inner)?.moved(origin, unit))
            }
            (Link::Log { origin }, _) => Some(self.inner.exp_moments()?.plain().moved(0.0, origin)),
            (Link::Logit { .. }, Form::LogitBeta { a, b }) => Some(Moments::of_share(a, b)),
            _ => None,
        }
    }

    fn bulk(&self) -> (f64, f64) {
        let (centre, spread) = self.inner.bulk();
        let at = |y: f64| self.link.backward(y);
        (at(centre), 0.5 * (at(centre + spread) - at(centre - spread)))
    }

    fn log_density(&self, x: f64) -> f64 {
        let y = self.link.forward(x);
        if y.is_finite() {
            self.inner.log_density(y) + self.link.log_slope(x)
        } else {
            f64::NEG_INFINITY
        }
    }

    fn tails(&self, x: f64) -> (f64, f64) {
        self.inner.tails(self.link.forward(x))
    }

    fn log_interval(&self, low: f64, high: f64) -> f64 {
        let (range, bounded) = (self.range(), !matches!(self.link, Link::Linear { .. }));
        let forward =
            |x: f64| self.link.forward(if bounded { x.clamp(range.low, range.high) } else { x });
        let (from, to, middle) = (forward(low), forward(high), low.midpoint(high));
        if !(high - low < CLOSE * middle.abs().min(range.high - middle) && range.low < middle) {
            return self.inner.log_interval(from, to);
        }
        // The link has rounded the distance between such close ends, which is known exactly.
        let log_mean = match from < to {
            true => self.inner.log_interval(from, to) - (to - from).ln(),
            false => self.inner.log_density(from),
        };
        log_mean + self.link.log_slope(middle) + (high - low).ln()
    }

    fn log_tails(&self, x: f64) -> (f64, f64) {
        self.inner.log_tails(self.link.forward(x))
    }

    fn quantile(&self, p: f64) -> f64 {
        self.link.backward(self.inner.quantile(p))
    }

    fn sample(&self, rng: &mut Stream, out: &mut [f64]) {
        self.inner.sample(rng, out);
        self.link.backward_all(out);
    }
}
