use std::f64::consts::{PI, TAU};
use std::sync::OnceLock;

use rand::RngExt;
use rand::distr::Open01;

use super::{NARROW, Range, Univariate};
use crate::numeric::elementary::{exp, sin_acute};
use crate::numeric::integral::gauss_legendre;
use crate::numeric::special::bessel_gaps;
use crate::numeric::vector::widened;
use crate::runtime::Stream;

/// Angles with density proportional to exp(κ·cos(x − mean)), counted from `centre − π` to
/// `centre + π`.
pub struct VonMises {
    mean: f64,
    kappa: f64,
    centre: f64,
    log_peak: f64,
    /// The range's lower end, unwound.
    start: OnceLock<(f64, f64)>,
}

impl VonMises {
    pub fn new(mean: f64, kappa: f64, centre: f64) -> Self {
        Self {
            mean,
            kappa,
            centre,
            log_peak: -bessel_gaps(kappa).0 - TAU.ln(),
            start: OnceLock::new(),
        }
    }

    /// The angle's like between −π and π.
    pub fn wrap(angle: f64) -> f64 {
        angle - TAU * (angle / TAU).round()
    }

    /// The mass between a distance from the mean, at most π, and the point opposite the mean,
    /// over e^`level`.
    fn mass_beyond(&self, distance: f64, level: f64) -> f64 {
        // The integral stops where the density has fallen by another e⁻³⁶.
        let end = 2.0 * ((0.5 * distance).sin().powi(2) + 18.0 / self.kappa).sqrt().min(1.0).asin();
        let (kappa, mut terms) = (self.kappa, [0.0; 32]);
        widened!(for (term, (share, weight)) in terms.iter_mut().zip(gauss_legendre(32)) {
            let sine = sin_acute(0.5 * (distance + share * (end - distance)));
            *term = weight * exp(self.log_peak - level - 2.0 * kappa * sine * sine);
        });
        (end - distance) * terms.iter().sum::<f64>()
    }

    /// The mass up to `x`, as whole turns from the point opposite the mean and a small signed rest
    /// over e^`level`.
    fn unwound(&self, x: f64, level: f64) -> (f64, f64) {
        let (turns, d) = (((x - self.mean) / TAU).round(), Self::wrap(x - self.mean));
        if d < 0.0 {
            (turns, self.mass_beyond(-d, level))
        } else {
            (turns + 1.0, -self.mass_beyond(d, level))
        }
    }
}

/// The mass between two unwound points that are at most a turn apart.
fn arc(from: (f64, f64), to: (f64, f64)) -> f64 {
    ((to.0 - from.0) + (to.1 - from.1)).clamp(0.0, 1.0)
}

impl Univariate for VonMises {
    fn range(&self) -> Range {
        Range { low: self.centre - PI, high: self.centre + PI, wraps: true, ..Range::REAL }
    }

    fn bulk(&self) -> (f64, f64) {
        (self.centre + Self::wrap(self.mean - self.centre), (self.kappa + 0.5).sqrt().recip())
    }

    fn log_density(&self, x: f64) -> f64 {
        self.log_peak - 2.0 * self.kappa * (0.5 * (x - self.mean)).sin().powi(2)
    }

    fn tails(&self, x: f64) -> (f64, f64) {
        let start = *self.start.get_or_init(|| self.unwound(self.centre - PI, 0.0));
        let at = self.unwound(x, 0.0);
        (arc(start, at), arc(at, (start.0 + 1.0, start.1)))
    }

    fn log_interval(&self, low: f64, high: f64) -> f64 {
        let high = high.min(low + TAU);
        let (middle, length) = (low.midpoint(high), high - low);
        let steepness = (self.kappa * (middle - self.mean).sin()).abs() + (1.0 + self.kappa).sqrt();
        if length * steepness < NARROW {
            return self.log_density(middle) + length.ln();
        }
        // An arc that misses the mean is measured against its nearer end, so it cannot underflow.
        let misses = Self::wrap(middle - self.mean).abs() > 0.5 * length;
        let level = if misses { self.log_density(low).max(self.log_density(high)) } else { 0.0 };
        let (from, to) = (self.unwound(low, level), self.unwound(high, level));
        if misses {
            level + (to.1 - from.1).max(0.5 * NARROW / steepness).ln()
        } else {
            arc(from, to).ln()
        }
    }

    /// Rejection from a wrapped Cauchy, as Best and Fisher do, in half angles so that nothing
    /// cancels at a large κ.
    fn sample(&self, rng: &mut Stream, out: &mut [f64]) {
        let kappa = self.kappa;
        // The envelope is proportional to 1/(excess + κ·(1 − cos)).
        let excess = 0.5 + 0.25 / (kappa + kappa.hypot(0.5));
        let width = (0.5 * excess / (0.5 * excess + kappa)).sqrt();
        out.fill_with(|| {
            loop {
                let tangent = width * (PI * (rng.sample::<f64, _>(Open01) - 0.5)).tan();
                let height = excess + kappa * tangent * tangent * 2.0 / (1.0 + tangent * tangent);
                if rng.sample::<f64, _>(Open01) <= height * (1.0 - height).exp() {
                    break self.centre + Self::wrap(self.mean + 2.0 * tangent.atan() - self.centre);
                }
            }
        });
    }
}
