use rand::RngExt;
use rand_distr::{Exp1, Gamma};
use spec_math::cephes64::ndtri;

use super::quantile::search_real;
use super::{ExpMoments, Form, Link, Mapped, Query, Range, Univariate};
use crate::numeric::elementary::{exp_gap, ln_ratio};
use crate::numeric::far_tails::{gamma_fraction, log_tails};
use crate::numeric::special::{gamma_tails, ln_gamma_peak};
use crate::numeric::vector::{add_each, inlined};
use crate::runtime::{Stream, fill};

/// The logarithm of a gamma variable whose mean is e^`mode`.
pub struct LogGamma {
    shape: f64,
    mode: f64,
    log_peak: f64,
}

impl LogGamma {
    pub fn new(shape: f64, mode: f64) -> Self {
        Self { shape, mode, log_peak: ln_gamma_peak(shape) }
    }
}

pub fn gamma(shape: f64, rate: f64) -> Mapped<LogGamma> {
    Mapped { link: Link::Log { origin: shape / rate }, inner: LogGamma::new(shape, 0.0) }
}

/// A gamma draw at rate 1.
pub fn draw_gamma(shape: f64, rng: &mut Stream) -> f64 {
    Gamma::new(shape, 1.0).map_or(f64::NAN, |gamma| rng.sample(gamma))
}

/// The logarithm of a gamma draw over its mean. The draw itself would underflow at tiny shapes.
pub fn draw_log_gamma(shape: f64, rng: &mut Stream) -> f64 {
    if shape < 1.0 {
        ln_ratio(draw_gamma(shape + 1.0, rng), shape) - rng.sample::<f64, _>(Exp1) / shape
    } else {
        ln_ratio(draw_gamma(shape, rng), shape)
    }
}

/// Adds this multiple of a [`draw_log_gamma`] to each of `out`.
pub(super) fn add_log_gammas(shape: f64, multiple: f64, rng: &mut Stream, out: &mut [f64]) {
    let gamma = Gamma::new(shape + f64::from(shape < 1.0), 1.0);
    let (Ok(gamma), true) = (gamma, out.len() >= 8) else {
        return out.iter_mut().for_each(|out| *out += multiple * draw_log_gamma(shape, rng));
    };
    let (mut draws, mut drops) = ([0.0; 128], [0.0; 128]);
    for out in out.chunks_mut(draws.len()) {
        fill(rng, gamma, &mut draws[..out.len()]);
        fill(rng, Exp1, &mut drops[..if shape < 1.0 { out.len() } else { 0 }]);
        add_each(
            &draws,
            &drops,
            out,
            inlined!(move |draw, drop| multiple * (ln_ratio(draw, shape) - drop / shape)),
        );
    }
}

impl Univariate for LogGamma {
    #[inline(always)]
    fn range(&self) -> Range {
        Range::REAL
    }

    #[inline(always)]
    fn vectorises(&self, query: Query) -> bool {
        query == Query::LogDensity
    }

    fn form(&self) -> Form {
        Form::LogGamma { shape: self.shape, mode: self.mode }
    }

    fn exp_moments(&self) -> Option<ExpMoments> {
        Some(ExpMoments { log_mean: self.mode, log_ratio: self.shape.recip().ln_1p() })
    }

    fn bulk(&self) -> (f64, f64) {
        let spread = (1.0 + self.shape).sqrt() / self.shape;
        (self.mode - 0.5 / self.shape, if self.shape < 1.0 { 0.7 * spread } else { spread })
    }

    #[inline(always)]
    fn log_density(&self, y: f64) -> f64 {
        self.log_peak - self.shape * exp_gap(y - self.mode)
    }

    fn tails(&self, y: f64) -> (f64, f64) {
        let x = self.shape * (y - self.mode).exp();
        if x < 1e-100 {
            let log_below = self.log_density(y) - self.shape.ln();
            return (log_below.exp(), -log_below.exp_m1());
        }
        gamma_tails(self.shape, x)
    }

    fn log_tails(&self, y: f64) -> (f64, f64) {
        let excess = self.shape * (y - self.mode).exp_m1();
        log_tails(self.tails(y), || match excess.is_finite() {
            true => self.log_density(y) - gamma_fraction(self.shape, excess).ln(),
            false => f64::NEG_INFINITY,
        })
    }

    /// The search starts from the higher of Wilson and Hilferty's cube and the lower tail's power
    /// law.
    fn quantile(&self, p: f64) -> f64 {
        let (shape, spread) = (self.shape, 1.0 / (3.0 * self.shape.sqrt()));
        let cube = 3.0 * (spread * (ndtri(p) - spread)).ln_1p();
        let power = ((p * shape).ln() - self.log_peak) / shape - 1.0;
        search_real(self, p, self.mode + cube.max(power), self.bulk().1)
    }

    fn sample(&self, rng: &mut Stream, out: &mut [f64]) {
        out.fill(self.mode);
        add_log_gammas(self.shape, 1.0, rng, out);
    }
}
