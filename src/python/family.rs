use std::sync::Arc;

use numpy::{IntoPyArray, PyArray1, PyReadonlyArray2};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;

use super::control::Control;
use crate::family::*;
use crate::project::{NaturalForm, match_moments};
use crate::runtime::{Error, Output};

type Floats<'py> = Bound<'py, PyArray1<f64>>;

#[pyclass(name = "Family", module = "mpdfit._core", frozen)]
pub struct PyFamily(pub Arc<dyn Family>);

impl PyFamily {
    fn new(family: impl Family + 'static) -> Self {
        Self(Arc::new(family))
    }

    /// Maps each row of `points`, which has one number for each statistic, to `width` numbers.
    fn map_points<'py>(
        &self,
        points: PyReadonlyArray2<'py, f64>,
        width: impl Fn(usize) -> usize,
        control: Control,
        write: impl Fn(&dyn NaturalForm, &[f64], &mut [f64]) + Sync,
    ) -> PyResult<Floats<'py>> {
        let form = self
            .0
            .natural_form()
            .ok_or_else(|| PyTypeError::new_err("this is no exponential family"))?;
        let (size, view) = (form.dimension(), points.as_array());
        if view.ncols() != size {
            return Err(PyValueError::new_err(format!(
                "this family has {size} statistics, not {}",
                view.ncols()
            )));
        }
        let (mut table, width) = (Output::new(view.nrows(), width(size))?, width(size));
        let mut cut = table.cutter();
        let tasks: Vec<_> = view.outer_iter().map(move |point| (point, cut(width))).collect();
        control.run(points.py(), |job| {
            job.map(tasks, |(point, out)| {
                write(form, &point.to_vec(), out.claim());
                Ok::<_, Error>(())
            })
        })?;
        Ok(table.finish().into_pyarray(points.py()))
    }
}

fn shape_rate([shape, rate]: [f64; 2]) -> ShapeRate {
    ShapeRate { shape, rate }
}

#[pymethods]
impl PyFamily {
    #[staticmethod]
    fn normal(prior: Option<[f64; 4]>, log: bool) -> Self {
        let prior =
            prior.map(|[mean, count, shape, rate]| NormalGamma { mean, count, shape, rate });
        if log { Self::new(Normal::<true> { prior }) } else { Self::new(Normal::<false> { prior }) }
    }

    #[staticmethod]
    fn exponential(prior: Option<[f64; 2]>, horizon: Option<f64>) -> Self {
        Self::new(Exponential { prior: prior.map(shape_rate), horizon })
    }

    #[staticmethod]
    fn poisson(prior: Option<[f64; 2]>) -> Self {
        Self::new(Poisson { prior: prior.map(shape_rate) })
    }

    #[staticmethod]
    fn binomial(prior: Option<[f64; 2]>, single_trial: bool) -> Self {
        Self::new(Binomial { prior, single_trial })
    }

    #[staticmethod]
    fn geometric(prior: Option<[f64; 2]>) -> Self {
        Self::new(Geometric { prior })
    }

    #[staticmethod]
    fn categorical(prior: Vec<f64>) -> PyResult<Self> {
        if prior.is_empty() {
            return Err(PyValueError::new_err("there must be at least one category"));
        }
        Ok(Self::new(Categorical { prior }))
    }

    #[staticmethod]
    fn multivariate_normal(
        size: usize,
        prior: Option<(Vec<f64>, f64, f64, Vec<f64>)>,
    ) -> PyResult<Self> {
        let prior =
            prior.map(|(mean, count, df, scale)| NormalInverseWishart { mean, count, df, scale });
        Ok(Self::new(MultivariateNormal::new(size, prior)?))
    }

    #[staticmethod]
    fn gamma() -> Self {
        Self::new(Gamma)
    }

    fn cumulants<'py>(
        &self,
        thetas: PyReadonlyArray2<'py, f64>,
        control: Control,
    ) -> PyResult<Floats<'py>> {
        self.map_points(
            thetas,
            |size| 1 + size + size * size,
            control,
            |form, theta, out| {
                let (moments, covariance) = out[1..].split_at_mut(theta.len());
                out[0] = form.cumulants(theta, moments, covariance);
            },
        )
    }

    fn solve<'py>(
        &self,
        moments: PyReadonlyArray2<'py, f64>,
        control: Control,
    ) -> PyResult<Floats<'py>> {
        self.map_points(
            moments,
            |size| size,
            control,
            |form, moments, out| match match_moments(form, moments) {
                Ok(theta) => out.copy_from_slice(&theta),
                Err(_) => out.fill(f64::NAN),
            },
        )
    }
}
