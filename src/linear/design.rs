//! The rows of a linear model, in blocks that stay in the cache.

use std::cmp::Ordering;
use std::ops::Range;

use faer::{Accum, Mat, MatRef, RowRef};

use super::kernels::{dot, scale_rows};
use crate::numeric::matrix::{columns, columns_mut, product};
use crate::runtime::{Error, Job, Result, chunks};

pub const BLOCK: usize = 256;
/// The most coefficients of one model. Each step factorises a matrix of that size.
pub const MAX_SIZE: usize = 2000;
/// Squares around a value so many sds from the mean, such as a far row of little weight, lose six
/// digits of the variance.
pub const FAR: f64 = 1e3;
/// The multiplications that make a task worth a thread.
const TASK_COST: usize = 1 << 21;

/// The caller's rows.
#[derive(Clone, Copy, Default)]
pub struct Data<'a> {
    /// Row after row.
    pub x: &'a [f64],
    pub columns: usize,
    pub y: &'a [f64],
    /// Frequencies, times any exposures.
    pub weights: Option<&'a [f64]>,
    /// The frequencies alone, where the weights also hold exposures.
    pub counts: Option<&'a [f64]>,
}

impl Data<'_> {
    pub fn row(&self, i: usize) -> &[f64] {
        &self.x[i * self.columns..][..self.columns]
    }

    pub fn weight(&self, i: usize) -> f64 {
        self.weights.map_or(1.0, |weights| weights[i])
    }

    /// The number of cases that a row stands for.
    pub fn count(&self, i: usize) -> f64 {
        self.counts.map_or(self.weight(i), |counts| counts[i])
    }

    /// A row's exposure, which is 1 unless the weights hold them.
    pub fn exposure(&self, i: usize) -> f64 {
        self.counts.map_or(1.0, |counts| self.weight(i) / counts[i])
    }

    /// A row's response as it was seen, and not as a rate, with its exposure.
    pub fn case(&self, i: usize) -> (f64, f64) {
        (count_at(self.y[i], self.exposure(i)), self.exposure(i))
    }

    /// The rows that have any weight.
    pub fn used(&self) -> impl Iterator<Item = usize> {
        (0..self.y.len()).filter(|&i| self.weight(i) > 0.0)
    }

    /// The distinct rows in a fixed order, with their total weights, so that neither their order
    /// nor a weight in place of copies changes a random result.
    pub fn distinct(&self) -> (Vec<usize>, Vec<f64>) {
        let lead = |i: usize| self.row(i).first().unwrap_or(&self.y[i]) + 0.0;
        let mut order: Vec<(f64, usize)> = self.used().map(|i| (lead(i), i)).collect();
        let compare = |a: &(f64, usize), b: &(f64, usize)| {
            let rest = |i: usize| self.row(i).iter().copied().chain([self.y[i], self.exposure(i)]);
            a.0.total_cmp(&b.0)
                .then_with(|| rest(a.1).partial_cmp(rest(b.1)).unwrap_or(Ordering::Equal))
        };
        crate::runtime::sort_by(&mut order, compare);
        let copies = order.chunk_by(|a, b| compare(a, b).is_eq());
        let total = |same: &[(f64, usize)]| same.iter().map(|row| self.weight(row.1)).sum::<f64>();
        copies.map(|same| (same[0].1, total(same))).unzip()
    }
}

/// The count that has this rate. A whole one is freed of the rounding of the rate.
pub fn count_at(rate: f64, exposure: f64) -> f64 {
    let count = rate * exposure;
    let is_whole = exposure != 1.0 && (count - count.round()).abs() < 8.0 * f64::EPSILON * count;
    if is_whole { count.round() } else { count }
}

#[derive(Clone)]
pub struct Design {
    /// [`BLOCK`] rows each, but for the last.
    pub blocks: Vec<Mat<f64>>,
    pub y: Vec<f64>,
    pub weights: Vec<f64>,
    /// What a regression adds to each row's predictor, or nothing. Gibbs posteriors have none.
    pub offsets: Vec<f64>,
    pub intercept: bool,
    pub size: usize,
}

impl Design {
    /// The distinct rows, led by a column of ones if there is an intercept.
    pub fn new(job: &Job, data: Data, intercept: bool) -> Result<Self> {
        let (rows, weights) = data.distinct();
        Self::of_rows(job, data, intercept, &rows, weights)
    }

    /// These rows, with these weights.
    pub fn of_rows(
        job: &Job,
        data: Data,
        intercept: bool,
        rows: &[usize],
        weights: Vec<f64>,
    ) -> Result<Self> {
        let y = rows.iter().map(|&i| data.y[i]).collect();
        Self::gather(job, data.columns, intercept, y, weights, |i| data.row(rows[i]))
    }

    /// Turns rates, whose weights hold these exposures, into counts with offsets.
    pub fn offset_by(&mut self, exposures: &[f64]) {
        for (i, &exposure) in exposures.iter().enumerate() {
            (self.y[i], self.weights[i]) =
                (count_at(self.y[i], exposure), self.weights[i] / exposure);
        }
        self.offsets = exposures.iter().map(|exposure| exposure.ln()).collect();
    }

    /// Adds any offsets to the predictors of a block.
    pub fn add_offsets(&self, block: usize, f: &mut [f64]) {
        let offsets = self.offsets.get(self.span(block)).unwrap_or_default();
        f.iter_mut().zip(offsets).for_each(|(f, offset)| *f += offset);
    }

    /// The mean of what the offsets multiply a mean by.
    pub fn mean_exposure(&self) -> f64 {
        let exposures: Vec<f64> = self.offsets.iter().map(|offset| offset.exp()).collect();
        if exposures.is_empty() { 1.0 } else { self.average(&exposures) }
    }

    /// All rows, as they stand.
    pub fn in_order(job: &Job, data: Data, intercept: bool) -> Result<Self> {
        let weights = (0..data.y.len()).map(|i| data.weight(i)).collect();
        Self::gather(job, data.columns, intercept, data.y.to_vec(), weights, |i| data.row(i))
    }

    pub fn gather<'a>(
        job: &Job,
        columns: usize,
        intercept: bool,
        y: Vec<f64>,
        weights: Vec<f64>,
        row: impl Fn(usize) -> &'a [f64] + Sync,
    ) -> Result<Self> {
        let size = columns + usize::from(intercept);
        if !(1..=MAX_SIZE).contains(&size) {
            return Err(Error::invalid(format!(
                "the model has {size} coefficients, but needs from 1 to {MAX_SIZE}"
            )));
        }
        let mut design =
            Self { blocks: Vec::new(), y, weights, offsets: Vec::new(), intercept, size };
        let block = |rows: Range<usize>| {
            let mut block = Mat::ones(rows.len(), size);
            for (place, i) in rows.enumerate() {
                let cells = block.row_mut(place).iter_mut().skip(size - columns);
                cells.zip(row(i)).for_each(|(cell, x)| *cell = *x);
            }
            block
        };
        let tasks = chunks(0..design.rows(), BLOCK * design.blocks_per_task(32 * size));
        let parts =
            job.map(tasks, |rows| Ok(chunks(rows, BLOCK).map(block).collect::<Vec<_>>()))?;
        design.blocks = parts.into_iter().flatten().collect();
        Ok(design)
    }

    /// Some of the rows, with their weights times `factor`.
    pub fn part(&self, rows: Range<usize>, factor: f64) -> Self {
        let weights = self.weights[rows.clone()].iter().map(|weight| factor * weight).collect();
        let y = self.y[rows.clone()].to_vec();
        let offsets = self.offsets.get(rows.clone()).unwrap_or_default().to_vec();
        let row = |i| self.row(rows.start + i);
        Self { offsets, ..Self::from_rows(self.intercept, self.size, y, weights, row) }
    }

    /// From a few rows that already have any column of ones.
    pub fn from_rows<'a>(
        intercept: bool,
        size: usize,
        y: Vec<f64>,
        weights: Vec<f64>,
        row: impl Fn(usize) -> RowRef<'a, f64>,
    ) -> Self {
        let block =
            |rows: Range<usize>| Mat::from_fn(rows.len(), size, |i, j| row(rows.start + i)[j]);
        let blocks = chunks(0..y.len(), BLOCK).map(block).collect();
        Self { blocks, y, weights, offsets: Vec::new(), intercept, size }
    }

    pub fn rows(&self) -> usize {
        self.y.len()
    }

    pub fn total_weight(&self) -> f64 {
        self.weights.iter().sum()
    }

    /// The weighted mean of one value for each row.
    pub fn average(&self, values: &[f64]) -> f64 {
        dot(&self.weights, &values[..self.rows()]) / self.total_weight()
    }

    pub fn row(&self, i: usize) -> RowRef<'_, f64> {
        self.blocks[i / BLOCK].row(i % BLOCK)
    }

    /// The rows of a block.
    pub fn span(&self, block: usize) -> Range<usize> {
        block * BLOCK..self.rows().min((block + 1) * BLOCK)
    }

    /// For work that costs so many multiplications a row.
    pub fn blocks_per_task(&self, cost: usize) -> usize {
        TASK_COST.div_ceil(BLOCK * cost).max(self.rows() / BLOCK / 64)
    }

    pub fn tasks(&self, cost: usize) -> impl Iterator<Item = Range<usize>> + use<> {
        chunks(0..self.blocks.len(), self.blocks_per_task(cost))
    }

    /// For each row of coefficients, the predictor of every row, without its offset.
    pub fn predictors(&self, points: &[f64]) -> Vec<f64> {
        let mut all = vec![0.0; self.rows() * (points.len() / self.size)];
        for (block, x) in self.blocks.iter().enumerate() {
            let out = columns_mut(&mut all, self.rows()).get_mut(self.span(block), ..);
            product(out, Accum::Replace, x, columns(points, self.size));
        }
        all
    }

    /// For each row of coefficients, the weighted sum of what `transform(y, f)` leaves in `f`.
    pub fn totals(
        &self,
        job: &Job,
        points: &[f64],
        weights: &[f64],
        transform: impl Fn(&[f64], &mut [f64]) + Sync,
    ) -> Result<Vec<f64>> {
        // The predictors of so many points stay in the cache.
        const POINTS: usize = 64;
        let batch = (TASK_COST / (self.rows().max(1) * (self.size + 8))).max(POINTS);
        let parts = job.map(points.chunks(batch * self.size), |points| {
            let mut totals = vec![0.0; points.len() / self.size];
            let mut f = Mat::zeros(self.rows().min(BLOCK), totals.len().min(POINTS));
            for (block, x) in self.blocks.iter().enumerate() {
                job.check(0.0)?;
                let (y, weights) = (&self.y[self.span(block)], &weights[self.span(block)]);
                for (some, totals) in
                    points.chunks(POINTS * self.size).zip(totals.chunks_mut(POINTS))
                {
                    let out = f.get_mut(..y.len(), ..totals.len());
                    product(out, Accum::Replace, x, columns(some, self.size));
                    for (k, total) in totals.iter_mut().enumerate() {
                        let f = &mut f.col_as_slice_mut(k)[..y.len()];
                        self.add_offsets(block, f);
                        transform(y, f);
                        *total += dot(weights, f);
                    }
                }
            }
            Ok(totals)
        })?;
        Ok(parts.concat())
    }

    /// The same responses and weights, with so many other columns.
    pub fn map_blocks(&self, size: usize, map: impl Fn(&Mat<f64>) -> Mat<f64>) -> Self {
        let (y, weights, offsets) = (self.y.clone(), self.weights.clone(), self.offsets.clone());
        Self { blocks: self.blocks.iter().map(map).collect(), y, weights, offsets, size, ..*self }
    }

    /// XᵀWX, over every so many blocks.
    pub fn products(&self, job: &Job, stride: usize) -> Result<Mat<f64>> {
        let (size, blocks) = (self.size, self.blocks.len().div_ceil(stride));
        let parts = job.map(chunks(0..blocks, self.blocks_per_task(size * size)), |some| {
            let (mut sums, mut space) =
                (Mat::zeros(size, size), vec![0.0; size * self.rows().min(BLOCK)]);
            for block in some.map(|k| k * stride) {
                let x = &self.blocks[block];
                let weighted = weigh(x, &self.weights[self.span(block)], &mut space);
                product(&mut sums, Accum::Add, x.transpose(), weighted);
            }
            Ok(sums)
        })?;
        Ok(parts.into_iter().reduce(|a, b| a + b).unwrap_or_else(|| Mat::zeros(size, size)))
    }

    pub fn column(&self, j: usize) -> impl Iterator<Item = f64> + Clone {
        self.blocks.iter().flat_map(move |block| block.col_as_slice(j)).copied()
    }

    /// The weighted mean and sd of one value for each row, or without an intercept 0 and the root
    /// mean square. Equal values have the sd 0 exactly.
    pub fn spread(&self, values: impl Iterator<Item = f64> + Clone) -> (f64, f64) {
        let first = if self.intercept { values.clone().next().unwrap_or(0.0) } else { 0.0 };
        let around = |origin: f64| {
            let add = |(total, sum, squares): (f64, f64, f64), (i, x): (usize, f64)| {
                let (weight, d) = (self.weights[i], x - origin);
                (total + weight, sum + weight * d, squares + weight * d * d)
            };
            let (total, sum, squares) = values.clone().enumerate().fold((0.0, 0.0, 0.0), add);
            let shift = if self.intercept { sum / total } else { 0.0 };
            (origin + shift, (squares / total - shift * shift).max(0.0).sqrt())
        };
        let (mean, sd) = around(first);
        if (mean - first).abs() > FAR * sd { around(mean) } else { (mean, sd) }
    }
}

/// Writes the rows times their factors.
pub fn weigh<'a>(x: &Mat<f64>, factors: &[f64], space: &'a mut [f64]) -> MatRef<'a, f64> {
    for (j, out) in space.chunks_mut(x.nrows()).take(x.ncols()).enumerate() {
        scale_rows(x.col_as_slice(j), factors, out);
    }
    columns(&space[..x.nrows() * x.ncols()], x.nrows())
}
