//! Responses that are drawn at given scores.

use super::{Response, Row};
use crate::runtime::{Job, Output, Result, chunks, stream};

/// The scores that one task reads.
const TASK_SCORES: usize = 1 << 16;

/// A response for each set of scores, of which each row has `count`. The dispersions are taken one
/// after the other, and again when they are spent.
pub fn simulate(
    job: &Job,
    response: &dyn Response,
    (scores, count): (&[f64], usize),
    dispersions: &[f64],
    exposures: Option<&[f64]>,
    seed: u64,
) -> Result<Vec<f64>> {
    let width = response.facts().width;
    let (rows, stride) = (scores.len() / (width * count), TASK_SCORES.div_ceil(width * count));
    let mut table = Output::new(rows, count)?;
    let mut cut = table.cutter();
    let tasks = chunks(0..rows, stride).map(move |some| (some.start, cut(some.len() * count)));
    job.map(tasks, |(first, part)| {
        let (rng, done) = (&mut stream(seed, first), first * count);
        let dispersions = dispersions.iter().cycle().skip(done % dispersions.len());
        let mut sets = scores[done * width..].chunks(width).zip(dispersions);
        for (i, out) in (first..).zip(part.claim().chunks_mut(count)) {
            let exposure = exposures.map_or(1.0, |exposures| exposures[i]);
            for (out, (scores, &dispersion)) in out.iter_mut().zip(&mut sets) {
                *out = response.draw(Row { scores, dispersion, exposure }, rng);
            }
        }
        Ok(())
    })?;
    Ok(table.finish())
}
