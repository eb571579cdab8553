use super::integrated::{Frame, Model, Point, Sample};
use super::location_scale::{self, located_methods};
use crate::distribution::{self, Distribution, Located, Range};
use crate::inference::{Domain, Nodes};
use crate::numeric::fused::exp;

pub struct Logistic;

impl Model for Logistic {
    type Latent = Located<distribution::Logistic>;

    located_methods!();

    fn latent(&self, _: &Frame, u: f64, v: f64, _size: f64) -> Self::Latent {
        Located::new(distribution::Logistic, v, u.exp())
    }

    fn member(&self, params: &[f64], _size: f64) -> Option<Box<dyn Distribution>> {
        Some(Box::new(Located::new(distribution::Logistic, params[0], params[1])))
    }

    #[inline(always)]
    fn growth(&self, du: f64, _dv: f64) -> f64 {
        du
    }

    fn burden(&self, du: f64, _dv: f64, dz: f64) -> f64 {
        du.exp() + dz.hypot(2.0)
    }

    fn start(&self, spread: f64, range: f64) -> f64 {
        (0.6 * spread).max(0.01 * range).ln()
    }

    fn add_rows_likelihood(&self, sample: &Sample, u: &[f64], v: &[f64], out: &mut [f64]) {
        location_scale::add_rows(distribution::Logistic, sample, u, v, out);
    }

    fn mixture_density(&self, _: &Frame, nodes: &Nodes, y: &[f64], out: &mut [f64]) {
        location_scale::mixture_density(
            #[inline(always)]
            |z: f64| {
                let small = exp(-z.abs());
                small / ((1.0 + small) * (1.0 + small))
            },
            nodes,
            y,
            out,
        );
    }
}
