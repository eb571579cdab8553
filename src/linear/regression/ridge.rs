//! The linear model. Under every prior, its posterior is a mixture of ridge fits over one number:
//! λ in the precision (XᵀWX + λ·penalty)/σ². One change of basis makes all of them diagonal.

use super::likelihood::{Likelihood, redundant};
use super::pencil::diagonalize;
use super::scale::Hyperprior;
use super::{
    Blend, Coefficients, Estimate, Failure, Fitted, Future, Link, Outcome, Predictors, Prior,
    Scaling, Settings,
};
use crate::linear::kernels::dot;
use crate::linear::loss::each_row;
use crate::numeric::elementary::{exp, ln};
use crate::numeric::matrix::view;
use crate::posterior::sampling::Report;
use crate::runtime::Job;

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
    let variances = ridge.solve(settings, &mut coefficients, |point| {
        design.total_weight() * likelihood.mean_square(point)
    });
    Ok(variances.map(|variances| {
        let blend = ridge.blend();
        let per_unit =
            future.continuous.iter().map(|&j| blend.moments(blend.basis.row(j), false).1).sum();
        Fitted {
            estimate: Estimate { coefficients, sd: variances.sd(settings.predictors) },
            spread: Future::spread(variances.held_out - variances.observed, per_unit),
            posterior: Coefficients::Blend(blend),
            report: Report {
                method: "exact",
                reason: "the linear model needs only a quadrature".into(),
                ..Report::default()
            },
        }
    }))
}

impl Ridge {
    /// Writes the standardised posterior mean. `squares` sums the squared residuals at a point,
    /// from the rows themselves, since the products would cancel for a close fit.
    pub fn solve(
        &mut self,
        settings: &Settings,
        mean: &mut [f64],
        squares: impl FnOnce(&[f64]) -> f64,
    ) -> Result<Variances, Failure> {
        let (size, (count, level, sd)) = (mean.len(), self.response);
        let unpenalized = match settings.prior {
            Prior::Learned => usize::from(settings.intercept),
            Prior::Flat => size,
            Prior::Normal(..) => 0,
        };
        if let Prior::Flat = settings.prior
            && count >= size as f64
            && let Some(column) = redundant(view(&self.products, size), count)
        {
            return Err(Failure::Singular(column));
        } else if !(count > unpenalized as f64 + 2.0) {
            return Err(Failure::TooFew);
        } else if !(sd > 0.0) {
            return Err(Failure::NoSpread);
        }
        self.set_prior(settings);
        self.find_axes()?;
        self.place(mean, |j| if self.data[j] > 0.0 { self.pulls[j] / self.data[j] } else { 0.0 });
        let (residual, rounding) = (squares(mean), 1e-28 * count * (sd * sd + level * level));
        if residual <= rounding && !matches!(settings.prior, Prior::Learned) {
            return Err(Failure::NoSpread);
        }
        self.weigh(settings, residual.max(1e-4 * rounding), unpenalized);
        let variances = self.average(settings.intercept, mean);
        mean[0] += level;
        if variances.held_out.is_finite() { Ok(variances) } else { Err(Failure::NoConvergence) }
    }

    /// The penalty is scaled so that λ = 1 is of the right order.
    fn set_prior(&mut self, settings: &Settings) {
        let (size, (_, level, spread)) = (self.moments.len(), self.response);
        self.penalty.clear();
        self.penalty.resize(size * size, 0.0);
        self.centre.clear();
        self.centre.resize(size, 0.0);
        match &settings.prior {
            Prior::Flat => {}
            Prior::Learned => (usize::from(settings.intercept)..size)
                .for_each(|j| self.penalty[j * (size + 1)] = 1.0),
            Prior::Normal(mean, sd) => {
                self.scaling.reduce(mean, &mut self.centre);
                self.centre[0] -= level;
                self.origin.clear();
                self.origin.extend((0..size).map(|j| self.scaling.slope(0, j) * spread / sd[0]));
                for (i, row) in self.penalty.chunks_mut(size).enumerate() {
                    row.iter_mut()
                        .zip(&self.origin)
                        .for_each(|(entry, root)| *entry = root * self.origin[i]);
                    row[i] += if i > 0 {
                        (spread / (self.scaling.units[i] * sd[i])).powi(2)
                    } else {
                        0.0
                    };
                }
            }
        }
    }

    fn find_axes(&mut self) -> Result<(), Failure> {
        let size = self.moments.len();
        self.metric.clear();
        self.metric.extend(self.products.iter().zip(&self.penalty).map(|(a, b)| a + b));
        self.basis.resize(size * size, 0.0);
        self.prior.resize(size, 0.0);
        if !diagonalize(&self.metric, &self.penalty, &mut self.basis, &mut self.prior) {
            return Err(Failure::NoConvergence);
        }
        self.origin.clear();
        let rows = self.products.chunks(size).zip(&self.moments);
        self.origin.extend(rows.map(|(row, moment)| moment - inner(row, &self.centre)));
        self.data.clear();
        self.pulls.clear();
        for (axis, prior) in self.basis.chunks(size).zip(&mut self.prior) {
            let data: f64 =
                self.products.chunks(size).zip(axis).map(|(row, x)| x * inner(row, axis)).sum();
            let seen = data > 1e-13 * self.response.0 * inner(axis, axis);
            *prior = prior.max(0.0);
            self.data.push(if seen { data } else { 0.0 });
            self.pulls.push(if seen { inner(axis, &self.origin) } else { 0.0 });
        }
        Ok(())
    }

    /// The point that lies so far along each axis from the prior mean.
    fn place(&self, point: &mut [f64], along: impl Fn(usize) -> f64) {
        point.copy_from_slice(&self.centre);
        for (j, axis) in self.basis.chunks(point.len()).enumerate() {
            let distance = along(j);
            point.iter_mut().zip(axis).for_each(|(x, step)| *x += distance * step);
        }
    }

    /// Lays out the nodes in t = ln λ. A normal prior has λ = σ²/var(y).
    fn weigh(&mut self, settings: &Settings, residual: f64, unpenalized: usize) {
        let (size, count, unit) = (self.moments.len(), self.response.0, self.response.2.powi(2));
        let (fixed, slopes) = (matches!(settings.prior, Prior::Normal(..)), size - unpenalized);
        let hyperprior = Hyperprior::new(slopes, Link::Identity);
        let explained =
            |j: usize| if self.data[j] > 0.0 { self.pulls[j].powi(2) / self.data[j] } else { 0.0 };
        let (first, step, length) = if fixed {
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
            (low, step, ((high - low) / step).min(1e6) as usize + 2)
        } else if slopes == 0 {
            (0.0, 0.0, 1)
        } else {
            hyperprior.grid(slopes, 12.0 + (count * unit / residual).ln().clamp(0.0, 70.0))
        };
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
