use super::Chains;

/// What ran, and why.
#[derive(Clone, Debug, Default)]
pub struct Report {
    pub method: &'static str,
    pub reason: String,
    pub passes: usize,
    pub efficiency: Option<f64>,
    pub ess: Option<f64>,
    pub r_hat: Option<f64>,
    pub divergences: Option<usize>,
    pub stages: Option<usize>,
}

impl Report {
    pub fn record(&mut self, chains: &Chains) {
        (self.method, self.ess, self.r_hat) = ("nuts", Some(chains.ess), Some(chains.r_hat));
        self.divergences = Some(chains.divergences);
    }
}
