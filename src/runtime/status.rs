use strum::{IntoStaticStr, VariantArray};

/// Whether a group has an estimate, and if not, why. Files hold the discriminants, so a new
/// cause goes last.
#[derive(Clone, Copy, Debug, Default, PartialEq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
#[repr(u8)]
pub enum Status {
    #[default]
    Ok,
    TooFew,
    NoSpread,
    /// The columns of multivariate data are linearly dependent.
    Singular,
    OutsideSupport,
    BadWeight,
    BadExposure,
    BadTrials,
    BadInterval,
    /// The estimate, or a sum on the way to it, does not fit a float.
    OutOfRange,
    NoConvergence,
    /// So many rows are equal that the scale collapses onto them.
    Ties,
    /// The posterior is improper, or D is infinite.
    Diverges,
    /// The members do not all have one support, so D is infinite.
    MovingSupport,
    /// The most draws allowed do not reach the tolerance.
    Imprecise,
    /// No member that was tried gives the data any density.
    Impossible,
    /// No member has the moments that are asked for.
    Unreachable,
    /// A θ that is needed has no finite partition function.
    Unnormalizable,
    /// The predictive has next to no mass within the horizon.
    BadHorizon,
    /// Some direction of the coefficients fits the classes ever better.
    Separated,
    /// The predictive's mean does not settle on the future rows.
    HeavyTail,
    /// One value of a column leaves the others no digits.
    FarValue,
    /// A row lies below the value that it had to exceed to be seen.
    BadEntry,
}

impl Status {
    /// The words that users see, by discriminant.
    pub fn words() -> Vec<&'static str> {
        Self::VARIANTS.iter().map(Into::into).collect()
    }

    pub fn all_ok(statuses: &[Self]) -> bool {
        statuses.iter().fold(0, |any, &status| any | status as u8) == 0
    }

    pub fn into_result(self) -> Result<(), Self> {
        if self == Self::Ok { Ok(()) } else { Err(self) }
    }

    #[inline(always)]
    #[must_use]
    pub fn unless_infinite(self, params: &[f64]) -> Self {
        self.unless(
            !params.iter().fold(true, |all, value| all & (value.abs() <= f64::MAX)),
            Self::OutOfRange,
        )
    }

    /// Chains checks without branching: the first that fails names the cause.
    #[inline(always)]
    #[must_use]
    pub fn unless(self, failed: bool, cause: Self) -> Self {
        if (self == Self::Ok) & failed { cause } else { self }
    }
}
