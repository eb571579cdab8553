//! Takes the missing and the impossible rows out of a block, so that no family meets them.

use std::borrow::Cow;

use super::Selection;
use crate::distribution::Range;
use crate::family::{Block, Layout, Row, Size, Summarizer};
use crate::numeric::vector::{inlined, widened};
use crate::runtime::{Result, Status, collect};

/// Floats count exactly up to here.
const TRIALS: Range = Range { high: (1u64 << 53) as f64, ..Range::COUNTS };

/// The first row that costs a group its estimate.
#[derive(Clone, Copy, Debug)]
pub struct Fault {
    pub group: usize,
    pub row: usize,
    pub status: Status,
    pub value: f64,
}

/// Groups in their order, each with a number of rows. A group may stand more than once.
#[derive(Clone, Default)]
pub struct Skipped(pub Vec<(usize, usize)>);

impl Skipped {
    pub fn new(counts: &[i64]) -> Self {
        let some = counts.iter().enumerate().filter(|&(_, &count)| count > 0);
        Self(some.map(|(group, &count)| (group, count as usize)).collect())
    }

    pub fn push(&mut self, group: usize, count: usize) {
        self.0.extend((count > 0).then_some((group, count)));
    }

    pub fn of(&self, group: usize) -> usize {
        let own = self.0[self.0.partition_point(|&(other, _)| other < group)..].iter();
        own.take_while(|&&(other, _)| other == group).map(|&(_, count)| count).sum()
    }

    /// The number for each of so many groups.
    pub fn counts(&self, groups: usize) -> Result<Vec<i64>> {
        let mut counts = collect(std::iter::repeat_n(0, groups))?;
        self.0.iter().for_each(|&(group, count)| counts[group] += count as i64);
        Ok(counts)
    }
}

/// What was taken out, in the order of the groups.
#[derive(Clone, Default)]
pub struct Removed {
    pub missing: Skipped,
    pub invalid: Skipped,
    pub faults: Vec<Fault>,
}

impl Removed {
    pub fn append(&mut self, mut other: Self) {
        self.missing.0.append(&mut other.missing.0);
        self.invalid.0.append(&mut other.invalid.0);
        self.faults.append(&mut other.faults);
    }
}

impl Size {
    #[inline(always)]
    pub(super) fn is_valid(self, size: f64) -> bool {
        (if self == Self::Trials { TRIALS } else { Range::POSITIVE }).contains(size)
    }

    #[inline(always)]
    fn allows(self, size: f64, count: f64) -> bool {
        if self == Self::Trials { count <= size } else { (size > 0.0) | (count == 0.0) }
    }
}

#[inline(always)]
fn all<T>(items: impl Iterator<Item = T>, test: impl Fn(T) -> bool) -> bool {
    // Without an early exit, and with a count as wide as a float, the loop vectorises well.
    let mut failed = 0;
    for item in items {
        failed += u64::from(!test(item));
    }
    failed == 0
}

/// A quick test that passes only blocks in which `inspect` would keep every row.
fn is_clean(block: &Block, layout: Layout) -> bool {
    widened!({
        // Made in here, the compiler sees that it is not whole, and drops that test.
        let (x, real) = (&*block.x, Range { whole: false, ..layout.support });
        let mut is_clean = all(x.iter(), inlined!(|&x| real.contains(x)));
        if layout.support.whole {
            is_clean &= all(x.iter(), inlined!(|&x: &f64| x == x.floor()));
        }
        if let Some(weights) = &block.weights {
            is_clean &= all(weights.iter(), inlined!(|&weight| Range::ABOVE_ZERO.contains(weight)));
        }
        if let (Some(sizes), Some(kind)) = (&block.sizes, layout.size) {
            let fits = inlined!(|(&size, &x)| kind.is_valid(size) & kind.allows(size, x));
            is_clean &= all(sizes.iter().zip(x), fits);
        }
        if let Some(upper) = &block.upper {
            let may_be_open = inlined!(|x: f64| !real.wraps & (x > real.low));
            let fits =
                inlined!(|(&end, &x): (&f64, _)| (end >= x) & (end.is_finite() | may_be_open(x)));
            is_clean &= all(upper.iter().zip(x), fits);
        }
        if let Some(entries) = &block.entries {
            is_clean &= all(entries.iter().zip(x), inlined!(|(entry, x)| entry < x));
        }
        if let Some(ages) = &block.ages {
            is_clean &= all(ages.iter(), inlined!(|age: &f64| !age.is_nan()));
        }
        is_clean
    })
}

enum Verdict {
    Keep,
    Weightless,
    Missing,
    Fault(Status, f64),
}

#[inline(always)]
fn inspect(block: &Block, row: usize, layout: Layout, possible: bool) -> Verdict {
    let x = &block.x[row * layout.components..][..layout.components];
    let (Row { upper, weight, size, entry, age, .. }, support) =
        (block.row(row, layout.components), layout.support);
    if weight == 0.0 {
        return Verdict::Weightless;
    } else if x.iter().chain([&weight, &size, &upper, &entry, &age]).any(|value| value.is_nan()) {
        return Verdict::Missing;
    } else if !Range::ABOVE_ZERO.contains(weight) {
        return Verdict::Fault(Status::BadWeight, weight);
    }
    // An interval is open below if it starts at −∞, or at an end that the support may leave out.
    let (bottom, top) = (support.low.floor(), support.high.ceil());
    let is_open = upper > x[0] && (x[0] == f64::NEG_INFINITY || (x[0] == bottom && !support.wraps));
    if is_open && (upper >= top || support.wraps) {
        // The row could be anything, as could an arc that has no start.
        return Verdict::Missing;
    } else if is_open && (upper < bottom || (upper == bottom && !support.whole)) {
        return Verdict::Fault(Status::OutsideSupport, upper);
    } else if let Some(&x) = x.iter().find(|&&x| !support.contains(x) && !is_open) {
        return Verdict::Fault(Status::OutsideSupport, x);
    }
    match layout.size {
        _ if !possible => Verdict::Fault(Status::OutsideSupport, x.iter().sum()),
        _ if upper < x[0] || (support.wraps && upper == f64::INFINITY) => {
            Verdict::Fault(Status::BadInterval, x[0])
        }
        Some(Size::Trials) if !Size::Trials.is_valid(size) => {
            Verdict::Fault(Status::BadTrials, size)
        }
        Some(Size::Trials) if !Size::Trials.allows(size, x[0]) => {
            Verdict::Fault(Status::OutsideSupport, x[0])
        }
        Some(kind) if !(kind.is_valid(size) && kind.allows(size, x[0])) => {
            Verdict::Fault(Status::BadExposure, size)
        }
        _ if is_open && upper > entry => Verdict::Keep,
        // A recorded time may equal its entry by rounding, and a count may not.
        _ if x[0] < entry || (x[0] == entry && (support.whole || is_open)) => {
            Verdict::Fault(Status::BadEntry, entry)
        }
        // It was never at risk.
        _ if x[0] == entry && upper == f64::INFINITY => Verdict::Missing,
        _ => Verdict::Keep,
    }
}

/// Cleans a block that holds these rows of the call and starts at `first_group`.
pub fn clean(
    block: &mut Block,
    summarizer: &dyn Summarizer,
    layout: Layout,
    rows: &Selection,
    first_group: usize,
    skips_invalid: bool,
) -> Removed {
    let (mut removed, possible) = (Removed::default(), summarizer.screen(&block.x));
    if is_clean(block, layout)
        && !possible.as_ref().is_some_and(|possible| possible.contains(&false))
    {
        return removed;
    }
    let (mut kept, mut bounds) = (Vec::with_capacity(block.x.len() / layout.components), vec![0]);
    for (group, places) in (first_group..).zip(block.groups()) {
        let (mut missing, mut invalid, mut fault) = (0, 0, None);
        for place in places {
            match inspect(
                block,
                place,
                layout,
                possible.as_ref().is_none_or(|possible| possible[place]),
            ) {
                Verdict::Keep => kept.push(place),
                Verdict::Weightless => {}
                Verdict::Missing => missing += 1,
                Verdict::Fault(..) if skips_invalid => invalid += 1,
                Verdict::Fault(status, value) => {
                    fault.get_or_insert(Fault { group, row: rows.row(place), status, value });
                }
            }
        }
        removed.missing.push(group, missing);
        removed.invalid.push(group, invalid);
        removed.faults.extend(fault);
        bounds.push(kept.len());
    }
    let keep = |values: &mut Cow<[f64]>, width: usize| {
        *values = match width {
            1 => kept.iter().map(|&place| values[place]).collect(),
            _ => kept.iter().flat_map(|place| &values[place * width..][..width]).copied().collect(),
        };
    };
    keep(&mut block.x, layout.components);
    [&mut block.weights, &mut block.sizes, &mut block.upper, &mut block.entries, &mut block.ages]
        .into_iter()
        .flatten()
        .for_each(|values| keep(values, 1));
    block.bounds = bounds;
    if block.upper.is_some() {
        block.x.to_mut().iter_mut().for_each(|x| *x = x.max(layout.support.low.floor()));
    }
    if let Some(entries) = &block.entries {
        // A row that is open below starts at its entry.
        let least = |entry: f64| if layout.support.whole { entry.floor() + 1.0 } else { entry };
        block
            .x
            .to_mut()
            .iter_mut()
            .zip(&**entries)
            .for_each(|(x, &entry)| *x = x.max(least(entry)));
    }
    removed
}
