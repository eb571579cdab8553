//! Losses on a linear predictor, their posteriors, and regression.

mod design;
mod kernels;
pub mod loss;
mod problem;
pub mod regression;

pub use design::{Data, Design};
pub use problem::{Problem, Sites};
