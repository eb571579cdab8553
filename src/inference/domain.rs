use crate::distribution::VonMises;
use crate::numeric::elementary::{exp, ln, ln_1p, logistic, softplus};

/// The values that a parameter can take, and a map from the real line onto them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Domain {
    Real,
    /// Any number, whose meaning repeats with each turn.
    Angle,
    Positive,
    Between(f64, f64),
}

impl Domain {
    pub const UNIT: Self = Self::Between(0.0, 1.0);

    #[inline(always)]
    pub fn constrain(self, free: f64) -> f64 {
        match self {
            Self::Real | Self::Angle => free,
            Self::Positive => exp(free),
            Self::Between(low, high) => low + (high - low) * logistic(free),
        }
    }

    #[inline(always)]
    pub fn free(self, value: f64) -> f64 {
        match self {
            Self::Real | Self::Angle => value,
            Self::Positive => ln(value),
            Self::Between(low, high) => {
                let share = (value - low) / (high - low);
                ln(share) - ln_1p(-share)
            }
        }
    }

    /// The way from one free value to another, which for angles is the shorter.
    pub fn difference(self, to: f64, from: f64) -> f64 {
        if self == Self::Angle { VonMises::wrap(to - from) } else { to - from }
    }

    /// The logarithm of the derivative of `constrain`.
    #[inline(always)]
    pub fn log_slope(self, free: f64) -> f64 {
        match self {
            Self::Real | Self::Angle => 0.0,
            Self::Positive => free,
            Self::Between(low, high) => ln(high - low) - softplus(free) - softplus(-free),
        }
    }
}
