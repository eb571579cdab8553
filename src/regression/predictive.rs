//! The full posterior predictive of a regression.

use std::borrow::Cow;
use std::f64::consts::TAU;

use faer::{Accum, ColRef, Mat, RowRef};

use super::{ConjugateMixture, Dispersion, Facts, Response, Row, Scaling};
use crate::distribution::{Distribution, Query};
use crate::inference::Posterior;
use crate::inference::sampling::Approximation::{self, Draws, Gaussian};
use crate::linear::loss::{Marginals, hermite};
use crate::linear::{Design, each_row, predict};
use crate::numeric::elementary::exp;
use crate::numeric::matrix::{columns, columns_mut, product};
use crate::runtime::{Error, Job, Result, chunks};

/// The draws that stand for a Gaussian where the means have no quadrature, in antithetic pairs.
const DRAWS: usize = 1000;
/// The draws whose predictors stay in the cache.
const CACHED: usize = 32;
/// The most draws in the mixture of one row's responses.
const COMPONENTS: usize = 500;

/// The fractional parts of its multiples spread evenly, whatever their number.
const GOLDEN: f64 = 0.618_033_988_749_895;

/// The posterior of the coefficients.
#[derive(Clone, Debug)]
pub enum Coefficients {
    Exact(ConjugateMixture),
    Approximate(Approximation),
}

use Coefficients::{Approximate, Exact};

impl Coefficients {
    /// Turns it from standardised into raw coefficients.
    pub(super) fn restore(&mut self, scaling: &Scaling) {
        let (origin, basis) = match self {
            Approximate(Draws(rows, _)) => return scaling.restore(rows),
            Approximate(Gaussian(gaussian)) => (&mut gaussian.mean, &mut gaussian.factor),
            Exact(exact) => (&mut exact.origin, &mut exact.basis),
        };
        scaling.restore(origin);
        (0..basis.ncols()).for_each(|j| scaling.restore(basis.col_as_slice_mut(j)));
    }

    /// With this factor on an approximation's spread around its mean.
    pub(super) fn narrowed(&self, factor: f64) -> Cow<'_, Self> {
        let (Approximate(own), true) = (self, factor != 1.0) else { return Cow::Borrowed(self) };
        let (mean, mut own) = (own.mean(), own.clone());
        match &mut own {
            Gaussian(gaussian) => gaussian.factor *= factor,
            Draws(rows, _) => {
                let pairs = rows.iter_mut().zip(mean.iter().cycle());
                pairs.for_each(|(x, mean)| *x = mean + factor * (*x - mean));
            }
        }
        Cow::Owned(Approximate(own))
    }

    /// With the number of coefficients, and the length of a draw, which any dispersion ends.
    pub fn posterior(&self) -> (&dyn Posterior, usize, usize) {
        match self {
            Exact(exact) => (exact, exact.origin.len(), exact.origin.len() + 1),
            Approximate(own) => (own, own.size(), own.size()),
        }
    }

    pub fn under<'a>(&'a self, response: &'a dyn Response) -> Predictive<'a> {
        Predictive(self, response, None)
    }
}

pub struct Predictive<'a>(&'a Coefficients, &'a dyn Response, Option<&'a Dispersion>);

impl<'a> Predictive<'a> {
    /// With the posterior of any dispersion, on which the means do not depend.
    pub fn with(self, dispersion: Option<&'a Dispersion>) -> Self {
        Self(self.0, self.1, dispersion)
    }

    /// Each row's means, class after class, and in a linear model its variance.
    pub fn means(&self, job: &Job, rows: &Design) -> Result<(Vec<f64>, Vec<f64>)> {
        let Facts { width, log_link, loss, .. } = self.1.facts();
        let cost = match self.0 {
            Approximate(own @ Gaussian(gaussian)) if !log_link && loss.is_none() => {
                let (half, means) = (own.draws(DRAWS / 2, 0), gaussian.mean.iter().cycle());
                let mirrored = half.iter().zip(means).map(|(x, mean)| 2.0 * mean - x);
                let points = half.iter().copied().chain(mirrored).collect();
                return Approximate(Draws(points, own.size())).under(self.1).means(job, rows);
            }
            Approximate(Gaussian(_)) => rows.size.pow(2) + 100,
            Approximate(Draws(points, _)) => 4 * points.len(),
            Exact(exact) => 4 * exact.nodes.len(),
        };
        let parts = job.map(rows.tasks(cost), |blocks| {
            let means = |x| job.check(0.0).map(|()| self.block_means(x));
            rows.blocks[blocks].iter().map(means).collect::<Result<Vec<_>>>()
        })?;
        let blocks = || parts.iter().flatten();
        let class = |k| blocks().flat_map(move |(all, _)| all.chunks(all.len() / width).nth(k));
        let mut means: Vec<f64> = (0..width).flat_map(class).flatten().copied().collect();
        means.iter_mut().zip(&rows.offsets).for_each(|(mean, offset)| *mean *= offset.exp());
        Ok((means, blocks().flat_map(|part| &part.1).copied().collect()))
    }

    fn block_means(&self, x: &Mat<f64>) -> (Vec<f64>, Vec<f64>) {
        let (response, facts @ Facts { width, log_link, loss, .. }) = (self.1, self.1.facts());
        let ((count, size), contrasts) = (x.shape(), facts.contrasts());
        let [mut means, mut spare] = [(); 2].map(|()| vec![0.0; count * width]);
        match self.0 {
            Exact(exact) => {
                let (levels, along) = (x * ColRef::from_slice(&exact.origin), x * &exact.basis);
                let moments = along.row_iter().map(|along| exact.moments(along, true));
                let rows = moments.zip(levels.iter());
                return rows.map(|((mean, variance), level)| (level + mean, variance)).unzip();
            }
            Approximate(Gaussian(gaussian)) => {
                let [y, mut mean, mut sd] = [(); 3].map(|()| spare.clone());
                predict(x, gaussian, &mut vec![0.0; count * size], &mut mean, &mut sd);
                if let Some(loss) = loss.filter(|_| !log_link) {
                    // Under the canonical link, the loss's slope at y = 0 is the mean.
                    loss.smooth(Marginals { y: &y, mean: &mean, sd: &sd }, &mut means, &mut spare);
                } else {
                    // The mean of a log-normal.
                    each_row!(&mut mean, &mut sd, |_, mean, sd| (exp(mean + 0.5 * sd * sd), sd));
                    means = mean;
                }
            }
            Approximate(Draws(points, length)) => {
                let share = *length as f64 / points.len() as f64;
                let mut space = vec![0.0; CACHED * contrasts.predictors() * count];
                for points in points.chunks(CACHED * length) {
                    let f = &mut space[..points.len() / size * count];
                    product(columns_mut(f, count), Accum::Replace, x, columns(points, size));
                    for f in f.chunks(count * contrasts.predictors()) {
                        contrasts.expand(f, &mut spare);
                        response.means(&mut spare);
                        means.iter_mut().zip(&spare).for_each(|(sum, mean)| *sum += share * mean);
                    }
                }
            }
        }
        (means, Vec::new())
    }

    /// The predictive at one row, if the responses have an order.
    pub(super) fn at(&self, x: RowRef<f64>, exposure: f64) -> Option<Box<dyn Distribution>> {
        let score = |point: &[f64]| x * ColRef::from_slice(point);
        // Each is a weight, up to a factor, a score and a dispersion.
        let nodes: Vec<(f64, [f64; 1], f64)> = match self.0 {
            _ if self.1.facts().width > 1 => return None,
            Exact(exact) => {
                let along = x * &exact.basis;
                return Some(exact.marginal(score(&exact.origin), along.as_ref(), true));
            }
            Approximate(Gaussian(gaussian)) => {
                let (mean, sd) = (score(&gaussian.mean), (x * &gaussian.factor).norm_l2());
                let dispersions =
                    self.2.map_or_else(|| vec![(f64::NAN, 1.0)], |own| own.nodes().collect());
                let nodes = |(dispersion, share): (f64, f64)| {
                    // The rule must resolve the narrowest part: a count tells its log mean to
                    // 1/√mean, or less well if it has a dispersion.
                    let (high, dispersed) =
                        (exposure * (mean + 2.0 * sd).exp(), self.1.facts().dispersed);
                    let information =
                        self.2.and(dispersed).map_or(high, |own| own.information(high, dispersion));
                    let rule = normal_rule(sd * information.sqrt().max(1.0)).into_iter();
                    rule.map(move |(z, weight)| (share * weight, [mean + sd * z], dispersion))
                };
                dispersions.into_iter().flat_map(nodes).collect()
            }
            Approximate(Draws(points, size)) => {
                let kept = points.chunks(*size).step_by((points.len() / size).div_ceil(COMPONENTS));
                let level = |k: usize| (GOLDEN * (k + 1) as f64).fract();
                let dispersion = |k| self.2.map_or(f64::NAN, |own| own.quantile(level(k)));
                kept.enumerate().map(|(k, point)| (1.0, [score(point)], dispersion(k))).collect()
            }
        };
        let total: f64 = nodes.iter().map(|node| node.0).sum();
        self.1.mixture(&mut nodes.iter().map(|&(weight, ref scores, dispersion)| {
            (weight / total, Row { scores, dispersion, exposure })
        }))
    }

    /// Answers the query about each row's `y`. The weights are the exposures.
    pub fn score(&self, job: &Job, rows: &Design, query: Query) -> Result<Vec<f64>> {
        let unordered = || Error::invalid("classes have only probabilities");
        let answer = |i: usize| {
            let mut out = [f64::NAN];
            if rows.row(i).is_all_finite() {
                let predictive = self.at(rows.row(i), rows.weights[i]).ok_or_else(unordered)?;
                predictive.score(query, &[rows.y[i]], &mut out);
            }
            Ok(out[0])
        };
        let answers = |some: std::ops::Range<usize>| some.map(answer).collect::<Result<Vec<_>>>();
        Ok(job.map(chunks(0..rows.rows(), 64), answers)?.concat())
    }
}

/// Points and weights for the standard normal, against a function that changes over
/// `1 / sharpness`: Gauss–Hermite, or else the midpoint rule out to six sds.
fn normal_rule(sharpness: f64) -> Vec<(f64, f64)> {
    let count = (12.0 * sharpness).clamp(24.0, 2000.0) as usize;
    let even = (0..count).map(|k| 12.0 * ((k as f64 + 0.5) / count as f64 - 0.5));
    let fine = even.map(|z| (z, (-0.5 * z * z).exp() * 12.0 / (count as f64 * TAU.sqrt())));
    if sharpness < 0.5 { hermite(1.0).to_vec() } else { fine.collect() }
}
