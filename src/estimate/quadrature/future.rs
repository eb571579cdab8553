//! The total of several future values, as a mixture over the posterior's nodes.

use super::{PREDICTIVE, Quadrature};
use crate::distribution::{self, Distribution, Mapped, Univariate};
use crate::estimate::Answer;
use crate::family::{Frame, Group, Method, ScalarFamily};
use crate::inference::{Nodes, Peak, Plane, Precision, integrate};

/// A posterior whose nodes must lie closer, since an average is so many times narrower than one
/// value.
struct Narrowed<'a>(&'a dyn Plane, f64);

impl Plane for Narrowed<'_> {
    fn width(&self, u: f64, v: f64) -> f64 {
        self.0.width(u, v) / self.1
    }

    delegate::delegate! {
        to self.0 {
            fn log_density(&self, u: &[f64], v: &[f64], out: &mut [f64]);
            fn start(&self) -> (f64, f64);
            fn count(&self) -> f64;
            fn deviations(&self, u: f64, v: f64) -> (f64, f64);
            fn has_spread(&self) -> bool;
            fn peaks(&self) -> &[Peak];
            fn landmarks(&self) -> &[f64];
            fn inner_precision(&self, usual: Precision) -> Precision;
        }
    }
}

impl<F: ScalarFamily> Quadrature<F> {
    pub(super) fn total(&self, group: Group, size: f64, k: u32) -> Answer<Box<dyn Distribution>> {
        let closed = self.closed(group, Method::Mpd);
        if let Some(total) = closed.and_then(|(own, summary)| own.sum(&summary, size, k.into())) {
            return Ok(Some(total));
        }
        let sample = self.prepare(group, Method::Mpd);
        let frame = &sample.frame;
        let narrowing = (f64::from(k) * (size / frame.size).max(1.0)).sqrt();
        let plane = Narrowed(&self.log_posterior(group, &sample), narrowing);
        let Some(mut nodes) = integrate(&plane, PREDICTIVE, false) else { return Ok(None) };
        // Members of counts overlap at 0 or not at all, and widening would change their tails.
        if !self.family.support().whole {
            nodes.gaps.iter_mut().for_each(|gap| *gap *= narrowing);
            nodes = self.blur(frame, nodes);
        }
        self.with_members(frame, &nodes, size, |members| distribution::sum(members, k)).map(Some)
    }

    /// Lends the nodes' members, on the scale of the data.
    fn with_members<R>(
        &self,
        frame: &Frame,
        nodes: &Nodes,
        size: f64,
        work: impl FnOnce(&distribution::Members) -> R,
    ) -> R {
        let latent = |(&u, &v)| self.family.latent(frame, u, v, size);
        let points = nodes.u.iter().zip(&nodes.v).map(latent);
        let members: Vec<_> = points.map(|inner| Mapped { link: frame.link, inner }).collect();
        let (whole, mut lent) = (self.family.support().whole, Vec::with_capacity(members.len()));
        for (&weight, member) in nodes.weights.iter().zip(&members).filter(|own| *own.0 > 0.0) {
            lent.push((weight, if whole { &member.inner as &dyn Univariate } else { member }));
        }
        work(&lent)
    }
}
