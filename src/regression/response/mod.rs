//! How a response depends on its linear predictors: one type in one file for each.
//!
//! A row has one score for each class, or one in all. Several scores come from one predictor fewer,
//! by [`Contrasts`]. Runs of rows stand class after class, or predictor after predictor.

mod binary;
mod contrasts;
mod gamma;
mod multinomial;
mod negative_binomial;
mod normal;
mod poisson;

pub use binary::Binary;
pub use contrasts::Contrasts;
pub use gamma::Gamma;
pub use multinomial::Multinomial;
pub use negative_binomial::NegativeBinomial;
pub use normal::Normal;
pub use poisson::Poisson;

use std::slice::Chunks;

use super::Residuals;
use crate::distribution::Distribution;
use crate::linear::BLOCK;
use crate::linear::loss::{Loss, Rowwise};
use crate::runtime::Stream;

/// The response of this name, with so many scores a row.
pub fn named(name: &str, width: usize) -> Option<Box<dyn Response>> {
    Some(match (name, width) {
        ("normal", 1) => Box::new(Normal),
        ("binary", 1) => Box::new(Binary),
        ("poisson", 1) => Box::new(Poisson::STRICT),
        ("quasi_poisson", 1) => Box::new(Poisson::QUASI),
        ("negative_binomial", 1) => Box::new(NegativeBinomial::new(Noise::START.dispersion)),
        ("gamma", 1) => Box::new(Gamma { shape: Noise::START.dispersion.recip() }),
        ("multinomial", 2..) => Box::new(Multinomial(width)),
        _ => return None,
    })
}

pub trait Response: Send + Sync {
    fn facts(&self) -> Facts<'_>;

    /// The inverse link: replaces the scores of a run of rows by their means.
    fn means(&self, scores: &mut [f64]);

    /// Evaluates the loss that the coefficients minimise: the log loss at a fixed dispersion. It
    /// must be linear in the targets, so that predictive means can stand for draws.
    fn losses(&self, run: Run);

    /// Minus the log density of `y`, up to a term that no parameter changes.
    fn log_loss(&self, row: Row, y: f64) -> f64;

    /// One response. A class is its number.
    fn draw(&self, row: Row, rng: &mut Stream) -> f64;

    /// The mixture over these weighted parameters, unless the responses have no order.
    fn mixture(&self, parts: &mut dyn Iterator<Item = (f64, Row)>)
    -> Option<Box<dyn Distribution>>;
}

/// A response under a log link, whose variance has a term dispersion·mean².
pub trait Dispersed: Sync {
    /// Whether the rows may have none. The dispersion is then no part of the loss or of the plain
    /// model, and only widens the predictive.
    fn is_optional(&self) -> bool;

    /// The response whose loss is that at this noise.
    fn given(&self, noise: Noise) -> Box<dyn Response>;

    /// Fisher's information of one row about its score.
    fn information(&self, mean: f64, dispersion: f64) -> f64;

    /// The rows' log likelihood, less ½·Σ leverage·ln(information), up to a constant.
    fn profile<'a>(&self, rows: &'a Residuals) -> Profile<'a>;
}

/// A function of the dispersion.
pub type Profile<'a> = Box<dyn Fn(f64) -> f64 + 'a>;

/// What a loss may depend on, beside a row and its score.
#[derive(Clone, Copy)]
pub struct Noise {
    pub dispersion: f64,
    /// The power of a Poisson likelihood.
    pub row_weight: f64,
}

impl Noise {
    /// That of a response which comes from `named`, where the search for the noise starts.
    pub const START: Self = Self { dispersion: 1.0, row_weight: 1.0 };
}

/// What the engines need to know of a response.
#[derive(Clone, Copy)]
pub struct Facts<'a> {
    /// The number of scores of a row.
    pub width: usize,
    /// Whether this is the linear model, whose posterior is a mixture of conjugate ones.
    pub conjugate: bool,
    /// Whether the mean is the exponential of the score, so that the posterior's tails can set it.
    pub log_link: bool,
    /// The loss for expectation propagation. Without it, Laplace's approximation serves.
    pub loss: Option<&'a dyn Loss>,
    /// The variance of the noise on the scale of a predictor. The default prior expects the
    /// predictor to vary as much.
    pub noise: f64,
    /// Whether the response is a count, so that it may be 0 under a log link.
    pub counts: bool,
    /// What is needed to learn a dispersion, but for the linear model's.
    pub dispersed: Option<&'a dyn Dispersed>,
}

impl<'a> Facts<'a> {
    /// One score, with nothing special about it.
    const PLAIN: Self = Self {
        width: 1,
        conjugate: false,
        log_link: false,
        loss: None,
        noise: 1.0,
        counts: false,
        dispersed: None,
    };

    fn log_linear(loss: &'a dyn Loss) -> Self {
        Self { log_link: true, loss: Some(loss), ..Self::PLAIN }
    }

    /// `dispersed`, if the loss depends on the dispersion. Exposures are then offsets.
    pub fn always_dispersed(self) -> Option<&'a dyn Dispersed> {
        self.dispersed.filter(|own| !own.is_optional())
    }

    pub fn contrasts(self) -> Contrasts {
        Contrasts(self.width)
    }
}

/// The parameters of one row.
#[derive(Clone, Copy)]
pub struct Row<'a> {
    pub scores: &'a [f64],
    /// Such as the normal's sd. It is NaN if there is none.
    pub dispersion: f64,
    pub exposure: f64,
}

impl Row<'_> {
    /// Under a log link.
    fn mean(self) -> f64 {
        self.exposure * self.scores[0].exp()
    }
}

/// Takes each row's second derivative by a pair of predictors (a, b), for b ≤ a.
pub type Curvatures<'a> = &'a mut dyn FnMut((usize, usize), &mut [f64]);

/// At most [`BLOCK`] rows, whose losses are asked for.
pub struct Run<'a> {
    /// For each class, a slice that starts with these rows' mean responses.
    pub targets: Chunks<'a, f64>,
    /// The predictors, which are to be replaced by the derivatives of the losses.
    pub predictors: &'a mut [f64],
    pub losses: &'a mut [f64],
    /// Unless they are not needed.
    pub curvatures: Option<Curvatures<'a>>,
}

impl Run<'_> {
    /// Evaluates a loss of one predictor.
    fn evaluate(self, loss: &dyn Rowwise) {
        let Self { mut targets, predictors, losses, curvatures } = self;
        let y = targets.next().unwrap_or_default();
        losses.copy_from_slice(predictors);
        let Some(take) = curvatures else { return loss.slopes(y, losses, predictors) };
        let curvatures = &mut [0.0; BLOCK][..losses.len()];
        loss.curvatures(y, losses, predictors, curvatures);
        take((0, 0), curvatures);
    }
}

#[cfg(test)]
mod tests;
