//! Climbs a marginal likelihood by L-BFGS, with Fisher scoring as its first guess at the curvature.
//!
//! A step is kept only if it gains. The gain is the integral of the slope along the step, by the
//! trapezoid rule (Hager and Zhang, 2005): near the top, a sum of thousands of log likelihoods
//! would lose it in their errors.

use faer::{Col, ColRef, MatRef};

use crate::numeric::matrix::view;
use crate::runtime::Result;

/// Most priors take under ten passes over the groups, and one on a long ridge about fifty.
const MAX_PASSES: usize = 200;
/// The steps that L-BFGS remembers.
const MEMORY: usize = 10;
/// One step changes a variance at most fivefold, so that the slope in between holds no surprise.
pub const LONGEST_LOG_STEP: f64 = 1.6;
/// Over more than this share of the longest step, the curvature changes too much to be remembered.
const LOCAL_STRIDE: f64 = 0.3;
/// A step below this share of the longest errs by a few percent of its gain. If that gain is under
/// so many times the least, the step reaches the top, and no pass need check it.
const SAFE_STRIDE: f64 = 0.02;
const SAFE_GAIN: f64 = 30.0;

pub trait Hyperparameters: Sized {
    fn moved(&self, step: &Col<f64>) -> Self;

    /// The step's length over the longest that may be taken.
    fn stride(&self, step: &Col<f64>) -> f64;

    /// A step that agrees with this scoring step to first order, and is better further on.
    fn bent(&self, step: Col<f64>) -> Col<f64> {
        step
    }
}

/// What one pass over the groups tells about the log marginal likelihood, hyperprior included.
pub trait Survey {
    fn gradient(&self) -> &Col<f64>;

    /// Divides by the Fisher information.
    fn solve(&self, gradient: &Col<f64>) -> Col<f64>;

    /// How many groups took part, if some may be left out. Surveys of different groups are of
    /// different likelihoods.
    fn groups(&self) -> usize {
        0
    }
}

/// A step, and how far the gradient fell along it.
struct Secant {
    step: Col<f64>,
    fall: Col<f64>,
}

fn dot(a: &Col<f64>, b: &Col<f64>) -> f64 {
    a.transpose() * b
}

/// A step or a gradient, from some numbers and a square matrix.
pub fn join(first: &Col<f64>, matrix: MatRef<f64>) -> Col<f64> {
    first.iter().chain(matrix.row_iter().flat_map(|row| row.iter())).copied().collect()
}

/// The inverse of `join`, for a matrix of this size.
pub fn split(vector: &Col<f64>, size: usize) -> (ColRef<'_, f64>, MatRef<'_, f64>) {
    let (first, entries) = vector.split_at_row(vector.nrows() - size * size);
    let entries = entries.try_as_col_major().map_or(&[][..], |entries| entries.as_slice());
    (first, view(entries, size))
}

/// The most that a change in a covariance's logarithm changes a log variance.
pub fn spectral_norm(matrix: MatRef<f64>) -> f64 {
    matrix.singular_values().map_or(f64::INFINITY, |values| values[0])
}

/// The two-loop recursion (Nocedal and Wright, algorithm 7.4), from the newest secant inwards.
fn direction(survey: &impl Survey, secants: &[Secant], gradient: &Col<f64>) -> Col<f64> {
    let Some((Secant { step, fall }, older)) = secants.split_last() else {
        return survey.solve(gradient);
    };
    let (curvature, along) = (dot(step, fall), dot(step, gradient));
    let inner = direction(survey, older, &(gradient - fall * (along / curvature)));
    step * ((along - dot(fall, &inner)) / curvature) + inner
}

/// The top, at which no step promises `least_gain`, and its survey. There is none if the climb does
/// not converge. `survey` gives none outside the domain.
pub fn ascend<H: Hyperparameters, S: Survey>(
    mut point: H,
    least_gain: f64,
    mut survey: impl FnMut(&H) -> Result<Option<S>>,
) -> Result<Option<(H, S)>> {
    let Some(mut here) = survey(&point)? else { return Ok(None) };
    let (mut secants, mut shortened) = (Vec::new(), 1.0);
    for _ in 0..MAX_PASSES {
        let full = direction(&here, &secants, here.gradient());
        let gain = 0.5 * dot(here.gradient(), &full);
        let scoring_gain = 0.5 * dot(here.gradient(), &here.solve(here.gradient()));
        if !gain.is_finite() {
            break;
        }
        let stride = point.stride(&full);
        let promise = gain.max(scoring_gain);
        if stride < SAFE_STRIDE && promise < SAFE_GAIN * least_gain {
            return Ok(Some((point.moved(&full), here)));
        } else if promise < least_gain {
            return Ok(Some((point, here)));
        }
        let mut step = full * (shortened / stride.max(1.0));
        if secants.is_empty() {
            // A bend that forfeits most of the slope has left a ridge.
            let bent = point.bent(step.clone());
            if dot(here.gradient(), &bent) > 0.3 * dot(here.gradient(), &step) {
                step = bent;
            }
        }
        let (first_slope, trial) = (dot(here.gradient(), &step), point.moved(&step));
        // A step that loses sight of a tenth of the groups cannot be judged by the rest.
        let next = survey(&trial)?.filter(|next| 10 * (next.groups() + 1) >= 9 * here.groups());
        let last_slope = next.as_ref().map_or(f64::NAN, |next| dot(next.gradient(), &step));
        let Some(next) = next.filter(|_| last_slope >= -0.5 * first_slope) else {
            // To where the slope would cross zero, but not below a tenth.
            shortened *= (first_slope / (first_slope - last_slope)).max(0.1);
            if first_slope < 0.01 * least_gain {
                // The slope jumps here. If it is small, that is the error of the groups' integrals.
                if secants.is_empty() {
                    return Ok((gain < 100.0 * least_gain).then_some((point, here)));
                }
                (secants, shortened) = (Vec::new(), 1.0);
            }
            continue;
        };
        if shortened * stride.min(1.0) > LOCAL_STRIDE {
            secants.clear();
        } else if next.groups() == here.groups() {
            // Powell's damping keeps at least a fifth of the curvature that was expected.
            let share = 0.5 * first_slope / gain;
            let (expected, seen) = (share * first_slope, first_slope - last_slope);
            let damping =
                if seen < 0.2 * expected { 0.8 * expected / (expected - seen) } else { 1.0 };
            let fall = (here.gradient() - next.gradient()) * damping
                + here.gradient() * (share * (1.0 - damping));
            secants.drain(..secants.len().saturating_sub(MEMORY - 1));
            secants.push(Secant { step, fall });
        }
        (point, here, shortened) = (trial, next, 1.0);
    }
    Ok(None)
}
