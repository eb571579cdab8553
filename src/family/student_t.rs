//! Student's t with known degrees of freedom.

use super::location_scale::{self, LocationScale};
use super::*;
use crate::distribution;
use crate::inference::Nodes;
use crate::numeric::fused::{exp, ln, ln_1p};
use crate::numeric::special::{LN_SQRT_TAU, ln_rising_rest};
use crate::numeric::vector::inlined;
use crate::runtime::{Status, checked, sort_by};

/// A cluster with less than one part in so many of the rows makes no peak that matters.
const LANDMARKS: f64 = 16.0;
/// A row so many spreads from the rest can hold up a wide range of spreads.
const FAR: f64 = 30.0;

pub struct StudentT {
    pub df: f64,
}

impl LocationScale for StudentT {
    type Member = distribution::StudentT;

    fn located(&self, location: f64, scale: f64) -> Self::Member {
        distribution::StudentT::new(location, scale, self.df)
    }

    fn peaks(&self) -> Peaks<'_> {
        Peaks::Several(self)
    }

    fn guess_scale(&self, spread: f64, range: f64) -> f64 {
        // The range here leaves out the rows that cannot carry the spread with them.
        spread.max(0.1 * range)
    }

    fn add_rows_likelihood(&self, sample: &Sample, u: &[f64], v: &[f64], out: &mut [f64]) {
        let (power, inverse) = (-0.5 * (self.df + 1.0), self.df.recip());
        location_scale::add_exact(
            inlined!(move |z: f64| power * ln_1p(z * z * inverse)),
            sample,
            u,
            v,
            out,
        );
        if !sample.censored.is_empty() {
            location_scale::add_censored(&self.located(0.0, 1.0), sample, u, v, out);
        }
    }

    fn mixture_density(&self, nodes: &Nodes, y: &[f64], out: &mut [f64]) {
        let (power, inverse) = (-0.5 * (self.df + 1.0), self.df.recip());
        if self.df == 4.0 {
            // The default has a root in place of a logarithm and an exponential.
            location_scale::mixture_density(
                inlined!(|z: f64| {
                    let base = 1.0 + 0.25 * z * z;
                    1.0 / (base * base * base.sqrt())
                }),
                nodes,
                y,
                out,
            );
        } else {
            location_scale::mixture_density(
                inlined!(move |z: f64| exp(power * ln(1.0 + z * z * inverse))),
                nodes,
                y,
                out,
            );
        }
        let peak = (ln_rising_rest(0.5 * self.df, 0.5) - LN_SQRT_TAU).exp();
        out.iter_mut().for_each(|density| *density *= peak);
    }
}

impl Tails for StudentT {
    fn is_enough(&self, count: f64) -> bool {
        count >= 3.0
    }

    /// The terms are logarithms in the end, but squares as far as the density is a normal's.
    #[inline(always)]
    fn growth(&self, du: f64, _dv: f64) -> f64 {
        let knee = 1.0 + 0.02 * self.df.min(400.0);
        du * 2.0 / (1.0 + (du * du + 1.0).sqrt() / knee)
    }

    fn term_size(&self, du: f64, _dv: f64, dz: f64) -> f64 {
        self.df * (((2.0 * du).exp() + dz * dz) / self.df).ln_1p()
    }
}

impl Shortcuts for StudentT {}

impl Clusters for StudentT {
    fn breakdown_point(&self) -> f64 {
        1.0 / (self.df + 1.0)
    }

    /// Kent and Tyler (1991) show this for the likelihood with both parameters free.
    fn has_one_peak(&self) -> bool {
        self.df >= 1.0
    }

    /// Rows at evenly spaced ranks. With light tails and no far rows, the spreads at which they
    /// make separate peaks have no weight, unless the prior gives them some.
    fn landmarks(&self, sample: &Sample, favour_any: bool) -> Vec<f64> {
        let exact = sample.exact.iter().map(|row| (row.value, row.weight));
        let intervals = sample.censored.iter().map(|row| (row.low.midpoint(row.high), row.weight));
        let rows = exact.chain(intervals.filter(|(middle, _)| middle.is_finite()));
        let reach = FAR * sample.start.0.exp();
        let is_near = |(value, _): (f64, f64)| (value - sample.start.1).abs() < reach;
        // Far rows can also widen the start itself, and then the others crowd together.
        let is_crowded = || {
            sample
                .exact
                .array_windows()
                .any(|[a, _, b]| (b.value - a.value) * FAR * FAR * sample.count < reach)
        };
        if self.df >= 3.0 && !favour_any && rows.clone().all(is_near) && !is_crowded() {
            return Vec::new();
        }
        let mut rows: Vec<(f64, f64)> = rows.collect();
        sort_by(&mut rows, |a, b| a.0.total_cmp(&b.0));
        let stride = rows.iter().map(|(_, weight)| weight).sum::<f64>() / LANDMARKS;
        let mut passed = 0.5;
        let marks = rows.into_iter().filter_map(|(value, weight)| {
            passed += weight / stride;
            (passed >= 1.0).then(|| {
                passed = passed.fract();
                value
            })
        });
        marks.collect()
    }

    /// Near a tie of k rows, the likelihood grows as the scale to the power df·(n − k) − k.
    fn check_ties(&self, sample: &Sample, extra: f64) -> Status {
        let total = sample
            .exact
            .iter()
            .map(|row| row.weight)
            .chain(sample.censored.iter().map(|row| row.weight))
            .sum::<f64>();
        let collapses = checked(sample.exact.iter()).any(|tie| {
            let around =
                sample.censored.iter().filter(|row| row.low <= tie.value && tie.value <= row.high);
            let apart = || total - tie.weight - around.map(|row| row.weight).sum::<f64>();
            tie.weight + extra >= self.df * (sample.count - tie.weight)
                && tie.weight + extra >= self.df * apart()
        });
        Status::Ok.unless(collapses, Status::Ties)
    }
}
