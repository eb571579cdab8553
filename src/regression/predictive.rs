//! The full posterior predictive of a regression.

use faer::{ColRef, MatRef};

use super::{Blend, Link, Scaling};
use crate::distribution::{Distribution, Mixture, Poisson, Query};
use crate::inference::Posterior;
use crate::inference::sampling::Belief;
use crate::linear::Design;
use crate::linear::loss::{Marginals, hermite};
use crate::linear::problem::predict;
use crate::runtime::{Job, Result, chunks, stream};

/// The draws that stand for a Gaussian where there are several classes.
const DRAWS: usize = 1000;
/// The most draws in the mixture of one row's counts.
const COMPONENTS: usize = 500;

/// The posterior of the coefficients.
#[derive(Clone, Debug)]
pub enum Coefficients {
    Blend(Blend),
    Belief(Belief),
}

impl Coefficients {
    /// Turns it from standardised into raw coefficients.
    pub(super) fn restore(&mut self, scaling: &Scaling) {
        let (origin, basis) = match self {
            Self::Belief(Belief::Draws(rows, _)) => return scaling.restore(rows),
            Self::Belief(Belief::Gaussian(gaussian)) => (&mut gaussian.mean, &mut gaussian.factor),
            Self::Blend(blend) => (&mut blend.origin, &mut blend.basis),
        };
        scaling.restore(origin);
        (0..basis.ncols()).for_each(|j| scaling.restore(basis.col_as_slice_mut(j)));
    }

    /// The number of coefficients.
    pub fn size(&self) -> usize {
        match self {
            Self::Blend(blend) => blend.origin.len(),
            Self::Belief(belief) => belief.size(),
        }
    }

    /// Each row's predictive means, class after class, and in a linear model its variance.
    pub fn means(&self, job: &Job, link: Link, rows: &Design) -> Result<(Vec<f64>, Vec<f64>)> {
        let drawn = match (self, link) {
            (Self::Belief(Belief::Gaussian(gaussian)), Link::Softmax(_)) => {
                let mut points = vec![0.0; DRAWS / 2 * gaussian.size()];
                gaussian.draw(&mut stream(0, 0), &mut points);
                let mirrored =
                    points.iter().zip(gaussian.mean.iter().cycle()).map(|(x, mean)| 2.0 * mean - x);
                Some(Self::Belief(Belief::Draws(
                    points.iter().copied().chain(mirrored).collect(),
                    gaussian.size(),
                )))
            }
            _ => None,
        };
        let posterior = drawn.as_ref().unwrap_or(self);
        let cost = match posterior {
            Self::Belief(Belief::Draws(points, _)) => 4 * points.len(),
            Self::Blend(blend) => 4 * blend.nodes.len(),
            Self::Belief(Belief::Gaussian(_)) => rows.size.pow(2) + 100,
        };
        let parts = job.map(rows.tasks(cost), |blocks| {
            blocks
                .map(|block| {
                    job.check(0.0).map(|()| posterior.block_means(link, &rows.blocks[block]))
                })
                .collect::<Result<Vec<_>>>()
        })?;
        let blocks = || parts.iter().flatten();
        let class = |class: usize| {
            blocks()
                .flat_map(move |(means, _)| means.chunks(means.len() / link.width()).nth(class))
                .flatten()
        };
        Ok((
            (0..link.width()).flat_map(class).copied().collect(),
            blocks().flat_map(|part| &part.1).copied().collect(),
        ))
    }

    fn block_means(&self, link: Link, x: &faer::Mat<f64>) -> (Vec<f64>, Vec<f64>) {
        let (count, size) = (x.nrows(), x.ncols());
        let (mut means, mut spare) = (vec![0.0; count * link.width()], vec![0.0; count]);
        match (self, link.loss()) {
            (Self::Blend(blend), _) => {
                let (levels, along) = (x * ColRef::from_slice(&blend.origin), x * &blend.basis);
                let moments = along.row_iter().map(|along| blend.moments(along, true));
                return moments
                    .zip(levels.iter())
                    .map(|((mean, variance), level)| (level + mean, variance))
                    .unzip();
            }
            (Self::Belief(Belief::Gaussian(gaussian)), Some(loss)) => {
                let [y, mut mean, mut sd] = [(); 3].map(|()| spare.clone());
                predict(x, gaussian, &mut vec![0.0; count * size], &mut mean, &mut sd);
                // At y = 0 the loss's slope is the mean.
                loss.smooth(Marginals { y: &y, mean: &mean, sd: &sd }, &mut means, &mut spare);
            }
            (Self::Belief(Belief::Draws(points, total)), _) => {
                let (share, mut one) = (*total as f64 / points.len() as f64, means.clone());
                let mut f = vec![0.0; 32 * link.outputs() * count];
                for points in points.chunks(32 * total) {
                    let columns = points.len() / size;
                    let out = faer::MatMut::from_column_major_slice_mut(
                        &mut f[..columns * count],
                        count,
                        columns,
                    );
                    faer::linalg::matmul::matmul(
                        out,
                        faer::Accum::Replace,
                        x,
                        MatRef::from_column_major_slice(points, size, columns),
                        1.0,
                        faer::Par::Seq,
                    );
                    for f in f[..columns * count].chunks(count * link.outputs()) {
                        link.expand(f, &mut one);
                        link.activate(&mut one, &mut spare);
                        means.iter_mut().zip(&one).for_each(|(sum, mean)| *sum += share * mean);
                    }
                }
            }
            _ => means.fill(f64::NAN),
        }
        (means, Vec::new())
    }

    /// The predictive of a number or a count at one row.
    fn at(&self, row: faer::RowRef<f64>, exposure: f64) -> Box<dyn Distribution> {
        let counts = |(weight, f): (f64, f64)| (weight, Poisson { mean: exposure * f.exp() });
        match self {
            Self::Blend(blend) => blend.marginal(
                row * ColRef::from_slice(&blend.origin),
                (row * &blend.basis).as_ref(),
                true,
            ),
            Self::Belief(Belief::Gaussian(gaussian)) => {
                let (mean, sd) =
                    (row * ColRef::from_slice(&gaussian.mean), (row * &gaussian.factor).norm_l2());
                // The rule must resolve the narrowest of the Poisson distributions.
                let sharpness = sd * (exposure * (mean + 2.0 * sd).exp()).sqrt().max(1.0);
                let even = |k: usize, count: usize| 12.0 * ((k as f64 + 0.5) / count as f64 - 0.5);
                let count = (12.0 * sharpness).clamp(24.0, 2000.0) as usize;
                let fine =
                    (0..count).map(|k| (even(k, count), (-0.5 * even(k, count).powi(2)).exp()));
                let rule: Vec<(f64, f64)> =
                    if sharpness < 0.5 { hermite(1.0).to_vec() } else { fine.collect() };
                let total: f64 = rule.iter().map(|node| node.1).sum();
                Box::new(Mixture::new(
                    rule.iter().map(|(z, weight)| counts((weight / total, mean + sd * z))),
                ))
            }
            Self::Belief(Belief::Draws(points, size)) => {
                let points =
                    points.chunks(*size).step_by((points.len() / size).div_ceil(COMPONENTS));
                let weight = 1.0 / points.len() as f64;
                Box::new(Mixture::new(
                    points.map(|point| counts((weight, row * ColRef::from_slice(point)))),
                ))
            }
        }
    }

    /// Answers the query about each row's `y`, for a model of numbers or counts. The weights are
    /// the exposures.
    pub fn score(&self, job: &Job, rows: &Design, query: Query) -> Result<Vec<f64>> {
        let answer = |i: usize| {
            let mut out = [f64::NAN];
            if rows.row(i).is_all_finite() {
                self.at(rows.row(i), rows.weights[i]).score(query, &[rows.y[i]], &mut out);
            }
            out[0]
        };
        Ok(job
            .map(chunks(0..rows.rows(), 64), |some| Ok(some.map(answer).collect::<Vec<_>>()))?
            .concat())
    }

    /// With the length of a draw, in which σ follows the coefficients of a linear model.
    pub fn posterior(&self) -> (&dyn Posterior, usize) {
        match self {
            Self::Blend(blend) => (blend, self.size() + 1),
            Self::Belief(belief) => (belief, self.size()),
        }
    }
}
