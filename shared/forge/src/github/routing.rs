//! Labels and requests for review on GitHub.

use async_trait::async_trait;
use reqwest::StatusCode;
use serde_json::json;

use super::{GitHub, wire};
use crate::http::encode;
use crate::model::{Label, is_named};
use crate::routing::{Routed, RoutingSteps, own_team};
use crate::{Error, PullRequest, Result, WriteGuard};

fn requests_path(number: u64) -> String {
    format!("/pulls/{number}/requested_reviewers")
}

#[async_trait]
impl RoutingSteps for GitHub {
    async fn add_label(&self, number: u64, name: &str, guard: &dyn WriteGuard) -> Result<Routed> {
        // Adding a label that does not exist would create it.
        let path = format!("/labels/{}", encode(name));
        let Some(reply) = self.api.get(&path).optional("").await? else {
            return Ok(Routed::Missing);
        };
        let body = json!({"labels": [reply.json::<Label>()?.name]});
        let path = format!("/issues/{number}/labels");
        self.api.post(&path, body, guard).done().await?;
        Ok(Routed::Set)
    }

    async fn ask_reviewer(
        &self,
        number: u64,
        name: &str,
        guard: &dyn WriteGuard,
    ) -> Result<Routed> {
        let mut reviews = self.reviews(number).await?.into_iter();
        if reviews.any(|review| is_named(review.user, name)) {
            return Ok(Routed::Set);
        }
        let body = json!({"reviewers": [name]});
        let reply = self
            .api
            .post(&requests_path(number), body, guard)
            .send()
            .await?;
        if reply.status == StatusCode::UNPROCESSABLE_ENTITY {
            return Ok(Routed::Ineligible);
        }
        let mut asked = reply
            .json::<wire::Requested>()?
            .requested_reviewers
            .into_iter();
        Ok(if asked.any(|user| is_named(user, name)) {
            Routed::Set
        } else {
            Routed::Ineligible
        })
    }

    async fn ask_team(
        &self,
        pull: &PullRequest,
        name: &str,
        guard: &dyn WriteGuard,
    ) -> Result<Routed> {
        let Some(slug) = own_team(&self.scope, name) else {
            return Ok(Routed::Ineligible);
        };
        let (path, body) = (
            requests_path(pull.number),
            json!({"team_reviewers": [slug]}),
        );
        match self.teams_api.post(&path, body, guard).send().await {
            // The App was given no token.
            Err(Error::NotFound(_)) => Ok(Routed::Hidden),
            Ok(reply) if reply.says("could not resolve to a node") => Ok(Routed::Hidden),
            Ok(reply) if reply.status == StatusCode::UNPROCESSABLE_ENTITY => Ok(Routed::Ineligible),
            // The answer need not list the team, which can be set to pass a request to its members.
            reply => reply?.success().map(|_| Routed::Set),
        }
    }
}
