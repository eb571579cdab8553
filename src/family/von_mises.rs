//! The von Mises distribution of angles. κ = e^(−2u), and `v` is stretched so that the point
//! opposite the data's direction lies at infinity.

use std::f64::consts::{LN_2, PI, TAU};

use bytemuck::{Pod, Zeroable};

use super::*;
use crate::distribution::{self, Distribution, Range};
use crate::inference::{Domain, Nodes, Plane, find_peak};
use crate::numeric::elementary::{exp, exp_m1, logistic, sin_acute, softplus};
use crate::numeric::special::bessel_gaps;
use crate::numeric::surface::Surface;
use crate::numeric::vector::{add_each, inlined, repeat_over, weighted_sums};
use crate::project::{NaturalForm, match_moments};

/// Below this, 1 − R is the rounding of angles that differ by whole turns.
const NO_SPREAD: f64 = 1e-29;

/// The table starts at this logit of 1 − R, where κ is 2·10⁸.
const LOWEST_LOGIT: f64 = -20.0;

/// The `u` of the estimate under the default prior, over twice the logit of 1 − R, and 64/(n − 1).
static ESTIMATES: Surface<56, 32, 1> = Surface::empty();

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

impl ScalarFamily for VonMises {
    type Latent = distribution::VonMises;

    /// Beyond this, a float's rounding is a noticeable angle.
    fn support(&self) -> Range {
        Range { low: -1e9, high: 1e9, wraps: true, ..Range::REAL }
    }

    fn size(&self) -> Option<Size> {
        None
    }

    fn member(&self, params: &[f64], _size: f64) -> Box<dyn Distribution> {
        Box::new(distribution::VonMises::new(params[0], params[1], params[0]))
    }

    fn latent(&self, _: &Frame, u: f64, v: f64, _size: f64) -> Self::Latent {
        distribution::VonMises::new(angle(v), (-2.0 * u).exp(), 0.0)
    }

    #[inline(always)]
    fn default_prior(&self, _: &Frame, u: f64, _: f64) -> [f64; 2] {
        [0.0, -softplus(2.0 * u)]
    }

    fn peaks(&self) -> Peaks<'_> {
        Peaks::Smooth
    }

    /// On the circle, the peak may be the uniform distribution, at κ = 0.
    fn mode(&self, sample: &Sample, plane: &dyn Plane) -> Option<Point> {
        match find_peak(plane, 1e-6) {
            Some(peak) => Some((peak.u, peak.v)),
            None => sample
                .statistics
                .is_some_and(|[n, lack]| n * (1.0 - lack) <= 1.0)
                .then_some((f64::INFINITY, 0.0)),
        }
    }
}

impl Coordinates for VonMises {
    #[inline(always)]
    fn domains(&self) -> &'static [Domain] {
        &[Domain::Angle, Domain::Positive]
    }

    fn spread_parameters(&self) -> &'static [usize] {
        &[1]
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
        // The opposite point itself lies at infinity.
        (-0.5 * log_kappa, PI * turns.clamp(-1.0 + 1e-15, 1.0 - 1e-15).atanh())
    }

    fn width(&self, _: &Frame, u: f64, _v: f64) -> f64 {
        u.exp().min(2.0)
    }

    #[inline(always)]
    fn log_slope(&self, v: f64) -> f64 {
        2.0 * (LN_2 + v / PI - softplus(2.0 / PI * v))
    }

    /// The rows are first turned to lie around their mean direction.
    fn read_rows(&self, mut rows: Vec<Row>, fallback: Frame) -> Sample {
        let middle = |row: &Row| row.value + 0.5 * (row.upper - row.value).min(TAU);
        let total = |part: fn(f64) -> f64| {
            rows.iter().map(|row| row.weight * part(middle(row))).sum::<f64>()
        };
        let direction = total(f64::sin).atan2(total(f64::cos));
        for row in &mut rows {
            let turns = TAU * ((middle(row) - direction) / TAU).round();
            (row.value, row.upper) = (row.value - turns, row.upper.min(row.value + TAU) - turns);
        }
        let mut sample = Sample::from_rows(self, rows, fallback);
        sample.start.0 = sample.start.0.clamp(f64::MIN, 0.5);
        sample
    }
}

impl Tails for VonMises {
    fn is_enough(&self, count: f64) -> bool {
        count > 1.0
    }

    /// The terms are 1/κ until they reach 1, so their growth levels off.
    #[inline(always)]
    fn growth(&self, du: f64, _dv: f64) -> f64 {
        2.0 * du / (1.0 + 0.03 * du * du).sqrt()
    }
}

impl Shortcuts for VonMises {
    fn sufficient(&self) -> Option<&dyn AnySufficient> {
        Some(self)
    }

    fn projection(&self) -> Option<&dyn Projection> {
        Some(self)
    }

    fn quick_estimate(
        &self,
        data: &Sample,
        method: Method,
        integrate: Integrator,
    ) -> Option<Point> {
        let [n, lack] = data.statistics.filter(|_| method == Method::Mpd)?;
        let exact = |x: f64, y: f64| {
            Some([integrate(&sample(1.0 + 64.0 / y, 0.0, logistic(0.5 * x + LOWEST_LOGIT)))?.0])
        };
        let x = 2.0 * ((lack / (1.0 - lack)).ln() - LOWEST_LOGIT);
        let [u] = ESTIMATES.at(x, 64.0 / (n - 1.0), exact)?;
        Some((u, 0.0))
    }
}

impl Projection for VonMises {
    /// The member that has the predictive's mean vector.
    fn project(&self, frame: &Frame, nodes: &Nodes) -> Option<Point> {
        let lacks: Vec<f64> = bessel_gaps_at(&nodes.u).map(|(_, lack)| lack).collect();
        let [sine, mean_versine] = weighted_sums(
            &lacks,
            &nodes.v,
            &nodes.weights,
            inlined!(|lack, v| {
                let angle = angle(v);
                let sine = sin_acute(angle.abs().min(PI - angle.abs())).copysign(angle);
                [(1.0 - lack) * sine, lack + (1.0 - lack) * versine(angle)]
            }),
        );
        let (turn, lack) = polar(sine, mean_versine);
        Some(self.point(frame, [frame.origin + turn, concentration(lack)?.ln()]))
    }

    fn is_separable(&self) -> bool {
        true
    }
}

/// The means of sin d and of 1 − cos d, for the distances d from the origin.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Summary {
    n: f64,
    origin: f64,
    sine: f64,
    versine: f64,
}

impl Sufficient for VonMises {
    type Summary = Summary;

    fn summarize(block: &Block, summaries: &mut [Summary]) {
        let (counts, origins) = (block.counts(), block.firsts(&block.x));
        let halves = repeat_over(origins.iter().copied(), &block.bounds)
            .into_iter()
            .zip(&*block.x)
            .map(|(origin, x)| (0.5 * (x - origin)).sin_cos());
        let (sines, versines): (Vec<f64>, Vec<f64>) =
            halves.map(|(sin, cos)| (2.0 * sin * cos, 2.0 * sin * sin)).unzip();
        let (sines, versines) = (block.totals(&sines), block.totals(&versines));
        for (i, summary) in summaries.iter_mut().enumerate() {
            let [sine, versine] =
                [sines[i], versines[i]].map(|sum| sum / counts[i].max(f64::MIN_POSITIVE));
            *summary = Summary { n: counts[i], origin: origins[i], sine, versine };
        }
    }

    /// The mean vector of `b` is first turned to the origin of `a`.
    fn merge(a: Summary, b: Summary) -> Summary {
        if a.n == 0.0 || b.n == 0.0 {
            return if a.n == 0.0 { b } else { a };
        }
        let (turn, added) = (b.origin - a.origin, b.n / (a.n + b.n));
        let sine = b.sine * turn.cos() + (1.0 - b.versine) * turn.sin();
        let versine =
            2.0 * (0.5 * turn).sin().powi(2) + b.versine * turn.cos() + b.sine * turn.sin();
        let (sine, versine) =
            (a.sine + added * (sine - a.sine), a.versine + added * (versine - a.versine));
        Summary { n: a.n + b.n, origin: a.origin, sine, versine }
    }

    fn reweigh(summary: Summary, factor: f64) -> Summary {
        Summary { n: summary.n * factor, ..summary }
    }

    fn sample(&self, Summary { n, origin, sine, versine }: Summary, _: Frame) -> Sample {
        let (turn, lack) = polar(sine, versine);
        let lack = if lack < NO_SPREAD * (1.0 + origin * origin) { 0.0 } else { lack };
        sample(n, origin + turn, lack)
    }

    fn add_summary_likelihood(
        [n, lack]: [f64; 2],
        _: &Frame,
        u: &[f64],
        v: &[f64],
        out: &mut [f64],
    ) {
        out.iter_mut().zip(bessel_gaps_at(u)).for_each(|(out, (gap, _))| *out -= n * gap);
        add_each(
            u,
            v,
            out,
            inlined!(move |u, v| -n * exp(-2.0 * u) * (lack + (1.0 - lack) * versine(angle(v)))),
        );
    }
}

/// The statistics are n and 1 − R, for the length R of the mean vector.
fn sample(n: f64, direction: f64, lack: f64) -> Sample {
    let frame = VonMises.frame(direction, 1.0);
    Sample::summarized(frame, n, 0.5 * (2.0 * lack).ln(), [n, lack])
}

/// The members with direction 0. The statistic is 1 − cos x, and θ is κ.
struct KnownDirection;

/// The variance of cos x, which is 1 − A/κ − A² for the mean length A.
fn cosine_variance(kappa: f64, lack: f64) -> f64 {
    match kappa {
        _ if kappa < 1e-8 => 0.5,
        // The difference cancels here, so its asymptotic series takes over.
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
