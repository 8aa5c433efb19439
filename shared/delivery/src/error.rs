//! Why an object cannot be followed to a branch.

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct LookupError(pub String);

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// Nothing was decided. Try again later.
    #[error("cannot read from the cluster: {0}")]
    Lookup(#[from] LookupError),
    /// The same cluster will give the same answer.
    #[error("{message}")]
    Refused { reason: Reason, message: String },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    /// No Flux or Argo CD object confirms that it delivers the target.
    NotDelivered,
    OperatorManaged,
    /// The source is an OCI artifact or a bucket.
    NotInGit,
    /// The source follows a tag or a commit, so a merge would not be delivered.
    Pinned,
}

impl Reason {
    pub(crate) fn because(self, message: String) -> Error {
        Error::Refused {
            reason: self,
            message,
        }
    }
}
