use faer::linalg::triangular_solve::solve_lower_triangular_in_place;
use faer::{ColRef, Par, Side};

use super::ThetaPrior;
use crate::family::Method;
use crate::family::user::grid::Grid;
use crate::inference::sampling::Density;
use crate::inference::{Domain, ScalarPrior};
use crate::runtime::Result;

/// One group's posterior, over θ or, under priors by entry, their free values.
pub struct LogPosterior<'a> {
    pub grid: Grid,
    pub count: f64,
    pub totals: Vec<f64>,
    pub prior: Option<&'a ThetaPrior>,
    pub method: Method,
    pub has_spread: bool,
}

impl LogPosterior<'_> {
    pub fn each(&self) -> Option<&[ScalarPrior]> {
        if let Some(ThetaPrior::Each(priors)) = self.prior { Some(priors) } else { None }
    }

    pub fn domain(&self, index: usize) -> Domain {
        self.each().map_or(Domain::Real, |priors| priors[index].domain())
    }

    pub fn theta(&self, point: &[f64]) -> Vec<f64> {
        point.iter().enumerate().map(|(j, &free)| self.domain(j).constrain(free)).collect()
    }

    pub fn free(&self, theta: &[f64]) -> Vec<f64> {
        theta
            .iter()
            .enumerate()
            .map(|(j, &value)| {
                Some(self.domain(j).free(value)).filter(|free| free.is_finite()).unwrap_or(0.0)
            })
            .collect()
    }

    /// The expected curvature, which is never indefinite. Jeffreys's prior is worth about a row.
    pub fn curvature(&self, point: &[f64], out: &mut [f64]) {
        let (size, slope) = (point.len(), |j: usize| self.domain(j).log_slope(point[j]).exp());
        self.grid.cumulants(&self.theta(point), &mut vec![0.0; size], out);
        let count = self.count + f64::from(matches!(self.prior, Some(ThetaPrior::Jeffreys)));
        out.iter_mut()
            .enumerate()
            .for_each(|(at, entry)| *entry *= count * slope(at / size) * slope(at % size));
        for (j, prior) in self.each().into_iter().flatten().enumerate() {
            out[j * size + j] += prior.derivatives(prior.domain(), point[j]).1.max(0.0);
        }
    }

    /// Half the log determinant of the covariance. Its gradient is minus half the mean of each
    /// statistic's deviation times the squared Mahalanobis distance.
    fn add_jeffreys(&self, masses: &[f64], mean: &[f64], gradient: &mut [f64]) -> f64 {
        let (nodes, deviations) = self.grid.deviations(masses, mean);
        let Ok(root) = (&deviations * deviations.transpose()).llt(Side::Lower) else {
            return f64::NAN;
        };
        if !gradient.is_empty() {
            let mut whitened = deviations.clone();
            solve_lower_triangular_in_place(root.L(), whitened.as_mut(), Par::Seq);
            let pulls: Vec<f64> = whitened
                .col_iter()
                .zip(nodes)
                .map(|(column, node)| column.squared_norm_l2() / masses[node].sqrt())
                .collect();
            gradient
                .iter_mut()
                .zip((&deviations * ColRef::from_slice(&pulls)).iter())
                .for_each(|(slope, skew)| *slope -= 0.5 * skew);
        }
        (0..mean.len()).map(|j| root.L()[(j, j)].ln()).sum()
    }
}

impl Density for LogPosterior<'_> {
    fn size(&self) -> usize {
        self.totals.len()
    }

    fn log_density(&self, point: &[f64], gradient: &mut [f64]) -> Result<f64> {
        let (theta, mut mean) = (self.theta(point), vec![0.0; point.len()]);
        let Some((log_partition, masses)) = self.grid.masses(&theta) else {
            return Ok(f64::NEG_INFINITY);
        };
        self.grid.mean(&masses, &mut mean);
        let mut value = -self.count * log_partition
            - theta.iter().zip(&self.totals).map(|(theta, total)| theta * total).sum::<f64>();
        gradient
            .iter_mut()
            .enumerate()
            .for_each(|(j, slope)| *slope = self.count * mean[j] - self.totals[j]);
        if let Some(ThetaPrior::Jeffreys) = self.prior {
            value += self.add_jeffreys(&masses, &mean, gradient);
        }
        for (j, prior) in self.each().into_iter().flatten().enumerate() {
            let (domain, natural) = (prior.domain(), f64::from(self.method == Method::Map));
            value += prior.log_density(domain, point[j]) - natural * domain.log_slope(point[j]);
            if let Some(slope) = gradient.get_mut(j) {
                // The slope of the log Jacobian, by central differences.
                let bend =
                    (domain.log_slope(point[j] + 1e-5) - domain.log_slope(point[j] - 1e-5)) / 2e-5;
                *slope = *slope * domain.log_slope(point[j]).exp()
                    + prior.derivatives(domain, point[j]).0
                    - natural * bend;
            }
        }
        Ok(value)
    }
}
