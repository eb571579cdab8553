//! The dispersion that all groups of counts or amounts share, which is learned in turn with their
//! prior.

use super::glm::Glm;
use super::rows::Rows;
use crate::inference::sampling::Gaussian;
use crate::linear::Data;
use crate::regression::Dispersion;
use crate::regression::response::Dispersed;
use crate::regression::scales::{LAST_STEP, MOST_STEPS, damping};
use crate::regression::tuning::{Search, Variation};
use crate::runtime::{Error, Job, Result, Status, settle};

/// A prior is learned again until the noise moves less than this in its logarithm. Such an error
/// costs under 0.001 nats a row.
const LAST_TURN: f64 = 0.05;
/// Laplace's approximation errs a little in each small group, and many of them add up to a gain.
/// So a Poisson is only given up for this many nats a row, as a family's row weight is.
const LEAST_GAIN_A_ROW: f64 = 0.002;

/// The mean and sd of a normal log dispersion, as which it travels with the prior, and a Poisson's
/// row weight.
#[derive(Clone, Copy)]
pub struct SharedVariation(pub f64, pub f64, pub f64);

impl SharedVariation {
    fn pack(Variation { dispersion, row_weight }: Variation) -> Self {
        Self(dispersion.at(0.0).ln(), dispersion.log_sd(), row_weight)
    }

    pub(super) fn unpack(self) -> Variation {
        Variation { dispersion: Dispersion::log_normal(self.0, self.1), row_weight: self.2 }
    }
}

/// The prior, and the rows' variation if they have any.
pub fn learn(
    job: &Job,
    data: Data,
    rows: &Rows,
    response: &dyn Dispersed,
) -> Result<(Gaussian, Option<SharedVariation>)> {
    settle(alternate(job, data, rows, response))?.map_err(|_| {
        Error::NoEstimate(
            "learning the groups' dispersion did not converge. Look for a far value in y, or use \
             prior=None"
                .into(),
        )
    })
}

fn alternate(
    job: &Job,
    data: Data,
    rows: &Rows,
    response: &dyn Dispersed,
) -> Result<(Gaussian, Option<SharedVariation>)> {
    let mut search = Search::new(response);
    for turn in 0..MOST_STEPS {
        let given = response.given(search.noise);
        let (prior, mut moved) =
            (super::learn(job, rows, &Glm::new(job, data, rows, &*given)?)?, 0.0);
        // The modes cost far less than the prior, so the noise settles under each prior.
        for step in 0..MOST_STEPS {
            let given = response.given(search.noise);
            let residuals = Glm::new(job, data, rows, &*given)?.residuals(&prior)?;
            let least = LEAST_GAIN_A_ROW * residuals.weights.iter().sum::<f64>();
            let Some(evidence) = search.evidence(&residuals, least)? else {
                return Ok((prior, None));
            };
            search.is_dispersed = true;
            let length = search.advance(&residuals, &evidence, damping(turn.max(step)));
            moved += length;
            if length < LAST_STEP && moved < LAST_TURN {
                return Ok((prior, Some(SharedVariation::pack(search.finish(&evidence)?))));
            } else if length < LAST_STEP {
                break;
            }
        }
    }
    Err(Status::NoConvergence.into())
}
