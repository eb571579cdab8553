//! From the posterior's nodes, or from draws, to the parameters of one member.

use super::{Quadrature, pseudo};
use crate::distribution::{Distribution, Univariate, VonMises};
use crate::family::{Family, Frame, Learning, Point, ScalarFamily, Summarizer, Window};
use crate::inference::sampling::pareto_shape;
use crate::inference::{Domain, Draws, Nodes};
use crate::project::{HEAVY_TAIL, NaturalForm, SamplingError};
use crate::runtime::{Job, Result, Status};

/// Fine quadrature stops a few nats below the nodes that weigh this share of the heaviest.
const RIM: f64 = 1e-8;
/// If more than this share of a mass comes from the rim, much of it lies beyond.
const MOST_FROM_RIM: f64 = 0.01;

pub fn constrain(domains: &[Domain], free: [f64; 2]) -> [f64; 2] {
    [0, 1].map(|i| domains.get(i).map_or(0.0, |domain| domain.constrain(free[i])))
}

impl<F: ScalarFamily> Quadrature<F> {
    /// The member that maximises D when nothing is censored.
    pub(super) fn project_nodes(&self, frame: &Frame, nodes: &Nodes) -> Option<Point> {
        match self.family.projection() {
            Some(projection) => projection.project(frame, nodes),
            None => pseudo::project(&self.family, frame, nodes, Window::OPEN),
        }
    }

    /// The same when the future value is censored outside the window.
    pub(super) fn project_within(
        &self,
        frame: &Frame,
        nodes: Nodes,
        window: Window,
    ) -> Option<Point> {
        if window == Window::OPEN {
            return self.project_nodes(frame, &nodes);
        }
        let nodes = self.blur(frame, nodes);
        let quick = self.family.project_censored(frame, &nodes, window);
        quick.or_else(|| pseudo::project(&self.family, frame, &nodes, window))
    }

    /// Whether the predictive's mass in the window comes from well inside the nodes. Otherwise
    /// it comes from members that the quadrature left out.
    pub(super) fn covers(
        &self,
        frame: &Frame,
        nodes: &Nodes,
        Window { low, high }: Window,
    ) -> bool {
        let rim = RIM * nodes.weights.iter().copied().fold(0.0, f64::max);
        let (mut whole, mut from_rim) = (0.0, 0.0);
        for ((&u, &v), &weight) in nodes.u.iter().zip(&nodes.v).zip(&nodes.weights) {
            let member = self.family.latent(frame, u, v, frame.size);
            let mass = weight * member.log_interval(low, high).exp();
            (whole, from_rim) = (whole + mass, from_rim + if weight < rim { mass } else { 0.0 });
        }
        low < high && from_rim < MOST_FROM_RIM * whole
    }

    /// Widens members that are too far apart to overlap. It takes a prior that is hundreds of
    /// times wider than one observation, and no data.
    pub(super) fn blur(&self, frame: &Frame, mut nodes: Nodes) -> Nodes {
        for ((u, &v), &gap) in nodes.u.iter_mut().zip(&nodes.v).zip(&nodes.gaps) {
            *u += (0.5 * gap / self.family.width(frame, *u, v)).ln().max(0.0);
        }
        nodes
    }

    pub(super) fn point_of(&self, frame: &Frame, params: &[f64]) -> Point {
        let free = |i: usize| self.family.domains().get(i).map_or(0.0, |own| own.free(params[i]));
        self.family.point(frame, [0, 1].map(free))
    }

    /// Writes the parameters at a point, and tells whether they fit a float.
    pub(super) fn write(&self, frame: &Frame, (u, v): Point, params: &mut [f64]) -> Status {
        let (domains, free) = (self.family.domains(), self.family.free(frame, u, v));
        params.copy_from_slice(&constrain(domains, free)[..params.len()]);
        if domains[0] == Domain::Angle {
            params[0] = VonMises::wrap(params[0]);
        }
        let underflows = |i: usize| {
            domains[i] == Domain::Positive && free[i].is_finite() && params[i] < f64::MIN_POSITIVE
        };
        Status::Ok
            .unless((0..params.len()).any(underflows), Status::OutOfRange)
            .unless_infinite(params)
    }
}

/// With quadrature, a scalar family has all that any family must.
impl<F: ScalarFamily> Family for Quadrature<F> {
    fn summarizer(&self) -> &dyn Summarizer {
        match self.family.sufficient() {
            Some(sufficient) if !self.censoring.present => sufficient,
            _ => &self.list,
        }
    }

    fn member(&self, params: &[f64], size: f64) -> Option<Box<dyn Distribution>> {
        Some(self.without_zero(self.family.member(params, size)))
    }

    /// Only the tail is judged, since nothing tells how independent the draws are.
    fn project(&self, _: &Job, draws: &Draws, params: &mut [f64]) -> Result<SamplingError> {
        let (_, typical) = draws.rows().nth(draws.weights.len() / 2).ok_or(Status::TooFew)?;
        let (support, member) = (self.family.support(), self.family.member(typical, 1.0));
        let (centre, spread) = member.univariate().ok_or(Status::TooFew)?.bulk();
        let centre = match centre {
            _ if support.whole => 1.0,
            _ if centre == support.low => spread,
            _ => centre,
        };
        let frame = self.family.frame(centre.clamp(support.low.max(-1e300), support.high), spread);
        let (u, v) = draws.rows().map(|(_, params)| self.point_of(&frame, params)).unzip();
        let nodes = Nodes::new(u, v, draws.weights.clone());
        let (u, v) = self.project_nodes(&frame, &nodes).ok_or(Status::Diverges)?;
        let width = self.family.width(&frame, u, v);
        let term = |(at_u, at_v)| self.family.term_size(at_u - u, at_v - v, (at_v - v) / width);
        let terms: Vec<f64> = nodes.u.iter().zip(&nodes.v).map(term).collect();
        let (tail, status) = (pareto_shape(&terms), self.write(&frame, (u, v), params));
        Status::Ok.unless(!(tail > HEAVY_TAIL), status).into_result()?;
        Ok(SamplingError { error: f64::NAN, tail })
    }

    fn natural_form(&self) -> Option<&dyn NaturalForm> {
        Some(self.family.sufficient()?)
    }

    fn learning(&self) -> Option<Learning<'_>> {
        Some(Learning::Joint(self))
    }
}
