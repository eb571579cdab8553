//! The total of several future values, and its moments, as a mixture over the posterior's nodes.

use super::density::LogPosterior;
use super::{PREDICTIVE, Quadrature};
use crate::distribution::{
    self, Distribution, Link, Mapped, Members, Moments, Univariate, no_moments,
};
use crate::estimate::Answer;
use crate::family::{Frame, Group, Method, Prior, ScalarFamily, Size};
use crate::inference::{Nodes, Peak, Plane, Precision, heights, integrate};
use crate::numeric::elementary::softplus;
use crate::runtime::Error;

/// How far from the posterior's mass a moment's terms are tried, in `u` and in `v`. They are
/// about as far as a member's variance fits a float.
const FAR: (f64, f64) = (64.0, 256.0);
/// The steps in `u` at which their growth along `v` is tried. The last makes a member's shape
/// e³² times smaller, which leaves no sample a say on its mean.
const WIDER: [f64; 5] = [0.0, 2.0, 4.0, 8.0, 16.0];
/// Lighter nodes add nothing to a moment that exists, and their members may overflow.
const LEAST_WEIGHT: f64 = 1e-250;

/// A posterior whose nodes must serve another average than the estimate's.
struct Adapted<'a> {
    plane: &'a dyn Plane,
    /// So many times narrower than one value is what the members stand for.
    narrowing: f64,
    /// The logarithm of what is averaged, less that at the start.
    growth: &'a dyn Fn(f64, f64) -> f64,
}

impl Plane for Adapted<'_> {
    fn width(&self, u: f64, v: f64) -> f64 {
        self.plane.width(u, v) / self.narrowing
    }

    fn add_tilt(&self, u: &[f64], v: &[f64], out: &mut [f64]) {
        for ((out, &u), &v) in out.iter_mut().zip(u).zip(v) {
            *out += softplus((self.growth)(u, v).max(f64::MIN));
        }
    }

    delegate::delegate! {
        to self.plane {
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

impl Adapted<'_> {
    /// Whether the average's terms rise again beyond a valley, where quadrature would stop. A
    /// normal prior overcomes any steady growth along `v`.
    fn rises_far_out(&self, has_normal_prior: bool) -> bool {
        let (u, v) = self.start();
        let height = |du: f64, dv: f64| {
            heights(self, u + du, [v + dv].into_iter(), false)[0] + (self.growth)(u + du, v + dv)
        };
        let (far, wider) = match self.has_spread() {
            true => (&[(FAR.0, 0.0)][..], &WIDER[..]),
            false => (&[(0.0, FAR.1), (0.0, -FAR.1)][..], &WIDER[..1]),
        };
        // One nat is far beyond rounding.
        let grows = |&du: &f64| height(du, 0.5 * FAR.1) > height(du, 0.25 * FAR.1) + 1.0;
        far.iter().any(|&(du, dv)| height(du, dv) > height(0.0, 0.0))
            || (!has_normal_prior && wider.iter().any(grows))
    }
}

impl<F: ScalarFamily> Quadrature<F> {
    pub(super) fn total(&self, group: Group, size: f64, k: u32) -> Answer<Box<dyn Distribution>> {
        if self.censoring.above_zero {
            return Err(Error::invalid(
                "counts behind a hurdle have no sum: use a NegativeBinomial",
            ));
        }
        let closed = self.closed(group, Method::Mpd);
        if let Some(total) = closed.and_then(|(own, summary)| own.sum(&summary, size, k.into())) {
            return Ok(Some(total));
        }
        let sample = self.prepare(group, Method::Mpd);
        let (frame, posterior) = (&sample.frame, self.log_posterior(group, &sample));
        let narrowing = (f64::from(k) * (size / frame.size).max(1.0)).sqrt();
        let plane = Adapted { plane: &posterior, narrowing, growth: &|_, _| 0.0 };
        let Some(mut nodes) = integrate(&plane, PREDICTIVE, false) else { return Ok(None) };
        // Widening would change the tails of counts by more than their gaps do.
        if !self.family.support().whole {
            nodes.gaps.iter_mut().for_each(|gap| *gap *= narrowing);
            nodes = self.blur(frame, nodes);
        }
        let sum = |members: &Members| distribution::sum(members, k);
        self.with_members(frame, frame.link, &nodes, size, sum).map(Some)
    }

    pub(super) fn total_moments(&self, group: Group, size: f64, k: u32) -> Answer<Moments> {
        let closed = self.closed(group, Method::Mpd);
        if let Some(moments) =
            closed.and_then(|(own, summary)| own.sum_moments(&summary, size, k.into()))
        {
            return Ok(Some(moments));
        }
        let sample = self.prepare(group, Method::Mpd);
        let (frame, posterior) = (&sample.frame, self.log_posterior(group, &sample));
        // In the frame's own unit, far members overflow later.
        let (link, unit) = match frame.link {
            Link::Log { origin } if !self.family.support().whole => {
                (Link::Log { origin: 1.0 }, origin)
            }
            link => (link, 1.0),
        };
        let moments = |member: &dyn Univariate| match self.censoring.above_zero {
            true => Some(Moments::of(member)?.without_zeros(member.tails(0.0).1)),
            false => Moments::of(member),
        };
        let average = |members: &Members| {
            let members = members.iter().filter(|member| member.0 > LEAST_WEIGHT);
            let each = members.map(|&(weight, member)| Some((weight, moments(member)?)));
            let each: Vec<_> = each.collect::<Option<_>>().ok_or_else(no_moments)?;
            Ok(Moments::of_total(&each, k.into()).moved(0.0, unit))
        };
        let sd = match self.moment_nodes(&posterior, size, 2.0) {
            Ok(nodes) => return self.with_members(frame, link, &nodes, size, average).map(Some),
            Err(sd) => sd,
        };
        let mean = match self.moment_nodes(&posterior, size, 1.0) {
            Ok(nodes) => self.with_members(frame, link, &nodes, size, average)?.mean,
            Err(_) if integrate(&posterior, Precision::FAST, false).is_none() => return Ok(None),
            Err(_) if self.family.support().low < 0.0 => f64::NAN,
            Err(mean) => mean,
        };
        Ok(Some(Moments { mean, sd: if mean.is_nan() { mean } else { sd } }))
    }

    /// Nodes that reach as far as the moment of this order, 1 or 2, needs. Otherwise the absolute
    /// moment: infinite, or NaN if quadrature fails and there is no sign that it diverges.
    fn moment_nodes(
        &self,
        posterior: &LogPosterior<F>,
        size: f64,
        order: f64,
    ) -> Result<Nodes, f64> {
        let (support, frame) = (self.family.support(), &posterior.sample.frame);
        if support.high.is_finite() || self.family.size() == Some(Size::Trials) {
            return integrate(posterior, PREDICTIVE, false).ok_or(f64::NAN);
        }
        let ((u, v), member) = (posterior.start, |u, v| self.family.latent(frame, u, v, size));
        let (is_real, centre) = (support.low < 0.0, member(u, v).bulk().0);
        let log_moment = |u: f64, v: f64| {
            if is_real {
                let (own, spread) = member(u, v).bulk();
                return order * (own - centre).hypot(spread).ln();
            }
            if support.whole {
                // Further out, where they would overflow, the mean and the sd grow as eᵛ.
                let (mean, sd) = member(u, v.min(FAR.1)).bulk();
                return order * (mean.hypot((order - 1.0) * sd).ln() + (v - FAR.1).max(0.0));
            }
            member(u, v).exp_moments().map_or(f64::NAN, |own| match order > 1.0 {
                true => 2.0 * own.log_mean + own.log_ratio,
                false => own.log_mean,
            })
        };
        let typical = log_moment(u, v);
        let growth = |u, v| log_moment(u, v) - typical;
        let plane = Adapted { plane: posterior, narrowing: 1.0, growth: &growth };
        let has_normal_prior = matches!(posterior.prior, Prior::Joint(_));
        if typical == f64::INFINITY || (!is_real && plane.rises_far_out(has_normal_prior)) {
            return Err(f64::INFINITY);
        }
        // Along a location or its scale, a moment diverges as a power, so the nodes never fade.
        let is_power = is_real || !plane.has_spread();
        integrate(&plane, PREDICTIVE, true).ok_or(if is_power { f64::INFINITY } else { f64::NAN })
    }

    /// Lends the nodes' members, with this link unless they are of counts.
    pub(super) fn with_members<R>(
        &self,
        frame: &Frame,
        link: Link,
        nodes: &Nodes,
        size: f64,
        work: impl FnOnce(&Members) -> R,
    ) -> R {
        let latent = |(&u, &v)| self.family.latent(frame, u, v, size);
        let points = nodes.u.iter().zip(&nodes.v).map(latent);
        let members: Vec<_> = points.map(|inner| Mapped { link, inner }).collect();
        let (whole, mut lent) = (self.family.support().whole, Vec::with_capacity(members.len()));
        for (&weight, member) in nodes.weights.iter().zip(&members).filter(|own| *own.0 > 0.0) {
            lent.push((weight, if whole { &member.inner as &dyn Univariate } else { member }));
        }
        work(&lent)
    }
}
