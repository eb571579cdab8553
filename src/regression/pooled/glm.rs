//! Pooled regressions of classes, counts and amounts, with a Gaussian for each group's posterior.

use std::ops::Range;

use faer::MatRef;

use super::prior::{factored, hyper_scales, slope_share, standard_moments};
use super::{Estimator, Model, Rows, tasks};
use crate::family::Learner;
use crate::inference::rounds::{GaussianPrior, Rounds};
use crate::inference::sampling::{Approximation, Gaussian};
use crate::inference::{Domain, JointNormal};
use crate::linear::loss::Loss;
use crate::linear::{Data, Design, Problem, predict};
use crate::numeric::elementary::exp;
use crate::regression::tuning::{MODE_STEP, Variation};
use crate::regression::{Coefficients, Facts, Likelihood, Residuals, Response};
use crate::runtime::{Error, Job, Result, Status, settle};

/// So many rows stand for those of all groups, or four for each coefficient if that is more.
/// They fit one block.
const TYPICAL_ROWS: usize = 64;
/// The sd of the intercept in a group's guess. That of all slopes together is 1.
const VAGUE_INTERCEPT: f64 = 3.0;
/// The mode only starts the rounds, so a relative step of this length is near enough.
const LAST_STEP: f64 = 0.1;
/// In posterior sds. Errors that all groups share add up in the learner's gradient.
const TOLERANCE: f64 = 3e-3;
/// The mean of a log-normal comes from its bulk up to this variance of its logarithm. A typical row
/// may exceed the most certain one by so much.
const SETTLED_VARIANCE: f64 = 2.0;

pub struct Glm<'a> {
    job: &'a Job<'a>,
    rows: &'a Rows,
    response: &'a dyn Response,
    loss: &'a dyn Loss,
    /// The rows that every group borrows for its future.
    typical: Design,
    /// The prior of the guesses.
    vague: GaussianPrior,
    /// Once it is known, if the rows have any.
    pub variation: Option<&'a Variation>,
}

impl<'a> Glm<'a> {
    pub fn new(
        job: &'a Job,
        data: Data,
        rows: &'a Rows,
        response: &'a dyn Response,
    ) -> Result<Self> {
        let loss = response
            .facts()
            .loss
            .ok_or_else(|| Error::invalid("this response cannot be pooled"))?;
        let design = &rows.design;
        let sd = |j| slope_share(design, j).unwrap_or(VAGUE_INTERCEPT);
        let sds: Vec<f64> = (0..design.size).map(sd).collect();
        let centre = Likelihood { job, response, design, targets: &design.y }.start();
        let vague = GaussianPrior::new(&Gaussian::independent(centre, &sds));
        Ok(Self {
            job,
            rows,
            response,
            loss,
            typical: typical_rows(job, data, rows)?,
            vague,
            variation: None,
        })
    }

    /// Those of all groups, each at its own mode under this prior.
    pub fn residuals(&self, shared: &Gaussian) -> Result<Residuals> {
        let (prior, rows) = (GaussianPrior::new(shared), self.rows);
        let one = |group: usize| {
            let own = rows.design.part(rows.span(group), rows.kish_factor(group));
            let likelihood = self.likelihood(&own, &own.y);
            let exposures = rows.exposures.get(rows.span(group)).unwrap_or_default();
            // A group whose mode is not found gets its status later, and has no say.
            settle(likelihood.laplace(&prior, &likelihood.start(), MODE_STEP))?.map_or_else(
                |_| Ok(Residuals::default()),
                |mode| {
                    Residuals::new(
                        likelihood,
                        exposures,
                        &likelihood.with_information(&prior, mode)?,
                    )
                },
            )
        };
        let some =
            |groups: Range<usize>| groups.filter(|&group| rows.count(group) > 0.0).map(one).sum();
        Ok(self.job.map::<_, Residuals>(tasks(rows.groups()), some)?.into_iter().sum())
    }

    fn likelihood<'b>(&'b self, design: &'b Design, targets: &'b [f64]) -> Likelihood<'b> {
        Likelihood { job: self.job, response: self.response, design, targets }
    }

    /// A group's rows, as they are learned from.
    fn recorded(&self, record: &[f64]) -> Design {
        let group = record[1] as usize;
        self.rows.design.part(self.rows.span(group), self.rows.kish_factor(group))
    }

    fn laplace(&self, design: &Design, prior: &GaussianPrior) -> Result<Gaussian> {
        let likelihood = self.likelihood(design, &design.y);
        likelihood.laplace(prior, &likelihood.start(), LAST_STEP)
    }

    /// Expectation propagation matches the coefficients' moments. Under a log link, its Gaussian
    /// overstates the mean count of a skewed posterior, which the rounds alone get right.
    fn approximate(
        &self,
        design: &Design,
        prior: &GaussianPrior,
        for_counts: bool,
    ) -> Result<Gaussian> {
        let (job, loss, weights) = (self.job, self.loss, &design.weights);
        let problem = Problem { job, design, weights, loss, prior, rate: 1.0 };
        let mut rounds = Rounds::new(self.laplace(design, prior)?, 1.0);
        if for_counts {
            // Laplace's approximation may give a row of no events so wide a predictor that its mean
            // overflows.
            let factor = &mut rounds.gaussian.factor;
            *factor /= design.blocks.iter().map(|x| (x * &*factor).norm_max()).fold(1.0, f64::max);
            let mut sites = problem.blank_sites();
            rounds.temper(prior, 1.0, TOLERANCE, |gaussian| {
                problem.pass(gaussian, &mut sites, None)
            })?;
        } else {
            problem.approximate(&mut rounds, TOLERANCE)?;
        }
        Ok(rounds.converged.then_some(rounds.gaussian).ok_or(Status::NoConvergence)?)
    }

    /// Writes the typical rows' mean counts. Far from a group's own rows, the posterior's tail
    /// would set those, and they the whole estimate. So their variances are capped.
    fn settle_counts(&self, gaussian: &Gaussian, means: &mut [f64]) {
        let (mut standard, mut sds) = (vec![0.0; means.len() * gaussian.size()], means.to_vec());
        predict(&self.typical.blocks[0], gaussian, &mut standard, means, &mut sds);
        self.typical.add_offsets(0, means);
        let cap = sds.iter().copied().fold(f64::INFINITY, f64::min).powi(2) + SETTLED_VARIANCE;
        means
            .iter_mut()
            .zip(sds)
            .for_each(|(mean, sd)| *mean = exp(*mean + 0.5 * cap.min(sd * sd)));
    }

    /// The group's own rows, and then the typical ones.
    fn future_rows(&self, own: &Design) -> Design {
        let (typical, count) = (&self.typical, own.rows());
        let weights = [&own.weights[..], &typical.weights].concat();
        let row = |i: usize| if i < count { own.row(i) } else { typical.row(i - count) };
        let offsets = [&own.offsets[..], &typical.offsets].concat();
        let y = vec![0.0; weights.len()];
        Design { offsets, ..Design::from_rows(own.intercept, own.size, y, weights, row) }
    }
}

/// A systematic sample of the sorted rows, so that neither their order nor a weight in place of
/// copies changes it.
fn typical_rows(job: &Job, data: Data, rows: &Rows) -> Result<Design> {
    let ((sorted, weights), count) = (data.distinct(), TYPICAL_ROWS.max(4 * rows.design.size));
    let (stride, mut passed, mut picks) =
        (weights.iter().sum::<f64>() / count as f64, 0.0, Vec::new());
    for (&row, weight) in sorted.iter().zip(&weights) {
        passed += weight;
        picks.resize((passed / stride).round() as usize, row);
    }
    let (y, weights) = (vec![0.0; count], vec![rows.borrowed_weight / count as f64; count]);
    let mut typical = Design::gather(job, data.columns, rows.design.intercept, y, weights, |i| {
        data.row(picks[i])
    })?;
    if !rows.design.offsets.is_empty() {
        typical.offsets = vec![rows.design.mean_exposure().ln(); count];
    }
    rows.scaling.apply(job, &mut typical).map(|()| typical)
}

/// A state has the mean, and then the factor's columns.
pub fn posterior(size: usize, state: &[f64]) -> Coefficients {
    let (mean, factor) = state.split_at(size);
    let factor = MatRef::from_column_major_slice(factor, size, size).to_owned();
    Coefficients::Approximate(Approximation::Gaussian(Gaussian { mean: mean.to_vec(), factor }))
}

impl Model for Glm<'_> {
    fn record(&self, group: usize) -> Vec<f64> {
        vec![self.rows.count(group), group as f64]
    }

    fn estimator<'a>(&'a self, shared: &'a Gaussian) -> Estimator<'a> {
        let (prior, size) = (GaussianPrior::new(shared), shared.size());
        Box::new(move |group, estimate, state| {
            let own = self.rows.design.part(self.rows.span(group), 1.0);
            let Facts { log_link, counts, .. } = self.response.facts();
            let gaussian = match own.rows() {
                0 => shared.clone(),
                _ => self.approximate(&own, &prior, counts)?,
            };
            let columns = gaussian.factor.col_iter().flat_map(|column| column.iter());
            state
                .iter_mut()
                .zip(gaussian.mean.iter().chain(columns))
                .for_each(|(out, number)| *out = *number);
            let future = self.future_rows(&own);
            let mut targets =
                posterior(size, state).under(self.response).means(self.job, &future)?.0;
            if log_link {
                self.settle_counts(&gaussian, &mut targets[own.rows()..]);
            }
            let future = self.likelihood(&future, &targets);
            let coefficients = future.project(gaussian.mean.clone())?;
            let found = Variation::estimate(self.variation, future, &gaussian.mean, coefficients);
            estimate[..size].copy_from_slice(&found.coefficients);
            estimate[size] = found.dispersion;
            Ok(())
        })
    }
}

impl Learner for Glm<'_> {
    /// Each coefficient is the logarithm of a ratio of odds or of rates.
    fn domains(&self) -> Vec<Domain> {
        vec![Domain::Positive; self.rows.design.size]
    }

    fn guess(&self, record: &[f64]) -> Option<Vec<f64>> {
        self.laplace(&self.recorded(record), &self.vague).ok().map(|gaussian| gaussian.mean)
    }

    fn standard_moments(
        &self,
        _: &Job,
        record: &[f64],
        prior: &JointNormal,
    ) -> Result<Option<(f64, Vec<f64>)>> {
        let Some(shared) = factored(prior) else { return Ok(None) };
        let found = self.approximate(&self.recorded(record), &GaussianPrior::new(&shared), false);
        Ok(settle(found)?.ok().map(|Gaussian { mean, factor }| {
            let covariance = &factor * factor.transpose();
            (1.0, standard_moments(prior, &mean, |i, j| covariance[(i, j)]))
        }))
    }

    fn has_own_spread(&self) -> bool {
        false
    }

    fn hyper_scales(&self, value: usize, natural: f64, spread: f64) -> (f64, f64) {
        hyper_scales(&self.rows.design, value, natural, spread)
    }

    fn spread_slopes(&self, prior: &JointNormal) -> Vec<f64> {
        vec![0.0; prior.mean.len()]
    }
}
