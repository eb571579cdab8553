//! The Gumbel. Its log density needs moments that no usual predictive has, so its posterior is
//! trimmed.

use std::f64::consts::EULER_GAMMA;

use super::location_scale::{self, LocationScale};
use super::*;
use crate::distribution::{self, Located, Standard};
use crate::inference::Nodes;
use crate::numeric::fused::{exp, ln, polynomial};
use crate::numeric::newton::maximize;
use crate::numeric::special::LN_SQRT_TAU;
use crate::numeric::vector::{inlined, weighted_sums, widened};

/// The distribution of a maximum, or if mirrored that of a minimum.
pub struct Gumbel<const MIRRORED: bool>;

impl<const MIRRORED: bool> Gumbel<MIRRORED> {
    const STANDARD: distribution::Gumbel<MIRRORED> = distribution::Gumbel;
    const SIGN: f64 = distribution::Gumbel::<MIRRORED>::SIGN;
}

impl<const MIRRORED: bool> LocationScale for Gumbel<MIRRORED> {
    type Member = Located<distribution::Gumbel<MIRRORED>>;

    fn located(&self, location: f64, scale: f64) -> Self::Member {
        Located::new(Self::STANDARD, location, scale)
    }

    fn peaks(&self) -> Peaks<'_> {
        Peaks::Smooth
    }

    fn guess_scale(&self, spread: f64, range: f64) -> f64 {
        // The sd is 1.28 scales. A row far into the thin tail needs a scale that reaches it.
        (0.8 * spread).max(0.15 * range)
    }

    fn add_rows_likelihood(&self, sample: &Sample, u: &[f64], v: &[f64], out: &mut [f64]) {
        location_scale::add_rows(Self::STANDARD, sample, u, v, out);
    }

    fn mixture_density(&self, nodes: &Nodes, y: &[f64], out: &mut [f64]) {
        location_scale::mixture_density(
            inlined!(|z| exp(Self::STANDARD.fused_log_density(z))),
            nodes,
            y,
            out,
        );
    }
}

impl<const MIRRORED: bool> Tails for Gumbel<MIRRORED> {
    fn is_enough(&self, count: f64) -> bool {
        count >= 3.0
    }

    fn is_trimmed(&self) -> bool {
        true
    }

    #[inline(always)]
    fn growth(&self, du: f64, _dv: f64) -> f64 {
        du
    }

    /// Towards the thin tail, the terms also grow as the exponential of the location.
    #[inline(always)]
    fn tilt(&self, _: &Frame, window: Window, (u0, v0): Point, (u, v): Point) -> f64 {
        let is_seen = if MIRRORED { window.high } else { window.low }.is_infinite();
        window.seen_shift((u0, v0), (u, v)).0
            + f64::from(is_seen) * Self::SIGN * (v - v0) * exp(-u0)
    }

    fn term_size(&self, du: f64, _dv: f64, dz: f64) -> f64 {
        // E[e^(scale·Z)] is Γ(1 + scale). The cap keeps sums of such terms finite.
        (libm::lgamma(1.0 + du.exp()) + Self::SIGN * dz).min(600.0).exp() + dz.hypot(1.0)
    }
}

impl<const MIRRORED: bool> Shortcuts for Gumbel<MIRRORED> {
    fn projection(&self) -> Option<&dyn Projection> {
        Some(self)
    }
}

impl<const MIRRORED: bool> Projection for Gumbel<MIRRORED> {
    /// With y pointing to the thin tail, E[e^(c·y)] = E[e^(c·v)·Γ(1 + c·scale)] =: M(c). The best
    /// location at the precision c is ln M(c)/c, which leaves ln c + c·E[y] − ln M(c) to maximise.
    fn project(&self, _: &Frame, nodes: &Nodes) -> Option<Point> {
        let (mut scales, mut shifts) = (nodes.u.clone(), nodes.v.clone());
        widened!(for scale in scales.iter_mut() {
            *scale = exp(*scale);
        });
        let [unit, centre] =
            weighted_sums(&scales, &shifts, &nodes.weights, inlined!(|scale, v| [scale, v]));
        scales.iter_mut().for_each(|scale| *scale *= unit.recip());
        shifts.iter_mut().for_each(|v| *v = (*v - centre) * (Self::SIGN / unit));
        let mut last = [0.0; 4];
        let profile = |c: &[f64], gradient: &mut [f64], curvature: &mut [f64]| {
            let c = c[0];
            let [mass, first, second] = weighted_sums(
                &scales,
                &shifts,
                &nodes.weights,
                inlined!(move |scale, shift| {
                    let [term, digamma, trigamma] = factorial_terms(c * scale, c * shift);
                    let slope = shift + scale * digamma;
                    [term, term * slope, term * (slope * slope + scale * scale * trigamma)]
                }),
            );
            last = [c, mass.ln(), first / mass, second / mass - (first / mass).powi(2)];
            (gradient[0], curvature[0]) =
                (1.0 / c - EULER_GAMMA - last[2], 1.0 / (c * c) + last[3]);
            c.ln() - c * EULER_GAMMA - last[1]
        };
        // Newton starts at the answer to second order in the posterior's spread. The first factor
        // is 6/π², the inverse of the standard member's variance.
        let [widening] = weighted_sums(
            &scales,
            &shifts,
            &nodes.weights,
            inlined!(|scale, shift| {
                [0.608 * shift * shift + (scale - 1.0) * (0.906 * shift + 0.544 * (scale - 1.0))]
            }),
        );
        // The error that is left is about the square of the tolerance.
        let mut c = [1.0 / (1.0 + widening * (1.0 + widening.min(1.0)))];
        maximize(profile, &mut c, 4e-3).ok()?;
        let ([at, log_mass, slope, bend], c) = (last, c[0]);
        let log_mass = log_mass + (c - at) * (slope + 0.5 * (c - at) * bend);
        Some(((unit / c).ln(), centre + Self::SIGN * unit * log_mass / c))
    }
}

/// Γ(1 + x)·e^`log_factor`, ψ(1 + x) and ψ′(1 + x), to 1e-8, with one logarithm between them:
/// Stirling's series at x + 5, and four steps of the recurrence down.
#[inline(always)]
fn factorial_terms(x: f64, log_factor: f64) -> [f64; 3] {
    let (b, low, high) = (x + 5.0, (x + 1.0) * (x + 4.0), (x + 2.0) * (x + 3.0));
    let (log_b, inverse) = (ln(b), 1.0 / (b * low * high));
    let (r, slope) = (inverse * low * high, 2.0 * x + 5.0);
    let (over_low, over_high) = (inverse * b * high, inverse * b * low);
    let rest = r * polynomial([1.0 / 12.0, -1.0 / 360.0, 1.0 / 1260.0, -1.0 / 1680.0], r * r);
    let digamma = log_b
        - r * (0.5 + r * polynomial([1.0 / 12.0, -1.0 / 120.0, 1.0 / 252.0, -1.0 / 240.0], r * r));
    let trigamma = r * (1.0 + r * (0.5 + r * polynomial([1.0 / 6.0, -1.0 / 30.0], r * r)));
    let (sums, squares) = (over_low + over_high, over_low * over_low + over_high * over_high);
    [
        exp((b - 0.5) * log_b - b + LN_SQRT_TAU + rest + log_factor) * inverse * b,
        digamma - slope * sums,
        trigamma + slope * slope * squares - 2.0 * sums,
    ]
}
