//! Learning a prior with levels and covariates. A sweep crosses as plain values, so that Dask can
//! ship it.

use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::control::Control;
use super::input::Input1;
use super::output::Array;
use crate::family::Joint;
use crate::inference::JointNormal;
use crate::pooling::structure::{self, Design, Effects, Parameters, Slopes, Structure, Sweep};
use crate::runtime::collect;

/// A learned prior, and each group's own mean and covariance in its sds, if it has structure.
/// Behind a hurdle, the prior of the zeros follows, and each row ends in its mean and variance.
#[derive(FromPyObject)]
pub struct Priors<'py>(pub JointNormal, Input1<'py, f64>, Option<JointNormal>);

impl Priors<'_> {
    /// The numbers in a row that belong to the first prior, and all of them.
    fn widths(&self) -> (usize, usize) {
        let size = self.0.mean.len();
        (size + size * size, size + size * size + 2 * usize::from(self.2.is_some()))
    }

    pub fn table(&self) -> PyResult<&[f64]> {
        let table = self.1.as_slice()?;
        let fits =
            (1..=2).contains(&self.0.mean.len()) && table.len().is_multiple_of(self.widths().1);
        fits.ok_or_else(|| PyValueError::new_err("these are not the groups' priors"))?;
        Ok(table)
    }

    /// One for each group, or the one for all.
    pub fn each(&self) -> PyResult<Vec<Joint>> {
        let (joint, zero, table) =
            (Joint::from(&self.0), self.2.as_ref().map(Joint::from), self.table()?);
        let both = |own: Joint, zero: Option<Joint>| Joint {
            hurdle: zero.map_or([0.0; 2], |zero| [zero.mean[0], zero.inverse_sd[0]]),
            ..own
        };
        let (first, width) = self.widths();
        let own = |row: &[f64]| {
            both(joint.part(&row[..first]), zero.map(|zero| zero.part(&row[first..])))
        };
        Ok(if table.is_empty() {
            vec![both(joint, zero)]
        } else {
            collect(table.chunks(width).map(own))?
        })
    }
}

/// The fields of a [`Sweep`], but for its result.
#[derive(FromPyObject)]
pub struct Last<'py>(usize, Vec<usize>, Vec<f64>, Input1<'py, f64>, Input1<'py, f64>, f64, f64);

/// The number of groups, each level's codes, and the covariates.
#[derive(FromPyObject)]
pub struct DesignArrays<'py>(usize, Vec<Input1<'py, u32>>, Input1<'py, f64>);

#[pyfunction]
pub fn sweep(
    py: Python,
    parameters: Parameters,
    design: DesignArrays,
    sites: Input1<f64>,
    last: Last,
    control: Control,
) -> PyResult<Py<PyAny>> {
    let (DesignArrays(groups, levels, covariates), sites) = (design, sites.as_slice()?);
    let levels = levels.iter().map(|codes| codes.as_slice()).collect::<Result<Vec<_>, _>>()?;
    let (Last(number, kept, covariances, means, cavities, change, damping), covariates) =
        (last, covariates.as_slice()?);
    let copy = |array: Input1<f64>| PyResult::Ok(collect(array.as_slice()?.iter().copied())?);
    let (means, cavities) = (copy(means)?, copy(cavities)?);
    let last =
        Sweep { number, levels: kept, covariances, means, cavities, change, damping, result: None };
    let next = control.run(|job| {
        structure::sweep(job, parameters, &Design::new(groups, &levels, covariates)?, sites, &last)
    })?;
    let effects = |Effects { level, parents, table, root }| {
        (level, Array(parents), Array(table), Array(root))
    };
    let result = |Structure { intercept, chains, slopes }| {
        let chains: Vec<Vec<_>> =
            chains.into_iter().map(|chain| chain.into_iter().map(effects).collect()).collect();
        (
            intercept,
            chains,
            slopes.map(|Slopes { scales, means, covariance }| (scales, means, covariance)),
        )
    };
    let fields = |own: Sweep| {
        (
            own.number,
            own.levels,
            own.covariances,
            Array(own.means),
            Array(own.cavities),
            own.change,
            own.damping,
            own.result.map(result),
        )
    };
    next.map(fields).into_py_any(py)
}
