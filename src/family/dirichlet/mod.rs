mod learned;

use faer::Side;
use faer::linalg::solvers::DenseSolveCore;

use super::gamma::{self, SUMMARY};
use super::sampled::{Sampler, Source, find_guide};
use super::shares::{ShareForm, Shares, match_shares, share_covariance};
use super::{Block, Layout, Learning, Method, Status, Summarizer};
use crate::distribution::{self, Distribution, Range};
use crate::inference::sampling::Density;
use crate::inference::{Domain, Draws, Explorer, JointNormal, ScalarPrior};
use crate::numeric::elementary::{exp, exp_gap, ln, ln_ratio};
use crate::numeric::matrix::view;
use crate::numeric::special::{digamma_gap, ln_gamma_peak};
use crate::project::{NaturalForm, Trust};
use crate::runtime::{Error, Job, Result};

const MAX_COMPONENTS: usize = 500;

/// A prior on the logarithms of the shapes.
pub enum ShapePrior {
    Flat,
    Each(Vec<ScalarPrior>),
    /// A normal distribution, by its mean and its precision matrix.
    Joint(Vec<f64>, Vec<f64>),
}

impl ShapePrior {
    pub fn joint(prior: &JointNormal) -> Option<Self> {
        let size = prior.mean.len();
        let inverse =
            view(prior.correlation.get(..size * size)?, size).llt(Side::Lower).ok()?.inverse();
        let entry = |at: usize| {
            Some(
                inverse[(at / size, at % size)]
                    / (prior.sd.get(at / size)? * prior.sd.get(at % size)?),
            )
        };
        Some(Self::Joint(prior.mean.clone(), (0..size * size).map(entry).collect::<Option<_>>()?))
    }
}

/// The summary is a Gamma's for each component.
pub struct Dirichlet {
    form: ShareForm,
    prior: ShapePrior,
}

/// One group's posterior over the logarithms of the shapes.
struct Belief<'a> {
    n: f64,
    shares: Shares,
    prior: &'a ShapePrior,
    method: Method,
}

impl Belief<'_> {
    /// Writes the gradient too, unless that is empty.
    fn log_likelihood(&self, point: &[f64], gradient: &mut [f64]) -> f64 {
        let total: f64 = point.iter().map(|&free| exp(free)).sum();
        let (log_total, whole) =
            (ln(total), if gradient.is_empty() { 0.0 } else { digamma_gap(total) });
        let mut value = -ln_gamma_peak(total) - total * self.shares.gap;
        for (i, (&free, log_share)) in point.iter().zip(&self.shares.logs).enumerate() {
            let (shape, shortfall) = (exp(free), log_share - (free - log_total));
            value += ln_gamma_peak(shape) - shape * exp_gap(shortfall);
            if let Some(slope) = gradient.get_mut(i) {
                *slope =
                    self.n * shape * (shortfall - self.shares.gap + digamma_gap(shape) - whole);
            }
        }
        self.n * value
    }

    /// Adds the prior's gradient and curvature where they are asked for, and returns its value.
    fn prior_terms(&self, point: &[f64], gradient: &mut [f64], curvature: &mut [f64]) -> f64 {
        let (size, jacobian) = (point.len(), f64::from(self.method == Method::Map));
        let mut value = -jacobian * point.iter().sum::<f64>();
        gradient.iter_mut().for_each(|slope| *slope -= jacobian);
        match self.prior {
            _ if self.method == Method::Mle => {}
            ShapePrior::Flat => {}
            ShapePrior::Each(priors) => {
                for (i, (prior, &free)) in priors.iter().zip(point).enumerate() {
                    value += prior.log_density(Domain::Positive, free);
                    if !(gradient.is_empty() && curvature.is_empty()) {
                        let (slope, bend) = prior.derivatives(Domain::Positive, free);
                        gradient.get_mut(i).into_iter().for_each(|own| *own += slope);
                        curvature
                            .get_mut(i * size + i)
                            .into_iter()
                            .for_each(|own| *own += bend.max(0.0));
                    }
                }
            }
            ShapePrior::Joint(mean, precision) => {
                for (i, row) in precision.chunks(size).enumerate() {
                    let pull: f64 = row
                        .iter()
                        .zip(point.iter().zip(mean))
                        .map(|(entry, (x, mean))| entry * (x - mean))
                        .sum();
                    value -= 0.5 * (point[i] - mean[i]) * pull;
                    gradient.get_mut(i).into_iter().for_each(|own| *own -= pull);
                }
                curvature.iter_mut().zip(precision).for_each(|(own, entry)| *own += entry);
            }
        }
        value
    }

    /// The expected curvature, which is never indefinite.
    fn curvature(&self, point: &[f64], out: &mut [f64]) {
        let shapes: Vec<f64> = point.iter().map(|free| free.exp()).collect();
        share_covariance(&shapes, out);
        for (at, entry) in out.iter_mut().enumerate() {
            *entry *= self.n * shapes[at / shapes.len()] * shapes[at % shapes.len()];
        }
        self.prior_terms(point, &mut [], out);
    }

    fn guide(&self, tolerance: f64) -> Result<crate::inference::sampling::Gaussian> {
        let start = match (match_shares(&self.shares).filter(|_| self.shares.gap > 0.0), self.prior)
        {
            (Some(shapes), ShapePrior::Flat) => shapes.iter().map(|shape| shape.ln()).collect(),
            (Some(shapes), _) if self.n >= 3.0 || self.method == Method::Mle => {
                shapes.iter().map(|shape| shape.ln()).collect()
            }
            (_, ShapePrior::Each(priors)) => {
                priors.iter().map(|prior| prior.centre(Domain::Positive)).collect()
            }
            (_, ShapePrior::Joint(mean, _)) => mean.clone(),
            (None, ShapePrior::Flat) => return Err(Status::NoConvergence.into()),
        };
        find_guide(self, |point, out| self.curvature(point, out), start, tolerance)
    }
}

impl Density for Belief<'_> {
    fn size(&self) -> usize {
        self.shares.logs.len()
    }

    fn log_density(&self, point: &[f64], gradient: &mut [f64]) -> Result<f64> {
        Ok(self.log_likelihood(point, gradient) + self.prior_terms(point, gradient, &mut []))
    }
}

impl Dirichlet {
    pub fn new(size: usize, prior: ShapePrior) -> Result<Self> {
        if !(2..=MAX_COMPONENTS).contains(&size) {
            return Err(Error::invalid(format!(
                "x has {size} components along its last axis, and must have 2 to {MAX_COMPONENTS}"
            )));
        }
        Ok(Self { form: ShareForm(size), prior })
    }

    fn belief(&self, summary: &[f64], method: Method) -> Result<Belief<'_>> {
        let (n, size) = (summary[0], self.form.0);
        let shares = if n > 0.0 {
            Shares::from_summary(summary)
        } else {
            Shares { logs: vec![-(size as f64).ln(); size], gap: 0.0 }
        };
        if method == Method::Mle || matches!(self.prior, ShapePrior::Flat) {
            let enough = if method == Method::Mle { n > 0.0 } else { n >= 3.0 };
            Status::Ok
                .unless(!enough, Status::TooFew)
                .unless(!(shares.gap > 0.0), Status::NoSpread)
                .into_result()?;
        }
        Ok(Belief { n, shares, prior: &self.prior, method })
    }
}

impl Summarizer for Dirichlet {
    fn layout(&self) -> Layout {
        let support = Range { high: 1.0, ..Range::ABOVE_ZERO };
        Layout {
            components: self.form.0,
            ..Layout::scalar(support, SUMMARY * self.form.0, self.form.0)
        }
    }

    fn screen(&self, x: &[f64]) -> Option<Vec<bool>> {
        Some(x.chunks(self.form.0).map(distribution::Dirichlet::sums_to_one).collect())
    }

    fn summarize(&self, block: &Block, summaries: &mut [f64]) {
        let column = |i: usize| block.x.chunks(self.form.0).map(|row| row[i]).collect();
        let columns: Vec<Vec<f64>> = (0..self.form.0).map(column).collect();
        gamma::summarize_components(
            block,
            &columns.iter().map(Vec::as_slice).collect::<Vec<_>>(),
            summaries,
        );
    }

    fn merge(&self, summary: &mut [f64], other: &[f64]) {
        gamma::merge_components(summary, other);
    }

    fn reweigh(&self, summary: &mut [f64], factor: f64) {
        gamma::reweigh_components(summary, factor);
    }
}

impl Sampler for Dirichlet {
    const MOST_LENGTH: usize = 1 << 18;

    fn settles(&self, summary: &[f64]) -> bool {
        summary[0] >= 3.0 || matches!(self.prior, ShapePrior::Joint(..))
    }

    fn with_source<T>(
        &self,
        job: &Job,
        summary: &[f64],
        seed: u64,
        work: impl FnOnce(&Source) -> Result<T>,
    ) -> Result<T> {
        let belief = self.belief(summary, Method::Mpd)?;
        let explorer = Explorer::new(job, &belief, belief.guide(1e-3)?, seed)?;
        work(&|length| {
            let (mut draws, divergences) = explorer.draw(job, length)?;
            draws.values.iter_mut().for_each(|free| *free = exp(free.clamp(-700.0, 700.0)));
            Ok((draws, divergences))
        })
    }

    fn project(&self, _: &Job, draws: &Draws, _seed: u64, params: &mut [f64]) -> Result<Trust> {
        let size = draws.size;
        let typical = draws.rows().max_by(|a, b| a.0.total_cmp(&b.0)).ok_or(Status::TooFew)?.1;
        let centre: Vec<f64> =
            typical.iter().map(|shape| shape / typical.iter().sum::<f64>()).collect();
        // Each draw's mean logarithms, less those of the centre, and their weighted mean apart.
        let (mut moves, mut mean) = (draws.clone(), 0.0);
        for (row, weight) in moves.values.chunks_mut(size).zip(&draws.weights) {
            let total: f64 = row.iter().sum();
            let whole = digamma_gap(total);
            for (value, &centre) in row.iter_mut().zip(&centre) {
                let (log, gap) = (ln_ratio(*value / total, centre), digamma_gap(*value) - whole);
                mean -= if *weight > 0.0 { weight * centre * (exp_gap(log) + gap) } else { 0.0 };
                *value = log - gap;
            }
        }
        let origin: Vec<f64> = centre.iter().map(|share| share.ln()).collect();
        params.copy_from_slice(
            &match_shares(&Shares::moved(&origin, &moves.mean(), mean)).ok_or(Status::Diverges)?,
        );
        let mut covariance = vec![0.0; size * size];
        share_covariance(params, &mut covariance);
        Ok(Trust::of(&moves, &covariance))
    }

    fn peak(
        &self,
        _: &Job,
        summary: &[f64],
        method: Method,
        _seed: u64,
        params: &mut [f64],
    ) -> Result<()> {
        let belief = self.belief(summary, method)?;
        let shapes = match method {
            Method::Mle => match_shares(&belief.shares).ok_or(Status::NoConvergence)?,
            _ => belief.guide(1e-9)?.mean.iter().map(|free| free.exp()).collect(),
        };
        params.copy_from_slice(&shapes);
        Ok(())
    }

    fn member(&self, params: &[f64]) -> Option<Box<dyn Distribution>> {
        Some(Box::new(distribution::Dirichlet::new(params.to_vec())))
    }

    fn natural_form(&self) -> Option<&dyn NaturalForm> {
        Some(&self.form)
    }

    fn learning(&self) -> Option<Learning<'_>> {
        Some(Learning::Joint(self))
    }
}
