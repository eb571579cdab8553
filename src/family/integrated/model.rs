use super::{Frame, Joint, Sample, Shortcut, Window, pseudo};
use crate::distribution::{Distribution, Range, Univariate};
use crate::family::{Family, Method, Size, Status, Summarizer};
use crate::inference::{Domain, Nodes, Plane, Precision, find_mode};
use crate::project::NaturalForm;
use crate::runtime::checked;

/// The logarithm `u` of a member's spread, and its location `v`, on the latent scale of a
/// [`Frame`]. With one parameter, `u` is 0.
pub type Point = (f64, f64);

/// A family of one or two parameters, as quadrature sees it.
///
/// A parameter's free value is its logarithm if it is positive, and its logit if it is a share.
pub trait Model: Send + Sync + Sized + 'static {
    type Latent: Univariate + 'static;

    const SUPPORT: Range;
    const SIZE: Option<Size> = None;
    /// Whether the log density is free of kinks.
    const SMOOTH: bool = true;
    /// Whether the location that maximises D is the same at any spread, as the mean is in an
    /// exponential dispersion family, and the median in the Laplace.
    const SEPARABLE: bool = false;

    fn domains(&self) -> &'static [Domain];

    /// The parameters of which a proper prior on any one gives small samples an estimate.
    fn spread_parameters(&self) -> &'static [usize] {
        if self.domains().len() == 1 { &[0] } else { &[1] }
    }

    /// Whether the posterior must be trimmed for the estimate to exist.
    fn is_trimmed(&self) -> bool {
        false
    }

    /// The frame around a typical value, for data of about this spread.
    fn frame(&self, typical: f64, spread: f64) -> Frame;

    fn free(&self, frame: &Frame, u: f64, v: f64) -> [f64; 2];

    /// The inverse of `free`.
    fn point(&self, frame: &Frame, free: [f64; 2]) -> Point;

    /// The default log prior of each free value.
    fn default_prior(&self, frame: &Frame, u: f64, v: f64) -> [f64; 2];

    fn latent(&self, frame: &Frame, u: f64, v: f64, size: f64) -> Self::Latent;

    fn member(&self, params: &[f64], size: f64) -> Option<Box<dyn Distribution>>;

    /// How the terms of D grow with the distance from a typical point, as a logarithm.
    fn growth(&self, du: f64, dv: f64) -> f64;

    /// That growth between two points, when the future value is censored outside the window.
    #[inline(always)]
    fn tilt(&self, _frame: &Frame, window: Window, typical: Point, at: Point) -> f64 {
        let (du, dv) = window.seen_shift(typical, at);
        self.growth(du, dv)
    }

    /// A point far from the posterior's mass, where the terms of D may be large enough to matter.
    fn far_terms(&self, _sample: &Sample) -> Option<Point> {
        None
    }

    /// Whether so many uncensored rows are enough under the default prior.
    fn is_enough(&self, count: f64) -> bool {
        count >= 3.0
    }

    /// Any further condition on the data, where the prior is worth `extra` rows at a tie.
    fn check(&self, _sample: &Sample, _extra: f64) -> Status {
        Status::Ok
    }

    /// For a family with sufficient statistics.
    fn summarizer(&self) -> Option<&dyn Summarizer> {
        None
    }

    /// The family under its own prior, where that has answers without quadrature.
    fn direct(&self) -> Option<&dyn Family> {
        None
    }

    /// Whether a summary holds right-censored rows too.
    const SUMMARIZES_CENSORED: bool = false;

    /// Only called on the summaries of `summarizer`, and only if they have some weight.
    fn read_summary(&self, _summary: &[f64], _fallback: Frame) -> Sample {
        Sample::default()
    }

    fn read_rows(&self, rows: &[[f64; 3]], fallback: Frame) -> Sample {
        Sample::from_rows(self, rows, fallback)
    }

    /// Without a summary, where to start, given the robust spread and the range of the latent data.
    fn start(&self, spread: f64, _range: f64) -> f64 {
        spread.ln()
    }

    /// The share of the rows that can lie anywhere without carrying the spread with them.
    fn breakdown_point(&self) -> f64 {
        0.0
    }

    /// Whether the likelihood of any sample has one peak.
    fn has_one_peak(&self) -> bool {
        true
    }

    /// In rising order, the locations near which the likelihood at a small spread may peak, if it
    /// can do so more than once. A prior may `favour_any` spread.
    fn landmarks(&self, _sample: &Sample, _favour_any: bool) -> Vec<f64> {
        Vec::new()
    }

    /// Adds the log likelihood of the sample's `statistics`.
    fn add_summary_likelihood(&self, _sample: &Sample, _u: &[f64], _v: &[f64], _out: &mut [f64]) {}

    /// Adds the log likelihood of the sample's rows.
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

    /// The member that maximises D when nothing is censored.
    fn project(&self, frame: &Frame, nodes: &Nodes) -> Option<Point> {
        self.project_within(frame, nodes, Window::OPEN)
    }

    /// The member that maximises D when the future value is censored outside the window.
    fn project_within(&self, frame: &Frame, nodes: &Nodes, window: Window) -> Option<Point> {
        pseudo::project(self, frame, nodes, window)
    }

    /// D on the latent scale, where its mass may lie beyond the reach of an integral over `y`.
    fn expected_log_density(
        &self,
        _frame: &Frame,
        _nodes: &Nodes,
        _estimate: Point,
    ) -> Option<f64> {
        None
    }

    /// The size of D's terms at a member this far from the estimate; `dz` is in widths.
    fn burden(&self, du: f64, dv: f64, dz: f64) -> f64 {
        self.growth(du, dv).exp() + dz.abs().ln_1p()
    }

    /// An estimate under the default prior that is quicker than quadrature or a search.
    fn quick_estimate(&self, _sample: &Sample, _method: Method) -> Option<Point> {
        None
    }

    /// The posterior under a learned prior, where that is quicker than quadrature over the plane.
    fn shortcut(&self, _sample: &Sample, _prior: &Joint) -> Option<Shortcut> {
        None
    }

    fn peak(&self, _sample: &Sample, plane: &impl Plane) -> Option<Point> {
        find_mode(plane, Self::SMOOTH)
    }

    fn width(&self, _frame: &Frame, u: f64, _v: f64) -> f64 {
        u.exp()
    }

    /// The log Jacobian from a point to the free values, where it is not constant.
    #[inline(always)]
    fn log_slope(&self, _v: f64) -> f64 {
        0.0
    }

    fn inner_precision(&self, usual: Precision) -> Precision {
        usual
    }

    fn natural_form(&self) -> Option<&dyn NaturalForm> {
        self.direct()?.natural_form()
    }
}
