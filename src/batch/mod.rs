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
mod text;

pub use clean::Fault;
pub use column::{Column, Selection};
pub use fit::Fit;
pub use groups::Groups;
pub use keys::Key;
pub use lookup::{Lookup, UNKNOWN};
pub use query::Target;
pub use rows::{Censoring, Rows};
pub use text::Text;
