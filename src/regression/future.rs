//! The rows on which a model will be asked to predict.

use std::borrow::Cow;

use faer::{Mat, MatRef, Side};
use rand_distr::StandardNormal;

use super::{Failure, Scaling, Settings};
use crate::distribution::{Categorical, Univariate};
use crate::linear::{Data, Design};
use crate::runtime::{Error, Job, Result, Stream, fill};

/// A column is discrete if it has two values, or up to this many whole ones that each come
/// twice on average.
const MAX_LEVELS: usize = 10;
/// Less noise than this changes nothing that matters.
const LEAST_SPREAD: f64 = 0.1;

#[derive(Clone, Copy, Debug)]
pub enum Predictors<'a> {
    /// Observed rows, with enough noise to be as hard to predict as a held-out row.
    Auto,
    Observed,
    Gaussian,
    /// A kernel density estimate that keeps the rows' mean and variance.
    Smoothed,
    /// Raw rows, one after the other.
    Given(&'a [f64]),
}

/// The standardised training rows.
pub struct Future {
    pub design: Design,
    pub scaling: Scaling,
    /// The columns that may be spread.
    pub continuous: Vec<usize>,
}

impl Future {
    pub fn new(job: &Job, data: Data, intercept: bool) -> Result<Self> {
        let mut design = Design::new(job, data, intercept)?;
        let is_continuous = |&j: &usize| {
            let mut levels = Vec::new();
            for x in design.column(j) {
                if !levels.contains(&x) {
                    levels.push(x);
                    let whole = || levels.iter().all(|x| x.fract() == 0.0);
                    if levels.len() > MAX_LEVELS.min(design.rows() / 2).max(2)
                        || (levels.len() > 2 && !whole())
                    {
                        return true;
                    }
                }
            }
            false
        };
        let continuous = (0..design.size).filter(is_continuous).collect();
        let scaling = Scaling::standardize(job, &mut design)?;
        Ok(Self { design, scaling, continuous })
    }

    /// A continuous column with a value so far out that all its others lie within this many sds.
    pub fn far_value(&self, resolution: f64) -> Option<Failure> {
        let far = self.continuous.iter().copied().find(|&j| {
            let mut values = self.design.column(j);
            let near = |a: Option<f64>, x: f64| a.is_some_and(|a| (a - x).abs() < resolution);
            let first = values.next();
            let second = values.find(|&x| !near(first, x));
            values.all(|x| near(first, x) || near(second, x))
        });
        far.map(Failure::FarValue)
    }

    /// The noise that adds `extra` to the predictors' posterior variances.
    pub fn spread_for(&self, covariance: &Mat<f64>, extra: f64) -> f64 {
        let per_unit: f64 = (0..covariance.nrows())
            .step_by(self.design.size)
            .flat_map(|at| self.continuous.iter().map(move |j| covariance[(at + j, at + j)]))
            .sum();
        Self::spread(extra, per_unit)
    }

    /// The noise that adds `extra` variance, if noise of sd 1 adds `per_unit`.
    pub fn spread(extra: f64, per_unit: f64) -> f64 {
        if per_unit > 0.0 { (extra / per_unit).clamp(0.0, 1.0).sqrt() } else { 0.0 }
    }

    /// How many rows a projection needs. Soft targets nearly lie in the family, so few will do.
    pub fn enough(&self, settings: &Settings) -> usize {
        match settings.tol {
            Some(tol) => {
                ((100 * self.design.size).max(1000) as f64 * (1e-4 / tol).clamp(1.0, 10.0))
                    .min(20_000.0) as usize
            }
            None => 30 * self.design.size,
        }
    }

    /// Weighted, standardised rows that stand for the future: about `least`, or one for each row.
    pub fn rows(
        &self,
        job: &Job,
        predictors: Predictors,
        spread: f64,
        least: usize,
        rng: &mut Stream,
    ) -> Result<Cow<'_, Design>> {
        let design = &self.design;
        let unspread = self.continuous.is_empty()
            || match predictors {
                Predictors::Auto => {
                    spread == 0.0 || (spread < LEAST_SPREAD && design.rows() > 20 * design.size)
                }
                other => matches!(other, Predictors::Observed),
            };
        match predictors {
            Predictors::Given(x) => self.given(job, x).map(Cow::Owned),
            _ if unspread => Ok(Cow::Borrowed(design)),
            _ => {
                let copies = least.div_ceil(design.rows()).next_multiple_of(2);
                let parents: Vec<usize> = (0..design.rows() * copies).map(|i| i / copies).collect();
                let x = self.scatter(job, predictors, spread, &parents, true, rng)?;
                let weights = parents.iter().map(|&i| design.weights[i]).collect();
                self.gather(job, &x, design.size, weights).map(Cow::Owned)
            }
        }
    }

    pub fn given(&self, job: &Job, x: &[f64]) -> Result<Design> {
        let columns = self.design.size - usize::from(self.design.intercept);
        let mut rows =
            self.gather(job, x, columns, vec![1.0; x.len().checked_div(columns).unwrap_or(1)])?;
        self.scaling.apply(job, &mut rows).map(|()| rows)
    }

    /// From rows of this width, whose last values are the columns.
    fn gather(&self, job: &Job, x: &[f64], width: usize, weights: Vec<f64>) -> Result<Design> {
        let (intercept, y) = (self.design.intercept, vec![0.0; weights.len()]);
        let columns = self.design.size - usize::from(intercept);
        Design::gather(job, columns, intercept, y, weights, |i| {
            &x[(i + 1) * width - columns..][..columns]
        })
    }

    /// Independent raw rows. `data` is what this was made from, and gives the unspread values.
    pub fn draw(
        &self,
        job: &Job,
        data: Data,
        predictors: Predictors,
        spread: f64,
        count: usize,
        rng: &mut Stream,
    ) -> Result<Vec<f64>> {
        let (total, mut picks) = (self.design.total_weight(), vec![0.0; count]);
        Categorical::new(self.design.weights.iter().map(|weight| weight / total).collect())
            .sample(rng, &mut picks);
        let (parents, originals) =
            (picks.iter().map(|&pick| pick as usize).collect::<Vec<_>>(), data.distinct().0);
        let mut raw: Vec<f64> =
            parents.iter().flat_map(|&i| data.row(originals[i])).copied().collect();
        if !matches!(predictors, Predictors::Observed) && !self.continuous.is_empty() {
            let (standard, size) =
                (self.scatter(job, predictors, spread, &parents, false, rng)?, self.design.size);
            for (raw, standard) in raw.chunks_mut(data.columns).zip(standard.chunks(size)) {
                for &j in &self.continuous {
                    raw[j + data.columns - size] =
                        self.scaling.centres[j] + self.scaling.units[j] * standard[j];
                }
            }
        }
        Ok(raw)
    }

    /// The parents' rows, one after the other, with noise on the continuous columns.
    fn scatter(
        &self,
        job: &Job,
        predictors: Predictors,
        spread: f64,
        parents: &[usize],
        mirrored: bool,
        rng: &mut Stream,
    ) -> Result<Vec<f64>> {
        let (design, width, count) =
            (&self.design, self.continuous.len(), self.design.total_weight());
        let mut noise = vec![0.0; width * if mirrored { parents.len() / 2 } else { parents.len() }];
        fill(rng, StandardNormal, &mut noise);
        let bandwidth = (4.0 / ((width + 2) as f64 * count)).powf(1.0 / (width + 4) as f64);
        let (kept, scale) = match predictors {
            Predictors::Gaussian => (0.0, 1.0),
            Predictors::Smoothed => (1.0 / bandwidth.hypot(1.0), bandwidth / bandwidth.hypot(1.0)),
            _ => (1.0, spread),
        };
        // Without an intercept the columns are not centred.
        let mut means = vec![0.0; width];
        if kept < 1.0 {
            means = self
                .continuous
                .iter()
                .map(|&j| design.average(&design.column(j).collect::<Vec<_>>()))
                .collect();
            // The correlations are shrunk, so that the noise reaches every direction.
            let (products, trust) = (design.products(job, 1)?, count / (count + width as f64));
            let covariance = Mat::from_fn(width, width, |i, j| {
                let sample = products[(self.continuous[i], self.continuous[j])] / count
                    - means[i] * means[j];
                if i == j { sample.max(1e-12) } else { trust * sample }
            });
            let root = covariance
                .llt(Side::Lower)
                .map_err(|_| Error::NoEstimate("the predictors have no covariance".into()))?;
            let shaped =
                root.L() * MatRef::from_column_major_slice(&noise, width, noise.len() / width);
            noise = shaped.col_iter().flat_map(|column| column.iter().copied()).collect();
        }
        let mut rows = Vec::with_capacity(parents.len() * design.size);
        for (i, &parent) in parents.iter().enumerate() {
            rows.extend(design.row(parent).iter());
            let (row, (which, scale)) = (
                &mut rows[i * design.size..],
                if mirrored { (i / 2, [scale, -scale][i % 2]) } else { (i, scale) },
            );
            for ((&j, z), mean) in self.continuous.iter().zip(&noise[which * width..]).zip(&means) {
                row[j] = mean + kept * (row[j] - mean) + scale * z;
            }
        }
        Ok(rows)
    }
}
