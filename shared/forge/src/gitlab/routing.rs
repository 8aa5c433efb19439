//! Labels and reviewers on GitLab. A team is a group, and only its members can be reviewers.

use async_trait::async_trait;
use serde_json::json;

use super::{GitLab, request_path, wire};
use crate::http::encode;
use crate::model::Label;
use crate::routing::{Routed, RoutingSteps};
use crate::{PullRequest, Result, WriteGuard};

const MAX_MEMBERS_ASKED: usize = 10;

impl GitLab {
    async fn add_reviewers(
        &self,
        number: u64,
        wanted: &[u64],
        guard: &dyn WriteGuard,
    ) -> Result<Routed> {
        let mut ids = self.merge_request(number).await?.reviewer_ids();
        let new: Vec<u64> = wanted
            .iter()
            .copied()
            .filter(|id| !ids.contains(id))
            .collect();
        if new.is_empty() {
            return Ok(Routed::Set);
        }
        // The list is replaced, and the free plan keeps only its first entry.
        ids.extend(&new);
        let body = json!({"reviewer_ids": ids});
        let now: wire::MergeRequest = self
            .api
            .put(&request_path(number), body, guard)
            .json()
            .await?;
        let kept = now.reviewer_ids();
        Ok(if new.iter().all(|id| kept.contains(id)) {
            Routed::Set
        } else {
            Routed::Dropped
        })
    }

    /// The groups that a name can mean, nearest first. A top-level group that has nothing to do
    /// with the project is not among them: on gitlab.com it would be a stranger's.
    async fn groups_named(&self, name: &str) -> Result<Vec<String>> {
        if name.contains('/') {
            return Ok(vec![name.to_owned()]);
        }
        let path = &self.scope.path;
        let parents: Vec<&str> = path
            .rmatch_indices('/')
            .map(|(end, _)| &path[..end])
            .collect();
        let mut groups: Vec<String> = parents
            .iter()
            .map(|parent| format!("{parent}/{name}"))
            .collect();
        if parents.contains(&name) || self.project().await?.is_shared_with(name) {
            groups.push(name.to_owned());
        }
        Ok(groups)
    }

    async fn members_of(&self, name: &str) -> Result<Option<Vec<wire::Account>>> {
        for group in self.groups_named(name).await? {
            let url = format!(
                "{}/groups/{}/members?per_page=100",
                self.api.root,
                encode(&group)
            );
            if let Some(reply) = self.api.get(&url).optional("").await? {
                return reply.json().map(Some);
            }
        }
        Ok(None)
    }
}

#[async_trait]
impl RoutingSteps for GitLab {
    async fn add_label(&self, number: u64, name: &str, guard: &dyn WriteGuard) -> Result<Routed> {
        // Adding a label that does not exist would create it. The list has the groups' labels too.
        let similar: Vec<Label> = self
            .api
            .list(&format!("/labels?search={}", encode(name)))
            .await?;
        if similar.iter().all(|label| label.name != name) {
            return Ok(Routed::Missing);
        }
        let body = json!({"add_labels": name});
        self.api
            .put(&request_path(number), body, guard)
            .done()
            .await?;
        Ok(Routed::Set)
    }

    async fn ask_reviewer(
        &self,
        number: u64,
        name: &str,
        guard: &dyn WriteGuard,
    ) -> Result<Routed> {
        let url = format!("{}/users?username={}", self.api.root, encode(name));
        let found: Vec<wire::Account> = self.api.get(&url).json().await?;
        match found
            .iter()
            .find(|account| account.username.eq_ignore_ascii_case(name))
        {
            Some(account) => self.add_reviewers(number, &[account.id], guard).await,
            None => Ok(Routed::Missing),
        }
    }

    async fn ask_team(
        &self,
        pull: &PullRequest,
        name: &str,
        guard: &dyn WriteGuard,
    ) -> Result<Routed> {
        let Some(members) = self.members_of(name).await? else {
            return Ok(Routed::Missing);
        };
        let mut ids: Vec<u64> = members
            .iter()
            .filter(|member| member.can_review() && member.username != pull.author)
            .map(|member| member.id)
            .collect();
        if ids.is_empty() {
            return Ok(Routed::Empty);
        }
        // In a fixed order, so that a repeat asks the same people.
        ids.sort_unstable();
        let asked = &ids[..ids.len().min(MAX_MEMBERS_ASKED)];
        Ok(match self.add_reviewers(pull.number, asked, guard).await? {
            Routed::Set if asked.len() < ids.len() => Routed::Capped(asked.len()),
            routed => routed,
        })
    }
}
