//! The choice of the rate. Each rule says by what factor a trial rate is off.

mod draws;
mod linear;

use super::Objective;
use crate::distribution::{StudentT, Univariate};
use crate::inference::rounds::Rounds;
use crate::numeric::root::Bracket;
use crate::runtime::{Error, Job, Result, Status, settle};

/// The half-width of a 95% interval, in sds.
const HALF_WIDTH: f64 = 1.959_963_984_540_054;
const MAX_TRIALS: i32 = 30;
/// The log factor that stands for 0 or infinity.
const FAR_OFF: f64 = 50.0;
/// No rate was too high, as far as the posterior could be followed.
const UNBOUNDED: Error = Error::Refused { status: Status::Diverges, column: None };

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
    let (count, size) = (objective.facts().weights.iter().sum::<f64>(), objective.prior().size());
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
    let cause = "it grows without limit, as it does for a perfect fit, separable classes, redundant \
                 columns, or a response with many ties at the fit";
    settle(choice)?.map_err(|_| refuse(cause))
}

fn refuse(cause: &str) -> Error {
    Error::NoEstimate(format!(
        "the rate cannot be chosen from these data: {cause}. Give rate= as a number"
    ))
}

/// How a search proceeds.
struct Steps {
    /// The largest factor of one step.
    stride: f64,
    /// On the log of the factor.
    tolerance: f64,
    /// A lower rate widens intervals, but also skews them away from the minimiser. The search
    /// stops where the factor rises by less than this power of the fall in the rate.
    gain: f64,
}

impl Steps {
    fn information(tolerance: f64) -> Self {
        Self { stride: 100.0, tolerance, gain: f64::NEG_INFINITY }
    }

    fn coverage(tolerance: f64) -> Self {
        Self { stride: 2.5, tolerance, gain: 0.3 }
    }
}

/// The rate at which `factor` is 1, and whether there is one, by false position on their
/// logarithms.
///
/// Each trial is a noisy fit that may fail, so the bracket is narrowed here, in at most
/// `MAX_TRIALS`.
fn solve(
    start: f64,
    Steps { stride, tolerance, gain }: Steps,
    mut factor: impl FnMut(f64) -> Result<f64>,
) -> Result<(f64, bool)> {
    let mut ends = Bracket { low: f64::NEG_INFINITY, high: f64::INFINITY };
    // With the log factors at the two ends.
    let (mut at, mut at_low, mut at_high) = (start.ln(), f64::NAN, f64::NAN);
    for trial in 0..MAX_TRIALS {
        let off = factor(at.exp())?.ln().clamp(-FAR_OFF, FAR_OFF);
        if off.is_nan() {
            break;
        } else if off.abs() < tolerance {
            return Ok(((at + off).exp(), true));
        } else if at_low.is_nan() && at_high > -FAR_OFF && off - at_high < gain * (ends.high - at) {
            return Ok((ends.high.exp(), false));
        }
        ends.narrow(at, off > 0.0);
        *(if off > 0.0 { &mut at_low } else { &mut at_high }) = off;
        at = match ends.high - ends.low {
            width if width < 2.0 * tolerance => return Ok((ends.middle().exp(), true)),
            // A step stays clear of the ends, so that the bracket shrinks from both sides.
            width if width.is_finite() => {
                ends.low + width * (at_low / (at_low - at_high)).clamp(0.15, 0.85)
            }
            // Where the factor hardly depends on the rate, a long descent gathers speed.
            _ if off < 0.0 => at + (off * 2f64.powi((trial - 5).max(0))).max(-stride.ln()),
            _ => at + off.min(stride.ln()),
        };
    }
    Err(UNBOUNDED)
}

/// How many sds an interval must reach to hold the minimiser, if the mean's distance from there is
/// normal with this bias and spread.
fn normal_half_width(bias: f64, spread: f64) -> f64 {
    (HALF_WIDTH * spread.hypot(bias)).min(bias.abs() + HALF_WIDTH * spread)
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
fn allowed_half_width(degrees_of_freedom: f64) -> f64 {
    HALF_WIDTH * HALF_WIDTH / StudentT::new(0.0, 1.0, degrees_of_freedom).quantile(0.975)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_far_rate_is_found_and_an_endless_rise_refused() {
        let (rate, met) =
            solve(1.0, Steps::information(1e-3), |rate| Ok((3e-5 / rate).sqrt())).unwrap();
        assert!(met && (rate / 3e-5 - 1.0).abs() < 2e-3);
        assert!(matches!(
            settle(solve(1.0, Steps::coverage(0.1), |_| Ok(2.0))),
            Ok(Err(Status::Diverges))
        ));
    }

    #[test]
    fn a_descent_that_gains_nothing_stops_where_it_began() {
        assert_eq!(solve(1.0, Steps::coverage(0.1), |_| Ok(0.5)).unwrap(), (1.0, false));
    }
}
