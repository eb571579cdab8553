//! The Normal under a learned prior. Given the sd, the mean's posterior is normal, so one line over
//! the sd does it.

use crate::family::{Joint, Point, Sample, Shortcut};
use crate::inference::{Line, Nodes, Precision};
use crate::numeric::fused;
use crate::numeric::vector::{add_each, inlined, weighted_sums, widened};

/// A learned prior in a frame's coordinates, as the law of `u` and that of `v` given `u`.
#[derive(Clone, Copy)]
struct Conditional {
    n: f64,
    centre: Point,
    inverse_sd: f64,
    slope: f64,
    between: f64,
}

impl Conditional {
    /// The standard score of `u`, the prior mean of `v` there, σ², and the variance of the data's
    /// mean.
    #[inline(always)]
    fn at(self, u: f64) -> (f64, f64, f64, f64) {
        let (score, variance) = ((u - self.centre.0) * self.inverse_sd, fused::exp(2.0 * u));
        (
            score,
            self.centre.1 + self.slope * score,
            variance,
            self.between + variance * self.n.recip(),
        )
    }
}

/// The posterior of `u`, down to about this `depth`. `centre` is the point at the prior's mean.
#[inline(always)]
fn marginal(
    sample: &Sample,
    prior: &Joint,
    centre: Point,
    depth: f64,
) -> Option<(Conditional, Line)> {
    // A group without rows is the limit of one whose rows weigh next to nothing.
    let [n, sd] = sample.statistics.or((sample.rows() == 0).then_some([1e-30, 0.0]))?;
    let (inverse_sd, spread, correlation) =
        (prior.inverse_sd[1], 1.0 / (prior.inverse_sd[0] * sample.frame.unit), prior.correlation);
    let between = spread * spread * (1.0 - correlation * correlation);
    let conditional = Conditional { n, centre, inverse_sd, slope: correlation * spread, between };
    let mut density = |u: &[f64], out: &mut [f64]| {
        add_each(
            u,
            u,
            out,
            inlined!(move |u, _| {
                let (score, mean, variance, total) = conditional.at(u);
                (1.0 - n) * u
                    - 0.5
                        * (n * sd * sd / variance
                            + mean * mean / total
                            + fused::ln(total)
                            + score * score)
            }),
        )
    };
    // Weighing by σ² moves the mass up by twice the variance of u, so the line is deeper by that.
    let (known, own) =
        ((2.0 * n - 2.0).max(0.0), if sd > 0.0 { sd.ln() + 0.7 / n } else { centre.0 });
    let variance = 1.0 / (known + inverse_sd * inverse_sd);
    let start = (known * own + inverse_sd * inverse_sd * centre.0) * variance + variance;
    let precision =
        Precision { depth: depth + 12.0 * variance.sqrt() + 2.0 * variance, ..Precision::FAST };
    // The guess at the sd leaves the skew out, so the line starts a tenth wider.
    Some((conditional, Line::trace(&mut density, start, 1.1 * variance.sqrt(), precision)?))
}

/// At each sd, the next value is normal, with the variance of the mean added to its own.
pub fn predictive(sample: &Sample, prior: &Joint, centre: Point) -> Option<Nodes> {
    let (conditional @ Conditional { n, between, .. }, line) =
        marginal(sample, prior, centre, 18.0)?;
    let (mut u, mut v) = (line.nodes.clone(), line.nodes);
    widened!(for (u, v) in u.iter_mut().zip(&mut v) {
        let (_, mean, variance, total) = conditional.at(*u);
        let shrinkage = variance / (n * total);
        (*u, *v) = (0.5 * fused::ln(variance + shrinkage * between), shrinkage * mean);
    });
    Some(Nodes::new(u, v, line.masses))
}

pub fn under_joint(sample: &Sample, prior: &Joint, centre: Point) -> Option<Shortcut> {
    let (conditional @ Conditional { n, between, .. }, line) =
        marginal(sample, prior, centre, Precision::FAST.depth)?;
    let spread = 1.0 / (prior.inverse_sd[0] * sample.frame.unit);
    let [a, b, aa, ab, bb, variance] = weighted_sums(
        &line.nodes,
        &line.nodes,
        &line.masses,
        inlined!(move |u, _| {
            let (score, mean, variance, total) = conditional.at(u);
            let shrinkage = variance / (n * total);
            [
                shrinkage * mean,
                score,
                shrinkage * (shrinkage * mean * mean + between),
                shrinkage * mean * score,
                score * score,
                variance,
            ]
        }),
    )
    .map(|sum| sum / line.total());
    let (own, across) = (aa - a * a, (ab - a * b) / spread);
    let moments = [(a - centre.1) / spread, b, own / (spread * spread), across, across, bb - b * b];
    Some(Shortcut { estimate: (0.5 * (variance + own).ln(), a), moments })
}
