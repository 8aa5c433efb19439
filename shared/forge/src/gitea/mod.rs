//! Gitea, through its REST API.

mod steps;
mod wire;

use std::collections::BTreeSet;

use async_trait::async_trait;
use reqwest::Method;
use serde::de::IgnoredAny;
use serde_json::json;

use crate::error::failure;
use crate::forge::Steps;
use crate::http::{Api, encode, encode_path};
use crate::model::{DefaultBranch, name_of};
use crate::review::Verdict;
use crate::{
    Access, Commit, Forge, Mergeable, PullRequest, PullRequestState, Result, Review, WriteGuard,
};

pub struct Gitea {
    pub api: Api,
    /// `owner/name`.
    pub path: String,
    pub access: Access,
}

fn commit_path(commit: &str) -> String {
    format!(
        "/git/commits/{}?stat=false&verification=false",
        encode(commit)
    )
}

impl Gitea {
    /// Gitea says "not mergeable" both for a conflict and while it checks for one, as it does
    /// after each push to the base. It is taken for a conflict if the base changed the same files.
    async fn settle(&self, found: wire::Pull) -> Result<PullRequest> {
        let (fork_point, base) = (found.merge_base.clone(), found.base.sha.clone());
        let may_conflict = !found.draft && !fork_point.is_empty() && fork_point != base;
        let mut pull = found.into_pull_request();
        if pull.state == PullRequestState::Open
            && pull.mergeable == Mergeable::Unknown
            && may_conflict
        {
            let ours: Vec<wire::File> = self
                .api
                .list(&format!("/pulls/{}/files", pull.number))
                .await?;
            let ours: BTreeSet<_> = ours.into_iter().map(|file| file.filename).collect();
            let since = self.compare(&fork_point, &base).await?;
            let mut theirs = since
                .commits
                .into_iter()
                .flatten()
                .filter_map(|commit| commit.files)
                .flatten();
            if theirs.any(|file| ours.contains(&file.filename)) {
                pull.mergeable = Mergeable::Conflict;
            }
        }
        Ok(pull)
    }

    async fn compare(&self, base: &str, head: &str) -> Result<wire::Comparison> {
        self.api
            .get(&format!(
                "/compare/{}...{}?verification=false",
                encode(base),
                encode(head)
            ))
            .json()
            .await
    }
}

#[async_trait]
impl Forge for Gitea {
    async fn check_access(&self) -> Result<()> {
        if self.access == Access::Issues {
            return self
                .api
                .get("/issues?limit=1")
                .json::<Vec<IgnoredAny>>()
                .await
                .map(drop);
        }
        let repository: wire::Repository = self.api.get("").json().await?;
        if self.access == Access::Write {
            let me = self.own_name().await?;
            if repository.archived || !repository.permissions.push {
                return Err(failure!(
                    NotFound,
                    "{me} cannot write to {}; give it write access, and check that the repository is not archived",
                    self.path
                ));
            }
        }
        Ok(())
    }

    async fn default_branch(&self) -> Result<String> {
        self.api
            .get("")
            .json()
            .await
            .map(|found: DefaultBranch| found.default_branch)
    }

    async fn branch_head(&self, branch: &str) -> Result<Option<String>> {
        let reply = self
            .api
            .get(&format!("/branches/{}", encode_path(branch)))
            .optional("")
            .await?;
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
        let reviews: Vec<wire::Review> = self
            .api
            .list(&format!("/pulls/{}/reviews", pull.number))
            .await?;
        Ok(Review::from_history(reviews.into_iter().filter_map(
            |review| {
                let verdict = match review.state.as_str() {
                    "APPROVED" | "REQUEST_CHANGES" if review.dismissed || !review.official => {
                        Verdict::Lapsed
                    }
                    "APPROVED" if review.commit_id == pull.head_commit => Verdict::ApprovedHead,
                    "APPROVED" => Verdict::Lapsed,
                    "REQUEST_CHANGES" => Verdict::ChangesRequested,
                    _ => return None,
                };
                Some((name_of(review.user), verdict))
            },
        )))
    }

    async fn auto_merge_enabled(&self, pull: &PullRequest) -> Result<bool> {
        if pull.state != PullRequestState::Open {
            return Ok(false);
        }
        // Only the timeline tells. It is null while empty, and whole when no page is asked for.
        let events: Option<Vec<wire::Event>> = self
            .api
            .get(&format!("/issues/{}/timeline", pull.number))
            .json()
            .await?;
        let last = events
            .into_iter()
            .flatten()
            .rfind(|event| event.kind.ends_with("scheduled_merge"));
        Ok(last.is_some_and(|event| event.kind == "pull_scheduled_merge"))
    }

    async fn close_issue(&self, number: u64, guard: &dyn WriteGuard) -> Result<()> {
        self.api
            .write(
                Method::PATCH,
                &format!("/issues/{number}"),
                json!({"state": "closed"}),
                guard,
            )
            .done()
            .await
    }
}
