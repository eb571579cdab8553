//! The predictive of a posterior that is given by draws.

use crate::distribution::{Categorical, Distribution, Mixture, Query, Range, Univariate};
use crate::family::Family;
use crate::inference::Draws;
use crate::numeric::elementary::{exp_gap, log_sum_exp};
use crate::numeric::special::normal_tails;
use crate::project::divergence;
use crate::runtime::{Stream, checkpoint, stream};

/// Without a formula or an integral, the discrepancy is a mean over so many rows, under a mixture
/// of so many members, or eight times as many if they are of one number.
const DISCREPANCY_ROWS: usize = 4000;
const DISCREPANCY_MEMBERS: usize = 2000;

/// The mixture of the draws' members, whose rows have `width` numbers.
pub fn blend(
    draws: &Draws,
    width: usize,
    member: impl Fn(&[f64]) -> Option<Box<dyn Distribution>>,
) -> Option<Box<dyn Distribution>> {
    let members = draws
        .rows()
        .filter(|&(weight, _)| weight > 0.0)
        .map(|(weight, params)| Some((weight, member(params)?)));
    let members: Vec<(f64, Box<dyn Distribution>)> = members.collect::<Option<_>>()?;
    if members.first()?.1.univariate().is_some() {
        return Some(Box::new(Mixture::new(
            members.into_iter().map(|(weight, member)| (weight, Scalar(member))),
        )));
    }
    let (weights, members) = members.into_iter().unzip();
    Some(Box::new(Vectors { choice: Categorical::new(weights), members, width }))
}

pub fn discrepancy(family: &(impl Family + ?Sized), draws: &Draws, params: &[f64]) -> Option<f64> {
    let members = DISCREPANCY_MEMBERS * if family.layout().components > 1 { 1 } else { 8 };
    let (predictive, estimate) =
        (family.mixture(&draws.thinned(members), 1.0)?, family.distribution(params, 1.0)?);
    if let Some((predictive, estimate)) =
        predictive.univariate().zip(estimate.univariate()).filter(|(one, _)| one.range().whole)
    {
        return Some(divergence(predictive, estimate, f64::NEG_INFINITY, f64::INFINITY));
    }
    let (rows, weights) = match family.layout().components {
        // The trapezoid rule over normal scores, which needs no care for the support's ends.
        1 => {
            let scores = (-240..=240)
                .map(|i| f64::from(i) / 40.0)
                .step_by(if predictive.univariate().is_some() { 20 } else { 1 });
            let (levels, weights): (Vec<f64>, Vec<f64>) =
                scores.map(|z| (normal_tails(z).0, (-0.5 * z * z).exp())).unzip();
            let mut rows = vec![0.0; levels.len()];
            predictive.score(Query::Quantile, &levels, &mut rows);
            (rows, weights)
        }
        width => {
            let mut rows = vec![0.0; DISCREPANCY_ROWS * width];
            predictive.draw(&mut stream(0, 0), &mut rows);
            (rows, vec![1.0; DISCREPANCY_ROWS])
        }
    };
    let [mut own, mut other] = [(); 2].map(|()| vec![0.0; weights.len()]);
    predictive.score(Query::LogDensity, &rows, &mut own);
    estimate.score(Query::LogDensity, &rows, &mut other);
    // A row may round onto the support's edge, where neither has a density.
    let terms = own.iter().zip(other).zip(&weights).filter(|((own, _), _)| own.is_finite());
    Some(
        terms.map(|((own, other), weight)| weight * exp_gap(other - own)).sum::<f64>()
            / weights.iter().sum::<f64>(),
    )
}

/// A member that is known to be univariate.
struct Scalar(Box<dyn Distribution>);

impl Scalar {
    fn inner(&self) -> &dyn Univariate {
        self.0.univariate().expect("the members of one family are alike")
    }
}

impl Univariate for Scalar {
    fn range(&self) -> Range {
        self.inner().range()
    }

    fn bulk(&self) -> (f64, f64) {
        self.inner().bulk()
    }

    fn log_density(&self, x: f64) -> f64 {
        self.inner().log_density(x)
    }

    fn tails(&self, x: f64) -> (f64, f64) {
        self.inner().tails(x)
    }

    fn sample(&self, rng: &mut Stream, out: &mut [f64]) {
        self.inner().sample(rng, out);
    }
}

struct Vectors {
    choice: Categorical,
    members: Vec<Box<dyn Distribution>>,
    width: usize,
}

impl Distribution for Vectors {
    fn score(&self, query: Query, x: &[f64], out: &mut [f64]) {
        for (x, out) in x.chunks(64 * self.width).zip(out.chunks_mut(64)) {
            checkpoint();
            let mut logs = vec![0.0; out.len() * self.members.len()];
            logs.chunks_mut(out.len())
                .zip(&self.members)
                .for_each(|(logs, member)| member.score(query, x, logs));
            let (count, log_weights): (_, Vec<f64>) =
                (out.len(), self.choice.masses().iter().map(|weight| weight.ln()).collect());
            for (row, out) in out.iter_mut().enumerate() {
                *out = log_sum_exp(
                    logs[row..]
                        .iter()
                        .step_by(count)
                        .zip(&log_weights)
                        .map(|(log, log_weight)| log + log_weight),
                );
            }
        }
    }

    fn draw(&self, rng: &mut Stream, out: &mut [f64]) {
        let mut picks = vec![0.0; out.len() / self.width];
        self.choice.sample(rng, &mut picks);
        out.chunks_mut(self.width)
            .zip(picks)
            .for_each(|(row, pick)| self.members[pick as usize].draw(rng, row));
    }
}
