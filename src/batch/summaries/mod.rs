//! Every group's summary.

mod merge;
mod source;
mod total;

use std::borrow::Cow;
use std::ops::Range;

use super::Fault;
use super::clean::Removed;
use crate::family::{Categorical, Layout};
use crate::runtime::{Error, Reservation, Result, collect, concat, reserve, with_capacity};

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
    /// One for each group, or none if all are 1.
    fractions: Vec<f64>,
}

/// What a task finds out about its groups, besides their summaries.
#[derive(Default)]
struct Report {
    removed: Removed,
    /// One for each group, or none in a call without weights.
    fractions: Vec<f64>,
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
        let fractions = concat(reports.iter().map(|report| &*report.fractions))?;
        let removed = Removed {
            missing: concat(reports.iter().map(|report| &*report.removed.missing))?,
            faults: concat(reports.iter().map(|report| &*report.removed.faults))?,
        };
        Self { layout, values, starts, removed, fractions: Vec::new() }.with_fractions(fractions)
    }

    /// From each task's summaries, which have no room between them.
    fn from_lists(layout: Layout, lists: Vec<(Vec<f64>, Report)>) -> Result<Self> {
        let (lists, reports): (Vec<_>, Vec<_>) = lists.into_iter().unzip();
        let values = concat(lists.iter().map(Vec::as_slice))?;
        drop(lists);
        let starts = starts(layout, &values)?;
        Self::from_reports(layout, values, starts, reports)
    }

    /// From summaries that stand one after another, each group's missing rows, and the faults in
    /// the order of their groups.
    pub fn from_parts(
        layout: Layout,
        values: Vec<f64>,
        missing: &[i64],
        faults: Vec<Fault>,
    ) -> Result<Self> {
        let starts = starts(layout, &values)?;
        let counts = missing.iter().enumerate().filter(|&(_, &count)| count > 0);
        let removed = Removed {
            missing: counts.map(|(group, &count)| (group, count as usize)).collect(),
            faults,
        };
        let whole = Self { layout, values, starts, removed, fractions: Vec::new() };
        let (faults, count) = (&whole.removed.faults, whole.count());
        let is_ordered = faults.is_sorted_by(|a, b| a.group < b.group)
            && faults.last().is_none_or(|last| last.group < count);
        match missing.len() <= count && is_ordered {
            true => Ok(whole),
            false => Err(Error::invalid("these are not the summaries of this family")),
        }
    }

    /// With one fraction for each group, or none.
    pub fn with_fractions(self, fractions: Vec<f64>) -> Result<Self> {
        if fractions.iter().all(|&fraction| fraction == 1.0) {
            Ok(self)
        } else if fractions.len() == self.count() {
            Ok(Self { fractions, ..self })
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

    /// The group's rows, one after another, if its summary lists them.
    pub fn rows(&self, group: usize) -> Option<&[f64]> {
        (self.layout.per_row > 0).then(|| &self.get(group)[self.layout.summary..])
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

    /// What to multiply a group's weights by, so that their total is Kish's effective sample size
    /// (Σw)² / Σw². A weight above 1 counts as so many rows, so without one below 1 this is 1.
    pub fn kish_factor(&self, group: usize) -> f64 {
        self.fraction(group).recip()
    }

    /// Σ w·min(w, 1) / Σ w.
    fn fraction(&self, group: usize) -> f64 {
        self.fractions.get(group).copied().unwrap_or(1.0)
    }

    /// One for each group, or none if all are 1.
    pub fn fractions(&self) -> &[f64] {
        &self.fractions
    }

    /// Each group's number of missing rows.
    pub fn missing(&self) -> Result<Vec<i64>> {
        let mut counts = collect(std::iter::repeat_n(0, self.count()))?;
        self.removed.missing.iter().for_each(|&(group, count)| counts[group] += count as i64);
        Ok(counts)
    }

    fn missing_of(&self, group: usize) -> i64 {
        let missing = &self.removed.missing;
        let own = missing[missing.partition_point(|&(other, _)| other < group)..].iter();
        own.take_while(|&&(other, _)| other == group).map(|&(_, count)| count as i64).sum()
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
        let missing: Vec<i64> = groups.iter().map(|&group| self.missing_of(group)).collect();
        Self::from_parts(
            self.layout,
            concat(groups.iter().map(|&group| self.get(group)))?,
            &missing,
            faults.collect(),
        )?
        .with_fractions(groups.iter().filter_map(|&g| self.fractions.get(g)).copied().collect())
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
        for group in all.clone() {
            let moved = counts(group).map(|(class, count)| (places[class] as usize, count));
            Categorical::push_summary(layout, self.get(group)[0], moved, &mut values);
        }
        Self::from_parts(layout, values, &self.missing()?, self.faults(all).to_vec())?
            .with_fractions(self.fractions.clone())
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
