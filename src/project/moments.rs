//! Van Horn's equation 1: the estimate's moments equal the predictive's.

use crate::numeric::newton::{NewtonError, maximize};

/// A family with the density ψ(x)·exp(−θ·s(x))/Z(θ).
pub trait NaturalForm: Send + Sync {
    /// The number of statistics.
    fn dimension(&self) -> usize;

    /// Returns ln Z(θ), which is not finite outside the domain, and writes the mean S(θ) and the
    /// covariance of the statistics.
    fn cumulants(&self, theta: &[f64], mean: &mut [f64], covariance: &mut [f64]) -> f64;

    /// A point in the domain from which to search for these moments, unless it is plain that no
    /// member has them.
    fn start(&self, moments: &[f64]) -> Option<Vec<f64>>;
}

/// The θ at which S(θ) equals `moments`. It maximises D(θ) = −ln Z(θ) − θ·moments, whose
/// gradient is S(θ) − moments and whose Hessian is minus the covariance.
pub fn match_moments(form: &dyn NaturalForm, moments: &[f64]) -> Result<Vec<f64>, NewtonError> {
    let mut theta = form.start(moments).ok_or(NewtonError::NoMaximum)?;
    let objective = |theta: &[f64], gradient: &mut [f64], curvature: &mut [f64]| {
        let mut value = -form.cumulants(theta, gradient, curvature);
        for ((slope, theta), moment) in gradient.iter_mut().zip(theta).zip(moments) {
            *slope -= moment;
            value -= theta * moment;
        }
        value
    };
    // The error that is left is about the square of the tolerance, which is rounding.
    maximize(objective, &mut theta, 1e-7)?;
    Ok(theta)
}
