//! The damped Newton solver.

use super::matrix;

const MAX_STEPS: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum NewtonError {
    #[error("the starting point lies outside the domain")]
    BadStart,
    #[error("the objective keeps rising towards the edge of its domain")]
    NoMaximum,
}

/// The objective at one point.
struct Probe<'a> {
    point: &'a mut [f64],
    gradient: &'a mut [f64],
    curvature: &'a mut [f64],
    value: f64,
}

impl<'a> Probe<'a> {
    fn new(space: &'a mut [f64], size: usize) -> Self {
        let (point, rest) = space.split_at_mut(size);
        let (gradient, curvature) = rest.split_at_mut(size);
        Self { point, gradient, curvature, value: f64::NAN }
    }

    /// Tells whether the point lies in the domain.
    fn evaluate(
        &mut self,
        objective: &mut impl FnMut(&[f64], &mut [f64], &mut [f64]) -> f64,
    ) -> bool {
        self.value = objective(self.point, self.gradient, self.curvature);
        self.value.is_finite()
            && self.gradient.iter().chain(&*self.curvature).all(|x| x.is_finite())
    }

    /// Writes the step, and tells whether it is Newton's own. Where the objective is not
    /// concave, each coordinate is instead scaled by a bound on its curvature.
    fn direction(&self, step: &mut [f64]) -> bool {
        step.copy_from_slice(self.gradient);
        let concave = matrix::solve(self.curvature, step) && step.iter().all(|x| x.is_finite());
        if !concave {
            for (i, row) in self.curvature.chunks(step.len()).enumerate() {
                step[i] = self.gradient[i] / row.iter().map(|x| x.abs()).sum::<f64>();
            }
        }
        concave
    }

    /// The largest move of a coordinate, relative to its size or else its natural scale.
    fn relative_length(&self, step: &[f64]) -> f64 {
        let scale = |i: usize| self.curvature[i * step.len() + i].max(1.0).sqrt().recip();
        (0..step.len())
            .map(|i| step[i].abs() / (self.point[i].abs() + scale(i)))
            .fold(0.0, f64::max)
    }
}

/// Moves `point` to the maximum of `objective`, never leaving its domain.
///
/// The objective writes its gradient and its curvature (minus the Hessian) and returns its value,
/// which is not finite outside the domain. The last step is relatively shorter than `tolerance`,
/// so the error left is about the square of that.
pub fn maximize(
    mut objective: impl FnMut(&[f64], &mut [f64], &mut [f64]) -> f64,
    point: &mut [f64],
    tolerance: f64,
) -> Result<(), NewtonError> {
    let size = point.len();
    let mut space = vec![0.0; size * (2 * size + 5)];
    let (step, probes) = space.split_at_mut(size);
    let (first, second) = probes.split_at_mut(size * (size + 2));
    let (mut here, mut next) = (Probe::new(first, size), Probe::new(second, size));
    here.point.copy_from_slice(point);
    if !here.evaluate(&mut objective) {
        return Err(NewtonError::BadStart);
    }
    let mut last_gain = f64::INFINITY;
    for _ in 0..MAX_STEPS {
        let concave = here.direction(step);
        let gain: f64 = step.iter().zip(&*here.gradient).map(|(s, g)| s * g).sum();
        let (length, magnitude) = (here.relative_length(step), 1.0 + here.value.abs());
        // An ill-conditioned problem stops gaining at its rounding error, short of the tolerance.
        let settled = length <= tolerance || (length <= 1e-4 && gain >= last_gain);
        if concave && settled && gain <= tolerance * magnitude {
            (0..size).for_each(|i| point[i] = here.point[i] + step[i]);
            return Ok(());
        }
        // A gain this small is lost in the value's rounding, and the step is trusted unseen.
        let trusted = concave && gain <= 1e-9 * magnitude && length <= 1.0;
        let mut damping = 1.0;
        loop {
            (0..size).for_each(|i| next.point[i] = here.point[i] + damping * step[i]);
            let inside = next.evaluate(&mut objective);
            if inside && (trusted || next.value >= here.value + 0.1 * damping * gain) {
                break;
            }
            damping *= 0.5;
            if !(damping * length > 1e-17) || damping == 0.0 {
                return Err(NewtonError::NoMaximum);
            }
        }
        std::mem::swap(&mut here, &mut next);
        last_gain = gain;
    }
    Err(NewtonError::NoMaximum)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// ln x − rate·x, whose maximum is at 1/rate.
    fn solve_rate(rate: f64, start: f64) -> Result<f64, NewtonError> {
        let mut point = [start];
        let objective = |x: &[f64], gradient: &mut [f64], curvature: &mut [f64]| {
            (gradient[0], curvature[0]) = (1.0 / x[0] - rate, x[0].powi(-2));
            x[0].ln() - rate * x[0]
        };
        maximize(objective, &mut point, 1e-8).map(|()| point[0])
    }

    #[test]
    fn stays_inside_the_domain_from_a_distant_start() {
        for rate in [1e-60, 1e-3, 1.0, 1e6, 1e60] {
            assert!((solve_rate(rate, 1.0).unwrap() * rate - 1.0).abs() < 1e-14, "{rate}");
        }
    }

    #[test]
    fn reports_failure() {
        assert_eq!(solve_rate(1.0, -1.0), Err(NewtonError::BadStart));
        assert_eq!(solve_rate(0.0, 1.0), Err(NewtonError::NoMaximum));
        assert_eq!(solve_rate(-1.0, 1.0), Err(NewtonError::NoMaximum));
    }

    #[test]
    fn climbs_out_of_a_convex_region() {
        let mut point = [30.0];
        let cauchy = |x: &[f64], gradient: &mut [f64], curvature: &mut [f64]| {
            let (d, q) = (x[0] - 2.0, 1.0 + (x[0] - 2.0).powi(2));
            (gradient[0], curvature[0]) = (-2.0 * d / q, 2.0 * (1.0 - d * d) / (q * q));
            -q.ln()
        };
        maximize(cauchy, &mut point, 1e-8).unwrap();
        assert!((point[0] - 2.0).abs() < 1e-12);
    }
}
