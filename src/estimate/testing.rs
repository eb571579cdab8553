//! What the engines' tests share.

use super::{Batch, Engine};
use crate::family::{Block, Method};
use crate::runtime::{Job, Status};

pub const VALUES: [f64; 8] = [0.21, 0.34, 0.12, 0.56, 0.43, 0.29, 0.71, 0.38];

/// The summary of one group. With `upper`, rows may be censored.
pub fn summarize(engine: &dyn Engine, x: &[f64], upper: Option<&[f64]>) -> Vec<f64> {
    let layout = engine.layout();
    let rows = x.len() / layout.components;
    let (upper, bounds) = (upper.map(Into::into), vec![0, rows]);
    let mut summary = vec![0.0; layout.summary + layout.per_row * rows];
    let block = Block { x: x.into(), upper, bounds, ..Block::default() };
    engine.summarizer().unwrap().summarize(&block, &mut summary);
    summary
}

pub fn estimate(engine: &dyn Engine, summary: &[f64], method: Method) -> Result<Vec<f64>, Status> {
    let (mut row, mut status) = (vec![0.0; engine.layout().row()], [Status::Ok]);
    let batch = Batch { summaries: summary, priors: &[] };
    engine.estimate_all(&Job::default(), batch, method, &mut row, &mut status).unwrap();
    row.truncate(engine.layout().params);
    status[0].into_result().map(|()| row)
}

#[track_caller]
pub fn assert_close(found: &[f64], expected: &[f64], tolerance: f64) {
    let is_close = |(a, b): (&f64, &f64)| (a - b).abs() <= tolerance * b.abs();
    let agree = found.len() == expected.len() && found.iter().zip(expected).all(is_close);
    assert!(agree, "{found:?} is not {expected:?}");
}
