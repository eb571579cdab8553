//! What kind of distribution a member is, as far as its sums depend on that.

#[derive(Clone, Copy, Debug)]
pub enum Form {
    Normal {
        mean: f64,
        sd: f64,
    },
    Gamma {
        shape: f64,
        log_mean: f64,
    },
    /// The logarithm of a gamma variable whose mean is e^`mode`.
    LogGamma {
        shape: f64,
        mode: f64,
    },
    /// An infinite shape makes it a Poisson.
    NegativeBinomial {
        shape: f64,
        mean: f64,
    },
    Binomial {
        trials: f64,
        p: f64,
        q: f64,
    },
    /// The logit of a Beta(a, b) variable, moved by some amount.
    LogitBeta {
        a: f64,
        b: f64,
    },
    /// Its `bulk` is a location and a scale, in which alone it differs from its family's others.
    Located,
    Other,
}
