//! Scores rows that a regression has not seen: new ones, or its own by fitting without them.

use faer::RowRef;

use super::folds::Folds;
use super::predictive::Predictive;
use super::{Estimate, Response, Row, Settings, fit};
use crate::family;
use crate::linear::{Data, short_dot};
use crate::pooling::check::{Scored, score_run};
use crate::runtime::{Error, Job, Result, chunks};

/// The multiplications that the refits may take together, which is a second or two.
const BUDGET: f64 = 1e9;
/// A fit without a tenth of many rows is nearly the fit to all.
const LEAST_FOLDS: usize = 10;

/// A plain model on raw columns, and the predictive that it came from, if that is known.
pub struct Model<'a> {
    pub response: &'a dyn Response,
    pub intercept: bool,
    /// With one row of coefficients for each class.
    pub estimate: &'a Estimate,
    pub predictive: Option<Predictive<'a>>,
}

impl Model<'_> {
    /// Scores these rows, each with a number of cases.
    pub fn score(&self, job: &Job, data: Data, rows: &[(usize, f64)]) -> Result<Vec<Scored>> {
        let one = |&(i, cases): &(usize, f64)| self.score_row(data, i, cases);
        let some = |places: std::ops::Range<usize>| Ok(rows[places].iter().map(one).collect());
        Ok(job.map::<_, Vec<Scored>>(chunks(0..rows.len(), 64), some)?.concat())
    }

    fn score_row(&self, data: Data, i: usize, cases: f64) -> Scored {
        let x: Vec<f64> =
            self.intercept.then_some(&1.0).into_iter().chain(data.row(i)).copied().collect();
        let Estimate { coefficients, dispersion } = self.estimate;
        let scores: Vec<f64> = coefficients.chunks(x.len()).map(|own| short_dot(own, &x)).collect();
        let (y, exposure) = data.case(i);
        let row = Row { scores: &scores, dispersion: *dispersion, exposure };
        let mut out = [Scored::new(0, cases, f64::NAN)];
        let Some(estimate) = self.response.mixture(&mut [(1.0, row)].into_iter()) else {
            return Scored { loss: self.response.log_loss(row, y), ..out[0] };
        };
        let full =
            self.predictive.as_ref().and_then(|own| own.at(RowRef::from_slice(&x), exposure));
        let rows = (&[family::Row::exact(y, cases)][..], &[y][..]);
        score_run(&*estimate, Some(full.as_deref().unwrap_or(&*estimate)), rows, &mut out);
        Scored { predictive: full.map_or([f64::NAN; 2], |_| out[0].predictive), ..out[0] }
    }
}

/// Scores each case under a fit without it. Where one fit for each case would take too long, a fit
/// leaves out several. Those of a fit that has no estimate stay unscored.
pub fn left_out(job: &Job, data: Data, settings: &Settings) -> Result<Vec<Scored>> {
    let (response, intercept) = (settings.response, settings.intercept);
    let (facts, size) = (response.facts(), data.columns + usize::from(intercept));
    // The linear model passes over its rows once, the rounds ten times, and draws a hundred.
    let passes = if facts.conjugate { 1.0 } else { facts.loss.map_or(100.0, |_| 10.0) };
    let all = (size * facts.contrasts().predictors()) as f64;
    // A few rows cost as much as 100, and a row's function values as much as 50 columns.
    let cost = passes * data.y.len().max(100) as f64 * all * (all + 50.0);
    let folds = Folds::new(data, settings, LEAST_FOLDS.max((BUDGET / cost) as usize));
    let settings = &Settings { tol: None, ..settings.clone() };
    let parts = job.map(0..folds.count, |fold| {
        let split = folds.split(fold);
        let unscored = || split.held.iter().map(|row| Scored::new(0, row.1, f64::NAN)).collect();
        if split.kept().used().next().is_none() {
            return Ok(unscored());
        }
        let fitted = match fit(job, split.kept(), settings) {
            Err(Error::Refused { .. } | Error::NoEstimate(_)) => return Ok(unscored()),
            fitted => fitted?,
        };
        let coefficients = facts.contrasts().by_class(size, &fitted.estimate.coefficients);
        let dispersion = fitted.variation.as_ref().map(|own| &own.dispersion);
        let predictive = Some(fitted.posterior.under(response).with(dispersion));
        let estimate = &Estimate { coefficients, ..fitted.estimate };
        Model { response, intercept, estimate, predictive }.score(job, data, &split.held)
    })?;
    Ok(parts.concat())
}
