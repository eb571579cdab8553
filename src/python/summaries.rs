use std::borrow::Cow;
use std::sync::Arc;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use strum::VariantArray;

use super::columns::RowArrays;
use super::control::Control;
use super::family::PyFamily;
use super::groups::PyGroups;
use super::input::Input1;
use super::output::Array;
use super::structure::Priors;
use crate::batch::{Fault, Summaries};
use crate::pooling::{self, Learned};
use crate::runtime::{Status, checked_chunks, collect, reserve};

/// The group, the row, the status and the value.
type FaultRow = (usize, usize, u8, f64);

pub fn status(code: u8) -> PyResult<Status> {
    Status::VARIANTS
        .get(code as usize)
        .copied()
        .ok_or_else(|| PyValueError::new_err(format!("there is no status {code}")))
}

#[pyclass(name = "Summaries", module = "mpdfit._core", frozen)]
pub struct PySummaries(pub Arc<Summaries>);

impl From<Summaries> for PySummaries {
    fn from(summaries: Summaries) -> Self {
        Self(Arc::new(summaries))
    }
}

#[pymethods]
impl PySummaries {
    #[new]
    fn new(
        family: &PyFamily,
        arrays: RowArrays,
        groups: &PyGroups,
        control: Control,
    ) -> PyResult<Self> {
        let rows = arrays.rows();
        Ok(control.run(|job| Summaries::new(job, &*family.0, &rows, &groups.0))?.into())
    }

    #[staticmethod]
    #[pyo3(signature = (family, values, missing, faults, fractions=None))]
    fn from_parts(
        family: &PyFamily,
        values: Input1<f64>,
        missing: Input1<i64>,
        faults: Vec<FaultRow>,
        fractions: Option<Input1<f64>>,
    ) -> PyResult<Self> {
        let fault = |(group, row, code, value): FaultRow| {
            Ok(Fault { group, row, status: status(code)?, value })
        };
        let faults = faults.into_iter().map(fault).collect::<PyResult<_>>()?;
        let copy = |array: Input1<f64>| match array.as_slice() {
            Ok(values) => collect(values.iter().copied()),
            Err(_) => collect(array.as_array().iter().copied()),
        };
        let summaries =
            Summaries::from_parts(family.0.layout(), copy(values)?, missing.as_slice()?, faults)?
                .with_fractions(fractions.map(copy).transpose()?.unwrap_or_default())?;
        let mut all = (0..summaries.count()).map(|group| summaries.get(group));
        match family.0.implicit().is_none_or(|implicit| all.all(|own| implicit.is_sound(own))) {
            true => Ok(summaries.into()),
            false => Err(PyValueError::new_err("these are not the summaries of this family")),
        }
    }

    #[staticmethod]
    fn merge(
        family: &PyFamily,
        parts: Vec<Bound<Self>>,
        groups: &PyGroups,
        control: Control,
    ) -> PyResult<Self> {
        let parts: Vec<&Summaries> = parts.iter().map(|part| &*part.get().0).collect();
        Ok(control.run(|job| Summaries::merge(job, &*family.0, &parts, &groups.0))?.into())
    }

    fn __len__(&self) -> usize {
        self.0.count()
    }

    /// The count of numbers that they hold.
    #[getter]
    fn size(&self) -> usize {
        self.0.size()
    }

    fn take(&self, groups: Input1<i64>) -> PyResult<Self> {
        Ok(self
            .0
            .take(&groups.as_array().iter().map(|&group| group as usize).collect::<Vec<_>>())?
            .into())
    }

    /// A Categorical's summaries, with class `i` as class `places[i]` of so many `classes`.
    fn relabel(&self, places: Input1<u32>, classes: usize) -> PyResult<Self> {
        Ok(self.0.relabel(places.as_slice()?, classes)?.into())
    }

    pub fn values(&self) -> PyResult<Array> {
        let values = match self.0.table(0..self.0.count())? {
            Cow::Borrowed(values) => collect(values.iter().copied())?,
            Cow::Owned(values) => values,
        };
        Ok(Array(values))
    }

    fn counts(&self) -> PyResult<Array> {
        Ok(Array(collect((0..self.0.count()).map(|group| self.0.get(group)[0]))?))
    }

    fn missing(&self) -> PyResult<Array<i64>> {
        Ok(Array(self.0.missing()?))
    }

    /// One for each group, or none if all are 1.
    fn fractions(&self) -> PyResult<Array> {
        Ok(Array(collect(self.0.fractions().iter().copied())?))
    }

    fn faults(&self) -> Vec<FaultRow> {
        self.0
            .faults(0..self.0.count())
            .iter()
            .map(|fault| (fault.group, fault.row, fault.status as u8, fault.value))
            .collect()
    }

    /// The largest of the groups' own horizons.
    fn horizon(&self, py: Python, family: &PyFamily) -> PyResult<Option<f64>> {
        self.0.check_layout(family.0.layout())?;
        Control::plain(py).run(|_| {
            let _room = self.0.reserve(0..self.0.count())?;
            let groups = checked_chunks(0..self.0.count(), 1 << 10).flatten();
            Ok(groups.filter_map(|group| family.0.censoring(self.0.get(group)).1).reduce(f64::max))
        })
    }

    /// Each group's weight of rows that count towards the fewest that an estimate needs.
    fn uncensored<'py>(&self, py: Python<'py>, family: &PyFamily) -> PyResult<Array> {
        self.0.check_layout(family.0.layout())?;
        let weights = Control::plain(py).run(|_| {
            let _room = self.0.reserve(0..self.0.count())?;
            collect((0..self.0.count()).map(|group| family.0.censoring(self.0.get(group)).0))
        })?;
        Ok(Array(weights))
    }

    /// The first group's rows, one after another, if its summary lists them.
    fn rows(&self) -> Option<Array> {
        let rows = (self.0.count() > 0).then(|| self.0.rows(0))??;
        Some(Array(rows.to_vec()))
    }

    fn learning_sample<'py>(
        &self,
        py: Python<'py>,
        family: &PyFamily,
        hashes: Input1<u64>,
    ) -> PyResult<Array<i64>> {
        let hashes = hashes.as_slice()?;
        let chosen = Control::plain(py).run(|_| {
            let _room = (self.0.reserve(0..self.0.count())?, reserve(2 * size_of_val(hashes))?);
            pooling::learning_sample(&*family.0, &self.0, hashes)
        })?;
        Ok(chosen.into())
    }

    fn check_sample(&self, family: &PyFamily, hashes: Input1<u64>) -> PyResult<Array<i64>> {
        Ok(pooling::check::check_sample(&*family.0, &self.0, hashes.as_slice()?).into())
    }

    fn sites(&self, family: &PyFamily, priors: Priors, control: Control) -> PyResult<Array> {
        let (centre, cavities, _room) =
            (&priors.0, priors.table()?, self.0.reserve(0..self.0.count())?);
        Ok(Array(
            control
                .run(|job| pooling::structure::sites(job, &*family.0, &self.0, centre, cavities))?,
        ))
    }

    fn learn(&self, family: &PyFamily, control: Control) -> PyResult<Vec<Vec<f64>>> {
        let _room = self.0.reserve(0..self.0.count())?;
        Ok(match control.run(|job| pooling::learn(job, &*family.0, &self.0))? {
            Learned::Joint(prior) => vec![prior.mean, prior.sd, prior.correlation],
            Learned::Dirichlet(shapes) => vec![shapes],
            Learned::NormalInverseWishart(prior) => {
                vec![prior.mean, vec![prior.count, prior.df], prior.scale]
            }
        })
    }
}
