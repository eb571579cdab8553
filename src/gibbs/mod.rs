//! Gibbs posteriors, exp(−rate·Σ loss)·prior: how they are found, and the choice of the rate.

mod fit;
mod gradient;
mod linear;
mod log_loss;
mod objective;
mod prior;
mod rate;
mod space;
mod winsorize;

pub use fit::{Fit, Method, fit};
pub use gradient::verify_gradient;
pub use linear::{Linear, ZeroOne};
pub use log_loss::LogLoss;
pub use objective::{Facts, Objective, Shape};
pub use prior::Prior;
pub use rate::{Choice, Rule, choose};
pub use space::{Part, Space};
