//! One contract, run against real Gitea and the stand-ins for GitHub and GitLab, and then what is
//! particular to each.

/// Runs each named `async fn(Host)` of the module once on every host.
macro_rules! on_every_host {
    ($($case:ident),+ $(,)?) => {
        on_every_host!(@host gitea Gitea $($case)+);
        on_every_host!(@host github GitHub $($case)+);
        on_every_host!(@host gitlab GitLab $($case)+);
    };
    (@host $module:ident $provider:ident $($case:ident)+) => {
        mod $module {
            $(#[tokio::test]
            async fn $case() -> anyhow::Result<()> {
                let provider = stanch_sandbox::git_host::Provider::$provider;
                Box::pin(super::$case(crate::host::Host::start(provider).await?)).await
            })+
        }
    };
}

mod access;
mod branches;
mod failures;
mod host;
mod merging;
mod particulars;
mod pull_requests;
mod queues;
mod routing;
mod rules;
mod schemas;
mod signers;
