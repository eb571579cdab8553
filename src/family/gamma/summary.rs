//! The mean of positive numbers and the mean of their logarithms, kept so that nothing cancels.

use bytemuck::{Pod, Zeroable};

use crate::family::Block;
use crate::numeric::elementary::{exp, exp_gap, exp_m1, ln, ln_1p, ln_gap, ln_ratio};
use crate::numeric::vector::{repeat_over, widened};

/// The mean is origin·e^offset.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Summary {
    pub n: f64,
    origin: f64,
    offset: f64,
    /// ln(mean x) − mean(ln x).
    pub gap: f64,
}

impl Summary {
    #[inline(always)]
    pub fn mean(self) -> f64 {
        // An offset that is a rounding error needs no exponential.
        self.origin * if self.offset.abs() < 1e-9 { 1.0 + self.offset } else { self.offset.exp() }
    }

    /// Writes each group's summary of `x`, which has a number for each row of the block.
    pub fn write<'a>(block: &Block, x: &[f64], summaries: impl IntoIterator<Item = &'a mut Self>) {
        let counts = block.counts();
        let mean = |(total, &n): (f64, &f64)| if n > 0.0 { total / n } else { 1.0 };
        let origins: Vec<f64> = block.totals(x).into_iter().zip(&counts).map(mean).collect();
        let mut gaps = repeat_over(origins.iter().copied(), &block.bounds);
        let mut excesses = vec![0.0; gaps.len()];
        widened!(for ((gap, excess), &x) in gaps.iter_mut().zip(&mut excesses).zip(x) {
            (*gap, *excess) = (ln_gap(x, *gap), (x - *gap) / *gap);
        });
        let (gaps, excesses) = (block.totals(&gaps), block.totals(&excesses));
        for (i, summary) in summaries.into_iter().enumerate() {
            // The offset is the rounding error of the mean. In constant data it is all of the gap.
            let n = counts[i].max(f64::MIN_POSITIVE);
            let (offset, raw) = (excesses[i] / n, gaps[i] / n);
            let gap = raw - 0.5 * offset * offset;
            let gap = if gap <= 1e-12 * raw { 0.0 } else { gap };
            *summary = Self { n: counts[i], origin: origins[i], offset, gap };
        }
    }

    pub fn reweigh(self, factor: f64) -> Self {
        Self { n: self.n * factor, ..self }
    }

    pub fn merge(self, other: Self) -> Self {
        let other_leads = self.n == 0.0 || (other.n > 0.0 && other.origin > self.origin);
        let (high, low) = if other_leads { (other, self) } else { (self, other) };
        if !(low.n > 0.0) {
            return high;
        }
        let n = high.n + low.n;
        let (kept, added) = (high.n / n, low.n / n);
        let drop = ln_ratio(low.origin, high.origin) + (low.offset - high.offset);
        // Equal constants differ here by the rounding of their offsets.
        let drop = if high.gap + low.gap == 0.0 && drop.abs() < 1e-18 { 0.0 } else { drop };
        let shift =
            if drop > -1.0 { ln_1p(added * exp_m1(drop)) } else { ln(kept + added * exp(drop)) };
        let gap = kept * (high.gap + exp_gap(-shift)) + added * (low.gap + exp_gap(drop - shift));
        Self { n, origin: high.origin, offset: high.offset + shift, gap }
    }
}
