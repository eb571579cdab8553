//! Counts behind a hurdle. Each member is conditioned on a value above zero, so the rows are those
//! of a late entry at zero, and so is the future value.

use super::{LogPosterior, Quadrature};
use crate::distribution::{Distribution, Univariate, sum, truncated};
use crate::family::{Frame, Method, Point, Prior, Row, Sample, ScalarFamily};
use crate::inference::Nodes;

/// The predictive is taken at so many counts to its sd, or to a count's distance from its centre.
const DENSITY: f64 = 8.0;
/// It is followed until a count adds less than this share to its mean.
const NEGLIGIBLE: f64 = 1e-6;
const MOST_COUNTS: usize = 1000;

impl<F: ScalarFamily> Quadrature<F> {
    pub(super) fn exclude_zero(&self, sample: &mut Sample, weight: f64) {
        if self.censoring.above_zero && weight > 0.0 {
            sample.ranges.push(Row { upper: f64::INFINITY, ..Row::exact(1.0, -weight) });
        }
    }

    pub(super) fn without_zero(&self, own: Box<dyn Distribution>) -> Box<dyn Distribution> {
        if self.censoring.above_zero { truncated(0.0, own) } else { own }
    }

    /// The mixture of conditioned members is a conditioned mixture, with other weights.
    pub(super) fn condition(&self, frame: &Frame, mut nodes: Nodes) -> Nodes {
        if !self.censoring.above_zero {
            return nodes;
        }
        for ((weight, &u), &v) in nodes.weights.iter_mut().zip(&nodes.u).zip(&nodes.v) {
            let above = -self.family.latent(frame, u, v, 1.0).log_density(0.0).exp_m1();
            *weight /= above.max(f64::MIN_POSITIVE.sqrt());
        }
        Nodes { gaps: nodes.gaps, ..Nodes::new(nodes.u, nodes.v, nodes.weights) }
    }

    /// The maximum likelihood estimate, with the predictive's probabilities as weights.
    pub(super) fn project_above_zero(&self, frame: &Frame, nodes: Nodes) -> Option<Point> {
        let nodes = self.condition(frame, nodes);
        let mixture = self.with_members(frame, frame.link, &nodes, 1.0, |own| sum(own, 1).ok())?;
        let mixture = mixture.univariate()?;
        let ((centre, spread), mut rows) = (mixture.bulk(), Vec::new());
        let (mut count, mut last, mut mean) = (1f64, 1.0, 0.0);
        while rows.len() < MOST_COUNTS {
            let step = (count.min(spread.max((count - centre).abs())) / DENSITY).floor().max(1.0);
            let weight = mixture.log_density(count).exp() * step.midpoint(last);
            rows.extend((weight > 0.0).then_some(Row::exact(count, weight)));
            mean += weight * count;
            if count > centre && weight * count < NEGLIGIBLE * mean {
                break;
            }
            (count, last) = (count + step, step);
        }
        let total: f64 = rows.iter().map(|row| row.weight).sum();
        rows.iter_mut().for_each(|row| row.weight /= total);
        let mut sample = self.read_exact(rows, *frame);
        self.exclude_zero(&mut sample, 1.0);
        self.family.improve_start(&mut sample);
        let likelihood = LogPosterior::new(&self.family, &sample, Prior::DEFAULT, Method::Mle);
        let (u, v) = self.family.mode(&sample, &likelihood)?;
        Some(self.family.point(frame, self.family.free(&sample.frame, u, v)))
    }
}
