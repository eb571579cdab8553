//! One fit: the posterior, and its projection onto plain coefficients.

use std::borrow::Cow;

use faer::Mat;

use super::dispersion::Evidence;
use super::response::Noise;
use super::tuning::Variation;
use super::{
    Basis, Coefficients, Conditioning, ConjugateMixture, Likelihood, Predictors, Prior, Reduced,
    Residuals, Response, Scaling, Settings, Training, glm, ridge,
};
use crate::inference::sampling::{Approximation, Report, pareto_shape};
use crate::linear::{Data, Design};
use crate::project::HEAVY_TAIL;
use crate::runtime::{Error, Job, Result, Status, settle};

/// The random stream of the future rows, which no chain or check uses.
const STREAM: usize = usize::MAX - 2;

/// Where classes are all but separated, the posterior expects new rows all over the gap between
/// them, and real ones mostly keep to their clusters. So the plain model learns from a posterior
/// whose spread has this factor. On six real data sets the best was from 0.25 to 1. On rows
/// simulated from the model itself, 0.7 cost 0.01 to 0.03 nats.
const NARROWING: f64 = 0.75;

/// Under a large dispersion the rows bound a mean only weakly from above, and a few draws would set
/// its average. So its log exceeds the mean score by at most this, as a log-normal's does while its
/// mean still comes from its bulk.
const LARGEST_LIFT: f64 = 1.0;

/// The plain model that is closest to a predictive.
#[derive(Clone, Debug)]
pub struct Estimate {
    pub coefficients: Vec<f64>,
    /// In the linear model, the sd. It is NaN if the plain model has none.
    pub dispersion: f64,
}

pub struct Fitted {
    pub estimate: Estimate,
    pub posterior: Coefficients,
    pub variation: Option<Variation>,
    /// The factor on the posterior's spread in the targets of a projection.
    pub narrowing: f64,
    /// The sd of the noise that `Predictors::Auto` adds to standardised rows.
    pub spread: f64,
    /// Whether the columns are too nearly dependent for their products.
    pub ill_conditioned: bool,
    pub report: Report,
}

pub fn fit(job: &Job, data: Data, settings: &Settings) -> Result<Fitted> {
    let training = Training::for_fit(job, data, settings)?;
    let mut fitted = training.fit()?;
    let coefficients = &mut fitted.estimate.coefficients;
    training.scaling.restore(coefficients);
    fitted.posterior.restore(&training.scaling);
    if let (Prior::Flat, Coefficients::Exact(exact)) = (&settings.prior, &mut fitted.posterior)
        && fitted.ill_conditioned
    {
        let step = ridge::correction(job, data, &exact.basis, coefficients)?;
        for point in [coefficients, &mut exact.origin] {
            point.iter_mut().zip(step.iter()).for_each(|(x, step)| *x += step);
        }
    }
    Ok(fitted)
}

impl Training<'_> {
    /// The fit in standardised coordinates.
    pub(super) fn fit(&self) -> Result<Fitted> {
        let facts = self.settings.response.facts();
        if facts.conjugate {
            return self.fit_linear();
        }
        // As in the linear model, the spread of amounts is told only by the rows that are left
        // over.
        let is_flat = matches!(self.settings.prior, Prior::Flat);
        let free = if is_flat { self.design.size } else { usize::from(self.design.intercept) };
        if facts.log_link && !facts.counts {
            if self.count <= free as f64 + 2.0 {
                return Err(Status::TooFew.into());
            } else if self.design.y.iter().all(|&y| y == self.design.y[0]) {
                return Err(Status::NoSpread.into());
            }
        }
        self.fit_generalized().map_err(|error| match error {
            // A far row's predictor is as uncertain as a separated one's, and as hard to solve for.
            Error::Refused { status: Status::Separated | Status::NoConvergence, .. } => {
                self.refuse_far_value(1e-2).err().unwrap_or(error)
            }
            _ => error,
        })
    }

    /// The coefficients are the posterior mean on any future rows, and only the sd depends on them.
    fn fit_linear(&self) -> Result<Fitted> {
        let mut fitted = ridge::fit(self)?;
        if !self.settings.predictors.are_near_observed() {
            // An average over so many rows is good to a percent or two.
            let rows = self.future_rows(0.0, 4000, STREAM)?;
            let variances =
                fitted.posterior.under(self.settings.response).means(self.job, &rows)?.1;
            fitted.estimate.dispersion = rows.average(&variances).sqrt();
        } else if let (Predictors::Auto, Prior::Learned, Coefficients::Exact(exact)) =
            (self.settings.predictors, &self.settings.prior, &fitted.posterior)
            && !self.settings.factors.is_empty()
        {
            // The rows of rare levels stand for those of new ones. Their leverages are far above
            // the mean, which is all that the engine allows for.
            let variance = self.mean_left_out_variance(exact)?;
            fitted.estimate.dispersion = fitted.estimate.dispersion.max(variance.sqrt());
        }
        Ok(fitted)
    }

    fn mean_left_out_variance(&self, posterior: &ConjugateMixture) -> Result<f64> {
        let design = &self.design;
        let block = |block: usize| {
            let along = &design.blocks[block] * &posterior.basis;
            let rows = along.row_iter().zip(&design.weights[design.span(block)]);
            rows.map(|(along, &weight)| weight * posterior.left_out_variance(along, weight))
                .sum::<f64>()
        };
        let tasks = design.tasks(design.size.pow(2) + posterior.nodes.len());
        let parts = self.job.map(tasks, |blocks| Ok(blocks.map(block).sum::<f64>()))?;
        Ok(parts.iter().sum::<f64>() / design.total_weight())
    }

    fn fit_generalized(&self) -> Result<Fitted> {
        let (job, &Settings { response, predictors, .. }) = (self.job, self.settings);
        let conditioning = Conditioning::of(job, &self.design)?;
        let (glm::Found { approximation, variation, is_separated, report }, mut spread) =
            glm::posterior(self, conditioning)?;
        let mut rows = self.future_rows(spread, self.enough(), STREAM)?;
        // Only the data keep a mean count finite, and away from the observed rows they may not.
        if let (true, Cow::Owned(away)) = (response.facts().log_link, &rows)
            && !self.mean_settles(&approximation, away)?
        {
            if !matches!(predictors, Predictors::Auto) {
                return Err(Status::HeavyTail.into());
            }
            (spread, rows) = (0.0, Cow::Borrowed(&self.design));
        }
        let (start, posterior) = (approximation.mean(), Coefficients::Approximate(approximation));
        let narrowing =
            if is_separated && matches!(predictors, Predictors::Auto) { NARROWING } else { 1.0 };
        let targets = &self.targets(&posterior, narrowing, &rows)?;
        let ill_conditioned = conditioning == Conditioning::Ill
            || (matches!(predictors, Predictors::Given(_)) && Conditioning::is_ill(job, &rows)?);
        let given = Variation::apply(variation.as_ref(), response);
        let response = given.as_deref().unwrap_or(response);
        let likelihood = Likelihood { job, response, design: &rows, targets };
        let coefficients = least_loss(likelihood, &self.scaling, ill_conditioned, start.clone())?;
        let estimate = Variation::estimate(variation.as_ref(), likelihood, &start, coefficients);
        Ok(Fitted { estimate, posterior, variation, narrowing, spread, ill_conditioned, report })
    }

    /// The mean responses from which a plain model learns.
    pub(super) fn targets(
        &self,
        posterior: &Coefficients,
        narrowing: f64,
        rows: &Design,
    ) -> Result<Vec<f64>> {
        let response = self.settings.response;
        let mut means = posterior.narrowed(narrowing).under(response).means(self.job, rows)?.0;
        if let (Coefficients::Approximate(own), Some(_)) =
            (posterior, response.facts().always_dispersed())
        {
            for (i, (mean, f)) in means.iter_mut().zip(rows.predictors(&own.mean())).enumerate() {
                *mean = mean.min((f + rows.offsets.get(i).unwrap_or(&0.0) + LARGEST_LIFT).exp());
            }
        }
        Ok(means)
    }

    /// Under a log link, whether the mean over these rows has a light enough tail in the posterior.
    fn mean_settles(&self, posterior: &Approximation, rows: &Design) -> Result<bool> {
        if let Approximation::Gaussian(gaussian) = posterior {
            // The mean of so narrow a log-normal comes from its bulk.
            let narrow = |z: Mat<f64>| z.row_iter().all(|row| row.squared_norm_l2() < 2.0);
            if rows.blocks.iter().all(|x| narrow(x * &gaussian.factor)) {
                return Ok(true);
            }
        }
        let means = |_: &[f64], f: &mut [f64]| self.settings.response.means(f);
        let totals = rows.totals(self.job, &posterior.draws(2000, 0), &rows.weights, means)?;
        // A tail that looks heavy does no harm while its largest draw has so small a share.
        let share = totals.iter().copied().fold(0.0, f64::max) / totals.iter().sum::<f64>();
        Ok(pareto_shape(&totals) < HEAVY_TAIL || share < 0.002)
    }
}

/// `is_ill` tells whether the columns are too nearly dependent for their products.
pub fn least_loss(
    whole: Likelihood,
    scaling: &Scaling,
    is_ill: bool,
    start: Vec<f64>,
) -> Result<Vec<f64>> {
    // Rounding can keep Newton's method moving along a direction that redundant columns leave free.
    if !is_ill && let Ok(found) = settle(whole.project(start.clone()))? {
        return Ok(found);
    }
    let Likelihood { job, design, .. } = whole;
    let (reduced, all) = (Reduced::new(job, design, &design.y, scaling)?, 0..design.size);
    Basis::span(&reduced, &all.collect::<Vec<_>>())?.project(whole, start)
}

/// The plain model that is closest to these soft targets, which stand class after class. In the
/// linear model, `variance` is the mean variance of the response around them. Any other
/// dispersion is fitted to `data.y`, which then holds a draw for each row.
pub fn project(
    job: &Job,
    data: Data,
    targets: &[f64],
    variance: f64,
    response: &dyn Response,
    intercept: bool,
) -> Result<Estimate> {
    let mut design = Design::in_order(job, data, intercept)?;
    let scaling = Scaling::standardize(job, &mut design)?;
    let likelihood = Likelihood { job, response, design: &design, targets };
    let ill = Conditioning::is_ill(job, &design)?;
    let coefficients = least_loss(likelihood, &scaling, ill, likelihood.start())?;
    let mut estimate = match response.facts().always_dispersed() {
        None => likelihood.estimate(coefficients, variance),
        Some(dispersed) => {
            // The coefficients hardly depend on the dispersion, so one turn of each is enough.
            let mut means = design.predictors(&coefficients);
            response.means(&mut means);
            let (y, weights) = (design.y.clone(), design.weights.clone());
            let rows = Residuals { leverages: vec![0.0; y.len()], y, means, weights };
            let dispersion = Evidence::new(dispersed, &rows, Noise::START.dispersion)?.mode();
            let response = &*dispersed.given(Noise { dispersion, ..Noise::START });
            let coefficients =
                least_loss(Likelihood { response, ..likelihood }, &scaling, ill, coefficients)?;
            Estimate { coefficients, dispersion }
        }
    };
    scaling.restore(&mut estimate.coefficients);
    Ok(estimate)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::inference::sampling::Algorithm;
    use crate::regression::response::{Binary, Normal, Poisson};

    fn flat(response: &dyn Response, x: &[f64], y: &[f64], tol: Option<f64>) -> Result<Fitted> {
        let data = Data { x, columns: x.len() / y.len(), y, ..Data::default() };
        let (prior, predictors) = (Prior::Flat, Predictors::Observed);
        let settings =
            Settings { response, intercept: true, prior, predictors, tol, seed: 0, factors: &[] };
        fit(&Job::default(), data, &settings)
    }

    #[test]
    fn a_flat_linear_model_has_least_squares_and_the_variance_of_students_t() {
        // The residuals of y = 1 + 2x are orthogonal to both columns, and their squares sum to 4.
        let x = [0.0, 1.0, 2.0, 3.0, 4.0, 5.0];
        let Estimate { coefficients, dispersion } =
            flat(&Normal, &x, &[2.0, 2.0, 5.0, 7.0, 8.0, 12.0], None).unwrap().estimate;
        assert!((coefficients[0] - 1.0).abs() < 1e-12 && (coefficients[1] - 2.0).abs() < 1e-12);
        assert!((dispersion.powi(2) - 4.0 / (4.0 - 2.0) * (1.0 + 2.0 / 6.0)).abs() < 1e-12);
    }

    /// Under a flat prior on its logarithm or log odds, the posterior mean is the sample's.
    #[test]
    fn every_engine_finds_the_conjugate_mean() {
        let (counts, classes) = ([0.0, 1.0, 0.0, 2.0], [0.0, 1.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0]);
        for (tol, engine) in [(None, Algorithm::Rounds), (Some(1e-4), Algorithm::Nuts)] {
            for (response, y) in
                [(&Poisson::STRICT as &dyn Response, &counts[..]), (&Binary, &classes)]
            {
                let Fitted { estimate: Estimate { mut coefficients, .. }, report, .. } =
                    flat(response, &[], y, tol).unwrap();
                response.means(&mut coefficients);
                let mean = y.iter().sum::<f64>() / y.len() as f64;
                assert!((coefficients[0] / mean - 1.0).abs() < 0.05, "{coefficients:?}");
                assert_eq!(report.algorithm, engine);
            }
        }
    }

    #[test]
    fn a_refusal_names_its_cause_and_column() {
        let refusal = |fitted: Result<Fitted>| match fitted {
            Err(Error::Refused { status, column }) => Some((status, column)),
            _ => None,
        };
        let (x, y) = ([0.0, 1.0, 2.0, 3.0, 4.0, 5.0], [0.0, 0.0, 0.0, 1.0, 1.0, 1.0]);
        assert_eq!(refusal(flat(&Binary, &x, &y, None)), Some((Status::Separated, None)));
        let twice = x.map(|x| [x, 2.0 * x]).concat();
        assert_eq!(refusal(flat(&Normal, &twice, &y, None)), Some((Status::Singular, Some(2))));
    }
}
