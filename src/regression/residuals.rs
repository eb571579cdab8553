//! How far rows lie from their fitted means under a log link, which tells their dispersion.

use super::Likelihood;
use crate::inference::sampling::Gaussian;
use crate::linear::{BLOCK, predict};
use crate::runtime::{Result, Status};

/// A score of so many standard errors promises about one nat, a quarter of what refutes a Poisson.
const UNREMARKABLE: f64 = 1.4;

/// Counts and their means are at the rows' own exposures.
#[derive(Default)]
pub struct Residuals {
    pub y: Vec<f64>,
    pub means: Vec<f64>,
    /// Frequencies.
    pub weights: Vec<f64>,
    /// Of all of a row's copies together. They sum to the effective number of coefficients.
    pub leverages: Vec<f64>,
}

impl Residuals {
    /// At a mode with Fisher's information. `exposures` is empty unless the design holds rates.
    pub fn new(likelihood: Likelihood, exposures: &[f64], mode: &Gaussian) -> Result<Self> {
        let Likelihood { job, response, design, .. } = likelihood;
        let loss = response.facts().loss.ok_or(Status::NoConvergence)?;
        let parts = job.map(design.tasks(design.size.pow(2) + 100), |blocks| {
            let (mut own, most) = (Self::default(), design.rows().min(BLOCK));
            let mut space = vec![0.0; (design.size + 5) * most];
            for block in blocks {
                let (x, span) = (&design.blocks[block], design.span(block));
                let (standard, rest) = space.split_at_mut(design.size * span.len());
                let mut columns = rest.chunks_mut(span.len());
                let [f, sd, losses, slopes, curvatures] =
                    [(); 5].map(|()| columns.next().unwrap_or_default());
                predict(x, mode, standard, f, sd);
                design.add_offsets(block, f);
                losses.copy_from_slice(f);
                response.means(f);
                loss.curvatures(f, losses, slopes, curvatures);
                for (place, i) in span.enumerate() {
                    let (exposure, weight) = (*exposures.get(i).unwrap_or(&1.0), design.weights[i]);
                    own.y.push(crate::linear::count_at(design.y[i], exposure));
                    own.means.push(f[place] * exposure);
                    own.weights.push(weight / exposure);
                    own.leverages.push(weight * curvatures[place] * sd[place].powi(2));
                }
            }
            Ok(own)
        })?;
        Ok(parts.into_iter().sum())
    }

    /// Whether neither score test for overdispersion, in proportion to the mean or to its square,
    /// comes near to doubting a Poisson (Dean and Lawless, 1989). It saves most fits the search.
    pub fn are_plainly_poisson(&self) -> bool {
        let (mut scores, mut variances) = ([0.0; 2], [0.0; 2]);
        for (i, &mean) in self.means.iter().enumerate() {
            let (y, weight) = (self.y[i], self.weights[i]);
            let excess = weight * ((y - mean).powi(2) - y) / mean + self.leverages[i];
            for (k, factor) in [1.0, mean].into_iter().enumerate() {
                scores[k] += factor * excess;
                variances[k] += 2.0 * weight * factor * factor;
            }
        }
        (0..2).all(|k| scores[k] < UNREMARKABLE * variances[k].sqrt())
    }

    /// The power of a Poisson likelihood at which its posterior is as wide, on average over the
    /// coefficients, as the sandwich covariance (White, 1982). That is the inverse of the mean
    /// squared Pearson residual, weighted by leverage. A leverage h takes the share h of a square.
    pub fn row_weight(&self) -> f64 {
        let (mut seen, mut expected) = (0.0, 0.0);
        for i in (0..self.y.len()).filter(|&i| self.means[i] > 0.0) {
            let leverage = self.leverages[i];
            seen += leverage * (self.y[i] - self.means[i]).powi(2) / self.means[i];
            expected += leverage * (1.0 - leverage / self.weights[i].max(1.0));
        }
        if seen > expected && expected > 0.0 { expected / seen } else { 1.0 }
    }
}

impl std::iter::Sum for Residuals {
    /// All rows, part after part.
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        let join = |mut all: Self, part: Self| {
            all.y.extend(part.y);
            all.means.extend(part.means);
            all.weights.extend(part.weights);
            all.leverages.extend(part.leverages);
            all
        };
        parts.reduce(join).unwrap_or_default()
    }
}
