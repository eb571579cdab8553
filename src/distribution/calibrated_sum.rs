//! The calibration of a total, from that of one value.
//!
//! A calibration moves the normal score x of each future value to T(x). The scores of one group's
//! values are taken as jointly normal, with the correlation that their shared parameters give them,
//! and the total as rising with their average. Its curve then leads from the distribution of the
//! average x to that of the average T(x). So a bias stays, and skewness averages out.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use spec_math::cephes64::ndtri;

use super::calibrated::{Bend, Calibrated};
use super::sum::{GRID, Knot, Scale, Scores};
use super::{Calibration, Curve, Distribution, Normal, Univariate};
use crate::numeric::elementary::{logistic, softplus};
use crate::numeric::special::LN_SQRT_TAU;
use crate::runtime::checkpoint;

/// Groups share a curve if their places round to the same of so many steps of a unit.
const PLACE_STEPS: f64 = 16.0;
/// Beyond these log odds, the smaller tail is close to underflow.
const FAR: f64 = 700.0;

type Slot = Arc<OnceLock<Option<Arc<SumCurve>>>>;

/// A calibration, with the curves of totals that have been needed so far.
pub struct SumCalibration {
    calibration: Calibration,
    curves: Mutex<HashMap<(u32, u32), Slot>>,
}

impl SumCalibration {
    pub fn new(calibration: Calibration) -> Self {
        Self { calibration, curves: Mutex::default() }
    }

    /// Calibrates the total of `k` values in a group with the weight `n`.
    pub fn apply(
        &self,
        n: f64,
        k: u32,
        inner: Box<dyn Distribution>,
    ) -> Option<Box<dyn Distribution>> {
        let own = &self.calibration;
        if k == 1 || own.curves == Calibration::IDENTITY.curves {
            return own.apply(n, inner);
        }
        let step = (own.place(n) * PLACE_STEPS).round().max(1.0);
        let mut curves = self.curves.lock().unwrap_or_else(PoisonError::into_inner);
        let slot = curves.entry((step as u32, k)).or_default().clone();
        drop(curves);
        let curve = slot.get_or_init(|| {
            let place = step / PLACE_STEPS;
            // Two values of a normal mean whose posterior is worth m rows correlate by 1/(m + 1).
            let correlation = (own.worth + own.size_at(place) + 1.0).recip();
            SumCurve::new(&own.curve_at(place), correlation, k).map(Arc::new)
        });
        Calibrated::boxed(inner, curve.clone()?)
    }
}

struct SumCurve {
    /// The distribution of the average T(x), over `Scale::BULK`.
    average: Scores,
    /// The sd of the average x, over the same.
    sd: f64,
}

impl SumCurve {
    fn new(curve: &Curve, correlation: f64, k: u32) -> Option<Self> {
        let moved = |x: f64| {
            let (log_odds, first) = log_odds_of(x);
            let own = curve.unmap(log_odds);
            let (z, last) = score_of(own);
            (z / Scale::BULK, first / curve.slope(own) * last / Scale::BULK)
        };
        let (shared, apart) = (correlation.sqrt(), (1.0 - correlation).sqrt());
        // Given the part of the scores that they share, the values are independent.
        let given = |common: f64| {
            checkpoint();
            let knot = |z: f64| {
                let (y, slope) = Scale::Real.hold(moved(shared * common + apart * z));
                Knot { x: z, y, slope: apart * slope }
            };
            let average = Scores::new(Scale::Real, GRID.into_iter().map(knot))?.average(k)?;
            Some(GRID.map(|z| Scale::Real.hold(average.value(z))))
        };
        let rows: Vec<_> = GRID.into_iter().map(given).collect::<Option<_>>()?;
        let average = Scores::of_lattice(Scale::Real, |i, j| {
            let (low, high) = (i.saturating_sub(1), (i + 1).min(GRID.len() - 1));
            let across = (rows[high][j].0 - rows[low][j].0) / (GRID[high] - GRID[low]);
            (rows[i][j].0, rows[i][j].1 + across)
        })?;
        let variance = correlation + (1.0 - correlation) / f64::from(k);
        Some(Self { average, sd: variance.sqrt() / Scale::BULK })
    }

    fn with_slope(&self, log_odds: f64) -> (f64, f64) {
        let (x, first) = score_of(log_odds);
        let (z, second) = self.average.score(self.sd * x);
        let (mapped, third) = log_odds_of(z);
        (mapped, first * self.sd * second * third)
    }
}

impl Bend for Arc<SumCurve> {
    fn map(&self, log_odds: f64) -> f64 {
        if log_odds.is_finite() { self.with_slope(log_odds).0 } else { log_odds }
    }

    fn slope(&self, log_odds: f64) -> f64 {
        self.with_slope(log_odds).1
    }

    fn unmap(&self, log_odds: f64) -> f64 {
        // The table's two directions differ slightly, which Newton's steps mend.
        let z = score_of(log_odds).0;
        let step = |value: f64, _| {
            let (found, slope) = self.average.score(value);
            if slope > 0.0 { value - (found - z) / slope } else { value }
        };
        log_odds_of((0..3).fold(self.average.value(z).0, step) / self.sd).0
    }
}

/// The log odds of a normal score, and their derivative.
fn log_odds_of(z: f64) -> (f64, f64) {
    let (below, above) = Normal::new(0.0, 1.0).log_tails(z);
    let log_odds = below - above;
    let slope = || (-0.5 * z * z - LN_SQRT_TAU + softplus(log_odds) + softplus(-log_odds)).exp();
    // Far out the terms cancel, and the slope is the inverse of Mills' ratio.
    (log_odds, if log_odds.abs() < FAR { slope() } else { (z + z.recip()).abs() })
}

/// The inverse of `log_odds_of`, and its derivative.
fn score_of(log_odds: f64) -> (f64, f64) {
    let size = log_odds.abs();
    let z = match size < FAR {
        true => -ndtri(logistic(-size)),
        // The tail is φ(z)/z·(1 − 1/z²), which is solved by iteration.
        false => (0..3).fold((2.0 * size).sqrt(), |z, _| {
            (2.0 * (size - LN_SQRT_TAU - z.ln() - z.powi(-2))).sqrt()
        }),
    };
    (z.copysign(log_odds), log_odds_of(z).1.recip())
}

#[cfg(test)]
mod tests {
    use std::array::from_fn;

    use super::*;
    use crate::runtime::stream;

    #[test]
    fn the_curve_of_a_total_is_that_of_simulated_scores() {
        let (curve, k, count) = (Curve::new(from_fn(|i| (i as f64).sin() / 3.0)), 3, 20_000);
        let own = Arc::new(SumCurve::new(&curve, 0.25, k).unwrap());
        let mut draws = vec![0.0; 4 * count];
        Normal::new(0.0, 1.0).sample(&mut stream(0, 0), &mut draws);
        let moved = |x: f64| score_of(curve.unmap(log_odds_of(x).0)).0;
        let average = |z: &[f64]| {
            z[1..].iter().map(|own| moved(0.5 * z[0] + 0.75f64.sqrt() * own)).sum::<f64>() / 3.0
        };
        let averages: Vec<f64> = draws.chunks(4).map(average).collect();
        for p in [0.01f64, 0.2, 0.5, 0.9, 0.99] {
            let limit = 0.5f64.sqrt() * score_of(own.unmap((p / (1.0 - p)).ln())).0;
            let seen = averages.iter().filter(|&&x| x < limit).count() as f64 / count as f64;
            assert!((seen - p).abs() < 4.0 * (p * (1.0 - p) / count as f64).sqrt(), "{p} {seen}");
        }
    }
}
