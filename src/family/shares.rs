//! The mean logarithms of shares and their natural form, for the Beta and the Dirichlet.

use super::gamma::Summary;
use crate::numeric::elementary::{exp, exp_gap, exp_m1, ln_1p, ln_ratio, log_sum_exp};
use crate::numeric::special::{digamma_gap, ln_gamma_peak, trigamma_gap};
use crate::project::{NaturalForm, match_moments};

/// Above this, every shape's equation has a closed form that is good to its inverse.
const LARGE_SHAPE: f64 = 1e6;

/// The mean logarithms of shares, as `logs` less `gap`, where the e^`logs` sum to one. For tight
/// data, the gap is far below the logarithms' rounding.
pub struct Shares {
    pub logs: Vec<f64>,
    pub gap: f64,
}

impl Shares {
    pub fn from_summary(summaries: &[Summary]) -> Self {
        let parts: Vec<(f64, f64)> = summaries.iter().map(|own| (own.mean(), own.gap)).collect();
        let total: f64 = parts.iter().map(|(mean, _)| mean).sum();
        let means: Vec<f64> = parts.iter().map(|&(mean, _)| mean).collect();
        // A share near 1 is known by the others, whose digits it has lost.
        let log_share = |(index, &mean): (usize, &f64)| match mean > 0.5 * total {
            true => -ln_1p(others(&means, index) / mean),
            false => ln_ratio(mean, total),
        };
        let origin: Vec<f64> = means.iter().enumerate().map(log_share).collect();
        let moves: Vec<f64> = parts.iter().map(|(_, gap)| -gap).collect();
        Self::moved(
            &origin,
            &moves,
            -parts.iter().map(|(mean, gap)| mean / total * gap).sum::<f64>(),
        )
    }

    /// The logarithms `origin + moves`, where the e^`origin` sum to one and, as weights, give the
    /// moves the mean `mean`.
    pub fn moved(origin: &[f64], moves: &[f64], mean: f64) -> Self {
        let spread: f64 =
            origin.iter().zip(moves).map(|(log, change)| exp(*log) * exp_gap(change - mean)).sum();
        let log_sum = match spread < 1.0 {
            true => mean + ln_1p(spread),
            false => log_sum_exp(origin.iter().zip(moves).map(|(log, change)| log + change)),
        };
        Self {
            logs: origin.iter().zip(moves).map(|(log, change)| log + (change - log_sum)).collect(),
            gap: -log_sum,
        }
    }
}

/// The shapes whose mean logarithms these are: equation 1.
pub fn match_shares(shares: &Shares) -> Option<Vec<f64>> {
    let total = 0.5 * (shares.logs.len() - 1) as f64 / shares.gap;
    let large: Vec<f64> = shares.logs.iter().map(|log| total * log.exp()).collect();
    if large.iter().all(|&shape| shape > LARGE_SHAPE) {
        return Some(large);
    }
    let moments: Vec<f64> = shares.logs.iter().map(|log| log - shares.gap).collect();
    Some(
        match_moments(&ShareForm(moments.len()), &moments)
            .ok()?
            .iter()
            .map(|theta| -theta)
            .collect(),
    )
}

/// Writes the covariance of the shares' logarithms.
pub fn share_covariance(shapes: &[f64], out: &mut [f64]) {
    let total: f64 = shapes.iter().sum();
    let whole = trigamma_gap(total);
    out.fill(-whole - 1.0 / total);
    for (i, &shape) in shapes.iter().enumerate() {
        out[i * shapes.len() + i] = trigamma_gap(shape) - whole + others(shapes, i) / total / shape;
    }
}

/// The sum of all shapes but one, which the total less that one would round away.
fn others(shapes: &[f64], index: usize) -> f64 {
    shapes[..index].iter().chain(&shapes[index + 1..]).sum()
}

/// The statistics are the shares' logarithms, θ is minus the shapes, and ψ is 1/Πx.
pub struct ShareForm(pub usize);

impl NaturalForm for ShareForm {
    fn dimension(&self) -> usize {
        self.0
    }

    fn cumulants(&self, theta: &[f64], mean: &mut [f64], covariance: &mut [f64]) -> f64 {
        if !theta.iter().all(|&theta| theta < 0.0) {
            return f64::NAN;
        }
        let shapes: Vec<f64> = theta.iter().map(|theta| -theta).collect();
        let total: f64 = shapes.iter().sum();
        let (mut log_partition, whole) = (ln_gamma_peak(total), digamma_gap(total));
        for (i, (mean, &shape)) in mean.iter_mut().zip(&shapes).enumerate() {
            let log_share = -ln_1p(others(&shapes, i) / shape);
            *mean = log_share - (digamma_gap(shape) - whole);
            log_partition += shape * log_share - ln_gamma_peak(shape);
        }
        share_covariance(&shapes, covariance);
        log_partition
    }

    /// With ψ(a) taken as ln(a − ½).
    fn start(&self, moments: &[f64]) -> Option<Vec<f64>> {
        let largest = (0..moments.len()).max_by(|&a, &b| moments[a].total_cmp(&moments[b]))?;
        let shares: Vec<f64> = moments.iter().map(|&log| exp(log)).collect();
        let lack = -exp_m1(moments[largest]) - others(&shares, largest);
        (lack > 0.0).then(|| {
            shares
                .iter()
                .map(|share| -0.5 - 0.5 * (shares.len() - 1) as f64 * share / lack)
                .collect()
        })
    }
}
