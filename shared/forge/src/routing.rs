//! Labels and requests for review, set one by one so that a bad name costs only itself.

use async_trait::async_trait;

use crate::host::Scope;
use crate::{PullRequest, Result, Routing, WriteGuard};

/// What came of one name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Routed {
    Set,
    Missing,
    /// The host does not tell someone who does not exist from someone who may not review.
    Ineligible,
    Author,
    /// The credential may not see teams.
    Hidden,
    Empty,
    /// Only this many of a team's members were asked.
    Capped(usize),
    /// The host took the request, and left someone out.
    Dropped,
    Refused,
}

/// Each step leaves alone what is there, and does not ask again someone who has reviewed.
#[async_trait]
pub trait RoutingSteps: Send + Sync {
    /// Never creates the label.
    async fn add_label(&self, number: u64, name: &str, guard: &dyn WriteGuard) -> Result<Routed>;
    async fn ask_reviewer(&self, number: u64, name: &str, guard: &dyn WriteGuard)
    -> Result<Routed>;
    async fn ask_team(
        &self,
        pull: &PullRequest,
        name: &str,
        guard: &dyn WriteGuard,
    ) -> Result<Routed>;
}

pub async fn route(
    host: &(impl RoutingSteps + ?Sized),
    pull: &PullRequest,
    routing: &Routing,
    guard: &dyn WriteGuard,
) -> Result<Vec<String>> {
    let mut problems = Vec::new();
    for name in &routing.labels {
        let outcome = host.add_label(pull.number, name, guard).await;
        problems.extend(problem("label", name, outcome)?);
    }
    for name in routing.reviewers.iter().map(|name| without_at(name)) {
        let outcome = if name.eq_ignore_ascii_case(&pull.author) {
            Ok(Routed::Author)
        } else {
            host.ask_reviewer(pull.number, name, guard).await
        };
        problems.extend(problem("reviewer", name, outcome)?);
    }
    for name in routing.teams.iter().map(|name| without_at(name)) {
        let outcome = host.ask_team(pull, name, guard).await;
        problems.extend(problem("team", name, outcome)?);
    }
    Ok(problems)
}

/// Names are often copied from a CODEOWNERS file.
fn without_at(name: &str) -> &str {
    name.trim_start_matches('@')
}

fn problem(kind: &str, name: &str, outcome: Result<Routed>) -> Result<Option<String>> {
    let routed = match outcome {
        Err(error) if error.is_delay() => return Err(error),
        Err(error) => {
            tracing::warn!(kind, %error, "the Git host refuses to route a pull request");
            Routed::Refused
        }
        Ok(routed) => routed,
    };
    let what = match routed {
        Routed::Set => return Ok(None),
        Routed::Missing => "does not exist",
        Routed::Ineligible => "does not exist or has no access to the repository",
        Routed::Author => "is the pull request's author",
        Routed::Hidden => "cannot be seen without permission to read the organisation's members",
        Routed::Empty => "has no member to ask",
        Routed::Capped(asked) => &format!("is large, so only {asked} of its members were asked"),
        Routed::Dropped => {
            "was left out, for lack of access or because the plan allows one reviewer"
        }
        Routed::Refused => "was refused by the Git host",
    };
    Ok(Some(format!("the {kind} {name} {what}")))
}

/// A team's own name, on a host where only the teams of the repository's owner can review.
pub fn own_team<'a>(scope: &Scope, name: &'a str) -> Option<&'a str> {
    match name.split_once('/') {
        Some((owner, team)) => owner.eq_ignore_ascii_case(scope.owner()).then_some(team),
        None => Some(name),
    }
}
