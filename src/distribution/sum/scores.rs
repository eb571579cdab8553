//! A continuous distribution as a table of its quantiles at even normal scores, and convolution.
//!
//! A function that rises in two independent normal scores has contours that are graphs over the
//! antidiagonal. With `a` along the diagonal and `b` across it, P(value ≤ w) = ∫ φ(b)·Φ(a(b, w)) db.
//! Each diagonal of the lattice of scores gives `a` by interpolation, and the trapezoid rule sums
//! over the diagonals. No grid of values is needed, so heavy tails and any scale cost nothing.
//!
//! If values span many orders of magnitude, their sum is nearly their maximum. The contours then
//! have a corner, at which the rule errs by some percent in the far lower tail.

use std::array::from_fn;
use std::f64::consts::{FRAC_1_SQRT_2, SQRT_2};

use spec_math::cephes64::ndtri;

use crate::distribution::Univariate;
use crate::numeric::elementary::{logistic, softplus};
use crate::numeric::special::{LN_SQRT_TAU, normal_tails};

/// The last score, whose tail of 1e-12 is about the least that a probability near 1 can name.
const REACH: f64 = 7.0;
const POINTS: usize = 43;
const STEP: f64 = 2.0 * REACH / (POINTS - 1) as f64;
/// The scores of a table's entries.
pub const GRID: [f64; POINTS] = {
    let (mut grid, mut index) = ([0.0; POINTS], 0);
    while index < POINTS {
        grid[index] = STEP * index as f64 - REACH;
        index += 1;
    }
    grid
};
/// Diagonals further from the main one lie beyond `REACH`.
const DIAGONALS: usize = (REACH * SQRT_2 / STEP) as usize;

/// The scale on which quantiles are held, where they are nearly polynomials of the score.
#[derive(Clone, Copy)]
pub enum Scale {
    /// The table's variable is a real value, and its inverse hyperbolic sine is held.
    Real,
    /// It is the logarithm of a value.
    Log,
    /// It is the logit of a share.
    Logit,
}

/// A function's value and its derivative.
type Jet = (f64, f64);

impl Scale {
    /// The unit of a real value is so many spreads, which keeps its bulk where asinh is straight.
    pub const BULK: f64 = 3.0;

    pub fn hold(self, (value, slope): Jet) -> Jet {
        match self {
            Self::Real => (value.asinh(), slope / value.hypot(1.0)),
            _ => (value, slope),
        }
    }

    /// What is averaged: the value, or the logarithms of it and of its distance from 1.
    fn open(self, (held, slope): Jet) -> [Jet; 2] {
        match self {
            Self::Real => [(held.sinh(), slope * held.cosh()); 2],
            Self::Log => [(held, slope); 2],
            Self::Logit => [
                (-softplus(-held), slope * logistic(-held)),
                (-softplus(held), -slope * logistic(held)),
            ],
        }
    }

    /// The held average of two opened values, of which the second has this share.
    fn blend(self, one: [Jet; 2], other: [Jet; 2], share: f64) -> Jet {
        let between = |from: f64, to: f64, share: f64| from + share * (to - from);
        let of_logs = |one: Jet, other: Jet| {
            let (high, low, share) =
                if one.0 > other.0 { (one, other, share) } else { (other, one, 1.0 - share) };
            let fall = (low.0 - high.0).exp_m1();
            let part = share * (1.0 + fall) / (1.0 + share * fall);
            (high.0 + (share * fall).ln_1p(), between(high.1, low.1, part))
        };
        match self {
            Self::Real => self
                .hold((between(one[0].0, other[0].0, share), between(one[0].1, other[0].1, share))),
            Self::Log => of_logs(one[0], other[0]),
            Self::Logit => {
                let (own, rest) = (of_logs(one[0], other[0]), of_logs(one[1], other[1]));
                (own.0 - rest.0, own.1 - rest.1)
            }
        }
    }
}

/// A point of an increasing curve.
#[derive(Clone, Copy)]
pub struct Knot {
    pub x: f64,
    pub y: f64,
    pub slope: f64,
}

impl Knot {
    fn inverse(self) -> Self {
        Self { x: self.y, y: self.x, slope: self.slope.recip() }
    }
}

/// Hermite's cubic through two or more knots, with slopes limited so that it rises (Fritsch and
/// Carlson, 1980). Beyond the knots it is straight.
fn interpolate(knots: &[Knot], x: f64) -> Jet {
    let next = knots.partition_point(|knot| knot.x < x).clamp(1, knots.len() - 1);
    let (left, right) = (knots[next - 1], knots[next]);
    let (width, chord) = (right.x - left.x, (right.y - left.y) / (right.x - left.x));
    let [first, last] = [left.slope, right.slope].map(|slope| slope.min(3.0 * chord));
    match (x - left.x) / width {
        t if t < 0.0 => (left.y + first * (x - left.x), first),
        t if t > 1.0 => (right.y + last * (x - right.x), last),
        t => {
            let (square, cube) = (3.0 * chord - 2.0 * first - last, first + last - 2.0 * chord);
            let y = left.y + width * t * (first + t * (square + t * cube));
            (y, (first + t * (2.0 * square + 3.0 * t * cube)).max(0.0))
        }
    }
}

/// The knots that are finite and above those before, if there are two.
fn rising(knots: impl Iterator<Item = Knot>) -> Option<Vec<Knot>> {
    let is_sound = |knot: &Knot| (knot.x + knot.y + knot.slope).is_finite() && knot.slope > 0.0;
    let mut kept = Vec::with_capacity(POINTS);
    kept.extend(knots.filter(is_sound));
    kept.dedup_by(|knot, last| knot.x <= last.x || knot.y <= last.y);
    (kept.len() > 1).then_some(kept)
}

fn normal_density(z: f64) -> f64 {
    (-0.5 * z * z - LN_SQRT_TAU).exp()
}

/// The knot from the score to a held value that has these tails and this density.
fn knot(held: f64, (below, above): (f64, f64), density: f64) -> Knot {
    let z = if below < above { ndtri(below) } else { -ndtri(above) };
    Knot { x: z, y: held, slope: normal_density(z) / density }
}

#[derive(Clone)]
pub struct Scores {
    scale: Scale,
    /// From the score to the held value, and back.
    values: Vec<Knot>,
    scores: Vec<Knot>,
}

impl Scores {
    /// From knots that lead from the score to the held value.
    pub fn new(scale: Scale, knots: impl Iterator<Item = Knot>) -> Option<Self> {
        let values = rising(knots)?;
        Some(Self { scale, scores: values.iter().map(|knot| knot.inverse()).collect(), values })
    }

    /// The table of a variable less `origin`, over `unit`.
    pub fn of(variable: &dyn Univariate, scale: Scale, origin: f64, unit: f64) -> Option<Self> {
        let at = |z: f64| {
            let y = variable.quantile(normal_tails(z).0);
            let (held, slope) = scale.hold(((y - origin) / unit, unit.recip()));
            knot(held, variable.tails(y), variable.log_density(y).exp() / slope)
        };
        Self::new(scale, GRID.into_iter().map(at))
    }

    /// The distribution of a held value that rises in two independent scores. `value` takes their
    /// places in `GRID`, and its derivative is that of raising both together.
    pub fn of_lattice(scale: Scale, value: impl Fn(usize, usize) -> Jet) -> Option<Self> {
        let targets: [f64; POINTS] = from_fn(|i| value(i, i).0);
        let mut sums = [[0.0; 3]; POINTS];
        for (down, right) in (0..=DIAGONALS).map(|d| (d, 0)).chain((1..=DIAGONALS).map(|d| (0, d)))
        {
            let diagonal = rising((0..POINTS - down - right).map(|i| {
                let (held, slope) = value(i + down, i + right);
                let a = (GRID[i + down] + GRID[i + right]) * FRAC_1_SQRT_2;
                Knot { x: held, y: a, slope: SQRT_2 / slope }
            }));
            let gap = STEP * FRAC_1_SQRT_2;
            let weight = gap * normal_density(gap * (down + right) as f64);
            for (sums, &target) in sums.iter_mut().zip(&targets) {
                let (a, slope) = match &diagonal {
                    Some(diagonal) => interpolate(diagonal, target),
                    // Shares that round to 0 and to 1 have the same average all along.
                    None => (f64::INFINITY.copysign(target - value(down, right).0), 0.0),
                };
                let (below, above) = normal_tails(a);
                let terms = [below, above, normal_density(a) * slope];
                sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += weight * term);
            }
        }
        let found = targets.into_iter().zip(sums);
        Self::new(scale, found.map(|(held, [low, high, density])| knot(held, (low, high), density)))
    }

    /// The average of two independent values, of which the other has this share.
    fn blend(&self, other: &Self, share: f64) -> Option<Self> {
        let [one, other] =
            [self, other].map(|own| GRID.map(|z| self.scale.open(interpolate(&own.values, z))));
        Self::of_lattice(self.scale, |i, j| self.scale.blend(one[i], other[j], share))
    }

    /// The average of `k` independent values, by repeated doubling.
    pub fn average(&self, k: u32) -> Option<Self> {
        match k {
            1 => Some(self.clone()),
            _ if k.is_multiple_of(2) => self.average(k / 2).and_then(|half| half.blend(&half, 0.5)),
            _ => self.average(k - 1)?.blend(self, f64::from(k).recip()),
        }
    }

    /// The normal score of the table's variable.
    pub fn score(&self, value: f64) -> Jet {
        let (held, inner) = self.scale.hold((value, 1.0));
        let (z, outer) = interpolate(&self.scores, held);
        (z, outer * inner)
    }

    /// The table's variable at a normal score.
    pub fn value(&self, z: f64) -> Jet {
        let held = interpolate(&self.values, z);
        if let Scale::Real = self.scale { self.scale.open(held)[0] } else { held }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::distribution::{LogGamma, StudentT};

    /// The largest relative error of the smaller tail, down to 1e-6.
    fn error(found: &Scores, exact: &dyn Univariate, unit: f64) -> f64 {
        let miss = |p: f64| {
            let (below, above) = normal_tails(found.score(exact.quantile(p) / unit).0);
            (below.min(above) / p.min(1.0 - p) - 1.0).abs()
        };
        [1e-6, 1e-3, 0.1, 0.5, 0.9, 0.999, 1.0 - 1e-6].map(miss).into_iter().fold(0.0, f64::max)
    }

    #[test]
    fn averages_of_gammas_are_gammas() {
        let usual =
            [(0.4, 2), (1.0, 2), (1.0, 30), (50.0, 1000), (0.3, 999)].map(|own| (own, 5e-3));
        // The last has logarithms with an sd of 20.
        for ((shape, k), bound) in usual.into_iter().chain([((0.05, 3), 0.08)]) {
            let one = Scores::of(&LogGamma::new(shape, 0.0), Scale::Log, 0.0, 1.0).unwrap();
            let exact = LogGamma::new(shape * f64::from(k), 0.0);
            let error = error(&one.average(k).unwrap(), &exact, 1.0);
            assert!(error < bound, "{shape} {k} {error}");
        }
    }

    #[test]
    fn an_average_of_cauchy_values_is_like_one() {
        let cauchy = StudentT::new(0.0, 1.0, 1.0);
        let unit = Scale::BULK * cauchy.bulk().1;
        for k in [2, 7, 1000] {
            let found = Scores::of(&cauchy, Scale::Real, 0.0, unit).unwrap().average(k).unwrap();
            let error = error(&found, &cauchy, unit);
            assert!(error < 5e-3, "{k} {error}");
        }
    }
}
