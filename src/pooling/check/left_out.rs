//! Each row is scored by a fit of the other rows of its group.
//!
//! The group is really fitted again. Reweighting its posterior would be quicker, but fails for the
//! rows that matter most: without an outlier, the posterior lies where it had no nodes. Rows that
//! differ in age are predicted only from older ones.

use std::collections::HashMap;

use rand::RngExt;

use super::{Scored, score_run};
use crate::batch::faded;
use crate::estimate::{Batch, Engine};
use crate::family::{Block, Group, Joint, Method, Row};
use crate::runtime::{Job, Result, Status, sort_by, stream};

/// A group of up to 32 different rows is fitted without each in turn. A larger one is cut into
/// folds, which together have about this many rows. That raises its loss by at most 0.002 nats.
const FOLD_ROWS: usize = 1 << 10;
const LEAST_FOLDS: usize = 4;
/// To show how a calibration changes with the size of a group, so many of its rows also predict
/// `PREDICTED` others.
const SMALLER_SIZES: [usize; 4] = [0, 1, 4, 16];
const PREDICTED: usize = 2;
/// One forecast scores so many rows, or in a long group this share of them.
const AHEAD: (usize, usize) = (3, 256);
/// All forecasts together are made from at most about so many rows.
const HISTORY_ROWS: usize = 1 << 21;
/// So many rows tell two half-lives or two row weights apart, if the difference matters.
const TUNING_ROWS: usize = 1 << 13;
/// They span at least so many of a group's times, since all groups may share one odd period.
const LEAST_PERIODS: usize = 6;
/// The rows within so many half-lives of the latest stand for a smaller group.
const RECENT: f64 = 2.0;
/// Trials to a task.
const TASK: usize = 128;

/// How a group's rows become its estimate.
#[derive(Clone, Copy)]
pub struct Rule<'a> {
    pub engine: &'a dyn Engine,
    /// In place of the engine's own: one for each group of the sample, one for all, or none.
    pub priors: &'a [Joint],
    pub row_weight: f64,
    pub method: Method,
}

impl<'a> Rule<'a> {
    pub fn prior(self, group: usize) -> Option<&'a Joint> {
        self.priors.get(group.checked_rem(self.priors.len())?)
    }

    pub fn summarize(self, rows: &[Row]) -> Result<Vec<f64>> {
        let layout = self.engine.layout();
        let mut summary = vec![0.0; layout.summary + layout.per_row * rows.len()];
        self.engine.summarizer()?.summarize(&Block::of(rows, layout), &mut summary);
        let length = layout.records(&summary).next().map_or(0, <[f64]>::len);
        summary.truncate(length);
        Ok(summary)
    }

    pub fn estimate(self, job: &Job, group: usize, summary: &[f64]) -> Result<Option<Vec<f64>>> {
        let (mut row, mut status) = (vec![0.0; self.engine.layout().row()], [Status::Ok]);
        let batch = Batch {
            summaries: summary,
            priors: self.prior(group).map_or(&[], std::slice::from_ref),
        };
        self.engine.estimate_all(job, batch, self.method, &mut row, &mut status)?;
        row.truncate(self.engine.layout().params);
        Ok((status == [Status::Ok]).then_some(row))
    }

    fn score(self, job: &Job, trial: &Trial, has_tails: bool) -> Result<Vec<Scored>> {
        let mut scored: Vec<_> =
            trial.rows.iter().map(|_| Scored::new(0, 0.0, trial.summary[0])).collect();
        let mut summary = trial.summary.clone();
        self.engine.summarizer()?.reweigh(&mut summary, self.row_weight);
        let Some(params) = self.estimate(job, trial.group, &summary)? else { return Ok(scored) };
        let (group, mut rest) =
            (Group { summary: &summary, prior: self.prior(trial.group) }, &mut scored[..]);
        for rows in trial.rows.chunk_by(|a, b| a.size == b.size) {
            let (size, out) = (rows[0].size, rest.split_off_mut(..rows.len()).unwrap_or_default());
            let Some(estimate) = self.engine.member(&summary, &params, size) else { continue };
            let predictive =
                if has_tails { self.engine.rough_predictive(job, group, size)? } else { None };
            let x: Vec<f64> = rows.iter().map(|row| row.value).collect();
            score_run(&*estimate, predictive.as_deref(), (rows, &x), out);
        }
        self.engine.family().raised().map(|()| scored)
    }
}

/// Some rows, and the summary that they are predicted from.
struct Trial {
    group: usize,
    summary: Vec<f64>,
    rows: Vec<Row>,
}

/// The trials of a sample. Counts have few different ones, so each is kept once.
#[derive(Default)]
pub struct Trials {
    distinct: Vec<Trial>,
    /// For each row: its group, the row, its trial and its place there.
    rows: Vec<(usize, Row, usize, usize)>,
}

/// Some rows, and those that they are predicted from.
type Split = [Vec<Row>; 2];

/// The rows in an order that does not depend on how they came, the oldest first, and with copies as
/// whole weights.
fn canonical(rows: &[Row]) -> Vec<Row> {
    let mut rows = rows.to_vec();
    let key = |row: &Row| [-row.age, row.size, row.entry, row.value, row.upper, row.weight];
    sort_by(&mut rows, |a, b| key(a).partial_cmp(&key(b)).expect("clean rows have no NaN"));
    rows.dedup_by(|row, kept| {
        let is_copy = key(row)[..5] == key(kept)[..5] && kept.weight >= 1.0;
        kept.weight += if is_copy { row.weight } else { 0.0 };
        is_copy
    });
    rows
}

/// One copy of a row: all of it, unless its weight stands for several.
fn one_copy(row: Row) -> Row {
    Row { weight: row.weight.min(1.0), ..row }
}

/// Each fold's rows, and the others. Only one copy of a row is left out.
fn folds(rows: &[Row], _group: usize) -> Vec<Split> {
    let count = rows.len().min(LEAST_FOLDS.max(FOLD_ROWS / rows.len().max(1)));
    let fold = |fold: usize| {
        let mut rest = rows.to_vec();
        rest[fold..].iter_mut().step_by(count).for_each(|row| row.weight -= one_copy(*row).weight);
        rest.retain(|row| row.weight > 0.0);
        [rows[fold..].iter().step_by(count).copied().collect(), rest]
    };
    (0..count).map(fold).collect()
}

/// Which rows are predicted where they differ in age: runs of rows from a group's later half.
#[derive(Clone, Copy)]
pub struct Forecasts {
    /// Of so many of the latest runs, at most so many.
    pub reach: usize,
    pub most: usize,
    /// The ages count as so many times as great.
    pub rate: f64,
}

impl Forecasts {
    pub const ALL: Self = Self { reach: usize::MAX, most: usize::MAX, rate: 1.0 };

    /// What is tuned for the future is best judged on no older rows than it takes.
    pub fn latest(groups: usize) -> Self {
        Self { reach: TUNING_ROWS.div_ceil(AHEAD.0 * groups.max(1)), ..Self::ALL }
    }

    /// Each run, with the faded rows before it. Where runs must be passed over, the groups take
    /// different ones.
    fn split(self, rows: &[Row], group: usize) -> Vec<Split> {
        let (later, length) = (&rows[rows.len() / 2..], AHEAD.0.max(rows.len() / AHEAD.1));
        let periods = later.chunk_by(|a, b| a.age == b.age).rev().take(LEAST_PERIODS);
        let least = periods.map(<[Row]>::len).sum::<usize>().div_ceil(length);
        let runs = later.rchunks(length).take(self.reach.max(least));
        let step = runs.len().div_ceil(self.most.max(1)).max(1);
        let forecast = |run: &[Row]| {
            let before = &rows[..rows.partition_point(|row| row.age > run[0].age)];
            [run.to_vec(), faded(before, self.rate)]
        };
        runs.skip(group % step).step_by(step).map(forecast).collect()
    }
}

/// Copies of rows in a random order, each predicted from some of those before it.
fn prefixes(rows: &[Row], group: usize) -> Vec<Split> {
    let recent = rows.iter().filter(|row| row.age <= rows[rows.len() - 1].age + RECENT);
    let (mut rest, mut order) = (recent.copied().collect::<Vec<_>>(), Vec::new());
    let mut rng = stream(0, group);
    while !rest.is_empty() && order.len() < SMALLER_SIZES[3] + PREDICTED {
        let mut place = rng.random::<f64>() * rest.iter().map(|row| row.weight).sum::<f64>();
        let passes = |row: &Row| (place -= row.weight, place < 0.0).1;
        let index = rest.iter().position(passes).unwrap_or(0);
        order.push(one_copy(rest[index]));
        rest[index].weight -= one_copy(rest[index]).weight;
        rest.retain(|row| row.weight > 0.0);
    }
    // Without rows, a group's own level decides the score, so a second row would repeat the first.
    let prefix = |size: usize| {
        let predicted = order[size..].iter().take(if size == 0 { 1 } else { PREDICTED });
        [predicted.copied().collect(), order[..size].to_vec()]
    };
    SMALLER_SIZES.into_iter().filter(|&size| size + 1 < order.len()).map(prefix).collect()
}

impl Trials {
    /// With each row left out of its group, from the `first` group on.
    pub fn left_out(
        job: &Job,
        rule: Rule,
        sample: &[&[Row]],
        first: usize,
        forecasts: Forecasts,
    ) -> Result<Self> {
        if sample.iter().all(|rows| rows.iter().all(|row| row.age == rows[0].age)) {
            return Self::new(job, rule, sample, first, folds);
        }
        let count: usize = sample.iter().map(|rows| rows.len()).sum();
        let forecasts = Forecasts { most: forecasts.most.min(HISTORY_ROWS / count), ..forecasts };
        Self::new(job, rule, sample, first, |rows, group| forecasts.split(rows, group))
    }

    /// With a few rows of each group predicted from fewer others.
    pub fn smaller(job: &Job, rule: Rule, sample: &[&[Row]]) -> Result<Self> {
        Self::new(job, rule, sample, 0, prefixes)
    }

    fn new(
        job: &Job,
        rule: Rule,
        sample: &[&[Row]],
        first: usize,
        split: impl Fn(&[Row], usize) -> Vec<Split> + Sync,
    ) -> Result<Self> {
        let groups: Vec<_> = sample.iter().enumerate().skip(first).collect();
        let parts = job.map(groups.chunks(TASK), |groups| {
            let splits = groups.iter().flat_map(|&(group, rows)| {
                split(&canonical(rows), group).into_iter().map(move |split| (group, split))
            });
            let trial = |(group, [rows, rest]): (_, Split)| {
                Ok(Trial { group, summary: rule.summarize(&rest)?, rows })
            };
            splits.map(trial).collect::<Result<Vec<_>>>()
        })?;
        let (mut trials, mut known) = (Self::default(), HashMap::new());
        for trial in parts.into_iter().flatten() {
            let (group, mut index) = (trial.group, trials.distinct.len());
            // Faded rows are never alike.
            let may_recur = rule.engine.layout().support.whole && trial.summary[0].fract() == 0.0;
            if rule.priors.len() <= 1 && (may_recur || trial.summary[0] == 0.0) {
                let ends =
                    trial.rows.iter().flat_map(|row| [row.value, row.upper, row.size, row.entry]);
                let key = trial.summary.iter().copied().chain(ends).map(f64::to_bits);
                index = *known.entry(key.collect::<Vec<_>>()).or_insert(index);
            }
            trials
                .rows
                .extend(trial.rows.iter().enumerate().map(|(at, &row)| (group, row, index, at)));
            trials.distinct.extend((index == trials.distinct.len()).then_some(trial));
        }
        Ok(trials)
    }

    /// Each row's loss, and if it `has_tails` its place under the estimate and the predictive.
    pub fn score(&self, job: &Job, rule: Rule, has_tails: bool) -> Result<Vec<Scored>> {
        // Few trials may be those of large groups, which all threads should share.
        let task = TASK.min(self.distinct.len() / TASK).max(1);
        let each = job.map(self.distinct.chunks(task), |trials| {
            trials.iter().map(|trial| rule.score(job, trial, has_tails)).collect::<Result<Vec<_>>>()
        })?;
        let scored = |&(group, row, trial, at): &(usize, Row, usize, usize)| Scored {
            group,
            weight: row.weight,
            ..each[trial / task][trial % task][at]
        };
        Ok(self.rows.iter().map(scored).collect())
    }

    /// The rows' scores under the maximum likelihood estimate of them all.
    pub fn pooled(&self, job: &Job, engine: &dyn Engine) -> Result<Vec<Scored>> {
        let rule = Rule { engine, priors: &[], row_weight: 1.0, method: Method::Mle };
        let rows: Vec<Row> = self.rows.iter().map(|&(_, row, ..)| row).collect();
        let trial = Trial { group: 0, summary: rule.summarize(&rows)?, rows };
        let scored = rule.score(job, &trial, false)?.into_iter().zip(&self.rows);
        Ok(scored
            .map(|(own, &(group, row, ..))| Scored { group, weight: row.weight, ..own })
            .collect())
    }
}
