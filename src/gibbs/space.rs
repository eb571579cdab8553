//! Free coordinates for a family's parameters.

use crate::inference::Domain;
use crate::inference::sampling::normalize;
use crate::numeric::matrix::cholesky;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Part {
    Scalar(Domain),
    /// So many probabilities, as the logs of their ratios to the last.
    Simplex(usize),
    /// A covariance matrix with so many rows, as its Cholesky factor with the diagonal in logs.
    Covariance(usize),
}

impl Part {
    /// The numbers of free coordinates and of parameters.
    fn sizes(self) -> (usize, usize) {
        match self {
            Self::Scalar(_) => (1, 1),
            Self::Simplex(count) => (count - 1, count),
            Self::Covariance(rows) => (rows * (rows + 1) / 2, rows * rows),
        }
    }

    /// Cuts down the sd of a Gaussian on a free coordinate. A wider one would go round the circle,
    /// or put the mean of an exponential far out in the tail.
    pub fn cap(self, sd: f64) -> f64 {
        match self {
            Self::Scalar(Domain::Real) | Self::Covariance(_) => sd,
            Self::Scalar(Domain::Angle) => sd.min(1.2),
            _ => sd.min(5.0),
        }
    }

    fn constrain(self, free: &[f64], params: &mut Vec<f64>) {
        match self {
            Self::Scalar(domain) => params.push(domain.constrain(free[0])),
            Self::Simplex(_) => {
                let start = params.len();
                params.extend(free.iter().chain(&[0.0]));
                normalize(&mut params[start..]);
            }
            Self::Covariance(rows) => {
                let factor = |i: usize, j: usize| {
                    let entry = free[i * (i + 1) / 2 + j];
                    if i == j { entry.exp() } else { entry }
                };
                let entry = |i: usize, j: usize| {
                    (0..=i.min(j)).map(|k| factor(i, k) * factor(j, k)).sum::<f64>()
                };
                params.extend((0..rows * rows).map(|at| entry(at / rows, at % rows)));
            }
        }
    }

    fn free(self, params: &[f64], free: &mut Vec<f64>) {
        match self {
            Self::Scalar(domain) => free.push(domain.free(params[0])),
            Self::Simplex(count) => {
                free.extend(params[..count - 1].iter().map(|p| (p / params[count - 1]).ln()))
            }
            Self::Covariance(rows) => {
                let factor = cholesky(params, rows);
                for (i, j) in (0..rows).flat_map(|i| (0..=i).map(move |j| (i, j))) {
                    let entry = factor.as_ref().map_or(f64::NAN, |factor| factor[(i, j)]);
                    free.push(if i == j { entry.ln() } else { entry });
                }
            }
        }
    }
}

#[derive(Clone, Debug)]
pub struct Space(pub Vec<Part>);

impl Space {
    /// The numbers of free coordinates and of parameters.
    pub fn sizes(&self) -> (usize, usize) {
        self.0
            .iter()
            .map(|part| part.sizes())
            .fold((0, 0), |all, one| (all.0 + one.0, all.1 + one.1))
    }

    /// The part to which each free coordinate belongs.
    pub fn coordinates(&self) -> impl Iterator<Item = Part> {
        self.0.iter().flat_map(|&part| std::iter::repeat_n(part, part.sizes().0))
    }

    /// Maps rows of free coordinates to rows of parameters.
    pub fn constrain(&self, points: &[f64]) -> Vec<f64> {
        self.map(points, |part| part.sizes().0, Part::constrain)
    }

    pub fn free(&self, params: &[f64]) -> Vec<f64> {
        self.map(params, |part| part.sizes().1, Part::free)
    }

    fn map(
        &self,
        mut rest: &[f64],
        width: impl Fn(Part) -> usize,
        write: impl Fn(Part, &[f64], &mut Vec<f64>),
    ) -> Vec<f64> {
        let mut out = Vec::with_capacity(rest.len());
        for &part in self.0.iter().cycle() {
            match rest.split_off(..width(part)) {
                Some(values) if !values.is_empty() => write(part, values, &mut out),
                _ => break,
            }
        }
        out
    }
}
