//! The von Mises distribution of angles. κ = e^(−2u), and `v` is stretched so that the point
//! opposite the data's direction lies at infinity.

use std::f64::consts::{LN_2, PI, TAU};

use super::integrated::{Belief, Frame, Model, Point, Prior, Sample};
use super::{Block, Layout, Method, Summarizer, fixed, interleave};
use crate::distribution::{self, Distribution, Range};
use crate::inference::{Domain, Nodes, Plane, Precision, find_peak};
use crate::numeric::elementary::{exp, exp_m1, logistic, sin_acute, softplus};
use crate::numeric::special::bessel_gaps;
use crate::numeric::surface::Surface;
use crate::numeric::vector::{add_each, repeat_over, weighted_sums};
use crate::project::{NaturalForm, match_moments};

/// Below this, 1 − R is the rounding of angles that differ by whole turns.
const NO_SPREAD: f64 = 1e-29;

const LOWEST_LOGIT: f64 = -20.0;

/// The `u` of the estimate under the default prior, over twice the logit of 1 − R, and 64/(n − 1).
static ESTIMATES: Surface<56, 32, 1> = Surface::empty();

/// The summary is `[n, origin, mean sin d, mean (1 − cos d)]` for the distances d from the origin.
/// The statistics are `[n, 1 − R]`, for the length R of the mean vector.
pub struct VonMises;

#[inline(always)]
fn angle(v: f64) -> f64 {
    let rise = exp_m1(-2.0 / PI * v.abs());
    (PI * rise / (2.0 + rise)).copysign(v)
}

/// 1 − cos, of at most half a turn either way.
#[inline(always)]
fn versine(angle: f64) -> f64 {
    2.0 * sin_acute(0.5 * angle).powi(2)
}

/// The Bessel functions at each `u`, found once for each slice.
fn bessel_gaps_at(u: &[f64]) -> impl Iterator<Item = (f64, f64)> {
    u.chunk_by(|a, b| a == b)
        .flat_map(|slice| std::iter::repeat_n(bessel_gaps((-2.0 * slice[0]).exp()), slice.len()))
}

/// The direction of the vector (1 − `versine`, `sine`), and 1 less its length.
fn polar(sine: f64, versine: f64) -> (f64, f64) {
    let lack = versine * (2.0 - versine) - sine * sine;
    (sine.atan2(1.0 - versine), lack / (1.0 + sine.hypot(1.0 - versine)))
}

/// The κ whose mean vector falls short of unit length by `lack`.
fn concentration(lack: f64) -> Option<f64> {
    if lack >= 1.0 - 1e-8 {
        Some(2.0 * (1.0 - lack).max(0.0))
    } else {
        Some(match_moments(&KnownDirection, &[lack]).ok()?[0])
    }
}

fn sample(n: f64, direction: f64, lack: f64) -> Sample {
    let frame = VonMises.frame(direction, 1.0);
    Sample::summarized(frame, n, 0.5 * (2.0 * lack).ln(), [n, lack, 0.0, 0.0])
}

impl Summarizer for VonMises {
    fn layout(&self) -> Layout {
        Layout::scalar(Self::SUPPORT, 4, 2)
    }

    fn summarize(&self, block: &Block, summaries: &mut [f64]) {
        let (counts, origins) = (block.counts(), block.firsts(&block.x));
        let halves = repeat_over(origins.iter().copied(), &block.bounds)
            .into_iter()
            .zip(&*block.x)
            .map(|(origin, x)| (0.5 * (x - origin)).sin_cos());
        let (sines, versines): (Vec<f64>, Vec<f64>) =
            halves.map(|(sin, cos)| (2.0 * sin * cos, 2.0 * sin * sin)).unzip();
        let means = |values: &[f64]| {
            block
                .totals(values)
                .iter()
                .zip(&counts)
                .map(|(total, n)| total / n.max(f64::MIN_POSITIVE))
                .collect::<Vec<_>>()
        };
        interleave([&counts, &origins, &means(&sines), &means(&versines)], summaries);
    }

    fn reweigh(&self, summary: &mut [f64], factor: f64) {
        summary[0] *= factor;
    }

    fn merge(&self, summary: &mut [f64], other: &[f64]) {
        let ([n, origin, sine, lack], [other_n, other_origin, other_sine, other_lack]) =
            (fixed(summary), fixed(other));
        if n == 0.0 {
            summary.copy_from_slice(other);
        } else if other_n > 0.0 {
            let (turn, added) = (other_origin - origin, other_n / (n + other_n));
            let turned_sine = other_sine * turn.cos() + (1.0 - other_lack) * turn.sin();
            let turned_lack = 2.0 * (0.5 * turn).sin().powi(2)
                + other_lack * turn.cos()
                + other_sine * turn.sin();
            summary.copy_from_slice(&[
                n + other_n,
                origin,
                sine + added * (turned_sine - sine),
                lack + added * (turned_lack - lack),
            ]);
        }
    }
}

impl Model for VonMises {
    type Latent = distribution::VonMises;

    /// Beyond this, a float's rounding is a noticeable angle.
    const SUPPORT: Range = Range { low: -1e9, high: 1e9, wraps: true, ..Range::REAL };
    const SEPARABLE: bool = true;

    #[inline(always)]
    fn domains(&self) -> &'static [Domain] {
        &[Domain::Angle, Domain::Positive]
    }

    fn frame(&self, typical: f64, _spread: f64) -> Frame {
        Frame::linear(distribution::VonMises::wrap(typical), 1.0)
    }

    #[inline(always)]
    fn free(&self, frame: &Frame, u: f64, v: f64) -> [f64; 2] {
        [frame.origin + angle(v), -2.0 * u]
    }

    fn point(&self, frame: &Frame, [mu, log_kappa]: [f64; 2]) -> Point {
        let turns = distribution::VonMises::wrap(mu - frame.origin) / PI;
        (-0.5 * log_kappa, PI * turns.clamp(-1.0 + 1e-15, 1.0 - 1e-15).atanh())
    }

    #[inline(always)]
    fn log_slope(&self, v: f64) -> f64 {
        2.0 * (LN_2 + v / PI - softplus(2.0 / PI * v))
    }

    #[inline(always)]
    fn default_prior(&self, _: &Frame, u: f64, _: f64) -> [f64; 2] {
        [0.0, -softplus(2.0 * u)]
    }

    fn latent(&self, _: &Frame, u: f64, v: f64, _size: f64) -> Self::Latent {
        distribution::VonMises::new(angle(v), (-2.0 * u).exp(), 0.0)
    }

    fn member(&self, params: &[f64], _size: f64) -> Option<Box<dyn Distribution>> {
        Some(Box::new(distribution::VonMises::new(params[0], params[1], params[0])))
    }

    /// The terms are 1/κ until they reach 1, so their growth levels off.
    #[inline(always)]
    fn growth(&self, du: f64, _dv: f64) -> f64 {
        2.0 * du / (1.0 + 0.03 * du * du).sqrt()
    }

    fn is_enough(&self, count: f64) -> bool {
        count > 1.0
    }

    fn summarizer(&self) -> Option<&dyn Summarizer> {
        Some(self)
    }

    fn read_summary(&self, summary: &[f64], _: Frame) -> Sample {
        let [n, origin, sine, versine] = fixed(summary);
        let (turn, lack) = polar(sine, versine);
        let lack = if lack < NO_SPREAD * (1.0 + origin * origin) { 0.0 } else { lack };
        sample(n, origin + turn, lack)
    }

    /// The rows are first turned to lie around their mean direction.
    fn read_rows(&self, rows: &[[f64; 3]], fallback: Frame) -> Sample {
        let middle = |row: &[f64; 3]| row[0] + 0.5 * (row[2] - row[0]).min(TAU);
        let total =
            |part: fn(f64) -> f64| rows.iter().map(|row| row[1] * part(middle(row))).sum::<f64>();
        let direction = total(f64::sin).atan2(total(f64::cos));
        let turn = |row: &[f64; 3]| {
            let turns = TAU * ((middle(row) - direction) / TAU).round();
            [row[0] - turns, row[1], row[2].min(row[0] + TAU) - turns]
        };
        let mut sample =
            Sample::from_rows(self, &rows.iter().map(turn).collect::<Vec<_>>(), fallback);
        sample.start.0 = sample.start.0.clamp(f64::MIN, 0.5);
        sample
    }

    fn add_summary_likelihood(&self, sample: &Sample, u: &[f64], v: &[f64], out: &mut [f64]) {
        let [n, lack, ..] = sample.statistics.unwrap_or_default();
        out.iter_mut().zip(bessel_gaps_at(u)).for_each(|(out, (gap, _))| *out -= n * gap);
        add_each(
            u,
            v,
            out,
            #[inline(always)]
            move |u, v| -n * exp(-2.0 * u) * (lack + (1.0 - lack) * versine(angle(v))),
        );
    }

    fn project(&self, frame: &Frame, nodes: &Nodes) -> Option<Point> {
        let lacks: Vec<f64> = bessel_gaps_at(&nodes.u).map(|(_, lack)| lack).collect();
        let [sine, mean_versine] = weighted_sums(
            &lacks,
            &nodes.v,
            &nodes.weights,
            #[inline(always)]
            |lack, v| {
                let angle = angle(v);
                let sine = sin_acute(angle.abs().min(PI - angle.abs())).copysign(angle);
                [(1.0 - lack) * sine, lack + (1.0 - lack) * versine(angle)]
            },
        );
        let (turn, lack) = polar(sine, mean_versine);
        Some(self.point(frame, [frame.origin + turn, concentration(lack)?.ln()]))
    }

    fn quick_estimate(&self, data: &Sample, method: Method) -> Option<Point> {
        let [n, lack, ..] = data.statistics.filter(|_| method == Method::Mpd)?;
        let exact = |x: f64, y: f64| {
            let sample = sample(1.0 + 64.0 / y, 0.0, logistic(0.5 * x + LOWEST_LOGIT));
            let belief = Belief::new(self, &sample, Prior::DEFAULT, Method::Mpd, None);
            Some([self.project(&sample.frame, &belief.nodes(Precision::FINE)?)?.0])
        };
        let x = 2.0 * ((lack / (1.0 - lack)).ln() - LOWEST_LOGIT);
        let [u] = ESTIMATES.at(x, 64.0 / (n - 1.0), exact)?;
        Some((u, 0.0))
    }

    /// On the circle, the peak may be the uniform distribution, at κ = 0.
    fn peak(&self, sample: &Sample, plane: &impl Plane) -> Option<Point> {
        match find_peak(plane, 1e-6) {
            Some(peak) => Some((peak.u, peak.v)),
            None => sample
                .statistics
                .is_some_and(|[n, lack, ..]| n * (1.0 - lack) <= 1.0)
                .then_some((f64::INFINITY, 0.0)),
        }
    }

    fn width(&self, _: &Frame, u: f64, _v: f64) -> f64 {
        u.exp().min(2.0)
    }

    fn natural_form(&self) -> Option<&dyn NaturalForm> {
        Some(self)
    }
}

/// The members with direction 0. The statistic is 1 − cos x, and θ is κ.
struct KnownDirection;

/// The variance of cos x, which is 1 − A/κ − A² for the mean length A.
fn cosine_variance(kappa: f64, lack: f64) -> f64 {
    match kappa {
        _ if kappa < 1e-8 => 0.5,
        _ if kappa > 1e4 => (0.5 + 0.25 / kappa) / (kappa * kappa),
        _ => lack * (2.0 - lack) - (1.0 - lack) / kappa,
    }
}

impl NaturalForm for KnownDirection {
    fn dimension(&self) -> usize {
        1
    }

    fn cumulants(&self, theta: &[f64], mean: &mut [f64], covariance: &mut [f64]) -> f64 {
        let (log_scaled, lack) = bessel_gaps(theta[0]);
        (mean[0], covariance[0]) = (lack, cosine_variance(theta[0], lack));
        if theta[0] > 0.0 { log_scaled } else { f64::NAN }
    }

    fn start(&self, moments: &[f64]) -> Option<Vec<f64>> {
        let length = 1.0 - moments[0];
        (moments[0] > 0.0)
            .then(|| vec![length * (2.0 - length * length) / (moments[0] * (1.0 + length))])
    }
}

/// The statistics are (cos x, sin x), and θ is −κ·(cos mu, sin mu).
impl NaturalForm for VonMises {
    fn dimension(&self) -> usize {
        2
    }

    fn cumulants(&self, theta: &[f64], mean: &mut [f64], covariance: &mut [f64]) -> f64 {
        let (kappa, (sin, cos)) =
            (theta[0].hypot(theta[1]), (-theta[1]).atan2(-theta[0]).sin_cos());
        let (log_scaled, lack) = bessel_gaps(kappa);
        let (along, across) =
            (cosine_variance(kappa, lack), if kappa < 1e-8 { 0.5 } else { (1.0 - lack) / kappa });
        let mixed = (along - across) * sin * cos;
        mean.copy_from_slice(&[(1.0 - lack) * cos, (1.0 - lack) * sin]);
        covariance.copy_from_slice(&[
            along * cos * cos + across * sin * sin,
            mixed,
            mixed,
            along * sin * sin + across * cos * cos,
        ]);
        TAU.ln() + kappa + log_scaled
    }

    fn start(&self, moments: &[f64]) -> Option<Vec<f64>> {
        (moments[0].hypot(moments[1]) < 1.0).then(|| vec![0.0; 2])
    }
}
