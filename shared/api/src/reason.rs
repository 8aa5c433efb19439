//! Why a request is where it is, as one word for programs.

use serde::{Deserialize, Serialize};

/// A variant's name is its stored spelling, which users' alerts and scripts match on: never rename one.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::IntoStaticStr,
)]
pub enum Reason {
    // Policy.
    Allowed,
    PolicyNotFound,
    RequestNamespaceNotAllowed,
    TargetNotAllowed,
    ActionNotAllowed,
    OutOfBounds,
    NotARevert,
    RepositoryNotAllowed,
    PathNotAllowed,
    WaitingForSlot,
    TargetLocked,
    NoSettings,

    // The settings and the policies themselves.
    Found,
    NotOnPath,
    NoRepositories,
    Reachable,
    Valid,
    UnknownRepository,
    InvalidSelector,

    // Finding and proving the edit.
    Proven,
    Provable,
    AlreadyInGit,
    GitDiffers,
    RepositoryNotListed,
    BranchNotFound,
    BranchMismatch,
    ArchiveUnusable,
    UnsupportedFile,
    EditNotStorable,
    NotDelivered,
    OperatorManaged,
    NotInGit,
    Pinned,
    Unsupported,
    TargetNotFound,
    Ambiguous,
    NotSet,
    SourceNotFound,
    Shared,
    Generated,
    Encrypted,
    ChartVersionUnchanged,
    HostNotAllowed,
    LeavesCheckout,
    LimitExceeded,
    RenderFailed,
    Unproven,
    InvalidChange,

    // Ends before a merge.
    Withdrawn,
    Deleted,
    /// A person closed the pull request unmerged.
    Rejected,
    DeadlineExceeded,
    PlanAltered,
    PolicyChanged,
    RepositoryChanged,
    TargetChanged,
    SourceChanged,
    InputChanged,
    BaseDropped,
    MergeConflict,
    ArchiveDiffers,
    BranchTaken,

    // The pull request.
    BranchMoved,
    Opened,
    Closing,
    ConventionsMet,
    ConventionsUnmet,
    AwaitingReview,
    ChangesRequested,
    Approved,
    ReviewOverdue,
    ForeignCommits,
    /// The change is on its way to an unreviewed merge.
    NotRequired,
    AwaitingChecks,
    NotMergeableYet,
    NotProven,
    OutsideMergeWindow,
    AutoMergeEnabled,
    AutoMergeUnavailable,
    BehindBase,
    MergeCommitPending,
    Merged,

    // Delivery and verification.
    Applied,
    NotApplied,
    AwaitingSync,
    DeliverySuspended,
    ValueNotLive,
    /// The deliverer fails, and Stanch cannot tell that the change is why.
    DeliveryFailed,
    /// The API server refuses the changed object.
    DeliveryRefused,
    /// Helm's upgrade failed on the change, and was rolled back.
    RolledBack,
    Overwritten,
    TargetGone,
    Holding,
    Stable,
    NotStableInTime,
    UpgradeUnfinished,
    CheckNotApplicable,
    NotRolledOut,
    NotYetRun,
    ScaledToZero,
    PodsPending,
    JobFailed,
    WorkloadUnhealthy,
    OOMKilled,
    /// The new limit was exceeded too, so the next raise is due.
    KilledAgain,
    /// A lowered limit was exceeded, so it is put back.
    KilledAfterDecrease,
    KedaNotReady,
    KedaPaused,
    NotScaling,
    StillAtOldMaximum,
    BacklogNotFalling,
    NoBacklogMetric,

    // Something outside the request is in the way.
    Paused,
    RateLimited,
    GitHostUnavailable,
    BadCredential,
    CredentialUnavailable,
    NotFoundOrNoAccess,
    Conflict,
    RefusedByRepository,
    Invalid,
    ClusterLookupFailed,
    SourceUnavailable,

    /// One that a later version wrote, as during an upgrade.
    #[serde(other)]
    Unknown,
}

impl Reason {
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}
