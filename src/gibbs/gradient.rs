//! Checks a gradient that the user wrote against differences of the loss.
//!
//! Any subgradient of a convex loss lies between the backward and the forward difference, however
//! many kinks the step crosses. So does the derivative of a smooth loss, once the step is short.

use super::{Facts, Objective, Shape};
use crate::inference::sampling::Gaussian;
use crate::runtime::{Error, Job, Result, stream};

/// An entry is refused if it is wrong at half of so many points. One could lie beside a jump.
const POINTS: usize = 6;
/// In sds. The longest suits a loss in single precision, and the shortest one with fine detail.
const STEPS: [f64; 3] = [1e-1, 1e-3, 1e-5];
/// The relative error that passes. It changes an sd by half as much.
const TOLERANCE: f64 = 0.02;
/// Where the two differences agree to this share, the loss is straight enough to show its slope.
const STRAIGHT: f64 = 0.1;
/// The error that passes in the slope of the log posterior, per sd.
const HARMLESS: f64 = 0.1;

/// Compares them at draws of `around`, which is the prior or else the posterior at `rate`.
pub fn verify_gradient(
    job: &Job,
    objective: &dyn Objective,
    around: &Gaussian,
    rate: Option<f64>,
) -> Result<()> {
    let Facts { shape, foreign, .. } = objective.facts();
    if !foreign || shape == Shape::GradientFree {
        return Ok(());
    }
    let (size, convex) = (around.size(), shape == Shape::Convex);
    let points = around.sample(&mut stream(0, 0), POINTS);
    let (given, levels) = (objective.gradients(job, &points)?, objective.sums(job, &points)?);
    for (j, sd) in around.sd().into_iter().enumerate() {
        let moved = |step: f64| {
            let mut moved = points.clone();
            moved[j..].iter_mut().step_by(size).for_each(|x| *x += step);
            moved
        };
        // At each point: whether any step bore the entry out, and the slope that a step showed.
        let (mut cleared, mut shown) = ([false; POINTS], [None; POINTS]);
        for step in STEPS.map(|step| step * sd) {
            let beside = objective.sums(job, &[moved(-step), moved(step)].concat())?;
            for (i, level) in levels.iter().enumerate() {
                let (back, forth) =
                    ((level - beside[i]) / step, (beside[POINTS + i] - level) / step);
                let (slope, spread) = (0.5 * (back + forth), (forth - back).abs());
                let rounding = 16.0 * f64::EPSILON * level.abs() / step;
                let harmless = rate.map_or(0.0, |rate| HARMLESS / (rate * sd));
                let allowed = 0.5 * spread + TOLERANCE * slope.abs() + rounding + harmless;
                // A convex loss has no stairs, so one that is flat only at short steps is rounded.
                let lost = convex && back == 0.0 && forth == 0.0;
                cleared[i] |= !lost && !((given[i * size + j] - slope).abs() > allowed);
                if spread + rounding < STRAIGHT * slope.abs() {
                    shown[i] = Some(slope);
                }
            }
            if 2 * cleared.iter().filter(|&&cleared| cleared).count() > POINTS {
                break;
            }
        }
        let wrong: Vec<_> =
            (0..POINTS).filter(|&i| !cleared[i]).filter_map(|i| Some((i, shown[i]?))).collect();
        if 2 * wrong.len() >= POINTS {
            // A loss that is NaN is named as such.
            objective.totals(job, &points)?;
            let ((i, slope), step) = (wrong[0], STEPS[2] * sd);
            let [theta, next] = [0.0, step]
                .map(|step| objective.prior().constrain(&moved(step)[i * size..][..size]));
            let stretch = (next[j] - theta[j]) / step;
            return Err(Error::invalid(format!(
                "the gradient does not match the loss: summed over the rows, its entry {j} is \
                 {:.3e} at theta = {theta:?}, where differences of the loss give {:.3e}. Correct \
                 it, or give no gradient",
                given[i * size + j] / stretch,
                slope / stretch,
            )));
        }
    }
    Ok(())
}
