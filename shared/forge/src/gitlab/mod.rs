//! GitLab, through its REST API. A merge request stands for a pull request.

mod steps;
mod wire;

use async_trait::async_trait;
use reqwest::{Method, StatusCode};
use serde::de::IgnoredAny;
use serde_json::json;

use crate::error::failure;
use crate::http::{Api, encode};
use crate::model::{DefaultBranch, name_of};
use crate::review::Verdict;
use crate::{Access, Commit, Forge, PullRequest, Result, Review, WriteGuard};

pub struct GitLab {
    pub api: Api,
    pub access: Access,
}

fn commit_path(commit: &str) -> String {
    format!("/repository/commits/{}", encode(commit))
}

fn branch_path(branch: &str) -> String {
    format!("/repository/branches/{}", encode(branch))
}

#[async_trait]
impl Forge for GitLab {
    async fn check_access(&self) -> Result<()> {
        match self.access {
            Access::Issues => self
                .api
                .get("/issues?per_page=1")
                .json::<Vec<IgnoredAny>>()
                .await
                .map(drop),
            Access::Read => self
                .api
                .get("/repository/branches?per_page=1")
                .json::<Vec<IgnoredAny>>()
                .await
                .map(drop),
            Access::Write => {
                let project: wire::Project = self.api.get("").json().await?;
                if project.is_writable() {
                    return Ok(());
                }
                Err(failure!(
                    NotFound,
                    "the token cannot write to {}; give it the Developer role, and check that the project is not archived",
                    project.path_with_namespace
                ))
            }
        }
    }

    async fn default_branch(&self) -> Result<String> {
        self.api
            .get("")
            .json()
            .await
            .map(|found: DefaultBranch| found.default_branch)
    }

    async fn branch_head(&self, branch: &str) -> Result<Option<String>> {
        let reply = self.api.get(&branch_path(branch)).optional("").await?;
        reply
            .map(|reply| Ok(reply.json::<wire::Branch>()?.commit.id.0))
            .transpose()
    }

    async fn archive(&self, commit: &str) -> Result<Vec<u8>> {
        self.api
            .get(&format!(
                "/repository/archive.tar.gz?sha={}&include_lfs_blobs=false",
                encode(commit)
            ))
            .archive()
            .await
    }

    async fn read_file(&self, commit: &str, path: &str) -> Result<Option<Vec<u8>>> {
        self.api
            .get(&format!(
                "/repository/files/{}/raw?ref={}",
                encode(path),
                encode(commit)
            ))
            .file(&commit_path(commit))
            .await
    }

    async fn commit(&self, commit: &str) -> Result<Commit> {
        let path = commit_path(commit);
        let found: wire::Commit = self.api.get(&path).json().await?;
        let diffs: Vec<wire::Diff> = self
            .api
            .get(&format!("{path}/diff?per_page=100"))
            .json()
            .await?;
        Ok(Commit {
            parents: found.parent_ids.unwrap_or_default(),
            changed_paths: diffs
                .into_iter()
                .flat_map(|diff| [diff.old_path, diff.new_path])
                .collect(),
        })
    }

    async fn is_ancestor(&self, ancestor: &str, descendant: &str) -> Result<bool> {
        if ancestor == descendant {
            return Ok(true);
        }
        let path = format!(
            "/repository/merge_base?refs%5B%5D={}&refs%5B%5D={}",
            encode(ancestor),
            encode(descendant)
        );
        let reply = self.api.get(&path).send().await?;
        if reply.status == StatusCode::NOT_FOUND && reply.says("merge base") {
            return Ok(false);
        }
        Ok(reply.json::<wire::Commit>()?.id.0 == ancestor)
    }

    async fn find_pull_request(
        &self,
        branch: &str,
        _base_branch: &str,
    ) -> Result<Option<PullRequest>> {
        let path = format!(
            "/merge_requests?state=all&scope=all&source_branch={}",
            encode(branch)
        );
        let listed: Vec<wire::Listed> = self.api.list(&path).await?;
        match listed
            .iter()
            .filter(|request| request.is_from(branch))
            .map(|request| request.iid)
            .min()
        {
            // A list leaves out the pipeline, and may hold an old merge status.
            Some(number) => self.pull_request(number).await.map(Some),
            None => Ok(None),
        }
    }

    async fn pull_request(&self, number: u64) -> Result<PullRequest> {
        let found: wire::MergeRequest = self
            .api
            .get(&format!("/merge_requests/{number}"))
            .json()
            .await?;
        let head = found.lacks_merge_commit().then(|| found.landed_commit());
        let mut pull = found.into_pull_request();
        // A fast-forward makes no merge commit, which looks just like one that shows late.
        if let Some(head) = head
            && self
                .api
                .get("")
                .json::<wire::Project>()
                .await?
                .merge_method
                .as_deref()
                == Some("ff")
        {
            pull.merge_commit = head;
        }
        Ok(pull)
    }

    async fn review(&self, pull: &PullRequest) -> Result<Review> {
        let path = format!("/merge_requests/{}", pull.number);
        let approvals: wire::Approvals = self.api.get(&format!("{path}/approvals")).json().await?;
        let mut history = Vec::new();
        if !approvals.approved_by.is_empty() {
            // An approval names no commit, and can outlive a push. Its time tells what it was for.
            let versions: Vec<wire::Version> = self.api.list(&format!("{path}/versions")).await?;
            let pushed_at = wire::last_push(&versions, &pull.head_commit);
            let current = approvals
                .approved_by
                .into_iter()
                .filter(|approval| pushed_at.is_none() || approval.approved_at > pushed_at);
            history.extend(current.map(|approval| (name_of(approval.user), Verdict::ApprovedHead)));
        }
        let reviewers: Vec<wire::Reviewer> = self
            .api
            .get(&format!("{path}/reviewers?per_page=100"))
            .json()
            .await?;
        let objectors = reviewers
            .into_iter()
            .filter(|reviewer| reviewer.state == "requested_changes");
        history
            .extend(objectors.map(|reviewer| (name_of(reviewer.user), Verdict::ChangesRequested)));
        Ok(Review::from_history(
            history.into_iter().filter(|(name, _)| *name != pull.author),
        ))
    }

    async fn close_issue(&self, number: u64, guard: &dyn WriteGuard) -> Result<()> {
        self.api
            .write(
                Method::PUT,
                &format!("/issues/{number}"),
                json!({"state_event": "close"}),
                guard,
            )
            .done()
            .await
    }
}
