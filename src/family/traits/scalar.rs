//! What a family of one number must state, if it has one or two parameters.
//!
//! A parameter's free value is its logarithm if it is positive, and its logit if it is a share.

use super::Shortcuts;
use crate::distribution::{Distribution, Range, Univariate};
use crate::family::{Frame, Point, Row, Sample, Size, Window};
use crate::inference::{Domain, Nodes, Plane, find_mode};
use crate::runtime::{Status, checked};

/// The members and the default prior. The methods that have a body follow from the others, and a
/// family replaces them only by a quicker or a wider-reaching equivalent.
pub trait ScalarFamily: Coordinates + Tails + Shortcuts + Send + Sync + Sized + 'static {
    type Latent: Univariate + 'static;

    fn support(&self) -> Range;

    /// What comes with each row, if the rows are counts.
    fn size(&self) -> Option<Size>;

    /// The member with these parameters, at this exposure or number of trials.
    fn member(&self, params: &[f64], size: f64) -> Box<dyn Distribution>;

    /// The member at this point, on the frame's latent scale.
    fn latent(&self, frame: &Frame, u: f64, v: f64, size: f64) -> Self::Latent;

    /// The default log prior of each free value.
    fn default_prior(&self, frame: &Frame, u: f64, v: f64) -> [f64; 2];

    fn peaks(&self) -> Peaks<'_>;

    /// Adds the log likelihood of the sample at each point.
    fn add_likelihood(&self, sample: &Sample, u: &[f64], v: &[f64], out: &mut [f64]) {
        match (sample.statistics, self.sufficient()) {
            (Some(own), Some(family)) => {
                family.add_summary_likelihood(own, &sample.frame, u, v, out)
            }
            _ if sample.rows() > 0 => self.add_rows_likelihood(sample, u, v, out),
            _ => {}
        }
    }

    fn add_rows_likelihood(&self, sample: &Sample, u: &[f64], v: &[f64], out: &mut [f64]) {
        for ((out, &u), &v) in out.iter_mut().zip(u).zip(v) {
            let member = self.latent(&sample.frame, u, v, sample.frame.size);
            *out += checked(sample.exact.iter())
                .map(|row| row.weight * self.log_density(&member, v, row.value))
                .sum::<f64>();
            *out += checked(sample.censored.iter())
                .map(|row| row.weight * member.log_interval(row.low, row.high))
                .sum::<f64>();
        }
    }

    /// A member's latent log density, up to a term in `y` alone.
    fn log_density(&self, member: &Self::Latent, _v: f64, y: f64) -> f64 {
        member.log_density(y)
    }

    /// Writes the latent density, at each `y`, of the mixture of these members.
    fn mixture_density(&self, frame: &Frame, nodes: &Nodes, y: &[f64], out: &mut [f64]) {
        for ((&u, &v), weight) in nodes.u.iter().zip(&nodes.v).zip(&nodes.weights) {
            let member = self.latent(frame, u, v, frame.size);
            out.iter_mut()
                .zip(y)
                .for_each(|(out, &y)| *out += weight * member.log_density(y).exp());
        }
    }

    /// The highest point of the sample's likelihood or posterior, if it lies inside the plane.
    fn mode(&self, _sample: &Sample, plane: &dyn Plane) -> Option<Point> {
        find_mode(plane, !matches!(self.peaks(), Peaks::Kinked))
    }
}

/// How the parameters lie in the plane of [`Point`]s, over which quadrature runs.
pub trait Coordinates {
    fn domains(&self) -> &'static [Domain];

    /// The parameters of which a proper prior on any one gives small samples an estimate.
    fn spread_parameters(&self) -> &'static [usize];

    /// The frame around a typical value, for data of about this spread.
    fn frame(&self, typical: f64, spread: f64) -> Frame;

    /// The free values at a point. Unless the first is an angle, the Jacobian must be constant.
    fn free(&self, frame: &Frame, u: f64, v: f64) -> [f64; 2];

    /// The inverse of `free`.
    fn point(&self, frame: &Frame, free: [f64; 2]) -> Point;

    /// How far `v` must move to change the distribution of one observation.
    fn width(&self, frame: &Frame, u: f64, v: f64) -> f64;

    /// The log Jacobian from a point to the free values, where the first is an angle.
    #[inline(always)]
    fn log_slope(&self, _v: f64) -> f64 {
        0.0
    }

    /// A guess at `u`, from the robust spread and the range of the latent data.
    fn guess_spread(&self, spread: f64, _range: f64) -> f64 {
        spread.ln()
    }

    /// The rows in a frame that suits them, or else in the `fallback`.
    fn read_rows(&self, rows: Vec<Row>, fallback: Frame) -> Sample
    where
        Self: ScalarFamily,
    {
        Sample::from_rows(self, rows, fallback)
    }

    /// Moves the sample's start, where the data's own guess may lie far from the likelihood's peak.
    fn improve_start(&self, _sample: &mut Sample) {}
}

/// When the estimate exists, and how far its integrals must reach. D is the expected log density of
/// a member under the predictive, which the estimate maximises.
pub trait Tails {
    /// Whether so many uncensored rows are enough under the default prior.
    fn is_enough(&self, count: f64) -> bool;

    /// Whether D is infinite unless the posterior is trimmed.
    fn is_trimmed(&self) -> bool {
        false
    }

    /// How the terms of D grow with the distance from a typical point, as a logarithm.
    fn growth(&self, du: f64, dv: f64) -> f64;

    /// That growth between two points, when the future value is censored outside the window.
    #[inline(always)]
    fn tilt(&self, _frame: &Frame, window: Window, typical: Point, at: Point) -> f64 {
        let (du, dv) = window.seen_shift(typical, at);
        self.growth(du, dv)
    }

    /// The size of D's terms at a member this far from the estimate; `dz` is in widths.
    fn term_size(&self, du: f64, dv: f64, dz: f64) -> f64 {
        self.growth(du, dv).exp() + dz.abs().ln_1p()
    }

    /// A point far from the posterior's mass, where the terms of D may be large enough to matter.
    fn far_terms(&self, _sample: &Sample) -> Option<Point> {
        None
    }
}

/// The shape of a likelihood along the location.
#[derive(Clone, Copy)]
pub enum Peaks<'a> {
    Smooth,
    /// One peak, with a kink at each row.
    Kinked,
    /// Heavy tails give each cluster of rows a peak of its own.
    Several(&'a dyn Clusters),
}

pub trait Clusters {
    /// The share of the rows that can lie anywhere without carrying the spread with them.
    fn breakdown_point(&self) -> f64;

    /// Whether the likelihood still has one peak when both parameters are free.
    fn has_one_peak(&self) -> bool;

    /// In rising order, the locations near which the likelihood at a small spread may peak. A prior
    /// may `favour_any` spread.
    fn landmarks(&self, sample: &Sample, favour_any: bool) -> Vec<f64>;

    /// Whether the spread collapses onto equal rows, where the prior is worth `extra` rows there.
    fn check_ties(&self, sample: &Sample, extra: f64) -> Status;
}

impl<'a> Peaks<'a> {
    pub fn clusters(self) -> Option<&'a dyn Clusters> {
        if let Self::Several(clusters) = self { Some(clusters) } else { None }
    }
}
