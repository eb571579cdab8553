//! The summaries of several batches, as those of one.

use super::total::{Lists, add};
use super::weights::Shares;
use super::{Report, Summaries, TASK_VALUES};
use crate::batch::{Fault, Groups};
use crate::estimate::Engine;
use crate::runtime::{Error, Job, Output, Result, chunks, reserve};

impl Summaries {
    /// Merges the summaries that share a group. The rows of `groups` are those of all `parts`, one
    /// part after another.
    pub fn merge(job: &Job, engine: &dyn Engine, parts: &[&Self], groups: &Groups) -> Result<Self> {
        let (layout, summarizer, mut ends) = (engine.layout(), engine.summarizer()?, Vec::new());
        parts.iter().for_each(|part| ends.push(ends.last().unwrap_or(&0) + part.count()));
        let fit = parts.iter().all(|part| part.check_layout(layout).is_ok());
        if !fit || ends.last() != Some(&groups.rows()) {
            return Err(Error::invalid("these summaries cannot be merged"));
        }
        let has_shares = parts.iter().any(|part| !part.shares.is_empty());
        let whole = Whole { parts, ends, groups, has_shares };
        let tasks = chunks(0..groups.count(), TASK_VALUES.div_ceil(layout.summary));
        if layout.per_row > 0 {
            // A list that grows may have twice the room that it needs.
            let _room = reserve(parts.iter().map(|part| 2 * size_of_val(&*part.values)).sum())?;
            let lists = job.map(tasks, |task| {
                let (mut lists, mut report) = (Lists::new(summarizer), Report::default());
                for group in task {
                    whole.gather(group, &mut report, |part, _| lists.add(part));
                    lists.close();
                }
                Ok((lists.finish(), report))
            })?;
            return Self::from_lists(layout, lists);
        }
        let mut values = Output::new(groups.count(), layout.summary)?;
        let mut cut = values.cutter();
        let tasks = tasks.map(move |task| (cut(task.len() * layout.summary), task));
        let reports = job.map(tasks, |(out, task)| {
            let mut report = Report::default();
            for (group, summary) in task.zip(out.claim().chunks_mut(layout.summary)) {
                whole.gather(group, &mut report, |part, is_first| {
                    add(summarizer, summary, part, is_first)
                });
            }
            Ok(report)
        })?;
        Self::from_reports(layout, values.finish(), Vec::new(), reports)
    }
}

struct Whole<'a> {
    parts: &'a [&'a Summaries],
    /// The number of summaries up to the end of each part.
    ends: Vec<usize>,
    groups: &'a Groups,
    has_shares: bool,
}

impl Whole<'_> {
    /// Hands each of the group's summaries to `add`, with whether it is the first.
    fn gather(&self, group: usize, report: &mut Report, mut add: impl FnMut(&[f64], bool)) {
        let positions = self.groups.start(group)..self.groups.start(group + 1);
        let (mut fault, mut shares, mut n) = (None, Shares::WHOLE, 0.0);
        let rows = self.groups.select(positions.clone());
        for place in 0..positions.len() {
            let index = self.ends.partition_point(|&end| end <= rows.row(place));
            let part = self.parts[index];
            let own = rows.row(place) + part.count() - self.ends[index];
            let summary = part.get(own);
            add(summary, place == 0);
            shares.add(&mut n, part.shares_of(own), summary[0]);
            report.removed.missing.push(group, part.removed.missing.of(own));
            report.removed.invalid.push(group, part.removed.invalid.of(own));
            fault = fault.or(part.faults(own..own + 1).first().copied());
        }
        report.removed.faults.extend(fault.map(|fault| Fault { group, ..fault }));
        report.shares.extend(self.has_shares.then_some(shares));
    }
}
