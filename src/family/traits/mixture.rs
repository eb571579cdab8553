//! The predictive of a posterior that is given by draws.

use crate::distribution::{Categorical, Distribution, Mixture, Query, Range, Univariate};
use crate::inference::Draws;
use crate::numeric::elementary::log_sum_exp;
use crate::runtime::{Stream, checkpoint};

/// The mixture of the draws' members, whose rows have `width` numbers.
pub fn mix(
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
        return Some(mix_scalars(members));
    }
    let (weights, members) = members.into_iter().unzip();
    Some(Box::new(Vectors { choice: Categorical::new(weights), members, width }))
}

/// Of distributions of one number, whose weights sum to one.
pub fn mix_scalars(members: Vec<(f64, Box<dyn Distribution>)>) -> Box<dyn Distribution> {
    Box::new(Mixture::new(members.into_iter().map(|(weight, member)| (weight, Scalar(member)))))
}

/// A member that is known to be univariate. It may end below the others.
struct Scalar(Box<dyn Distribution>);

impl Scalar {
    fn own(&self) -> &dyn Univariate {
        self.0.univariate().expect("the members of one family are alike")
    }
}

impl Univariate for Scalar {
    fn log_density(&self, x: f64) -> f64 {
        if x > self.range().high { f64::NEG_INFINITY } else { self.own().log_density(x) }
    }

    fn tails(&self, x: f64) -> (f64, f64) {
        if x >= self.range().high { (1.0, 0.0) } else { self.own().tails(x) }
    }

    delegate::delegate! {
        to self.own() {
            fn range(&self) -> Range;
            fn bulk(&self) -> (f64, f64);
            fn sample(&self, rng: &mut Stream, out: &mut [f64]);
        }
    }
}

struct Vectors {
    choice: Categorical,
    members: Vec<Box<dyn Distribution>>,
    width: usize,
}

impl Distribution for Vectors {
    fn score(&self, query: Query, x: &[f64], out: &mut [f64]) {
        // A few rows at a time, since each needs a log density under every member.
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
