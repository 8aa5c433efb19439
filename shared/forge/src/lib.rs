//! Git hosts and signers behind one interface.
//!
//! [`connect`] gives a [`Forge`] for one repository. Every operation is safe to repeat, none
//! sleeps, and none reports a failed look-up as absence.
//!
//! All that is particular to a host is in its folder, and `host.rs` lists the folders.

mod config;
mod error;
mod forge;
mod gitea;
mod github;
mod gitlab;
mod host;
mod http;
mod model;
mod review;
mod routing;
mod signer;
mod steps;
pub mod webhook;

pub use config::{Access, AzureIdentity, Cloud, Config, Credential, GitHubApp, Signer, connect};
pub use error::{Error, Result};
pub use forge::{Forge, WriteGuard};
pub use host::Provider;
pub use model::{Checked, Commit, FileChange, Issue, IssueKey, NewCommit, NewPullRequest, Thread};
pub use secrecy::SecretString;
pub use stanch_pulls::{
    ChangeRequest, MergeOutcome, Mergeable, PullRequest, PullRequestState, Review, Routing,
};
