//! What plain coefficients say of new rows, and responses that are drawn from that.

use faer::Accum;

use super::{Response, Row};
use crate::linear::{dot, short_dot};
use crate::numeric::matrix::{columns, columns_mut, product};
use crate::runtime::{Job, Output, Result, chunks, stream};

/// The values that one task reads or writes.
const TASK_VALUES: usize = 1 << 17;

/// Rows of slopes with their intercepts: `width` of them for each model.
pub struct Plain<'a> {
    pub slopes: &'a [f64],
    pub intercepts: &'a [f64],
    pub width: usize,
    /// Each row's model, if there are several.
    pub owners: Option<&'a [u32]>,
}

impl Plain<'_> {
    /// Row after row, the scores after `link`, which takes runs of them class after class.
    pub fn predict(
        &self,
        job: &Job,
        x: &[f64],
        rows: usize,
        link: impl Fn(&mut [f64]) + Sync,
    ) -> Result<Vec<f64>> {
        let &Self { slopes, intercepts, width, owners } = self;
        let size = x.len() / rows.max(1);
        let dot = if size < 16 { short_dot } else { dot };
        by_rows(job, rows, (TASK_VALUES / (width + size)).max(16), width, |first, out| {
            let (count, mut scores) = (out.len() / width, vec![0.0; out.len()]);
            let shared = owners.is_none() && width > 1 && size > 0;
            if shared {
                let x = columns(&x[first * size..][..count * size], size).transpose();
                product(columns_mut(&mut scores, count), Accum::Replace, x, columns(slopes, size));
            }
            for (class, scores) in scores.chunks_mut(count).enumerate() {
                for (i, score) in (first..).zip(scores) {
                    let k = class + width * owners.map_or(0, |owners| owners[i] as usize);
                    let own = || dot(&x[i * size..][..size], &slopes[k * size..][..size]);
                    *score = intercepts[k] + if shared { *score } else { own() };
                }
            }
            link(&mut scores);
            columns_mut(out, width).copy_from(columns(&scores, count).transpose());
        })
    }
}

/// A response for each set of scores, of which each row has `count`. The dispersions are taken in
/// turn, and again when they are spent.
pub fn simulate(
    job: &Job,
    response: &dyn Response,
    (scores, count): (&[f64], usize),
    dispersions: &[f64],
    exposures: Option<&[f64]>,
    seed: u64,
) -> Result<Vec<f64>> {
    let width = response.facts().width;
    let (rows, stride) = (scores.len() / (width * count), TASK_VALUES.div_ceil(width * count));
    by_rows(job, rows, stride, count, |first, out| {
        let rng = &mut stream(seed, first);
        let mut dispersions = dispersions.iter().cycle().skip(first * count % dispersions.len());
        let mut sets = scores[first * count * width..].chunks(width);
        for (i, out) in (first..).zip(out.chunks_mut(count)) {
            let exposure = exposures.map_or(1.0, |exposures| exposures[i]);
            for ((out, scores), &dispersion) in out.iter_mut().zip(&mut sets).zip(&mut dispersions)
            {
                *out = response.draw(Row { scores, dispersion, exposure }, rng);
            }
        }
    })
}

/// A table of this width, of which `fill(first row, out)` writes `stride` rows at a time.
fn by_rows(
    job: &Job,
    rows: usize,
    stride: usize,
    width: usize,
    fill: impl Fn(usize, &mut [f64]) + Sync,
) -> Result<Vec<f64>> {
    let mut table = Output::new(rows, width)?;
    let mut cut = table.cutter();
    let tasks = chunks(0..rows, stride).map(move |some| (some.start, cut(some.len() * width)));
    job.map(tasks, |(first, part)| {
        fill(first, part.claim());
        Ok(())
    })?;
    Ok(table.finish())
}
