//! Every group's summary, and the way from rows to them.

use std::ops::Range;

use super::clean::{Removed, clean};
use super::{Fault, Groups, Rows};
use crate::family::{Block, Family, Layout};
use crate::runtime::{Error, Job, Output, Result, chunks};

/// The numbers that one task reads: few enough to stay in the second-level cache.
const TASK_VALUES: usize = 1 << 14;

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
    pub fn new(job: &Job, family: &dyn Family, rows: &Rows, groups: &Groups) -> Result<Self> {
        Self::with_each(job, family, rows, groups, |_| (), |(), _, _, _| Ok(()))
    }

    /// Also hands each task's summaries to `work` while they are in cache, with what `prepare`
    /// gave for that many groups, the first group, and the faults.
    pub(super) fn with_each<T: Send>(
        job: &Job,
        family: &dyn Family,
        rows: &Rows,
        groups: &Groups,
        mut prepare: impl FnMut(usize) -> T,
        work: impl Fn(T, usize, &[f64], &[Fault]) -> Result<()> + Sync,
    ) -> Result<Self> {
        let (layout, count) = (family.layout(), groups.count());
        rows.check_length(groups.rows(), layout.components)?;
        let source = Source { family, layout, rows, groups };
        let offset = |group: usize| {
            group
                .saturating_mul(layout.summary)
                .saturating_add(layout.per_row * groups.start(group))
        };
        let ragged = usize::from(layout.per_row > 0);
        let (mut values, mut starts) =
            (Output::new(offset(count), 1)?, Output::new(count, ragged)?);
        let (mut cut_values, mut cut_starts) = (values.cutter(), starts.cutter());
        let tasks = source.tasks().map(move |task| {
            (
                cut_values(offset(task.end) - offset(task.start)),
                cut_starts(task.len() * ragged),
                prepare(task.len()),
                task,
            )
        });
        let reports = job.map(tasks, |(values, starts, prepared, task)| {
            let (values, mut next) = (values.claim(), offset(task.start));
            let report = source.summarize(job, task.clone(), values)?;
            for (start, record) in starts.claim().iter_mut().zip(layout.records(values)) {
                (*start, next) = (next, next + record.len());
            }
            family.raised()?;
            work(prepared, task.start, values, &report.removed.faults).map(|()| report)
        })?;
        Self::from_reports(layout, values.finish(), starts.finish(), reports)
    }

    fn from_reports(
        layout: Layout,
        values: Vec<f64>,
        starts: Vec<usize>,
        reports: Vec<Report>,
    ) -> Result<Self> {
        let (mut removed, mut fractions) = (Removed::default(), Vec::new());
        for report in reports {
            removed.append(report.removed);
            fractions.extend(report.fractions);
        }
        Self { layout, values, starts, removed, fractions: Vec::new() }.with_fractions(fractions)
    }

    /// From summaries that stand one after another, each group's missing rows, and the faults in
    /// the order of their groups.
    pub fn from_parts(
        layout: Layout,
        values: Vec<f64>,
        missing: &[i64],
        faults: Vec<Fault>,
    ) -> Result<Self> {
        let (mut starts, mut next) = (Vec::new(), values.len() / layout.summary * layout.summary);
        if layout.per_row > 0 {
            next = layout.records(&values).fold(0, |start, record| {
                starts.push(start);
                start + record.len()
            });
        }
        let counts = missing.iter().enumerate().filter(|&(_, &count)| count > 0);
        let removed = Removed {
            missing: counts.map(|(group, &count)| (group, count as usize)).collect(),
            faults,
        };
        let whole = Self { layout, values, starts, removed, fractions: Vec::new() };
        let (faults, count) = (&whole.removed.faults, whole.count());
        let is_ordered = faults.is_sorted_by(|a, b| a.group < b.group)
            && faults.last().is_none_or(|last| last.group < count);
        match next == whole.values.len() && missing.len() <= count && is_ordered {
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

    pub fn get(&self, group: usize) -> &[f64] {
        let start = self.starts.get(group).copied().unwrap_or(group * self.layout.summary);
        self.layout.records(&self.values[start..]).next().unwrap_or_default()
    }

    /// The summaries of these groups, one after another.
    pub fn table(&self, groups: Range<usize>) -> std::borrow::Cow<'_, [f64]> {
        match self.layout.per_row {
            0 => self.values[groups.start * self.layout.summary..groups.end * self.layout.summary]
                .into(),
            _ => groups.map(|group| self.get(group)).collect::<Vec<_>>().concat().into(),
        }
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
    pub fn missing(&self) -> Vec<i64> {
        let mut counts = vec![0; self.count()];
        self.removed.missing.iter().for_each(|&(group, count)| counts[group] += count as i64);
        counts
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
            groups.iter().map(|&group| self.get(group)).collect::<Vec<_>>().concat(),
            &missing,
            faults.collect(),
        )?
        .with_fractions(groups.iter().filter_map(|&g| self.fractions.get(g)).copied().collect())
    }

    /// Merges the summaries that share a group. The rows of `groups` are those of all `parts`, one
    /// part after another.
    pub fn merge(job: &Job, family: &dyn Family, parts: &[&Self], groups: &Groups) -> Result<Self> {
        let (layout, mut ends) = (family.layout(), Vec::new());
        parts.iter().for_each(|part| ends.push(ends.last().unwrap_or(&0) + part.count()));
        let fits = |part: &&Self| part.layout.per_row == 0 && part.layout.summary == layout.summary;
        if layout.per_row > 0 || !parts.iter().all(fits) || ends.last() != Some(&groups.rows()) {
            return Err(Error::invalid("these summaries cannot be merged"));
        }
        let (all, mut values) =
            (groups.select(0..groups.rows()), Output::new(groups.count(), layout.summary)?);
        let mut cut = values.cutter();
        let tasks = chunks(0..groups.count(), TASK_VALUES.div_ceil(layout.summary))
            .map(move |task| (cut(task.len() * layout.summary), task));
        let has_fractions = parts.iter().any(|part| !part.fractions.is_empty());
        let reports = job.map(tasks, |(out, task)| {
            let Report { mut removed, mut fractions } = Report::default();
            for (group, summary) in task.zip(out.claim().chunks_mut(layout.summary)) {
                let (mut missing, mut fault, mut fraction) = (0, None, 1.0);
                for position in groups.start(group)..groups.start(group + 1) {
                    let index = ends.partition_point(|&end| end <= all.row(position));
                    let (part, own) =
                        (parts[index], all.row(position) + parts[index].count() - ends[index]);
                    fraction = pool((summary[0], fraction), (part.get(own)[0], part.fraction(own)));
                    match position == groups.start(group) {
                        true => summary.copy_from_slice(part.get(own)),
                        false => family.merge(summary, part.get(own)),
                    }
                    (missing, fault) = (
                        missing + part.missing_of(own),
                        fault.or(part.faults(own..own + 1).first().copied()),
                    );
                }
                removed.missing.extend((missing > 0).then_some((group, missing as usize)));
                removed.faults.extend(fault.map(|fault| Fault { group, ..fault }));
                fractions.extend(has_fractions.then_some(fraction));
            }
            Ok(Report { removed, fractions })
        })?;
        Self::from_reports(layout, values.finish(), Vec::new(), reports)
    }
}

/// The rows of a call, on their way to summaries.
struct Source<'a, 'columns> {
    family: &'a dyn Family,
    layout: Layout,
    rows: &'a Rows<'columns>,
    groups: &'a Groups,
}

impl Source<'_, '_> {
    /// A piece's summary must be small beside its rows.
    fn task_rows(&self) -> usize {
        TASK_VALUES.max(4 * self.layout.summary) / self.layout.components
    }

    /// Runs of whole groups. A group too large for a task stands alone.
    fn tasks(&self) -> impl Iterator<Item = Range<usize>> {
        let (most_groups, mut first) = (task_groups(self.layout), 0);
        std::iter::from_fn(move || {
            (first < self.groups.count()).then(|| {
                let end = self.groups.group_at(self.groups.start(first) + self.task_rows());
                let task = first..end.min(first + most_groups).max(first + 1);
                first = task.end;
                task
            })
        })
    }

    fn summarize(&self, job: &Job, task: Range<usize>, summaries: &mut [f64]) -> Result<Report> {
        let positions = self.groups.start(task.start)..self.groups.start(task.end);
        if positions.len() <= self.task_rows() || self.layout.per_row > 0 {
            return Ok(self.summarize_block(
                positions,
                self.groups.bounds(task.clone()),
                task.start,
                summaries,
            ));
        }
        let pieces = job.map(chunks(positions, self.task_rows()), |piece| {
            let (mut summary, bounds) = (vec![0.0; self.layout.summary], vec![0, piece.len()]);
            let report = self.summarize_block(piece, bounds, task.start, &mut summary);
            Ok((summary, report))
        })?;
        let (mut removed, mut fraction) = (Removed::default(), 1.0);
        for (index, (summary, report)) in pieces.into_iter().enumerate() {
            let own = report.fractions.first().copied().unwrap_or(1.0);
            fraction = pool((summaries[0], fraction), (summary[0], own));
            if index == 0 {
                summaries.copy_from_slice(&summary)
            } else {
                self.family.merge(summaries, &summary)
            }
            removed.append(report.removed);
        }
        removed.faults.truncate(1);
        Ok(Report { removed, fractions: self.rows.weights.iter().map(|_| fraction).collect() })
    }

    fn summarize_block(
        &self,
        positions: Range<usize>,
        bounds: Vec<usize>,
        first_group: usize,
        summaries: &mut [f64],
    ) -> Report {
        let selection = self.groups.select(positions);
        let mut block = self.rows.read(&selection, bounds, self.layout.components);
        let removed = clean(&mut block, self.family, self.layout, &selection, first_group);
        self.family.summarize(&block, summaries);
        Report { removed, fractions: fractions(&block) }
    }
}

fn fractions(block: &Block) -> Vec<f64> {
    let Some(weights) = block.weights.as_deref() else { return Vec::new() };
    // Whole weights are the common case. Without an early exit, the test vectorises.
    if weights.iter().fold(true, |all, &weight| all & (weight >= 1.0)) {
        return vec![1.0; block.groups().len()];
    }
    let fraction = |(rows, n): (Range<usize>, f64)| match &weights[rows] {
        own if own.iter().all(|&weight| weight >= 1.0) => 1.0,
        own => own.iter().map(|weight| weight / n * weight.min(1.0)).sum(),
    };
    block.groups().zip(block.counts()).map(fraction).collect()
}

/// The fraction of two sets of rows together, from the total weight and the fraction of each.
fn pool((n, own): (f64, f64), (other_n, other): (f64, f64)) -> f64 {
    match n + other_n {
        total if total > 0.0 && own != other => n / total * own + other_n / total * other,
        _ => own,
    }
}
