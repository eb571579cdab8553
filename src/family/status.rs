/// Whether a group has an estimate, and if not, why.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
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
}

impl Status {
    /// The word that users see, by discriminant.
    pub const WORDS: &[&str] = &[
        "ok",
        "too_few",
        "no_spread",
        "singular",
        "outside_support",
        "bad_weight",
        "bad_exposure",
        "bad_trials",
        "bad_interval",
        "out_of_range",
        "no_convergence",
    ];

    pub fn all_ok(statuses: &[Self]) -> bool {
        statuses.iter().fold(0, |any, &status| any | status as u8) == 0
    }

    /// Chains checks without branching: the first that fails names the cause.
    #[inline(always)]
    #[must_use]
    pub fn unless(self, failed: bool, cause: Self) -> Self {
        if (self == Self::Ok) & failed { cause } else { self }
    }
}
