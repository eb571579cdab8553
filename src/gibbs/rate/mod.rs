//! The choice of the rate. Each rule says by what factor a trial rate is off.

mod draws;
mod linear;

use super::Objective;
use crate::distribution::{StudentT, Univariate};
use crate::inference::rounds::Rounds;
use crate::runtime::{Error, Job, Result};

/// The half-width of a 95% interval, in sds.
const REACH: f64 = 1.959_963_984_540_054;
const MAX_TRIALS: i32 = 30;
/// The log factor that stands for 0 or infinity.
const FAR_OFF: f64 = 50.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rule {
    /// The 95% intervals cover the empirical risk minimiser in 95% of bootstrap resamples.
    Calibrate,
    /// The loss's curvature matches the variance of its gradient.
    Information,
}

pub struct Choice {
    pub rate: f64,
    /// False if no rate satisfies the rule, and this one came nearest.
    pub met: bool,
    /// An approximation at a nearby rate.
    pub rounds: Option<Rounds>,
}

pub fn choose(job: &Job, objective: &dyn Objective, rule: Rule, seed: u64) -> Result<Choice> {
    let (count, size) = (objective.weights().iter().sum::<f64>(), objective.prior().size());
    if count < size as f64 + 2.0 {
        return Err(refuse(&format!(
            "{size} parameters need at least {} rows, and n is {count} (weights are frequencies)",
            size + 2
        )));
    }
    let choice = match objective.linear() {
        Some(model) => linear::choose(job, model, rule, seed),
        None => draws::choose(job, objective, rule, seed),
    };
    choice.map_err(|stop| match stop {
        Stop::Runaway => refuse(
            "it grows without limit, as it does for a perfect fit, separable classes, redundant \
             columns, or a response with many ties at the fit",
        ),
        Stop::Failed(error) => error,
    })
}

/// Where a search ended, as in [`Choice`].
#[derive(Clone, Copy)]
struct Found {
    rate: f64,
    met: bool,
}

/// Why a search ended without a rate.
enum Stop {
    /// No rate was too high, as far as the posterior could be followed.
    Runaway,
    Failed(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

fn refuse(cause: &str) -> Error {
    Error::NoEstimate(format!(
        "the rate cannot be chosen from these data: {cause}. Give rate= as a number"
    ))
}

/// How a search proceeds.
struct Pace {
    /// The largest factor of one step.
    stride: f64,
    /// On the log of the factor.
    tolerance: f64,
    /// A lower rate widens intervals, but also skews them away from the minimiser. The search
    /// stops where the factor rises by less than this power of the fall in the rate.
    gain: f64,
}

impl Pace {
    fn information(tolerance: f64) -> Self {
        Self { stride: 100.0, tolerance, gain: f64::NEG_INFINITY }
    }

    fn coverage(tolerance: f64) -> Self {
        Self { stride: 2.5, tolerance, gain: 0.3 }
    }
}

/// Finds the rate at which `factor` is 1.
fn settle(
    start: f64,
    Pace { stride, tolerance, gain }: Pace,
    mut factor: impl FnMut(f64) -> Result<f64, Stop>,
) -> Result<Found, Stop> {
    // Each is a log rate with its log factor.
    let (mut too_low, mut too_high) = (None::<(f64, f64)>, None::<(f64, f64)>);
    let mut at = start.ln();
    for trial in 0..MAX_TRIALS {
        let off = factor(at.exp())?.ln().clamp(-FAR_OFF, FAR_OFF);
        if off.is_nan() {
            break;
        } else if off.abs() < tolerance {
            return Ok(Found { rate: (at + off).exp(), met: true });
        }
        if let (None, Some((before, was_off))) = (too_low, too_high)
            && was_off > -FAR_OFF
            && off - was_off < gain * (before - at)
        {
            return Ok(Found { rate: before.exp(), met: false });
        }
        *(if off > 0.0 { &mut too_low } else { &mut too_high }) = Some((at, off));
        at = match (too_low, too_high) {
            (Some(low), Some(high)) if high.0 - low.0 < 2.0 * tolerance => {
                return Ok(Found { rate: (0.5 * (low.0 + high.0)).exp(), met: true });
            }
            (Some(low), Some(high)) => {
                low.0 + (high.0 - low.0) * (low.1 / (low.1 - high.1)).clamp(0.15, 0.85)
            }
            // Where the factor hardly depends on the rate, a long descent gathers speed.
            (None, _) => at + (off * 2f64.powi((trial - 5).max(0))).max(-stride.ln()),
            _ => at + off.min(stride.ln()),
        };
    }
    Err(Stop::Runaway)
}

/// How many sds an interval must reach to hold the minimiser, if the mean's distance from there is
/// normal with this bias and spread.
fn normal_reach(bias: f64, spread: f64) -> f64 {
    (REACH * spread.hypot(bias)).min(bias.abs() + REACH * spread)
}

/// Satterthwaite's degrees of freedom of a variance to which each row adds its share.
fn degrees_of_freedom(shares: &[f64], weights: &[f64]) -> f64 {
    let sum = |power| {
        shares.iter().zip(weights).map(|(share, weight)| weight * share.powi(power)).sum::<f64>()
    };
    (2.0 / (sum(2) / sum(1).powi(2) - 1.0 / sum(0)).max(0.0)).min(sum(0) - 1.0).max(3.0)
}

/// The reach at which to aim. The bootstrap's spread is itself an estimate, from few rows in the
/// case of an extreme quantile, so it is given the margin that Student's t has over the normal.
fn allowed_reach(degrees_of_freedom: f64) -> f64 {
    REACH * REACH / StudentT::new(0.0, 1.0, degrees_of_freedom).quantile(0.975)
}
