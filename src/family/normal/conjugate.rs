//! The Normal under its default prior and under a normal-gamma one. Both give a normal-gamma
//! posterior, and a Student t as the predictive.

use rand::RngExt;
use rand_distr::StandardNormal;

use super::Summary;
use crate::distribution::{self, Distribution, LogGamma, StudentT, Univariate};
use crate::family::location_scale::on_data_scale;
use crate::family::{Formulas, Method, NormalGamma};
use crate::inference::Posterior;
use crate::numeric::elementary::ln_ratio;
use crate::numeric::special::{digamma_gap, ln_rising_rest};
use crate::runtime::{Status, Stream};

/// The prior is a type, so that the vector loop does not compute both updates.
pub struct Conjugate<P, const LOG: bool>(pub P);

/// The default prior, 1/sd.
pub struct Reference;

pub trait Update: Send + Sync {
    fn update(&self, n: f64, mean: f64, sd: f64) -> Updated;
}

/// A [`NormalGamma`] whose rate is `unit²·half_sum`, so that no square of the data overflows.
#[derive(Clone, Copy)]
pub struct Updated {
    mean: f64,
    count: f64,
    shape: f64,
    unit: f64,
    half_sum: f64,
}

impl Update for Reference {
    #[inline(always)]
    fn update(&self, n: f64, mean: f64, sd: f64) -> Updated {
        Updated { mean, count: n, shape: 0.5 * (n - 1.0), unit: sd, half_sum: 0.5 * n }
    }
}

impl Update for NormalGamma {
    #[inline(always)]
    fn update(&self, n: f64, mean: f64, sd: f64) -> Updated {
        let count = self.count + n;
        let pull = (mean - self.mean).abs() * (0.5 * n * (self.count / count)).sqrt();
        let roots = [self.rate.sqrt(), sd * (0.5 * n).sqrt(), pull];
        let unit = roots[0].max(roots[1]).max(roots[2]);
        Updated {
            mean: self.count / count * self.mean + n / count * mean,
            count,
            shape: self.shape + 0.5 * n,
            unit,
            half_sum: roots.iter().map(|root| (root / unit).powi(2)).sum(),
        }
    }
}

impl<P: Update, const LOG: bool> Conjugate<P, LOG> {
    #[inline(always)]
    fn update(&self, own: Summary) -> Updated {
        self.0.update(own.n, own.mean::<LOG>(), own.sd)
    }
}

impl<P: Update, const LOG: bool> Formulas for Conjugate<P, LOG> {
    type Summary = Summary;
    type Params = [f64; 2];

    #[inline(always)]
    fn estimate(&self, own: Summary, method: Method) -> ([f64; 2], Status) {
        let Updated { mean, count, shape, unit, half_sum } = self.update(own);
        // The variance is unit²·top/bottom.
        let (enough, mean, unit, top, bottom) = match method {
            Method::Mpd => {
                (shape > 1.0, mean, unit, half_sum * (count + 1.0), count * (shape - 1.0))
            }
            Method::Map => (count > 0.0, mean, unit, half_sum, shape + 1.0),
            Method::Mle => (own.n > 0.0, own.mean::<LOG>(), own.sd, 1.0, 1.0),
        };
        let sd = unit * (top / bottom).sqrt();
        let status =
            Status::Ok.unless(!enough, Status::TooFew).unless(unit == 0.0, Status::NoSpread);
        ([mean, sd], status.unless(sd < f64::MIN_POSITIVE, Status::OutOfRange))
    }

    fn posterior(&self, own: Summary) -> Option<Box<dyn Posterior>> {
        Some(Box::new(self.update(own).proper()?))
    }

    /// The average of `k` values has 1/k of a value's variance, and all of the mean's.
    fn sum(&self, own: Summary, _size: f64, k: f64) -> Option<Box<dyn Distribution>> {
        let posterior = self.update(own).proper().filter(|_| !LOG)?;
        let inner = posterior.student(1.0 / k + 1.0 / posterior.count);
        let link = distribution::Link::Linear { origin: 0.0, unit: k };
        Some(Box::new(distribution::Mapped { link, inner }))
    }

    fn predictive(&self, own: Summary, _size: f64) -> Option<Box<dyn Distribution>> {
        let posterior = self.update(own).proper()?;
        Some(on_data_scale(LOG, posterior.student(1.0 + 1.0 / posterior.count)))
    }

    fn discrepancy(&self, own: Summary, [mean, sd]: [f64; 2]) -> Option<f64> {
        let posterior = self.update(own).proper()?;
        let scale = posterior.typical_sd() * (1.0 + 1.0 / posterior.count).sqrt();
        let (log_ratio, shift) = (ln_ratio(scale, sd), (posterior.mean - mean) / sd);
        let trace = (2.0 * log_ratio).exp();
        Some(student_discrepancy(posterior.shape, 1, log_ratio, trace, shift * shift))
    }
}

/// The divergence from a Student t with `2·shape` degrees of freedom to a normal. In units of the
/// normal's covariance, the t's scale matrix has the given half log determinant and trace, and
/// its centre the given squared distance.
pub fn student_discrepancy(
    shape: f64,
    size: usize,
    half_log_det: f64,
    trace: f64,
    distance: f64,
) -> f64 {
    if shape <= 1.0 {
        return f64::INFINITY;
    }
    let half = 0.5 * size as f64;
    let digamma_rise = (half / shape).ln_1p() + digamma_gap(shape) - digamma_gap(shape + half);
    let negative_entropy =
        ln_rising_rest(shape, half) - half_log_det - (shape + half) * digamma_rise;
    (negative_entropy + 0.5 * (trace * shape / (shape - 1.0) + distance)).max(0.0)
}

impl Updated {
    fn proper(self) -> Option<Self> {
        (self.shape > 0.0 && self.unit > 0.0).then_some(self)
    }

    /// The sd at the posterior mean of the precision.
    fn typical_sd(&self) -> f64 {
        self.unit * (self.half_sum / self.shape).sqrt()
    }

    /// The law of a normal around the posterior mean with `share` of the unknown variance.
    fn student(&self, share: f64) -> StudentT {
        StudentT::new(self.mean, self.typical_sd() * share.sqrt(), 2.0 * self.shape)
    }
}

impl Posterior for Updated {
    fn draw(&self, rng: &mut Stream, out: &mut [f64]) {
        for params in out.as_chunks_mut().0 {
            let sd =
                self.typical_sd() * (-0.5 * distribution::draw_log_gamma(self.shape, rng)).exp();
            *params =
                [self.mean + sd / self.count.sqrt() * rng.sample::<f64, _>(StandardNormal), sd];
        }
    }

    fn intervals(&self, tail: f64, out: &mut [f64]) {
        self.student(1.0 / self.count).intervals(tail, &mut out[..2]);
        let log_precision = LogGamma::new(self.shape, 0.0);
        let sd = |p| self.typical_sd() * (-0.5 * log_precision.quantile(p)).exp();
        (out[2], out[3]) = (sd(1.0 - tail), sd(tail));
    }
}
