use faer::MatRef;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

use super::arrays::{require, rows};
use crate::inference::Posterior;
use crate::inference::sampling::{Approximation, Gaussian};
use crate::python::input::Input2;
use crate::python::output::{Array, Matrix};
use crate::runtime::{Output, stream};

#[pyclass(name = "Belief", module = "mpdfit._core", frozen)]
pub struct PyApproximation(pub Approximation);

#[pymethods]
impl PyApproximation {
    /// Draws, or with a mean, the factor of a Gaussian.
    #[new]
    fn new(values: Input2<f64>, mean: Option<Vec<f64>>) -> PyResult<Self> {
        let (values, size) = rows(&values)?;
        require(!values.is_empty(), "a posterior cannot be empty")?;
        let Some(mean) = mean else { return Ok(Self(Approximation::Draws(values.to_vec(), size))) };
        require(mean.len() == size && values.len() == size * size, "the factor must be square")?;
        let factor = MatRef::from_row_major_slice(values, size, size).to_owned();
        Ok(Self(Approximation::Gaussian(Gaussian { mean, factor })))
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let state = match &self.0 {
            Approximation::Gaussian(own) => (Matrix::from(own.factor.as_ref()), Some(&own.mean)),
            Approximation::Draws(rows, size) => (Matrix(rows.clone(), *size), None),
        };
        (py.get_type::<Self>(), state).into_bound_py_any(py)
    }

    fn mean(&self) -> Array {
        Array(self.0.mean())
    }

    fn sds(&self) -> Array {
        Array(self.0.sds())
    }

    fn covariance(&self) -> PyResult<Matrix> {
        Ok(Matrix::from(self.0.covariance().as_ref()))
    }

    fn draws(&self) -> PyResult<Option<Matrix>> {
        let Approximation::Draws(rows, size) = &self.0 else { return Ok(None) };
        Ok(Some(Matrix(rows.clone(), *size)))
    }

    fn sample<'py>(&self, py: Python<'py>, count: usize, seed: u64) -> PyResult<Matrix> {
        Ok(Matrix(draw(py, &self.0, self.0.size(), count, seed)?, self.0.size()))
    }

    fn intervals(&self, level: f64) -> PyResult<Matrix> {
        intervals(&self.0, self.0.size(), level)
    }
}

pub fn draw(
    py: Python,
    posterior: &dyn Posterior,
    size: usize,
    count: usize,
    seed: u64,
) -> PyResult<Vec<f64>> {
    let mut draws = Output::new(count, size)?;
    let all = draws.cutter()(count * size).claim();
    let mut rng = stream(seed, 0);
    for some in all.chunks_mut(size * (1usize << 17).div_ceil(size)) {
        py.detach(|| posterior.draw(&mut rng, some));
        py.check_signals()?;
    }
    Ok(draws.finish())
}

pub fn intervals(posterior: &dyn Posterior, size: usize, level: f64) -> PyResult<Matrix> {
    require(level > 0.0 && level < 1.0, &format!("level must lie between 0 and 1, not {level}"))?;
    let mut ends = vec![0.0; 2 * size];
    posterior.intervals(0.5 * (1.0 - level), &mut ends);
    Ok(Matrix(ends, 2))
}
