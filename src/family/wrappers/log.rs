//! The family of a positive number whose logarithm has a location and a scale.

use crate::distribution::{Distribution, Link, Mapped, Range};
use crate::family::location_scale::LocationScale;
use crate::family::*;
use crate::inference::{Domain, Nodes};

/// The parameters are a shape, which is the inverse of the logarithm's scale, and a scale, which is
/// the exponential of its location. Only the frame changes: on the latent scale it is `F` itself.
pub struct Log<F>(pub F);

impl<F: LocationScale> ScalarFamily for Log<F> {
    type Latent = F::Member;

    fn support(&self) -> Range {
        Range::ABOVE_ZERO
    }

    fn size(&self) -> Option<Size> {
        None
    }

    fn member(&self, params: &[f64], _size: f64) -> Box<dyn Distribution> {
        let inner = self.0.located(0.0, params[0].recip());
        Box::new(Mapped { link: Link::Log { origin: params[1] }, inner })
    }

    delegate::delegate! {
        #[inline(always)]
        #[through(ScalarFamily)]
        to &self.0 {
            fn latent(&self, frame: &Frame, u: f64, v: f64, size: f64) -> Self::Latent;
            fn default_prior(&self, frame: &Frame, u: f64, v: f64) -> [f64; 2];
            fn peaks(&self) -> Peaks<'_>;
            fn add_rows_likelihood(&self, sample: &Sample, u: &[f64], v: &[f64], out: &mut [f64]);
            fn mixture_density(&self, frame: &Frame, nodes: &Nodes, y: &[f64], out: &mut [f64]);
        }
    }
}

impl<F: LocationScale> Coordinates for Log<F> {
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

    delegate::delegate! {
        to self.0 {
            fn width(&self, frame: &Frame, u: f64, v: f64) -> f64;
            fn guess_spread(&self, spread: f64, range: f64) -> f64;
        }
    }
}

impl<F: LocationScale> Tails for Log<F> {
    delegate::delegate! {
        #[inline(always)]
        to self.0 {
            fn is_enough(&self, count: f64) -> bool;
            fn is_trimmed(&self) -> bool;
            fn growth(&self, du: f64, dv: f64) -> f64;
            fn tilt(&self, frame: &Frame, window: Window, typical: Point, at: Point) -> f64;
            fn term_size(&self, du: f64, dv: f64, dz: f64) -> f64;
        }
    }
}

/// Those that work on the latent scale.
impl<F: LocationScale> Shortcuts for Log<F> {
    delegate::delegate! {
        to self.0 {
            fn projection(&self) -> Option<&dyn Projection>;
            fn project_within(&self, frame: &Frame, nodes: &Nodes, window: Window) -> Option<Point>;
        }
    }
}
