//! One regression for each of many groups.

use super::ridge::Ridge;
use super::{Failure, Link, Outcome, Predictors, Settings, fit};
use crate::batch::Groups;
use crate::linear::Data;
use crate::linear::design::FAR;
use crate::numeric::vector::widened;
use crate::runtime::{Error, Job, Result, chunks};

/// For each group: its raw coefficients, sd, number of cases and failure's code. `counts` has each
/// row's frequency, where the weights also hold exposures. Rows of weight 0 may hold anything.
pub fn fit_groups(
    job: &Job,
    data: Data,
    counts: Option<&[f64]>,
    groups: &Groups,
    settings: &Settings,
) -> Result<Vec<f64>> {
    let size = data.columns + usize::from(settings.intercept);
    let direct = settings.link == Link::Identity
        && matches!(settings.predictors, Predictors::Auto | Predictors::Observed);
    let per_task = if direct { 1024 } else { 64 }.min(groups.count() / 64).max(1);
    let parts = job.map(chunks(0..groups.count(), per_task), |some| {
        let (mut table, mut space) = (vec![f64::NAN; some.len() * (size + 3)], Space::default());
        for (group, out) in some.zip(table.chunks_mut(size + 3)) {
            let (start, end) = (groups.start(group), groups.start(group + 1));
            let listed = groups.select(start..end);
            space.rows.clear();
            space.rows.extend(
                (0..end - start).map(|place| listed.row(place)).filter(|&i| data.weight(i) > 0.0),
            );
            let count =
                space.rows.iter().map(|&i| counts.map_or(data.weight(i), |counts| counts[i])).sum();
            let quick = match space.rows.is_empty() {
                true => Some(Err(Failure::TooFew)),
                false if direct => widened!(space.fit_directly(data, settings, &mut out[..=size])),
                false => None,
            };
            let outcome = match quick {
                Some(outcome) => outcome,
                None => space.fit(job, data, count, settings, &mut out[..=size])?,
            };
            if outcome.is_err() {
                out.fill(f64::NAN);
            }
            (out[size + 1], out[size + 2]) = (count, outcome.err().map_or(0, Failure::code).into());
        }
        Ok(table)
    })?;
    Ok(parts.concat())
}

/// What one task reuses from group to group.
#[derive(Default)]
struct Space {
    rows: Vec<usize>,
    x: Vec<f64>,
    y: Vec<f64>,
    weights: Vec<f64>,
    residuals: Vec<f64>,
    spreads: Vec<(f64, f64)>,
    ridge: Ridge,
}

impl Space {
    fn fit(
        &mut self,
        job: &Job,
        data: Data,
        count: f64,
        settings: &Settings,
        out: &mut [f64],
    ) -> Outcome<()> {
        job.check(0.0)?;
        self.x = self.rows.iter().flat_map(|&i| data.row(i)).copied().collect();
        (self.y, self.weights) = self.rows.iter().map(|&i| (data.y[i], data.weight(i))).unzip();
        let own =
            Data { x: &self.x, columns: data.columns, y: &self.y, weights: Some(&self.weights) };
        if !self.x.iter().chain(&self.y).all(|value| (value * value).is_finite()) {
            return Ok(Err(Failure::NoConvergence));
        }
        let outcome = match fit(job, own, count, settings) {
            // Chains that do not mix must not cost the other groups their estimates.
            Err(Error::NoEstimate(_)) => Err(Failure::NoConvergence),
            outcome => outcome?,
        };
        Ok(outcome.map(|fitted| {
            let values = fitted.estimate.coefficients.iter().chain([&fitted.estimate.sd]);
            out.iter_mut().zip(values).for_each(|(out, value)| *out = *value);
        }))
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
    ) -> Option<Result<(), Failure>> {
        let (size, first) = (out.len() - 1, usize::from(settings.intercept));
        let length = self.rows.len().next_multiple_of(8);
        self.x.clear();
        self.x.resize((size + 1) * length, 0.0);
        self.weights.clear();
        self.weights.resize(length, 0.0);
        self.weights
            .iter_mut()
            .zip(&self.rows)
            .for_each(|(root, &i)| *root = data.weights.map_or(1.0, |all| all[i].sqrt()));
        for (j, column) in self.x.chunks_mut(length).skip(first).enumerate() {
            let (values, stride) =
                if j < data.columns { (&data.x[j..], data.columns) } else { (data.y, 1) };
            column.iter_mut().zip(&self.rows).for_each(|(x, i)| *x = values[i * stride]);
        }
        let (roots, total) = (&self.weights[..], dot(&self.weights, &self.weights));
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
        ridge.response = (total, level, sd);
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
fn dot(a: &[f64], b: &[f64]) -> f64 {
    let mut sums = [0.0; 8];
    for (a, b) in a.as_chunks::<8>().0.iter().zip(b.as_chunks::<8>().0) {
        (0..8).for_each(|lane| sums[lane] += a[lane] * b[lane]);
    }
    ((sums[0] + sums[4]) + (sums[2] + sums[6])) + ((sums[1] + sums[5]) + (sums[3] + sums[7]))
}
