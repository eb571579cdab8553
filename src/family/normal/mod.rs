//! The Normal and the LogNormal, which is the same in logarithms.

mod learned;

use rand::RngExt;
use rand_distr::StandardNormal;

use super::direct::{Direct, direct_methods, estimate_rows};
use super::integrated::{Frame, Joint, Model, Point, Sample, Shortcut};
use super::location_scale;
use super::{Block, Layout, Method, Status, Summarizer, fixed};
use crate::distribution::{
    self, Distribution, Link, LogGamma, Mapped, Range, StudentT, Univariate,
};
use crate::inference::{Domain, Nodes, Posterior};
use crate::numeric::elementary::{exp, ln, ln_ratio};
use crate::numeric::special::{LN_SQRT_TAU, digamma_gap, ln_rising_rest};
use crate::numeric::vector::{add_each, repeat_over, widened};
use crate::project::NaturalForm;
use crate::runtime::Stream;

/// The precision is Gamma(shape, rate), and the mean is normal with `count` times that precision.
#[derive(Clone, Copy, Debug)]
pub struct NormalGamma {
    pub mean: f64,
    pub count: f64,
    pub shape: f64,
    pub rate: f64,
}

/// The summary is `[n, origin, offset, sd]`. The origin is one of the rows, and the mean lies
/// `offset` beyond it, which keeps the digits that a rounded mean far from zero would lose.
pub struct Normal<const LOG: bool> {
    /// The default is 1/sd.
    pub prior: Option<NormalGamma>,
}

/// A [`NormalGamma`] whose rate is `unit²·half_sum`, so that no square of the data overflows.
#[derive(Clone, Copy)]
struct Belief {
    mean: f64,
    count: f64,
    shape: f64,
    unit: f64,
    half_sum: f64,
}

impl NormalGamma {
    #[inline(always)]
    fn update(&self, n: f64, mean: f64, sd: f64) -> Belief {
        let count = self.count + n;
        let pull = (mean - self.mean).abs() * (0.5 * n * (self.count / count)).sqrt();
        let roots = [self.rate.sqrt(), sd * (0.5 * n).sqrt(), pull];
        let unit = roots[0].max(roots[1]).max(roots[2]);
        Belief {
            mean: self.count / count * self.mean + n / count * mean,
            count,
            shape: self.shape + 0.5 * n,
            unit,
            half_sum: roots.iter().map(|root| (root / unit).powi(2)).sum(),
        }
    }
}

impl<const LOG: bool> Normal<LOG> {
    #[inline(always)]
    fn distance(x: f64, origin: f64) -> f64 {
        if LOG { ln_ratio(x, origin) } else { x - origin }
    }

    #[inline(always)]
    fn mean(origin: f64, offset: f64) -> f64 {
        (if LOG { ln(origin) } else { origin }) + offset
    }

    /// Two passes with rescaling, for the groups in which one pass cancels or leaves the range.
    #[cold]
    fn summarize_carefully(block: &Block, rows: std::ops::Range<usize>, n: f64) -> [f64; 4] {
        let origin = block.heaviest(rows.clone()).map_or(1.0, |row| block.x[row]);
        let terms = || {
            rows.clone().map(|row| (block.weight(row) / n, Self::distance(block.x[row], origin)))
        };
        let offset: f64 = terms().map(|(share, d)| share * d).sum();
        let unit = terms().map(|(_, d)| (d - offset).abs()).fold(f64::MIN_POSITIVE, f64::max);
        let variance: f64 = terms().map(|(share, d)| share * ((d - offset) / unit).powi(2)).sum();
        [n, origin, offset, unit * variance.abs().sqrt()]
    }

    #[inline(always)]
    fn belief(&self, summary: &[f64]) -> Belief {
        let [n, origin, offset, sd] = fixed(summary);
        let mean = Self::mean(origin, offset);
        match &self.prior {
            None => Belief { mean, count: n, shape: 0.5 * (n - 1.0), unit: sd, half_sum: 0.5 * n },
            Some(prior) => prior.update(n, mean, sd),
        }
    }

    fn on_data_scale(inner: impl Univariate + 'static) -> Box<dyn Distribution> {
        if LOG {
            Box::new(Mapped { link: Link::Log { origin: 1.0 }, inner })
        } else {
            Box::new(inner)
        }
    }
}

impl<const LOG: bool> Summarizer for Normal<LOG> {
    #[inline(always)]
    fn layout(&self) -> Layout {
        Layout::scalar(if LOG { Range::ABOVE_ZERO } else { Range::REAL }, 4, 2)
    }

    fn summarize(&self, block: &Block, summaries: &mut [f64]) {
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
        let summaries = summaries.as_chunks_mut::<4>().0;
        let all_safe = widened!({
            let mut all_safe = true;
            let columns = counts.iter().zip(&origins).zip(sums.iter().zip(&squares));
            for (summary, ((&n, &origin), (&sum, &squares))) in summaries.iter_mut().zip(columns) {
                let (offset, square) = (sum / n, squares / n);
                let variance = square - offset * offset;
                let safe = (variance > 1e-4 * square) & (variance.min(squares) > 1e-280);
                *summary = [n, origin, offset, if safe { variance.sqrt() } else { f64::NAN }];
                all_safe &= safe;
            }
            all_safe
        });
        if !all_safe {
            for (summary, rows) in
                summaries.iter_mut().zip(block.groups()).filter(|(s, _)| s[3].is_nan())
            {
                *summary = Self::summarize_carefully(block, rows, summary[0]);
            }
        }
    }

    fn reweigh(&self, summary: &mut [f64], factor: f64) {
        summary[0] *= factor;
    }

    fn merge(&self, summary: &mut [f64], other: &[f64]) {
        let (heavy, light) =
            if summary[0] < other[0] { (other, &*summary) } else { (&*summary, other) };
        let ([n, origin, offset, sd], [other_n, other_origin, other_offset, other_sd]) =
            (fixed(heavy), fixed(light));
        let mut merged = [n, origin, offset, sd];
        if other_n > 0.0 {
            let (kept, added) = (n / (n + other_n), other_n / (n + other_n));
            let gap = Self::distance(other_origin, origin) + (other_offset - offset);
            let within = (kept.sqrt() * sd).hypot(added.sqrt() * other_sd);
            merged = [
                n + other_n,
                origin,
                offset + added * gap,
                within.hypot((kept * added).sqrt() * gap),
            ];
        }
        summary.copy_from_slice(&merged);
    }
}

impl<const LOG: bool> Direct for Normal<LOG> {
    #[inline(always)]
    fn estimate(&self, summary: &[f64], method: Method, params: &mut [f64]) -> Status {
        let ([n, origin, offset, sd], belief) = (fixed(summary), self.belief(summary));
        let Belief { count, shape, half_sum, .. } = belief;
        let (enough, mean, unit, top, bottom) = match method {
            Method::Mpd => (
                shape > 1.0,
                belief.mean,
                belief.unit,
                half_sum * (count + 1.0),
                count * (shape - 1.0),
            ),
            Method::Map => (count > 0.0, belief.mean, belief.unit, half_sum, shape + 1.0),
            Method::Mle => (n > 0.0, Self::mean(origin, offset), sd, 1.0, 1.0),
        };
        (params[0], params[1]) = (mean, unit * (top / bottom).sqrt());
        let status =
            Status::Ok.unless(!enough, Status::TooFew).unless(unit == 0.0, Status::NoSpread);
        status.unless(params[1] < f64::MIN_POSITIVE, Status::OutOfRange)
    }

    fn estimate_table(
        &self,
        summaries: &[f64],
        method: Method,
        params: &mut [f64],
        statuses: &mut [Status],
    ) {
        match (self.prior, method) {
            // Constants keep the other cases out of the vector loop, which would compute them all.
            (None, Method::Mpd) => widened!(estimate_rows(
                &Self { prior: None },
                summaries,
                Method::Mpd,
                params,
                statuses
            )),
            _ => widened!(estimate_rows(self, summaries, method, params, statuses)),
        }
    }

    fn distribution(&self, params: &[f64], _size: f64) -> Option<Box<dyn Distribution>> {
        Some(Self::on_data_scale(distribution::Normal::new(params[0], params[1])))
    }

    fn posterior(&self, summary: &[f64]) -> Option<Box<dyn Posterior>> {
        Some(Box::new(self.belief(summary).proper()?))
    }

    fn predictive(&self, summary: &[f64], _size: f64) -> Option<Box<dyn Distribution>> {
        let belief = self.belief(summary).proper()?;
        Some(Self::on_data_scale(belief.student(1.0 + 1.0 / belief.count)))
    }

    fn discrepancy(&self, summary: &[f64], params: &[f64]) -> Option<f64> {
        let belief = self.belief(summary).proper()?;
        let scale = belief.typical_sd() * (1.0 + 1.0 / belief.count).sqrt();
        let (log_ratio, shift) =
            (ln_ratio(scale, params[1]), (belief.mean - params[0]) / params[1]);
        Some(student_discrepancy(
            belief.shape,
            1,
            log_ratio,
            (2.0 * log_ratio).exp(),
            shift * shift,
        ))
    }

    fn natural_form(&self) -> Option<&dyn NaturalForm> {
        Some(self)
    }
}

/// The divergence from a Student t with `2·shape` degrees of freedom to a normal. In units of the
/// normal's covariance, the t's scale matrix has the given half log determinant and trace, and
/// its centre the given squared distance.
pub(super) fn student_discrepancy(
    shape: f64,
    size: usize,
    half_log_det: f64,
    trace: f64,
    distance: f64,
) -> f64 {
    if shape <= 1.0 {
        return f64::INFINITY;
    }
    let half = 0.5 * size as f64;
    let digamma_rise = (half / shape).ln_1p() + digamma_gap(shape) - digamma_gap(shape + half);
    let negative_entropy =
        ln_rising_rest(shape, half) - half_log_det - (shape + half) * digamma_rise;
    (negative_entropy + 0.5 * (trace * shape / (shape - 1.0) + distance)).max(0.0)
}

impl Belief {
    fn proper(self) -> Option<Self> {
        (self.shape > 0.0 && self.unit > 0.0).then_some(self)
    }

    /// The sd at the posterior mean of the precision.
    fn typical_sd(&self) -> f64 {
        self.unit * (self.half_sum / self.shape).sqrt()
    }

    /// The law of a normal around the posterior mean with `share` of the unknown variance.
    fn student(&self, share: f64) -> StudentT {
        StudentT::new(self.mean, self.typical_sd() * share.sqrt(), 2.0 * self.shape)
    }
}

impl Posterior for Belief {
    fn draw(&self, rng: &mut Stream, out: &mut [f64]) {
        for params in out.as_chunks_mut().0 {
            let sd =
                self.typical_sd() * (-0.5 * distribution::draw_log_gamma(self.shape, rng)).exp();
            *params =
                [self.mean + sd / self.count.sqrt() * rng.sample::<f64, _>(StandardNormal), sd];
        }
    }

    fn intervals(&self, tail: f64, out: &mut [f64]) {
        self.student(1.0 / self.count).intervals(tail, &mut out[..2]);
        let log_precision = LogGamma::new(self.shape, 0.0);
        let sd = |p| self.typical_sd() * (-0.5 * log_precision.quantile(p)).exp();
        (out[2], out[3]) = (sd(1.0 - tail), sd(tail));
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

/// The statistics are `[n, sd]` in the frame's unit.
impl<const LOG: bool> Model for Normal<LOG> {
    type Latent = distribution::Normal;

    const SUPPORT: Range = if LOG { Range::ABOVE_ZERO } else { Range::REAL };
    const SEPARABLE: bool = true;

    direct_methods!();
    location_scale::parameter_methods!();

    fn frame(&self, typical: f64, spread: f64) -> Frame {
        if LOG { Frame::log(typical) } else { Frame::linear(typical, spread) }
    }

    fn latent(&self, _: &Frame, u: f64, v: f64, _size: f64) -> Self::Latent {
        distribution::Normal::new(v, u.exp())
    }

    #[inline(always)]
    fn growth(&self, du: f64, _dv: f64) -> f64 {
        2.0 * du
    }

    fn burden(&self, du: f64, _dv: f64, dz: f64) -> f64 {
        (2.0 * du).exp() + dz * dz
    }

    fn is_enough(&self, count: f64) -> bool {
        count > 3.0
    }

    fn read_summary(&self, summary: &[f64], fallback: Frame) -> Sample {
        let [n, origin, offset, sd] = fixed(summary);
        let frame = self.frame(
            if LOG { origin * offset.exp() } else { origin + offset },
            if sd > 0.0 { sd } else { fallback.unit },
        );
        Sample::summarized(frame, n, (sd / frame.unit).ln(), [n, sd / frame.unit, 0.0, 0.0])
    }

    fn add_summary_likelihood(&self, sample: &Sample, u: &[f64], v: &[f64], out: &mut [f64]) {
        let [n, sd, ..] = sample.statistics.unwrap_or_default();
        add_each(
            u,
            v,
            out,
            #[inline(always)]
            move |u, v| -n * (u + 0.5 * (sd * sd + v * v) * exp(-2.0 * u)),
        );
    }

    fn add_rows_likelihood(&self, sample: &Sample, u: &[f64], v: &[f64], out: &mut [f64]) {
        location_scale::add_exact(
            #[inline(always)]
            |z| -0.5 * z * z,
            sample,
            u,
            v,
            out,
        );
        location_scale::add_censored(&distribution::Normal::new(0.0, 1.0), sample, u, v, out);
    }

    fn mixture_density(&self, _: &Frame, nodes: &Nodes, y: &[f64], out: &mut [f64]) {
        location_scale::mixture_density(
            #[inline(always)]
            |z| exp(-0.5 * z * z - LN_SQRT_TAU),
            nodes,
            y,
            out,
        );
    }

    fn shortcut(&self, sample: &Sample, prior: &Joint) -> Option<Shortcut> {
        learned::shortcut(sample, prior)
    }

    fn project(&self, _: &Frame, nodes: &Nodes) -> Option<Point> {
        let [mean] = nodes.average(
            #[inline(always)]
            |_, v| [v],
        );
        let [variance] = nodes.average(
            #[inline(always)]
            move |u, v| [exp(2.0 * u) + (v - mean) * (v - mean)],
        );
        Some((0.5 * variance.ln(), mean))
    }
}
