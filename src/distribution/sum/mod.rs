//! The total of several values that all come from one member of a mixture.

mod average;
mod scores;

use std::sync::Arc;

use self::average::Average;
pub(super) use self::scores::{GRID, Knot, Scale, Scores};
use super::count_mixture::CountMixture;
use super::{
    Binomial, Distribution, Form, Link, LogGamma, Mapped, Mixture, NegativeBinomial, Normal,
    Poisson, Univariate,
};
use crate::runtime::{Error, Result, checkpoint};

/// The most values in a sum. The errors of convolutions add up, and a posterior's nodes must lie
/// closer as the root of this grows.
pub const MOST_TERMS: u32 = 1000;
/// A larger shape is a Poisson to every digit, and would overflow its products.
const LARGEST_SHAPE: f64 = 1e200;
/// Members that cannot be tabulated are left out, if all together weigh less than this.
const NEGLIGIBLE: f64 = 1e-7;

/// Members of one family, with positive weights that sum to one.
pub type Members<'a> = [(f64, &'a dyn Univariate)];

pub fn no_sum() -> Error {
    Error::invalid("this family's values have no sum")
}

/// The mixture of the members' k-fold sums.
pub fn sum(members: &Members, k: u32) -> Result<Box<dyn Distribution>> {
    exact_sum(members, f64::from(k)).map_or_else(|| convolved_sum(members, k), Ok)
}

/// The same, if the members' family is closed under sums.
fn exact_sum(members: &Members, k: f64) -> Option<Box<dyn Distribution>> {
    macro_rules! parts {
        ($form:pat => $part:expr) => {
            (members.iter())
                .map(|&(weight, member)| match member.form() {
                    $form => Some((weight, $part)),
                    _ => None,
                })
                .collect::<Option<Vec<_>>>()?
                .into_iter()
        };
    }
    Some(match members.first()?.1.form() {
        Form::Normal { .. } => Box::new(Mixture::new(
            parts!(Form::Normal { mean, sd } => Normal::new(k * mean, k.sqrt() * sd)),
        )),
        Form::Gamma { log_mean: centre, .. } => Box::new(Mapped {
            link: Link::Log { origin: k },
            inner: Mapped {
                link: Link::Linear { origin: centre, unit: 1.0 },
                inner: Mixture::new(parts!(
                    Form::Gamma { shape, log_mean } => LogGamma::new(k * shape, log_mean - centre)
                )),
            },
        }),
        Form::Binomial { .. } => Box::new(Mixture::new(
            parts!(Form::Binomial { trials, p, q } => Binomial { trials: k * trials, p, q }),
        )),
        Form::NegativeBinomial { .. } => {
            let parts = parts!(Form::NegativeBinomial { shape, mean } => (k * shape, k * mean));
            let parts: Vec<_> =
                parts.map(|(weight, (shape, mean))| [weight, shape, mean]).collect();
            match parts.iter().all(|&[_, shape, _]| shape == f64::INFINITY) {
                true => Box::new(CountMixture::new(parts, |_, mean| Poisson { mean })),
                false => Box::new(CountMixture::new(parts, |shape, mean| NegativeBinomial {
                    shape: shape.min(LARGEST_SHAPE),
                    mean,
                })),
            }
        }
        _ => return None,
    })
}

/// Members that differ only in what a sum inherits, a location or on the real line a scale too,
/// share one convolution.
fn convolved_sum(members: &Members, k: u32) -> Result<Box<dyn Distribution>> {
    const IDENTITY: Link = Link::Linear { origin: 0.0, unit: 1.0 };
    let link = members.first().ok_or_else(no_sum)?.1.latent().map_or(IDENTITY, |own| own.0);
    let mut last: Option<(Option<f64>, Option<Arc<Scores>>)> = None;
    let (mut parts, mut lost) = (Vec::new(), 0.0);
    for &(weight, member) in members {
        let (own_link, latent) = member.latent().unwrap_or((IDENTITY, member));
        let (centre, spread) = latent.bulk();
        // The table is of the latent value less `origin`, over `unit`.
        let (scale, origin, unit, shape) = match (own_link, latent.form()) {
            (_, Form::Other) => return Err(no_sum()),
            (Link::Linear { .. }, _) => (Scale::Real, centre, Scale::BULK * spread, Some(0.0)),
            (Link::Log { .. }, _) => (Scale::Log, centre, 1.0, Some(spread)),
            (Link::Logit { odds }, _) => (Scale::Logit, -odds.ln(), 1.0, None),
        };
        if shape.is_none() || last.as_ref().is_none_or(|last| last.0 != shape) {
            checkpoint();
            let scores = Scores::of(latent, scale, origin, unit).and_then(|one| one.average(k));
            last = Some((shape, scores.map(Arc::new)));
        }
        let shift = match (own_link, link) {
            (Link::Log { origin: own }, Link::Log { origin: shared })
            | (Link::Logit { odds: own }, Link::Logit { odds: shared }) => (own / shared).ln(),
            _ => 0.0,
        };
        match last.as_ref().and_then(|last| last.1.clone()) {
            Some(scores) => parts.push((weight, Average { scores, origin: origin + shift, unit })),
            None => lost += weight,
        }
    }
    if lost > NEGLIGIBLE {
        return Err(Error::invalid("a group's posterior has members too extreme to be summed"));
    }
    let inner = Mapped { link, inner: Mixture::new(parts.into_iter()) };
    Ok(Box::new(Mapped { link: Link::Linear { origin: 0.0, unit: f64::from(k) }, inner }))
}
