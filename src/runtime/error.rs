use super::Status;

/// Why a call failed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("interrupted")]
    Interrupted,
    #[error("{0}")]
    Invalid(String),
    /// One group has no estimate, perhaps for the sake of one column. See [`settle`].
    #[error("there is no estimate: {}", <&str>::from(status))]
    Refused { status: Status, column: Option<usize> },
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

impl From<Status> for Error {
    fn from(status: Status) -> Self {
        Self::Refused { status, column: None }
    }
}

/// Keeps one group's failure apart from those that end the whole call.
pub fn settle<T>(outcome: Result<T>) -> Result<Result<T, Status>> {
    match outcome {
        Err(Error::Refused { status, .. }) => Ok(Err(status)),
        other => other.map(Ok),
    }
}

impl Error {
    pub fn invalid(message: impl Into<String>) -> Self {
        Self::Invalid(message.into())
    }
}
