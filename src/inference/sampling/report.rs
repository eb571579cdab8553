/// What found a posterior.
#[derive(Clone, Copy, Debug, Default, PartialEq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Algorithm {
    /// A closed form, or a quadrature over one.
    Exact,
    #[default]
    Rounds,
    Importance,
    Nuts,
    Smc,
}

/// What ran, and why.
#[derive(Clone, Debug, Default)]
pub struct Report {
    pub algorithm: Algorithm,
    /// For the user to read.
    pub reason: String,
    pub passes: usize,
    pub efficiency: Option<f64>,
    pub ess: Option<f64>,
    pub r_hat: Option<f64>,
    pub divergences: Option<usize>,
    pub stages: Option<usize>,
}
