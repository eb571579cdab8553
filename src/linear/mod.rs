//! Losses on a linear predictor, and their posteriors.

pub mod design;
pub mod kernels;
pub mod loss;
pub mod problem;

pub use design::{Data, Design};
pub use problem::{Problem, Sites};
