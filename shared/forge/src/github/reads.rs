//! What Stanch reads from GitHub.

use async_trait::async_trait;
use reqwest::StatusCode;

use super::graphql::data;
use super::{GitHub, wire};
use crate::http::{encode, encode_path};
use crate::model::name_of;
use crate::review::{self, Verdict};
use crate::{Commit, Forge, Mergeable, PullRequest, PullRequestState, Result, Review};

impl GitHub {
    pub(super) async fn reviews(&self, number: u64) -> Result<Vec<wire::Review>> {
        self.api.list(&format!("/pulls/{number}/reviews")).await
    }

    async fn can_write(&self, account: &str) -> Result<bool> {
        let path = format!("/collaborators/{}/permission", encode(account));
        let Some(reply) = self.api.get(&path).optional("").await? else {
            return Ok(false);
        };
        let found: wire::Permission = reply.json()?;
        Ok(matches!(found.permission.as_str(), "admin" | "write"))
    }
}

#[async_trait]
impl Forge for GitHub {
    async fn branch_head(&self, branch: &str) -> Result<Option<String>> {
        let reply = self
            .api
            .get(&format!("/git/ref/heads/{}", encode_path(branch)))
            .optional("")
            .await?;
        reply
            .map(|reply| Ok(reply.json::<wire::Ref>()?.object.sha.0))
            .transpose()
    }

    async fn archive(&self, commit: &str) -> Result<Vec<u8>> {
        self.api
            .get(&format!("/tarball/{}", encode(commit)))
            .archive()
            .await
    }

    async fn read_file(&self, commit: &str, path: &str) -> Result<Option<Vec<u8>>> {
        let commit = encode(commit);
        self.api
            .get(&format!("/contents/{}?ref={commit}", encode_path(path)))
            .file(&format!("/git/commits/{commit}"))
            .await
    }

    async fn commit(&self, commit: &str) -> Result<Commit> {
        let found: wire::Commit = self
            .api
            .get(&format!("/commits/{}", encode(commit)))
            .json()
            .await?;
        Ok(Commit {
            parents: found
                .parents
                .into_iter()
                .map(|parent| parent.sha.0)
                .collect(),
            changed_paths: found
                .files
                .into_iter()
                .flat_map(|file| [Some(file.filename), file.previous_filename])
                .flatten()
                .collect(),
        })
    }

    async fn is_ancestor(&self, ancestor: &str, descendant: &str) -> Result<bool> {
        if ancestor == descendant {
            return Ok(true);
        }
        // This way round, a yes comes with no commits or patches to download.
        let reply = self
            .api
            .get(&format!(
                "/compare/{}...{}?per_page=1",
                encode(descendant),
                encode(ancestor)
            ))
            .send()
            .await?;
        if reply.status == StatusCode::NOT_FOUND && reply.says("no common ancestor") {
            return Ok(false);
        }
        Ok(reply.json::<wire::Comparison>()?.ahead_by == 0)
    }

    async fn find_pull_request(
        &self,
        branch: &str,
        _base_branch: &str,
    ) -> Result<Option<PullRequest>> {
        let head = encode(&format!("{}:{branch}", self.scope.owner()));
        let pulls: Vec<wire::Pull> = self
            .api
            .list(&format!("/pulls?state=all&head={head}"))
            .await?;
        match pulls
            .into_iter()
            .filter(|pull| pull.is_from(branch))
            .min_by_key(|pull| pull.number)
        {
            // A list leaves out whether it can be merged.
            Some(listed) => self.pull_request(listed.number).await.map(Some),
            None => Ok(None),
        }
    }

    async fn pull_request(&self, number: u64) -> Result<PullRequest> {
        let found: wire::Pull = self.api.get(&format!("/pulls/{number}")).json().await?;
        let mut pull = found.into_pull_request();
        if pull.state == PullRequestState::Merged {
            // REST's `merge_commit_sha` names a trial merge at first, and newer API versions drop it.
            let fields = "mergeCommit { oid } mergedBy { login }";
            let merge: wire::Merge = data(&self.query_pull(&pull.id, fields).await?, "/node")?;
            pull.merge_commit = merge.merge_commit.map(|commit| commit.oid.0);
            pull.merged_by = merge.merged_by.map(|user| name_of(Some(user)));
        } else if pull.mergeable == Mergeable::Behind && self.queue(&pull).await?.is_enabled {
            // A queue tests it on top of the base, whatever the branch holds.
            pull.mergeable = Mergeable::Blocked;
        }
        Ok(pull)
    }

    async fn review(&self, pull: &PullRequest) -> Result<Review> {
        let history = self
            .reviews(pull.number)
            .await?
            .into_iter()
            .filter_map(|review| {
                let verdict = match review.state.as_str() {
                    "APPROVED" if review.commit_id.as_ref() == Some(&pull.head_commit) => {
                        Verdict::ApprovedHead
                    }
                    "APPROVED" | "DISMISSED" => Verdict::Lapsed,
                    "CHANGES_REQUESTED" => {
                        Verdict::ChangesRequested(review.id, review.body.unwrap_or_default())
                    }
                    _ => return None,
                };
                Some((name_of(review.user), verdict))
            });
        // Anyone who can read a repository can review, but only the reviews of writers count.
        let mut standing = Vec::new();
        for (reviewer, verdict) in review::standing(history) {
            if !reviewer.is_empty() && self.can_write(&reviewer).await? {
                standing.push((reviewer, verdict));
            }
        }
        review::with_comments(&self.api, pull, standing).await
    }
}
