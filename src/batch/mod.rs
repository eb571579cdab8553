//! From columns and keys to one fit per group, and questions to those fits.

mod clean;
mod column;
mod fit;
mod groups;
mod keys;
mod lookup;
mod partition;
mod query;
mod rows;
mod summaries;
mod target;
mod text;

pub use clean::{Fault, Removed, Skipped};
pub use column::{Column, Selection};
pub use fit::Fit;
pub use groups::Groups;
pub use keys::{Key, stable_hashes};
pub use lookup::{Lookup, UNKNOWN};
pub use query::Owners;
pub use rows::{Censoring, Rows};
pub use summaries::{Shares, Summaries, faded};
pub use target::Target;
pub use text::Text;
