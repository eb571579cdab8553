//! A correlated normal prior on the free parameters, by Fisher scoring.
//!
//! The gradient of the marginal likelihood needs only each group's posterior mean and covariance.
//! In coordinates in which the prior is standard, a group's information about the prior is one
//! less its posterior variance. EM has the same fixed point, and takes ten times the passes.

use faer::linalg::solvers::{DenseSolveCore, Solve};
use faer::{Col, Mat, Side};

use crate::distribution::{Normal, Univariate, VonMises};
use crate::family::Learner;
use crate::numeric::elementary::log_sum_exp;
use crate::numeric::matrix::spectral;
use crate::numeric::order::finite_quantile;
use crate::posterior::{Domain, JointNormal};
use crate::runtime::{Error, Job, Result};

const MAX_ROUNDS: usize = 60;
/// The hyperprior's scale, in natural units: those of a logarithm, or of one observation's spread.
const HYPER_SCALE: f64 = 2.0;
/// With many groups, the first rounds use only so many.
const PILOT_GROUPS: usize = 2000;
/// More wild groups than this share, and than a few, are a second cluster. A new key may belong to
/// it, so the prior must cover it.
const MOST_WILD: f64 = 0.03;
const FEW: f64 = 3.0;
/// The prior's mean count is at most about so many times the groups' average.
const MOST_OVERSHOOT: f64 = 1.5;

/// The prior in units of the hyperprior, which is a normal on the mean with twice that scale, and
/// on the covariance the Wishart density √det·exp(−trace/2). That keeps identical groups from
/// collapsing it, and few groups from blowing it up.
struct State {
    origin: Vec<f64>,
    units: Vec<f64>,
    mean: Col<f64>,
    /// Any root of the covariance.
    root: Mat<f64>,
}

impl State {
    /// From the distance within which this `share` of the guesses lie, so that the others stand out
    /// from the start.
    fn new(domains: &[Domain], guesses: &[Vec<f64>], share: f64) -> Result<Self> {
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
        for (j, &domain) in domains.iter().enumerate() {
            let distance = |value: f64| {
                if domain == Domain::Angle {
                    VonMises::wrap(value - origin[j])
                } else {
                    value - origin[j]
                }
                .abs()
            };
            let spread = finite_quantile(column(j).map(distance), share).unwrap_or(0.0)
                / Normal::new(0.0, 1.0).quantile(0.5 + 0.5 * share);
            let natural =
                if domain == Domain::Real { origin[domains.len() - 1].exp() } else { 1.0 };
            units.push(HYPER_SCALE * natural.hypot(spread));
            sds.push(spread.hypot(0.2 * natural) / units[j]);
        }
        let root = Mat::from_fn(sds.len(), sds.len(), |i, j| if i == j { sds[i] } else { 0.0 });
        Ok(Self { mean: Col::zeros(origin.len()), origin, units, root })
    }

    fn sds(&self) -> Vec<f64> {
        self.root.row_iter().map(|row| row.norm_l2()).collect()
    }

    fn prior(&self) -> JointNormal {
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

    /// Scores until the gain is spent, and tells how many groups were left out as wild.
    fn climb(&mut self, job: &Job, learner: &dyn Learner, records: &[&[f64]]) -> Result<usize> {
        let mut wild = 0;
        let (size, mut damping, mut last) = (self.origin.len(), 1.0, None::<Mat<f64>>);
        for _ in 0..MAX_ROUNDS {
            let (prior, width) = (self.prior(), size * (size + 1));
            let parts = job.map(records.chunks(64), |records| {
                let mut table = Vec::with_capacity(records.len() * width);
                records.iter().try_for_each(|record| {
                    learner
                        .standard_moments(job, record, &prior)
                        .map(|moments| table.extend(moments.into_iter().flatten()))
                })?;
                Ok(table)
            })?;
            let table = parts.concat();
            wild = records.len() - table.len() / width;
            let Some(step) = self.step(&table) else { break };
            // A step that turns back on the last has overshot.
            let motion = &step.turn * &step.changes * step.turn.transpose();
            let agreement = last
                .map_or(0.0, |last| (last.transpose() * &motion).diagonal().column_vector().sum());
            damping = if agreement < 0.0 { 0.6 * damping } else { (1.2f64 * damping).min(1.0) };
            self.take(&step, damping);
            last = Some(motion);
            if step.gain < learner.least_gain() {
                break;
            }
        }
        Ok(wild)
    }

    /// From each group's posterior mean and covariance, in the prior's standard deviations.
    fn step(&self, table: &[f64]) -> Option<Step> {
        let (size, sds) = (self.origin.len(), self.sds());
        let (width, identity) = (size * (size + 1), Mat::<f64>::identity(size, size));
        let whiten = self.root.partial_piv_lu().inverse()
            * Mat::from_fn(size, size, |i, j| if i == j { sds[i] } else { 0.0 });
        let mut total = Mat::<f64>::zeros(size, size);
        table.chunks(width).for_each(|row| {
            row[size..]
                .iter()
                .enumerate()
                .for_each(|(at, entry)| total[(at / size, at % size)] += entry)
        });
        // Axes along which the groups' mean information is diagonal.
        let turn = (&whiten * &total * whiten.transpose())
            .self_adjoint_eigen(Side::Lower)
            .ok()?
            .U()
            .to_owned();
        let (map, root) = (turn.transpose() * &whiten, &self.root * &turn);
        let hyper = root.transpose() * &root;
        let (mut pull, mut firmness) = (-0.25 * root.transpose() * &self.mean, 0.25 * &hyper);
        let (mut excess, mut seen) = (&identity - &hyper, Mat::<f64>::zeros(size, size));
        let (mut z, mut half, mut u) =
            (vec![0.0; size], vec![0.0; size * size], vec![0.0; size * size]);
        let pairs = || (0..size).flat_map(|i| (0..size).map(move |j| (i, j)));
        for row in table.chunks(width) {
            (0..size).for_each(|i| z[i] = (0..size).map(|k| map[(i, k)] * row[k]).sum());
            pairs().for_each(|(i, j)| {
                half[i * size + j] = (0..size).map(|k| map[(i, k)] * row[size + k * size + j]).sum()
            });
            pairs().for_each(|(i, j)| {
                u[i * size + j] = (0..size).map(|k| half[i * size + k] * map[(j, k)]).sum()
            });
            let known = |i: usize| (1.0 - u[i * size + i]).abs();
            for (i, j) in pairs() {
                excess[(i, j)] += u[i * size + j] + z[i] * z[j] - identity[(i, j)];
                seen[(i, j)] +=
                    known(i) * known(j) + if i == j { 0.0 } else { u[i * size + j].powi(2) };
            }
            (0..size).for_each(|i| {
                (pull[i], firmness[(i, i)]) = (pull[i] + z[i], firmness[(i, i)] + known(i))
            });
        }
        let shift = firmness.llt(Side::Lower).ok()?.solve(&pull);
        let information = Mat::from_fn(size, size, |i, j| {
            seen[(i, j)] + 0.5 * (hyper[(i, i)] + hyper[(j, j)]) + 0.5
        });
        // What the mean's own error adds to the second moments is no spread between the groups.
        let explained = |i: usize, j: usize| seen[(i, j)] * shift[i] * shift[j];
        let changes = Mat::from_fn(size, size, |i, j| {
            (excess[(i, j)] - explained(i, j)) / information[(i, j)]
        });
        let gain = 0.5 * (pull.transpose() * &shift)
            + 0.25
                * pairs().map(|(i, j)| information[(i, j)] * changes[(i, j)].powi(2)).sum::<f64>();
        gain.is_finite().then_some(Step { turn, shift, changes, gain })
    }

    fn take(&mut self, step: &Step, damping: f64) {
        let root = &self.root * &step.turn;
        self.mean += &root * &step.shift * (damping * (3.0 / step.shift.norm_l2()).min(1.0));
        // A symmetric root keeps the whitened axes where they were, so that steps can be compared.
        let growth = spectral(step.changes.as_ref(), |change| {
            (1.0 + damping * change).clamp(0.2, 5.0).sqrt()
        });
        self.root = root * growth * step.turn.transpose();
    }
}

/// A scoring step, in whitened coordinates that are turned by `turn`.
struct Step {
    turn: Mat<f64>,
    shift: Col<f64>,
    /// What to add to the identity covariance.
    changes: Mat<f64>,
    gain: f64,
}

pub fn learn(job: &Job, learner: &dyn Learner, records: &[&[f64]]) -> Result<JointNormal> {
    let pilot =
        &records[..if records.len() > 3 * PILOT_GROUPS { PILOT_GROUPS } else { records.len() }];
    // Where few groups have any spread, the pilot may hold none of them.
    let guesses = |records: &[&[f64]]| {
        records.iter().filter_map(|record| learner.guess(record)).collect::<Vec<_>>()
    };
    let start = |share: f64| {
        State::new(&learner.domains(), &guesses(pilot), share)
            .or_else(|_| State::new(&learner.domains(), &guesses(records), share))
    };
    let mut state = start(0.5)?;
    let wild = state.climb(job, learner, pilot)?;
    if wild as f64 > FEW.max(MOST_WILD * pilot.len() as f64) {
        state = start(1.0 - 0.5 * MOST_WILD)?;
        state.climb(job, learner, pilot)?;
    }
    if pilot.len() < records.len() {
        state.climb(job, learner, records)?;
    }
    let mut prior = state.prior();
    // Zeros ask for a long lower tail, whose mirror image would put a new key's mean far beyond
    // all the groups.
    if let Some(sign) = learner.log_mean_sign() {
        let means = guesses(records).into_iter().map(|guess| sign * guess[0]);
        let highest = log_sum_exp(means) + (MOST_OVERSHOOT / records.len() as f64).ln();
        prior.sd[0] = prior.sd[0].min((2.0 * (highest - sign * prior.mean[0])).max(0.5).sqrt());
    }
    Ok(prior)
}
