//! Failures worth retrying, and refusals that need a person.

use serde::Serialize;

const MAX_NAMES_IN_A_MESSAGE: usize = 5;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// Nothing was decided: a host, a look-up or this machine failed. Try again later.
    #[error("{0}")]
    Transient(String),
    /// The same repository and cluster will give the same answer.
    #[error(transparent)]
    Refused(#[from] Refusal),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, thiserror::Error)]
#[error("{message}")]
pub struct Refusal {
    pub reason: Reason,
    pub message: String,
    /// The file that a person should look at first.
    pub file: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Reason {
    /// Git already holds the desired value.
    AlreadyDesired,
    /// Git holds neither the previous nor the desired value.
    Diverged,
    /// No Flux or Argo CD object confirms that it delivers the target.
    NotDelivered,
    OperatorManaged,
    /// The source is an OCI artifact, a bucket or another repository.
    NotInGit,
    /// The source follows a tag or a commit, so a merge would not be delivered.
    Pinned,
    Unsupported,
    TargetNotFound,
    Ambiguous,
    /// The target does not set the field.
    NotSet,
    /// No text in the repository becomes the value.
    SourceNotFound,
    /// The value feeds something else too, and the target has no layer of its own.
    Shared,
    Generated,
    Encrypted,
    /// Flux would ignore the edit until the chart's version changes.
    ChartVersionUnchanged,
    HostNotAllowed,
    LeavesCheckout,
    LimitExceeded,
    RenderFailed,
    /// The edit would change more than was planned, or not what was planned.
    Unproven,
    InvalidChange,
}

impl From<stanch_delivery::Error> for Error {
    fn from(error: stanch_delivery::Error) -> Self {
        use stanch_delivery::Reason as Untraced;
        let stanch_delivery::Error::Refused { reason, message } = error else {
            return Self::Transient(error.to_string());
        };
        let reason = match reason {
            Untraced::NotDelivered => Reason::NotDelivered,
            Untraced::OperatorManaged => Reason::OperatorManaged,
            Untraced::NotInGit => Reason::NotInGit,
            Untraced::Pinned => Reason::Pinned,
        };
        reason.because(message)
    }
}

impl Reason {
    pub(crate) fn because(self, message: impl Into<String>) -> Error {
        Error::Refused(Refusal {
            reason: self,
            message: message.into(),
            file: None,
        })
    }
}

impl Error {
    /// Names the likeliest file, unless a more exact one is already named.
    pub(crate) fn in_file(mut self, file: &str) -> Self {
        if let Self::Refused(refusal) = &mut self {
            refusal.file.get_or_insert_with(|| file.to_owned());
        }
        self
    }

    pub fn reason(&self) -> Option<Reason> {
        match self {
            Self::Transient(_) => None,
            Self::Refused(refusal) => Some(refusal.reason),
        }
    }

    pub(crate) fn io(action: &str, cause: impl std::fmt::Display) -> Self {
        Self::Transient(format!("cannot {action}: {cause}"))
    }
}

/// Runs heavy work off the async runtime's threads.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work)
        .await
        .map_err(|cause| Error::io("finish the work", cause))?
}

/// The first few names, for a message.
pub(crate) fn listed(names: impl IntoIterator<Item = String>) -> String {
    let mut names = names.into_iter();
    let shown = names
        .by_ref()
        .take(MAX_NAMES_IN_A_MESSAGE)
        .collect::<Vec<_>>()
        .join(", ");
    match names.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}
