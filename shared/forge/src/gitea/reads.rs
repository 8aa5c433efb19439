//! What Stanch reads from Gitea.

use std::collections::BTreeSet;

use async_trait::async_trait;

use super::{Gitea, branch_path, wire};
use crate::http::{encode, encode_path};
use crate::model::name_of;
use crate::review::{self, Verdict};
use crate::{Commit, Forge, Mergeable, PullRequest, PullRequestState, Result, Review};

fn commit_path(commit: &str) -> String {
    format!(
        "/git/commits/{}?stat=false&verification=false",
        encode(commit)
    )
}

impl Gitea {
    /// Works out what Gitea does not say of a pull request whose base has moved on.
    async fn settle(&self, found: wire::Pull) -> Result<PullRequest> {
        let (fork_point, base) = (found.merge_base.clone(), found.base.sha.clone());
        let mut pull = found.into_pull_request();
        if pull.state != PullRequestState::Open || fork_point.is_empty() || fork_point == base {
            return Ok(pull);
        }
        match pull.mergeable {
            Mergeable::Unknown if self.overlaps(&pull, &fork_point, &base).await? => {
                pull.mergeable = Mergeable::Conflict;
            }
            Mergeable::Ready if self.must_be_up_to_date(&pull).await? => {
                pull.mergeable = Mergeable::Behind;
            }
            _ => {}
        }
        Ok(pull)
    }

    /// Gitea says "not mergeable" both for a conflict and while it checks for one, as it does
    /// after each push to the base. It is taken for a conflict if the base changed the same files.
    async fn overlaps(&self, pull: &PullRequest, fork_point: &str, base: &str) -> Result<bool> {
        let ours: Vec<wire::File> = self
            .api
            .list(&format!("/pulls/{}/files", pull.number))
            .await?;
        let ours: BTreeSet<_> = ours.into_iter().map(|file| file.filename).collect();
        let path = format!(
            "/compare/{}...{}?verification=false",
            encode(fork_point),
            encode(base)
        );
        let since: wire::Comparison = self.api.get(&path).json().await?;
        let mut theirs = since
            .commits
            .into_iter()
            .flatten()
            .filter_map(|commit| commit.files)
            .flatten();
        Ok(theirs.any(|file| ours.contains(&file.filename)))
    }
}

#[async_trait]
impl Forge for Gitea {
    async fn branch_head(&self, branch: &str) -> Result<Option<String>> {
        let reply = self.api.get(&branch_path(branch)).optional("").await?;
        reply
            .map(|reply| Ok(reply.json::<wire::Branch>()?.commit.id.0))
            .transpose()
    }

    async fn archive(&self, commit: &str) -> Result<Vec<u8>> {
        self.api
            .get(&format!("/archive/{}.tar.gz", encode(commit)))
            .archive()
            .await
    }

    async fn read_file(&self, commit: &str, path: &str) -> Result<Option<Vec<u8>>> {
        // As a path prefix the commit cannot be mistaken, whereas with `?ref=` a folder that is
        // named like a branch can be.
        self.api
            .get(&format!("/raw/{}/{}", encode(commit), encode_path(path)))
            .file(&commit_path(commit))
            .await
    }

    async fn commit(&self, commit: &str) -> Result<Commit> {
        let found: wire::Commit = self.api.get(&commit_path(commit)).json().await?;
        Ok(Commit {
            parents: found.parent_ids(),
            changed_paths: found
                .files
                .into_iter()
                .flatten()
                .map(|file| file.filename)
                .collect(),
        })
    }

    async fn is_ancestor(&self, ancestor: &str, descendant: &str) -> Result<bool> {
        if ancestor == descendant {
            return Ok(true);
        }
        // `compare` counts no commits between two histories that share none, which would read as a yes.
        let only_in_ancestor = format!(
            "/commits?sha={}&not={}&limit=1&stat=false&verification=false&files=false",
            encode(ancestor),
            encode(descendant)
        );
        let commits: Vec<serde::de::IgnoredAny> = self.api.get(&only_in_ancestor).json().await?;
        Ok(commits.is_empty())
    }

    async fn find_pull_request(
        &self,
        branch: &str,
        base_branch: &str,
    ) -> Result<Option<PullRequest>> {
        // A head with no `owner:` means this repository's own branch.
        match self
            .api
            .get(&format!(
                "/pulls/{}/{}",
                encode(base_branch),
                encode_path(branch)
            ))
            .optional("")
            .await?
        {
            Some(reply) => self.settle(reply.json()?).await.map(Some),
            None => Ok(None),
        }
    }

    async fn pull_request(&self, number: u64) -> Result<PullRequest> {
        self.settle(self.api.get(&format!("/pulls/{number}")).json().await?)
            .await
    }

    async fn review(&self, pull: &PullRequest) -> Result<Review> {
        let history = self
            .reviews(pull.number)
            .await?
            .into_iter()
            .filter_map(|review| {
                let verdict = match review.state.as_str() {
                    "APPROVED" | "REQUEST_CHANGES" if !review.counts() => Verdict::Lapsed,
                    "APPROVED" if review.commit_id == pull.head_commit => Verdict::ApprovedHead,
                    "APPROVED" => Verdict::Lapsed,
                    "REQUEST_CHANGES" => Verdict::ChangesRequested(review.id, review.body),
                    _ => return None,
                };
                Some((name_of(review.user), verdict))
            });
        review::with_comments(&self.api, pull, review::standing(history)).await
    }
}
