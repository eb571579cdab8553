//! What all families with a location and a scale share, on the data's scale or the logarithm's.

use super::*;
use crate::distribution::{Distribution, Link, Mapped, NARROW, Range, Standard, Univariate};
use crate::inference::{Domain, Nodes};
use crate::numeric::elementary::{exp, ln, ln_1m_exp};
use crate::numeric::fused;
use crate::numeric::vector::{inlined, widened};
use crate::runtime::{checked, checked_slices};

/// The short way to be a [`ScalarFamily`]. The parameters are the location and the scale, and the
/// default prior is 1/scale.
pub trait LocationScale: Tails + Shortcuts + Send + Sync + 'static {
    type Member: Univariate + 'static;

    /// Whether it is the data's logarithm that has the location and the scale.
    const ON_LOGS: bool = false;

    fn located(&self, location: f64, scale: f64) -> Self::Member;

    fn peaks(&self) -> Peaks<'_>;

    /// Where searches start, given a robust estimate of the sd, and the range of the data.
    fn guess_scale(&self, spread: f64, range: f64) -> f64;

    /// For a [`Standard`] member this is [`add_rows`], and otherwise [`add_exact`] and
    /// [`add_censored`].
    fn add_rows_likelihood(&self, sample: &Sample, u: &[f64], v: &[f64], out: &mut [f64]);

    /// [`mixture_density`], with the standard member's density.
    fn mixture_density(&self, nodes: &Nodes, y: &[f64], out: &mut [f64]);
}

/// The distribution of the data, from that of what has the location and the scale.
pub fn on_data_scale(on_logs: bool, inner: impl Univariate + 'static) -> Box<dyn Distribution> {
    match on_logs {
        true => Box::new(Mapped { link: Link::Log { origin: 1.0 }, inner }),
        false => Box::new(inner),
    }
}

impl<F: LocationScale> ScalarFamily for F {
    type Latent = F::Member;

    fn support(&self) -> Range {
        if F::ON_LOGS { Range::ABOVE_ZERO } else { Range::REAL }
    }

    fn size(&self) -> Option<Size> {
        None
    }

    fn member(&self, params: &[f64], _size: f64) -> Box<dyn Distribution> {
        on_data_scale(F::ON_LOGS, self.located(params[0], params[1]))
    }

    fn latent(&self, _: &Frame, u: f64, v: f64, _size: f64) -> F::Member {
        self.located(v, u.exp())
    }

    #[inline(always)]
    fn default_prior(&self, _: &Frame, _: f64, _: f64) -> [f64; 2] {
        [0.0; 2]
    }

    fn peaks(&self) -> Peaks<'_> {
        LocationScale::peaks(self)
    }

    fn add_rows_likelihood(&self, sample: &Sample, u: &[f64], v: &[f64], out: &mut [f64]) {
        LocationScale::add_rows_likelihood(self, sample, u, v, out);
    }

    fn mixture_density(&self, _: &Frame, nodes: &Nodes, y: &[f64], out: &mut [f64]) {
        LocationScale::mixture_density(self, nodes, y, out);
    }
}

impl<F: LocationScale> Coordinates for F {
    #[inline(always)]
    fn domains(&self) -> &'static [Domain] {
        &[Domain::Real, Domain::Positive]
    }

    fn spread_parameters(&self) -> &'static [usize] {
        &[1]
    }

    fn frame(&self, typical: f64, spread: f64) -> Frame {
        if F::ON_LOGS { Frame::log(typical) } else { Frame::linear(typical, spread) }
    }

    #[inline(always)]
    fn free(&self, frame: &Frame, u: f64, v: f64) -> [f64; 2] {
        [frame.origin + frame.unit * v, frame.log_unit + u]
    }

    fn point(&self, frame: &Frame, [location, log_scale]: [f64; 2]) -> Point {
        (log_scale - frame.log_unit, (location - frame.origin) / frame.unit)
    }

    fn width(&self, _: &Frame, u: f64, _v: f64) -> f64 {
        u.exp()
    }

    fn guess_spread(&self, spread: f64, range: f64) -> f64 {
        self.guess_scale(spread, range).ln()
    }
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
            inlined!(
                move |row, u, v, precision| row.weight * (kernel((row.value - v) * precision) - u)
            )
        ));
    }
}

/// Adds the log likelihood of all rows.
#[inline(always)]
pub fn add_rows(standard: impl Standard, sample: &Sample, u: &[f64], v: &[f64], out: &mut [f64]) {
    add_exact(inlined!(move |z| standard.fused_log_density(z)), sample, u, v, out);
    let above = inlined!(move |row: Censored, _, v: f64, precision: f64| {
        row.weight * standard.log_above((row.low - v) * precision)
    });
    let below = inlined!(move |row: Censored, _, v: f64, precision: f64| {
        row.weight * standard.log_below((row.high - v) * precision)
    });
    let between = inlined!(move |Censored { low, high, weight }, _, v: f64, precision: f64| {
        let length = (high - low) * precision;
        weight * log_between(standard, (low - v) * precision, (high - v) * precision, length)
    });
    let kind = |row: &Censored| (row.low.is_finite(), row.high.is_finite());
    let slices = checked_slices(&sample.censored);
    for rows in slices.flat_map(|rows| rows.chunk_by(|a, b| kind(a) == kind(b))) {
        match kind(&rows[0]) {
            (_, false) => widened!(add_terms(u, v, out, rows, above)),
            (false, _) => widened!(add_terms(u, v, out, rows, below)),
            _ => widened!(add_terms(u, v, out, rows, between)),
        }
    }
}

/// Adds the log likelihood of the censored rows, for a standard member whose tails do not
/// vectorise.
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
