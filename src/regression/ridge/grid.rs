//! The quadrature over t = ln λ, by the trapezoid rule.

use super::{ConjugateMixture, Ridge, Totals, Variances};
use crate::linear::{dot, each_row, short_dot};
use crate::numeric::elementary::{exp, ln};
use crate::numeric::matrix::columns;
use crate::regression::shrinkage::Hyperprior;
use crate::regression::{Prior, Settings};
use crate::runtime::Status;

/// The most nodes of one grid.
const MAX_NODES: f64 = 1e5;

impl Ridge {
    /// Moves `mean` from the least squares, which leave `residual`, to the posterior mean.
    pub(super) fn integrate(
        &mut self,
        settings: &Settings,
        residual: f64,
        mean: &mut [f64],
    ) -> Result<Variances, Status> {
        // An exact fit would put λ at 0, beyond every grid.
        let residual = residual.max(1e-4 * self.rounding());
        let (mut first, step, mut length) = self.grid(settings, residual, short_dot(mean, mean));
        // Vast weights make the posterior so narrow that coarser grids must find it first. Each
        // shortens the grid 6,000 times.
        while length > MAX_NODES && length.is_finite() {
            let stride = step * length / MAX_NODES;
            self.weigh(settings, residual, first, stride, MAX_NODES as usize);
            let nodes = self.nodes[0].iter().enumerate();
            let peak = nodes.max_by(|a, b| a.1.total_cmp(b.1)).map_or(0, |node| node.0);
            (first, length) = (first + (peak as f64 - 8.0) * stride, 16.0 * stride / step);
        }
        if !length.is_finite() {
            return Err(Status::NoConvergence);
        }
        self.weigh(settings, residual, first, step, length as usize);
        let variances = self.average(settings.intercept, mean);
        mean[0] += self.response.level;
        if variances.held_out.is_finite() { Ok(variances) } else { Err(Status::NoConvergence) }
    }

    /// The sum of squares that an axis explains.
    fn explained(&self, j: usize) -> f64 {
        if self.data[j] > 0.0 { self.scores[j].powi(2) / self.data[j] } else { 0.0 }
    }

    /// The first node, the step and the number of nodes in t = ln λ. A normal prior has
    /// λ = σ²/var(y). `length` is the squared length of the least squares.
    fn grid(&self, settings: &Settings, residual: f64, length: f64) -> (f64, f64, f64) {
        let (size, Totals { count, sd, .. }) = (self.moments.len(), self.response);
        let (slopes, unit) = (size - self.unpenalized(settings), sd * sd);
        if matches!(settings.prior, Prior::Normal(..)) {
            // σ² lies between the residual's share, and about the point where the prior has let go.
            let most = residual + (0..size).map(|j| self.explained(j)).sum::<f64>();
            // The sd of ln σ² given the coefficients. The grid reaches about five of them beyond
            // each end, with a step of under one, and further where few rows leave a heavy tail.
            let width = (2.0 / count).sqrt();
            let (low, step) = ((residual / count / unit).ln() - 4.5 * width, 0.9 * width.min(0.6));
            let rest = (count - size as f64).max(0.0);
            // Data that contradict the prior may be put down to a large σ².
            let surprise = |j: usize| self.prior[j] * self.explained(j) / self.data[j].max(1e-300);
            let conflict = (0..size).map(surprise).sum::<f64>() > unit * size as f64;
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
            let depth = 12.0 + (count * unit.max(length) / residual).ln().clamp(0.0, 90.0);
            let (first, step, length) =
                Hyperprior::new(settings.terms(slopes), 1.0).grid(slopes, depth);
            (first, step, length as f64)
        }
    }

    /// Lays out a grid's nodes, with their posterior weights. The evidence of λ is
    /// λ^(slopes/2)·det(precision)^(−1/2) times a function of the penalised sum of squares S:
    /// S^(−freedom/2) where σ² is integrated out, and the normal likelihood where λ fixes σ².
    fn weigh(&mut self, settings: &Settings, residual: f64, first: f64, step: f64, length: usize) {
        let (size, Totals { count, sd, .. }) = (self.moments.len(), self.response);
        let (unpenalized, unit) = (self.unpenalized(settings), sd * sd);
        let (fixed, slopes) = (matches!(settings.prior, Prior::Normal(..)), size - unpenalized);
        let terms = if slopes == 0 { 0 } else { settings.terms(slopes) };
        let hyperprior = Hyperprior::new(terms, 1.0);
        let padded = if length > 1 { length.next_multiple_of(8) } else { 1 };
        self.nodes.iter_mut().for_each(|values| values.resize(padded, 0.0));
        let [weights, lambdas, variances, products, logs, _] = &mut self.nodes;
        let at = move |k: usize| first + step * k as i32 as f64;
        each_row!(lambdas, variances, |k, _, _| (exp(at(k)), residual));
        products.fill(1.0);
        logs.fill(0.0);
        let lambdas = &lambdas[..];
        for j in 0..size {
            let (data, prior) = (self.data[j], self.prior[j]);
            let explained = if data > 0.0 { self.scores[j].powi(2) / data } else { 0.0 };
            each_row!(variances, products, |k, sum, product| {
                let precision = data + lambdas[k] * prior;
                (sum + explained * lambdas[k] * prior / precision, product * precision)
            });
            // One logarithm serves six factors, whose product stays in range.
            if j % 6 == 5 || j == size - 1 {
                each_row!(logs, products, |_, sum, product| (sum + ln(product), 1.0));
            }
        }
        let (logs, freedom) = (&logs[..], count - unpenalized as f64);
        if fixed {
            let rest = count - size as f64;
            each_row!(weights, variances, |k, _, sum| {
                (-0.5 * (rest * at(k) + logs[k] + sum / (unit * lambdas[k])), unit * lambdas[k])
            });
        } else {
            each_row!(weights, variances, |k, _, sum| {
                let evidence = 0.5 * (slopes as f64 * at(k) - logs[k] - freedom * ln(sum));
                (evidence + hyperprior.log_density(at(k)), sum / (freedom - 2.0))
            });
        }
        let peak = weights.iter().fold(f64::MIN, |peak, &log| if log > peak { log } else { peak });
        each_row!(weights, products, |_, weight, _| (exp((weight - peak).max(-200.0)), 1.0));
        let inverse = dot(weights, products).recip();
        weights.iter_mut().for_each(|weight| *weight *= inverse);
        self.freedom = if fixed { f64::INFINITY } else { freedom };
    }

    /// Writes the posterior mean over the nodes. `used` counts the effective coefficients at each.
    fn average(&mut self, intercept: bool, mean: &mut [f64]) -> Variances {
        let (count, [weights, lambdas, variances, shares, used, spare]) =
            (self.response.count, &mut self.nodes);
        let (lambdas, variances, mut between) = (&lambdas[..], &variances[..], 0.0);
        used.fill(0.0);
        self.origin.clear();
        for ((&data, &prior), score) in self.data.iter().zip(&self.prior).zip(&self.scores) {
            each_row!(shares, used, |k, _, used| {
                let variance = 1.0 / (data + lambdas[k] * prior);
                (variance, used + data * variance)
            });
            let along = dot(weights, shares);
            shares.iter_mut().for_each(|share| *share = (*share - along).powi(2));
            between += data * score * score * dot(weights, shares) / count;
            self.origin.push(score * along);
        }
        // A held-out row has the leverage h/(1 − h) where it had h. The intercept's is exact.
        let (used, known) = (&used[..], if intercept { count - 1.0 / count } else { count });
        each_row!(shares, spare, |k, _, _| {
            let held_out = variances[k] * known / (count - used[k]).max(1e-10);
            (variances[k] * (1.0 + used[k] / count), held_out)
        });
        let (observed, held_out) = (between + dot(weights, shares), between + dot(weights, spare));
        self.place(mean, |j| self.origin[j]);
        Variances { observed, held_out }
    }

    /// The posterior that `solve` found.
    pub(super) fn mixture(&self) -> ConjugateMixture {
        let ([weights, lambdas, variances, ..], size) = (&self.nodes, self.moments.len());
        let mut origin = self.centre.clone();
        origin[0] += self.response.level;
        // Lighter nodes change no answer, and would only slow the predictive.
        let kept = (0..weights.len()).filter(|&k| weights[k] > 1e-12);
        let node = |k: usize| {
            let precisions = (0..size).map(move |j| self.data[j] + lambdas[k] * self.prior[j]);
            let means =
                precisions.clone().zip(&self.scores).map(|(precision, score)| score / precision);
            [weights[k], variances[k]].into_iter().chain(means).chain(precisions.map(f64::recip))
        };
        let (basis, freedom) = (columns(&self.basis, size).to_owned(), self.freedom);
        ConjugateMixture { origin, basis, nodes: kept.flat_map(node).collect(), freedom }
    }
}
