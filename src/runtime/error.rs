/// Why a whole call failed. A single group's failure is a `Status`, not an error.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("interrupted")]
    Interrupted,
    #[error("{0}")]
    Invalid(String),
    /// The data admit no answer. The message names the cause and the way out.
    #[error("{0}")]
    NoEstimate(String),
    /// What a function of the caller's failed with.
    #[error(transparent)]
    Callback(Box<dyn std::error::Error + Send + Sync>),
    #[error("there is not enough memory for another {} MiB: split the call", .0.div_ceil(1 << 20))]
    OutOfMemory(usize),
    #[error("could not start the worker threads: {0}")]
    Threads(#[from] rayon::ThreadPoolBuildError),
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub fn invalid(message: impl Into<String>) -> Self {
        Self::Invalid(message.into())
    }
}
