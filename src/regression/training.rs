//! The rows of a fit, and from them the future rows on which it will be asked to predict.

use std::borrow::Cow;

use faer::{Mat, Side};
use rand_distr::StandardNormal;

use super::scales::Scales;
use super::shrinkage::Hyperprior;
use super::tuning::{Adjustable, MODE_STEP, tune};
use super::{Likelihood, Prior, Response, Scaling, Settings};
use crate::distribution::{Categorical, Univariate};
use crate::linear::{Data, Design, MAX_SIZE};
use crate::numeric::matrix::columns;
use crate::runtime::{Error, Job, Result, Status, Stream, fill, stream};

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

impl Predictors<'_> {
    /// Whether the linear model's mean variance over these rows has a closed form.
    pub fn are_near_observed(self) -> bool {
        matches!(self, Self::Auto | Self::Observed)
    }
}

/// The standardised training rows, with the settings of their fit.
pub struct Training<'a> {
    pub job: &'a Job<'a>,
    pub settings: &'a Settings<'a>,
    pub design: Design,
    /// The number of cases, which differs from the total weight where that holds exposures.
    pub count: f64,
    /// Those that the weights hold, if any do.
    pub exposures: Vec<f64>,
    pub scaling: Scaling,
    /// The columns that may be spread.
    pub continuous: Vec<usize>,
}

/// Returns the exposures of these rows of the design, if its weights are to hold any. For a
/// response whose loss is not linear in them, they become offsets.
pub fn hold_exposures(
    data: Data,
    rows: &[usize],
    response: &dyn Response,
    design: &mut Design,
) -> Vec<f64> {
    if rows.iter().all(|&i| data.exposure(i) == 1.0) {
        return Vec::new();
    }
    let mut exposures: Vec<f64> = rows.iter().map(|&i| data.exposure(i)).collect();
    if response.facts().always_dispersed().is_some() {
        design.offset_by(&std::mem::take(&mut exposures));
    }
    exposures
}

impl<'a> Training<'a> {
    pub fn new(job: &'a Job, data: Data, settings: &'a Settings) -> Result<Self> {
        let (rows, weights) = data.distinct();
        let mut design = Design::of_rows(job, data, settings.intercept, &rows, weights)?;
        let exposures = hold_exposures(data, &rows, settings.response, &mut design);
        let most = MAX_LEVELS.min(design.rows() / 2);
        let is_continuous = |&j: &usize| {
            let mut levels = Vec::new();
            design.column(j).any(|x| {
                let is_new = !levels.contains(&x);
                levels.extend(is_new.then_some(x));
                let is_whole = || levels.iter().all(|x| x.fract() == 0.0);
                is_new && levels.len() > 2 && (levels.len() > most || !is_whole())
            })
        };
        let continuous = (0..design.size).filter(is_continuous).collect();
        let scaling = Scaling::standardize(job, &mut design)?;
        let count = data.used().map(|i| data.count(i)).sum();
        Ok(Self { job, settings, design, count, exposures, scaling, continuous })
    }

    /// The rows as they are fitted. Under the default prior, the columns of each categorical one
    /// get a unit in which their coefficients have the same scale as all others.
    pub fn for_fit(job: &'a Job, data: Data, settings: &'a Settings) -> Result<Self> {
        let mut own = Self::new(job, data, settings)?;
        let (response, facts) = (settings.response, settings.response.facts());
        if facts.contrasts().predictors() * own.design.size > MAX_SIZE {
            return Err(Error::invalid(format!(
                "a model may have at most {MAX_SIZE} coefficients over all classes"
            )));
        } else if settings.factors.is_empty() || !matches!(settings.prior, Prior::Learned) {
            return Ok(own);
        }
        // Levels are alike in their effects, however many rows each has.
        let (first, mut ratios) = (usize::from(settings.intercept), vec![1.0; own.design.size]);
        for j in settings.factors.iter().cloned().flatten() {
            ratios[first + j] = own.scaling.units[first + j].recip();
        }
        own.scaling.stretch(job, &mut own.design, ratios)?;
        let targets = &facts.contrasts().targets(&own.design.y);
        let likelihood = Likelihood { job, response, design: &own.design, targets };
        let hyperprior = Hyperprior::new(settings.terms(data.columns), facts.noise);
        let mut scales = Scales::new(likelihood, settings.factors, hyperprior);
        if scales.logs.len() == 1 {
            return Ok(own);
        } else if facts.conjugate {
            scales.climb(likelihood, &likelihood.start(), 1.0)?;
        } else {
            let prior = scales.prior();
            let mode = likelihood.laplace(&prior, &prior.mean, MODE_STEP)?;
            tune(likelihood, &own.exposures, &mut scales, &mode)?;
        }
        let ratio = |scale: usize| (0.5 * (scales.logs[scale] - scales.logs[0])).exp();
        let ratios = scales.owners.iter().map(|owner| owner.map_or(1.0, ratio)).collect();
        own.scaling.stretch(job, &mut own.design, ratios).map(|()| own)
    }

    /// Names a continuous column with a value so far out that its others lie within this many sds.
    pub fn refuse_far_value(&self, resolution: f64) -> Result<()> {
        let column = self.continuous.iter().copied().find(|&j| {
            let mut values = self.design.column(j);
            let near = |a: Option<f64>, x: f64| a.is_some_and(|a| (a - x).abs() < resolution);
            let first = values.next();
            let second = values.find(|&x| !near(first, x));
            values.all(|x| near(first, x) || near(second, x))
        });
        column.map_or(Ok(()), |_| Err(Error::Refused { status: Status::FarValue, column }))
    }

    /// The sd of the noise that adds `extra` to the predictors' posterior variances. `variance`
    /// gives that of a column's coefficients.
    pub fn spread(&self, extra: f64, variance: impl Fn(usize) -> f64) -> f64 {
        let per_unit: f64 = self.continuous.iter().map(|&j| variance(j)).sum();
        if per_unit > 0.0 { (extra / per_unit).clamp(0.0, 1.0).sqrt() } else { 0.0 }
    }

    /// How many rows a projection needs. Soft targets nearly lie in the family, so few will do: 100
    /// a coefficient at the default `tol`, and up to ten times as many for a smaller one.
    pub fn enough(&self) -> usize {
        let size = self.design.size;
        let at = |tol: f64| (100 * size).max(1000) as f64 * (1e-4 / tol).clamp(1.0, 10.0);
        self.settings.tol.map_or(30 * size, |tol| at(tol).min(20_000.0) as usize)
    }

    /// Weighted, standardised rows that stand for the future: about `least`, or one for each row.
    /// `task` names their random stream.
    pub fn future_rows(&self, spread: f64, least: usize, task: usize) -> Result<Cow<'_, Design>> {
        let (design, predictors) = (&self.design, self.settings.predictors);
        let slight = spread == 0.0 || (spread < LEAST_SPREAD && design.rows() > 20 * design.size);
        let columns = design.size - usize::from(design.intercept);
        // From rows of this width, whose last values are the columns.
        let gather = |x: &[f64], width: usize, weights: Vec<f64>| {
            let (y, row) =
                (vec![0.0; weights.len()], |i| &x[(i + 1) * width - columns..][..columns]);
            Design::gather(self.job, columns, design.intercept, y, weights, row)
        };
        match predictors {
            Predictors::Given(x) => {
                let mut rows =
                    gather(x, columns, vec![1.0; x.len().checked_div(columns).unwrap_or(1)])?;
                if !design.offsets.is_empty() {
                    rows.offsets = vec![design.mean_exposure().ln(); rows.rows()];
                }
                self.scaling.apply(self.job, &mut rows).map(|()| Cow::Owned(rows))
            }
            Predictors::Auto if slight => Ok(Cow::Borrowed(design)),
            _ if !self.scatters() => Ok(Cow::Borrowed(design)),
            _ => {
                let copies = least.div_ceil(design.rows()).next_multiple_of(2);
                let parents: Vec<usize> = (0..design.rows() * copies).map(|i| i / copies).collect();
                let rng = &mut stream(self.settings.seed, task);
                let weights = parents.iter().map(|&i| design.weights[i]).collect();
                let rows =
                    gather(&self.scatter(spread, &parents, true, rng)?, design.size, weights)?;
                let offsets =
                    parents.iter().filter_map(|&i| design.offsets.get(i)).copied().collect();
                Ok(Cow::Owned(Design { offsets, ..rows }))
            }
        }
    }

    /// Independent raw future rows. `data` is what this was made from, and gives the unspread
    /// values.
    pub fn draw(&self, data: Data, spread: f64, count: usize) -> Result<Vec<f64>> {
        let (design, rng) = (&self.design, &mut stream(self.settings.seed, 0));
        let (total, mut picks) = (design.total_weight(), vec![0.0; count]);
        let shares = design.weights.iter().map(|weight| weight / total).collect();
        Categorical::new(shares).sample(rng, &mut picks);
        let parents: Vec<usize> = picks.iter().map(|&pick| pick as usize).collect();
        let (originals, Scaling { centres, units }) = (data.distinct().0, &self.scaling);
        let mut raw: Vec<_> =
            parents.iter().flat_map(|&i| data.row(originals[i])).copied().collect();
        if self.scatters() {
            let (standard, first) =
                (self.scatter(spread, &parents, false, rng)?, design.size - data.columns);
            for (raw, z) in raw.chunks_mut(data.columns).zip(standard.chunks(design.size)) {
                self.continuous.iter().for_each(|&j| raw[j - first] = centres[j] + units[j] * z[j]);
            }
        }
        Ok(raw)
    }

    fn scatters(&self) -> bool {
        !matches!(self.settings.predictors, Predictors::Observed) && !self.continuous.is_empty()
    }

    /// The parents' rows, one after the other, with noise on the continuous columns.
    fn scatter(
        &self,
        spread: f64,
        parents: &[usize],
        antithetic: bool,
        rng: &mut Stream,
    ) -> Result<Vec<f64>> {
        let (design, width, count) =
            (&self.design, self.continuous.len(), self.design.total_weight());
        let mut noise =
            vec![0.0; width * if antithetic { parents.len() / 2 } else { parents.len() }];
        fill(rng, StandardNormal, &mut noise);
        // Silverman's rule of thumb for a normal kernel.
        let bandwidth = (4.0 / ((width + 2) as f64 * count)).powf(1.0 / (width + 4) as f64);
        let (kept, scale) = match self.settings.predictors {
            Predictors::Gaussian => (0.0, 1.0),
            Predictors::Smoothed => (1.0 / bandwidth.hypot(1.0), bandwidth / bandwidth.hypot(1.0)),
            _ => (1.0, spread),
        };
        // Without an intercept the columns are not centred.
        let mut means = vec![0.0; width];
        if kept < 1.0 {
            let mean = |&j: &usize| design.average(&design.column(j).collect::<Vec<_>>());
            means = self.continuous.iter().map(mean).collect();
            // The correlations are shrunk, so that the noise reaches every direction.
            let (products, trust) = (design.products(self.job, 1)?, count / (count + width as f64));
            let covariance = Mat::from_fn(width, width, |i, j| {
                let sample = products[(self.continuous[i], self.continuous[j])] / count
                    - means[i] * means[j];
                if i == j { sample.max(1e-12) } else { trust * sample }
            });
            let singular = |_| Error::NoEstimate("the predictors have no covariance".into());
            let shaped =
                covariance.llt(Side::Lower).map_err(singular)?.L() * columns(&noise, width);
            noise = shaped.col_iter().flat_map(|column| column.iter().copied()).collect();
        }
        let mut rows = Vec::with_capacity(parents.len() * design.size);
        for (i, &parent) in parents.iter().enumerate() {
            rows.extend(design.row(parent).iter());
            let row = &mut rows[i * design.size..];
            let (which, scale) =
                if antithetic { (i / 2, [scale, -scale][i % 2]) } else { (i, scale) };
            for ((&j, z), mean) in self.continuous.iter().zip(&noise[which * width..]).zip(&means) {
                row[j] = mean + kept * (row[j] - mean) + scale * z;
            }
        }
        Ok(rows)
    }
}
