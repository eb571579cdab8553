//! Standardised columns, and the way back to raw coefficients.

use faer::Mat;

use crate::inference::rounds::GaussianPrior;
use crate::linear::{Design, short_dot};
use crate::runtime::{Job, Result, chunks};

/// How each column was standardised. Without an intercept, columns are only scaled.
#[derive(Clone, Debug, Default)]
pub struct Scaling {
    pub centres: Vec<f64>,
    pub units: Vec<f64>,
}

impl Scaling {
    pub fn standardize(job: &Job, design: &mut Design) -> Result<Self> {
        let (first, raw) = (usize::from(design.intercept), &*design);
        let tasks = chunks(first..design.size, (1 << 18) / design.rows().max(1) + 1);
        let spreads =
            job.map(tasks, |some| Ok(some.map(|j| raw.spread(raw.column(j))).collect::<Vec<_>>()))?;
        let mut scaling = Self::default();
        scaling.set(design.intercept, spreads.into_iter().flatten());
        scaling.apply(job, design)?;
        Ok(scaling)
    }

    /// From the mean and sd of each column but the intercept's.
    pub fn set(&mut self, intercept: bool, spreads: impl Iterator<Item = (f64, f64)>) {
        self.centres.clear();
        self.units.clear();
        for (mean, sd) in intercept.then_some((0.0, 1.0)).into_iter().chain(spreads) {
            self.centres.push(mean);
            self.units.push(if sd > 0.0 { sd } else { mean.abs().max(1.0) });
        }
    }

    pub fn apply(&self, job: &Job, design: &mut Design) -> Result<()> {
        let stride = design.blocks_per_task(8 * design.size);
        let apply = |blocks: &mut [Mat<f64>]| {
            for block in blocks {
                for (j, (&centre, unit)) in self.centres.iter().zip(&self.units).enumerate() {
                    let inverse = unit.recip();
                    block.col_as_slice_mut(j).iter_mut().for_each(|x| *x = (*x - centre) * inverse);
                }
            }
            Ok(())
        };
        job.map(design.blocks.chunks_mut(stride), apply).map(drop)
    }

    /// Multiplies the units of a design that is standardised by these ratios.
    pub fn stretch(&mut self, job: &Job, design: &mut Design, ratios: Vec<f64>) -> Result<()> {
        self.units.iter_mut().zip(&ratios).for_each(|(unit, ratio)| *unit *= ratio);
        Self { centres: vec![0.0; ratios.len()], units: ratios }.apply(job, design)
    }

    /// Turns standardised coefficients, for any number of predictors, into raw ones.
    pub fn restore(&self, coefficients: &mut [f64]) {
        for one in coefficients.chunks_mut(self.units.len()) {
            one.iter_mut().zip(&self.units).for_each(|(value, unit)| *value /= unit);
            one[0] -= short_dot(one, &self.centres);
        }
    }

    /// The reverse of `restore`, for one predictor.
    pub fn reduce(&self, raw: &[f64], standard: &mut [f64]) {
        standard.iter_mut().zip(raw).zip(&self.units).for_each(|((out, x), unit)| *out = x * unit);
        standard[0] += short_dot(raw, &self.centres);
    }

    /// The derivative of raw coefficient `i` by standardised coefficient `j`.
    pub fn slope(&self, i: usize, j: usize) -> f64 {
        (f64::from(i == j) - if i == 0 { self.centres[j] } else { 0.0 }) / self.units[j]
    }

    /// Independent normal priors on the raw coefficients of each of so many predictors.
    pub fn prior(&self, mean: &[f64], sd: &[f64], predictors: usize) -> GaussianPrior {
        let (size, mut centre) = (sd.len(), vec![0.0; sd.len()]);
        // A mean that all classes share says nothing about their contrasts.
        if predictors == 1 {
            self.reduce(mean, &mut centre);
        }
        let entry = |i: usize, j: usize| {
            if i / size == j / size { self.slope(i % size, j % size) / sd[i % size] } else { 0.0 }
        };
        let root = Mat::from_fn(size * predictors, size * predictors, entry);
        GaussianPrior { mean: centre.repeat(predictors), root }
    }
}
