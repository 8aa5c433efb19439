//! One Gitea repository, and what its owner and its reviewer can do there.

use std::path::PathBuf;

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::Method;
use serde_json::{Value, json};

use super::{Api, BOT, Gitea, OWNER, REVIEWER};
use crate::{delivery, eventually, items, text};

pub struct Repository {
    pub gitea: &'static Gitea,
    pub owner: String,
    pub name: String,
    /// `https://127.0.0.1:PORT/OWNER/NAME.git`
    pub clone_url: String,
    /// The bare repository on disk.
    pub path: PathBuf,
    api: Api,
}

#[derive(Debug, Clone)]
pub struct PullRequest {
    pub number: u64,
    pub url: String,
    pub title: String,
    pub body: String,
    pub author: String,
    pub branch: String,
    pub head: String,
    pub open: bool,
    pub is_draft: bool,
    /// Set once it is merged.
    pub merge_commit: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Merge {
    Commit,
    Squash,
    Rebase,
}

#[derive(Debug, Clone, Copy)]
pub enum Review {
    Approve,
    RequestChanges,
}

impl Repository {
    pub(super) async fn create(gitea: &'static Gitea, owner: String, name: String) -> Result<Self> {
        let api = Api::new(&gitea.url)?;
        let settings = json!({"name": name, "private": true, "default_branch": "main"});
        let repositories = format!("/admin/users/{owner}/repos");
        api.call(&gitea.owner_token, Method::POST, &repositories, &settings)
            .await?;
        let clone_url = format!("{}/{owner}/{name}.git", gitea.url);
        let path = gitea.dir.join(format!("repositories/{owner}/{name}.git"));
        // Each hook starts Gitea anew for every push, and this one only guards `refs/pull/`.
        std::fs::remove_file(path.join("hooks/update"))?;
        delivery::map_url(&clone_url, &path);
        let repository = Self {
            gitea,
            owner,
            name,
            clone_url,
            path,
            api,
        };
        for user in [BOT, REVIEWER] {
            let path = format!("/collaborators/{user}");
            repository
                .as_owner(Method::PUT, &path, &json!({"permission": "write"}))
                .await?;
        }
        Ok(repository)
    }

    fn api_path(&self, path: &str) -> String {
        format!("/repos/{}/{}{path}", self.owner, self.name)
    }

    /// Any call below `/repos/OWNER/NAME`. `Value::Null` sends no body.
    pub async fn as_owner(&self, method: Method, path: &str, body: &Value) -> Result<Value> {
        self.api
            .call(&self.gitea.owner_token, method, &self.api_path(path), body)
            .await
    }

    pub async fn as_reviewer(&self, method: Method, path: &str, body: &Value) -> Result<Value> {
        self.api
            .call(
                &self.gitea.reviewer_token,
                method,
                &self.api_path(path),
                body,
            )
            .await
    }

    /// Any GET below `/repos/OWNER/NAME`.
    pub async fn get(&self, path: &str) -> Result<Value> {
        self.as_owner(Method::GET, path, &Value::Null).await
    }

    async fn get_text(&self, path: &str) -> Result<String> {
        let request = self.api.request(Method::GET, &self.api_path(path));
        Api::send(request.bearer_auth(&self.gitea.owner_token)).await
    }

    /// The string at `pointer` in each item of a list.
    pub(crate) async fn get_each(&self, path: &str, pointer: &str) -> Result<Vec<String>> {
        let list = self.get(&format!("{path}?limit=1000")).await?;
        Ok(items(&list, "")
            .iter()
            .map(|item| text(item, pointer).to_owned())
            .collect())
    }

    /// Adds or replaces (path, content) files on a branch, as the owner. Returns the commit.
    pub async fn commit(
        &self,
        branch: &str,
        message: &str,
        files: &[(impl AsRef<str>, impl AsRef<[u8]>)],
    ) -> Result<String> {
        let upload = |(path, content): &(_, _)| {
            let (path, content): (&str, _) = (AsRef::as_ref(path), BASE64_STANDARD.encode(content));
            json!({"operation": "upload", "path": path, "content": content})
        };
        let files: Vec<_> = files.iter().map(upload).collect();
        let change = json!({"branch": branch, "message": message, "files": files});
        let reply = self.as_owner(Method::POST, "/contents", &change).await?;
        Ok(text(&reply, "/commit/sha").to_owned())
    }

    pub async fn read(&self, branch: &str, path: &str) -> Result<String> {
        self.get_text(&format!("/raw/{path}?ref={branch}")).await
    }

    /// The commit at the tip of a branch.
    pub async fn head(&self, branch: &str) -> Result<String> {
        Ok(text(
            &self.get(&format!("/branches/{branch}")).await?,
            "/commit/id",
        )
        .to_owned())
    }

    pub async fn branches(&self) -> Result<Vec<String>> {
        self.get_each("/branches", "/name").await
    }

    /// Open and closed ones, oldest first.
    pub async fn pull_requests(&self) -> Result<Vec<PullRequest>> {
        let list = self.get("/pulls?state=all&limit=1000").await?;
        let mut all: Vec<_> = items(&list, "")
            .iter()
            .map(PullRequest::from_reply)
            .collect();
        all.sort_by_key(|pull| pull.number);
        Ok(all)
    }

    pub async fn pull_request(&self, number: u64) -> Result<PullRequest> {
        Ok(PullRequest::from_reply(
            &self.get(&format!("/pulls/{number}")).await?,
        ))
    }

    pub async fn diff(&self, number: u64) -> Result<String> {
        self.get_text(&format!("/pulls/{number}.diff")).await
    }

    pub async fn comments(&self, number: u64) -> Result<Vec<String>> {
        self.get_each(&format!("/issues/{number}/comments"), "/body")
            .await
    }

    pub async fn review(&self, number: u64, review: Review) -> Result<()> {
        let event = match review {
            Review::Approve => "APPROVED",
            Review::RequestChanges => "REQUEST_CHANGES",
        };
        let body = json!({"event": event, "body": "Reviewed."});
        self.as_reviewer(Method::POST, &format!("/pulls/{number}/reviews"), &body)
            .await
            .map(drop)
    }

    /// Merges as the reviewer, and returns the resulting commit on the base branch.
    pub async fn merge(&self, number: u64, merge: Merge) -> Result<String> {
        let style = match merge {
            Merge::Commit => "merge",
            Merge::Squash => "squash",
            Merge::Rebase => "rebase",
        };
        let (path, body) = (format!("/pulls/{number}/merge"), json!({"Do": style}));
        // Gitea refuses for as long as it is checking for conflicts. Any other refusal is final.
        eventually("Gitea has checked the pull request", || async {
            match self.as_reviewer(Method::POST, &path, &body).await {
                Err(error) if error.to_string().contains("try again later") => Err(error),
                outcome => Ok(outcome),
            }
        })
        .await??;
        eventually("the merge commit shows", || async {
            self.pull_request(number)
                .await?
                .merge_commit
                .context("it has none")
        })
        .await
    }

    /// Closes without merging, as the reviewer.
    pub async fn close(&self, number: u64) -> Result<()> {
        let (path, body) = (format!("/pulls/{number}"), json!({"state": "closed"}));
        self.as_reviewer(Method::PATCH, &path, &body)
            .await
            .map(drop)
    }

    /// Requires approvals and passing checks for a merge. Only the owner may still push.
    pub async fn protect(&self, branch: &str, approvals: u32, checks: &[&str]) -> Result<()> {
        let rule = json!({
            "rule_name": branch,
            "required_approvals": approvals,
            "enable_status_check": !checks.is_empty(),
            "status_check_contexts": checks,
            "enable_push": true,
            "enable_push_whitelist": true,
            "push_whitelist_usernames": [OWNER],
        });
        self.as_owner(Method::POST, "/branch_protections", &rule)
            .await
            .map(drop)
    }

    /// A team of the owning organisation that may write.
    pub async fn create_team(&self, name: &str, members: &[&str]) -> Result<()> {
        let (token, teams) = (
            &self.gitea.owner_token,
            format!("/orgs/{}/teams", self.owner),
        );
        let team = json!({
            "name": name,
            "permission": "write",
            "includes_all_repositories": true,
            "units_map": {"repo.code": "write", "repo.pulls": "write"},
        });
        let team = self.api.call(token, Method::POST, &teams, &team).await?;
        for member in members {
            let path = format!("/teams/{}/members/{member}", team["id"]);
            self.api
                .call(token, Method::PUT, &path, &Value::Null)
                .await?;
        }
        Ok(())
    }

    /// Reports a check on a commit: `pending`, `success` or `failure`.
    pub async fn set_check(&self, commit: &str, check: &str, state: &str) -> Result<()> {
        let status = json!({"context": check, "state": state});
        self.as_owner(Method::POST, &format!("/statuses/{commit}"), &status)
            .await
            .map(drop)
    }

    /// Sends signed push, pull request and review events to a loopback URL.
    pub async fn add_webhook(&self, url: &str, secret: &str) -> Result<()> {
        let hook = json!({
            "type": "gitea",
            "active": true,
            "events": ["push", "pull_request", "pull_request_review", "pull_request_sync"],
            "config": {"url": url, "content_type": "json", "secret": secret},
        });
        self.as_owner(Method::POST, "/hooks", &hook).await.map(drop)
    }
}

impl PullRequest {
    fn from_reply(reply: &Value) -> Self {
        let field = |pointer| text(reply, pointer).to_owned();
        Self {
            number: reply["number"].as_u64().unwrap_or_default(),
            url: field("/html_url"),
            title: field("/title"),
            body: field("/body"),
            author: field("/user/login"),
            branch: field("/head/label"),
            head: field("/head/sha"),
            open: reply["state"] == "open",
            is_draft: reply["draft"] == true,
            merge_commit: reply["merge_commit_sha"].as_str().map(str::to_owned),
        }
    }
}
