//! The effects' posterior means, by conjugate gradients. Each chain alone is solved exactly, as a
//! tree, and so are the slopes. Those solutions are the preconditioner.

use super::{Model, Precisions, WIDE, add_to, effect, gain, groups};
use crate::numeric::small::{Square, Vector};
use crate::runtime::Result;

/// The solver stops when the preconditioner promises fewer nats than this. Levels that stand in for
/// each other may hide a hundred times as many.
const LEAST_GAIN: f64 = 1e-3;
/// Crossed levels take under ten steps, and levels that nearly repeat each other some hundreds.
const MOST_STEPS: usize = 5000;

type Unknowns<const K: usize> = Vec<Vector<K>>;

/// Each node's precision from the groups below it, and its gain. The slopes' covariance.
pub struct Preconditioner<const K: usize> {
    nodes: Vec<(Square<K>, Square<K>)>,
    pub slopes: Vec<Square<K>>,
}

fn dot<const K: usize>(a: &[Vector<K>], b: &[Vector<K>]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a.dot(*b)).sum()
}

impl<const K: usize> Model<'_, K> {
    /// From the last means on. Tells whether they were found.
    pub(super) fn find_means(&mut self) -> Result<bool> {
        let (preconditioner, residual) = self.prepare()?;
        let Some(change) = self.solve(&preconditioner, residual, LEAST_GAIN * self.slack)? else {
            return Ok(false);
        };
        self.means = add_to(change, std::mem::take(&mut self.means));
        Ok(true)
    }

    /// Sets what each group says through its own effect. Returns also the log posterior's gradient.
    pub(super) fn prepare(&mut self) -> Result<(Preconditioner<K>, Unknowns<K>)> {
        let (own, shape, means) = (self.own(), self.shape(), &self.means);
        let parts = self.job.map(&mut self.parts, |part| {
            let (mut sums, mut gradient) =
                (Precisions::new(shape), vec![Vector::ZERO; means.len()]);
            let each = groups::<K>((part.sites, &part.leaves, &part.rows));
            for ((site, place), precision) in each.zip(&mut part.precisions) {
                let gain = gain(site.precision, own) * site.weight;
                *precision = (gain * site.precision).symmetric();
                sums.add(place, |_| *precision);
                place.scatter(gain * site.shift - *precision * place.gather(means), &mut gradient);
            }
            Ok((sums, gradient))
        })?;
        let join = |a: (Precisions<K>, _), b: (_, _)| (a.0.join(b.0), add_to(a.1, b.1));
        let (sums, mut gradient) = parts.into_iter().reduce(join).expect("there are groups");
        self.add_prior(means, -1.0, &mut gradient);
        let (slopes, precisions) = (sums.invert_slopes(), self.pass_up(sums.nodes));
        let tier = |tier| {
            let noise = self.covariance(tier);
            precisions[tier.nodes.clone()].iter().map(move |&own| (own, gain(own, noise)))
        };
        Ok((
            Preconditioner { nodes: self.forest.tiers.iter().flat_map(tier).collect(), slopes },
            gradient,
        ))
    }

    /// Adds the prior's precision times `values`, times a factor.
    fn add_prior(&self, values: &[Vector<K>], factor: f64, out: &mut [Vector<K>]) {
        for tier in &self.forest.tiers {
            let precision = self.covariance(tier).inverse() * factor;
            for (node, parent) in self.family(tier) {
                let pull = precision * effect(values, (node, parent));
                out[node] += pull;
                parent.inspect(|&parent| out[parent] -= pull);
            }
        }
        let slopes = out.iter_mut().zip(values).skip(self.shape().0);
        slopes.for_each(|(out, &slope)| *out += slope * (factor / WIDE));
    }

    /// The posterior's precision times `values`.
    fn multiply(&self, values: &[Vector<K>]) -> Result<Unknowns<K>> {
        let parts = self.job.map(&self.parts, |part| {
            let mut sums = vec![Vector::ZERO; values.len()];
            let each = groups::<K>((part.sites, &part.leaves, &part.rows));
            for ((_, place), &precision) in each.zip(&part.precisions) {
                place.scatter(precision * place.gather(values), &mut sums);
            }
            Ok(sums)
        })?;
        let mut product = parts.into_iter().reduce(add_to).expect("there are groups");
        self.add_prior(values, 1.0, &mut product);
        Ok(product)
    }

    /// One pass up each tree and one down, as in a Kalman smoother.
    fn precondition(&self, own: &Preconditioner<K>, residual: &[Vector<K>]) -> Unknowns<K> {
        let mut values = residual.to_vec();
        for (node, parent) in self.forest.tiers.iter().rev().flat_map(|tier| self.family(tier)) {
            let message = own.nodes[node].1 * values[node];
            parent.inspect(|&parent| values[parent] += message);
        }
        for tier in &self.forest.tiers {
            let covariance = self.covariance(tier);
            for (node, parent) in self.family(tier) {
                let (above, (precision, gain)) =
                    (parent.map_or(Vector::ZERO, |at| values[at]), own.nodes[node]);
                values[node] = above + covariance * (gain * (values[node] - precision * above));
            }
        }
        let first = self.shape().0;
        for (value, row) in values[first..].iter_mut().zip(own.slopes.chunks(self.slopes.max(1))) {
            *value =
                row.iter().zip(&residual[first..]).fold(Vector::ZERO, |sum, (&a, &b)| sum + a * b);
        }
        values
    }

    /// Divides by the posterior's precision (Hestenes and Stiefel, 1952).
    pub(super) fn solve(
        &self,
        own: &Preconditioner<K>,
        mut residual: Unknowns<K>,
        least_gain: f64,
    ) -> Result<Option<Unknowns<K>>> {
        let (mut solution, mut direction) =
            (vec![Vector::ZERO; residual.len()], self.precondition(own, &residual));
        let mut promise = dot(&residual, &direction);
        for _ in 0..MOST_STEPS {
            if !(0.5 * promise > least_gain) {
                return Ok(promise.is_finite().then_some(solution));
            }
            let product = self.multiply(&direction)?;
            let length = promise / dot(&direction, &product);
            solution.iter_mut().zip(&direction).for_each(|(own, &step)| *own += step * length);
            residual.iter_mut().zip(product).for_each(|(own, fall)| *own -= fall * length);
            let guess = self.precondition(own, &residual);
            let last = std::mem::replace(&mut promise, dot(&residual, &guess));
            direction
                .iter_mut()
                .zip(guess)
                .for_each(|(own, guess)| *own = guess + *own * (promise / last));
        }
        Ok(None)
    }
}
