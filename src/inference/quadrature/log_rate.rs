//! The logarithm `w` of a rate under a normal prior, after some events in some exposure. Its
//! density is exp(events·w − exposure·eʷ − precision·(w − centre)²/2).
//!
//! Laplace's method with two further terms takes the place of quadrature. The terms are powers of
//! the inverse curvature at the mode, with polynomials in the data's share of that curvature.

use crate::numeric::elementary::exp_gap;
use crate::numeric::fused::{exp, ln, ln_1p, polynomial};

/// Up to this inverse curvature, the series are good to 3e-4.
pub const WIDEST: f64 = 0.4;

/// Its methods belong inside `widened!`.
#[derive(Clone, Copy)]
pub struct LogRate {
    pub events: f64,
    pub log_exposure: f64,
    pub centre: f64,
    pub precision: f64,
}

#[derive(Clone, Copy)]
pub struct Expansion {
    mode: f64,
    /// The inverse curvature.
    pub width: f64,
    share: f64,
}

impl LogRate {
    /// The data's curvature over the prior's is the y of y + ln y = x: Wright's omega function.
    #[inline(always)]
    pub fn expand(self) -> Expansion {
        let shift = self.log_exposure - ln(self.precision);
        let x = self.events / self.precision + self.centre + shift;
        let soft = x.max(0.0) + ln_1p(exp(-x.abs()));
        // Winitzki's approximation, good to 2%, and then two steps of Halley's method on ln y.
        let mut y = soft * (1.0 - ln_1p(soft) / (2.0 + soft));
        let mut log = if x < -600.0 { x } else { ln(y) };
        for _ in 0..2 {
            let miss = x - y - log;
            let step = miss * (1.0 + y) / ((1.0 + y) * (1.0 + y) + 0.5 * miss * y);
            log += step;
            y *= polynomial([1.0, 1.0, 0.5, 1.0 / 6.0, 1.0 / 24.0, 1.0 / 120.0], step);
        }
        let rest = 1.0 / (1.0 + y);
        Expansion { mode: log - shift, width: rest / self.precision, share: y * rest }
    }

    /// The posterior that is weighted by eᵏʷ.
    #[inline(always)]
    pub fn tilted(self, k: f64) -> Self {
        Self { events: self.events + k, ..self }
    }

    /// The logarithm of the integral, less that of √(2π) and plus the exposure, which must equal
    /// the events.
    #[inline(always)]
    pub fn log_mass(self, Expansion { mode, width, share }: Expansion) -> f64 {
        let second = polynomial([-1.0, 11.0, -25.0, 15.0], share) / 48.0;
        let series = width * share * (5.0 / 24.0 * share - 0.125 + width * second);
        let peak =
            self.events * exp_gap(mode) + 0.5 * self.precision * (mode - self.centre).powi(2);
        0.5 * ln(width) + series - peak
    }
}

impl Expansion {
    /// How far the mean lies from the mode, over the data's share.
    #[inline(always)]
    fn skew(self) -> f64 {
        let second = polynomial([-1.0 / 8.0, 2.0 / 3.0, -5.0 / 8.0, 0.0], self.share);
        let third = polynomial([-1.0, 25.0, -119.0, 185.0, -90.0, 0.0], self.share) / 48.0;
        self.width * polynomial([-0.5, second, third, 0.0], self.width)
    }

    #[inline(always)]
    pub fn mean(self) -> f64 {
        self.mode + self.share * self.skew()
    }

    #[inline(always)]
    pub fn variance(self) -> f64 {
        let third = polynomial([-3.0, 41.0, -109.0, 75.0], self.share) / 24.0;
        self.width * (1.0 + self.width * self.share * (self.share - 0.5 + self.width * third))
    }

    /// ln E[eʷ], since the log density's slope has the mean 0. It is also −ln E[e⁻ʷ] of the
    /// posterior with one more event.
    #[inline(always)]
    pub fn log_mean_rate(self) -> f64 {
        self.mode + ln_1p((self.share - 1.0) * self.skew())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_series_match_quadrature_wherever_they_are_trusted() {
        let mut trusted = 0;
        for events in [0.3, 1.0, 2.0, 3.0, 7.0, 40.0] {
            for (centre, precision) in [-9.0, -2.0, -0.5, 0.0, 1.0, 4.0]
                .into_iter()
                .flat_map(|centre| [0.01, 0.5, 1.5, 2.5, 10.0, 300.0].map(|p| (centre, p)))
            {
                let rate = LogRate { events, log_exposure: f64::ln(events), centre, precision };
                let series = rate.expand();
                if series.width > WIDEST {
                    continue;
                }
                trusted += 1;
                let log_mass = rate.log_mass(series);
                let average = |function: &dyn Fn(f64) -> f64| -> f64 {
                    let term = |w: f64| {
                        let drop = events * exp_gap(w) + 0.5 * precision * (w - centre).powi(2);
                        function(w) * (-drop - log_mass).exp() / std::f64::consts::TAU.sqrt()
                    };
                    (-3000..3000).map(|i| 0.01 * term(0.01 * f64::from(i))).sum()
                };
                let (mass, mean) = (average(&|_| 1.0), series.mean());
                let errors = [
                    mass.ln(),
                    average(&|w| w - mean) / mass,
                    (average(&f64::exp) / mass).ln() - series.log_mean_rate(),
                    0.2 * (average(&|w| (w - mean).powi(2)) / mass - series.variance()),
                ];
                assert!(
                    errors.iter().all(|error| error.abs() < 3e-4),
                    "{events} {centre} {precision} {errors:?}"
                );
            }
        }
        assert!(trusted > 100);
    }
}
