//! The bindings: the only place that knows pyo3. `python/mpdfit/_core/__init__.pyi` describes them.

mod callbacks;
mod check;
mod columns;
mod control;
mod family;
mod fit;
mod groups;
mod input;
mod models;
mod output;
mod priors;
mod structure;
mod summaries;
mod text;

use pyo3::prelude::*;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[pymodule]
fn _core(module: &Bound<PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add("STATUSES", crate::runtime::Status::words())?;
    module.add("NOTES", crate::estimate::NOTES)?;
    module.add("UNKNOWN", crate::batch::UNKNOWN)?;
    module.add_class::<check::PyRowSample>()?;
    module.add_class::<check::PyScored>()?;
    module.add_class::<family::PyFamily>()?;
    module.add_class::<fit::PyFit>()?;
    module.add_class::<groups::PyGroups>()?;
    module.add_class::<groups::PyLookup>()?;
    module.add_class::<summaries::PySummaries>()?;
    module.add_function(wrap_pyfunction!(groups::stable_hashes, module)?)?;
    module.add("MOST_SWEEPS", crate::pooling::structure::MOST_SWEEPS)?;
    module.add_function(wrap_pyfunction!(structure::sweep, module)?)?;
    module.add_class::<text::PyText>()?;
    models::register(module)
}
