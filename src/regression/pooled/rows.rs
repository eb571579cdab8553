//! All groups' rows, on columns that are standardised over them all.

use std::ops::Range;

use crate::batch::Groups;
use crate::linear::{Data, Design};
use crate::regression::training::hold_exposures;
use crate::regression::{Response, Scaling};
use crate::runtime::{Error, Job, Result, with_capacity};

/// The rows that have any weight, group after group. One more group ends them, which has none.
pub struct Rows {
    pub design: Design,
    /// Those that the weights hold, if any do.
    pub exposures: Vec<f64>,
    pub scaling: Scaling,
    /// That of all groups' rows among one group's future rows: one case for each coefficient, the
    /// least that could determine them.
    pub borrowed_weight: f64,
    bounds: Vec<usize>,
    /// For each group, Σ w and Σ w·min(w, 1) over its frequencies.
    sums: Vec<(f64, f64)>,
}

impl Rows {
    pub fn new(
        job: &Job,
        data: Data,
        groups: &Groups,
        response: &dyn Response,
        intercept: bool,
    ) -> Result<Self> {
        let (mut order, mut bounds, mut sums) = (with_capacity(data.y.len())?, vec![0], Vec::new());
        for group in 0..groups.count() {
            let places = groups.start(group)..groups.start(group + 1);
            let (listed, first) = (groups.select(places.clone()), order.len());
            let rows = (0..places.len()).map(|place| listed.row(place));
            order.extend(rows.filter(|&i| data.weight(i) > 0.0));
            let counts = order[first..].iter().map(|&i| data.count(i));
            sums.push(counts.fold((0.0, 0.0), |(a, b), w| (a + w, b + w * w.min(1.0))));
            bounds.push(order.len());
        }
        bounds.push(order.len());
        sums.push((0.0, 0.0));
        if order.is_empty() {
            return Err(Error::NoEstimate(
                "there are no rows to fit: each has a missing or impossible value, or no weight"
                    .into(),
            ));
        }
        let (y, weights) = order.iter().map(|&i| (data.y[i], data.weight(i))).unzip();
        let mut design =
            Design::gather(job, data.columns, intercept, y, weights, |i| data.row(order[i]))?;
        let exposures = hold_exposures(data, &order, response, &mut design);
        let scaling = Scaling::standardize(job, &mut design)?;
        let count: f64 = sums.iter().map(|sums| sums.0).sum();
        let borrowed_weight = design.size as f64 * design.total_weight() / count;
        Ok(Self { design, exposures, scaling, borrowed_weight, bounds, sums })
    }

    pub fn groups(&self) -> usize {
        self.sums.len()
    }

    pub fn span(&self, group: usize) -> Range<usize> {
        self.bounds[group]..self.bounds[group + 1]
    }

    /// The number of a group's cases.
    pub fn count(&self, group: usize) -> f64 {
        self.sums[group].0
    }

    /// Rows with weights below 1 vary less than their likelihood says, so the groups would look too
    /// alike. In learning, this factor makes them Kish's effective number of rows.
    pub fn kish_factor(&self, group: usize) -> f64 {
        self.sums[group].0 / self.sums[group].1
    }
}
