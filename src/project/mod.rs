//! Ways to project a predictive onto a family, and to measure what that costs. They know no family.

mod divergence;
mod moments;
mod regret;

pub use divergence::{divergence, entropy};
pub use moments::{NaturalForm, match_moments};
pub use regret::{HEAVY_TAIL, SamplingError};
