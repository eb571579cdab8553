//! What all families with a location and a scale share, on the data's scale or the logarithm's.

use super::integrated::{Censored, Frame, Sample};
use crate::distribution::{NARROW, Standard, Univariate};
use crate::inference::Nodes;
use crate::numeric::elementary::{exp, ln, ln_1m_exp};
use crate::numeric::fused;
use crate::numeric::vector::widened;
use crate::runtime::{checked, checked_slices};

/// The free values (location, log scale).
#[inline(always)]
pub fn free(frame: &Frame, u: f64, v: f64) -> [f64; 2] {
    [frame.origin + frame.unit * v, frame.log_unit + u]
}

pub fn point(frame: &Frame, [location, log_scale]: [f64; 2]) -> (f64, f64) {
    (log_scale - frame.log_unit, (location - frame.origin) / frame.unit)
}

/// Adds the log likelihood of the exact rows, where `kernel` is the standard member's log density.
#[inline(always)]
pub fn add_exact(
    kernel: impl Fn(f64) -> f64 + Copy,
    sample: &Sample,
    u: &[f64],
    v: &[f64],
    out: &mut [f64],
) {
    for rows in checked_slices(&sample.exact) {
        widened!(add_terms(
            u,
            v,
            out,
            rows,
            #[inline(always)]
            move |row, u, v, precision| { row.weight * (kernel((row.value - v) * precision) - u) }
        ));
    }
}

/// Adds the log likelihood of all rows.
#[inline(always)]
pub fn add_rows(standard: impl Standard, sample: &Sample, u: &[f64], v: &[f64], out: &mut [f64]) {
    add_exact(
        #[inline(always)]
        move |z| standard.fused_log_density(z),
        sample,
        u,
        v,
        out,
    );
    let kind = |row: &Censored| (row.low.is_finite(), row.high.is_finite());
    let slices = checked_slices(&sample.censored);
    for rows in slices.flat_map(|rows| rows.chunk_by(|a, b| kind(a) == kind(b))) {
        match kind(&rows[0]) {
            (_, false) => widened!(add_terms(
                u,
                v,
                out,
                rows,
                #[inline(always)]
                move |row, _, v, precision| {
                    row.weight * standard.log_above((row.low - v) * precision)
                }
            )),
            (false, _) => widened!(add_terms(
                u,
                v,
                out,
                rows,
                #[inline(always)]
                move |row, _, v, precision| {
                    row.weight * standard.log_below((row.high - v) * precision)
                }
            )),
            _ => widened!(add_terms(
                u,
                v,
                out,
                rows,
                #[inline(always)]
                move |row, _, v, precision| {
                    row.weight
                        * log_between(
                            standard,
                            (row.low - v) * precision,
                            (row.high - v) * precision,
                            (row.high - row.low) * precision,
                        )
                }
            )),
        }
    }
}

/// Adds the log likelihood of the censored rows, for a standard member whose tails do not vectorise.
pub fn add_censored(
    standard: &impl Univariate,
    sample: &Sample,
    u: &[f64],
    v: &[f64],
    out: &mut [f64],
) {
    for ((out, &u), v) in out.iter_mut().zip(u).zip(v).filter(|_| !sample.censored.is_empty()) {
        let precision = exp(-u);
        let term = |row: &Censored| {
            let (low, length) = ((row.low - v) * precision, (row.high - row.low) * precision);
            let high = (row.high - v) * precision;
            // Far from the location, the two ends may round to one.
            let short = || standard.log_density(low + 0.5 * length) + length.ln();
            row.weight
                * if length < 1e-6 || low == high {
                    short()
                } else {
                    standard.log_interval(low, high)
                }
        };
        *out += checked(sample.censored.iter()).map(term).sum::<f64>();
    }
}

#[inline(always)]
fn log_between(standard: impl Standard, low: f64, high: f64, length: f64) -> f64 {
    let (larger, smaller) = match low + high < 0.0 {
        true => (standard.log_below(high), standard.log_below(low)),
        false => (standard.log_above(low), standard.log_above(high)),
    };
    // Over a short interval the tails would cancel, and the density is all but constant.
    let short = standard.log_density(low + 0.5 * length) + ln(length);
    if larger - smaller < NARROW { short } else { larger + ln_1m_exp(smaller - larger) }
}

/// Adds each row's term at each point, given its `u`, its `v` and e⁻ᵘ.
#[inline(always)]
fn add_terms<R: Copy>(
    u: &[f64],
    v: &[f64],
    out: &mut [f64],
    rows: &[R],
    term: impl Fn(R, f64, f64, f64) -> f64,
) {
    for ((out, u), v) in
        out.as_chunks_mut::<8>().0.iter_mut().zip(u.as_chunks::<8>().0).zip(v.as_chunks::<8>().0)
    {
        let (mut sums, mut precisions, (u, v)) = (*out, [0.0; 8], (*u, *v));
        for lane in 0..8 {
            precisions[lane] = fused::exp(-u[lane]);
        }
        for &row in rows {
            for lane in 0..8 {
                sums[lane] += term(row, u[lane], v[lane], precisions[lane]);
            }
        }
        *out = sums;
    }
}

/// Writes the density of the mixture of the nodes' members, where `density` is the standard one's.
#[inline(always)]
pub fn mixture_density(
    density: impl Fn(f64) -> f64 + Copy,
    nodes: &Nodes,
    y: &[f64],
    out: &mut [f64],
) {
    let mut precisions = nodes.u.clone();
    widened!({
        for u in precisions.iter_mut() {
            *u = fused::exp(-*u);
        }
        mix(density, &nodes.v, &precisions, &nodes.weights, y.as_chunks().0, out.as_chunks_mut().0)
    });
}

#[inline(always)]
fn mix(
    density: impl Fn(f64) -> f64,
    v: &[f64],
    precisions: &[f64],
    weights: &[f64],
    y: &[[f64; 8]],
    out: &mut [[f64; 8]],
) {
    for (out, &y) in out.iter_mut().zip(y) {
        let mut sums = [0.0; 8];
        for ((v, precision), weight) in v.iter().zip(precisions).zip(weights) {
            for lane in 0..8 {
                sums[lane] += weight * precision * density((y[lane] - v) * precision);
            }
        }
        *out = sums;
    }
}

/// The parameters and default prior of a model with a location and a scale, in any frame.
macro_rules! parameter_methods {
    () => {
        #[inline(always)]
        fn domains(&self) -> &'static [Domain] {
            &[Domain::Real, Domain::Positive]
        }

        #[inline(always)]
        fn free(&self, frame: &Frame, u: f64, v: f64) -> [f64; 2] {
            location_scale::free(frame, u, v)
        }

        fn point(&self, frame: &Frame, free: [f64; 2]) -> Point {
            location_scale::point(frame, free)
        }

        #[inline(always)]
        fn default_prior(&self, _: &Frame, _: f64, _: f64) -> [f64; 2] {
            [0.0; 2]
        }
    };
}
pub(super) use parameter_methods;

/// The methods of such a model on the data's own scale.
macro_rules! located_methods {
    () => {
        const SUPPORT: Range = Range::REAL;

        location_scale::parameter_methods!();

        fn frame(&self, typical: f64, spread: f64) -> Frame {
            Frame::linear(typical, spread)
        }
    };
}
pub(super) use located_methods;
