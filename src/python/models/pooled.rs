//! Pooled regressions.

use faer::MatRef;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

use super::arrays::{DataArrays, require, rows};
use super::regression::{Counts, Named, Object, with_counts};
use crate::distribution::Query;
use crate::inference::JointNormal;
use crate::inference::sampling::Gaussian;
use crate::python::control::Control;
use crate::python::groups::PyGroups;
use crate::python::input::{Input1, Input2};
use crate::python::output::{Array, Matrix};
use crate::regression::Scaling;
use crate::regression::pooled::{self, Pool, Pooled, Predictive, RawPrior, SharedVariation};
use crate::runtime::{Job, collect};

/// The response, and whether there is an intercept.
type Model = (Named, bool);

/// The columns' centres and units; the prior's mean and the rows of its factor; the groups' states.
type State<'py> = (Input2<'py, f64>, Input2<'py, f64>, Input2<'py, f64>);

/// The numbers of a `SharedVariation`, if there is one.
type Variation = Option<(f64, f64, f64)>;

fn read_variation(numbers: Variation, response: &Named) -> PyResult<Option<SharedVariation>> {
    let facts = response.0.facts();
    let fits = match numbers {
        Some((mean, sd, weight)) => {
            facts.dispersed.is_some()
                && mean.abs() + 4.0 * sd.abs() < f64::MAX.ln()
                && weight > 0.0
                && (weight == 1.0 || facts.always_dispersed().is_none())
        }
        None => facts.always_dispersed().is_none(),
    };
    require(fits, "the prior's dispersion or row weight is that of another kind of model")?;
    Ok(numbers.map(|(mean, sd, weight)| SharedVariation(mean, sd, weight)))
}

/// New rows, their groups, and each group's place in the pool, which is negative if it has none.
#[derive(FromPyObject)]
pub struct NewRows<'py>(DataArrays<'py>, Bound<'py, PyGroups>, Input1<'py, i64>);

/// The posteriors of pooled regressions.
#[pyclass(name = "Pool", module = "mpdfit._core", frozen)]
pub struct PyPool {
    response: Named,
    pool: Pool,
}

/// The number of values that the prior is on, if this response can be pooled.
fn prior_size(response: &Named, size: usize) -> PyResult<usize> {
    let facts = response.0.facts();
    require(facts.width == 1 && size > 0, "this model cannot be pooled")?;
    Ok(size + usize::from(facts.conjugate))
}

impl PyPool {
    fn state_length(&self) -> usize {
        pooled::state_length(&*self.response.0, self.pool.size())
    }

    fn at<'a>(&'a self, rows: &'a NewRows) -> PyResult<Predictive<'a>> {
        let (pool, data, groups) = (&self.pool, rows.0.data()?, &rows.1.get().0);
        let owner = |&owner: &i64| usize::try_from(owner).ok().filter(|&own| own < self.__len__());
        let owners: Vec<_> = rows.2.as_slice()?.iter().map(owner).collect();
        let fits = groups.rows() == data.y.len() && groups.count() == owners.len();
        require(
            fits && data.columns + usize::from(pool.intercept) == pool.size(),
            "the rows do not fit",
        )?;
        Ok(Predictive { pool, response: &*self.response.0, data, groups, owners })
    }
}

#[pymethods]
impl PyPool {
    #[new]
    #[pyo3(signature = (model, state, variation=None))]
    fn new(model: Model, state: State, variation: Variation) -> PyResult<Self> {
        let (response, intercept) = model;
        let variation = read_variation(variation, &response)?;
        let ((scaling, size), (prior, length), (states, each)) =
            (rows(&state.0)?, rows(&state.1)?, rows(&state.2)?);
        let fits = scaling.len() == 2 * size
            && (length, prior.len()) == (prior_size(&response, size)?, length * (length + 1))
            && each == pooled::state_length(&*response.0, size);
        require(fits, "the state is damaged")?;
        let ((centres, units), (mean, factor)) = (scaling.split_at(size), prior.split_at(length));
        let scaling = Scaling { centres: centres.to_vec(), units: units.to_vec() };
        let factor = MatRef::from_row_major_slice(factor, length, length).to_owned();
        let (prior, states) =
            (Gaussian { mean: mean.to_vec(), factor }, collect(states.iter().copied())?);
        Ok(Self { response, pool: Pool { intercept, scaling, prior, states, variation } })
    }

    fn state(&self) -> PyResult<(Matrix, Matrix, Matrix)> {
        let Pool { scaling, prior, states, .. } = &self.pool;
        let factor = Matrix::from(prior.factor.as_ref()).0;
        Ok((
            Matrix([&scaling.centres[..], &scaling.units].concat(), self.pool.size()),
            Matrix([&prior.mean[..], &factor].concat(), prior.size()),
            Matrix(collect(states.iter().copied())?, self.state_length()),
        ))
    }

    fn variation(&self) -> Variation {
        self.pool.variation.map(|SharedVariation(mean, sd, weight)| (mean, sd, weight))
    }

    fn __reduce__(&self, py: Python) -> Object {
        let model = (&self.response.1, self.pool.intercept);
        (py.get_type::<Self>(), (model, self.state()?, self.variation())).into_py_any(py)
    }

    /// The number of groups, with the one that stands for a new key.
    fn __len__(&self) -> usize {
        self.pool.states.len() / self.state_length()
    }

    /// The pool, and its groups' estimates. A prior comes with its origin and any variation.
    #[staticmethod]
    fn fit(
        arrays: DataArrays,
        counts: Counts,
        groups: &PyGroups,
        model: Model,
        prior: Option<(JointNormal, Vec<f64>, Variation)>,
        control: Control,
    ) -> PyResult<(Self, Matrix)> {
        let (data, groups) = (with_counts(&arrays, &counts)?, &groups.0);
        let (response, intercept) = model;
        let size = data.columns + usize::from(intercept);
        let variation =
            prior.as_ref().map(|prior| read_variation(prior.2, &response)).transpose()?;
        let length = prior_size(&response, size)?;
        let prior = prior.map(|(joint, origin, _)| RawPrior { joint, origin });
        let fits = |RawPrior { joint, origin }: &RawPrior| {
            [joint.mean.len(), joint.sd.len(), joint.correlation.len(), origin.len()]
                == [length, length, length * length, size]
        };
        require(prior.as_ref().is_none_or(fits), "the prior does not fit")?;
        require(groups.rows() == data.y.len(), "the groups do not fit")?;
        let fit = |job: &Job| {
            pooled::fit(job, data, groups, &*response.0, intercept, prior.as_ref().zip(variation))
        };
        let Pooled { table, pool } = control.run(fit)?;
        Ok((Self { response, pool }, Matrix(table, size + 3)))
    }

    /// The means, sds and correlations on the raw coefficients, and where the intercept is taken.
    fn prior(&self) -> (Vec<f64>, Vec<f64>, Matrix, Vec<f64>) {
        let RawPrior { joint, origin } = RawPrior::new(&self.pool.prior, &self.pool.scaling);
        (joint.mean, joint.sd, Matrix(joint.correlation, self.pool.prior.size()), origin)
    }

    fn means(&self, rows: NewRows, control: Control) -> PyResult<Array> {
        let predictive = self.at(&rows)?;
        control.run(|job| predictive.means(job)).map(Array)
    }

    fn score(&self, query: Query, rows: NewRows, control: Control) -> PyResult<Array> {
        let predictive = self.at(&rows)?;
        control.run(|job| predictive.score(job, query)).map(Array)
    }

    fn sample(&self, rows: NewRows, count: usize, seed: u64, control: Control) -> PyResult<Matrix> {
        require(count > 0, "there is nothing to draw")?;
        let predictive = self.at(&rows)?;
        Ok(Matrix(control.run(|job| predictive.sample(job, count, seed))?, count))
    }
}
