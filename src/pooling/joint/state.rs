//! The prior while it is learned.

use faer::linalg::solvers::DenseSolveCore;
use faer::{Col, Mat, Side};

use crate::distribution::{Normal, Univariate};
use crate::family::Learner;
use crate::inference::{Domain, JointNormal};
use crate::numeric::matrix::spectral;
use crate::numeric::order::finite_quantile;
use crate::pooling::ascent::{Hyperparameters, LONGEST_LOG_STEP, join, split};
use crate::runtime::{Error, Result};

/// The hyperprior's scale, in natural units: those of a logarithm, or of one observation's spread.
const HYPER_SCALE: f64 = 2.0;

/// The prior in units of the hyperprior. In whitened coordinates, which `root` maps to these, it is
/// standard.
#[derive(Clone)]
pub struct State {
    origin: Vec<f64>,
    units: Vec<f64>,
    /// Factors from those units to the ones of the mean's hyperprior.
    pub to_mean_units: Col<f64>,
    pub mean: Col<f64>,
    /// Any root of the covariance.
    pub root: Mat<f64>,
}

impl State {
    /// From the distance within which this `share` of the guesses lie, so that the others stand out
    /// from the start.
    pub fn new(learner: &dyn Learner, guesses: &[Vec<f64>], share: f64) -> Result<Self> {
        let domains = learner.domains();
        let column =
            |j: usize| guesses.iter().map(move |guess| guess[j]).filter(|value| value.is_finite());
        let centre = |j: usize| match domains[j] {
            Domain::Angle => {
                Some(column(j).map(f64::sin).sum::<f64>().atan2(column(j).map(f64::cos).sum()))
            }
            _ => finite_quantile(column(j), 0.5),
        };
        let lacks_spread = || {
            Error::NoEstimate("no group has two different values, so a prior cannot be learned. Give a proper prior".into())
        };
        let origin: Vec<f64> =
            (0..domains.len()).map(centre).collect::<Option<_>>().ok_or_else(lacks_spread)?;
        let (mut units, mut sds) = (Vec::new(), Vec::new());
        let mut to_mean_units = Col::ones(domains.len());
        for (j, &domain) in domains.iter().enumerate() {
            let distance = |value: f64| domain.difference(value, origin[j]).abs();
            let spread = finite_quantile(column(j).map(distance), share).unwrap_or(0.0)
                / Normal::new(0.0, 1.0).quantile(0.5 + 0.5 * share);
            let natural =
                if domain == Domain::Real { origin[domains.len() - 1].exp() } else { 1.0 };
            let (of_mean, of_sd) = learner.hyper_scales(j, natural, spread);
            units.push(HYPER_SCALE * of_sd);
            to_mean_units[j] = of_sd / of_mean;
            // Equal guesses still start with a fifth of a natural unit.
            sds.push(spread.hypot(0.2 * natural) / units[j]);
        }
        let root = Mat::from_fn(sds.len(), sds.len(), |i, j| if i == j { sds[i] } else { 0.0 });
        Ok(Self { mean: Col::zeros(origin.len()), origin, units, to_mean_units, root })
    }

    /// Much of the scatter in a few rows' guesses at a spread is chance. A start that wide would
    /// take in a wild group, which would then keep the prior wide.
    pub fn narrowed(mut self, domains: &[Domain]) -> Self {
        for (j, &domain) in domains.iter().enumerate().filter(|_| domains.len() > 1) {
            self.root[(j, j)] *= if domain == Domain::Positive { 0.5 } else { 1.0 };
        }
        self
    }

    pub fn sds(&self) -> Vec<f64> {
        self.root.row_iter().map(|row| row.norm_l2()).collect()
    }

    pub fn prior(&self) -> JointNormal {
        let (size, sds, covariance) =
            (self.origin.len(), self.sds(), &self.root * self.root.transpose());
        let correlation = |(i, j): (usize, usize)| {
            if i == j { 1.0 } else { covariance[(i.max(j), i.min(j))] / (sds[i] * sds[j]) }
        };
        JointNormal {
            mean: (0..size).map(|j| self.origin[j] + self.units[j] * self.mean[j]).collect(),
            sd: (0..size).map(|j| self.units[j] * sds[j]).collect(),
            correlation: (0..size * size).map(|at| correlation((at / size, at % size))).collect(),
        }
    }

    pub fn whitening(&self) -> Mat<f64> {
        self.root.partial_piv_lu().inverse()
    }

    /// With this added to the whitened covariance.
    pub fn widened(&self, extra: &Mat<f64>) -> Self {
        let growth = spectral(extra.as_ref(), |variance| (1.0 + variance.max(0.0)).sqrt());
        Self { root: &self.root * growth, ..self.clone() }
    }

    pub fn shifted(self, shift: &Col<f64>) -> Self {
        Self { mean: self.mean + shift, ..self }
    }

    /// Wide enough to reach the groups that `start` does, within a whitened subspace.
    pub fn covering(&self, start: &Self, projection: &Mat<f64>) -> Self {
        let map = projection * self.whitening();
        let root = Mat::from_fn(map.nrows(), map.nrows(), |i, j| {
            start.root[(i, j)] * start.units[i] / self.units[i]
        });
        let (spread, offset) = (&map * root, &map * &self.mean);
        self.widened(&(&spread * spread.transpose() + &offset * offset.transpose()))
    }

    /// Censored rows hide their spread, so a location's first units may be far too small, and the
    /// hyperprior far too firm. This is the same prior in larger units, if it has outgrown them.
    pub fn rescaled(&self, learner: &dyn Learner) -> Option<Self> {
        let (prior, domains) = (self.prior(), learner.domains());
        let natural = learner.hyper_scales(0, prior.mean[domains.len() - 1].exp(), 0.0).1;
        // The hyperprior alone puts the sd at about one unit.
        let size = natural.max(prior.sd[0] / 1.5);
        (domains[0] == Domain::Real && size > self.units[0]).then(|| {
            let (mut state, factor) = (self.clone(), HYPER_SCALE * size / self.units[0]);
            state.units[0] *= factor;
            state.mean[0] /= factor;
            state.root.row_mut(0).iter_mut().for_each(|entry| *entry /= factor);
            state
        })
    }
}

/// A step has the mean's part, and then that of the whitened covariance's logarithm.
impl Hyperparameters for State {
    fn moved(&self, step: &Col<f64>) -> Self {
        let (shift, logs) = split(step, self.origin.len());
        // A symmetric root keeps the whitened axes where they were, so that steps can be compared.
        let root = &self.root * spectral(logs, |log| (0.5 * log).exp());
        Self { mean: &self.mean + shift, root, ..self.clone() }
    }

    /// The mean may move by three of the prior's sds or, if that is more, a quarter of a unit.
    fn stride(&self, step: &Col<f64>) -> f64 {
        let (shift, logs) = split(step, self.origin.len());
        let in_units = (self.to_mean_units.as_diagonal() * shift).norm_l2();
        let mean = ((self.whitening() * shift).norm_l2() / 3.0).min(4.0 * in_units);
        let Ok(changes) = logs.self_adjoint_eigenvalues(Side::Lower) else { return f64::INFINITY };
        let longest = |change: f64| LONGEST_LOG_STEP.copysign(change).exp_m1();
        changes.into_iter().map(|change| change / longest(change)).fold(mean, f64::max)
    }

    /// Scoring is exact for normal likelihoods if it changes the covariance itself, not its
    /// logarithm.
    fn bent(&self, step: Col<f64>) -> Col<f64> {
        let (shift, changes) = split(&step, self.origin.len());
        join(&shift.to_owned(), spectral(changes, f64::ln_1p).as_ref())
    }
}
