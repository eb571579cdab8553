//! The shared prior, on standardised columns and as users see it.

use faer::Mat;

use crate::inference::JointNormal;
use crate::inference::sampling::Gaussian;
use crate::linear::{Design, FAR};
use crate::numeric::matrix::cholesky;
use crate::regression::Scaling;
use crate::runtime::{Error, Result};

/// The hyperprior pushes each variance up, and over many slopes that adds up. So a slope's scale
/// takes these shares of its natural unit and of its guesses' spread. On simulated groups, larger
/// shares cost up to 0.1 nats a row, and smaller ones gain under 0.005.
const SLOPE_SHARES: (f64, f64) = (0.125, 0.5);

/// The prior on the raw coefficients, and then on any log sd.
pub struct RawPrior {
    pub joint: JointNormal,
    /// Where the intercept is taken, with one value for each coefficient. It is 0 but in a column
    /// so far from 0 that the intercept's correlation with its slope would round to ±1.
    pub origin: Vec<f64>,
}

impl RawPrior {
    pub fn new(standard: &Gaussian, scaling: &Scaling) -> Self {
        let origin = |(&centre, &unit): (&f64, &f64)| {
            let step = 10f64.powi(unit.log10().floor() as i32);
            if centre.abs() > FAR * unit { (centre / step).round() * step } else { 0.0 }
        };
        let origin: Vec<f64> = scaling.centres.iter().zip(&scaling.units).map(origin).collect();
        let scaling = moved(scaling, &origin);
        let raw = mapped(standard.clone(), origin.len(), |own| scaling.restore(own));
        let (size, sd) = (raw.size(), raw.sd());
        let unit_rows = Mat::from_fn(size, size, |i, j| raw.factor[(i, j)] / sd[i]);
        let entry = |(i, j): (usize, usize)| {
            if i == j { 1.0 } else { unit_rows.row(i.min(j)) * unit_rows.row(i.max(j)).transpose() }
        };
        let correlation = (0..size * size).map(|at| entry((at / size, at % size))).collect();
        Self { joint: JointNormal { mean: raw.mean, sd, correlation }, origin }
    }

    pub(super) fn standardized(&self, scaling: &Scaling) -> Result<Gaussian> {
        let singular = || Error::invalid("the prior's correlation matrix is too nearly singular");
        let (raw, scaling) =
            (factored(&self.joint).ok_or_else(singular)?, moved(scaling, &self.origin));
        Ok(mapped(raw, self.origin.len(), |own| {
            let raw = own.to_vec();
            scaling.reduce(&raw, own);
        }))
    }
}

/// The part of the predictor's sd that falls to one slope, if this value is a slope.
pub fn slope_share(design: &Design, value: usize) -> Option<f64> {
    let slopes = usize::from(design.intercept)..design.size;
    slopes.contains(&value).then(|| (slopes.len() as f64).sqrt().recip())
}

/// Those of a `Learner`. A slope's mean keeps a weak hyperprior, since correlated columns may need
/// large coefficients.
pub fn hyper_scales(design: &Design, value: usize, natural: f64, spread: f64) -> (f64, f64) {
    let share = slope_share(design, value);
    let (natural, firm) =
        (natural * share.unwrap_or(1.0), share.map_or((1.0, 1.0), |_| SLOPE_SHARES));
    (natural.hypot(spread), (firm.0 * natural).hypot(firm.1 * spread))
}

/// With an upper triangular factor, so that the last value comes first, and the others given it.
pub fn factored(JointNormal { mean, sd, correlation }: &JointNormal) -> Option<Gaussian> {
    let (size, reversed) = (sd.len(), correlation.iter().rev().copied().collect::<Vec<_>>());
    let lower = cholesky(&reversed, size)?;
    let factor = Mat::from_fn(size, size, |i, j| sd[i] * lower[(size - 1 - i, size - 1 - j)]);
    Some(Gaussian { mean: mean.clone(), factor })
}

/// The scaling of the columns less `origin`.
fn moved(scaling: &Scaling, origin: &[f64]) -> Scaling {
    let centres = scaling.centres.iter().zip(origin).map(|(centre, origin)| centre - origin);
    Scaling { centres: centres.collect(), units: scaling.units.clone() }
}

/// After a linear map of the first `size` values.
fn mapped(mut gaussian: Gaussian, size: usize, map: impl Fn(&mut [f64])) -> Gaussian {
    map(&mut gaussian.mean[..size]);
    (0..gaussian.size()).for_each(|j| map(&mut gaussian.factor.col_as_slice_mut(j)[..size]));
    gaussian
}

/// What the learner takes: a posterior's mean and covariance, less the prior's mean and over its
/// sd.
pub fn standard_moments(
    prior: &JointNormal,
    mean: &[f64],
    covariance: impl Fn(usize, usize) -> f64,
) -> Vec<f64> {
    let (size, sd) = (mean.len(), &prior.sd);
    let mut moments = Vec::with_capacity(size * (size + 1));
    moments.extend((0..size).map(|i| (mean[i] - prior.mean[i]) / sd[i]));
    (0..size).for_each(|i| moments.extend((0..size).map(|j| covariance(i, j) / (sd[i] * sd[j]))));
    moments
}
