//! Labels and requests for review on Gitea, which passes over in silence much that it does not know.

use async_trait::async_trait;
use serde_json::json;

use super::{Gitea, wire};
use crate::model::{Label, is_named};
use crate::routing::{Routed, RoutingSteps, own_team};
use crate::{PullRequest, Result, WriteGuard};

impl Gitea {
    /// `is_theirs` picks out a review by them, or a request for one.
    async fn ask(
        &self,
        number: u64,
        (field, name): (&str, &str),
        is_theirs: impl Fn(wire::Review) -> bool + Send + Sync,
        guard: &dyn WriteGuard,
    ) -> Result<Routed> {
        // Asking someone again would make the review that they gave stop counting.
        if self.reviews(number).await?.into_iter().any(&is_theirs) {
            return Ok(Routed::Set);
        }
        let path = format!("/pulls/{number}/requested_reviewers");
        let reply = self
            .api
            .post(&path, json!({field: [name]}), guard)
            .send()
            .await?;
        if matches!(reply.status.as_u16(), 404 | 422) {
            return Ok(Routed::Ineligible);
        }
        let requests: Option<Vec<wire::Review>> = reply.json()?;
        Ok(if requests.unwrap_or_default().is_empty() {
            Routed::Ineligible
        } else {
            Routed::Set
        })
    }
}

#[async_trait]
impl RoutingSteps for Gitea {
    async fn add_label(&self, number: u64, name: &str, guard: &dyn WriteGuard) -> Result<Routed> {
        let (path, body) = (
            format!("/issues/{number}/labels"),
            json!({"labels": [name]}),
        );
        let now: Vec<Label> = self.api.post(&path, body, guard).json().await?;
        Ok(if now.iter().any(|label| label.name == name) {
            Routed::Set
        } else {
            Routed::Missing
        })
    }

    async fn ask_reviewer(
        &self,
        number: u64,
        name: &str,
        guard: &dyn WriteGuard,
    ) -> Result<Routed> {
        let is_theirs = |review: wire::Review| is_named(review.user, name);
        self.ask(number, ("reviewers", name), is_theirs, guard)
            .await
    }

    async fn ask_team(
        &self,
        pull: &PullRequest,
        name: &str,
        guard: &dyn WriteGuard,
    ) -> Result<Routed> {
        let Some(name) = own_team(&self.scope, name) else {
            return Ok(Routed::Ineligible);
        };
        let is_theirs = |review: wire::Review| {
            review
                .team
                .is_some_and(|team| team.name.eq_ignore_ascii_case(name))
        };
        self.ask(pull.number, ("team_reviewers", name), is_theirs, guard)
            .await
    }
}
