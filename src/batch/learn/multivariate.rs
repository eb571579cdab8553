//! A normal-inverse-Wishart prior, by EM. Its degrees of freedom are kept high enough for a group
//! with no data to have an estimate.
//!
//! The prior ties the means' spread to the covariance within a group, which real groups need not
//! obey. So the covariance is learned first, from the scatter within the groups alone.

use faer::linalg::solvers::DenseSolveCore;
use faer::{Col, Mat, Side};

use crate::family::NormalInverseWishart;
use crate::numeric::matrix::{cholesky, spectral, view};
use crate::numeric::newton::maximize;
use crate::numeric::order::finite_quantile;
use crate::numeric::special::{digamma_gap, trigamma_gap};
use crate::runtime::{Error, Job, Result};

const MAX_ROUNDS: usize = 200;
/// The prior's df are at least this many more than the components, where 1 would make D infinite.
const SPARE_DF: f64 = 2.0;

#[derive(Clone, Copy)]
enum Stage {
    Covariance,
    Means,
}

/// Sums over the groups of posterior means, about the prior's mean: of the precision Λ, of Λ·mean,
/// of meanᵀ·Λ·mean, and of ln det Λ.
struct Sums {
    precision: Mat<f64>,
    pull: Col<f64>,
    distance: f64,
    log_det: f64,
    groups: f64,
}

/// E ln det of a Wishart less ln det of its mean, and the derivative in `df`.
fn log_det_gap(df: f64, size: usize) -> (f64, f64) {
    let halves = (0..size).map(|i| 0.5 * (df - i as f64));
    halves.fold((0.0, 0.0), |sums, half| {
        (
            sums.0 + (2.0 * half / df).ln() - digamma_gap(half),
            sums.1 + 0.5 * (trigamma_gap(half) + 1.0 / half) - 1.0 / df,
        )
    })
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
            pull: Col::zeros(size),
            distance: 0.0,
            log_det: 0.0,
            groups: 0.0,
        };
        let scatter = NormalInverseWishart { count: 0.0, df: prior.df - 1.0, ..prior.clone() };
        let belief = |record: &&[f64]| match stage {
            Stage::Covariance => (record[0] > 1.0).then(|| scatter.update(record)),
            Stage::Means => Some(prior.update(record)),
        };
        for belief in records.iter().filter_map(belief) {
            let Some((inverse, log_det)) = inverse_and_log_det(view(&belief.scale, size)) else {
                continue;
            };
            let (precision, gap) =
                (inverse * belief.df, Col::from_fn(size, |i| belief.mean[i] - prior.mean[i]));
            let pull = &precision * &gap;
            let log_det = size as f64 * belief.df.ln() - log_det + log_det_gap(belief.df, size).0;
            sums.add(Self {
                distance: gap.transpose() * &pull + size as f64 / belief.count,
                precision,
                pull,
                log_det,
                groups: 1.0,
            });
        }
        sums
    }

    fn add(&mut self, other: Self) {
        (self.distance, self.log_det, self.groups) = (
            self.distance + other.distance,
            self.log_det + other.log_det,
            self.groups + other.groups,
        );
        self.precision += other.precision;
        self.pull += other.pull;
    }

    /// The hyperprior is one group's worth of caution in the count and in the df.
    fn maximize(&self, prior: &NormalInverseWishart, stage: Stage) -> Option<NormalInverseWishart> {
        let (size, caution) = (prior.mean.len(), self.groups / (self.groups - 1.0).max(1.0));
        let (covariance, log_det) = inverse_and_log_det((&self.precision / self.groups).as_ref())?;
        if let Stage::Means = stage {
            let shift = &covariance * &self.pull / self.groups;
            let distance = caution * (self.distance - shift.transpose() * &self.pull);
            let mean = (0..size).map(|i| prior.mean[i] + shift[i]).collect();
            let count = self.groups * size as f64 / distance;
            return Some(NormalInverseWishart { mean, count, ..prior.clone() });
        }
        let (target, least) =
            (caution * (self.log_det / self.groups - log_det), size as f64 + SPARE_DF);
        let balance = |log_df: &[f64], gradient: &mut [f64], curvature: &mut [f64]| {
            let (df, (gap, slope)) = (log_df[0].exp(), log_det_gap(log_df[0].exp(), size));
            let (miss, rate) = ((gap / target).ln(), slope * df / gap);
            (gradient[0], curvature[0]) = (-miss * rate, rate * rate);
            -0.5 * miss * miss
        };
        let mut log_df = [prior.df.ln()];
        let df = maximize(balance, &mut log_df, 1e-6)
            .map_or(prior.df, |()| log_df[0].exp())
            .clamp(least, 1e6);
        Some(NormalInverseWishart {
            df,
            scale: (0..size * size)
                .map(|at| df * covariance[((at / size).max(at % size), (at / size).min(at % size))])
                .collect(),
            ..prior.clone()
        })
    }
}

fn converge(
    job: &Job,
    records: &[&[f64]],
    mut prior: NormalInverseWishart,
    stage: Stage,
) -> Result<Option<NormalInverseWishart>> {
    for _ in 0..MAX_ROUNDS {
        let mut sums = Sums::of(&prior, &[], stage);
        job.map(records.chunks(256), |records| Ok(Sums::of(&prior, records, stage)))?
            .into_iter()
            .for_each(|part| sums.add(part));
        let Some(next) = sums.maximize(&prior, stage) else { return Ok(None) };
        let variances = next.scale.iter().copied().zip(prior.scale).step_by(next.mean.len() + 1);
        let pairs = [(next.count, prior.count), (next.df, prior.df)].into_iter().chain(variances);
        let change = pairs.map(|(new, old)| (new / old - 1.0).abs()).fold(0.0, f64::max);
        prior = next;
        if change < 3e-4 {
            break;
        }
    }
    Ok(Some(prior))
}

pub fn learn(job: &Job, size: usize, records: &[&[f64]]) -> Result<NormalInverseWishart> {
    let failure = || {
        Error::NoEstimate("within the groups, the components have too few rows, no spread or a linear dependence, so a prior cannot be learned".into())
    };
    let mean = |i: usize| {
        finite_quantile(records.iter().map(|record| record[1 + i] + record[1 + size + i]), 0.5)
    };
    let variance = |i: usize| {
        let each = records.iter().map(|record| record[1 + 2 * size + i * (size + 1)] / record[0]);
        finite_quantile(each.filter(|&variance| variance > 0.0), 0.5)
    };
    let df = size as f64 + 2.0 * SPARE_DF;
    let scale = (0..size * size).map(|at| {
        if at % (size + 1) == 0 {
            variance(at / size).map(|variance| df * variance)
        } else {
            Some(0.0)
        }
    });
    let (mean, scale) = (
        (0..size).map(mean).collect::<Option<_>>().ok_or_else(failure)?,
        scale.collect::<Option<_>>().ok_or_else(failure)?,
    );
    let start = NormalInverseWishart { mean, count: 1e-6, df, scale };
    let mut prior = converge(job, records, start, Stage::Covariance)?.ok_or_else(failure)?;
    let root = cholesky(&prior.scale, size).ok_or_else(failure)?;
    if !(0..size).all(|i| root[(i, i)].powi(2) > 1e-10 * prior.scale[i * (size + 1)]) {
        return Err(failure());
    }
    doubt(&mut prior, records.iter().map(|record| (record[0] - 1.0).max(0.0)).sum());
    converge(job, records, prior, Stage::Means)?.ok_or_else(failure)
}

/// Allows for the covariance having been learned from so many degrees of freedom: the prior can
/// know no more, and chance spreads the logarithms of the correlations' eigenvalues.
fn doubt(prior: &mut NormalInverseWishart, freedom: f64) {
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
