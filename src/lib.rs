//! The numerical core of mpdfit: data → posterior → projection.
//!
//! Each module uses only those that are declared above it.

// The blank lines keep rustfmt from sorting the layers by name.
pub mod runtime;

pub mod numeric;

pub mod distribution;

pub mod inference;

pub mod project;

pub mod family;

pub mod estimate;

pub mod batch;

pub mod pooling;

pub mod linear;

pub mod regression;

pub mod gibbs;

#[cfg(feature = "python")]
mod python;
