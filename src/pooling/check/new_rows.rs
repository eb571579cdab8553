//! Scores new rows under a fit.

use std::ops::Range;

use super::{Scored, score_run};
use crate::batch::{Fit, Groups, Owners, Rows, Target};
use crate::family::Row;
use crate::runtime::{Error, Job, Result, chunks, concat};

const TASK_ROWS: usize = 1 << 10;

/// The rows that have no missing value and some weight. They have a place under the estimate and
/// the predictive only if the fit `has_tails`.
pub fn score_new_rows(
    job: &Job,
    fit: &Fit,
    (rows, groups): (&Rows, &Groups),
    owners: Option<Owners>,
    has_tails: bool,
) -> Result<Vec<Scored>> {
    let width = fit.layout().components;
    rows.check_length(groups.rows(), width)?;
    let score = |positions: Range<usize>| {
        let block = rows.read(&groups.select(positions.clone()), Vec::new(), width);
        let mut scored = Vec::new();
        for (group, places) in groups.segments(positions) {
            let (fit, owner) = fit.owner(owners, group)?;
            let is_complete = |&(place, row): &(usize, Row)| {
                let numbers = block.x[place * width..][..width].iter();
                !numbers.chain(&[row.upper, row.weight, row.size, row.entry]).any(|x| x.is_nan())
                    && row.weight != 0.0
            };
            let own: Vec<_> =
                places.map(|place| (place, block.row(place, width))).filter(is_complete).collect();
            for run in own.chunk_by(|a, b| a.1.size == b.1.size) {
                let rows = run.iter().map(|&(_, row)| checked(row)).collect::<Result<Vec<_>>>()?;
                let x: Vec<f64> = run
                    .iter()
                    .flat_map(|(at, _)| &block.x[at * width..][..width])
                    .copied()
                    .collect();
                let (start, size) = (scored.len(), block.sizes.as_ref().map(|_| rows[0].size));
                scored.extend(
                    rows.iter().map(|row| Scored::new(group, row.weight, fit.summary(owner)[0])),
                );
                let Some(estimate) = fit.distribution(job, &Target::Estimate, owner, size)? else {
                    continue;
                };
                let predictive =
                    has_tails.then(|| fit.distribution(job, &Target::Predictive, owner, size));
                let predictive = predictive.transpose()?.flatten();
                score_run(&*estimate, predictive.as_deref(), (&rows, &x), &mut scored[start..]);
            }
        }
        fit.raised().map(|()| scored)
    };
    concat(job.map(chunks(0..groups.rows(), TASK_ROWS), score)?.iter().map(Vec::as_slice))
}

fn checked(row: Row) -> Result<Row> {
    let Row { value, weight, .. } = row;
    if !(weight > 0.0 && weight.is_finite()) {
        Err(Error::invalid(format!("weights must be finite and not negative, not {weight}")))
    } else if row.upper < value {
        Err(Rows::reversed_interval(value))
    } else {
        Ok(row)
    }
}
