//! Numerical tools that know nothing of statistics' vocabulary.

pub mod elementary;
pub mod far_tails;
pub mod fused;
pub mod integral;
pub mod matrix;
pub mod newton;
pub mod order;
pub mod root;
pub mod small;
pub mod special;
pub mod surface;
pub mod vector;
