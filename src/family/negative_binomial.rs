//! The negative binomial, with variance mean + dispersion·mean². The dispersion is e^(2u), and
//! the mean at the group's mean exposure is e^(origin + v).

use super::*;
use crate::distribution::{self, Distribution, Range};
use crate::inference::{Domain, Nodes, Peak, Plane, Section, find_peak};
use crate::numeric::elementary::{exp, exp_m1, ln, ln_1p};
use crate::numeric::fused;
use crate::numeric::root::{Bracket, Probe};
use crate::numeric::special::{SHIFT, stirling_rest, stirling_series};
use crate::numeric::vector::{add_each, inlined, weighted_sums, widened};
use crate::runtime::{checked, checked_chunks, sort_by};

/// The default prior on the dispersion is Gamma with this shape and rate.
const DISPERSION_PRIOR: (f64, f64) = (0.5, 0.25);
/// A dispersion that adds less than this share to the variance is none.
const NEGLIGIBLE: f64 = 1e-7;
/// Beyond this log mean, which the tail of one or two rows reaches, log densities are linear.
const FAR: f64 = 300.0;

/// Up to the first number, a count's gamma functions are quickest as a product. Up to the second
/// number of rows and events, the terms that then cancel leave nine digits of a nat.
const SMALL: (f64, f64) = (48.0, 1e5);

/// A larger shape is a Poisson to every digit, and would overflow its products.
const LARGEST_SHAPE: f64 = 1e200;

pub struct NegativeBinomial;

impl ScalarFamily for NegativeBinomial {
    type Latent = distribution::NegativeBinomial;

    fn support(&self) -> Range {
        Range::COUNTS
    }

    fn size(&self) -> Option<Size> {
        Some(Size::Exposure)
    }

    fn member(&self, params: &[f64], exposure: f64) -> Box<dyn Distribution> {
        match params[0] * exposure {
            mean if params[1] < LARGEST_SHAPE.recip() => Box::new(distribution::Poisson { mean }),
            mean => Box::new(distribution::NegativeBinomial { shape: params[1].recip(), mean }),
        }
    }

    fn latent(&self, frame: &Frame, u: f64, v: f64, exposure: f64) -> Self::Latent {
        distribution::NegativeBinomial {
            shape: (-2.0 * u).exp().min(LARGEST_SHAPE),
            mean: (frame.origin + v).exp() * (exposure / frame.size),
        }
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

    fn peaks(&self) -> Peaks<'_> {
        Peaks::Smooth
    }

    /// Rows of one exposure are evaluated at their own mean, once for each dispersion. Moving the
    /// mean from there costs them what it costs their total.
    fn add_rows_likelihood(&self, sample: &Sample, u: &[f64], v: &[f64], out: &mut [f64]) {
        let (origin, counts) = (sample.frame.origin, &sample.columns[0]);
        if sample.columns[1].is_empty() {
            return add_small_counts(sample, u, v, out);
        }
        let n: f64 = sample.exact.iter().map(|row| row.weight).sum();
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
                    known = [(run[0], shape, sum - n * stirling_rest(shape)), known[0], known[1]];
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
                inlined!(move |shape, v| {
                    let mean = size * fused::exp((origin + v).min(FAR));
                    -weight * (deviance(own, shape, mean) + shape * (origin + v - FAR).max(0.0))
                }),
            );
        }
    }

    /// The peak may lie at no dispersion, and for all-zero data at no mean.
    fn mode(&self, sample: &Sample, plane: &dyn Plane) -> Option<Point> {
        let edge = Section {
            log_density: &|u, v, out| plane.log_density(u, v, out),
            width: &|u, v| plane.width(u, v),
            start: (0.5 * (NEGLIGIBLE.ln() - sample.frame.origin.max(0.0)), plane.start().1),
            count: plane.count(),
            landmarks: &[],
        };
        let (inside, edge) = (find_peak(plane, 1e-6), find_peak(&edge, 1e-6));
        let is_inside =
            |own: &Peak| edge.is_none_or(|edge| own.height > edge.height && own.u > edge.u);
        let is_zero = || sample.exact.iter().all(|row| row.value == 0.0);
        match (inside.filter(is_inside), edge) {
            (Some(inside), _) => Some((inside.u, inside.v)),
            (_, Some(edge)) => Some((f64::NEG_INFINITY, edge.v)),
            _ => is_zero().then_some((f64::NEG_INFINITY, f64::NEG_INFINITY)),
        }
    }
}

impl Coordinates for NegativeBinomial {
    #[inline(always)]
    fn domains(&self) -> &'static [Domain] {
        &[Domain::Positive; 2]
    }

    fn spread_parameters(&self) -> &'static [usize] {
        &[1]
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

    fn width(&self, frame: &Frame, u: f64, v: f64) -> f64 {
        ((2.0 * u).exp() + (-frame.origin - v).exp().min(4.0)).sqrt()
    }

    /// The sample has one row for each exposure, counted in mean exposures, with the mean count.
    /// Its columns have each distinct count, the mean at its exposure, and its weight. For small
    /// counts they have each number from 1 on, nothing, and the weight of the rows above it.
    fn read_rows(&self, rows: Vec<Row>, fallback: Frame) -> Sample {
        let mut exact: Vec<Exact> = checked(rows.into_iter())
            .filter(|row| row.size > 0.0)
            .map(|Row { value, weight, size, .. }| Exact { value, weight, size })
            .collect();
        let total = |part: fn(&Exact) -> f64| {
            checked(exact.iter()).map(|row| row.weight * part(row)).sum::<f64>()
        };
        let (n, events, exposure) = (total(|_| 1.0), total(|row| row.value), total(|row| row.size));
        if n == 0.0 {
            return Sample::empty(fallback);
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
        let largest = exact.iter().map(|row| row.value).fold(0.0, f64::max);
        let is_small = largest <= SMALL.0 && n + events < SMALL.1;
        if is_small {
            let length = (largest as usize).saturating_sub(1).next_multiple_of(8);
            columns = [(1..=length).map(|j| j as f64).collect(), Vec::new(), vec![0.0; length]];
            for row in &exact {
                columns[2][..(row.value as usize).saturating_sub(1)]
                    .iter_mut()
                    .for_each(|above| *above += row.weight);
            }
        }
        for rows in checked(exact.chunk_by(|a, b| a.size == b.size)) {
            let weight: f64 = rows.iter().map(|row| row.weight).sum();
            let value = rows.iter().map(|row| row.weight * row.value).sum::<f64>() / weight;
            classes.push(Exact { value, weight, ..rows[0] });
            for row in rows.iter().filter(|_| !is_small) {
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
}

impl Tails for NegativeBinomial {
    fn is_enough(&self, count: f64) -> bool {
        count > 0.0
    }

    #[inline(always)]
    fn growth(&self, _du: f64, dv: f64) -> f64 {
        dv
    }
}

impl Shortcuts for NegativeBinomial {
    fn projection(&self) -> Option<&dyn Projection> {
        Some(self)
    }
}

impl Projection for NegativeBinomial {
    /// The mean is the predictive's. The dispersion's equation, E ψ(x + r) the same under both, is
    /// an integral of their generating functions: ∫ e^(−rs)·(G − G_h)(s)/(1 − e⁻ˢ) ds = 0. Its cost
    /// does not grow with the mean.
    fn project(&self, frame: &Frame, nodes: &Nodes) -> Option<Point> {
        let (v, excess) = nodes.mean_and_excess();
        let (v, origin) = (v + excess, frame.origin);
        let mean = (origin + v).exp();
        let [typical] = nodes.average(inlined!(|u, _| [exp(2.0 * u)]));
        let dispersion = typical + 2.0 * excess;
        // The trapezoid rule in ln s, with steps just under 1, where the integrand is not
        // negligible.
        let (lowest, highest) = (
            2e-3 / (mean + 1.0 / dispersion),
            12.0 * (dispersion + 1.0 / mean).min(4.0 * dispersion).max(dispersion),
        );
        let count = (((highest / lowest).ln() / 0.95) as usize + 2).clamp(8, 256);
        let step = (highest / lowest).ln() / (count - 1) as f64;
        let s: Vec<f64> = (0..count).map(|i| lowest * exp(step * i as f64)).collect();
        let lost: Vec<f64> = s.iter().map(|&s| -exp_m1(-s)).collect();
        let predictive = generating_functions(nodes, origin, &lost);
        // Both sides less the Poisson's are positive, and their ratio is nearly that of
        // dispersions.
        let factors: Vec<f64> = s.iter().zip(&lost).map(|(s, lost)| s / lost).collect();
        let excesses: Vec<f64> = predictive
            .iter()
            .zip(&lost)
            .zip(&factors)
            .map(|((g, lost), factor)| factor * (g - exp(-mean * lost)))
            .collect();
        let imbalance = |dispersion: f64| {
            let shape = dispersion.recip();
            let [wanted] =
                weighted_sums(&s, &s, &excesses, inlined!(move |s, _| [exp(-shape * s)]));
            let [given] = weighted_sums(
                &s,
                &lost,
                &factors,
                inlined!(move |s, lost| {
                    [exp(-shape * (s + ln_1p(dispersion * mean * lost)))
                        * -exp_m1(-shape * ln_gap_1p(dispersion * mean * lost))]
                }),
            );
            ln(wanted / given)
        };
        // The secant method on the log dispersion, in which the imbalance has a slope near −1.
        let mut last = (f64::NAN, f64::NAN);
        let secant = |log: f64| {
            let miss = imbalance(log.exp());
            let slope =
                if last.0.is_nan() { -1.0 } else { ((miss - last.1) / (log - last.0)).min(-0.01) };
            let next = log + (-miss / slope).clamp(-2.0, 2.0);
            last = (log, miss);
            if (next - log).abs() >= 1e-5 {
                Probe::Miss { excess: -miss, next }
            } else {
                Probe::Root(next)
            }
        };
        let ends = Bracket { low: -FAR, high: FAR };
        let log = ends.search(dispersion.ln(), secant, Bracket::middle).ok()?;
        log.is_finite().then_some((0.5 * log, v))
    }

    fn is_separable(&self) -> bool {
        true
    }
}

/// At the dispersion α and the mean m, the log probability of k is
/// Σ_{j<k} ln(1 + αj) + k·ln m − (k + 1/α)·ln(1 + αm), up to a term in k alone.
fn add_small_counts(sample: &Sample, u: &[f64], v: &[f64], out: &mut [f64]) {
    let (origin, [steps, _, above], mut rest) = (sample.frame.origin, &sample.columns, &mut *out);
    for run in u.chunk_by(|a, b| a == b) {
        let dispersion = exp((2.0 * run[0]).min(FAR));
        let [sum] = weighted_sums(
            steps,
            steps,
            above,
            inlined!(move |j, _| [fused::ln(dispersion.mul_add(j, 1.0))]),
        );
        rest.split_off_mut(..run.len()).into_iter().flatten().for_each(|out| *out += sum);
    }
    for &Exact { value: own, weight, size } in checked(sample.exact.iter()) {
        add_each(
            u,
            v,
            out,
            inlined!(move |u: f64, v: f64| {
                let log_dispersion = (2.0 * u).clamp(-FAR, FAR);
                let log_excess = log_dispersion + origin + v;
                let spread = fused::ln_1p(size * fused::exp(log_excess.min(FAR)))
                    + (log_excess - FAR).max(0.0);
                weight * (own * v - (own + fused::exp(-log_dispersion)) * spread)
            }),
        );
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
        inlined!(move |k, mean| {
            let rest = if LARGE { stirling_series(shape + k) } else { stirling_rest(shape + k) };
            [rest - 0.5 * fused::ln_1p(k / shape) - deviance(k, shape, mean)]
        }),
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
        weighted_sums(&powers, &powers, &nodes.weights, inlined!(|power, _| [fused::exp(power)]))[0]
    };
    lost.iter().map(at).collect()
}
