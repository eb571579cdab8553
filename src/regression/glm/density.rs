//! The exact log posterior of a generalised linear model.

use super::transport::Transport;
use crate::inference::rounds::GaussianPrior;
use crate::inference::sampling::Density;
use crate::regression::Likelihood;
use crate::regression::shrinkage::Hierarchical;
use crate::runtime::Result;

/// Its states are the coefficients, or under a learned prior those of the transport.
pub struct LogPosterior<'a> {
    pub likelihood: Likelihood<'a>,
    pub prior: GaussianPrior,
    pub learned: Option<(Hierarchical, Transport)>,
}

impl LogPosterior<'_> {
    /// The coefficients at rows of states, and their log prior with the log Jacobian.
    pub fn points(&self, states: &[f64]) -> (Vec<f64>, Vec<f64>) {
        let size = self.likelihood.size();
        let Some((hierarchical, transport)) = &self.learned else {
            let priors = states.chunks(size).map(|point| self.prior.log_density(point));
            return (states.to_vec(), priors.collect());
        };
        let mut points = vec![0.0; states.len() / (size + 1) * size];
        let mut priors = transport.place(states, &mut points);
        let rows = points.chunks(size).zip(states.chunks(size + 1));
        for (prior, (point, state)) in priors.iter_mut().zip(rows) {
            *prior += hierarchical.combine(point, state[size], &mut []).0;
        }
        (points, priors)
    }

    pub fn log_densities(&self, states: &[f64]) -> Result<Vec<f64>> {
        let (Likelihood { job, response, design, .. }, (points, priors)) =
            (self.likelihood, self.points(states));
        let losses = match response.facts().loss {
            Some(loss) => design.totals(job, &points, &design.weights, |y, f| loss.values(y, f))?,
            None => job.map(points.chunks(self.likelihood.size()), |point| {
                self.likelihood.evaluate(point, &mut [], &mut [])
            })?,
        };
        Ok(priors.iter().zip(losses).map(|(prior, loss)| prior - loss).collect())
    }
}

impl Density for LogPosterior<'_> {
    fn size(&self) -> usize {
        self.likelihood.size() + usize::from(self.learned.is_some())
    }

    fn log_density(&self, state: &[f64], gradient: &mut [f64]) -> Result<f64> {
        let Some((hierarchical, transport)) = &self.learned else {
            let loss = self.likelihood.evaluate(state, gradient, &mut [])?;
            return Ok(self.prior.combine(state, 1.0, gradient) - loss);
        };
        let size = self.likelihood.size();
        let (mut point, mut slopes) = (vec![0.0; size], vec![0.0; size]);
        let volume = transport.place(state, &mut point)[0];
        let loss = self.likelihood.evaluate(&point, &mut slopes, &mut [])?;
        let (prior, by_scale) = hierarchical.combine(&point, state[size], &mut slopes);
        transport.pull_back(state, &slopes, gradient);
        gradient[size] += by_scale;
        Ok(prior + volume - loss)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::linear::{Data, Design};
    use crate::regression::response::{Binary, Response};
    use crate::regression::shrinkage::Hyperprior;
    use crate::runtime::Job;

    #[test]
    fn the_gradient_through_the_transport_matches_differences() {
        let (job, x, y) = (&Job::default(), [-1.0, -0.5, 0.2, 0.9, 1.5], [0.0, 1.0, 0.0, 1.0, 1.0]);
        let design =
            &Design::new(job, Data { x: &x, columns: 1, y: &y, ..Data::default() }, true).unwrap();
        let likelihood = Likelihood { job, response: &Binary, design, targets: &design.y };
        let hyperprior = Hyperprior::new(1, Binary.facts().noise);
        let default = Hierarchical { hyperprior, is_slope: vec![false, true], mean: vec![0.0; 2] };
        let gaussian = likelihood.laplace(&default.at(0.0), &[0.0; 2], 1e-6).unwrap();
        for stretches in [false, true] {
            let mut transport = Transport::new(&default, &gaussian, 0.0, 10.0).unwrap();
            transport.stretches = stretches;
            let learned = Some((default.clone(), transport));
            let density = LogPosterior { likelihood, prior: default.at(0.0), learned };
            let (state, mut gradient) = ([0.3, -0.8, 0.6], [0.0; 3]);
            density.log_density(&state, &mut gradient).unwrap();
            for (j, slope) in gradient.into_iter().enumerate() {
                let mut beside = [state; 2];
                (beside[0][j], beside[1][j]) = (state[j] - 5e-6, state[j] + 5e-6);
                let logs = density.log_densities(beside.as_flattened()).unwrap();
                assert!(((logs[1] - logs[0]) / 1e-5 - slope).abs() < 1e-7, "{j}");
            }
        }
    }
}
