//! One group's posterior: at each node of the grid, independent normals along the axes.

use faer::Mat;

use super::Triangle;
use super::axes::{Axes, Axis};
use super::grid::{Block, Grid, LANES, Lanes};
use crate::inference::sampling::Gaussian;
use crate::linear::short_dot;
use crate::numeric::vector::{inlined, widened};
use crate::regression::ConjugateMixture;
use crate::runtime::Status;

/// The tolerances of the axes. Learning needs the posterior only in units of the prior, and an
/// estimate needs it in those of the noise, which may be far smaller.
const ROUGH: f64 = 1e-2;
const FINE: f64 = 1e-6;

#[derive(Clone, Copy)]
pub enum Purpose {
    /// Takes only the normal part of the prior.
    Learning,
    Estimating,
}

/// It is reused from group to group, and so allocates next to nothing.
#[derive(Default)]
pub struct Posterior {
    axes: Axes,
    pub grid: Grid,
    /// Those of the coefficients and log σ, once `summarize` has found them.
    pub mean: Vec<f64>,
    pub covariance: Vec<f64>,
    /// For each axis and for t: its conditional means on the grid, less their average.
    offsets: Vec<Lanes>,
    /// For each of them: how it moves the coefficients and log σ.
    effects: Vec<f64>,
    /// Their covariance times those effects.
    products: Vec<f64>,
}

/// The mean and variance of the u along an axis, at one node. `length` is the root of its variance.
#[inline(always)]
fn conditional(axis: Axis, length: f64, block: &Block, i: usize) -> (f64, f64) {
    let gain = block.widening / (block.noise[i] + block.widening * axis.variance);
    (gain * length * (axis.residual - axis.drift * block.t[i]), gain * block.noise[i])
}

impl Posterior {
    /// Finds `mean` and `covariance`. Returns the log odds of any part of the prior that is
    /// dropped.
    pub fn summarize(
        &mut self,
        prior: &Gaussian,
        own: Triangle,
        purpose: Purpose,
    ) -> Result<f64, Status> {
        // The usual sizes get loops of known length, which are twice as fast.
        widened!(match prior.size() - 1 {
            2 => self.summarize_sized(prior, own, purpose, 2),
            3 => self.summarize_sized(prior, own, purpose, 3),
            size => self.summarize_sized(prior, own, purpose, size),
        })
    }

    #[inline(always)]
    fn summarize_sized(
        &mut self,
        prior: &Gaussian,
        own: Triangle,
        purpose: Purpose,
        size: usize,
    ) -> Result<f64, Status> {
        let log_odds = self.find(prior, own, purpose, size)?;
        self.take_moments(prior, size);
        Ok(log_odds)
    }

    #[inline(always)]
    fn find(
        &mut self,
        prior: &Gaussian,
        own: Triangle,
        purpose: Purpose,
        size: usize,
    ) -> Result<f64, Status> {
        let is_learning = matches!(purpose, Purpose::Learning);
        self.axes.turn(prior, own, size, if is_learning { ROUGH } else { FINE });
        self.grid.lay(prior, own, &self.axes.each)?;
        let log_odds = if is_learning { self.grid.drop_wide() } else { f64::NEG_INFINITY };
        self.grid.normalize();
        Ok(log_odds)
    }

    #[inline(always)]
    fn take_moments(&mut self, prior: &Gaussian, size: usize) {
        let Self { axes, grid, mean, covariance, offsets, effects, products } = self;
        let (rank, width, blocks) = (axes.each.len(), size + 1, grid.blocks.len());
        let column = |j: usize| &prior.factor.col_as_slice(j)[..width];
        for (own, length) in [(&mut *effects, rank + 1), (products, rank + 1), (covariance, width)]
        {
            own.clear();
            own.resize(length * width, 0.0);
        }
        mean.clone_from(&prior.mean);
        offsets.resize((rank + 1) * blocks, [0.0; LANES]);
        // Directions that no row tells of keep the prior's variance. That is added to all of them,
        // and taken off the axes again.
        let mut unseen = 0.0;
        if rank < size {
            unseen = grid.average(inlined!(|_, block: &Block, _| block.widening));
            (0..size).for_each(|j| add_outer(covariance, unseen, column(j), column(j)));
        }
        for k in 0..=rank {
            let (effect, own) =
                (&mut effects[k * width..][..width], &mut offsets[k * blocks..][..blocks]);
            if let Some(&axis) = axes.each.get(k) {
                let length = axis.variance.sqrt();
                for (j, along) in axes.direction(k, size).iter().enumerate() {
                    add(effect, along / length, column(j));
                }
                for (number, block) in grid.blocks.iter().enumerate() {
                    for (i, own) in own[number].iter_mut().enumerate() {
                        *own = conditional(axis, length, block, i).0;
                    }
                }
                let variance = grid
                    .average(inlined!(|_, block: &Block, i| conditional(axis, length, block, i).1));
                add(&mut products[k * width..][..width], variance - unseen, effect);
            } else {
                effect.copy_from_slice(column(size));
                own.iter_mut().zip(&grid.blocks).for_each(|(own, block)| *own = block.t);
            }
            let average =
                grid.average(inlined!(|number: usize, _: &Block, i: usize| own[number][i]));
            own.as_flattened_mut().iter_mut().for_each(|offset| *offset -= average);
            add(mean, average, effect);
            for l in 0..=k {
                let (a, b) = (&offsets[k * blocks..], &offsets[l * blocks..]);
                let product = grid.average(inlined!(|number: usize, _: &Block, i: usize| a
                    [number][i]
                    * b[number][i]));
                add(&mut products[k * width..][..width], product, &effects[l * width..][..width]);
                if l < k {
                    add(
                        &mut products[l * width..][..width],
                        product,
                        &effects[k * width..][..width],
                    );
                }
            }
        }
        for k in 0..=rank {
            add_outer(
                covariance,
                1.0,
                &effects[k * width..][..width],
                &products[k * width..][..width],
            );
        }
    }

    pub fn mixture(prior: &Gaussian, own: Triangle) -> Result<ConjugateMixture, Status> {
        let (mut posterior, size) = (Self::default(), prior.size() - 1);
        posterior.find(prior, own, Purpose::Estimating, size)?;
        let axes = &posterior.axes.each;
        let unit =
            |j: usize, k: usize| posterior.axes.direction(k, size)[j] / axes[k].variance.sqrt();
        // The directions that no row tells of complete the axes.
        let seen = Mat::from_fn(size, axes.len(), unit);
        let mut directions =
            if axes.is_empty() { Mat::identity(size, size) } else { seen.qr().compute_Q() };
        directions.get_mut(.., ..axes.len()).copy_from(&seen);
        let (root, mut drift) =
            (prior.factor.get(..size, ..size), prior.factor.get(..size, size..).to_owned());
        root.solve_upper_triangular_in_place(&mut drift);
        let drift = |k: usize| short_dot(directions.col_as_slice(k), drift.col_as_slice(0));
        let (drifts, mut nodes) = ((0..size).map(drift).collect::<Vec<_>>(), Vec::new());
        for (block, i) in
            posterior.grid.blocks.iter().flat_map(|block| (0..LANES).map(move |i| (block, i)))
        {
            let along = |k: usize| match axes.get(k) {
                Some(&axis) => conditional(axis, axis.variance.sqrt(), block, i),
                None => (0.0, block.widening),
            };
            nodes.extend([block.weights[i], block.noise[i]]);
            nodes.extend((0..size).map(|k| drifts[k] * block.t[i] + along(k).0));
            nodes.extend((0..size).map(|k| along(k).1 / block.noise[i]));
        }
        let (origin, basis) = (prior.mean[..size].to_vec(), root * directions);
        Ok(ConjugateMixture { origin, basis, nodes, freedom: f64::INFINITY })
    }
}

#[inline(always)]
fn add(sums: &mut [f64], factor: f64, values: &[f64]) {
    let sums = &mut sums[..values.len()];
    for i in 0..values.len() {
        sums[i] += factor * values[i];
    }
}

/// Adds factor·a·bᵀ.
#[inline(always)]
fn add_outer(matrix: &mut [f64], factor: f64, a: &[f64], b: &[f64]) {
    for (i, a) in a.iter().enumerate() {
        add(&mut matrix[i * b.len()..], factor * a, b);
    }
}
