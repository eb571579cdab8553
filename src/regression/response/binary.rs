//! One of two classes. The score is the log odds of the second.

use std::f64::consts::PI;

use rand::RngExt;

use super::{Facts, Response, Row, Run};
use crate::distribution::Distribution;
use crate::linear::loss::{Logistic, Pointwise};
use crate::linear::map_values;
use crate::numeric::elementary::logistic;
use crate::runtime::Stream;

/// The class is the sign of the score plus logistic noise, which has this variance.
const NOISE: f64 = PI * PI / 3.0;

pub struct Binary;

impl Response for Binary {
    fn facts(&self) -> Facts<'_> {
        Facts { loss: Some(&Logistic), noise: NOISE, ..Facts::PLAIN }
    }

    fn means(&self, scores: &mut [f64]) {
        map_values!(scores, logistic);
    }

    fn losses(&self, run: Run) {
        run.evaluate(&Logistic);
    }

    fn log_loss(&self, row: Row, y: f64) -> f64 {
        Logistic.at(row.scores[0], y)[0]
    }

    fn draw(&self, row: Row, rng: &mut Stream) -> f64 {
        f64::from(rng.random::<f64>() < logistic(row.scores[0]))
    }

    fn mixture(&self, _: &mut dyn Iterator<Item = (f64, Row)>) -> Option<Box<dyn Distribution>> {
        None
    }
}
