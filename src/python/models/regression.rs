use std::ops::Range;

use faer::MatRef;
use numpy::PyReadwriteArray2;
use numpy::prelude::*;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

use super::approximation::{PyApproximation, draw, intervals};
use super::arrays::{DataArrays, per_row, require, rows};
use super::gibbs::{Normals, describe, unknown};
use crate::distribution::Query;
use crate::linear::{Data, Design};
use crate::python::check::PyScored;
use crate::python::control::Control;
use crate::python::groups::PyGroups;
use crate::python::input::{Input1, Input2};
use crate::python::output::{Array, Matrix};
use crate::regression::check::{self, Model};
use crate::regression::response::{self, Contrasts, Multinomial, Response};
use crate::regression::{self, Coefficients, ConjugateMixture, Dispersion, Estimate, Predictive};
use crate::regression::{Predictors, Prior, Settings, Training};
use crate::runtime::{Job, Result, stream, with_capacity};

// Its arguments are a status word, and any coefficient at fault.
pyo3::create_exception!(mpdfit._core, Refusal, pyo3::exceptions::PyValueError);

pub type Object = PyResult<Py<PyAny>>;

/// A response, and the name and width by which Python knows it.
pub struct Named(pub Box<dyn Response>, pub (String, usize));

impl FromPyObject<'_, '_> for Named {
    type Error = PyErr;

    fn extract(object: Borrowed<PyAny>) -> PyResult<Self> {
        let (name, width) = match object.extract::<usize>() {
            // Pickles of version 0.1 have a number.
            Ok(code @ ..3) => (["normal", "poisson", "binary"][code].to_owned(), 1),
            Ok(classes) => ("multinomial".into(), classes),
            Err(_) => object.extract()?,
        };
        let response = response::named(&name, width).ok_or_else(|| unknown("response", &name))?;
        Ok(Self(response, (name, width)))
    }
}

#[derive(FromPyObject)]
enum Choice<T> {
    Word(String),
    Given(T),
}

/// For each categorical column, the columns that mark its levels.
struct Factors(Vec<Range<usize>>);

impl FromPyObject<'_, '_> for Factors {
    type Error = PyErr;

    fn extract(object: Borrowed<PyAny>) -> PyResult<Self> {
        let ends: Vec<(usize, usize)> = object.extract()?;
        let ordered = ends.iter().flat_map(|&(start, end)| [start, end]).is_sorted();
        require(ordered && ends.iter().all(|(start, end)| start < end), "the levels overlap")?;
        Ok(Self(ends.into_iter().map(|(start, end)| start..end).collect()))
    }
}

/// The response, whether there is an intercept, the prior, the future rows, `tol`, the seed and the
/// categorical columns.
#[derive(FromPyObject)]
pub struct Options<'py>(
    Named,
    bool,
    Choice<Normals>,
    Choice<Input2<'py, f64>>,
    Option<f64>,
    u64,
    Factors,
);

impl Options<'_> {
    fn settings(&self, data: Data) -> PyResult<Settings<'_>> {
        let &Self(Named(ref response, _), intercept, _, _, tol, seed, Factors(ref factors)) = self;
        let size = data.columns + usize::from(intercept);
        require(size > 0, "the model has no coefficients")?;
        require(factors.iter().all(|own| own.end <= data.columns), "the levels do not fit")?;
        let prior = match &self.2 {
            Choice::Word(word) if word == "flat" => Prior::Flat,
            Choice::Word(_) => Prior::Learned,
            Choice::Given(normals) => {
                normals.of_size(size).map(|(mean, sd)| Prior::Normal(mean, sd))?
            }
        };
        let predictors = match &self.3 {
            Choice::Word(word) => match word.as_str() {
                "auto" => Predictors::Auto,
                "observed" => Predictors::Observed,
                "gaussian" => Predictors::Gaussian,
                "smoothed" => Predictors::Smoothed,
                other => return Err(unknown("choice of predictors", other)),
            },
            Choice::Given(given) => {
                let (x, columns) = rows(given)?;
                let fits = columns == data.columns && !x.is_empty();
                require(fits, "predictors has the wrong shape")?;
                Predictors::Given(x)
            }
        };
        Ok(Settings { response: &**response, intercept, prior, predictors, tol, seed, factors })
    }
}

/// The frequencies, where the weights also hold exposures.
pub type Counts<'py> = Option<Input1<'py, f64>>;

pub fn with_counts<'a>(arrays: &'a DataArrays, counts: &'a Counts) -> PyResult<Data<'a>> {
    let data = arrays.data()?;
    Ok(Data { counts: per_row(counts, data.y.len())?, ..data })
}

fn class_rows<'a>(scores: &'a mut PyReadwriteArray2<f64>, width: usize) -> PyResult<&'a mut [f64]> {
    let fits = scores.shape()[0] == width && (width == 1 || !scores.is_empty());
    require(fits && scores.is_c_contiguous(), "the scores have the wrong shape")?;
    Ok(scores.as_slice_mut()?)
}

/// One row of coefficients for each class, and the dispersion.
fn plain(response: &dyn Response, estimate: Estimate) -> (Matrix, f64) {
    let (contrasts, Estimate { coefficients, dispersion }) =
        (response.facts().contrasts(), estimate);
    let size = coefficients.len() / contrasts.predictors();
    (Matrix(contrasts.by_class(size, &coefficients), size), dispersion)
}

/// The posterior of a regression's raw coefficients.
#[pyclass(name = "Regression", module = "mpdfit._core", frozen)]
pub struct PyRegression {
    response: Named,
    intercept: bool,
    posterior: Coefficients,
    dispersion: Option<Dispersion>,
}

#[derive(FromPyObject)]
enum State<'py> {
    Approximate(Bound<'py, PyApproximation>),
    Exact(Vec<f64>, Input2<'py, f64>, Vec<f64>, f64),
}

impl PyRegression {
    /// The contrasts, and the number of coefficients of each.
    fn shape(&self) -> (Contrasts, usize) {
        let contrasts = self.response.0.facts().contrasts();
        (contrasts, self.posterior.posterior().1 / contrasts.predictors())
    }

    fn predictive(&self) -> Predictive<'_> {
        self.posterior.under(&*self.response.0).with(self.dispersion.as_ref())
    }

    fn design(&self, job: &Job, data: Data) -> Result<Design> {
        let size = data.columns + usize::from(self.intercept);
        require(size == self.shape().1, "X has the wrong shape")?;
        Design::in_order(job, data, self.intercept)
    }
}

#[pymethods]
impl PyRegression {
    #[new]
    #[pyo3(signature = (response, intercept, state, dispersion=None))]
    fn new(
        response: Named,
        intercept: bool,
        state: State,
        dispersion: Option<Vec<f64>>,
    ) -> PyResult<Self> {
        let dispersion = dispersion.map(Dispersion::new);
        require(!matches!(dispersion, Some(None)), "the state is damaged")?;
        let posterior = match state {
            State::Approximate(own) => Coefficients::Approximate(own.get().0.clone()),
            State::Exact(origin, basis, nodes, freedom) => {
                let (basis, size) = rows(&basis)?;
                let whole = nodes.len().is_multiple_of(2 + 2 * size) && !nodes.is_empty();
                let square = origin.len() == size && basis.len() == size * size;
                require(whole && square, "the state is damaged")?;
                let basis = MatRef::from_row_major_slice(basis, size, size).to_owned();
                Coefficients::Exact(ConjugateMixture { origin, basis, nodes, freedom })
            }
        };
        Ok(Self { response, intercept, posterior, dispersion: dispersion.flatten() })
    }

    fn __reduce__(&self, py: Python) -> Object {
        let state = match &self.posterior {
            Coefficients::Approximate(own) => PyApproximation(own.clone()).into_py_any(py),
            Coefficients::Exact(ConjugateMixture { origin, basis, nodes, freedom }) => {
                (origin, Matrix::from(basis.as_ref()), nodes, freedom).into_py_any(py)
            }
        };
        let dispersion = self.dispersion.as_ref().map(Dispersion::logs);
        (py.get_type::<Self>(), (&self.response.1, self.intercept, state?, dispersion))
            .into_py_any(py)
    }

    #[staticmethod]
    fn fit(arrays: DataArrays, counts: Counts, options: Options, control: Control) -> Object {
        let (py, data) = (arrays.py(), with_counts(&arrays, &counts)?);
        let settings = options.settings(data)?;
        let fitted = control.run(|job| regression::fit(job, data, &settings))?;
        let estimate = plain(settings.response, fitted.estimate);
        let excess = fitted.variation.as_ref().map(|own| (own.row_weight, own.dispersion.mean()));
        let (posterior, dispersion) =
            (fitted.posterior, fitted.variation.map(|own| own.dispersion));
        let own = Self { response: options.0, intercept: options.1, posterior, dispersion };
        (own, estimate, excess, fitted.spread, describe(py, fitted.report)?).into_py_any(py)
    }

    #[staticmethod]
    fn fit_groups(
        arrays: DataArrays,
        counts: Counts,
        groups: &PyGroups,
        options: Options,
        control: Control,
    ) -> PyResult<Matrix> {
        let (data, groups) = (with_counts(&arrays, &counts)?, &groups.0);
        let settings = options.settings(data)?;
        let width = settings.response.facts().width;
        require(groups.rows() == data.y.len() && width == 1, "the groups do not fit")?;
        let fit = |job: &Job| regression::fit_groups(job, data, groups, &settings);
        Ok(Matrix(control.run(fit)?, data.columns + usize::from(settings.intercept) + 3))
    }

    /// `targets` has one row for each class.
    #[staticmethod]
    fn project(
        arrays: DataArrays,
        targets: Input2<f64>,
        variance: f64,
        model: (Named, bool),
        control: Control,
    ) -> PyResult<(Matrix, f64)> {
        let (data, (targets, count)) = (arrays.data()?, rows(&targets)?);
        let (Named(response, (_, width)), intercept) = model;
        let fits = count > 0 && count == data.y.len() && targets.len() == count * width;
        require(fits, "the targets have the wrong shape")?;
        let fit =
            |job: &Job| regression::project(job, data, targets, variance, &*response, intercept);
        Ok(plain(&*response, control.run(fit)?))
    }

    #[staticmethod]
    fn select(
        py: Python,
        arrays: DataArrays,
        counts: Counts,
        options: Options,
        sizes: (usize, usize),
        control: Control,
    ) -> Object {
        let (data, (most, folds)) = (with_counts(&arrays, &counts)?, sizes);
        let settings = options.settings(data)?;
        require(folds > 1 && data.y.len() > 1, "there must be two folds or more")?;
        let select = |job: &Job| regression::select(job, data, &settings, most, folds);
        let found = control.run(select)?;
        let students = found.students.into_iter().map(|own| plain(settings.response, own));
        let students = students.collect::<Vec<_>>();
        (found.order, found.discrepancies, found.scores, found.suggested, students).into_py_any(py)
    }

    /// Scores each row under a fit without it.
    #[staticmethod]
    fn left_out(
        arrays: DataArrays,
        counts: Counts,
        options: Options,
        control: Control,
    ) -> PyResult<PyScored> {
        let data = with_counts(&arrays, &counts)?;
        let settings = options.settings(data)?;
        control.run(|job| check::left_out(job, data, &settings)).map(PyScored)
    }

    /// Scores new rows under a plain model, and under its posterior if it has one.
    #[staticmethod]
    fn check(
        arrays: DataArrays,
        counts: Counts,
        model: (Named, bool),
        estimate: (Vec<f64>, f64),
        posterior: Option<&Self>,
        control: Control,
    ) -> PyResult<PyScored> {
        let (data, (Named(response, (_, width)), intercept)) =
            (with_counts(&arrays, &counts)?, model);
        let size = data.columns + usize::from(intercept);
        let is_class = |y: &f64| width == 1 || (0.0..width as f64).contains(y);
        let fits =
            estimate.0.len() == width * size && posterior.is_none_or(|own| own.shape().1 == size);
        require(fits && size > 0 && data.y.iter().all(is_class), "the rows do not fit")?;
        let estimate = &Estimate { coefficients: estimate.0, dispersion: estimate.1 };
        let predictive = posterior.map(Self::predictive);
        let model = Model { response: &*response, intercept, estimate, predictive };
        let rows: Vec<_> = data.used().map(|i| (i, data.count(i))).collect();
        control.run(|job| model.score(job, data, &rows)).map(PyScored)
    }

    #[staticmethod]
    fn future_rows(
        arrays: DataArrays,
        options: Options,
        spread: f64,
        count: usize,
        control: Control,
    ) -> PyResult<Matrix> {
        let data = arrays.data()?;
        let settings = options.settings(data)?;
        let draw = |job: &Job| Training::new(job, data, &settings)?.draw(data, spread, count);
        Ok(Matrix(control.run(draw)?, data.columns))
    }

    /// Replaces scores, which have one row for each class, by their means.
    #[staticmethod]
    fn invert_link(response: Named, mut scores: PyReadwriteArray2<f64>) -> PyResult<()> {
        response.0.means(class_rows(&mut scores, response.0.facts().width)?);
        Ok(())
    }

    /// Replaces them by log probabilities.
    #[staticmethod]
    fn log_softmax(mut scores: PyReadwriteArray2<f64>) -> PyResult<()> {
        let width = scores.shape()[0];
        class_rows(&mut scores, width).map(|scores| Multinomial(width).log_means(scores))
    }

    /// A response for each of the sets of scores that a row holds.
    fn simulate(
        &self,
        scores: Input2<f64>,
        dispersions: Input1<f64>,
        exposures: Option<Input1<f64>>,
        seed: u64,
        control: Control,
    ) -> PyResult<Matrix> {
        let (exposures, dispersions) =
            (per_row(&exposures, scores.shape()[0])?, dispersions.as_slice()?);
        let ((scores, length), Named(response, (_, width))) = (rows(&scores)?, &self.response);
        require(length >= *width && !dispersions.is_empty(), "there is nothing to draw")?;
        let sets = (scores, length / width);
        let draw =
            |job: &Job| regression::simulate(job, &**response, sets, dispersions, exposures, seed);
        Ok(Matrix(control.run(draw)?, sets.1))
    }

    /// One row of means for each class, and the variances of a linear model.
    fn means(&self, py: Python, arrays: DataArrays, control: Control) -> Object {
        let (data, predictive) = (arrays.data()?, self.predictive());
        let found = control.run(|job| predictive.means(job, &self.design(job, data)?))?;
        (Array(found.0), Array(found.1)).into_py_any(py)
    }

    fn score(&self, py: Python, query: Query, arrays: DataArrays, control: Control) -> Object {
        let (data, predictive) = (arrays.data()?, self.predictive());
        let score = |job: &Job| predictive.score(job, &self.design(job, data)?, query);
        Array(control.run(score)?).into_py_any(py)
    }

    /// Rows of coefficients, class after class, followed by any dispersion.
    fn sample<'py>(&self, py: Python<'py>, count: usize, seed: u64) -> PyResult<Matrix> {
        let ((posterior, _, length), (contrasts, size)) =
            (self.posterior.posterior(), self.shape());
        let draws = draw(py, posterior, length, count, seed)?;
        match (contrasts.0, &self.dispersion) {
            (1, Some(dispersion)) => {
                let (rng, mut table) = (&mut stream(seed, 1), with_capacity(count * (length + 1))?);
                for draw in draws.chunks(length) {
                    table.extend(draw.iter().copied().chain([dispersion.draw(rng)]));
                }
                Ok(Matrix(table, length + 1))
            }
            (1, None) => Ok(Matrix(draws, length)),
            (classes, _) => Ok(Matrix(contrasts.by_class(size, &draws), classes * size)),
        }
    }

    fn intervals(&self, level: f64) -> PyResult<Matrix> {
        let (contrasts, size) = self.shape();
        let by_class = |values: &[f64]| contrasts.by_class(size, values);
        match &self.posterior {
            Coefficients::Exact(own) => intervals(own, size, level),
            Coefficients::Approximate(own) => {
                intervals(&own.map(by_class), contrasts.0 * size, level)
            }
        }
    }
}
