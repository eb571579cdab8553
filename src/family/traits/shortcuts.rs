//! What a scalar family may add for speed. Without any of it, the answers are the same.

use bytemuck::Pod;

use super::{ClosedForm, Joint, Method, Prior, ScalarFamily};
use crate::family::{Block, Frame, Layout, Point, Sample, Summarizer, Window, read};
use crate::inference::{LogRate, Nodes, WIDEST};
use crate::numeric::vector::widened;
use crate::project::NaturalForm;

/// Gives a sample's MPD estimate under the default prior, by fine quadrature.
pub type Integrator<'a> = &'a dyn Fn(&Sample) -> Option<Point>;

/// Each method that gives `None` leaves the work to quadrature.
pub trait Shortcuts {
    fn sufficient(&self) -> Option<&dyn AnySufficient> {
        None
    }

    /// Formulas on the sufficient statistics under this prior, with this horizon for censored rows.
    fn closed_form(&self, _prior: Prior, _horizon: Option<f64>) -> Option<Box<dyn ClosedForm>> {
        None
    }

    fn projection(&self) -> Option<&dyn Projection> {
        None
    }

    /// The member that maximises D when the future value is censored outside the window.
    fn project_censored(&self, _frame: &Frame, _nodes: &Nodes, _window: Window) -> Option<Point> {
        None
    }

    /// D on the latent scale, where its mass may lie beyond the reach of an integral over `y`.
    fn expected_log_density(&self, _frame: &Frame, _nodes: &Nodes, _at: Point) -> Option<f64> {
        None
    }

    /// An estimate under the default prior, by a formula or from a table that `exact` fills.
    fn quick_estimate(&self, _data: &Sample, _method: Method, _exact: Integrator) -> Option<Point> {
        None
    }

    /// The posterior under a learned prior, where one parameter can be integrated by a formula.
    fn under_joint(&self, _sample: &Sample, _prior: &Joint) -> Option<Shortcut> {
        None
    }

    /// Members whose mixture is then the predictive.
    fn predictive_under_joint(&self, _sample: &Sample, _prior: &Joint) -> Option<Nodes> {
        None
    }
}

/// A way to the estimate from the posterior's nodes that needs no integral over the values.
pub trait Projection {
    /// The member that maximises D when nothing is censored, if there is one.
    fn project(&self, frame: &Frame, nodes: &Nodes) -> Option<Point>;

    /// Whether the location that maximises D is the same at any spread, as the mean is in an
    /// exponential dispersion family. The projection then also serves a known parameter.
    fn is_separable(&self) -> bool {
        false
    }
}

/// An exponential family, whose rows reduce to a summary of fixed length.
pub trait Sufficient: ScalarFamily + NaturalForm {
    /// Floats, of which the first is the total weight.
    type Summary: Pod;

    /// Whether a summary holds right-censored rows too, as it can for a family without memory.
    const TAKES_CENSORED: bool = false;

    fn summarize(block: &Block, summaries: &mut [Self::Summary]);

    fn merge(one: Self::Summary, other: Self::Summary) -> Self::Summary;

    /// The summary of the same rows, with each weight times `factor`.
    fn reweigh(summary: Self::Summary, factor: f64) -> Self::Summary;

    /// The size of a new row where the caller gives none, or NaN if there is no telling.
    fn default_size(_summary: Self::Summary) -> f64 {
        1.0
    }

    /// Is only asked about summaries that have some weight.
    fn sample(&self, summary: Self::Summary, fallback: Frame) -> Sample;

    /// Adds the log likelihood at each point, from the two statistics that `sample` kept.
    fn add_summary_likelihood(
        statistics: [f64; 2],
        frame: &Frame,
        u: &[f64],
        v: &[f64],
        out: &mut [f64],
    );
}

/// A [`Sufficient`] family as an engine holds it, with its summaries as slices.
pub trait AnySufficient: Summarizer + NaturalForm {
    fn takes_censored(&self) -> bool;

    fn sample(&self, summary: &[f64], fallback: Frame) -> Sample;

    fn add_summary_likelihood(
        &self,
        own: [f64; 2],
        frame: &Frame,
        u: &[f64],
        v: &[f64],
        out: &mut [f64],
    );
}

impl<F: Sufficient> AnySufficient for F {
    fn takes_censored(&self) -> bool {
        F::TAKES_CENSORED
    }

    #[inline]
    fn sample(&self, summary: &[f64], fallback: Frame) -> Sample {
        Sufficient::sample(self, read(summary), fallback)
    }

    fn add_summary_likelihood(
        &self,
        own: [f64; 2],
        frame: &Frame,
        u: &[f64],
        v: &[f64],
        out: &mut [f64],
    ) {
        <F as Sufficient>::add_summary_likelihood(own, frame, u, v, out);
    }
}

impl<F: Sufficient> Summarizer for F {
    fn layout(&self) -> Layout {
        let length = size_of::<F::Summary>() / size_of::<f64>();
        Layout { size: self.size(), ..Layout::new(self.support(), length, self.domains().len()) }
    }

    fn summarize(&self, block: &Block, summaries: &mut [f64]) {
        <F as Sufficient>::summarize(block, bytemuck::cast_slice_mut(summaries));
    }

    fn merge(&self, summary: &mut [f64], other: &[f64]) {
        let merged = <F as Sufficient>::merge(read(summary), read(other));
        bytemuck::cast_slice_mut(summary)[0] = merged;
    }

    fn reweigh(&self, summary: &mut [f64], factor: f64) {
        let reweighed = <F as Sufficient>::reweigh(read(summary), factor);
        bytemuck::cast_slice_mut(summary)[0] = reweighed;
    }

    fn default_size(&self, summary: &[f64]) -> f64 {
        <F as Sufficient>::default_size(read(summary))
    }
}

/// What is needed of a posterior under a [`Joint`].
pub struct Shortcut {
    pub estimate: Point,
    /// As [`super::Learner::standard_moments`] gives them.
    pub moments: [f64; 6],
}

impl Shortcut {
    /// For a family whose mean is eᵛ, and is this `power` of a rate: 1 or −1. Its statistics are
    /// the events and the exposure.
    pub fn of_rate(sample: &Sample, prior: &Joint, power: f64) -> Option<Self> {
        let [events, exposure] = sample.statistics?;
        let (centre, root) = (prior.mean[0] - power * sample.frame.origin, prior.inverse_sd[0]);
        let rate = LogRate { events, log_exposure: exposure.ln(), centre, precision: root * root };
        widened!({
            let own = rate.expand();
            let tilted = if power > 0.0 { own } else { rate.tilted(power).expand() };
            let (score, variance) = ((own.mean() - centre) * root, own.variance() * root * root);
            let moments = [score, 0.0, variance, 0.0, 0.0, 0.0];
            (tilted.width < WIDEST && score.is_finite())
                .then_some(Self { estimate: (0.0, power * tilted.log_mean_rate()), moments })
        })
    }
}
