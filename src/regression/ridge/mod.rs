//! The linear model. Under every prior, its posterior is a mixture of ridge fits over one number:
//! λ in the precision (XᵀWX + λ·penalty)/σ². One change of basis makes all of them diagonal.

mod axes;
mod grid;
mod mixture;
mod pencil;
mod refinement;

pub use mixture::ConjugateMixture;
pub use refinement::correction;

use super::response::Normal;
use super::{
    Coefficients, Estimate, Fitted, Likelihood, Predictors, Prior, Reduced, Scaling, Settings,
    Training,
};
use crate::inference::sampling::{Algorithm, Report};
use crate::runtime::{Result, Status};

/// The response's total weight, and its mean and sd, or without an intercept 0 and its size.
#[derive(Clone, Copy, Default)]
pub struct Totals {
    pub count: f64,
    pub level: f64,
    pub sd: f64,
}

/// Buffers that one task reuses from group to group. The caller fills the first four members.
#[derive(Default)]
pub struct Ridge {
    /// XᵀWX and XᵀW(y − level), for standardised columns.
    pub products: Vec<f64>,
    pub moments: Vec<f64>,
    pub response: Totals,
    pub scaling: Scaling,
    penalty: Vec<f64>,
    metric: Vec<f64>,
    basis: Vec<f64>,
    /// The prior mean, and later the posterior's, less the level.
    centre: Vec<f64>,
    origin: Vec<f64>,
    /// Along each axis: the precisions of data and prior, and XᵀW times the residuals of the prior
    /// mean.
    data: Vec<f64>,
    prior: Vec<f64>,
    scores: Vec<f64>,
    /// At each node: the weight, λ, the mean of σ², and three spare values.
    nodes: [Vec<f64>; 6],
    /// Those of σ² at a node; infinite if the node fixes it.
    freedom: f64,
}

/// The mean variance of the predictive over the observed rows, and over rows that are held out.
#[derive(Clone, Copy)]
pub struct Variances {
    pub observed: f64,
    pub held_out: f64,
}

impl Variances {
    pub fn sd(self, predictors: Predictors) -> f64 {
        (if matches!(predictors, Predictors::Auto) { self.held_out } else { self.observed }).sqrt()
    }
}

pub fn fit(training: &Training) -> Result<Fitted> {
    let &Training { job, settings, ref design, ref scaling, .. } = training;
    let (size, count, (level, sd)) =
        (design.size, design.total_weight(), design.spread(design.y.iter().copied()));
    let centred: Vec<f64> = design.y.iter().map(|y| y - level).collect();
    let likelihood = Likelihood { job, response: &Normal, design, targets: &centred };
    let (mut products, mut moments, mut mean) =
        (vec![0.0; size * size], vec![0.0; size], vec![0.0; size]);
    likelihood.evaluate(&mean, &mut moments, &mut products)?;
    moments.iter_mut().for_each(|moment| *moment = -*moment);
    let (response, zeros) = (Totals { count, level, sd }, vec![0.0; design.rows()]);
    let mut ridge =
        Ridge { products, moments, response, scaling: scaling.clone(), ..Ridge::default() };
    let squares = |share: f64, point: &[f64]| {
        let targets = if share == 0.0 { &zeros } else { &centred };
        count * Likelihood { targets, ..likelihood }.mean_square(point)
    };
    let quick = ridge.solve(settings, &mut mean, squares);
    let variances = match quick {
        Some(variances) => variances?,
        None => {
            let reduced = Reduced::new(job, design, &centred, scaling)?;
            ridge.solve_stably(settings, &reduced, &mut mean, squares)?
        }
    };
    let (mixture, extra) = (ridge.mixture(), variances.held_out - variances.observed);
    let reason = "the linear model needs only a quadrature".into();
    Ok(Fitted {
        estimate: Estimate { coefficients: mean, dispersion: variances.sd(settings.predictors) },
        spread: training.spread(extra, |j| mixture.moments(mixture.basis.row(j), false).1),
        posterior: Coefficients::Exact(mixture),
        variation: None,
        narrowing: 1.0,
        ill_conditioned: quick.is_none(),
        report: Report { algorithm: Algorithm::Exact, reason, ..Report::default() },
    })
}

impl Ridge {
    /// Writes the standardised posterior mean, unless the products have lost too many digits.
    /// `squares(share, point)` sums (share·y − x·point)² over the rows themselves, for a share of 0
    /// or 1, since the products would cancel.
    pub fn solve(
        &mut self,
        settings: &Settings,
        mean: &mut [f64],
        mut squares: impl FnMut(f64, &[f64]) -> f64,
    ) -> Option<Result<Variances, Status>> {
        let (flat, refusal) = (matches!(settings.prior, Prior::Flat), self.refusal(settings));
        // A redundant column is the more telling cause.
        if refusal.is_some() && !(flat && self.response.count >= mean.len() as f64) {
            return refusal.map(Err);
        }
        self.set_prior(settings);
        let weakest = self.find_axes(flat, mean, |direction| squares(0.0, direction))?;
        if refusal.is_some() {
            return refusal.map(Err);
        }
        self.place_least_squares(mean);
        let (residual, Totals { count, sd, .. }) = (squares(1.0, mean), self.response);
        // The error of the normal equations would pass for a part of so small a residual.
        if residual < 1e-16 * count * sd * sd && weakest < 1e-2 {
            return None;
        }
        if residual <= self.rounding() && !matches!(settings.prior, Prior::Learned) {
            return Some(Err(Status::NoSpread));
        }
        Some(self.integrate(settings, residual, mean))
    }

    /// `solve` for nearly dependent columns. They magnify rounding so much that an exact fit cannot
    /// be told from a close one, so neither is refused.
    fn solve_stably(
        &mut self,
        settings: &Settings,
        reduced: &Reduced,
        mean: &mut [f64],
        squares: impl Fn(f64, &[f64]) -> f64,
    ) -> Result<Variances> {
        if matches!(settings.prior, Prior::Flat) {
            reduced.refuse_redundant()?;
        }
        self.refusal(settings).map_or(Ok(()), Err)?;
        self.find_axes_stably(settings, reduced)?;
        self.place_least_squares(mean);
        Ok(self.integrate(settings, squares(1.0, mean), mean)?)
    }

    /// The number of coefficients with a flat prior.
    fn unpenalized(&self, settings: &Settings) -> usize {
        match settings.prior {
            Prior::Learned => usize::from(settings.intercept),
            Prior::Flat => self.moments.len(),
            Prior::Normal(..) => 0,
        }
    }

    fn refusal(&self, settings: &Settings) -> Option<Status> {
        let Totals { count, sd, .. } = self.response;
        // Student's t has a variance only beyond two degrees of freedom.
        if !(count > self.unpenalized(settings) as f64 + 2.0) {
            return Some(Status::TooFew);
        }
        (!(sd > 0.0)).then_some(Status::NoSpread)
    }

    /// The sum of squares that the rounding of an exact fit may leave.
    fn rounding(&self) -> f64 {
        let Totals { count, level, sd } = self.response;
        1e-28 * count * (sd * sd + level * level)
    }

    fn place_least_squares(&self, point: &mut [f64]) {
        self.place(point, |j| if self.data[j] > 0.0 { self.scores[j] / self.data[j] } else { 0.0 });
    }

    /// The point that lies so far along each axis from the prior mean.
    fn place(&self, point: &mut [f64], along: impl Fn(usize) -> f64) {
        point.copy_from_slice(&self.centre);
        for (j, axis) in self.basis.chunks(point.len()).enumerate() {
            let distance = along(j);
            point.iter_mut().zip(axis).for_each(|(x, step)| *x += distance * step);
        }
    }
}
