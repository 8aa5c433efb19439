//! Git hosts and signers behind one interface.
//!
//! [`connect`] gives a [`Forge`] for one repository. Every operation is safe to repeat, none
//! sleeps, and none reports a failed look-up as absence.

mod config;
mod error;
mod forge;
mod gitea;
mod github;
mod gitlab;
mod http;
mod model;
mod review;
mod signer;
pub mod webhook;

pub use config::{
    Access, AzureIdentity, Cloud, Config, Credential, GitHubApp, Provider, Signer, connect,
};
pub use error::{Error, Result};
pub use forge::{BRANCH_PREFIX, Forge, WriteGuard};
pub use model::{
    Commit, FileChange, Issue, IssueKey, MergeOutcome, Mergeable, NewCommit, NewPullRequest,
    PullRequest, PullRequestState, Thread,
};
pub use review::Review;
pub use secrecy::SecretString;
