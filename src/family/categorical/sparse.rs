//! The Categorical of many classes, which keeps only the classes that a group has.

use std::sync::Arc;

use rand::RngExt;
use rand::distr::Open01;

use super::mass;
use crate::distribution::{self, Distribution, Range, Univariate};
use crate::family::*;
use crate::inference::{Draws, Posterior};
use crate::numeric::root::Bracket;
use crate::project::{NaturalForm, SamplingError};
use crate::runtime::{Job, Result, Status, Stream};

/// An estimate's row is its method's place in this list.
const METHODS: [Method; 3] = [Method::Mpd, Method::Mle, Method::Map];
const MPD: &[f64] = &[0.0];

/// The summary is `n`, the number of classes seen, and each of those, rising, with its count.
pub struct Sparse {
    dense: Categorical,
    /// For each method, the masses of a group that has seen nothing.
    floors: [Arc<Masses>; 3],
}

impl Sparse {
    pub fn new(dense: Categorical) -> Self {
        let floor = |method| dense.prior.iter().map(|&shape| mass(method, shape, 0.0)).collect();
        Self { floors: METHODS.map(|method| Arc::new(Masses::new(floor(method)))), dense }
    }

    fn dense_summary(&self, summary: &[f64]) -> Vec<f64> {
        let mut dense = vec![0.0; 1 + self.dense.prior.len()];
        dense[0] = summary[0];
        seen(summary).for_each(|(class, count)| dense[1 + class] = count);
        dense
    }

    /// What each class that was seen has above the floor.
    fn rises(&self, summary: &[f64], method: Method) -> impl Iterator<Item = f64> {
        seen(summary).map(move |(class, count)| match (method, self.dense.prior[class]) {
            (Method::Map, shape) if shape < 1.0 => mass(method, shape, count),
            _ => count,
        })
    }
}

pub fn seen(summary: &[f64]) -> impl Iterator<Item = (usize, f64)> {
    summary[2..].as_chunks().0.iter().map(|&[class, count]| (class as usize, count))
}

impl Summarizer for Sparse {
    fn layout(&self) -> Layout {
        Categorical::layout_of(self.dense.prior.len())
    }

    fn summarize(&self, block: &Block, mut summaries: &mut [f64]) {
        let (mut counts, mut classes) = (vec![0.0; self.dense.prior.len()], Vec::new());
        for (rows, n) in block.groups().zip(block.counts()) {
            for row in rows {
                let class = block.x[row] as usize;
                if counts[class] == 0.0 {
                    classes.push(class);
                }
                counts[class] += block.weight(row);
            }
            classes.sort_unstable();
            let summary =
                summaries.split_off_mut(..2 + 2 * classes.len()).expect("each row has room");
            (summary[0], summary[1]) = (n, classes.len() as f64);
            for (entry, class) in summary[2..].as_chunks_mut().0.iter_mut().zip(classes.drain(..)) {
                *entry = [class as f64, std::mem::take(&mut counts[class])];
            }
        }
    }

    fn pool(&self, summary: &mut [f64]) {
        let mut entries = summary[2..].as_chunks::<2>().0.to_vec();
        // A stable sort adds the counts in their order, and is quick on sorted runs.
        entries.sort_by(|a, b| a[0].total_cmp(&b[0]));
        entries.dedup_by(|entry, kept| {
            kept[1] += if entry[0] == kept[0] { entry[1] } else { 0.0 };
            entry[0] == kept[0]
        });
        summary[1] = entries.len() as f64;
        summary[2..][..2 * entries.len()].copy_from_slice(entries.as_flattened());
    }

    delegate::delegate! {
        to RowList(self.layout()) {
            fn merge(&self, summary: &mut [f64], other: &[f64]);
            fn reweigh(&self, summary: &mut [f64], factor: f64);
        }
    }
}

impl Family for Sparse {
    fn summarizer(&self) -> &dyn Summarizer {
        self
    }

    delegate::delegate! {
        to self.dense {
            fn member(&self, params: &[f64], size: f64) -> Option<Box<dyn Distribution>>;
            fn project(&self, job: &Job, draws: &Draws, params: &mut [f64]) -> Result<SamplingError>;
            fn natural_form(&self) -> Option<&dyn NaturalForm>;
            fn learning(&self) -> Option<Learning<'_>>;
        }
    }
}

impl Implicit for Sparse {
    fn write_params(&self, summary: &[f64], row: &[f64], params: &mut [f64]) {
        self.dense.estimate(&self.dense_summary(summary), method(row), params);
    }

    fn member(&self, summary: &[f64], row: &[f64]) -> Box<dyn Distribution> {
        Box::new(Raised {
            floor: self.floors[place(method(row))].clone(),
            classes: seen(summary).map(|(class, _)| class).collect(),
            rises: Masses::new(self.rises(summary, method(row)).collect()),
        })
    }

    fn discrepancy(&self, summary: &[f64], row: &[f64]) -> f64 {
        if method(row) == Method::Mpd {
            return 0.0; // The estimate is the predictive.
        }
        let mut params = vec![0.0; self.dense.prior.len()];
        self.write_params(summary, row, &mut params);
        ClosedForm::discrepancy(self, summary, &params).unwrap_or(f64::NAN)
    }

    fn is_sound(&self, summary: &[f64]) -> bool {
        seen(summary).is_sorted_by(|a, b| a.0 < b.0)
            && seen(summary).all(|(class, _)| class < self.dense.prior.len())
    }
}

fn method(row: &[f64]) -> Method {
    METHODS[(row[0] as usize).min(METHODS.len() - 1)]
}

fn place(method: Method) -> usize {
    METHODS.iter().position(|&own| own == method).expect("every method is listed")
}

impl ClosedForm for Sparse {
    fn implicit(&self) -> Option<&dyn Implicit> {
        Some(self)
    }

    fn estimate_all(&self, table: &[f64], method: Method, rows: &mut [f64], out: &mut [Status]) {
        rows.fill(place(method) as f64);
        let floor = self.floors[place(method)].total();
        for (summary, status) in self.layout().records(table).zip(out) {
            *status = super::status(floor + self.rises(summary, method).sum::<f64>());
        }
    }

    fn posterior(&self, summary: &[f64]) -> Option<Box<dyn Posterior>> {
        self.dense.posterior(&self.dense_summary(summary))
    }

    fn predictive(&self, summary: &[f64], _size: f64) -> Option<Box<dyn Distribution>> {
        Some(Implicit::member(self, summary, MPD))
    }

    fn discrepancy(&self, summary: &[f64], params: &[f64]) -> Option<f64> {
        self.dense.discrepancy(&self.dense_summary(summary), params)
    }
}

/// Masses, with the sums of those before each place and of those from it on.
struct Masses {
    each: Vec<f64>,
    before: Vec<f64>,
    onward: Vec<f64>,
}

impl Masses {
    fn new(each: Vec<f64>) -> Self {
        let (mut before, mut onward) = (vec![0.0; each.len() + 1], vec![0.0; each.len() + 1]);
        (0..each.len()).for_each(|i| before[i + 1] = before[i] + each[i]);
        (0..each.len()).rev().for_each(|i| onward[i] = onward[i + 1] + each[i]);
        Self { each, before, onward }
    }

    fn total(&self) -> f64 {
        self.before[self.each.len()]
    }
}

/// A floor that all groups share, with more mass on a few classes.
struct Raised {
    floor: Arc<Masses>,
    classes: Vec<usize>,
    rises: Masses,
}

impl Raised {
    fn total(&self) -> f64 {
        self.floor.total() + self.rises.total()
    }

    fn probability(&self, class: usize) -> f64 {
        let rise = self.classes.binary_search(&class).map_or(0.0, |at| self.rises.each[at]);
        (self.floor.each[class] + rise) / self.total()
    }
}

impl Univariate for Raised {
    fn range(&self) -> Range {
        Range::up_to(self.floor.each.len() as f64 - 1.0)
    }

    fn bulk(&self) -> (f64, f64) {
        (self.quantile(0.5), self.floor.each.len() as f64)
    }

    fn log_density(&self, class: f64) -> f64 {
        self.probability(class as usize).ln()
    }

    fn tails(&self, class: f64) -> (f64, f64) {
        let next = class as usize + 1;
        let at = self.classes.partition_point(|&own| own < next);
        let (floor, rises, total) = (&self.floor, &self.rises, self.total());
        (
            (floor.before[next] + rises.before[at]) / total,
            ((floor.onward[next] + rises.onward[at]) / total).min(1.0),
        )
    }

    fn quantile(&self, p: f64) -> f64 {
        let ends = Bracket { low: -1.0, high: self.range().high };
        ends.bisect(|class| self.tails(class).0 < p, |ends| Some(ends.middle().floor())).high
    }

    fn sample(&self, rng: &mut Stream, out: &mut [f64]) {
        let classes = 0..self.floor.each.len();
        // One search takes as long as writing out some tens of classes.
        if 16 * out.len() < classes.len() {
            out.fill_with(|| self.quantile(rng.sample(Open01)));
        } else {
            distribution::Categorical::new(classes.map(|class| self.probability(class)).collect())
                .sample(rng, out);
        }
    }
}
