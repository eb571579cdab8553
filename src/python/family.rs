use std::sync::Arc;

use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::{PyTraverseError, PyVisit};

use super::callbacks::{self, Callback, Functions};
use super::control::Control;
use super::input::Input2;
use super::output::Array;
use crate::estimate::{Bare, Censoring, Engine, GivenDraws, Hurdle, Sampling, Scalar, Spec};
use crate::family::user::{Custom, MaximumEntropy, Support, ThetaPrior};
use crate::family::*;
use crate::inference::{JointNormal, ScalarPrior};
use crate::project::{NaturalForm, match_moments};
use crate::runtime::{Output, collect};

/// With the family come the Python objects that it needs: the user's functions, or the family that
/// it wraps. They may refer back to a fit, so the garbage collector must see them.
#[pyclass(name = "Family", module = "mpdfit._core", frozen)]
pub struct PyFamily(pub Arc<dyn Engine>, Vec<Callback>);

impl PyFamily {
    fn new(spec: Spec) -> PyResult<Self> {
        Ok(Self(spec.engine()?, Vec::new()))
    }

    fn sampled(
        sampler: impl Sampler + 'static,
        (tolerance, seed): (f64, u64),
        held: &[Callback],
    ) -> PyResult<Self> {
        let spec = Spec::Sampled(Box::new(sampler), Sampling { tolerance, seed });
        Ok(Self(spec.engine()?, held.to_vec()))
    }

    /// Maps each row of `points`, which has one number for each statistic, to `width` numbers.
    fn map_points(
        &self,
        points: Input2<f64>,
        width: impl Fn(usize) -> usize,
        control: Control,
        write: impl Fn(&dyn NaturalForm, &[f64], &mut [f64]) + Sync,
    ) -> PyResult<Array> {
        let form = self
            .0
            .family()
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
        let tasks = collect(view.outer_iter().map(move |point| (point, cut(width))))?;
        control.run(|job| {
            job.map(tasks, |(point, out)| {
                write(form, &point.to_vec(), out.claim());
                self.0.family().raised()
            })
        })?;
        Ok(Array(table.finish()))
    }
}

#[pymethods]
impl PyFamily {
    #[staticmethod]
    fn scalar(
        name: String,
        df: f64,
        known: Option<(usize, f64)>,
        prior: (Prior, f64),
        rows: (bool, bool, bool),
        horizons: [Option<f64>; 2],
    ) -> PyResult<Self> {
        let (prior, row_weight) = prior;
        let known = known.map(|(index, value)| Known { index: index.min(1), value });
        let censoring =
            Censoring { present: rows.0, has_entries: rows.1, above_zero: rows.2, horizons };
        Self::new(Spec::Scalar(Scalar { name, df, known, prior, row_weight, censoring }))
    }

    #[staticmethod]
    fn hurdle(zero: &Self, positive: &Self) -> Self {
        Self(Arc::new(Hurdle { zero: zero.0.clone(), positive: positive.0.clone() }), Vec::new())
    }

    #[staticmethod]
    fn categorical(prior: Vec<f64>) -> PyResult<Self> {
        if prior.is_empty() {
            return Err(PyValueError::new_err("there must be at least one category"));
        }
        Self::new(Spec::Categorical(Categorical { prior }))
    }

    #[staticmethod]
    fn multivariate_normal(
        size: usize,
        prior: Option<(Vec<f64>, f64, f64, Vec<f64>)>,
    ) -> PyResult<Self> {
        let prior =
            prior.map(|(mean, count, df, scale)| NormalInverseWishart { mean, count, df, scale });
        Self::new(Spec::MultivariateNormal(MultivariateNormal::new(size, prior)?))
    }

    #[staticmethod]
    fn free_mean(
        means: Vec<f64>,
        sds: Vec<f64>,
        df: f64,
        scale: Vec<f64>,
        sampling: (f64, u64),
    ) -> PyResult<Self> {
        let prior =
            NormalInverseWishart { mean: sds.iter().map(|_| 0.0).collect(), count: 0.0, df, scale };
        let flat = MultivariateNormal::new(means.len(), Some(prior))?;
        Self::sampled(FreeMean { flat, means, sds }, sampling, &[])
    }

    #[staticmethod]
    fn dirichlet(
        size: usize,
        priors: Vec<ScalarPrior>,
        joint: Option<JointNormal>,
        sampling: (f64, u64),
    ) -> PyResult<Self> {
        let prior = match joint {
            Some(joint) => ShapePrior::joint(&joint).filter(|_| joint.mean.len() == size),
            None => {
                Some(if priors.len() == size { ShapePrior::Each(priors) } else { ShapePrior::Flat })
            }
        };
        let prior = prior.ok_or_else(|| {
            PyValueError::new_err(format!("the prior is not one of {size} shapes"))
        })?;
        Self::sampled(Dirichlet::new(size, prior)?, sampling, &[])
    }

    #[staticmethod]
    fn maximum_entropy(
        describe: Callback,
        size: usize,
        support: (bool, Vec<f64>),
        prior: (Vec<ScalarPrior>, f64, Vec<f64>),
        sampling: (f64, u64),
    ) -> PyResult<Self> {
        let support = match support {
            (true, ends) if ends.len() == 2 => Support::Interval(ends[0], ends[1]),
            (_, values) => Support::Set(values),
        };
        let prior = match prior {
            (each, ..) if each.len() == size => ThetaPrior::Each(each),
            (_, count, moments) if moments.len() == size => {
                ThetaPrior::Conjugate { count, moments }
            }
            _ => ThetaPrior::Jeffreys,
        };
        let family =
            MaximumEntropy::new(callbacks::describe(describe.clone()), size, support, prior)?;
        Self::sampled(family, sampling, &[describe])
    }

    #[staticmethod]
    fn custom(
        functions: [Callback; 2],
        priors: Vec<ScalarPrior>,
        sampling: (f64, u64),
    ) -> PyResult<Self> {
        let family = Custom::new(Box::new(Functions(functions.clone())), priors, sampling.1);
        Self::sampled(family, sampling, &functions)
    }

    fn __traverse__(&self, visit: PyVisit) -> Result<(), PyTraverseError> {
        self.1.iter().try_for_each(|object| object.traverse(&visit))
    }

    fn bare(this: Bound<Self>) -> PyResult<Self> {
        Ok(Self(Arc::new(Bare(this.get().0.clone())), vec![this.extract()?]))
    }

    /// The length of a summary, unless it holds the rows.
    /// For unbounded counts: the first free value, times this, is the logarithm of the mean.
    fn log_mean_sign(&self) -> Option<f64> {
        let Learning::Joint(learner) = self.0.family().learning()? else { return None };
        learner.log_mean_sign()
    }

    fn summary_length(&self) -> Option<usize> {
        Some(self.0.layout()).filter(|layout| layout.per_row == 0).map(|layout| layout.summary)
    }

    fn with_draws(this: Bound<Self>, count: usize) -> PyResult<Self> {
        Ok(Self(
            Arc::new(GivenDraws { engine: this.get().0.clone(), count }),
            vec![this.extract()?],
        ))
    }

    fn cumulants(&self, thetas: Input2<f64>, control: Control) -> PyResult<Array> {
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

    fn solve(&self, moments: Input2<f64>, control: Control) -> PyResult<Array> {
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
