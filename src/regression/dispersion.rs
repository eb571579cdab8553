//! The posterior of the dispersion of counts or amounts, with the coefficients integrated out.
//!
//! The two are orthogonal, so they are taken as independent, and the dispersion's likelihood is the
//! adjusted profile likelihood (Cox and Reid, 1987).

use rand::RngExt;
use rand_distr::StandardNormal;

use super::Residuals;
use super::response::{Dispersed, Profile};
use crate::distribution::{Normal, Univariate};
use crate::inference::sampling::normalize;
use crate::linear::Design;
use crate::linear::loss::hermite;
use crate::numeric::elementary::exp_gap;
use crate::numeric::root::Bracket;
use crate::numeric::special::{digamma_gap, normal_tails};
use crate::runtime::{Result, Status, Stream};

/// The prior is Gamma with this shape and rate, as in the negative binomial family. It is flat in
/// the root of a small dispersion.
const PRIOR: (f64, f64) = (0.5, 0.25);
/// The nats that a dispersion must gain before a Poisson is given up. Twice the gain is half the
/// time 0 and else χ² with one degree of freedom, so chance gives this in one fit of 400.
const LEAST_GAIN: f64 = 4.0;
/// The quantiles reach so many normal sds to each side, in steps of `STEP`.
const REACH: f64 = 4.0;
const STEP: f64 = 0.25;
/// The cells of the midpoint rule, which spans a fall of `DEPTH` nats to each side.
const CELLS: usize = 96;
const DEPTH: f64 = 10.0;

/// The log posterior of u = ln(dispersion).
pub struct Evidence<'a> {
    profile: Profile<'a>,
    mode: f64,
}

impl<'a> Evidence<'a> {
    /// The search for the mode starts at the dispersion `near`.
    pub fn new(response: &dyn Dispersed, rows: &'a Residuals, near: f64) -> Result<Self> {
        let mut own = Self { profile: response.profile(rows), mode: near.ln() };
        // The difference is wide enough to outlast rounding, and errs by under 10⁻⁴.
        let rises = |u: f64| own.at(u + 0.01) > own.at(u - 0.01);
        let ends = Bracket::around(own.mode, 0.25, rises).ok_or(Status::NoConvergence)?;
        own.mode = ends.halve(1e-4, rises).middle();
        Ok(own)
    }

    fn at(&self, u: f64) -> f64 {
        (self.profile)(u.exp()) + PRIOR.0 * u - PRIOR.1 * u.exp()
    }

    pub fn mode(&self) -> f64 {
        self.mode.exp()
    }

    /// Whether these counts clearly vary more than a Poisson's, by at least `least_gain` nats.
    /// Fractions are no counts, and their
    /// variance says nothing.
    pub fn refutes_poisson(&self, rows: &Residuals, least_gain: f64) -> bool {
        let negligible = 1e-9 / rows.means.iter().copied().fold(1.0, f64::max);
        (self.profile)(self.mode()) - (self.profile)(negligible) > LEAST_GAIN.max(least_gain)
            && rows.y.iter().all(|y| y.fract() == 0.0)
    }

    pub fn posterior(&self) -> Result<Dispersion> {
        let floor = self.at(self.mode) - DEPTH;
        // Each end is found to within a tenth of its distance. The prior alone falls far enough.
        let split = |Bracket { low, high }| (high > 1.1 * low).then(|| (low * high).sqrt());
        let [low, high] = [-1.0, 1.0].map(|side| {
            let is_inside = |far: f64| self.at(self.mode + side * far) > floor;
            self.mode + side * Bracket { low: 1e-4, high: 60.0 }.bisect(is_inside, split).high
        });
        let width = (high - low) / CELLS as f64;
        let mut masses: Vec<f64> =
            (0..CELLS).map(|k| self.at(low + width * (k as f64 + 0.5))).collect();
        normalize(&mut masses);
        let (mut cell, mut below) = (0, 0.0);
        let quantile = |k: usize| {
            let level = normal_tails(STEP * k as f64 - REACH).0;
            while cell + 1 < CELLS && below + masses[cell] < level {
                (cell, below) = (cell + 1, below + masses[cell]);
            }
            low + width * (cell as f64 + (level - below) / masses[cell])
        };
        Ok(Dispersion::new((0..Dispersion::LENGTH).map(quantile).collect())
            .ok_or(Status::NoConvergence)?)
    }
}

/// The quantiles of the log dispersion, at evenly spaced quantiles of the standard normal.
#[derive(Clone, Debug)]
pub struct Dispersion(Vec<f64>);

impl Dispersion {
    const LENGTH: usize = (2.0 * REACH / STEP) as usize + 1;

    pub fn new(logs: Vec<f64>) -> Option<Self> {
        (logs.len() == Self::LENGTH && logs.iter().all(|u| u.is_finite())).then_some(Self(logs))
    }

    pub fn log_normal(mean: f64, sd: f64) -> Self {
        Self((0..Self::LENGTH).map(|k| mean + sd * (STEP * k as f64 - REACH)).collect())
    }

    /// That of a log-normal with the same central 68%.
    pub fn log_sd(&self) -> f64 {
        0.5 * (self.at(1.0) / self.at(-1.0)).ln()
    }

    pub fn logs(&self) -> &[f64] {
        &self.0
    }

    /// The quantile that matches this one of the standard normal.
    pub fn at(&self, z: f64) -> f64 {
        let place = (z + REACH) / STEP;
        let cell = (place as usize).min(Self::LENGTH - 2);
        (self.0[cell] + (place - cell as f64) * (self.0[cell + 1] - self.0[cell])).exp()
    }

    pub fn quantile(&self, level: f64) -> f64 {
        self.at(Normal::new(0.0, 1.0).quantile(level))
    }

    /// A few dispersions with their weights, which sum to 1.
    pub fn nodes(&self) -> impl Iterator<Item = (f64, f64)> + Clone {
        hermite(self.log_sd().min(1.0)).iter().map(|&(z, weight)| (self.at(z), weight))
    }

    pub fn mean(&self) -> f64 {
        self.nodes().map(|(dispersion, weight)| weight * dispersion).sum()
    }

    pub fn draw(&self, rng: &mut Stream) -> f64 {
        self.at(rng.sample(StandardNormal))
    }

    /// The dispersion of a plain model with these `coefficients`, on rows whose predictive means
    /// are `targets` under a posterior with the mean `centre`.
    ///
    /// The gamma that is closest to a predictive has ln(shape) − ψ(shape) = E[y/μ − 1 − ln(y/μ)].
    /// For counts this is applied to the gamma rate behind each, and a row weighs by what its count
    /// tells of that rate's spread.
    pub fn closest(
        &self,
        response: &dyn Dispersed,
        (rows, targets): (&Design, &[f64]),
        centre: &[f64],
        coefficients: &[f64],
    ) -> f64 {
        let (centres, fitted) = (rows.predictors(centre), rows.predictors(coefficients));
        let own: f64 = self.nodes().map(|(at, weight)| weight * digamma_gap(at.recip())).sum();
        let step = |dispersion: f64| {
            let (mut sum, mut total) = (0.0, 0.0);
            for i in (0..rows.rows()).filter(|&i| targets[i] > 0.0) {
                let log_mean = targets[i].ln() - rows.offsets.get(i).unwrap_or(&0.0);
                let share = dispersion * response.information(targets[i], dispersion);
                let weight = rows.weights[i] * share * share;
                sum += weight * (log_mean - centres[i] + exp_gap(log_mean - fitted[i]));
                total += weight;
            }
            let gap = own + (sum / total).max(0.0);
            // The gap lies between half the dispersion and the whole of it.
            let is_below = |at: f64| digamma_gap(at.recip()) < gap;
            Bracket { low: gap, high: 2.0 * gap }.halve(1e-9 * gap, is_below).middle()
        };
        // The weights depend on the answer, but only weakly.
        step(step(self.mean()))
    }
}
