//! The Gamma under a learned prior. Given the shape, the rate has seen n·shape events, and its
//! posterior has a series. So one line over the log shape does it.

use super::shape_with_gap;
use crate::family::{Joint, Sample, Shortcut};
use crate::inference::{Line, LogRate, Precision, WIDEST};
use crate::numeric::fused::exp;
use crate::numeric::special::{digamma_gap, stirling_rest};
use crate::numeric::vector::{add_each, inlined, weighted_sums};

/// Below this gap, the difference of two modes would cancel.
const TIGHTEST: f64 = 1e-7;

pub fn under_joint(sample: &Sample, prior: &Joint) -> Option<Shortcut> {
    let ([n, gap], origin) = (sample.statistics?, sample.frame.origin);
    let Joint { mean: [likely, likely_rate], inverse_sd: [inverse_sd, root], correlation, .. } =
        *prior;
    let (log_n, precision) = (n.ln(), root * root / (1.0 - correlation * correlation));
    // The log rate less the log shape, which is −v, and the log shape's standard score.
    let given = inlined!(move |t: f64| {
        let score = (t - likely) * inverse_sd;
        let centre = likely_rate + correlation / root * score + origin - t;
        (LogRate { events: n * exp(t), log_exposure: log_n + t, centre, precision }, score)
    });
    let mut density = |t: &[f64], out: &mut [f64]| {
        add_each(
            t,
            t,
            out,
            inlined!(move |t, _| {
                let ((rate, score), shape) = (given(t), exp(t));
                n * (0.5 * t - stirling_rest(shape) - shape * gap) - 0.5 * score * score
                    + rate.log_mass(rate.expand())
            }),
        )
    };
    let (known, own) =
        if gap > 0.0 { (0.5 * (n - 1.0).max(0.0), -2.0 * sample.start.0) } else { (0.0, 0.0) };
    let variance = 1.0 / (known + inverse_sd * inverse_sd);
    let start = (known * own + inverse_sd * inverse_sd * likely) * variance - 0.5 * variance;
    // Weighing by 1/shape moves the mass down, so the line is deeper.
    let depth = 12.0 + 6.0 * variance.sqrt() + variance;
    // The guess at the sd leaves the skew out, so the line starts a tenth wider.
    let line = Line::trace(
        &mut density,
        start,
        1.1 * variance.sqrt(),
        Precision { depth, ..Precision::FAST },
    )?;
    let [a, b, aa, ab, bb, w, mean, expected_gap, error, far_error] = weighted_sums(
        &line.nodes,
        &line.nodes,
        &line.masses,
        inlined!(move |t, _| {
            let (rate, a) = given(t);
            let (own, tilted) = (rate.expand(), rate.tilted(-1.0).expand());
            let (w, mean) = (own.mean(), exp(-tilted.log_mean_rate()));
            // The series' error grows as the fourth power of the width, and is 1 at its limit.
            let (b, error) =
                ((w + t - origin - likely_rate) * root, (tilted.width / WIDEST).powi(4));
            let bb = b * b + own.variance() * root * root;
            [a, b, a * a, a * b, bb, w, mean, digamma_gap(exp(t)), error, error * mean]
        }),
    )
    .map(|sum| sum / line.total());
    let expected_gap = expected_gap + mean.ln() + w;
    if !(error + far_error / mean < 1.0 && expected_gap > TIGHTEST) {
        return None;
    }
    let moments = [a, b, aa - a * a, ab - a * b, ab - a * b, bb - b * b];
    Some(Shortcut { estimate: (-0.5 * shape_with_gap(expected_gap)?.ln(), mean.ln()), moments })
}
