//! GitHub and GitHub Enterprise. What is polled goes through REST, whose unchanged answers cost no
//! quota. GraphQL does what REST cannot: signed commits, auto-merge and guarded deletion.

mod app;
mod steps;
mod wire;

use async_trait::async_trait;
use reqwest::{Method, StatusCode};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};

pub use app::Installation;

use crate::error::failure;
use crate::http::{Api, Reply, encode, encode_path};
use crate::model::{DefaultBranch, name_of};
use crate::review::Verdict;
use crate::{Access, Commit, Forge, PullRequest, PullRequestState, Result, Review, WriteGuard};

pub struct GitHub {
    pub api: Api,
    /// `owner/name`.
    pub path: String,
    pub access: Access,
}

impl GitHub {
    fn owner_and_name(&self) -> (&str, &str) {
        self.path.split_once('/').unwrap_or_default()
    }

    /// Sends a query, or with a guard a mutation.
    async fn graphql(
        &self,
        query: &str,
        variables: Value,
        guard: Option<&dyn WriteGuard>,
    ) -> Result<Reply> {
        let url = format!("{}/graphql", self.api.root.trim_end_matches("/v3"));
        let body = json!({"query": query, "variables": variables});
        match guard {
            Some(guard) => self.api.write(Method::POST, &url, body, guard).send().await,
            None => self.api.query(&url, body).send().await,
        }
    }

    /// REST's `merge_commit_sha` names a trial merge at first, and newer API versions drop it.
    async fn with_merge(&self, found: wire::Pull) -> Result<PullRequest> {
        const QUERY: &str = "query($id: ID!) { node(id: $id) { ... on PullRequest { mergeCommit { oid } mergedBy { login } } } }";
        let mut pull = found.into_pull_request();
        if pull.state == PullRequestState::Merged {
            let merge: wire::Merge = data(
                &self.graphql(QUERY, json!({"id": pull.id}), None).await?,
                "/node",
            )?;
            pull.merge_commit = merge.merge_commit.map(|commit| commit.oid.0);
            pull.merged_by = merge.merged_by.map(|user| name_of(Some(user)));
        }
        Ok(pull)
    }

    /// Anyone who can read a repository can review, but only the reviews of writers count.
    async fn writers_among(&self, reviewers: Vec<String>) -> Result<Vec<String>> {
        let mut writers = Vec::new();
        for reviewer in reviewers.into_iter().filter(|name| !name.is_empty()) {
            let path = format!("/collaborators/{}/permission", encode(&reviewer));
            if let Some(reply) = self.api.get(&path).optional("").await?
                && matches!(
                    reply.json::<wire::Permission>()?.permission.as_str(),
                    "admin" | "write"
                )
            {
                writers.push(reviewer);
            }
        }
        Ok(writers)
    }
}

/// The part of a GraphQL answer at `pointer`. Errors arrive with HTTP 200.
fn data<T: DeserializeOwned>(reply: &Reply, pointer: &str) -> Result<T> {
    let answer: Value = reply.json()?;
    let Some(error) = answer["errors"].get(0) else {
        let part = answer["data"]
            .pointer(pointer)
            .filter(|part| !part.is_null());
        return part
            .and_then(|part| T::deserialize(part).ok())
            .ok_or_else(|| reply.nonsense("not the data asked for"));
    };
    let (host, said) = (&reply.host, reply.message());
    Err(match error["type"].as_str() {
        _ if reply.says("rate limit") || reply.says("too quickly") => reply.rate_limited(),
        Some("STALE_DATA") => failure!(Conflict, "{host} finds that the branch has moved ({said})"),
        Some("NOT_FOUND" | "FORBIDDEN" | "INSUFFICIENT_SCOPES") if !reply.says("rule") => {
            failure!(
                NotFound,
                "{host} denies access ({said}); give the credential the permissions in docs/git-hosts.md"
            )
        }
        None | Some("INTERNAL" | "SERVICE_UNAVAILABLE") => failure!(
            Unavailable,
            "{host} failed ({said}); it is safe to try again"
        ),
        Some(_) => failure!(
            Refused,
            "{host} refuses ({said}); check the repository's rules and settings"
        ),
    })
}

#[async_trait]
impl Forge for GitHub {
    async fn check_access(&self) -> Result<()> {
        // An App gets no token at all if it lacks a permission, and its `permissions` here mean nothing.
        let repository: wire::Repository = self.api.get("").json().await?;
        let path = &self.path;
        let can_push =
            self.api.is_app() || repository.permissions.is_some_and(|granted| granted.push);
        match self.access {
            Access::Write | Access::Issues if repository.archived => {
                Err(failure!(Refused, "{path} is archived; unarchive it"))
            }
            Access::Write if !can_push => Err(failure!(
                NotFound,
                "the token cannot write to {path}; give it write access"
            )),
            Access::Issues if !repository.has_issues => Err(failure!(
                Refused,
                "{path} has issues turned off; turn them on"
            )),
            Access::Issues => self
                .api
                .get("/issues?per_page=1")
                .json::<Vec<IgnoredAny>>()
                .await
                .map(drop),
            Access::Read | Access::Write => Ok(()),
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
        let head = encode(&format!("{}:{branch}", self.owner_and_name().0));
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
        self.with_merge(self.api.get(&format!("/pulls/{number}")).json().await?)
            .await
    }

    async fn review(&self, pull: &PullRequest) -> Result<Review> {
        let reviews: Vec<wire::Review> = self
            .api
            .list(&format!("/pulls/{}/reviews", pull.number))
            .await?;
        let anyone = Review::from_history(reviews.into_iter().filter_map(|review| {
            let verdict = match review.state.as_str() {
                "APPROVED" if review.commit_id.as_ref() == Some(&pull.head_commit) => {
                    Verdict::ApprovedHead
                }
                "APPROVED" | "DISMISSED" => Verdict::Lapsed,
                "CHANGES_REQUESTED" => Verdict::ChangesRequested,
                _ => return None,
            };
            Some((name_of(review.user), verdict))
        }));
        Ok(Review {
            approved_by: self.writers_among(anyone.approved_by).await?,
            changes_requested_by: self.writers_among(anyone.changes_requested_by).await?,
        })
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
