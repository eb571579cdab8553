//! Bindings for Gibbs posteriors and regression.

mod approximation;
mod arrays;
mod gibbs;
mod pooled;
mod regression;
mod user_loss;

use pyo3::prelude::*;
pub use regression::Refusal;

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<approximation::PyApproximation>()?;
    module.add_function(wrap_pyfunction!(gibbs::likely_values, module)?)?;
    module.add("Refusal", module.py().get_type::<regression::Refusal>())?;
    module.add_class::<regression::PyRegression>()?;
    module.add_class::<pooled::PyPool>()?;
    module.add_class::<gibbs::PyGibbs>()?;
    module.add_class::<gibbs::PyWarm>()
}
