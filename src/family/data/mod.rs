//! The forms of a family's data: a `Block` of rows, a summary with its `Layout`, and for quadrature
//! a `Sample`.

mod block;
mod layout;
mod list;
mod pool;
mod rows;
mod sample;

pub use block::Block;
pub use layout::{Layout, Size, Summarizer, read};
pub use list::{Row, RowList};
pub use rows::summarize_rows;
pub use sample::{Censored, Exact, Frame, Point, Sample, Window};
