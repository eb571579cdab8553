//! A normal-inverse-Wishart prior. Its degrees of freedom are kept high enough for a group with no
//! data to have an estimate.
//!
//! The prior ties the means' spread to the covariance within a group, which real groups need not
//! obey. So the covariance is learned first, from the scatter within the groups alone.

use faer::linalg::solvers::DenseSolveCore;
use faer::{Col, Mat, Side, col};

use super::ascent::{
    Hyperparameters, LONGEST_LOG_STEP, Survey, ascend, join, spectral_norm, split,
};
use super::no_convergence;
use crate::family::{Learning, NormalInverseWishart, Scatter};
use crate::numeric::matrix::{cholesky, spectral, view};
use crate::numeric::order::finite_quantile;
use crate::numeric::special::digamma_gap;
use crate::runtime::{Error, Job, Result};

/// The prior's df are at least this many more than the components, where 1 would make D infinite.
const SPARE_DF: f64 = 2.0;
/// A component is redundant if the earlier ones leave less than this share of its variance.
const RANK_TOLERANCE: f64 = 1e-10;

#[derive(Clone, Copy)]
enum Stage {
    Covariance,
    Means,
}

/// Sums over the groups of posterior means, about the prior's mean: of the precision Λ, of Λ·mean,
/// of meanᵀ·Λ·mean, and of ln det Λ.
struct Sums {
    precision: Mat<f64>,
    weighted_mean: Col<f64>,
    distance: f64,
    log_det: f64,
    groups: f64,
    /// Of the data's share in each posterior, and of its square.
    shares: [f64; 2],
}

/// E ln det of a Wishart less ln det of its mean.
fn log_det_gap(df: f64, size: usize) -> f64 {
    let halves = (0..size).map(|i| 0.5 * (df - i as f64));
    halves.map(|half| (2.0 * half / df).ln() - digamma_gap(half)).sum()
}

fn inverse_and_log_det(matrix: faer::MatRef<f64>) -> Option<(Mat<f64>, f64)> {
    let factor = matrix.llt(Side::Lower).ok()?;
    Some((factor.inverse(), (0..matrix.nrows()).map(|i| 2.0 * factor.L()[(i, i)].ln()).sum()))
}

impl Sums {
    fn of(prior: &NormalInverseWishart, records: &[&[f64]], stage: Stage) -> Self {
        let size = prior.mean.len();
        let mut sums = Self {
            precision: Mat::zeros(size, size),
            weighted_mean: Col::zeros(size),
            distance: 0.0,
            log_det: 0.0,
            groups: 0.0,
            shares: [0.0; 2],
        };
        let scatter = NormalInverseWishart { count: 0.0, df: prior.df - 1.0, ..prior.clone() };
        let posterior = |record: &&[f64]| match stage {
            Stage::Covariance => (record[0] > 1.0).then(|| scatter.update(record)),
            Stage::Means => Some(prior.update(record)),
        };
        for posterior in records.iter().filter_map(posterior) {
            let Some((inverse, log_det)) = inverse_and_log_det(view(&posterior.scale, size)) else {
                continue;
            };
            let (precision, gap) =
                (inverse * posterior.df, Col::from_fn(size, |i| posterior.mean[i] - prior.mean[i]));
            let weighted_mean = &precision * &gap;
            let log_det =
                size as f64 * posterior.df.ln() - log_det + log_det_gap(posterior.df, size);
            let share = match stage {
                Stage::Covariance => 1.0 - prior.df / posterior.df,
                Stage::Means => 1.0 - prior.count / posterior.count,
            };
            sums.add(Self {
                distance: gap.transpose() * &weighted_mean + size as f64 / posterior.count,
                precision,
                weighted_mean,
                log_det,
                groups: 1.0,
                shares: [share, share * share],
            });
        }
        sums
    }

    fn add(&mut self, other: Self) {
        self.distance += other.distance;
        self.log_det += other.log_det;
        self.groups += other.groups;
        self.precision += other.precision;
        self.weighted_mean += other.weighted_mean;
        self.shares = [0, 1].map(|i| self.shares[i] + other.shares[i]);
    }

    fn new(
        job: &Job,
        prior: &NormalInverseWishart,
        records: &[&[f64]],
        stage: Stage,
    ) -> Result<Self> {
        let mut sums = Self::of(prior, &[], stage);
        let parts = job.map(records.chunks(256), |records| Ok(Self::of(prior, records, stage)))?;
        parts.into_iter().for_each(|part| sums.add(part));
        Ok(sums)
    }
}

/// A gradient whose first entry is that of a number of rows, with a diagonal information.
struct Score {
    gradient: Col<f64>,
    /// Of the first entry, and of each of the others.
    information: [f64; 2],
    groups: usize,
}

impl Survey for Score {
    fn gradient(&self) -> &Col<f64> {
        &self.gradient
    }

    fn solve(&self, gradient: &Col<f64>) -> Col<f64> {
        Col::from_fn(gradient.nrows(), |at| gradient[at] / self.information[at.min(1)])
    }

    fn groups(&self) -> usize {
        self.groups
    }
}

/// The inverse Wishart. A step is in the logarithms of the df beyond the least, and of the whitened
/// covariance.
struct Covariance {
    extra_df: f64,
    /// Any root of scale/df.
    root: Mat<f64>,
}

impl Hyperparameters for Covariance {
    fn moved(&self, step: &Col<f64>) -> Self {
        let growth = spectral(split(step, self.root.nrows()).1, |log| (0.5 * log).exp());
        Self { extra_df: self.extra_df * step[0].exp(), root: &self.root * growth }
    }

    fn stride(&self, step: &Col<f64>) -> f64 {
        step[0].abs().max(spectral_norm(split(step, self.root.nrows()).1)) / LONGEST_LOG_STEP
    }
}

impl Covariance {
    fn prior(&self) -> NormalInverseWishart {
        let (size, covariance) = (self.root.nrows(), &self.root * self.root.transpose());
        let df = size as f64 + SPARE_DF + self.extra_df;
        let entry = |i: usize, j: usize| df * covariance[(i.max(j), i.min(j))];
        let scale = (0..size * size).map(|at| entry(at / size, at % size)).collect();
        NormalInverseWishart { mean: vec![0.0; size], count: 0.0, df, scale }
    }

    /// The hyperprior takes back one group's evidence for high df, and has the barrier
    /// ln(extra_df/df) against the least.
    fn survey(&self, job: &Job, records: &[&[f64]]) -> Result<Option<Score>> {
        let (prior, size) = (self.prior(), self.root.nrows());
        let factor = cholesky(&prior.scale, size).ok_or_else(degenerate)?;
        let pivots = (0..size).map(|i| factor[(i, i)].powi(2));
        let variances = prior.scale.iter().step_by(size + 1);
        if !pivots.clone().zip(variances).all(|(pivot, variance)| pivot > RANK_TOLERANCE * variance)
        {
            return Err(degenerate());
        }
        let Sums { precision, log_det, groups, shares, .. } =
            Sums::new(job, &prior, records, Stage::Covariance)?;
        let lack = Mat::<f64>::identity(size, size) * groups
            - self.root.transpose() * precision * &self.root;
        let log_det = log_det + groups * pivots.map(|pivot| (pivot / prior.df).ln()).sum::<f64>();
        let slope = log_det + lack.diagonal().column_vector().sum()
            - (groups - 1.0).max(0.5) * log_det_gap(prior.df, size);
        let (extra, entries) = (self.extra_df / prior.df, (size * (size + 1) / 2) as f64);
        let df_score = 0.5 * self.extra_df * slope + 1.0 - extra;
        Ok(Some(Score {
            gradient: join(&col![df_score], (0.5 * prior.df * lack).as_ref()),
            information: [
                0.5 * entries * extra * extra * (shares[1] + 1.0) + 1.0 - extra,
                0.5 * prior.df * shares[0],
            ],
            groups: groups as usize,
        }))
    }
}

/// The normal. A step is in the logarithm of the count, and in the mean, whitened by `root`.
struct Means<'a> {
    prior: NormalInverseWishart,
    root: &'a Mat<f64>,
}

impl Hyperparameters for Means<'_> {
    fn moved(&self, step: &Col<f64>) -> Self {
        let (mut prior, shift) = (self.prior.clone(), self.root * step.get(1..));
        prior.count *= step[0].exp();
        prior.mean.iter_mut().zip(shift.iter()).for_each(|(mean, shift)| *mean += shift);
        Self { prior, ..*self }
    }

    fn stride(&self, step: &Col<f64>) -> f64 {
        step[0].abs() / LONGEST_LOG_STEP
    }
}

impl Means<'_> {
    /// The hyperprior takes back one group's evidence for a high count.
    fn survey(&self, job: &Job, records: &[&[f64]]) -> Result<Option<Score>> {
        let (count, size) = (self.prior.count, self.root.nrows() as f64);
        let Sums { weighted_mean, distance, groups, shares, .. } =
            Sums::new(job, &self.prior, records, Stage::Means)?;
        let count_score = 0.5 * ((groups - 1.0) * size - count * distance);
        let mean_score = count * self.root.transpose() * weighted_mean;
        Ok(Some(Score {
            gradient: [count_score].iter().chain(mean_score.iter()).copied().collect(),
            information: [0.5 * size * (shares[1] + 1.0), count * shares[0]],
            groups: groups as usize,
        }))
    }
}

fn degenerate() -> Error {
    Error::NoEstimate("within the groups, the components have too few rows, no spread or a linear dependence, so a prior cannot be learned".into())
}

pub fn learn(job: &Job, size: usize, records: &[&[f64]]) -> Result<NormalInverseWishart> {
    let groups = || records.iter().map(|record| Scatter::read(record, size));
    let means = |i: usize| groups().map(move |group| group.mean(i));
    let sd = |i: usize| {
        let each = groups().map(|group| group.squares(i) / group.n);
        finite_quantile(each.filter(|&variance| variance > 0.0), 0.5).map(f64::sqrt)
    };
    let mean: Vec<f64> = (0..size)
        .map(|i| finite_quantile(means(i), 0.5))
        .collect::<Option<_>>()
        .ok_or_else(degenerate)?;
    let sds: Vec<f64> = (0..size).map(sd).collect::<Option<_>>().ok_or_else(degenerate)?;

    let root = Mat::from_fn(size, size, |i, j| f64::from(i == j) * sds[i]);
    let start = Covariance { extra_df: size as f64 + SPARE_DF, root };
    let (covariance, _) = ascend(start, Learning::LEAST_GAIN, |at| at.survey(job, records))?
        .ok_or_else(no_convergence)?;
    let mut prior = NormalInverseWishart { mean, ..covariance.prior() };
    shrink(&mut prior, groups().map(|group| (group.n - 1.0).max(0.0)).sum());

    let between = |i: usize| {
        let distances = means(i).map(|own| ((own - prior.mean[i]) / sds[i]).powi(2));
        finite_quantile(distances, 0.5).unwrap_or(0.0)
    };
    // The start is the variance within the groups over that between them, up to ten rows.
    prior.count = (size as f64 / (0..size).map(between).sum::<f64>()).min(10.0);
    let root = cholesky(&prior.scale, size).ok_or_else(degenerate)? / prior.df.sqrt();
    let start = Means { prior, root: &root };
    let (Means { mut prior, .. }, score) =
        ascend(start, Learning::LEAST_GAIN, |at| at.survey(job, records))?
            .ok_or_else(no_convergence)?;
    // A new group differs from the learned mean by that mean's error too.
    prior.count = (prior.count.recip() + score.information[1].recip()).recip();
    Ok(prior)
}

/// Allows for the covariance having been learned from so many degrees of freedom: the prior can
/// know no more, and chance spreads the logarithms of the correlations' eigenvalues.
fn shrink(prior: &mut NormalInverseWishart, freedom: f64) {
    let size = prior.mean.len();
    let df = (prior.df.recip() + freedom.recip()).recip().max(size as f64 + SPARE_DF);
    let unit = |i: usize, j: usize| {
        prior.scale[i * (size + 1)].sqrt() * prior.scale[j * (size + 1)].sqrt()
    };
    let correlations = Mat::from_fn(size, size, |i, j| prior.scale[i * size + j] / unit(i, j));
    let signal = spectral(correlations.as_ref(), f64::ln).squared_norm_l2();
    let noise = (size * (size - 1)) as f64 / (freedom - 0.5 * size as f64).max(1.0);
    let shrunk =
        spectral(correlations.as_ref(), |value| value.powf((1.0 - noise / signal).max(0.0)));
    let entry = |i: usize, j: usize| df / prior.df * unit(i, j) * shrunk[(i.max(j), i.min(j))];
    prior.scale = (0..size * size).map(|at| entry(at / size, at % size)).collect();
    prior.df = df;
}
