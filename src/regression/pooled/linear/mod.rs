//! Pooled linear regressions. Given its noise, a group's posterior is normal, so one quadrature
//! makes it exact.
//!
//! The rows become a `triangle` once. Under each prior that is turned to its `axes`, the noise is
//! integrated on a `grid`, and `posterior` puts the two together.

mod axes;
mod grid;
mod posterior;
mod triangle;

use faer::Mat;
pub use triangle::Triangle;

use self::grid::Block;
use self::posterior::{Posterior, Purpose};
use super::prior::{factored, hyper_scales, slope_share, standard_moments};
use super::{Estimator, Model, Rows, tasks};
use crate::family::Learner;
use crate::inference::sampling::Gaussian;
use crate::inference::{Domain, JointNormal};
use crate::linear::short_dot;
use crate::numeric::order::finite_quantile;
use crate::numeric::vector::widened;
use crate::regression::Coefficients;
use crate::runtime::{Job, Result, concat};

/// Groups that are only a little odd must widen the prior, since a new key may be one of them. So
/// learning counts a group wholly, half and not at all at about five, six and seven sds, which are
/// these log odds less or plus `DECIDED`.
const LEFT_OUT: f64 = 7.0;
const DECIDED: f64 = 5.0;
/// A group also counts half if its log σ lies so many sds out, and not at all one sd further.
const CONTRADICTION: f64 = 6.0;
/// So many cases fix the noise to five digits. The likelihood of more has too few digits left.
const MOST_CASES: f64 = 1e10;

pub struct Linear<'a> {
    rows: &'a Rows,
    size: usize,
    triangles: Vec<f64>,
    /// The mean of x·xᵀ over all rows.
    products: Mat<f64>,
    /// The median of the groups' own sds, if any has one.
    typical: Option<f64>,
    /// If none has: the sd of y within groups, unless that is 0.
    within: Option<f64>,
    /// The prior of the guesses, under which the columns may explain all of y.
    vague: Gaussian,
}

impl<'a> Linear<'a> {
    pub fn new(job: &Job, rows: &'a Rows) -> Result<Self> {
        let (design, size) = (&rows.design, rows.design.size);
        let length = Triangle::length(size);
        let parts = job.map(tasks(rows.groups()), |some| {
            let (mut triangles, mut space) = (vec![0.0; some.len() * length], Vec::new());
            for (group, out) in some.zip(triangles.chunks_mut(length)) {
                widened!(triangle::factor(design, rows.span(group), &mut space, out));
                if out[0] > MOST_CASES {
                    triangle::reweigh(out, MOST_CASES / out[0]);
                }
            }
            Ok(triangles)
        })?;
        let triangles = concat(parts.iter().map(Vec::as_slice))?;
        let products = design.products(job, 1)? / design.total_weight();

        let (level, spread) = design.spread(design.y.iter().copied());
        let own = triangles.chunks(length).map(|numbers| Triangle::read(numbers, size));
        let log_sds = own.map(|own| 0.5 * (own.squares / own.freedom()).ln());
        let typical = finite_quantile(log_sds, 0.5).map(f64::exp);
        let within = typical.is_none().then(|| within_groups(rows)).filter(|&sd| sd > 0.0);
        let mut mean = vec![0.0; size + 1];
        let sd = |j| spread * slope_share(design, j).unwrap_or(1.0);
        let mut sd: Vec<f64> = (0..=size).map(sd).collect();
        (mean[0], mean[size], sd[size]) = (level, typical.unwrap_or(spread).ln(), 1.0);
        let vague = Gaussian::independent(mean, &sd);
        Ok(Self { rows, size, triangles, products, typical, within, vague })
    }

    fn numbers(&self, group: usize) -> &[f64] {
        let length = Triangle::length(self.size);
        &self.triangles[group * length..][..length]
    }

    /// The variance that the coefficients' uncertainty adds to a response, on a group's future
    /// rows.
    fn uncertainty(&self, own: Triangle, covariance: &[f64]) -> f64 {
        let (size, borrowed, mut total) = (self.size, self.rows.borrowed_weight, 0.0);
        for (i, entries) in covariance.chunks(size + 1).take(size).enumerate() {
            total += borrowed * short_dot(self.products.col_as_slice(i), entries);
            total += own
                .rows
                .chunks(size + 1)
                .map(|row| row[i] * short_dot(&row[..size], entries))
                .sum::<f64>();
        }
        total.max(0.0) / (own.count + borrowed)
    }
}

/// The sd of y within groups, from the differences between neighbouring rows.
fn within_groups(rows: &Rows) -> f64 {
    let pairs = (0..rows.groups()).flat_map(|group| rows.design.y[rows.span(group)].windows(2));
    let (sum, count) =
        pairs.fold((0.0, 0.0), |(sum, count), y| (sum + (y[1] - y[0]).powi(2), count + 2.0));
    f64::sqrt(sum / count)
}

/// A state is a triangle.
pub fn posterior(prior: &Gaussian, state: &[f64]) -> Result<Coefficients> {
    Ok(Coefficients::Exact(Posterior::mixture(prior, Triangle::read(state, prior.size() - 1))?))
}

impl Model for Linear<'_> {
    fn record(&self, group: usize) -> Vec<f64> {
        let mut record = self.numbers(group).to_vec();
        triangle::reweigh(&mut record, self.rows.kish_factor(group));
        let y = &self.rows.design.y[self.rows.span(group)];
        let are_equal = self.rows.count(group) > 1.0 && y.iter().all(|&own| own == y[0]);
        let typical = self.typical.or(self.within.filter(|_| are_equal));
        triangle::untie(&mut record, are_equal, typical);
        record
    }

    fn estimator<'a>(&'a self, prior: &'a Gaussian) -> Estimator<'a> {
        let (mut posterior, size) = (Posterior::default(), self.size);
        Box::new(move |group, estimate, state| {
            state.copy_from_slice(self.numbers(group));
            let own = Triangle::read(state, size);
            posterior.summarize(prior, own, Purpose::Estimating)?;
            let noise = posterior.grid.average(|_, block: &Block, i| block.noise[i]);
            estimate[..size].copy_from_slice(&posterior.mean[..size]);
            estimate[size] = (noise + self.uncertainty(own, &posterior.covariance)).sqrt();
            Ok(())
        })
    }
}

impl Learner for Linear<'_> {
    fn domains(&self) -> Vec<Domain> {
        [vec![Domain::Real; self.size], vec![Domain::Positive]].concat()
    }

    fn guess(&self, record: &[f64]) -> Option<Vec<f64>> {
        let mut posterior = Posterior::default();
        let own = Triangle::read(record, self.size);
        posterior.summarize(&self.vague, own, Purpose::Learning).ok().map(|_| posterior.mean)
    }

    fn standard_moments(
        &self,
        job: &Job,
        record: &[f64],
        prior: &JointNormal,
    ) -> Result<Option<(f64, Vec<f64>)>> {
        Ok(self.each_standard_moments(job, &[record], prior)?.pop().flatten())
    }

    fn each_standard_moments(
        &self,
        _: &Job,
        records: &[&[f64]],
        prior: &JointNormal,
    ) -> Result<Vec<Option<(f64, Vec<f64>)>>> {
        let (shared, mut posterior, size) = (factored(prior), Posterior::default(), self.size);
        let moments = |record: &&[f64]| {
            let own = Triangle::read(record, size);
            let log_odds = posterior.summarize(shared.as_ref()?, own, Purpose::Learning).ok()?;

            let covariance = |i, j| posterior.covariance[i * (size + 1) + j];
            let moments = standard_moments(prior, &posterior.mean, covariance);
            // A jump in the share would be one in the slope that the learner climbs.
            let oddness =
                ((log_odds - LEFT_OUT) / DECIDED).max(moments[size].abs() - CONTRADICTION);
            (oddness < 1.0).then(|| ((0.5 - 0.5 * oddness).min(1.0), moments))
        };
        Ok(records.iter().map(moments).collect())
    }

    fn hyper_scales(&self, value: usize, natural: f64, spread: f64) -> (f64, f64) {
        hyper_scales(&self.rows.design, value, natural, spread)
    }

    fn spread_slopes(&self, prior: &JointNormal) -> Vec<f64> {
        [vec![0.0; self.size], vec![prior.sd[self.size]]].concat()
    }
}
