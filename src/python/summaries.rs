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
use crate::batch::{Fault, Removed, Shares, Skipped, Summaries};
use crate::family::{Row, RowList};
use crate::pooling::{self, Learned};
use crate::runtime::{Status, checkpoint, collect, reserve};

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

    /// The numbers of missing and invalid rows, and the fractions and fadings, may each be empty.
    #[staticmethod]
    fn from_parts(
        family: &PyFamily,
        values: Input1<f64>,
        skipped: [Input1<i64>; 2],
        faults: Vec<FaultRow>,
        shares: [Input1<f64>; 2],
    ) -> PyResult<Self> {
        let fault = |(group, row, code, value): FaultRow| {
            Ok(Fault { group, row, status: status(code)?, value })
        };
        let faults = faults.into_iter().map(fault).collect::<PyResult<_>>()?;
        let copy = |array: Input1<f64>| match array.as_slice() {
            Ok(values) => collect(values.iter().copied()),
            Err(_) => collect(array.as_array().iter().copied()),
        };
        let [missing, invalid] = skipped.map(|counts| Skipped::new(&counts.as_array().to_vec()));
        let [fractions, fadings] = shares.each_ref().map(|own| own.as_array());
        let shares = |(group, &fraction)| Shares {
            fraction,
            fading: fadings.get(group).copied().unwrap_or(1.0),
        };
        let removed = Removed { missing, invalid, faults };
        let summaries = Summaries::from_parts(family.0.layout(), copy(values)?, removed)?
            .with_shares(fractions.iter().enumerate().map(shares).collect())?;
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

    /// Of a hurdle's summaries, those of one part, which has this family.
    fn part(&self, index: usize, family: &PyFamily) -> PyResult<Self> {
        Ok(self.0.part(index, family.0.layout())?.into())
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
        Ok(Array(self.0.removed().missing.counts(self.0.count())?))
    }

    fn invalid(&self) -> PyResult<Array<i64>> {
        Ok(Array(self.0.removed().invalid.counts(self.0.count())?))
    }

    /// One for each group, or none if all are 1.
    fn fractions(&self) -> PyResult<Array> {
        Ok(Array(collect(self.0.shares().iter().map(|own| own.fraction))?))
    }

    /// Likewise.
    fn fadings(&self) -> PyResult<Array> {
        let has_faded = self.0.shares().iter().any(|own| own.fading != 1.0);
        let shares = if has_faded { self.0.shares() } else { &[] };
        Ok(Array(collect(shares.iter().map(|own| own.fading))?))
    }

    fn aged(&self, family: &PyFamily, half_lives: f64, control: Control) -> PyResult<Self> {
        Ok(control.run(|_| self.0.aged(&*family.0, half_lives))?.into())
    }

    fn settled(&self, family: &PyFamily, control: Control) -> PyResult<Self> {
        Ok(control.run(|_| self.0.settled(&*family.0))?.into())
    }

    fn faults(&self) -> Vec<FaultRow> {
        self.0
            .faults(0..self.0.count())
            .iter()
            .map(|fault| (fault.group, fault.row, fault.status as u8, fault.value))
            .collect()
    }

    /// Each group's own horizon, which is infinite unless some row is censored above.
    fn horizons(&self, py: Python, family: &PyFamily) -> PyResult<Array> {
        self.0.check_layout(family.0.layout())?;
        let horizon = |group| family.0.censoring(self.0.get(group)).1.unwrap_or(f64::INFINITY);
        let horizons = Control::plain(py).run(|_| {
            let _room = self.0.reserve(0..self.0.count())?;
            collect((0..self.0.count()).inspect(|_| checkpoint()).map(horizon))
        })?;
        Ok(Array(horizons))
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

    /// If the first group's summary lists its rows, the value, weight, upper end and entry of each.
    fn rows(&self, family: &PyFamily) -> PyResult<Option<Array>> {
        let list = RowList(family.0.layout());
        self.0.check_layout(list.0)?;
        let numbers = |row: Row| [row.value, row.weight, row.upper, row.entry];
        let has_rows =
            self.0.count() > 0 && list.0.per_row > 0 && list.0.summary == RowList::HEADER;
        Ok(has_rows.then(|| Array(list.rows(self.0.get(0)).flat_map(numbers).collect())))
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

    fn learn(
        &self,
        family: &PyFamily,
        is_pilot: bool,
        control: Control,
    ) -> PyResult<Vec<Vec<f64>>> {
        let _room = self.0.reserve(0..self.0.count())?;
        Ok(match control.run(|job| pooling::learn(job, &*family.0, &self.0, is_pilot))? {
            Learned::Joint(prior) => vec![prior.mean, prior.sd, prior.correlation],
            Learned::Dirichlet(shapes) => vec![shapes],
            Learned::NormalInverseWishart(prior) => {
                vec![prior.mean, vec![prior.count, prior.df], prior.scale]
            }
        })
    }
}
