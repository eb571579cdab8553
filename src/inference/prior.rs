use rand::RngExt;
use rand_distr::StandardNormal;

use super::Domain;
use crate::distribution::{self, Univariate, VonMises, draw_log_gamma};
use crate::numeric::elementary::{ln, logistic, softplus};
use crate::runtime::Stream;

/// A prior on one parameter. On a narrower domain than its own, it is cut off there.
#[derive(Clone, Copy, Debug)]
pub enum ScalarPrior {
    Normal { mean: f64, sd: f64 },
    HalfNormal { sd: f64 },
    LogNormal { mu: f64, sigma: f64 },
    Gamma { shape: f64, rate: f64 },
    InverseGamma { shape: f64, scale: f64 },
    Beta { a: f64, b: f64 },
    Uniform { low: f64, high: f64 },
    VonMises { mu: f64, kappa: f64 },
}

impl ScalarPrior {
    pub fn domain(self) -> Domain {
        match self {
            Self::Normal { .. } => Domain::Real,
            Self::Beta { .. } => Domain::UNIT,
            Self::Uniform { low, high } => Domain::Between(low, high),
            Self::VonMises { .. } => Domain::Angle,
            _ => Domain::Positive,
        }
    }

    /// The log density of the parameter's free value, up to a constant.
    #[inline(always)]
    pub fn log_density(self, domain: Domain, free: f64) -> f64 {
        let x = domain.constrain(free);
        let ln_x = || if domain == Domain::Positive { free } else { ln(x) };
        domain.log_slope(free)
            + match self {
                Self::Normal { mean, sd } if domain == Domain::Angle => {
                    -0.5 * (VonMises::wrap(x - mean) / sd).powi(2)
                }
                Self::Normal { mean, sd } => -0.5 * ((x - mean) / sd).powi(2),
                Self::HalfNormal { sd } => -0.5 * (x / sd).powi(2),
                Self::LogNormal { mu, sigma } => -0.5 * ((ln_x() - mu) / sigma).powi(2) - ln_x(),
                Self::Gamma { shape, rate } => (shape - 1.0) * ln_x() - rate * x,
                Self::InverseGamma { shape, scale } => -(shape + 1.0) * ln_x() - scale / x,
                Self::Beta { a, b } => -(a - 1.0) * softplus(-free) - (b - 1.0) * softplus(free),
                Self::Uniform { .. } => 0.0,
                Self::VonMises { mu, kappa } => -2.0 * kappa * (0.5 * (x - mu)).sin().powi(2),
            }
    }

    /// The first derivative of `log_density`, and minus the second.
    pub fn derivatives(self, domain: Domain, free: f64) -> (f64, f64) {
        if let (Self::Normal { mean, sd }, Domain::Real) = (self, domain) {
            return ((mean - free) / (sd * sd), sd.powi(-2));
        }
        let step = 1e-4;
        let [below, here, above] = [-step, 0.0, step].map(|d| self.log_density(domain, free + d));
        ((above - below) / (2.0 * step), (2.0 * here - above - below) / (step * step))
    }

    /// A likely free value.
    pub fn centre(self, domain: Domain) -> f64 {
        let (value, spread) = match self {
            Self::Normal { mean, sd } => (mean, sd),
            Self::HalfNormal { sd } => (sd, sd),
            Self::LogNormal { mu, .. } => (mu.exp(), 1.0),
            Self::Gamma { shape, rate } => (shape / rate, 1.0),
            Self::InverseGamma { shape, scale } => (scale / shape, 1.0),
            Self::Beta { a, b } => (logistic(ln(a / b)), 1.0),
            Self::Uniform { low, high } => (0.5 * (low + high), 1.0),
            Self::VonMises { mu, .. } => (mu, 1.0),
        };
        [value, spread]
            .map(|value| domain.free(value))
            .into_iter()
            .find(|free| free.is_finite())
            .unwrap_or(0.0)
    }

    /// A draw of the free value in the prior's own domain.
    pub fn draw(self, rng: &mut Stream) -> f64 {
        let (z, mut one) = (rng.sample::<f64, _>(StandardNormal), [0.0]);
        match self {
            Self::Normal { mean, sd } => return mean + sd * z,
            Self::HalfNormal { sd } => return ln(sd * z.abs()),
            Self::LogNormal { mu, sigma } => return mu + sigma * z,
            Self::Gamma { shape, rate } => return ln(shape / rate) + draw_log_gamma(shape, rng),
            Self::InverseGamma { shape, scale } => {
                return ln(scale / shape) - draw_log_gamma(shape, rng);
            }
            Self::Beta { a, b } => {
                distribution::LogitBeta::new(a, b, ln(a / b)).sample(rng, &mut one)
            }
            Self::Uniform { .. } => {
                distribution::LogitBeta::new(1.0, 1.0, 0.0).sample(rng, &mut one)
            }
            Self::VonMises { mu, kappa } => VonMises::new(mu, kappa, mu).sample(rng, &mut one),
        }
        one[0]
    }
}

/// A normal distribution of several parameters' free values.
#[derive(Clone, Debug)]
pub struct JointNormal {
    pub mean: Vec<f64>,
    pub sd: Vec<f64>,
    pub correlation: Vec<f64>,
}
