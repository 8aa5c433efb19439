//! What Stanch reads from GitLab.

use std::collections::BTreeSet;

use async_trait::async_trait;
use jiff::SignedDuration;
use reqwest::StatusCode;
use serde_json::json;

use super::{GitLab, branch_path, request_path, wire};
use crate::http::encode;
use crate::model::name_of;
use crate::review::change_request;
use crate::{Commit, Forge, Mergeable, PullRequest, Result, Review, WriteGuard};

/// How much later than its merge a commit may be dated, since two servers tell the time.
const CLOCK_SKEW: SignedDuration = SignedDuration::from_mins(5);

fn commit_path(commit: &str) -> String {
    format!("/repository/commits/{}", encode(commit))
}

impl GitLab {
    /// What a fast-forward put on the target branch. If GitLab rebased first, that is a copy of
    /// the head, which the merge request does not name.
    async fn landed_commit(&self, request: &wire::MergeRequest) -> Result<Option<String>> {
        if request.squash_on_merge || request.squash_commit_sha.is_some() {
            return Ok(request.squash_commit_sha.as_ref().map(|sha| sha.0.clone()));
        }
        let head = &request.sha.0;
        let Some(tip) = self.branch_head(&request.target_branch).await? else {
            return Ok(None);
        };
        if self.is_ancestor(head, &tip).await? {
            return Ok(Some(head.clone()));
        }
        let until = request
            .merged_at
            .and_then(|at| at.checked_add(CLOCK_SKEW).ok());
        let until = until.map(|at| format!("&until={}", encode(&format!("{at:.0}"))));
        let path = format!(
            "/repository/commits?ref_name={tip}&per_page=100{}",
            until.unwrap_or_default()
        );
        let recent: Vec<wire::Commit> = self.api.get(&path).json().await?;
        let original: wire::Commit = self.api.get(&commit_path(head)).json().await?;
        for copy in recent
            .into_iter()
            .filter(|commit| commit.may_be_copy_of(&original))
        {
            let path = format!("{}/merge_requests", commit_path(&copy.id.0));
            let requests: Vec<wire::Listed> = self.api.list(&path).await?;
            if requests.iter().any(|listed| listed.iid == request.iid) {
                return Ok(Some(copy.id.0));
            }
        }
        Ok(None)
    }

    /// An approval names no commit, and can outlive a push. Its time tells what it was for.
    async fn approvers_of_head(&self, pull: &PullRequest) -> Result<Vec<String>> {
        let path = request_path(pull.number);
        let approvals: wire::Approvals = self.api.get(&format!("{path}/approvals")).json().await?;
        if approvals.approved_by.is_empty() {
            return Ok(Vec::new());
        }
        let versions: Vec<wire::Version> = self.api.list(&format!("{path}/versions")).await?;
        let pushed_at = wire::last_push(&versions, &pull.head_commit);
        Ok(approvals
            .approved_by
            .into_iter()
            .filter(|approval| pushed_at.is_none() || approval.approved_at > pushed_at)
            .map(|approval| name_of(approval.user))
            .collect())
    }
}

#[async_trait]
impl Forge for GitLab {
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
        let found = self.merge_request(number).await?;
        // A fast-forward makes no merge commit, which looks just like one that shows late.
        let landed = if found.lacks_merge_commit() && self.project().await?.fast_forwards() {
            self.landed_commit(&found).await?
        } else {
            None
        };
        let mut pull = found.into_pull_request();
        pull.merge_commit = pull.merge_commit.or(landed);
        // A train rebases what it merges.
        if pull.mergeable == Mergeable::Behind && self.project().await?.has_trains() {
            pull.mergeable = Mergeable::Blocked;
        }
        Ok(pull)
    }

    async fn review(&self, pull: &PullRequest) -> Result<Review> {
        let path = request_path(pull.number);
        let mut approved_by = self.approvers_of_head(pull).await?;
        let reviewers: Vec<wire::Reviewer> = self
            .api
            .get(&format!("{path}/reviewers?per_page=100"))
            .json()
            .await?;
        let oldest_first = format!("{path}/notes?order_by=created_at&sort=asc");
        let notes: Vec<wire::Note> = self.api.list(&oldest_first).await?;
        // One who is not listed as a reviewer can object too, and a later comment resets the state
        // of one who is. Only the notes show either.
        let objectors: BTreeSet<String> = reviewers
            .into_iter()
            .filter(|reviewer| reviewer.state == "requested_changes")
            .map(|reviewer| name_of(reviewer.user))
            .chain(wire::objectors(&notes))
            .filter(|name| *name != pull.author)
            .collect();
        approved_by.retain(|name| *name != pull.author && !objectors.contains(name));
        approved_by.sort();
        let quote = |name: String| {
            let words = wire::words_of_review(&notes, &name);
            change_request(name, words)
        };
        Ok(Review {
            approved_by,
            changes_requested: objectors.into_iter().map(quote).collect(),
        })
    }

    async fn close_issue(&self, number: u64, guard: &dyn WriteGuard) -> Result<()> {
        self.api
            .put(
                &format!("/issues/{number}"),
                json!({"state_event": "close"}),
                guard,
            )
            .done()
            .await
    }
}
