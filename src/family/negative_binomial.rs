//! The negative binomial, with variance mean + dispersion·mean². The dispersion is e^(2u), and
//! the mean at the group's mean exposure is e^(origin + v).

use super::Size;
use super::integrated::{Exact, Frame, Model, Point, Sample};
use crate::distribution::{self, Distribution, Range};
use crate::inference::{Domain, Nodes, Plane, find_peak};
use crate::numeric::elementary::{exp, exp_m1, ln, ln_1p};
use crate::numeric::fused;
use crate::numeric::special::{SHIFT, stirling_rest, stirling_series};
use crate::numeric::vector::{add_each, weighted_sums, widened};
use crate::runtime::{checked, checked_chunks, sort_by};

/// The default prior on the dispersion is Gamma with this shape and rate.
const DISPERSION_PRIOR: (f64, f64) = (0.5, 0.25);
/// A dispersion that adds less than this share to the variance is none.
const NEGLIGIBLE: f64 = 1e-7;
/// Beyond this log mean, which the tail of one or two rows reaches, log densities are linear.
const FAR: f64 = 300.0;

pub struct NegativeBinomial;

impl Model for NegativeBinomial {
    type Latent = distribution::NegativeBinomial;

    const SUPPORT: Range = Range::COUNTS;
    const SEPARABLE: bool = true;
    const SIZE: Option<Size> = Some(Size::Exposure);

    #[inline(always)]
    fn domains(&self) -> &'static [Domain] {
        &[Domain::Positive; 2]
    }

    fn frame(&self, typical: f64, _spread: f64) -> Frame {
        Frame::counts(typical.ln(), 1.0)
    }

    /// The frame's `log_unit` is the logarithm of the mean exposure.
    #[inline(always)]
    fn free(&self, frame: &Frame, u: f64, v: f64) -> [f64; 2] {
        [frame.origin + v - frame.log_unit, 2.0 * u]
    }

    fn point(&self, frame: &Frame, [log_mean, log_dispersion]: [f64; 2]) -> Point {
        (0.5 * log_dispersion, log_mean + frame.log_unit - frame.origin)
    }

    /// mean^(−1/2)·(1 + dispersion·mean)^(−3/2) makes the predictive mean (Σx + ½)/n.
    #[inline(always)]
    fn default_prior(&self, frame: &Frame, u: f64, v: f64) -> [f64; 2] {
        let ((shape, rate), excess) = (DISPERSION_PRIOR, 2.0 * u + frame.origin + v);
        [
            0.5 * v
                - 1.5 * (fused::ln(1.0 + fused::exp(excess.min(FAR))) + (excess - FAR).max(0.0)),
            2.0 * shape * u - rate * fused::exp(2.0 * u),
        ]
    }

    fn latent(&self, frame: &Frame, u: f64, v: f64, exposure: f64) -> Self::Latent {
        distribution::NegativeBinomial {
            shape: (-2.0 * u).exp().min(1e200),
            mean: (frame.origin + v).exp() * (exposure / frame.size),
        }
    }

    fn member(&self, params: &[f64], exposure: f64) -> Option<Box<dyn Distribution>> {
        Some(match params[0] * exposure {
            mean if params[1] < 1e-200 => Box::new(distribution::Poisson { mean }),
            mean => Box::new(distribution::NegativeBinomial { shape: params[1].recip(), mean }),
        })
    }

    #[inline(always)]
    fn growth(&self, _du: f64, dv: f64) -> f64 {
        dv
    }

    fn is_enough(&self, count: f64) -> bool {
        count > 0.0
    }

    /// The sample has one row for each exposure, counted in mean exposures, with the mean count.
    /// Its columns have each distinct count, the mean at its exposure, and its weight.
    fn read_rows(&self, rows: &[[f64; 3]], fallback: Frame) -> Sample {
        let mut exact: Vec<Exact> = checked(rows.iter())
            .filter(|row| row[2] > 0.0)
            .map(|&[value, weight, size]| Exact { value, weight, size })
            .collect();
        let total = |part: fn(&Exact) -> f64| {
            checked(exact.iter()).map(|row| row.weight * part(row)).sum::<f64>()
        };
        let (n, events, exposure) = (total(|_| 1.0), total(|row| row.value), total(|row| row.size));
        if n == 0.0 {
            return Sample { frame: fallback, start: (f64::NAN, 0.0), ..Sample::default() };
        }
        let (mean, size) = ((events + 0.5) / n, exposure / n);
        sort_by(&mut exact, |a, b| a.size.total_cmp(&b.size).then(a.value.total_cmp(&b.value)));
        exact.dedup_by(|row, kept| {
            let same = (row.size, row.value) == (kept.size, kept.value);
            kept.weight += if same { row.weight } else { 0.0 };
            same
        });
        exact.iter_mut().for_each(|row| row.size /= size);
        let squares: f64 =
            exact.iter().map(|row| row.weight * (row.value / mean - row.size).powi(2)).sum();
        let dispersion = (squares / n - 1.0 / mean).max(1.0 / ((mean + 1.0) * (n + 1.0).sqrt()));
        let frame = Frame { log_unit: size.ln(), ..Frame::counts(mean.ln(), size) };
        let (mut columns, mut classes) = ([const { Vec::new() }; 3], Vec::new());
        for rows in checked(exact.chunk_by(|a, b| a.size == b.size)) {
            let weight: f64 = rows.iter().map(|row| row.weight).sum();
            let value = rows.iter().map(|row| row.weight * row.value).sum::<f64>() / weight;
            classes.push(Exact { value, weight, ..rows[0] });
            for row in rows {
                columns
                    .iter_mut()
                    .zip([row.value, value, row.weight])
                    .for_each(|(column, entry)| column.push(entry));
            }
        }
        columns.iter_mut().for_each(|column| column.resize(column.len().next_multiple_of(8), 0.0));
        Sample {
            frame,
            exact: classes,
            columns,
            count: n,
            start: (0.5 * dispersion.ln(), 0.0),
            ..Sample::default()
        }
    }

    /// Rows of one exposure are evaluated at their own mean, once for each dispersion. Moving the
    /// mean from there costs them what it costs their total.
    fn add_rows_likelihood(&self, sample: &Sample, u: &[f64], v: &[f64], out: &mut [f64]) {
        let (origin, counts) = (sample.frame.origin, &sample.columns[0]);
        let least = if sample.exact.len() == 1 { counts[0] } else { 0.0 };
        // A slice has one dispersion, and a stencil three.
        let (mut known, mut shapes) = ([(f64::NAN, 0.0, 0.0); 3], Vec::with_capacity(u.len()));
        for run in u.chunk_by(|a, b| a == b) {
            let (_, shape, sum) =
                known.into_iter().find(|at| at.0 == run[0]).unwrap_or_else(|| {
                    let shape = (-2.0 * run[0]).exp().clamp(1e-300, 1e300);
                    let parts = checked_chunks(0..counts.len(), 1 << 16);
                    let parts =
                        parts.map(|part| sample.columns.each_ref().map(|all| &all[part.clone()]));
                    let sum: f64 = match least + shape < SHIFT {
                        true => parts.map(|part| log_masses::<false>(part, shape)).sum(),
                        false => parts.map(|part| log_masses::<true>(part, shape)).sum(),
                    };
                    known = [
                        (run[0], shape, sum - sample.count * stirling_rest(shape)),
                        known[0],
                        known[1],
                    ];
                    known[0]
                });
            out[shapes.len()..][..run.len()].iter_mut().for_each(|out| *out += sum);
            shapes.resize(shapes.len() + run.len(), shape);
        }
        for &Exact { value: own, weight, size } in checked(sample.exact.iter()) {
            add_each(
                &shapes,
                v,
                out,
                #[inline(always)]
                move |shape, v| {
                    let mean = size * fused::exp((origin + v).min(FAR));
                    -weight * (deviance(own, shape, mean) + shape * (origin + v - FAR).max(0.0))
                },
            );
        }
    }

    /// The mean is the predictive's. The dispersion's equation, E ψ(x + r) the same under both, is
    /// an integral of their generating functions: ∫ e^(−rs)·(G − G_h)(s)/(1 − e⁻ˢ) ds = 0. Its cost
    /// does not grow with the mean.
    fn project(&self, frame: &Frame, nodes: &Nodes) -> Option<Point> {
        let (v, excess) = nodes.mean_and_excess();
        let (v, origin) = (v + excess, frame.origin);
        let mean = (origin + v).exp();
        let [typical] = nodes.average(
            #[inline(always)]
            |u, _| [exp(2.0 * u)],
        );
        let mut dispersion = typical + 2.0 * excess;
        let (lowest, highest) = (
            2e-3 / (mean + 1.0 / dispersion),
            12.0 * (dispersion + 1.0 / mean).min(4.0 * dispersion).max(dispersion),
        );
        let count = (((highest / lowest).ln() / 0.95) as usize + 2).clamp(8, 256);
        let step = (highest / lowest).ln() / (count - 1) as f64;
        let s: Vec<f64> = (0..count).map(|i| lowest * exp(step * i as f64)).collect();
        let lost: Vec<f64> = s.iter().map(|&s| -exp_m1(-s)).collect();
        let predictive = generating_functions(nodes, origin, &lost);
        // Both sides less the Poisson's are positive, and their ratio is nearly that of dispersions.
        let factors: Vec<f64> = s.iter().zip(&lost).map(|(s, lost)| s / lost).collect();
        let excesses: Vec<f64> = predictive
            .iter()
            .zip(&lost)
            .zip(&factors)
            .map(|((g, lost), factor)| factor * (g - exp(-mean * lost)))
            .collect();
        let imbalance = |dispersion: f64| {
            let shape = dispersion.recip();
            let [wanted] = weighted_sums(
                &s,
                &s,
                &excesses,
                #[inline(always)]
                move |s, _| [exp(-shape * s)],
            );
            let [given] = weighted_sums(
                &s,
                &lost,
                &factors,
                #[inline(always)]
                move |s, lost| {
                    [exp(-shape * (s + ln_1p(dispersion * mean * lost)))
                        * -exp_m1(-shape * ln_gap_1p(dispersion * mean * lost))]
                },
            );
            ln(wanted / given)
        };
        let (mut miss, mut slope) = (imbalance(dispersion), -1.0);
        for _ in 0..60 {
            let change = (-miss / slope).clamp(-2.0, 2.0);
            dispersion *= change.exp();
            if change.abs() < 1e-5 {
                return Some((0.5 * dispersion.ln(), v));
            }
            let next = imbalance(dispersion);
            (miss, slope) = (next, ((next - miss) / change).min(-0.01));
        }
        None
    }

    /// The peak may lie at no dispersion, and for all-zero data at no mean.
    fn peak(&self, sample: &Sample, plane: &impl Plane) -> Option<Point> {
        let edge = AtSpread(plane, 0.5 * (NEGLIGIBLE.ln() - sample.frame.origin.max(0.0)));
        match (find_peak(plane, 1e-6), find_peak(&edge, 1e-6)) {
            (Some(inside), edge)
                if edge
                    .as_ref()
                    .is_none_or(|edge| inside.height > edge.height && inside.u > edge.u) =>
            {
                Some((inside.u, inside.v))
            }
            (_, Some(edge)) => Some((f64::NEG_INFINITY, edge.v)),
            _ => sample
                .exact
                .iter()
                .all(|row| row.value == 0.0)
                .then_some((f64::NEG_INFINITY, f64::NEG_INFINITY)),
        }
    }

    fn width(&self, frame: &Frame, u: f64, v: f64) -> f64 {
        ((2.0 * u).exp() + (-frame.origin - v).exp().min(4.0)).sqrt()
    }
}

/// x − ln(1 + x).
#[inline(always)]
fn ln_gap_1p(x: f64) -> f64 {
    if x < 1e-4 { x * x * (0.5 - x / 3.0) } else { x - ln_1p(x) }
}

/// How much less likely a count of `own` is at `mean` than at a mean of `own`, as a logarithm.
#[inline(always)]
fn deviance(own: f64, shape: f64, mean: f64) -> f64 {
    // Both ratios, less 1, have this factor. Away from 1, they are better taken whole.
    let change = (own - mean) / (shape + mean);
    let gap = |excess: f64, ratio: f64| {
        if excess.abs() < 1e-3 {
            excess * excess * (0.5 - excess * (1.0 / 3.0 - 0.25 * excess))
        } else {
            excess - fused::ln(ratio)
        }
    };
    let ratio = (shape + own) / (shape + mean);
    let events = if own > 0.0 {
        own * gap(-change * shape / own, ratio * mean / own)
    } else {
        -shape * change
    };
    events + shape * gap(change, ratio)
}

/// The log probability of the counts at their means, up to terms in the counts alone and
/// Stirling's rest of the shape. `LARGE` counts need only the rest's series.
fn log_masses<const LARGE: bool>([counts, means, weights]: [&[f64]; 3], shape: f64) -> f64 {
    let [sum] = weighted_sums(
        counts,
        means,
        weights,
        #[inline(always)]
        move |k, mean| {
            let rest = if LARGE { stirling_series(shape + k) } else { stirling_rest(shape + k) };
            [rest - 0.5 * fused::ln_1p(k / shape) - deviance(k, shape, mean)]
        },
    );
    sum
}

/// E[(1 − lost)ˣ] under the predictive, for each of `lost`.
fn generating_functions(nodes: &Nodes, origin: f64, lost: &[f64]) -> Vec<f64> {
    let (mut shapes, mut scales) = (nodes.u.clone(), nodes.v.clone());
    widened!(for (shape, scale) in shapes.iter_mut().zip(&mut scales) {
        (*shape, *scale) = (fused::exp(-2.0 * *shape), fused::exp(2.0 * *shape + origin + *scale));
    });
    let mut powers = shapes.clone();
    let at = |&lost: &f64| {
        // Two short loops overlap better in the processor than one long chain.
        widened!(for ((power, shape), scale) in powers.iter_mut().zip(&shapes).zip(&scales) {
            *power = -shape * fused::ln_1p(scale * lost);
        });
        weighted_sums(
            &powers,
            &powers,
            &nodes.weights,
            #[inline(always)]
            |power, _| [fused::exp(power)],
        )[0]
    };
    lost.iter().map(at).collect()
}

/// A plane's one slice at this `u`.
struct AtSpread<'a, P>(&'a P, f64);

impl<P: Plane> Plane for AtSpread<'_, P> {
    fn log_density(&self, u: &[f64], v: &[f64], out: &mut [f64]) {
        self.0.log_density(u, v, out);
    }

    fn start(&self) -> Point {
        (self.1, self.0.start().1)
    }

    fn count(&self) -> f64 {
        self.0.count()
    }

    fn width(&self, u: f64, v: f64) -> f64 {
        self.0.width(u, v)
    }

    fn has_spread(&self) -> bool {
        false
    }
}
