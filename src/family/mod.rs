//! One file for each family, with what is true of it. `traits` says what a family must state and
//! what it may add, and `data` has the forms in which it meets its rows.

mod data;
mod traits;

mod beta;
mod binomial;
mod categorical;
mod dirichlet;
mod exponential;
mod gamma;
mod geometric;
mod gumbel;
mod laplace;
mod location_scale;
mod logistic;
mod multivariate_normal;
mod negative_binomial;
mod normal;
mod poisson;
mod shares;
mod student_t;
pub mod user;
mod von_mises;
mod wrappers;

pub use beta::Beta;
pub use binomial::Binomial;
pub use categorical::{Categorical, Sparse};
pub use data::*;
pub use dirichlet::{Dirichlet, ShapePrior};
pub use exponential::Exponential;
pub use gamma::Gamma;
pub use geometric::Geometric;
pub use gumbel::Gumbel;
pub use laplace::Laplace;
pub use logistic::Logistic;
pub use multivariate_normal::{FreeMean, MultivariateNormal, NormalInverseWishart, Scatter};
pub use negative_binomial::NegativeBinomial;
pub use normal::Normal;
pub use poisson::Poisson;
pub use student_t::StudentT;
pub use traits::*;
pub use von_mises::VonMises;
pub use wrappers::{Fixed, Known, Log};
