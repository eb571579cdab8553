//! Scores, draws and intervals from the fits of a batch. A group without an estimate gives NaN.

use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::{Fit, Groups, Rows, Selection, Target};
use crate::distribution::{Distribution, Query, no_moments, with_entry};
use crate::family::{Block, Size};
use crate::inference::Posterior;
use crate::runtime::{
    Error, Job, Output, Result, Status, Stream, chunks, collect, reserve, stream,
};

/// The size of one task, which far outweighs the cost of handing it to a thread.
const SCORE_ROWS: usize = 1 << 10;
const DRAW_VALUES: usize = 1 << 16;
/// Setting up a group's distribution may take a quadrature, so a task has at most so many.
const TASK_GROUPS: usize = 1 << 7;

/// Which fit each group of new rows belongs to.
#[derive(Clone, Copy)]
pub struct Owners<'a> {
    pub fits: &'a [u32],
    /// For the keys that were not fitted, the fit of groups with no data. They are numbered on from
    /// the fit's own, unless one serves all.
    pub unseen: Option<&'a Fit>,
}

impl Fit {
    /// Answers the query for each row. Without owners, the rows of group `i` belong to the fit `i`.
    pub fn score(
        &self,
        job: &Job,
        target: &Target,
        query: Query,
        rows: &Rows,
        groups: &Groups,
        owners: Option<Owners>,
    ) -> Result<Vec<f64>> {
        rows.check_length(groups.rows(), self.layout.components)?;
        let score = |positions: Range<usize>, out: &mut [f64]| {
            let _room = reserve(2 * positions.len() * self.layout.components * size_of::<f64>())?;
            let block =
                rows.read(&groups.select(positions.clone()), Vec::new(), self.layout.components);
            if let (Query::Quantile, Some(p)) =
                (query, block.x.iter().find(|p| !(p.is_nan() || (0.0..=1.0).contains(*p))))
            {
                return Err(Error::invalid(format!(
                    "a probability must lie between 0 and 1, not {p}"
                )));
            }
            groups.segments(positions).try_for_each(|(group, places)| {
                let (fit, owner) = self.owner(owners, group)?;
                if !std::ptr::eq(fit, self) && fit.statuses()[owner] == Status::Ok {
                    target.check_new_key()?;
                }
                fit.score_group(job, (target, query), owner, &block, places, out)
            })?;
            self.raised()
        };
        let tasks = chunks(0..groups.rows(), SCORE_ROWS);
        let Selection::Listed(order) = groups.select(0..groups.rows()) else {
            return fill(job, groups.rows(), 1, tasks, |_, positions, out| score(positions, out));
        };
        let scattered: Vec<AtomicU64> = collect(order.iter().map(|_| AtomicU64::default()))?;
        job.map(tasks, |positions| {
            let mut out = vec![0.0; positions.len()];
            score(positions.clone(), &mut out)?;
            out.iter()
                .zip(&order[positions])
                .for_each(|(value, &row)| scattered[row as usize].store(value.to_bits(), Relaxed));
            Ok(())
        })?;
        Ok(scattered.into_iter().map(|bits| f64::from_bits(bits.into_inner())).collect())
    }

    /// The fit that a group of new rows belongs to, and its group there.
    #[inline(always)]
    pub fn owner<'a>(
        &'a self,
        owners: Option<Owners<'a>>,
        group: usize,
    ) -> Result<(&'a Self, usize)> {
        let own = owners.map_or(Some(group), |owners| Some(*owners.fits.get(group)? as usize));
        let unseen = |own: usize| {
            let unseen = owners?.unseen?;
            let place = if unseen.count() == 1 { 0 } else { own - self.count() };
            (place < unseen.count()).then_some((unseen, place))
        };
        own.and_then(|own| if own < self.count() { Some((self, own)) } else { unseen(own) })
            .ok_or_else(|| Error::invalid("every group of rows needs a fit"))
    }

    /// Takes the error of a user's function, if one has failed.
    pub fn raised(&self) -> Result<()> {
        self.engine.family().raised()
    }

    #[inline(always)]
    fn score_group(
        &self,
        job: &Job,
        (target, query): (&Target, Query),
        group: usize,
        block: &Block,
        places: Range<usize>,
        out: &mut [f64],
    ) -> Result<()> {
        let width = self.layout.components;
        // A predictive may be a mixture of thousands, whose every answer takes a while.
        let is_slow = !matches!(target, Target::Estimate);
        let answer = |distribution: &dyn Distribution, run: Range<usize>, out: &mut [f64]| {
            if is_slow && distribution.univariate().is_some() {
                // A threshold asks all of a group's rows for the same level.
                let mut rest = &mut out[run.clone()];
                for same in block.x[run.clone()].chunk_by(|a, b| a == b) {
                    job.check(0.0)?;
                    let out = rest.split_off_mut(..same.len()).unwrap_or_default();
                    distribution.score(query, &same[..1], &mut out[..1]);
                    out.fill(out[0]);
                }
            } else {
                let x = &block.x[run.start * width..run.end * width];
                distribution.score(query, x, &mut out[run.clone()]);
            }
            let Some(upper) = &block.upper else { return Ok(()) };
            let Some(distribution) = distribution.univariate() else { return Ok(()) };
            for place in run.filter(|&place| upper[place] != block.x[place]) {
                let (x, upper) = (block.x[place], upper[place]);
                if upper < x {
                    return Err(Rows::reversed_interval(x));
                }
                out[place] = if upper > x { distribution.log_interval(x, upper) } else { f64::NAN };
            }
            Ok(())
        };
        // Rows of one size share a distribution.
        for (size, run) in runs(block.sizes.as_deref(), places) {
            let Some(distribution) = self.distribution(job, target, group, size)? else {
                out[run].fill(f64::NAN);
                continue;
            };
            for (entry, run) in runs(block.entries.as_deref(), run) {
                match entry {
                    None => answer(&*distribution, run, out)?,
                    Some(entry) if entry.is_nan() => out[run].fill(f64::NAN),
                    Some(entry) => with_entry(entry, &*distribution, |own| answer(own, run, out))?,
                }
            }
        }
        Ok(())
    }

    /// There is none for a group without an estimate, or at a missing size.
    #[inline(always)]
    pub fn distribution(
        &self,
        job: &Job,
        target: &Target,
        group: usize,
        size: Option<f64>,
    ) -> Result<Option<Box<dyn Distribution>>> {
        let Some(size) = self.checked_size(group, size)? else { return Ok(None) };
        if matches!(target, Target::Estimate) {
            return Ok(self.engine.member(self.summary(group), self.params(group), size));
        }
        let _room = self.summaries().reserve(group..group + 1)?;
        let own = match target.terms(group)? {
            1 => self.engine.predictive(job, self.group(group), size)?,
            k => self.engine.sum(job, self.group(group), size, k)?,
        };
        own.map(|own| target.calibrate(group, self.summary(group)[0], own)).transpose()
    }

    /// The size of a new row, unless it is missing or the group has no estimate.
    #[inline(always)]
    fn checked_size(&self, group: usize, size: Option<f64>) -> Result<Option<f64>> {
        if self.statuses()[group] != Status::Ok || size.is_some_and(f64::is_nan) {
            return Ok(None);
        }
        let size =
            size.or_else(|| self.layout.size.map(|_| self.default_size(group))).unwrap_or(1.0);
        match self.layout.size.filter(|kind| !kind.is_valid(size)) {
            Some(_) if size.is_nan() => Err(Error::invalid(
                "give `trials`: the fitted rows of a group had no one number of them",
            )),
            Some(Size::Trials) => {
                Err(Error::invalid(format!("trials must be whole and not negative, not {size}")))
            }
            Some(Size::Exposure) => {
                Err(Error::invalid(format!("exposure must be finite and not negative, not {size}")))
            }
            None => Ok(Some(size)),
        }
    }

    /// For each group and component, the mean and the sd at the default size.
    pub fn moments(&self, job: &Job, target: &Target) -> Result<Vec<f64>> {
        self.per_group(job, 2 * self.layout.components, |group, out| {
            let Some(size) = self.checked_size(group, None)? else { return Ok(None) };
            let found = match target {
                Target::Predictive | Target::Sum(_, None) => {
                    let _room = self.summaries().reserve(group..group + 1)?;
                    self.engine.sum_moments(job, self.group(group), size, target.terms(group)?)?
                }
                _ => (self.distribution(job, target, group, None)?)
                    .map(|own| own.each_moments().ok_or_else(no_moments))
                    .transpose()?,
            };
            Ok(found.map(|found| {
                let pairs = out.as_chunks_mut().0.iter_mut().zip(found);
                pairs.for_each(|(out, own)| *out = [own.mean, own.sd]);
            }))
        })
    }

    pub fn default_size(&self, group: usize) -> f64 {
        self.engine.default_size(self.summary(group))
    }

    fn posterior(&self, job: &Job, group: usize) -> Result<Option<Box<dyn Posterior>>> {
        job.check(0.0)?;
        if self.statuses()[group] == Status::Ok {
            let _room = self.summaries().reserve(group..group + 1)?;
            self.engine.posterior(job, self.group(group))
        } else {
            Ok(None)
        }
    }

    /// `count` rows of data for each group, at that group's size.
    pub fn sample(
        &self,
        job: &Job,
        target: &Target,
        count: usize,
        sizes: Option<&[f64]>,
        seed: u64,
    ) -> Result<Vec<f64>> {
        if sizes.is_some_and(|sizes| sizes.len() != self.count()) {
            return Err(Error::invalid("there must be one size for each group"));
        }
        self.draw(job, count, self.layout.components, seed, |group, rng, out| {
            let distribution =
                self.distribution(job, target, group, sizes.map(|sizes| sizes[group]))?;
            Ok(distribution.map(|distribution| distribution.draw(rng, out)))
        })
    }

    /// `count` rows of parameters for each group.
    pub fn sample_posterior(&self, job: &Job, count: usize, seed: u64) -> Result<Vec<f64>> {
        self.draw(job, count, self.layout.params, seed, |group, rng, out| {
            Ok(self.posterior(job, group)?.map(|posterior| posterior.draw(rng, out)))
        })
    }

    fn draw(
        &self,
        job: &Job,
        count: usize,
        width: usize,
        seed: u64,
        draw: impl Fn(usize, &mut Stream, &mut [f64]) -> Result<Option<()>> + Sync,
    ) -> Result<Vec<f64>> {
        let (groups, rows) = (
            Groups::Even { groups: self.count(), size: count },
            self.count().saturating_mul(count),
        );
        let task_rows = (DRAW_VALUES / width).min(count.saturating_mul(TASK_GROUPS)).max(1);
        fill(job, rows, width, chunks(0..rows, task_rows), |task, positions, out| {
            let mut rng = stream(seed, task);
            for (group, places) in groups.segments(positions) {
                let out = &mut out[places.start * width..places.end * width];
                draw(group, &mut rng, out)?.unwrap_or_else(|| out.fill(f64::NAN));
            }
            self.raised()
        })
    }

    /// The two ends of each parameter's equal-tailed posterior interval, for each group.
    pub fn intervals(&self, job: &Job, level: f64) -> Result<Vec<f64>> {
        if !(level > 0.0 && level < 1.0) {
            return Err(Error::invalid(format!("the level must lie between 0 and 1, not {level}")));
        }
        self.per_group(job, 2 * self.layout.params, |group, out| {
            Ok(self
                .posterior(job, group)?
                .map(|posterior| posterior.intervals(0.5 * (1.0 - level), out)))
        })
    }

    pub fn discrepancies(&self, job: &Job) -> Result<Vec<f64>> {
        self.per_group(job, 1, |group, out| {
            if self.statuses()[group] != Status::Ok {
                return Ok(None);
            }
            let (summary, params) = (self.summary(group), self.params(group));
            let _room = self.summaries().reserve(group..group + 1)?;
            let found = match self.engine.implicit() {
                Some(implicit) => Some(implicit.discrepancy(summary, params)),
                None => self.engine.discrepancy(job, self.group(group), params)?,
            };
            Ok(found.map(|found| out[0] = found))
        })
    }

    /// Each group's parameters, written out.
    pub fn explicit(&self, job: &Job) -> Result<Vec<f64>> {
        self.per_group(job, self.layout.params, |group, out| {
            let (summary, params) = (self.summary(group), self.params(group));
            Ok((self.statuses()[group] == Status::Ok).then(|| match self.engine.implicit() {
                Some(implicit) => implicit.write_params(summary, params, out),
                None => out.copy_from_slice(params),
            }))
        })
    }

    fn per_group(
        &self,
        job: &Job,
        width: usize,
        write: impl Fn(usize, &mut [f64]) -> Result<Option<()>> + Sync,
    ) -> Result<Vec<f64>> {
        fill(
            job,
            self.count(),
            width,
            chunks(
                0..self.count(),
                (TASK_GROUPS * 256 / self.layout.group_cost).clamp(1, TASK_GROUPS),
            ),
            |_, groups, out| {
                for (group, out) in groups.zip(out.chunks_mut(width)) {
                    job.check(0.0)?;
                    write(group, out)?.unwrap_or_else(|| out.fill(f64::NAN));
                }
                self.raised()
            },
        )
    }
}

/// The runs of places at which a column has one value. Without the column, all are one run.
#[inline(always)]
fn runs(
    column: Option<&[f64]>,
    mut places: Range<usize>,
) -> impl Iterator<Item = (Option<f64>, Range<usize>)> {
    std::iter::from_fn(move || {
        let start = places.next()?;
        let same =
            |values: &[f64]| places.clone().take_while(|&at| values[at] == values[start]).count();
        places.start += column.map_or(places.len(), same);
        Some((column.map(|values| values[start]), start..places.start))
    })
}

/// A table whose rows are written by numbered tasks.
fn fill(
    job: &Job,
    rows: usize,
    width: usize,
    tasks: impl Iterator<Item = Range<usize>>,
    write: impl Fn(usize, Range<usize>, &mut [f64]) -> Result<()> + Sync,
) -> Result<Vec<f64>> {
    let mut table = Output::new(rows, width)?;
    let mut cut = table.cutter();
    let tasks = tasks.map(move |task| (cut(task.len() * width), task)).enumerate();
    job.map(tasks, |(index, (part, task))| write(index, task, part.claim()))?;
    Ok(table.finish())
}
