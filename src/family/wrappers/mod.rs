//! Families that are made from other families.

mod fixed;
mod log;

pub use fixed::{Fixed, Known};
pub use log::Log;
