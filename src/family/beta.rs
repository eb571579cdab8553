//! The Beta, which is the Dirichlet with two components. Its latent scale is the logit, with
//! `v` the logit of the mean and a + b = e^(−2u).

use super::gamma::Summary;
use super::shares::{ShareForm, Shares, match_shares};
use super::*;
use crate::distribution::{self, Distribution, Link, LogitBeta, Range};
use crate::inference::{Domain, Nodes, Precision};
use crate::numeric::elementary::{exp, exp_gap, ln, ln_1p, logistic, softplus};
use crate::numeric::special::{digamma_gap, ln_gamma_peak, log_share_ratios};
use crate::numeric::surface::Surface;
use crate::numeric::vector::{add_each, inlined, widened};
use crate::project::NaturalForm;

/// The range of the tables. Above it, some shape is far below 1.
const LOG_DISPERSIONS: [f64; 2] = [-22.0, 4.0];

/// Beyond this mean logit, where the tables end too, data lie next to an edge.
const NEAR_EDGE: f64 = 12.0;

/// For each whole n from 3 to 34, the estimate under the default prior, over the data's log
/// dispersion and the size of their mean logit.
static ESTIMATES: [Surface<26, 12, 2>; 32] = [const { Surface::empty() }; 32];

pub struct Beta;

impl ScalarFamily for Beta {
    type Latent = LogitBeta;

    fn support(&self) -> Range {
        Range { high: 1f64.next_down(), ..Range::ABOVE_ZERO }
    }

    fn size(&self) -> Option<Size> {
        None
    }

    fn member(&self, params: &[f64], _size: f64) -> Box<dyn Distribution> {
        Box::new(distribution::beta(params[0], params[1]))
    }

    fn latent(&self, frame: &Frame, u: f64, v: f64, _size: f64) -> LogitBeta {
        let [a, b] = self.free(frame, u, v).map(f64::exp);
        LogitBeta::new(a, b, v)
    }

    #[inline(always)]
    fn default_prior(&self, _: &Frame, _: f64, _: f64) -> [f64; 2] {
        [0.0; 2]
    }

    fn peaks(&self) -> Peaks<'_> {
        Peaks::Smooth
    }
}

impl Coordinates for Beta {
    #[inline(always)]
    fn domains(&self) -> &'static [Domain] {
        &[Domain::Positive; 2]
    }

    fn spread_parameters(&self) -> &'static [usize] {
        &[0, 1]
    }

    fn frame(&self, typical: f64, _spread: f64) -> Frame {
        logit_frame(Domain::UNIT.free(typical))
    }

    #[inline(always)]
    fn free(&self, frame: &Frame, u: f64, v: f64) -> [f64; 2] {
        let logit = frame.origin + v;
        let larger = -2.0 * u - ln_1p(exp(-logit.abs()));
        [larger + logit.min(0.0), larger - logit.max(0.0)]
    }

    fn point(&self, frame: &Frame, [a, b]: [f64; 2]) -> Point {
        (-0.5 * (a.max(b) + ln_1p(exp(-(a - b).abs()))), a - b - frame.origin)
    }

    fn width(&self, frame: &Frame, u: f64, v: f64) -> f64 {
        (2.0 * u.exp() * (0.5 * (frame.origin + v)).cosh()).min(1.0f64.max(2.0 * u.exp()))
    }
}

fn logit_frame(log_odds: f64) -> Frame {
    Frame { link: Link::Logit { odds: log_odds.exp() }, origin: log_odds, ..Frame::default() }
}

impl Tails for Beta {
    fn is_enough(&self, count: f64) -> bool {
        count >= 3.0
    }

    /// Away from the edges, the terms are 1/a and 1/b.
    #[inline(always)]
    fn growth(&self, du: f64, dv: f64) -> f64 {
        2.0 * du + (dv * dv + 1.0).sqrt() - 1.0
    }

    /// The terms are 1/(a + b) and the two mean logarithms. Next to an edge, one of those is tiny.
    #[inline(always)]
    fn tilt(&self, frame: &Frame, window: Window, (u, v): Point, at: Point) -> f64 {
        let (du, dv) = window.seen_shift((u, v), at);
        if frame.origin.abs() <= NEAR_EDGE {
            return self.growth(du, dv);
        }
        let logit = frame.origin + v;
        let up = log_mean_log(u + du, logit + dv) - log_mean_log(u, logit);
        let down = log_mean_log(u + du, -logit - dv) - log_mean_log(u, -logit);
        smooth_max(2.0 * du, smooth_max(up, down))
    }

    /// Next to an edge, the other edge's mean logarithm may come from members with two small
    /// shapes.
    fn far_terms(&self, sample: &Sample) -> Option<Point> {
        let distance = (sample.frame.origin + sample.start.1).abs();
        // There the terms are e^distance times as large, and the likelihood about distance^−n.
        let matters = sample.count * distance.ln() < 2.0 * distance + Precision::FINE.depth;
        (sample.frame.origin.abs() > NEAR_EDGE && distance > 1.0 && matters)
            .then(|| self.point(&sample.frame, [-distance.ln(); 2]))
    }
}

/// About ln(−E ln(1 − x)), since ψ(a + b) − ψ(b) is about ln(1 + a/b) + a/(b·(a + b)).
#[inline(always)]
fn log_mean_log(u: f64, logit: f64) -> f64 {
    // The logarithm of softplus(logit) is within a unit of this.
    let plain = ln(1.0 + softplus(logit)) - softplus(-logit);
    smooth_max(plain, logit + 2.0 * u)
}

#[inline(always)]
fn smooth_max(a: f64, b: f64) -> f64 {
    0.5 * (a + b + ((a - b) * (a - b) + 1.0).sqrt())
}

impl Shortcuts for Beta {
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
        let [n, gap] = data.statistics.filter(|_| method != Method::Map)?;
        if method == Method::Mle {
            return maximum_likelihood(&data.frame, gap);
        }
        let surface = ESTIMATES.get(n as usize - 3).filter(|_| n == n.floor())?;
        let exact = |x: f64, log_odds: f64| {
            let sample = sample(n, log_odds, exp(x + LOG_DISPERSIONS[0] - edge(log_odds)));
            let (u, v) = integrate(&sample)?;
            Some([u - sample.start.0, v])
        };
        let log_odds = data.frame.origin;
        let x = log_dispersion(log_odds, gap) - LOG_DISPERSIONS[0];
        let [u, v] = widened!(surface.at(x, log_odds.abs(), exact))?;
        Some((u + data.start.0, v * log_odds.signum()))
    }
}

/// ln(gap/(g·h)) for the geometric means g and h, since a mean near an edge shrinks the gap
/// without tightening the logits.
fn log_dispersion(log_odds: f64, gap: f64) -> f64 {
    gap.ln() + edge(log_odds)
}

fn edge(log_odds: f64) -> f64 {
    softplus(log_odds) + softplus(-log_odds)
}

fn maximum_likelihood(frame: &Frame, gap: f64) -> Option<Point> {
    let logs = vec![-softplus(-frame.origin), -softplus(frame.origin)];
    let shapes = match_shares(&Shares { logs, gap })?;
    Some(Beta.point(frame, [shapes[0].ln(), shapes[1].ln()]))
}

impl Projection for Beta {
    /// The shapes that have the predictive's mean logarithms of x and 1 − x.
    fn project(&self, frame: &Frame, nodes: &Nodes) -> Option<Point> {
        let (g, h) = (logistic(frame.origin), logistic(-frame.origin));
        let [first, second, mean] = nodes.average(inlined!(move |u, v| {
            let (total, (log_p, log_q)) = (exp(-2.0 * u), log_share_ratios(g, h, v));
            let whole = digamma_gap(total);
            let (a_gap, b_gap) = (
                digamma_gap(total * g * exp(log_p)) - whole,
                digamma_gap(total * h * exp(log_q)) - whole,
            );
            [
                log_p - a_gap,
                log_q - b_gap,
                -g * (exp_gap(log_p) + a_gap) - h * (exp_gap(log_q) + b_gap),
            ]
        }));
        let origin = [-softplus(-frame.origin), -softplus(frame.origin)];
        let shapes = match_shares(&Shares::moved(&origin, &[first, second], mean))?;
        Some(self.point(frame, [shapes[0].ln(), shapes[1].ln()]))
    }
}

impl Sufficient for Beta {
    /// A Gamma's of x, and of 1 − x.
    type Summary = [Summary; 2];

    fn summarize(block: &Block, summaries: &mut [Self::Summary]) {
        let complements: Vec<f64> = block.x.iter().map(|x| 1.0 - x).collect();
        Summary::write(block, &block.x, summaries.iter_mut().map(|[own, _]| own));
        Summary::write(block, &complements, summaries.iter_mut().map(|[_, own]| own));
    }

    fn merge(a: Self::Summary, b: Self::Summary) -> Self::Summary {
        [0, 1].map(|side| a[side].merge(b[side]))
    }

    fn reweigh(summary: Self::Summary, factor: f64) -> Self::Summary {
        summary.map(|side| side.reweigh(factor))
    }

    fn sample(&self, summary: Self::Summary, _: Frame) -> Sample {
        let shares = Shares::from_summary(&summary);
        let mut sample = sample(summary[0].n, shares.logs[0] - shares.logs[1], shares.gap);
        if log_dispersion(sample.frame.origin, shares.gap) > LOG_DISPERSIONS[1] {
            sample.start = maximum_likelihood(&sample.frame, shares.gap).unwrap_or(sample.start);
        }
        sample
    }

    fn add_summary_likelihood(
        [n, gap]: [f64; 2],
        frame: &Frame,
        u: &[f64],
        v: &[f64],
        out: &mut [f64],
    ) {
        let (g, h) = (logistic(frame.origin), logistic(-frame.origin));
        add_each(
            u,
            v,
            out,
            inlined!(move |u, v| {
                let (total, (log_p, log_q)) = (exp(-2.0 * u), log_share_ratios(g, h, v));
                let (a, b) = (total * g * exp(log_p), total * h * exp(log_q));
                let peaks = ln_gamma_peak(a) + ln_gamma_peak(b) - ln_gamma_peak(total);
                n * (peaks - total * gap - a * exp_gap(-log_p) - b * exp_gap(-log_q))
            }),
        );
    }
}

/// The geometric means of x and 1 − x sum to e^−gap, and `log_odds` is their log ratio.
/// The start is the maximum likelihood estimate of large shapes.
fn sample(n: f64, log_odds: f64, gap: f64) -> Sample {
    Sample::summarized(logit_frame(log_odds), n, 0.5 * (2.0 * gap).ln(), [n, gap])
}

impl NaturalForm for Beta {
    delegate::delegate! {
        to ShareForm(2) {
            fn dimension(&self) -> usize;
            fn cumulants(&self, theta: &[f64], mean: &mut [f64], covariance: &mut [f64]) -> f64;
            fn start(&self, moments: &[f64]) -> Option<Vec<f64>>;
        }
    }
}
