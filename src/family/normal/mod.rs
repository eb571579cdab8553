//! The Normal and the LogNormal, which is the same in logarithms.

mod conjugate;
mod learned;

pub use conjugate::student_discrepancy;

use bytemuck::{Pod, Zeroable};

use self::conjugate::{Conjugate, Reference};
use super::location_scale::{self, LocationScale};
use super::*;
use crate::distribution;
use crate::inference::Nodes;
use crate::numeric::elementary::{exp, ln, ln_ratio};
use crate::numeric::special::LN_SQRT_TAU;
use crate::numeric::vector::{add_each, inlined, repeat_over, widened};
use crate::project::NaturalForm;

/// One pass is trusted if the variance is above this share of the mean square, so that at most four
/// digits cancel, and above `TINY`, where no square has underflowed.
const UNCANCELLED: f64 = 1e-4;
const TINY: f64 = 1e-280;

pub struct Normal<const LOG: bool>;

impl<const LOG: bool> LocationScale for Normal<LOG> {
    type Member = distribution::Normal;

    const ON_LOGS: bool = LOG;

    fn located(&self, location: f64, scale: f64) -> Self::Member {
        distribution::Normal::new(location, scale)
    }

    fn peaks(&self) -> Peaks<'_> {
        Peaks::Smooth
    }

    fn guess_scale(&self, spread: f64, _range: f64) -> f64 {
        spread
    }

    fn add_rows_likelihood(&self, sample: &Sample, u: &[f64], v: &[f64], out: &mut [f64]) {
        location_scale::add_exact(inlined!(|z| -0.5 * z * z), sample, u, v, out);
        location_scale::add_censored(&distribution::Normal::new(0.0, 1.0), sample, u, v, out);
    }

    fn mixture_density(&self, nodes: &Nodes, y: &[f64], out: &mut [f64]) {
        location_scale::mixture_density(
            inlined!(|z| exp(-0.5 * z * z - LN_SQRT_TAU)),
            nodes,
            y,
            out,
        );
    }
}

impl<const LOG: bool> Tails for Normal<LOG> {
    fn is_enough(&self, count: f64) -> bool {
        count > 3.0
    }

    #[inline(always)]
    fn growth(&self, du: f64, _dv: f64) -> f64 {
        2.0 * du
    }

    fn term_size(&self, du: f64, _dv: f64, dz: f64) -> f64 {
        (2.0 * du).exp() + dz * dz
    }
}

impl<const LOG: bool> Shortcuts for Normal<LOG> {
    fn sufficient(&self) -> Option<&dyn AnySufficient> {
        Some(self)
    }

    fn closed_form(&self, prior: Prior, _horizon: Option<f64>) -> Option<Box<dyn ClosedForm>> {
        match prior {
            Prior::NormalGamma(prior) => Some(Box::new(Conjugate::<_, LOG>(prior))),
            _ => prior.is_default().then(|| Box::new(Conjugate::<_, LOG>(Reference)) as _),
        }
    }

    fn projection(&self) -> Option<&dyn Projection> {
        Some(self)
    }

    fn under_joint(&self, sample: &Sample, prior: &Joint) -> Option<Shortcut> {
        learned::under_joint(sample, prior, self.point(&sample.frame, prior.mean))
    }

    fn predictive_under_joint(&self, sample: &Sample, prior: &Joint) -> Option<Nodes> {
        learned::predictive(sample, prior, self.point(&sample.frame, prior.mean))
    }
}

impl<const LOG: bool> Projection for Normal<LOG> {
    /// The predictive's mean and variance.
    fn project(&self, _: &Frame, nodes: &Nodes) -> Option<Point> {
        let [mean] = nodes.average(inlined!(|_, v| [v]));
        let [variance] =
            nodes.average(inlined!(move |u, v| [exp(2.0 * u) + (v - mean) * (v - mean)]));
        Some((0.5 * variance.ln(), mean))
    }

    fn is_separable(&self) -> bool {
        true
    }
}

/// The origin is one of the rows, and the mean lies `offset` beyond it, which keeps the digits that
/// a rounded mean far from zero would lose.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Summary {
    n: f64,
    origin: f64,
    offset: f64,
    sd: f64,
}

impl Summary {
    #[inline(always)]
    fn mean<const LOG: bool>(self) -> f64 {
        (if LOG { ln(self.origin) } else { self.origin }) + self.offset
    }
}

impl<const LOG: bool> Normal<LOG> {
    #[inline(always)]
    fn distance(x: f64, origin: f64) -> f64 {
        if LOG { ln_ratio(x, origin) } else { x - origin }
    }

    /// Two passes with rescaling, for the groups in which one pass cancels or leaves the range.
    #[cold]
    fn summarize_carefully(block: &Block, rows: std::ops::Range<usize>, n: f64) -> Summary {
        let origin = block.heaviest(rows.clone()).map_or(1.0, |row| block.x[row]);
        let terms = || {
            rows.clone().map(|row| (block.weight(row) / n, Self::distance(block.x[row], origin)))
        };
        let offset: f64 = terms().map(|(share, d)| share * d).sum();
        let unit = terms().map(|(_, d)| (d - offset).abs()).fold(f64::MIN_POSITIVE, f64::max);
        let variance: f64 = terms().map(|(share, d)| share * ((d - offset) / unit).powi(2)).sum();
        Summary { n, origin, offset, sd: unit * variance.abs().sqrt() }
    }
}

impl<const LOG: bool> Sufficient for Normal<LOG> {
    type Summary = Summary;

    fn summarize(block: &Block, summaries: &mut [Summary]) {
        let (counts, origins) = (block.counts(), block.firsts(&block.x));
        let [sums, squares] = if LOG {
            let mut logs = repeat_over(origins.iter().copied(), &block.bounds);
            widened!(for (log, &x) in logs.iter_mut().zip(&*block.x) {
                *log = Self::distance(x, *log);
            });
            block.powers(&logs)
        } else {
            block.powers(&block.x)
        };
        let all_safe = widened!({
            let mut all_safe = true;
            let columns = counts.iter().zip(&origins).zip(sums.iter().zip(&squares));
            for (summary, ((&n, &origin), (&sum, &squares))) in summaries.iter_mut().zip(columns) {
                let (offset, square) = (sum / n, squares / n);
                let variance = square - offset * offset;
                let safe = (variance > UNCANCELLED * square) & (variance.min(squares) > TINY);
                let sd = if safe { variance.sqrt() } else { f64::NAN };
                *summary = Summary { n, origin, offset, sd };
                all_safe &= safe;
            }
            all_safe
        });
        if !all_safe {
            for (summary, rows) in
                summaries.iter_mut().zip(block.groups()).filter(|(s, _)| s.sd.is_nan())
            {
                *summary = Self::summarize_carefully(block, rows, summary.n);
            }
        }
    }

    /// Chan, Golub and LeVeque's update, on sds so that no square overflows.
    fn merge(a: Summary, b: Summary) -> Summary {
        let (heavy, light) = if a.n < b.n { (b, a) } else { (a, b) };
        if !(light.n > 0.0) {
            return heavy;
        }
        let n = heavy.n + light.n;
        let (kept, added) = (heavy.n / n, light.n / n);
        let gap = Self::distance(light.origin, heavy.origin) + (light.offset - heavy.offset);
        let within = (kept.sqrt() * heavy.sd).hypot(added.sqrt() * light.sd);
        let sd = within.hypot((kept * added).sqrt() * gap);
        Summary { n, origin: heavy.origin, offset: heavy.offset + added * gap, sd }
    }

    fn reweigh(summary: Summary, factor: f64) -> Summary {
        Summary { n: summary.n * factor, ..summary }
    }

    /// The statistics are n, and the sd in the frame's unit.
    fn sample(&self, Summary { n, origin, offset, sd }: Summary, fallback: Frame) -> Sample {
        let typical = if LOG { origin * offset.exp() } else { origin + offset };
        let frame = self.frame(typical, if sd > 0.0 { sd } else { fallback.unit });
        Sample::summarized(frame, n, (sd / frame.unit).ln(), [n, sd / frame.unit])
    }

    fn add_summary_likelihood([n, sd]: [f64; 2], _: &Frame, u: &[f64], v: &[f64], out: &mut [f64]) {
        add_each(
            u,
            v,
            out,
            inlined!(move |u, v| -n * (u + 0.5 * (sd * sd + v * v) * exp(-2.0 * u))),
        );
    }
}

/// The statistics are (x², x), and θ is (1/2, −mean)/variance.
impl<const LOG: bool> NaturalForm for Normal<LOG> {
    fn dimension(&self) -> usize {
        2
    }

    fn cumulants(&self, theta: &[f64], moments: &mut [f64], covariance: &mut [f64]) -> f64 {
        let variance = 0.5 / theta[0];
        let mean = -theta[1] * variance;
        let cross = 2.0 * mean * variance;
        moments.copy_from_slice(&[mean * mean + variance, mean]);
        covariance.copy_from_slice(&[
            2.0 * (variance * variance + mean * cross),
            cross,
            cross,
            variance,
        ]);
        0.5 * ((std::f64::consts::TAU * variance).ln() - mean * theta[1])
    }

    fn start(&self, moments: &[f64]) -> Option<Vec<f64>> {
        (moments[0] > moments[1].powi(2)).then(|| vec![0.5 / moments[0], 0.0])
    }
}
