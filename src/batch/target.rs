//! Which of a fit's distributions is meant.

use crate::distribution::{Calibration, Distribution, MOST_TERMS, SumCalibration};
use crate::runtime::{Error, Result};

pub enum Target {
    Estimate,
    Predictive,
    Calibrated(Box<Calibration>),
    /// The total of so many future values: one number for all groups, or one for each.
    Sum(Vec<u32>, Option<Box<SumCalibration>>),
}

impl Target {
    pub fn sum(terms: Vec<u32>, calibration: Option<Calibration>) -> Result<Self> {
        match terms.iter().find(|k| !(1..=MOST_TERMS).contains(k)) {
            Some(k) => Err(Error::invalid(format!("k must be from 1 to {MOST_TERMS}, not {k}"))),
            None => Ok(Self::Sum(terms, calibration.map(SumCalibration::new).map(Box::new))),
        }
    }

    /// How many future values are added up in this group.
    pub(super) fn terms(&self, group: usize) -> Result<u32> {
        let Self::Sum(terms, _) = self else { return Ok(1) };
        let own = terms.get(if terms.len() == 1 { 0 } else { group });
        own.copied().ok_or_else(|| Error::invalid("there must be one k for each group"))
    }

    pub(super) fn check_new_key(&self) -> Result<()> {
        match self {
            Self::Sum(terms, _) if terms.len() != 1 => Err(Error::invalid(
                "k was given for each fitted group, so a new key has none: give one k for all",
            )),
            _ => Ok(()),
        }
    }

    /// Applies any calibration to the predictive of a group with the weight `n`.
    pub(super) fn calibrate(
        &self,
        group: usize,
        n: f64,
        predictive: Box<dyn Distribution>,
    ) -> Result<Box<dyn Distribution>> {
        let calibrated = match self {
            Self::Calibrated(calibration) => calibration.apply(n, predictive),
            Self::Sum(_, Some(calibration)) => calibration.apply(n, self.terms(group)?, predictive),
            _ => Some(predictive),
        };
        calibrated.ok_or_else(|| Error::invalid("the calibration does not suit this distribution"))
    }
}
