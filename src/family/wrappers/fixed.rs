//! A family of two parameters, one of which is known.

use crate::distribution::{Distribution, Range};
use crate::family::integrated::{Belief, Frame, Model, Point, Prior, Sample, Window, pseudo};
use crate::family::{Method, Size, Summarizer};
use crate::inference::{Domain, Nodes, Plane, Precision, find_mode, find_peak, heights};
use crate::project::NaturalForm;

/// A free value so far below the start stands for the edge of its parameter's range.
const EDGE: f64 = 40.0;

/// A parameter, by its place, and its value.
#[derive(Clone, Copy, Debug)]
pub struct Known {
    pub index: usize,
    pub value: f64,
}

/// The members lie along a curve in the plane of `M`. If the spread is known, the position `t` on
/// it is the location, which keeps its digits far from zero. Otherwise it is the free value.
pub struct Fixed<M> {
    model: M,
    known: Known,
    /// The known parameter's free value.
    known_free: f64,
    has_known_spread: bool,
}

impl<M: Model> Fixed<M> {
    pub fn new(model: M, known: Known) -> Self {
        let known_free = model.domains()[known.index].free(known.value);
        let has_known_spread = model.spread_parameters() == [known.index];
        Self { model, known, known_free, has_known_spread }
    }

    fn unknown(&self) -> usize {
        1 - self.known.index
    }

    /// Both parameters in their order.
    fn pair(&self, known: f64, unknown: f64) -> [f64; 2] {
        if self.known.index == 0 { [known, unknown] } else { [unknown, known] }
    }

    /// The point of `M`. Its spread is e^`widening` times as large, which only blurring asks for.
    fn lift(&self, frame: &Frame, widening: f64, t: f64) -> Point {
        let unknown = if self.has_known_spread { 0.0 } else { t };
        let (u, v) = self.model.point(frame, self.pair(self.known_free, unknown));
        if self.has_known_spread { (u + widening, t) } else { (u, v) }
    }

    fn lift_all(&self, frame: &Frame, widenings: &[f64], t: &[f64]) -> (Vec<f64>, Vec<f64>) {
        if self.has_known_spread {
            let u = self.lift(frame, 0.0, 0.0).0;
            return (widenings.iter().map(|widening| u + widening).collect(), t.to_vec());
        }
        t.iter().map(|&t| self.lift(frame, 0.0, t)).unzip()
    }

    fn lift_nodes(&self, frame: &Frame, nodes: &Nodes) -> Nodes {
        let (u, v) = self.lift_all(frame, &nodes.u, &nodes.v);
        Nodes { u, v, ..nodes.clone() }
    }

    /// The point of the curve that has the unknown parameter of this point of `M`.
    fn lower(&self, frame: &Frame, (u, v): Point) -> Point {
        (0.0, if self.has_known_spread { v } else { self.model.free(frame, u, v)[self.unknown()] })
    }

    /// How the point of `M` moves with `t`.
    fn shift(&self, frame: &Frame, t: f64, dt: f64) -> Point {
        let (from, to) = (self.lift(frame, 0.0, t), self.lift(frame, 0.0, t + dt));
        (to.0 - from.0, to.1 - from.1)
    }

    /// Starts near the likelihood's peak, which the known parameter may move far from the data's own.
    fn with_start(&self, mut sample: Sample) -> Sample {
        let (u, v) = sample.start;
        sample.start.1 = self.lower(&sample.frame, (if u.is_nan() { 0.0 } else { u }, v)).1;
        if sample.count > 0.0 {
            let likelihood = Belief::new(self, &sample, Prior::DEFAULT, Method::Mle, None);
            let peak = find_peak(&likelihood, 1e-2).filter(|peak| peak.curvature[2] > 1e-3);
            sample.start.1 = peak.map_or(sample.start.1, |peak| peak.v);
        }
        // Rows may be pooled only where they are close by the known spread too.
        sample.start.0 = u.min(self.lift(&sample.frame, 0.0, sample.start.1).0);
        sample
    }
}

impl<M: Model> Model for Fixed<M> {
    type Latent = M::Latent;

    const SUPPORT: Range = M::SUPPORT;
    const SIZE: Option<Size> = M::SIZE;

    fn domains(&self) -> &'static [Domain] {
        &self.model.domains()[self.unknown()..][..1]
    }

    /// It is the spread's uncertainty that can make D infinite.
    fn is_trimmed(&self) -> bool {
        self.model.is_trimmed() && !self.has_known_spread
    }

    /// A known location saves a row.
    fn is_enough(&self, count: f64) -> bool {
        count > 0.0 && (self.has_known_spread || self.model.is_enough(count + 1.0))
    }

    fn free(&self, frame: &Frame, _: f64, t: f64) -> [f64; 2] {
        let (u, v) = self.lift(frame, 0.0, t);
        [if self.has_known_spread { self.model.free(frame, u, v)[self.unknown()] } else { t }, 0.0]
    }

    fn point(&self, frame: &Frame, [free, _]: [f64; 2]) -> Point {
        self.lower(frame, self.model.point(frame, self.pair(self.known_free, free)))
    }

    fn default_prior(&self, frame: &Frame, _: f64, t: f64) -> [f64; 2] {
        let (u, v) = self.lift(frame, 0.0, t);
        [self.model.default_prior(frame, u, v)[self.unknown()], 0.0]
    }

    fn latent(&self, frame: &Frame, widening: f64, t: f64, size: f64) -> Self::Latent {
        let (u, v) = self.lift(frame, widening, t);
        self.model.latent(frame, u, v, size)
    }

    fn member(&self, params: &[f64], size: f64) -> Option<Box<dyn Distribution>> {
        self.model.member(&self.pair(self.known.value, params[0]), size)
    }

    fn growth(&self, _: f64, dt: f64) -> f64 {
        let (du, dv) = self.shift(&Frame::default(), 0.0, dt);
        self.model.growth(du, dv)
    }

    fn burden(&self, _: f64, dt: f64, dz: f64) -> f64 {
        let (du, dv) = self.shift(&Frame::default(), 0.0, dt);
        self.model.burden(du, dv, dz)
    }

    fn tilt(&self, frame: &Frame, window: Window, typical: Point, at: Point) -> f64 {
        self.model.tilt(
            frame,
            window,
            self.lift(frame, 0.0, typical.1),
            self.lift(frame, 0.0, at.1),
        )
    }

    /// The inverse root of the Fisher information, of which a scale family has about 1.5 in `u`.
    fn width(&self, frame: &Frame, widening: f64, t: f64) -> f64 {
        let (u, v) = self.lift(frame, widening, t);
        if self.has_known_spread {
            return self.model.width(frame, u, v);
        }
        let (du, dv) = self.shift(frame, t - 0.5, 1.0);
        (1.25 * du).hypot(dv / self.model.width(frame, u, v)).recip().min(2.0)
    }

    fn read_summary(&self, summary: &[f64], fallback: Frame) -> Sample {
        self.with_start(self.model.read_summary(summary, fallback))
    }

    fn read_rows(&self, rows: &[[f64; 3]], fallback: Frame) -> Sample {
        self.with_start(self.model.read_rows(rows, fallback))
    }

    /// A known spread may be any, however the rows cluster.
    fn landmarks(&self, sample: &Sample, _: bool) -> Vec<f64> {
        if self.has_known_spread { self.model.landmarks(sample, true) } else { Vec::new() }
    }

    fn add_summary_likelihood(&self, sample: &Sample, u: &[f64], t: &[f64], out: &mut [f64]) {
        let (u, v) = self.lift_all(&sample.frame, u, t);
        self.model.add_summary_likelihood(sample, &u, &v, out);
    }

    fn add_rows_likelihood(&self, sample: &Sample, u: &[f64], t: &[f64], out: &mut [f64]) {
        let (u, v) = self.lift_all(&sample.frame, u, t);
        self.model.add_rows_likelihood(sample, &u, &v, out);
    }

    fn mixture_density(&self, frame: &Frame, nodes: &Nodes, y: &[f64], out: &mut [f64]) {
        self.model.mixture_density(frame, &self.lift_nodes(frame, nodes), y, out);
    }

    fn expected_log_density(&self, frame: &Frame, nodes: &Nodes, (_, t): Point) -> Option<f64> {
        let nodes = self.lift_nodes(frame, nodes);
        self.model.expected_log_density(frame, &nodes, self.lift(frame, 0.0, t))
    }

    /// In a separable family, the free estimate of the location suits any spread. And if all members
    /// share a location, so does that estimate, whose spread is then the one that is sought.
    fn project(&self, frame: &Frame, nodes: &Nodes) -> Option<Point> {
        if M::SEPARABLE && (self.has_known_spread || self.shift(frame, 0.0, 1.0).1 == 0.0) {
            let free = self.model.project(frame, &self.lift_nodes(frame, nodes))?;
            return Some(self.lower(frame, free));
        }
        pseudo::project(self, frame, nodes, Window::OPEN)
    }

    /// Pseudo-data would put a kink at each of their values, so a median is left to the family.
    fn project_within(&self, frame: &Frame, nodes: &Nodes, window: Window) -> Option<Point> {
        let free = (!M::SMOOTH && self.has_known_spread)
            .then(|| self.model.project_within(frame, &self.lift_nodes(frame, nodes), window));
        match free.flatten() {
            Some((_, v)) if (window.low..=window.high).contains(&v) => Some((0.0, v)),
            _ => pseudo::project(self, frame, nodes, window),
        }
    }

    /// Counts and angles have members at the edge: no events, no dispersion or no concentration.
    fn peak(&self, _: &Sample, plane: &impl Plane) -> Option<Point> {
        let inside = find_mode(plane, M::SMOOTH);
        let t = inside.unwrap_or(plane.start()).1;
        let has_edge = (M::SUPPORT.whole || M::SUPPORT.wraps) && self.domains()[0] != Domain::Angle;
        let falls = || heights(plane, 0.0, [t, t - EDGE].into_iter(), false).is_sorted();
        if has_edge && falls() { Some((0.0, f64::NEG_INFINITY)) } else { inside }
    }

    delegate::delegate! {
        to self.model {
            fn frame(&self, typical: f64, spread: f64) -> Frame;
            fn summarizer(&self) -> Option<&dyn Summarizer>;
            fn log_slope(&self, v: f64) -> f64;
            fn inner_precision(&self, usual: Precision) -> Precision;
            fn natural_form(&self) -> Option<&dyn NaturalForm>;
        }
    }
}
