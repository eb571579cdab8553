//! One regression for each of many groups.

use super::ridge::{Ridge, Totals};
use super::{Estimate, Settings, fit};
use crate::batch::Groups;
use crate::linear::{Data, FAR};
use crate::numeric::vector::widened;
use crate::runtime::{Error, Job, Result, Status, chunks, settle};

/// For each group: its raw coefficients, dispersion, number of cases and status. Rows of weight 0
/// may hold anything.
pub fn fit_groups(job: &Job, data: Data, groups: &Groups, settings: &Settings) -> Result<Vec<f64>> {
    let size = data.columns + usize::from(settings.intercept);
    let direct = settings.response.facts().conjugate
        && settings.predictors.are_near_observed()
        && settings.factors.is_empty();
    let per_task = if direct { 1024 } else { 64 }.min(groups.count() / 64).max(1);
    let parts = job.map(chunks(0..groups.count(), per_task), |some| {
        let (mut table, mut space) = (vec![f64::NAN; some.len() * (size + 3)], Scratch::default());
        for (group, out) in some.zip(table.chunks_mut(size + 3)) {
            let places = groups.start(group)..groups.start(group + 1);
            let (listed, (estimate, notes)) =
                (groups.select(places.clone()), out.split_at_mut(size + 1));
            let rows = (0..places.len()).map(|place| listed.row(place));
            space.rows.clear();
            space.rows.extend(rows.filter(|&i| data.weight(i) > 0.0));
            let count = space.rows.iter().map(|&i| data.count(i)).sum();
            let quick = match space.rows.is_empty() {
                true => Some(Err(Status::TooFew)),
                false if direct => widened!(space.fit_directly(data, settings, estimate)),
                false => None,
            };
            let outcome = match quick {
                Some(outcome) => outcome,
                None => settle(space.fit(job, data, settings))?.map(|found| {
                    estimate[..size].copy_from_slice(&found.coefficients);
                    estimate[size] = found.dispersion;
                }),
            };
            if outcome.is_err() {
                estimate.fill(f64::NAN);
            }
            notes.copy_from_slice(&[count, f64::from(outcome.err().unwrap_or_default() as u8)]);
        }
        Ok(table)
    })?;
    Ok(parts.concat())
}

/// What one task reuses from group to group.
#[derive(Default)]
struct Scratch {
    rows: Vec<usize>,
    x: Vec<f64>,
    roots: Vec<f64>,
    residuals: Vec<f64>,
    spreads: Vec<(f64, f64)>,
    ridge: Ridge,
}

impl Scratch {
    fn fit(&self, job: &Job, data: Data, settings: &Settings) -> Result<Estimate> {
        job.check(0.0)?;
        let x: Vec<f64> = self.rows.iter().flat_map(|&i| data.row(i)).copied().collect();
        let rows = self.rows.iter().map(|&i| (data.y[i], data.weight(i), data.count(i)));
        let (y, weights, counts): (Vec<f64>, Vec<f64>, Vec<f64>) = rows.collect();
        if !x.iter().chain(&y).all(|value| (value * value).is_finite()) {
            return Err(Status::NoConvergence.into());
        }
        let own = Data { x: &x, y: &y, weights: Some(&weights), counts: Some(&counts), ..data };
        match fit(job, own, settings) {
            // Chains that do not mix must not cost the other groups their estimates.
            Err(Error::NoEstimate(_)) => Err(Status::NoConvergence.into()),
            fitted => Ok(fitted?.estimate),
        }
    }

    /// The linear model from its sums alone, with no allocation, unless they have lost too many
    /// digits. The columns of `x` are the standardised predictors and the centred response, times
    /// the roots of the weights.
    #[inline(always)]
    fn fit_directly(
        &mut self,
        data: Data,
        settings: &Settings,
        out: &mut [f64],
    ) -> Option<Result<(), Status>> {
        let (size, first) = (out.len() - 1, usize::from(settings.intercept));
        let length = self.rows.len().next_multiple_of(8);
        self.x.clear();
        self.x.resize((size + 1) * length, 0.0);
        let root = |&i: &usize| data.weights.map_or(1.0, |all| all[i].sqrt());
        self.roots.clear();
        self.roots.extend(self.rows.iter().map(root));
        self.roots.resize(length, 0.0);
        for (j, column) in self.x.chunks_mut(length).skip(first).enumerate() {
            let (values, stride) =
                if j < data.columns { (&data.x[j..], data.columns) } else { (data.y, 1) };
            column.iter_mut().zip(&self.rows).for_each(|(x, i)| *x = values[i * stride]);
        }
        let (roots, total) = (&self.roots[..], dot(&self.roots, &self.roots));
        self.x[..first * length].copy_from_slice(&roots[..first * length]);
        self.spreads.clear();
        for (j, column) in self.x.chunks_mut(length).enumerate().skip(first) {
            let lead = if settings.intercept { column[0] } else { 0.0 };
            column.iter_mut().zip(roots).for_each(|(x, root)| *x = (*x - lead) * root);
            let shift = if settings.intercept { dot(column, roots) / total } else { 0.0 };
            let sd = (dot(column, column) / total - shift * shift).max(0.0).sqrt();
            if shift.abs() > FAR * sd {
                return None;
            }
            let inverse = if j < size && sd > 0.0 { sd.recip() } else { 1.0 };
            column.iter_mut().zip(roots).for_each(|(x, root)| *x = (*x - shift * root) * inverse);
            self.spreads.push((lead + shift, sd));
        }
        let (ridge, (level, sd)) = (&mut self.ridge, self.spreads[size - first]);
        let (columns, y) = self.x.split_at(size * length);
        ridge.scaling.set(settings.intercept, self.spreads[..size - first].iter().copied());
        ridge.response = Totals { count: total, level, sd };
        ridge.products.resize(size * size, 0.0);
        ridge.moments.resize(size, 0.0);
        for (i, column) in columns.chunks(length).enumerate() {
            ridge.moments[i] = dot(column, y);
            for (j, other) in columns.chunks(length).enumerate().take(i + 1) {
                let product = dot(column, other);
                (ridge.products[i * size + j], ridge.products[j * size + i]) = (product, product);
            }
        }
        let residuals = &mut self.residuals;
        let squares = |share: f64, point: &[f64]| {
            residuals.clear();
            residuals.extend(y.iter().map(|y| share * y));
            for (column, coefficient) in columns.chunks(length).zip(point) {
                residuals.iter_mut().zip(column).for_each(|(y, x)| *y -= coefficient * x);
            }
            dot(residuals, residuals)
        };
        Some(ridge.solve(settings, &mut out[..size], squares)?.map(|variances| {
            out[size] = variances.sd(settings.predictors);
            ridge.scaling.restore(&mut out[..size]);
        }))
    }
}

/// For whole vectors of eight, inlined since they are short.
#[inline(always)]
pub(super) fn dot(a: &[f64], b: &[f64]) -> f64 {
    let mut sums = [0.0; 8];
    for (a, b) in a.as_chunks::<8>().0.iter().zip(b.as_chunks::<8>().0) {
        (0..8).for_each(|lane| sums[lane] += a[lane] * b[lane]);
    }
    ((sums[0] + sums[4]) + (sums[2] + sums[6])) + ((sums[1] + sums[5]) + (sums[3] + sums[7]))
}
