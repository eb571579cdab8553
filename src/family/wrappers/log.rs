//! The family of a positive number whose logarithm has a location and a scale.

use crate::distribution::{Distribution, Link, Mapped, Range};
use crate::family::Status;
use crate::family::integrated::{Frame, Model, Point, Sample, Window};
use crate::inference::{Domain, Nodes, Precision};

/// The parameters are a shape, which is the inverse of the logarithm's scale, and a scale, which is
/// the exponential of its location. Only the frame changes: on the latent scale it is `M` itself.
pub struct Log<M>(pub M);

impl<M: Model> Model for Log<M> {
    type Latent = M::Latent;

    const SUPPORT: Range = Range::ABOVE_ZERO;
    const SMOOTH: bool = M::SMOOTH;
    const SEPARABLE: bool = M::SEPARABLE;

    #[inline(always)]
    fn domains(&self) -> &'static [Domain] {
        &[Domain::Positive; 2]
    }

    fn spread_parameters(&self) -> &'static [usize] {
        &[0]
    }

    fn frame(&self, typical: f64, _spread: f64) -> Frame {
        Frame::log(typical)
    }

    #[inline(always)]
    fn free(&self, frame: &Frame, u: f64, v: f64) -> [f64; 2] {
        let [location, log_scale] = self.0.free(frame, u, v);
        [-log_scale, location]
    }

    fn point(&self, frame: &Frame, [log_shape, log_scale]: [f64; 2]) -> Point {
        self.0.point(frame, [log_scale, -log_shape])
    }

    #[inline(always)]
    fn default_prior(&self, frame: &Frame, u: f64, v: f64) -> [f64; 2] {
        let [of_location, of_scale] = self.0.default_prior(frame, u, v);
        [of_scale, of_location]
    }

    fn member(&self, params: &[f64], size: f64) -> Option<Box<dyn Distribution>> {
        let inner = self.0.latent(&Frame::default(), -params[0].ln(), 0.0, size);
        Some(Box::new(Mapped { link: Link::Log { origin: params[1] }, inner }))
    }

    delegate::delegate! {
        #[inline(always)]
        to self.0 {
            fn is_trimmed(&self) -> bool;
            fn latent(&self, frame: &Frame, u: f64, v: f64, size: f64) -> Self::Latent;
            fn growth(&self, du: f64, dv: f64) -> f64;
            fn tilt(&self, frame: &Frame, window: Window, typical: Point, at: Point) -> f64;
            fn burden(&self, du: f64, dv: f64, dz: f64) -> f64;
            fn check(&self, sample: &Sample, extra: f64) -> Status;
            fn start(&self, spread: f64, range: f64) -> f64;
            fn breakdown_point(&self) -> f64;
            fn has_one_peak(&self) -> bool;
            fn landmarks(&self, sample: &Sample, favour_any: bool) -> Vec<f64>;
            fn add_rows_likelihood(&self, sample: &Sample, u: &[f64], v: &[f64], out: &mut [f64]);
            fn mixture_density(&self, frame: &Frame, nodes: &Nodes, y: &[f64], out: &mut [f64]);
            fn project(&self, frame: &Frame, nodes: &Nodes) -> Option<Point>;
            fn project_within(&self, frame: &Frame, nodes: &Nodes, window: Window) -> Option<Point>;
            fn inner_precision(&self, usual: Precision) -> Precision;
        }
    }
}
