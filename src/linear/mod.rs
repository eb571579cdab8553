//! Losses on a linear predictor, and their posteriors.

mod design;
mod kernels;
pub mod loss;
mod problem;

pub use design::*;
pub use kernels::*;
pub use problem::*;
