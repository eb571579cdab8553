use rand::Rng;

use super::{Moments, Range, Univariate};
use crate::numeric::elementary::{ln_1m_exp, ln_ratio};
use crate::numeric::fused::{exp_m1, ln};
use crate::numeric::vector::widened;
use crate::runtime::Stream;

const LAG: usize = 4;

/// An exponential whose rate is Gamma(shape, rate = scale): P(X > x) = (1 + x/scale)^−shape.
pub struct Lomax {
    pub shape: f64,
    pub scale: f64,
}

impl Lomax {
    fn log_survival(&self, x: f64) -> f64 {
        let ratio = x / self.scale;
        -self.shape * if ratio.is_finite() { ratio.ln_1p() } else { ln_ratio(x, self.scale) }
    }
}

impl Univariate for Lomax {
    fn range(&self) -> Range {
        Range::POSITIVE
    }

    fn moments(&self) -> Option<Moments> {
        let mean = self.scale / (self.shape - 1.0).max(0.0);
        Some(Moments { mean, sd: mean * (self.shape / (self.shape - 2.0).max(0.0)).sqrt() })
    }

    fn bulk(&self) -> (f64, f64) {
        (0.0, self.scale / self.shape)
    }

    fn log_density(&self, x: f64) -> f64 {
        ln_ratio(self.shape, self.scale) + (1.0 + 1.0 / self.shape) * self.log_survival(x)
    }

    fn tails(&self, x: f64) -> (f64, f64) {
        let log_survival = self.log_survival(x);
        (-log_survival.exp_m1(), log_survival.exp())
    }

    fn log_tails(&self, x: f64) -> (f64, f64) {
        let log_survival = self.log_survival(x);
        (ln_1m_exp(log_survival), log_survival)
    }

    fn quantile(&self, p: f64) -> f64 {
        self.scale * (-(-p).ln_1p() / self.shape).exp_m1()
    }

    fn sample(&self, rng: &mut Stream, out: &mut [f64]) {
        let (vectors, rest) = out.as_chunks_mut();
        widened!(invert_uniforms(rng, vectors, self.scale, -1.0 / self.shape));
        rest.fill_with(|| self.quantile(open_unit(rng.next_u64())));
    }
}

/// Three stages, each some vectors behind the last, so that the generator's integer work overlaps
/// the long chains of the logarithm and the exponential.
#[inline(always)]
fn invert_uniforms(rng: &mut Stream, vectors: &mut [[f64; 8]], scale: f64, power: f64) {
    let mut local = rng.clone();
    for lead in 0..vectors.len() + 2 * LAG {
        if let Some(vector) = vectors.get_mut(lead) {
            for bits in vector {
                *bits = f64::from_bits(local.next_u64());
            }
        }
        if let Some(vector) = vectors.get_mut(lead.wrapping_sub(LAG)) {
            for u in vector {
                *u = power * ln(open_unit(u.to_bits()));
            }
        }
        if let Some(vector) = vectors.get_mut(lead.wrapping_sub(2 * LAG)) {
            for x in vector {
                *x = exp_m1(*x) * if *x < 700.0 { scale } else { f64::INFINITY };
            }
        }
    }
    *rng = local;
}

#[inline(always)]
fn open_unit(bits: u64) -> f64 {
    // Random bits in the mantissa give a number from 1 to 2, which is moved into (0, 1).
    f64::from_bits(1f64.to_bits() | bits >> 12) - (1.0 - f64::EPSILON / 2.0)
}
