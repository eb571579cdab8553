//! Every group's summary.

mod merge;
mod source;
mod total;
mod weights;

use std::borrow::Cow;
use std::ops::Range;

pub use self::weights::{Shares, faded};
use super::Fault;
use super::clean::{Removed, Skipped};
use crate::estimate::hurdle_parts;
use crate::family::{Categorical, Layout};
use crate::runtime::{Error, Reservation, Result, concat, reserve, with_capacity};

/// The numbers that one task reads: few enough to stay in the second-level cache.
const TASK_VALUES: usize = 1 << 14;
/// Work on one group takes up to so many times its summary's memory: kept rows are sorted, moved to
/// the latent scale and pooled, and a scatter matrix is updated and factored.
const WORKING_COPIES: usize = 5;

pub struct Summaries {
    layout: Layout,
    values: Vec<f64>,
    /// Where each summary starts, if they hold rows and so differ in length.
    starts: Vec<usize>,
    removed: Removed,
    /// One for each group, or none if all are whole.
    shares: Vec<Shares>,
}

/// What a task finds out about its groups, besides their summaries.
#[derive(Default)]
struct Report {
    removed: Removed,
    /// One for each group, or none in a call without weights.
    shares: Vec<Shares>,
}

pub(super) fn task_groups(layout: Layout) -> usize {
    (TASK_VALUES / layout.group_cost.max(layout.summary)).max(1)
}

impl Summaries {
    fn from_reports(
        layout: Layout,
        values: Vec<f64>,
        starts: Vec<usize>,
        reports: Vec<Report>,
    ) -> Result<Self> {
        let shares = concat(reports.iter().map(|report| &*report.shares))?;
        let removed = Removed {
            missing: Skipped(concat(reports.iter().map(|report| &*report.removed.missing.0))?),
            invalid: Skipped(concat(reports.iter().map(|report| &*report.removed.invalid.0))?),
            faults: concat(reports.iter().map(|report| &*report.removed.faults))?,
        };
        Self { layout, values, starts, removed, shares: Vec::new() }.with_shares(shares)
    }

    /// From each task's summaries, which have no room between them.
    fn from_lists(layout: Layout, lists: Vec<(Vec<f64>, Report)>) -> Result<Self> {
        let (lists, reports): (Vec<_>, Vec<_>) = lists.into_iter().unzip();
        let values = concat(lists.iter().map(Vec::as_slice))?;
        drop(lists);
        let starts = starts(layout, &values)?;
        Self::from_reports(layout, values, starts, reports)
    }

    /// From summaries that stand one after another.
    pub fn from_parts(layout: Layout, values: Vec<f64>, removed: Removed) -> Result<Self> {
        let starts = starts(layout, &values)?;
        let whole = Self { layout, values, starts, removed, shares: Vec::new() };
        let Removed { missing, invalid, faults } = &whole.removed;
        let skipped = missing.0.iter().chain(&invalid.0).map(|&(group, _)| group);
        let mut groups = skipped.chain(faults.iter().map(|fault| fault.group));
        let is_sound = faults.is_sorted_by(|a, b| a.group < b.group)
            && groups.all(|group| group < whole.count());
        is_sound.ok_or_else(|| Error::invalid("these are not the summaries of this family"))?;
        Ok(whole)
    }

    /// With shares for each group, or none.
    pub fn with_shares(self, shares: Vec<Shares>) -> Result<Self> {
        if shares.iter().all(|&own| own == Shares::WHOLE) {
            Ok(Self { shares: Vec::new(), ..self })
        } else if shares.len() == self.count() {
            Ok(Self { shares, ..self })
        } else {
            Err(Error::invalid("these are not the fractions of these summaries"))
        }
    }

    pub fn check_layout(&self, layout: Layout) -> Result<()> {
        let fits = (self.layout.summary, self.layout.per_row) == (layout.summary, layout.per_row);
        if fits {
            Ok(())
        } else {
            Err(Error::invalid("these are not the summaries of this family"))
        }
    }

    pub fn count(&self) -> usize {
        if self.layout.per_row > 0 {
            self.starts.len()
        } else {
            self.values.len() / self.layout.summary
        }
    }

    /// The count of numbers that they hold.
    pub fn size(&self) -> usize {
        self.values.len()
    }

    pub fn get(&self, group: usize) -> &[f64] {
        let start = self.starts.get(group).copied().unwrap_or(group * self.layout.summary);
        self.layout.records(&self.values[start..]).next().unwrap_or_default()
    }

    /// The summaries of these groups, one after another.
    pub fn table(&self, groups: Range<usize>) -> Result<Cow<'_, [f64]>> {
        let Layout { summary, per_row, .. } = self.layout;
        if per_row == 0 {
            return Ok(self.values[groups.start * summary..groups.end * summary].into());
        } else if groups.is_empty() {
            return Ok(Cow::default());
        }
        let (last, each) = (groups.end - 1, groups.clone().map(|group| self.get(group)));
        let span =
            &self.values[self.starts[groups.start]..self.starts[last] + self.get(last).len()];
        match span.len() == each.clone().map(<[f64]>::len).sum::<usize>() {
            true => Ok(span.into()),
            false => Ok(concat(each)?.into()),
        }
    }

    /// The memory for work on these groups, one after another.
    pub fn reserve(&self, groups: Range<usize>) -> Result<Reservation> {
        reserve_for(groups.map(|group| self.get(group)))
    }

    /// What to multiply a group's weights by, so that their total is Kish's effective sample size.
    pub fn kish_factor(&self, group: usize) -> f64 {
        weights::rescaling(self.get(group)[0], self.shares_of(group).fraction)
    }

    fn shares_of(&self, group: usize) -> Shares {
        self.shares.get(group).copied().unwrap_or(Shares::WHOLE)
    }

    /// One for each group, or none if all are whole.
    pub fn shares(&self) -> &[Shares] {
        &self.shares
    }

    pub fn removed(&self) -> &Removed {
        &self.removed
    }

    pub fn faults(&self, groups: Range<usize>) -> &[Fault] {
        let [start, end] = [groups.start, groups.end]
            .map(|group| self.removed.faults.partition_point(|fault| fault.group < group));
        &self.removed.faults[start..end]
    }

    /// The summaries of these groups alone.
    pub fn take(&self, groups: &[usize]) -> Result<Self> {
        if groups.iter().any(|&group| group >= self.count()) {
            return Err(Error::invalid("there is no such group"));
        }
        let faults = groups.iter().enumerate().flat_map(|(place, &group)| {
            self.faults(group..group + 1).iter().map(move |&fault| Fault { group: place, ..fault })
        });
        let taken = |all: &Skipped| {
            Skipped::new(&groups.iter().map(|&group| all.of(group) as i64).collect::<Vec<_>>())
        };
        let (missing, invalid) = (taken(&self.removed.missing), taken(&self.removed.invalid));
        let values = concat(groups.iter().map(|&group| self.get(group)))?;
        let shares = groups.iter().filter_map(|&group| self.shares.get(group)).copied().collect();
        Self::from_parts(
            self.layout,
            values,
            Removed { missing, invalid, faults: faults.collect() },
        )?
        .with_shares(shares)
    }

    /// Of a hurdle's summaries, those of the zeros (0) or of the other values (1).
    pub fn part(&self, index: usize, layout: Layout) -> Result<Self> {
        let part =
            |group| hurdle_parts(self.get(group)).map_or(&[][..], |parts| parts[index.min(1)]);
        Self::from_parts(layout, concat((0..self.count()).map(part))?, self.removed.clone())?
            .with_shares(self.shares.clone())
    }

    /// A Categorical's summaries, with class `i` as class `places[i]` of so many `classes`.
    pub fn relabel(&self, places: &[u32], classes: usize) -> Result<Self> {
        if places.len() != self.layout.params || places.iter().any(|&at| at as usize >= classes) {
            return Err(Error::invalid("every class needs a place"));
        }
        let (layout, all) = (Categorical::layout_of(classes), 0..self.count());
        let counts = |group| Categorical::counts(self.layout, self.get(group));
        let length = |group| layout.summary + layout.per_row * counts(group).count();
        let mut values = with_capacity(all.clone().map(length).sum())?;
        for group in all {
            let moved = counts(group).map(|(class, count)| (places[class] as usize, count));
            Categorical::push_summary(layout, self.get(group)[0], moved, &mut values);
        }
        Self::from_parts(layout, values, self.removed.clone())?.with_shares(self.shares.clone())
    }
}

/// The memory for work on these summaries, one after another.
pub(super) fn reserve_for<'a>(summaries: impl Iterator<Item = &'a [f64]>) -> Result<Reservation> {
    reserve(WORKING_COPIES * summaries.map(size_of_val).max().unwrap_or(0))
}

/// Where each summary of a full table starts, if they differ in length.
fn starts(layout: Layout, values: &[f64]) -> Result<Vec<usize>> {
    let (mut starts, mut next) = (Vec::new(), values.len() / layout.summary * layout.summary);
    if layout.per_row > 0 {
        starts = with_capacity(layout.records(values).count())?;
        next = layout.records(values).fold(0, |start, record| {
            starts.push(start);
            start + record.len()
        });
    }
    match next == values.len() {
        true => Ok(starts),
        false => Err(Error::invalid("these are not the summaries of this family")),
    }
}
