//! The multivariate normal, under its default prior or a normal-inverse-Wishart one.

mod free_mean;
mod natural;
mod posterior;

pub use free_mean::FreeMean;

use faer::linalg::matmul::matmul;
use faer::{Accum, Mat, Par};

use self::posterior::Factored;
use super::normal::student_discrepancy;
use super::*;
use crate::distribution::{Distribution, Elliptical, Range};
use crate::inference::{Draws, Posterior};
use crate::numeric::matrix::{cholesky, view_mut};
use crate::project::{NaturalForm, SamplingError};
use crate::runtime::{Error, Job, Result, Status};

/// A summary then takes 32 MB for each group.
const MAX_COMPONENTS: usize = 2000;
/// A column is redundant if the earlier ones leave less than this share of its variance.
const RANK_TOLERANCE: f64 = 1e-12;

/// The covariance is inverse Wishart, and the mean is normal with that covariance over `count`.
#[derive(Clone, Debug)]
pub struct NormalInverseWishart {
    pub mean: Vec<f64>,
    pub count: f64,
    pub df: f64,
    pub scale: Vec<f64>,
}

/// A summary, by the names of its parts.
#[derive(Clone, Copy)]
pub struct Scatter<'a> {
    pub n: f64,
    /// One of the rows, and the mean's offset from it.
    origin: &'a [f64],
    offset: &'a [f64],
    /// The sums of products about the mean.
    matrix: &'a [f64],
}

impl<'a> Scatter<'a> {
    pub fn read(summary: &'a [f64], size: usize) -> Self {
        let (origin, rest) = summary[1..].split_at(size);
        Self { n: summary[0], origin, offset: &rest[..size], matrix: &rest[size..] }
    }

    pub fn mean(self, i: usize) -> f64 {
        self.origin[i] + self.offset[i]
    }

    pub fn squares(self, i: usize) -> f64 {
        self.matrix[i * (self.origin.len() + 1)]
    }
}

/// The parameters are the mean and then the covariance.
pub struct MultivariateNormal {
    size: usize,
    prior: NormalInverseWishart,
}

impl NormalInverseWishart {
    /// The limit det(cov)^(−(size + 1)/2).
    fn vague(size: usize) -> Self {
        Self { mean: vec![0.0; size], count: 0.0, df: -1.0, scale: vec![0.0; size * size] }
    }

    pub fn update(&self, summary: &[f64]) -> Self {
        let (size, own) = (self.mean.len(), Scatter::read(summary, self.mean.len()));
        let (n, count, mean) = (own.n, self.count + own.n, |i: usize| own.mean(i));
        let gap = |i: usize| (self.count * n / count).sqrt() * (mean(i) - self.mean[i]);
        let scale = self.scale.iter().zip(own.matrix).enumerate();
        Self {
            mean: (0..size)
                .map(|i| self.count / count * self.mean[i] + n / count * mean(i))
                .collect(),
            count,
            df: self.df + n,
            scale: scale
                .map(|(at, (prior, scatter))| prior + scatter + gap(at / size) * gap(at % size))
                .collect(),
        }
    }

    /// The degrees of freedom of any one component.
    fn marginal_df(&self) -> f64 {
        self.df - self.mean.len() as f64 + 1.0
    }

    fn predictive(&self) -> Option<Elliptical> {
        let df = Some(self.marginal_df()).filter(|&df| df > 0.0)?;
        let factor =
            cholesky(&self.scale, self.mean.len())? * ((1.0 + 1.0 / self.count) / df).sqrt();
        Some(Elliptical { centre: self.mean.clone(), factor, df: Some(df) })
    }
}

impl MultivariateNormal {
    pub fn new(size: usize, prior: Option<NormalInverseWishart>) -> Result<Self> {
        if !(1..=MAX_COMPONENTS).contains(&size) {
            return Err(Error::invalid(format!(
                "x has {size} components along its last axis, and must have 1 to {MAX_COMPONENTS}"
            )));
        }
        let prior = prior.unwrap_or_else(|| NormalInverseWishart::vague(size));
        if prior.mean.len() != size || prior.scale.len() != size * size {
            return Err(Error::invalid(format!(
                "x has {size} components, and the prior {}",
                prior.mean.len()
            )));
        }
        Ok(Self { size, prior })
    }

    fn normal(&self, params: &[f64]) -> Option<Elliptical> {
        let (mean, cov) = params.split_at(self.size);
        Some(Elliptical { centre: mean.to_vec(), factor: cholesky(cov, self.size)?, df: None })
    }

    fn estimate(&self, summary: &[f64], method: Method, params: &mut [f64]) -> Status {
        let updated = match method {
            Method::Mle => NormalInverseWishart::vague(self.size).update(summary),
            _ => self.prior.update(summary),
        };
        let (count, size) = (updated.count, self.size as f64);
        let divisor = match method {
            Method::Mpd => (updated.df - size - 1.0) / (1.0 + 1.0 / count),
            Method::Map => updated.df + size + 2.0,
            Method::Mle => count,
        };
        let (mean, cov) = params.split_at_mut(self.size);
        mean.copy_from_slice(&updated.mean);
        cov.iter_mut().zip(&updated.scale).for_each(|(cov, scale)| *cov = scale / divisor);
        let variances = || cov.iter().step_by(self.size + 1).copied();
        let full_rank = cholesky(cov, self.size).is_some_and(|factor| {
            variances()
                .enumerate()
                .all(|(i, variance)| factor[(i, i)].powi(2) > RANK_TOLERANCE * variance)
        });
        // A constant column has no offset, which tells it from one whose squares underflow.
        let constant = variances()
            .zip(Scatter::read(summary, self.size).offset)
            .any(|(v, &offset)| v == 0.0 && offset == 0.0);
        Status::Ok
            .unless(!(divisor > 0.0 && count > 0.0), Status::TooFew)
            .unless(constant, Status::NoSpread)
            .unless(
                // Below that, products of the covariances would underflow.
                variances().any(|variance| !(1e-290..f64::INFINITY).contains(&variance)),
                Status::OutOfRange,
            )
            .unless(!full_rank, Status::Singular)
    }
}

impl Summarizer for MultivariateNormal {
    fn layout(&self) -> Layout {
        let params = self.size * (self.size + 1);
        Layout { components: self.size, ..Layout::new(Range::REAL, 1 + self.size + params, params) }
    }

    fn summarize(&self, block: &Block, summaries: &mut [f64]) {
        let (size, mut deviations) = (self.size, Vec::new());
        let summaries = summaries.chunks_mut(self.layout().summary);
        for ((summary, rows), n) in summaries.zip(block.groups()).zip(block.counts()) {
            let Some(heaviest) = block.heaviest(rows.clone()) else { continue };
            let values = |row: usize| &block.x[row * size..][..size];
            summary[0] = n;
            let (origin, rest) = summary[1..].split_at_mut(size);
            let (offset, scatter) = rest.split_at_mut(size);
            origin.copy_from_slice(values(heaviest));
            for row in rows.clone() {
                let (share, x) = (block.weight(row) / n, values(row));
                (0..size).for_each(|i| offset[i] += share * (x[i] - origin[i]));
            }
            for run in Elliptical::runs(size, rows.len()) {
                deviations.clear();
                for row in rows.start + run.start..rows.start + run.end {
                    let (root, x) = (block.weight(row).sqrt(), values(row));
                    deviations.extend((0..size).map(|i| root * ((x[i] - origin[i]) - offset[i])));
                }
                let columns = faer::MatRef::from_column_major_slice(&deviations, size, run.len());
                let scatter = view_mut(scatter, size).transpose_mut();
                let sum = if run.start == 0 { Accum::Replace } else { Accum::Add };
                matmul(scatter, sum, columns, columns.transpose(), 1.0, Par::Seq);
            }
        }
    }

    fn reweigh(&self, summary: &mut [f64], factor: f64) {
        summary[0] *= factor;
        summary[1 + 2 * self.size..].iter_mut().for_each(|scatter| *scatter *= factor);
    }

    fn merge(&self, summary: &mut [f64], other: &[f64]) {
        let (size, n, other_n) = (self.size, summary[0], other[0]);
        if n == 0.0 {
            summary.copy_from_slice(other);
        } else if other_n > 0.0 {
            let added = other_n / (n + other_n);
            let gap = |i: usize| (other[i] - summary[i]) + (other[size + i] - summary[size + i]);
            let gap: Vec<f64> = (1..=size).map(gap).collect();
            summary[0] += other_n;
            (0..size).for_each(|i| summary[1 + size + i] += added * gap[i]);
            for (at, (scatter, other)) in
                summary.iter_mut().zip(other).skip(1 + 2 * size).enumerate()
            {
                *scatter += other + n * added * (gap[at / size] * gap[at % size]);
            }
        }
    }
}

impl Family for MultivariateNormal {
    fn summarizer(&self) -> &dyn Summarizer {
        self
    }

    fn member(&self, params: &[f64], _size: f64) -> Option<Box<dyn Distribution>> {
        Some(Box::new(self.normal(params)?))
    }

    fn project(&self, _: &Job, draws: &Draws, params: &mut [f64]) -> Result<SamplingError> {
        Ok(self.match_draws(draws, params).ok_or(Status::Singular)?)
    }

    fn natural_form(&self) -> Option<&dyn NaturalForm> {
        Some(self)
    }

    fn learning(&self) -> Option<Learning<'_>> {
        Some(Learning::Multivariate(self.size))
    }
}

impl ClosedForm for MultivariateNormal {
    fn estimate_all(&self, table: &[f64], method: Method, rows: &mut [f64], out: &mut [Status]) {
        let layout = self.layout();
        let rows = table.chunks_exact(layout.summary).zip(rows.chunks_exact_mut(layout.params));
        for ((summary, params), status) in rows.zip(out) {
            *status = self.estimate(summary, method, params).unless_infinite(params);
        }
    }

    fn posterior(&self, summary: &[f64]) -> Option<Box<dyn Posterior>> {
        let updated =
            Some(self.prior.update(summary)).filter(|updated| updated.marginal_df() > 0.0)?;
        Some(Box::new(Factored { factor: cholesky(&updated.scale, self.size)?, updated }))
    }

    fn predictive(&self, summary: &[f64], _size: f64) -> Option<Box<dyn Distribution>> {
        Some(Box::new(self.prior.update(summary).predictive()?))
    }

    fn discrepancy(&self, summary: &[f64], params: &[f64]) -> Option<f64> {
        let (mut student, normal) =
            (self.prior.update(summary).predictive()?, self.normal(params)?);
        let mut shift = Mat::from_fn(self.size, 1, |i, _| student.centre[i] - normal.centre[i]);
        normal.whiten(shift.as_mut());
        normal.whiten(student.factor.as_mut());
        let half_log_det = (0..self.size).map(|i| student.factor[(i, i)].ln()).sum();
        let (trace, distance) = (student.factor.squared_norm_l2(), shift.squared_norm_l2());
        Some(student_discrepancy(0.5 * student.df?, self.size, half_log_det, trace, distance))
    }
}
