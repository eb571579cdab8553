use faer::linalg::matmul::matmul;
use faer::linalg::solvers::DenseSolveCore;
use faer::linalg::triangular_solve::solve_lower_triangular_in_place;
use faer::{Accum, Mat, Par, Side};
use rand::RngExt;
use rand_distr::StandardNormal;

use super::normal::student_discrepancy;
use super::{Block, Family, Layout, Method, Status};
use crate::distribution::{
    Distribution, Elliptical, LogGamma, Range, StudentT, Univariate, draw_gamma,
};
use crate::numeric::matrix::{cholesky, view, view_mut};
use crate::numeric::special::LN_SQRT_TAU;
use crate::posterior::Posterior;
use crate::project::NaturalForm;
use crate::runtime::{Error, Result, Stream, stream};

const MAX_COMPONENTS: usize = 2000;
/// A column is redundant if the earlier ones leave less than this share of its variance.
const RANK_TOLERANCE: f64 = 1e-12;
/// The off-diagonal covariances have no named marginal, and take their intervals from draws.
const INTERVAL_DRAWS: usize = 20_000;

/// The covariance is inverse Wishart, and the mean is normal with that covariance over `count`.
#[derive(Clone, Debug)]
pub struct NormalInverseWishart {
    pub mean: Vec<f64>,
    pub count: f64,
    pub df: f64,
    pub scale: Vec<f64>,
}

/// The summary is `n`, an origin, the mean's offset from it, and the scatter matrix. The
/// parameters are the mean and then the covariance.
pub struct MultivariateNormal {
    size: usize,
    prior: NormalInverseWishart,
}

impl NormalInverseWishart {
    /// The limit det(cov)^(−(size + 1)/2).
    fn vague(size: usize) -> Self {
        Self { mean: vec![0.0; size], count: 0.0, df: -1.0, scale: vec![0.0; size * size] }
    }

    fn update(&self, summary: &[f64]) -> Self {
        let (size, n) = (self.mean.len(), summary[0]);
        let (count, mean) = (self.count + n, |i: usize| summary[1 + i] + summary[1 + size + i]);
        let gap = |i: usize| (self.count * n / count).sqrt() * (mean(i) - self.mean[i]);
        let scale = self.scale.iter().zip(&summary[1 + 2 * size..]).enumerate();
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

    fn member(&self, params: &[f64]) -> Option<Elliptical> {
        let (mean, cov) = params.split_at(self.size);
        Some(Elliptical { centre: mean.to_vec(), factor: cholesky(cov, self.size)?, df: None })
    }
}

impl Family for MultivariateNormal {
    fn layout(&self) -> Layout {
        let params = self.size * (self.size + 1);
        Layout {
            components: self.size,
            ..Layout::scalar(Range::REAL, 1 + self.size + params, params)
        }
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
            deviations.clear();
            for row in rows.clone() {
                let (root, x) = (block.weight(row).sqrt(), values(row));
                deviations.extend((0..size).map(|i| root * ((x[i] - origin[i]) - offset[i])));
            }
            let columns = faer::MatRef::from_column_major_slice(&deviations, size, rows.len());
            let scatter = view_mut(scatter, size).transpose_mut();
            matmul(scatter, Accum::Replace, columns, columns.transpose(), 1.0, Par::Seq);
        }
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

    fn estimate(&self, summary: &[f64], method: Method, params: &mut [f64]) -> Status {
        let belief = match method {
            Method::Mle => NormalInverseWishart::vague(self.size).update(summary),
            _ => self.prior.update(summary),
        };
        let (count, size) = (belief.count, self.size as f64);
        let divisor = match method {
            Method::Mpd => (belief.df - size - 1.0) / (1.0 + 1.0 / count),
            Method::Map => belief.df + size + 2.0,
            Method::Mle => count,
        };
        let (mean, cov) = params.split_at_mut(self.size);
        mean.copy_from_slice(&belief.mean);
        cov.iter_mut().zip(&belief.scale).for_each(|(cov, scale)| *cov = scale / divisor);
        let variances = || cov.iter().step_by(self.size + 1).copied();
        let full_rank = cholesky(cov, self.size).is_some_and(|factor| {
            variances()
                .enumerate()
                .all(|(i, variance)| factor[(i, i)].powi(2) > RANK_TOLERANCE * variance)
        });
        // A constant column has no offset, which tells it from one whose squares underflow.
        let constant = variances()
            .zip(&summary[1 + self.size..])
            .any(|(v, &offset)| v == 0.0 && offset == 0.0);
        Status::Ok
            .unless(!(divisor > 0.0 && count > 0.0), Status::TooFew)
            .unless(constant, Status::NoSpread)
            .unless(
                variances().any(|variance| !(1e-290..f64::INFINITY).contains(&variance)),
                Status::OutOfRange,
            )
            .unless(!full_rank, Status::Singular)
    }

    fn distribution(&self, params: &[f64], _size: f64) -> Option<Box<dyn Distribution>> {
        Some(Box::new(self.member(params)?))
    }

    fn posterior(&self, summary: &[f64]) -> Option<Box<dyn Posterior>> {
        let belief =
            Some(self.prior.update(summary)).filter(|belief| belief.marginal_df() > 0.0)?;
        Some(Box::new(Factored { factor: cholesky(&belief.scale, self.size)?, belief }))
    }

    fn predictive(&self, summary: &[f64], _size: f64) -> Option<Box<dyn Distribution>> {
        Some(Box::new(self.prior.update(summary).predictive()?))
    }

    fn discrepancy(&self, summary: &[f64], params: &[f64]) -> Option<f64> {
        let (mut student, normal) =
            (self.prior.update(summary).predictive()?, self.member(params)?);
        let mut shift = Mat::from_fn(self.size, 1, |i, _| student.centre[i] - normal.centre[i]);
        normal.whiten(shift.as_mut());
        normal.whiten(student.factor.as_mut());
        let half_log_det = (0..self.size).map(|i| student.factor[(i, i)].ln()).sum();
        let (trace, distance) = (student.factor.squared_norm_l2(), shift.squared_norm_l2());
        Some(student_discrepancy(0.5 * student.df?, self.size, half_log_det, trace, distance))
    }

    fn natural_form(&self) -> Option<&dyn NaturalForm> {
        Some(self)
    }
}

/// A posterior with the Cholesky factor of its scale.
struct Factored {
    belief: NormalInverseWishart,
    factor: Mat<f64>,
}

impl Posterior for Factored {
    /// By Bartlett's decomposition: with A·Aᵀ standard Wishart, the covariance is RᵀR for R = A⁻¹Lᵀ.
    fn draw(&self, rng: &mut Stream, out: &mut [f64]) {
        let (belief, size) = (&self.belief, self.belief.mean.len());
        for params in out.chunks_mut(size * (size + 1)) {
            let bartlett = Mat::from_fn(size, size, |i, j| match i.cmp(&j) {
                std::cmp::Ordering::Less => 0.0,
                std::cmp::Ordering::Equal => {
                    (2.0 * draw_gamma(0.5 * (belief.df - i as f64), rng)).sqrt()
                }
                std::cmp::Ordering::Greater => rng.sample(StandardNormal),
            });
            let mut root = self.factor.transpose().to_owned();
            solve_lower_triangular_in_place(bartlett.as_ref(), root.as_mut(), Par::Seq);
            let (mean, cov) = params.split_at_mut(size);
            matmul(view_mut(cov, size), Accum::Replace, root.transpose(), &root, 1.0, Par::Seq);
            mean.copy_from_slice(&belief.mean);
            for direction in root.row_iter() {
                let length = rng.sample::<f64, _>(StandardNormal) / belief.count.sqrt();
                mean.iter_mut().zip(direction.iter()).for_each(|(mean, r)| *mean += length * r);
            }
        }
    }

    fn intervals(&self, tail: f64, out: &mut [f64]) {
        let (belief, size) = (&self.belief, self.belief.mean.len());
        let (df, scale) = (belief.marginal_df(), view(&belief.scale, size));
        let (means, covs) = out.as_chunks_mut::<2>().0.split_at_mut(size);
        let log_precision = LogGamma::new(0.5 * df, 0.0);
        let variance_ends = [1.0 - tail, tail].map(|p| (-log_precision.quantile(p)).exp() / df);
        // Any 2 × 2 block is inverse Wishart, and cov_ij is variance_i times a regression slope
        // that is normal given the residual variance. So one set of draws serves every pair.
        let mut rng = stream(0, 0);
        let mut chi_squared = |df: f64| 2.0 * draw_gamma(0.5 * df, &mut rng);
        let draws: Vec<[f64; 2]> =
            (0..INTERVAL_DRAWS).map(|_| [chi_squared(df), chi_squared(df + 1.0)]).collect();
        let draws: Vec<[f64; 2]> = draws
            .iter()
            .map(|[own, rest]| {
                [1.0 / own, rng.sample::<f64, _>(StandardNormal) / (own * rest.sqrt())]
            })
            .collect();
        for i in 0..size {
            StudentT::new(belief.mean[i], (scale[(i, i)] / (belief.count * df)).sqrt(), df)
                .intervals(tail, &mut means[i]);
            covs[i * size + i] = variance_ends.map(|end| end * scale[(i, i)]);
            for j in 0..i {
                let unit = scale[(i, i)].sqrt() * scale[(j, j)].sqrt();
                let residual = unit * (1.0 - (scale[(i, j)] / unit).powi(2)).sqrt();
                let mut values: Vec<f64> =
                    draws.iter().map(|[a, b]| a * scale[(i, j)] + b * residual).collect();
                let rank = |p: f64| (p * (INTERVAL_DRAWS - 1) as f64).round() as usize;
                covs[i * size + j] = [tail, 1.0 - tail]
                    .map(|p| *values.select_nth_unstable_by(rank(p), f64::total_cmp).1);
                covs[j * size + i] = covs[i * size + j];
            }
        }
    }
}

impl MultivariateNormal {
    /// The statistics as products of two components, where the index `size` stands for 1.
    fn products(&self) -> impl Iterator<Item = (usize, usize)> + Clone {
        let size = self.size;
        (0..size)
            .flat_map(move |i| (i..size).map(move |j| (i, j)))
            .chain((0..size).map(move |i| (i, size)))
    }

    /// The symmetric matrix, with one more row and column than components, that holds a value
    /// for each statistic.
    fn unpack(&self, values: &[f64], corner: f64) -> Mat<f64> {
        let mut matrix = Mat::full(self.size + 1, self.size + 1, corner);
        for ((i, j), &value) in self.products().zip(values) {
            (matrix[(i, j)], matrix[(j, i)]) = (value, value);
        }
        matrix
    }
}

/// The statistics are xᵢxⱼ for i ≤ j, and then x. With the precision Λ, θ holds Λᵢᵢ/2, Λᵢⱼ and −Λ·mean.
impl NaturalForm for MultivariateNormal {
    fn dimension(&self) -> usize {
        self.size * (self.size + 3) / 2
    }

    fn cumulants(&self, theta: &[f64], moments: &mut [f64], covariance: &mut [f64]) -> f64 {
        let (size, theta) = (self.size, self.unpack(theta, 0.0));
        let precision =
            Mat::from_fn(size, size, |i, j| theta[(i, j)] * if i == j { 2.0 } else { 1.0 });
        let Ok(factor) = precision.llt(Side::Lower) else { return f64::NAN };
        let (cov, linear) = (factor.inverse(), theta.col(size).subrows(0, size));
        let mean = -(&cov * linear);
        let m = |i: usize| if i < size { mean[i] } else { 1.0 };
        let c = |i: usize, j: usize| if i.max(j) < size { cov[(i, j)] } else { 0.0 };
        for (((i, j), moment), row) in
            self.products().zip(moments).zip(covariance.chunks_mut(self.dimension()))
        {
            *moment = c(i, j) + m(i) * m(j);
            for ((k, l), entry) in self.products().zip(row) {
                // Isserlis's theorem.
                let pairing =
                    |k, l| c(i, k) * c(j, l) + m(i) * m(k) * c(j, l) + m(j) * m(l) * c(i, k);
                *entry = pairing(k, l) + pairing(l, k);
            }
        }
        (0..size).map(|i| LN_SQRT_TAU - factor.L()[(i, i)].ln() - 0.5 * mean[i] * linear[i]).sum()
    }

    fn start(&self, moments: &[f64]) -> Option<Vec<f64>> {
        let second = self.unpack(moments, 1.0);
        second.llt(Side::Lower).ok()?;
        Some(
            self.products().map(|(i, j)| if i == j { 0.5 / second[(i, i)] } else { 0.0 }).collect(),
        )
    }
}
