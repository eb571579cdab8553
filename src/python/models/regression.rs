use faer::MatRef;
use numpy::IntoPyArray;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple, PyType};

use super::arrays::{DataArrays, Matrix, Vector, matrix, require, rows, table};
use super::belief::{self, PyBelief};
use super::gibbs::{describe, unknown};
use crate::distribution::Query;
use crate::linear::{Data, Design};
use crate::python::control::Control;
use crate::python::groups::PyGroups;
use crate::python::input::{Input1, Input2};
use crate::regression::{
    self, Blend, Coefficients, Estimate, Failure, Future, Link, Predictors, Prior, Settings,
};
use crate::runtime::{Job, Result, stream};

pyo3::create_exception!(
    mpdfit._core,
    Refusal,
    pyo3::exceptions::PyValueError,
    "A status word, and the coefficient at fault."
);

impl From<Failure> for PyErr {
    fn from(failure: Failure) -> Self {
        let column = match failure {
            Failure::Singular(column) | Failure::FarValue(column) => column,
            _ => 0,
        };
        Refusal::new_err((Failure::WORDS[usize::from(failure.code())], column))
    }
}

/// 0 for the identity, 1 for the logarithm, and otherwise the number of classes.
impl FromPyObject<'_, '_> for Link {
    type Error = PyErr;

    fn extract(object: Borrowed<PyAny>) -> PyResult<Self> {
        Ok(match object.extract()? {
            0 => Self::Identity,
            1 => Self::Log,
            2 => Self::Logit,
            classes => Self::Softmax(classes),
        })
    }
}

#[derive(FromPyObject)]
enum Choice<T> {
    Named(String),
    Given(T),
}

/// The link, whether there is an intercept, the prior, the future rows, `tol` and the seed.
#[derive(FromPyObject)]
pub struct Options<'py>(
    Link,
    bool,
    Choice<(Vec<f64>, Vec<f64>)>,
    Choice<Input2<'py, f64>>,
    Option<f64>,
    u64,
);

impl Options<'_> {
    fn settings(&self, data: Data) -> PyResult<Settings<'_>> {
        let &Self(link, intercept, _, _, tol, seed) = self;
        let size = data.columns + usize::from(intercept);
        require(size > 0, "the model has no coefficients")?;
        let prior = match &self.2 {
            Choice::Named(name) if name == "flat" => Prior::Flat,
            Choice::Named(_) => Prior::Learned,
            Choice::Given((mean, sd)) => {
                require(mean.len() == size && sd.len() == size, "the prior has the wrong size")?;
                Prior::Normal(mean.clone(), sd.clone())
            }
        };
        let predictors = match &self.3 {
            Choice::Named(name) => match name.as_str() {
                "auto" => Predictors::Auto,
                "observed" => Predictors::Observed,
                "gaussian" => Predictors::Gaussian,
                "smoothed" => Predictors::Smoothed,
                other => return Err(unknown("choice of predictors", other)),
            },
            Choice::Given(given) => {
                let (x, columns) = rows(given)?;
                require(
                    columns == data.columns && !x.is_empty(),
                    "predictors has the wrong shape",
                )?;
                Predictors::Given(x)
            }
        };
        Ok(Settings { link, intercept, prior, predictors, tol, seed })
    }
}

fn frequencies<'a>(counts: &'a Option<Input1<f64>>, data: Data) -> PyResult<Option<&'a [f64]>> {
    let counts = counts.as_ref().map(|counts| counts.as_slice()).transpose()?;
    require(
        counts.is_none_or(|counts| counts.len() == data.y.len()),
        "the arrays differ in length",
    )?;
    Ok(counts)
}

/// Rows of coefficients for the predictors, as rows for the classes.
fn by_class(link: Link, size: usize, coefficients: &[f64]) -> Vec<f64> {
    let mut classes = vec![0.0; coefficients.len() / link.outputs() * link.width()];
    let pairs =
        coefficients.chunks(size * link.outputs()).zip(classes.chunks_mut(size * link.width()));
    pairs.for_each(|(contrasts, classes)| link.expand(contrasts, classes));
    classes
}

/// One row of coefficients for each class, and the sd.
fn plain(py: Python<'_>, link: Link, estimate: Estimate) -> PyResult<(Matrix<'_>, f64)> {
    let size = estimate.coefficients.len() / link.outputs();
    Ok((table(py, by_class(link, size, &estimate.coefficients), size)?, estimate.sd))
}

/// The posterior of a regression's raw coefficients.
#[pyclass(name = "Regression", module = "mpdfit._core", frozen)]
pub struct PyRegression {
    link: Link,
    intercept: bool,
    posterior: Coefficients,
}

#[derive(FromPyObject)]
enum State<'py> {
    Belief(Bound<'py, PyBelief>),
    Blend(Vec<f64>, Input2<'py, f64>, Vec<f64>, f64),
}

impl PyRegression {
    fn size(&self) -> usize {
        self.posterior.size() / self.link.outputs()
    }

    fn on_rows<R: Send>(
        &self,
        py: Python,
        arrays: DataArrays,
        control: Control,
        work: impl FnOnce(&Job, &Design) -> Result<R> + Send,
    ) -> PyResult<R> {
        let data = arrays.data()?;
        require(
            data.columns + usize::from(self.intercept) == self.size(),
            "X has the wrong shape",
        )?;
        control.run(py, |job| work(job, &Design::in_order(job, data, self.intercept)?))
    }
}

#[pymethods]
impl PyRegression {
    #[new]
    fn new(link: Link, intercept: bool, state: State) -> PyResult<Self> {
        let posterior = match state {
            State::Belief(belief) => Coefficients::Belief(belief.get().0.clone()),
            State::Blend(origin, basis, nodes, freedom) => {
                let (basis, size) = rows(&basis)?;
                let whole = nodes.len().is_multiple_of(2 + 2 * size) && !nodes.is_empty();
                require(
                    whole && origin.len() == size && basis.len() == size * size,
                    "the state is damaged",
                )?;
                Coefficients::Blend(Blend {
                    origin,
                    basis: MatRef::from_row_major_slice(basis, size, size).to_owned(),
                    nodes,
                    freedom,
                })
            }
        };
        Ok(Self { link, intercept, posterior })
    }

    fn __reduce__<'py>(
        &self,
        py: Python<'py>,
    ) -> PyResult<(Bound<'py, PyType>, Bound<'py, PyTuple>)> {
        let state = match &self.posterior {
            Coefficients::Belief(belief) => Bound::new(py, PyBelief(belief.clone()))?.into_any(),
            Coefficients::Blend(blend) => {
                (&blend.origin, matrix(py, blend.basis.as_ref())?, &blend.nodes, blend.freedom)
                    .into_pyobject(py)?
                    .into_any()
            }
        };
        let link = match self.link {
            Link::Identity => 0,
            Link::Log => 1,
            classes => classes.outputs() + 1,
        };
        Ok((py.get_type::<Self>(), (link, self.intercept, state).into_pyobject(py)?))
    }

    #[staticmethod]
    #[allow(clippy::type_complexity)]
    fn fit<'py>(
        py: Python<'py>,
        arrays: DataArrays,
        count: f64,
        options: Options,
        control: Control,
    ) -> PyResult<(Self, (Matrix<'py>, f64), f64, Bound<'py, PyDict>)> {
        let data = arrays.data()?;
        let settings = options.settings(data)?;
        let fitted = control.run(py, |job| regression::fit(job, data, count, &settings))??;
        let Settings { link, intercept, .. } = settings;
        Ok((
            Self { link, intercept, posterior: fitted.posterior },
            plain(py, link, fitted.estimate)?,
            fitted.spread,
            describe(py, fitted.report)?,
        ))
    }

    #[staticmethod]
    fn fit_groups<'py>(
        py: Python<'py>,
        arrays: DataArrays,
        counts: Option<Input1<f64>>,
        groups: &PyGroups,
        options: Options,
        control: Control,
    ) -> PyResult<Matrix<'py>> {
        let data = arrays.data()?;
        let (settings, counts) = (options.settings(data)?, frequencies(&counts, data)?);
        require(
            groups.0.rows() == data.y.len() && settings.link.outputs() == 1,
            "the groups do not fit",
        )?;
        let all = control
            .run(py, |job| regression::fit_groups(job, data, counts, &groups.0, &settings))?;
        table(py, all, data.columns + usize::from(settings.intercept) + 3)
    }

    /// `targets` has one row for each class.
    #[staticmethod]
    fn project<'py>(
        py: Python<'py>,
        arrays: DataArrays,
        targets: Input2<f64>,
        variance: f64,
        model: (Link, bool),
        control: Control,
    ) -> PyResult<(Matrix<'py>, f64)> {
        let (data, (targets, count), (link, intercept)) = (arrays.data()?, rows(&targets)?, model);
        require(
            count > 0 && count == data.y.len() && targets.len() == count * link.width(),
            "the targets have the wrong shape",
        )?;
        plain(
            py,
            link,
            control.run(py, |job| {
                regression::project(job, data, targets, variance, link, intercept)
            })??,
        )
    }

    #[staticmethod]
    #[allow(clippy::type_complexity)]
    fn select<'py>(
        py: Python<'py>,
        arrays: DataArrays,
        counts: Option<Input1<f64>>,
        options: Options,
        sizes: (usize, usize),
        control: Control,
    ) -> PyResult<(Vec<usize>, Vec<f64>, Vec<(f64, f64)>, Vec<(Matrix<'py>, f64)>)> {
        let (data, (most, folds)) = (arrays.data()?, sizes);
        let (settings, counts) = (options.settings(data)?, frequencies(&counts, data)?);
        require(folds > 1 && data.y.len() > 1, "there must be two folds or more")?;
        let found = control
            .run(py, |job| regression::select(job, data, counts, &settings, most, folds))??;
        let students = found.students.into_iter().map(|student| plain(py, settings.link, student));
        Ok((found.order, found.discrepancies, found.scores, students.collect::<PyResult<_>>()?))
    }

    #[staticmethod]
    fn future_rows<'py>(
        py: Python<'py>,
        arrays: DataArrays,
        options: Options,
        spread: f64,
        count: usize,
        control: Control,
    ) -> PyResult<Matrix<'py>> {
        let data = arrays.data()?;
        let Settings { intercept, predictors, seed, .. } = options.settings(data)?;
        let draw = |job: &Job| {
            Future::new(job, data, intercept)?.draw(
                job,
                data,
                predictors,
                spread,
                count,
                &mut stream(seed, 0),
            )
        };
        table(py, control.run(py, draw)?, data.columns)
    }

    /// One row of means for each class, and the variances of a linear model.
    fn means<'py>(
        &self,
        py: Python<'py>,
        arrays: DataArrays,
        control: Control,
    ) -> PyResult<(Vector<'py>, Vector<'py>)> {
        let (means, variances) = self
            .on_rows(py, arrays, control, |job, rows| self.posterior.means(job, self.link, rows))?;
        Ok((means.into_pyarray(py), variances.into_pyarray(py)))
    }

    fn score<'py>(
        &self,
        py: Python<'py>,
        query: &str,
        arrays: DataArrays,
        control: Control,
    ) -> PyResult<Vector<'py>> {
        let query = match query {
            "logpdf" => Query::LogDensity,
            "cdf" => Query::Cdf,
            "sf" => Query::Sf,
            "ppf" => Query::Quantile,
            other => return Err(unknown("query", other)),
        };
        require(
            matches!(self.link, Link::Identity | Link::Log),
            "classes have only probabilities",
        )?;
        Ok(self
            .on_rows(py, arrays, control, |job, rows| self.posterior.score(job, rows, query))?
            .into_pyarray(py))
    }

    /// Rows of coefficients, class after class, followed by σ in a linear model.
    fn sample<'py>(&self, py: Python<'py>, count: usize, seed: u64) -> PyResult<Matrix<'py>> {
        let (posterior, length) = self.posterior.posterior();
        let draws = belief::draw(py, posterior, length, count, seed)?;
        match self.link {
            Link::Softmax(classes) => {
                table(py, by_class(self.link, self.size(), &draws), classes * self.size())
            }
            _ => table(py, draws, length),
        }
    }

    fn intervals<'py>(&self, py: Python<'py>, level: f64) -> PyResult<Matrix<'py>> {
        let expand = |values: &[f64]| by_class(self.link, self.size(), values);
        match &self.posterior {
            Coefficients::Blend(blend) => belief::intervals(py, blend, self.size(), level),
            Coefficients::Belief(own) => {
                belief::intervals(py, &own.map(expand), self.link.width() * self.size(), level)
            }
        }
    }
}
