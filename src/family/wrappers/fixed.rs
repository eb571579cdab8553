//! A family of two parameters, one of which is known.

use crate::distribution::{Distribution, Range};
use crate::family::*;
use crate::inference::{Domain, Nodes, Plane, Section, find_mode, find_peak, heights};

/// A free value so far below the start stands for the edge of its parameter's range.
const EDGE: f64 = 40.0;
/// A likelihood with less curvature than this has no peak, but a plateau that reaches the edge.
const FLAT: f64 = 1e-3;

/// A parameter, by its place, and its value.
#[derive(Clone, Copy, Debug)]
pub struct Known {
    pub index: usize,
    pub value: f64,
}

/// The members lie along a curve in the plane of `F`. If the spread is known, the position `t` on
/// it is the location, which keeps its digits far from zero. Otherwise it is the free value.
pub struct Fixed<F> {
    family: F,
    known: Known,
    /// The known parameter's free value.
    known_free: f64,
    has_known_spread: bool,
}

impl<F: ScalarFamily> Fixed<F> {
    pub fn new(family: F, known: Known) -> Self {
        let known_free = family.domains()[known.index].free(known.value);
        let has_known_spread = family.spread_parameters() == [known.index];
        Self { family, known, known_free, has_known_spread }
    }

    fn unknown(&self) -> usize {
        1 - self.known.index
    }

    /// Both parameters in their order.
    fn pair(&self, known: f64, unknown: f64) -> [f64; 2] {
        if self.known.index == 0 { [known, unknown] } else { [unknown, known] }
    }

    /// The point of `F`. Its spread is e^`widening` times as large, which only blurring asks for.
    fn lift(&self, frame: &Frame, widening: f64, t: f64) -> Point {
        let unknown = if self.has_known_spread { 0.0 } else { t };
        let (u, v) = self.family.point(frame, self.pair(self.known_free, unknown));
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

    /// The point of the curve that has the unknown parameter of this point of `F`.
    fn lower(&self, frame: &Frame, (u, v): Point) -> Point {
        (0.0, if self.has_known_spread { v } else { self.family.free(frame, u, v)[self.unknown()] })
    }

    /// How the point of `F` moves with `t`.
    fn shift(&self, frame: &Frame, t: f64, dt: f64) -> Point {
        let (from, to) = (self.lift(frame, 0.0, t), self.lift(frame, 0.0, t + dt));
        (to.0 - from.0, to.1 - from.1)
    }
}

impl<F: ScalarFamily> ScalarFamily for Fixed<F> {
    type Latent = F::Latent;

    fn member(&self, params: &[f64], size: f64) -> Box<dyn Distribution> {
        self.family.member(&self.pair(self.known.value, params[0]), size)
    }

    fn latent(&self, frame: &Frame, widening: f64, t: f64, size: f64) -> Self::Latent {
        let (u, v) = self.lift(frame, widening, t);
        self.family.latent(frame, u, v, size)
    }

    fn default_prior(&self, frame: &Frame, _: f64, t: f64) -> [f64; 2] {
        let (u, v) = self.lift(frame, 0.0, t);
        [self.family.default_prior(frame, u, v)[self.unknown()], 0.0]
    }

    /// At a known location, the rows cannot form clusters.
    fn peaks(&self) -> Peaks<'_> {
        match self.family.peaks() {
            Peaks::Several(_) if !self.has_known_spread => Peaks::Smooth,
            peaks => peaks,
        }
    }

    fn add_likelihood(&self, sample: &Sample, u: &[f64], t: &[f64], out: &mut [f64]) {
        let (u, v) = self.lift_all(&sample.frame, u, t);
        self.family.add_likelihood(sample, &u, &v, out);
    }

    fn mixture_density(&self, frame: &Frame, nodes: &Nodes, y: &[f64], out: &mut [f64]) {
        self.family.mixture_density(frame, &self.lift_nodes(frame, nodes), y, out);
    }

    /// Counts and angles have members at the edge: no events, no dispersion or no concentration.
    fn mode(&self, _: &Sample, plane: &dyn Plane) -> Option<Point> {
        let (inside, support) =
            (find_mode(plane, !matches!(self.peaks(), Peaks::Kinked)), self.support());
        let t = inside.unwrap_or(plane.start()).1;
        let has_edge = (support.whole || support.wraps) && self.domains()[0] != Domain::Angle;
        let falls = || heights(plane, 0.0, [t, t - EDGE].into_iter(), false).is_sorted();
        if has_edge && falls() { Some((0.0, f64::NEG_INFINITY)) } else { inside }
    }

    delegate::delegate! {
        to self.family {
            fn support(&self) -> Range;
            fn size(&self) -> Option<Size>;
        }
    }
}

impl<F: ScalarFamily> Coordinates for Fixed<F> {
    fn domains(&self) -> &'static [Domain] {
        &self.family.domains()[self.unknown()..][..1]
    }

    fn spread_parameters(&self) -> &'static [usize] {
        &[0]
    }

    fn free(&self, frame: &Frame, _: f64, t: f64) -> [f64; 2] {
        let (u, v) = self.lift(frame, 0.0, t);
        [if self.has_known_spread { self.family.free(frame, u, v)[self.unknown()] } else { t }, 0.0]
    }

    fn point(&self, frame: &Frame, [free, _]: [f64; 2]) -> Point {
        self.lower(frame, self.family.point(frame, self.pair(self.known_free, free)))
    }

    /// The inverse root of the Fisher information, of which a scale family has about 1.5 in `u`.
    fn width(&self, frame: &Frame, widening: f64, t: f64) -> f64 {
        let (u, v) = self.lift(frame, widening, t);
        if self.has_known_spread {
            return self.family.width(frame, u, v);
        }
        let (du, dv) = self.shift(frame, t - 0.5, 1.0);
        (1.25 * du).hypot(dv / self.family.width(frame, u, v)).recip().min(2.0)
    }

    /// The known parameter may move the likelihood's peak far from the data's own guess.
    fn improve_start(&self, sample: &mut Sample) {
        let ((u, v), frame) = (sample.start, &sample.frame);
        let t = self.lower(frame, (if u.is_nan() { 0.0 } else { u }, v)).1;
        sample.start.1 = t;
        let clusters = self.peaks().clusters();
        let likelihood = Section {
            log_density: &|u, t, out| self.add_likelihood(sample, u, t, out),
            width: &|u, t| self.width(frame, u, t),
            start: (0.0, t),
            count: sample.count,
            landmarks: &clusters.map_or_default(|clusters| clusters.landmarks(sample, true)),
        };
        let peak = (sample.count > 0.0).then(|| find_peak(&likelihood, 1e-2)).flatten();
        let t = peak.filter(|peak| peak.curvature[2] > FLAT).map_or(t, |peak| peak.v);
        // Rows may be pooled only where they are close by the known spread too.
        sample.start = (u.min(self.lift(frame, 0.0, t).0), t);
    }

    delegate::delegate! {
        to self.family {
            fn frame(&self, typical: f64, spread: f64) -> Frame;
            fn log_slope(&self, v: f64) -> f64;
            fn read_rows(&self, rows: Vec<Row>, fallback: Frame) -> Sample;
        }
    }
}

impl<F: ScalarFamily> Tails for Fixed<F> {
    /// A known location saves a row.
    fn is_enough(&self, count: f64) -> bool {
        count > 0.0 && (self.has_known_spread || self.family.is_enough(count + 1.0))
    }

    /// It is the spread's uncertainty that can make D infinite.
    fn is_trimmed(&self) -> bool {
        self.family.is_trimmed() && !self.has_known_spread
    }

    fn growth(&self, _: f64, dt: f64) -> f64 {
        let (du, dv) = self.shift(&Frame::default(), 0.0, dt);
        self.family.growth(du, dv)
    }

    fn tilt(&self, frame: &Frame, window: Window, typical: Point, at: Point) -> f64 {
        let [typical, at] = [typical, at].map(|(_, t)| self.lift(frame, 0.0, t));
        self.family.tilt(frame, window, typical, at)
    }

    fn term_size(&self, _: f64, dt: f64, dz: f64) -> f64 {
        let (du, dv) = self.shift(&Frame::default(), 0.0, dt);
        self.family.term_size(du, dv, dz)
    }
}

impl<F: ScalarFamily> Shortcuts for Fixed<F> {
    fn sufficient(&self) -> Option<&dyn AnySufficient> {
        self.family.sufficient()
    }

    /// In a separable family, the free estimate of the location suits any spread. And if all
    /// members share a location, so does that estimate, whose spread is then the one that is
    /// sought.
    fn projection(&self) -> Option<&dyn Projection> {
        let is_free = self.has_known_spread || self.shift(&Frame::default(), 0.0, 1.0).1 == 0.0;
        (is_free && self.family.projection()?.is_separable()).then_some(self)
    }

    /// The same holds within a window, for a location that lies inside it.
    fn project_within(&self, frame: &Frame, nodes: &Nodes, window: Window) -> Option<Point> {
        self.projection().filter(|_| self.has_known_spread)?;
        let (_, v) = self.family.project_within(frame, &self.lift_nodes(frame, nodes), window)?;
        (window.low..=window.high).contains(&v).then_some((0.0, v))
    }

    fn expected_log_density(&self, frame: &Frame, nodes: &Nodes, (_, t): Point) -> Option<f64> {
        let nodes = self.lift_nodes(frame, nodes);
        self.family.expected_log_density(frame, &nodes, self.lift(frame, 0.0, t))
    }
}

impl<F: ScalarFamily> Projection for Fixed<F> {
    fn project(&self, frame: &Frame, nodes: &Nodes) -> Option<Point> {
        let free = self.family.projection()?.project(frame, &self.lift_nodes(frame, nodes))?;
        Some(self.lower(frame, free))
    }
}
