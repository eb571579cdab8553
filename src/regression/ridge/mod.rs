//! The linear model. Under every prior, its posterior is a mixture of ridge fits over one number:
//! λ in the precision (XᵀWX + λ·penalty)/σ². One change of basis makes all of them diagonal.

mod axes;
mod pencil;

use super::conditioning::Reduced;
use super::likelihood::Likelihood;
use super::scale::Hyperprior;
use super::{
    Blend, Coefficients, Estimate, Failure, Fitted, Future, Link, Outcome, Predictors, Prior,
    Scaling, Settings,
};
use crate::inference::sampling::Report;
use crate::linear::kernels::dot;
use crate::linear::loss::each_row;
use crate::numeric::elementary::{exp, ln};
use crate::numeric::matrix::view;
use crate::runtime::Job;

/// The most nodes of one grid.
const MAX_NODES: f64 = 1e5;

/// Buffers that one task reuses from group to group. The caller fills the first four members.
#[derive(Default)]
pub struct Ridge {
    /// XᵀWX and XᵀW(y − level), for standardised columns.
    pub products: Vec<f64>,
    pub moments: Vec<f64>,
    /// The response's total weight, and its mean and sd, or without an intercept 0 and its size.
    pub response: (f64, f64, f64),
    pub scaling: Scaling,
    penalty: Vec<f64>,
    metric: Vec<f64>,
    basis: Vec<f64>,
    /// The prior mean, and later the posterior's, less the level.
    centre: Vec<f64>,
    origin: Vec<f64>,
    /// Along each axis: the precisions of data and prior, and the data's pull from the prior mean.
    data: Vec<f64>,
    prior: Vec<f64>,
    pulls: Vec<f64>,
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

pub fn fit(job: &Job, future: &Future, settings: &Settings) -> Outcome<Fitted> {
    let (design, size) = (&future.design, future.design.size);
    let (level, sd) = design.spread(design.y.iter().copied());
    let centred: Vec<f64> = design.y.iter().map(|y| y - level).collect();
    let likelihood = Likelihood { job, link: Link::Identity, design, targets: &centred };
    let mut ridge = Ridge {
        response: (design.total_weight(), level, sd),
        scaling: future.scaling.clone(),
        ..Ridge::default()
    };
    (ridge.products, ridge.moments) = (vec![0.0; size * size], vec![0.0; size]);
    likelihood.evaluate(&vec![0.0; size], &mut ridge.moments, &mut ridge.products)?;
    ridge.moments.iter_mut().for_each(|moment| *moment = -*moment);
    let mut coefficients = vec![0.0; size];
    let zeros = vec![0.0; design.rows()];
    let squares = |share: f64, point: &[f64]| {
        let targets = if share == 0.0 { &zeros } else { &centred };
        design.total_weight() * Likelihood { targets, ..likelihood }.mean_square(point)
    };
    let quick = ridge.solve(settings, &mut coefficients, squares);
    let variances = match quick {
        Some(variances) => variances,
        None => {
            let reduced = Reduced::new(job, design, &centred, &future.scaling)?;
            ridge.solve_stably(settings, &reduced, &mut coefficients, squares)?
        }
    };
    Ok(variances.map(|variances| {
        let blend = ridge.blend();
        let per_unit =
            future.continuous.iter().map(|&j| blend.moments(blend.basis.row(j), false).1).sum();
        Fitted {
            estimate: Estimate { coefficients, sd: variances.sd(settings.predictors) },
            spread: Future::spread(variances.held_out - variances.observed, per_unit),
            posterior: Coefficients::Blend(blend),
            faint: quick.is_none(),
            report: Report {
                method: "exact",
                reason: "the linear model needs only a quadrature".into(),
                ..Report::default()
            },
        }
    }))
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
    ) -> Option<Result<Variances, Failure>> {
        let (flat, refusal) = (matches!(settings.prior, Prior::Flat), self.refusal(settings));
        // A redundant column is the more telling cause.
        if refusal.is_some() && !(flat && self.response.0 >= mean.len() as f64) {
            return refusal.map(Err);
        }
        self.set_prior(settings);
        let weakest = self.find_axes(flat, mean, |direction| squares(0.0, direction))?;
        if refusal.is_some() {
            return refusal.map(Err);
        }
        self.place_least_squares(mean);
        let (residual, (count, _, sd)) = (squares(1.0, mean), self.response);
        // The error of the normal equations would pass for a part of so small a residual.
        if residual < 1e-16 * count * sd * sd && weakest < 1e-2 {
            return None;
        }
        if residual <= self.rounding() && !matches!(settings.prior, Prior::Learned) {
            return Some(Err(Failure::NoSpread));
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
    ) -> Outcome<Variances> {
        let flat = matches!(settings.prior, Prior::Flat);
        let redundant = flat.then(|| reduced.redundant()).flatten().map(Failure::Singular);
        if let Some(failure) = redundant.or(self.refusal(settings)) {
            return Ok(Err(failure));
        }
        self.find_axes_stably(settings, reduced)?;
        self.place_least_squares(mean);
        Ok(self.integrate(settings, squares(1.0, mean), mean))
    }

    /// The number of coefficients with a flat prior.
    fn unpenalized(&self, settings: &Settings) -> usize {
        match settings.prior {
            Prior::Learned => usize::from(settings.intercept),
            Prior::Flat => self.moments.len(),
            Prior::Normal(..) => 0,
        }
    }

    fn refusal(&self, settings: &Settings) -> Option<Failure> {
        let (count, _, sd) = self.response;
        if !(count > self.unpenalized(settings) as f64 + 2.0) {
            return Some(Failure::TooFew);
        }
        (!(sd > 0.0)).then_some(Failure::NoSpread)
    }

    /// The sum of squares that the rounding of an exact fit may leave.
    fn rounding(&self) -> f64 {
        let (count, level, sd) = self.response;
        1e-28 * count * (sd * sd + level * level)
    }

    fn place_least_squares(&self, point: &mut [f64]) {
        self.place(point, |j| if self.data[j] > 0.0 { self.pulls[j] / self.data[j] } else { 0.0 });
    }

    /// Moves `mean` from the least squares, which leave `residual`, to the posterior mean.
    fn integrate(
        &mut self,
        settings: &Settings,
        residual: f64,
        mean: &mut [f64],
    ) -> Result<Variances, Failure> {
        let residual = residual.max(1e-4 * self.rounding());
        let (mut first, step, mut length) = self.grid(settings, residual, inner(mean, mean));
        // Vast weights make the posterior so narrow that coarser grids must find it first. Each
        // shortens the grid 6,000 times.
        while length > MAX_NODES && length.is_finite() {
            let stride = step * length / MAX_NODES;
            self.weigh(settings, residual, (first, stride, MAX_NODES as usize));
            let nodes = self.nodes[0].iter().enumerate();
            let peak = nodes.max_by(|a, b| a.1.total_cmp(b.1)).map_or(0, |node| node.0);
            (first, length) = (first + (peak as f64 - 8.0) * stride, 16.0 * stride / step);
        }
        if !length.is_finite() {
            return Err(Failure::NoConvergence);
        }
        self.weigh(settings, residual, (first, step, length as usize));
        let variances = self.average(settings.intercept, mean);
        mean[0] += self.response.1;
        if variances.held_out.is_finite() { Ok(variances) } else { Err(Failure::NoConvergence) }
    }

    /// The point that lies so far along each axis from the prior mean.
    fn place(&self, point: &mut [f64], along: impl Fn(usize) -> f64) {
        point.copy_from_slice(&self.centre);
        for (j, axis) in self.basis.chunks(point.len()).enumerate() {
            let distance = along(j);
            point.iter_mut().zip(axis).for_each(|(x, step)| *x += distance * step);
        }
    }

    /// The first node, the step and the number of nodes in t = ln λ. A normal prior has
    /// λ = σ²/var(y). `reach` is the squared length of the least squares.
    fn grid(&self, settings: &Settings, residual: f64, reach: f64) -> (f64, f64, f64) {
        let (size, count, unit) = (self.moments.len(), self.response.0, self.response.2.powi(2));
        let slopes = size - self.unpenalized(settings);
        let explained =
            |j: usize| if self.data[j] > 0.0 { self.pulls[j].powi(2) / self.data[j] } else { 0.0 };
        if matches!(settings.prior, Prior::Normal(..)) {
            // σ² lies between the residual's share, and about the point where the prior has let go.
            let (most, width) =
                (residual + (0..size).map(explained).sum::<f64>(), (2.0 / count).sqrt());
            let (low, step) = ((residual / count / unit).ln() - 4.5 * width, 0.9 * width.min(0.6));
            let rest = (count - size as f64).max(0.0);
            let conflict = (0..size)
                .map(|j| self.prior[j] * explained(j) / self.data[j].max(1e-300))
                .sum::<f64>()
                > unit * size as f64;
            let (top, tail) = if conflict || rest < 8.0 {
                (most / count, count - 2.0)
            } else {
                (most.min(residual * count / rest) / count, rest - 2.0)
            };
            let high = (top / unit).ln() + 5.0 * (2.0 / tail).sqrt() + 20.0 / tail.max(0.5);
            (low, step, (high - low) / step + 2.0)
        } else if slopes == 0 {
            (0.0, 0.0, 1.0)
        } else {
            // λ is σ² over the slopes' variance. Any deeper, and the products in `weigh` underflow.
            let depth = 12.0 + (count * unit.max(reach) / residual).ln().clamp(0.0, 90.0);
            let (first, step, length) = Hyperprior::new(slopes, Link::Identity).grid(slopes, depth);
            (first, step, length as f64)
        }
    }

    /// Lays out a grid's nodes, with their posterior weights.
    fn weigh(
        &mut self,
        settings: &Settings,
        residual: f64,
        (first, step, length): (f64, f64, usize),
    ) {
        let (size, count, unit) = (self.moments.len(), self.response.0, self.response.2.powi(2));
        let unpenalized = self.unpenalized(settings);
        let (fixed, slopes) = (matches!(settings.prior, Prior::Normal(..)), size - unpenalized);
        let hyperprior = Hyperprior::new(slopes, Link::Identity);
        self.nodes.iter_mut().for_each(|values| {
            values.resize(if length > 1 { length.next_multiple_of(8) } else { 1 }, 0.0)
        });
        let [weights, lambdas, variances, products, logs, _] = &mut self.nodes;
        let at = move |k: usize| first + step * k as i32 as f64;
        each_row(
            lambdas,
            variances,
            #[inline(always)]
            move |k, _, _| (exp(at(k)), residual),
        );
        products.fill(1.0);
        logs.fill(0.0);
        let lambdas = &lambdas[..];
        for j in 0..size {
            let (data, prior) = (self.data[j], self.prior[j]);
            let explained = if data > 0.0 { self.pulls[j].powi(2) / data } else { 0.0 };
            each_row(
                variances,
                products,
                #[inline(always)]
                move |k, sum, product| {
                    let precision = data + lambdas[k] * prior;
                    (sum + explained * lambdas[k] * prior / precision, product * precision)
                },
            );
            if j % 6 == 5 || j == size - 1 {
                each_row(
                    logs,
                    products,
                    #[inline(always)]
                    |_, sum, product| (sum + ln(product), 1.0),
                );
            }
        }
        let (logs, freedom) = (&logs[..], count - unpenalized as f64);
        if fixed {
            let rest = count - size as f64;
            each_row(
                weights,
                variances,
                #[inline(always)]
                move |k, _, sum| {
                    (-0.5 * (rest * at(k) + logs[k] + sum / (unit * lambdas[k])), unit * lambdas[k])
                },
            );
        } else {
            each_row(
                weights,
                variances,
                #[inline(always)]
                move |k, _, sum| {
                    (
                        0.5 * (slopes as f64 * at(k) - logs[k] - freedom * ln(sum))
                            + hyperprior.log_density(at(k)),
                        sum / (freedom - 2.0),
                    )
                },
            );
        }
        let peak = weights
            .iter()
            .fold(f64::MIN, |peak, &weight| if weight > peak { weight } else { peak });
        each_row(
            weights,
            products,
            #[inline(always)]
            move |_, weight, _| (exp((weight - peak).max(-200.0)), 1.0),
        );
        let inverse = dot(weights, products).recip();
        weights.iter_mut().for_each(|weight| *weight *= inverse);
        self.freedom = if fixed { f64::INFINITY } else { freedom };
    }

    fn average(&mut self, intercept: bool, mean: &mut [f64]) -> Variances {
        let (count, [weights, lambdas, variances, shares, used, spare]) =
            (self.response.0, &mut self.nodes);
        let (lambdas, variances, mut between) = (&lambdas[..], &variances[..], 0.0);
        used.fill(0.0);
        self.origin.clear();
        for ((&data, &prior), pull) in self.data.iter().zip(&self.prior).zip(&self.pulls) {
            each_row(
                shares,
                used,
                #[inline(always)]
                move |k, _, used| {
                    let variance = 1.0 / (data + lambdas[k] * prior);
                    (variance, used + data * variance)
                },
            );
            let along = dot(weights, shares);
            shares.iter_mut().for_each(|share| *share = (*share - along).powi(2));
            between += data * pull * pull * dot(weights, shares) / count;
            self.origin.push(pull * along);
        }
        // A held-out row has the leverage h/(1 − h) where it had h. The intercept's is exact.
        let (used, known) = (&used[..], if intercept { count - 1.0 / count } else { count });
        each_row(
            shares,
            spare,
            #[inline(always)]
            move |k, _, _| {
                (
                    variances[k] * (1.0 + used[k] / count),
                    variances[k] * known / (count - used[k]).max(1e-10),
                )
            },
        );
        let variances = Variances {
            observed: between + dot(weights, shares),
            held_out: between + dot(weights, spare),
        };
        self.place(mean, |j| self.origin[j]);
        variances
    }

    /// The posterior that `solve` found.
    fn blend(&self) -> Blend {
        let ([weights, lambdas, variances, ..], size) = (&self.nodes, self.moments.len());
        let mut origin = self.centre.clone();
        origin[0] += self.response.1;
        let kept = (0..weights.len()).filter(|&k| weights[k] > 1e-12);
        let node = |k: usize| {
            let precisions = (0..size).map(move |j| self.data[j] + lambdas[k] * self.prior[j]);
            let means =
                precisions.clone().zip(&self.pulls).map(|(precision, pull)| pull / precision);
            [weights[k], variances[k]].into_iter().chain(means).chain(precisions.map(f64::recip))
        };
        let basis = view(&self.basis, size).transpose().to_owned();
        Blend { origin, basis, nodes: kept.flat_map(node).collect(), freedom: self.freedom }
    }
}

fn inner(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}
