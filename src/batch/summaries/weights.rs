//! Weights that fade with age, and how many rows they are worth.
//!
//! A row's weight w is its frequency f times its fading d = 2^(−age).

use super::{Summaries, starts};
use crate::estimate::Engine;
use crate::family::{Block, Row};
use crate::numeric::elementary::exp;
use crate::numeric::vector::widened;
use crate::runtime::{Result, checked, concat};

/// In half-lives. Older rows count as this old, so that their sums do not underflow.
const OLDEST: f64 = 500.0;

/// Two means over a group's rows, by their weights.
#[derive(Clone, Copy, PartialEq)]
pub struct Shares {
    /// Of min(f, 1)·d. The total weight over this is Kish's effective sample size (Σw)² / Σw², in
    /// which a frequency above 1 counts as so many rows.
    pub fraction: f64,
    /// Of d alone.
    pub fading: f64,
}

impl Shares {
    pub const WHOLE: Self = Self { fraction: 1.0, fading: 1.0 };

    /// Adds a part of the weight `other`, to parts of the weight `n`.
    pub fn add(&mut self, n: &mut f64, part: Self, other: f64) {
        let total = *n + other;
        for (own, part) in [(&mut self.fraction, part.fraction), (&mut self.fading, part.fading)] {
            if total > 0.0 && *own != part {
                *own = *n / total * *own + other / total * part;
            }
        }
        *n = total;
    }
}

#[inline(always)]
fn fading(age: f64) -> f64 {
    exp(-std::f64::consts::LN_2 * age.min(OLDEST))
}

/// Puts the ages into the weights. There are shares for each group, or none without either.
pub fn fade(block: &mut Block) -> Vec<Shares> {
    let Some(ages) = block.ages.take() else {
        let Some(weights) = block.weights.as_deref() else { return Vec::new() };
        // Whole weights are the common case. Without an early exit, the test vectorises.
        if weights.iter().fold(true, |all, &weight| all & (weight >= 1.0)) {
            return vec![Shares::WHOLE; block.groups().len()];
        }
        let fractions: Vec<f64> = weights.iter().map(|weight| weight.min(1.0)).collect();
        let shares = |fraction| Shares { fraction, fading: 1.0 };
        return means(block, &fractions).map(shares).collect();
    };
    let mut fadings = ages.into_owned();
    widened!(for own in &mut fadings {
        *own = fading(*own);
    });
    let times = |part: fn(f64) -> f64| -> Vec<f64> {
        fadings.iter().enumerate().map(|(row, own)| own * part(block.weight(row))).collect()
    };
    let (fractions, weights) = (times(|weight| weight.min(1.0)), times(|weight| weight));
    block.weights = Some(weights.into());
    let shares = |(fraction, fading)| Shares { fraction, fading };
    means(block, &fractions).zip(means(block, &fadings)).map(shares).collect()
}

/// Each group's weighted mean. Equal values give that value, and no rows give 1.
fn means(block: &Block, values: &[f64]) -> impl Iterator<Item = f64> {
    block.groups().zip(block.counts()).map(|(rows, n)| {
        let top = values[rows.clone()].iter().copied().reduce(f64::max).unwrap_or(1.0);
        match values[rows.clone()].iter().all(|&value| value == top) {
            true => top,
            false => rows.map(|row| block.weight(row) / n * values[row]).sum(),
        }
    })
}

/// The factor that gives a group of this weight its effective number of rows.
pub fn rescaling(n: f64, share: f64) -> f64 {
    // Rounding must not make one row more than one.
    if share != 1.0 && (n / share - 1.0).abs() < 1e-9 { n.recip() } else { share.recip() }
}

/// One group's rows as a fit weighs them, were their ages so many times as great.
pub fn faded(rows: &[Row], rate: f64) -> Vec<Row> {
    let latest = rows.iter().map(|row| row.age).fold(f64::INFINITY, f64::min);
    let mut rows: Vec<Row> =
        rows.iter().map(|&row| Row { age: fading((row.age - latest) * rate), ..row }).collect();
    let sum = |power| rows.iter().map(|row| row.weight * row.age.powi(power)).sum::<f64>();
    let factor = sum(1) / sum(2);
    rows.iter_mut().for_each(|row| (row.weight, row.age) = (row.weight * row.age * factor, 0.0));
    rows
}

impl Summaries {
    /// The same rows, so many half-lives later.
    pub fn aged(&self, engine: &dyn Engine, half_lives: f64) -> Result<Self> {
        let (factor, least) = (fading(half_lives), fading(OLDEST));
        self.reweighed(engine, |_, own| factor.max(least / own.fading))
    }

    /// Faded rows vary less than their likelihood says, so they are to count as their effective
    /// number. A fit then does not depend on when the summary was last aged.
    pub fn settled(&self, engine: &dyn Engine) -> Result<Self> {
        let settled = self.reweighed(engine, |n, own| rescaling(n, own.fading))?;
        let without = |own: &Shares| Shares { fraction: own.fraction / own.fading, fading: 1.0 };
        settled.with_shares(self.shares.iter().map(without).collect())
    }

    fn reweighed(&self, engine: &dyn Engine, factor: impl Fn(f64, Shares) -> f64) -> Result<Self> {
        self.check_layout(engine.layout())?;
        let (summarizer, groups) = (engine.summarizer()?, 0..self.count());
        let mut values = concat(groups.clone().map(|group| self.get(group)))?;
        let mut rest = &mut values[..];
        let reweigh = |group: usize| {
            let summary = rest.split_off_mut(..self.get(group).len()).unwrap_or_default();
            let own = self.shares_of(group);
            let factor = if summary[0] > 0.0 { factor(summary[0], own) } else { 1.0 };
            summarizer.reweigh(summary, factor);
            Shares { fraction: own.fraction * factor, fading: own.fading * factor }
        };
        let shares = checked(groups).map(reweigh).collect();
        let (layout, removed) = (self.layout, self.removed.clone());
        Ok(Self { layout, starts: starts(layout, &values)?, values, removed, shares })
    }
}
