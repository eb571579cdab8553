//! The logistic distribution, with the density 1/(2 + 2·cosh z).

use super::location_scale::{self, LocationScale};
use super::*;
use crate::distribution::{self, Located};
use crate::inference::Nodes;
use crate::numeric::fused::exp;
use crate::numeric::vector::inlined;

pub struct Logistic;

impl LocationScale for Logistic {
    type Member = Located<distribution::Logistic>;

    fn located(&self, location: f64, scale: f64) -> Self::Member {
        Located::new(distribution::Logistic, location, scale)
    }

    fn peaks(&self) -> Peaks<'_> {
        Peaks::Smooth
    }

    fn guess_scale(&self, spread: f64, range: f64) -> f64 {
        // The sd is 1.81 scales. Ties may leave the quartiles no distance, hence the floor.
        (0.6 * spread).max(0.01 * range)
    }

    fn add_rows_likelihood(&self, sample: &Sample, u: &[f64], v: &[f64], out: &mut [f64]) {
        location_scale::add_rows(distribution::Logistic, sample, u, v, out);
    }

    fn mixture_density(&self, nodes: &Nodes, y: &[f64], out: &mut [f64]) {
        let density = inlined!(|z: f64| {
            let small = exp(-z.abs());
            small / ((1.0 + small) * (1.0 + small))
        });
        location_scale::mixture_density(density, nodes, y, out);
    }
}

impl Tails for Logistic {
    fn is_enough(&self, count: f64) -> bool {
        count >= 3.0
    }

    #[inline(always)]
    fn growth(&self, du: f64, _dv: f64) -> f64 {
        du
    }

    fn term_size(&self, du: f64, _dv: f64, dz: f64) -> f64 {
        du.exp() + dz.hypot(2.0)
    }
}

impl Shortcuts for Logistic {}
