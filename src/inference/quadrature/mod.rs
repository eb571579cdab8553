//! Quadrature over one or two parameters, from the values of a log density alone.

mod grid;
mod hermite;
mod line;
mod log_rate;
mod marginal;
mod mode;
mod plane;
mod scores;
mod trimmed;
mod warp;

pub use hermite::hermite_nodes;
pub use line::{Line, Precision};
pub use log_rate::{LogRate, WIDEST};
pub use mode::{Peak, find_mode, find_peak, find_peaks};
pub use plane::{Nodes, Plane, Section, heights, integrate};
pub use scores::ScoreTable;
pub use trimmed::{Region, trimmed_line};
pub use warp::{Centre, thinned};
