//! The common controls over the real Gitea, with a relay that Stanch's calls pass through.

use anyhow::{Context, Result};
use async_trait::async_trait;
use axum::response::{IntoResponse, Response};
use reqwest::Method;
use serde_json::{Value, json};

use super::{
    Call, Endpoint, HostedRepository, Issue, Merge, Provider, PullRequest, REVIEWER, Review,
    Routing, Traffic,
};
use crate::gitea::{Gitea, Repository};
use crate::tls::{self, TlsServer};
use crate::{items, text};

pub struct Relayed {
    repository: Repository,
    endpoint: Endpoint,
    traffic: Traffic,
    _relay: TlsServer,
}

impl Relayed {
    pub async fn create(files: &[(&str, &str)], in_organisation: bool) -> Result<Self> {
        let gitea = Gitea::shared().await?;
        let repository = if in_organisation {
            gitea.create_organisation_with(files).await?
        } else {
            gitea.create_repository(files).await?
        };
        let (traffic, client) = (Traffic::default(), tls::client()?);
        let relay = traffic
            .serve(move |call| relay(client.clone(), &gitea.url, call))
            .await?;
        let endpoint = Endpoint {
            provider: Provider::Gitea,
            clone_url: repository.clone_url.clone(),
            api_url: format!("{}/api/v1", relay.url),
            token: gitea.bot_token.clone(),
            issues_token: gitea.issues_token.clone(),
            read_token: gitea.read_token.clone(),
        };
        Ok(Self {
            repository,
            endpoint,
            traffic,
            _relay: relay,
        })
    }

    async fn post_to_fork(&self, path: &str, body: &Value) -> Result<()> {
        let Repository { gitea, name, .. } = &self.repository;
        let request = tls::client()?.post(format!(
            "{}/api/v1/repos/{REVIEWER}/{name}{path}",
            gitea.url
        ));
        request
            .bearer_auth(&gitea.reviewer_token)
            .json(body)
            .send()
            .await?
            .error_for_status()?;
        Ok(())
    }
}

async fn relay(client: reqwest::Client, origin: &str, mut call: Call) -> Result<Response> {
    call.headers.remove("host");
    let url = format!("{origin}{}", call.uri.path_and_query().context("no path")?);
    let response = client
        .request(call.method, url)
        .headers(call.headers)
        .body(call.body)
        .send()
        .await?;
    let mut headers = response.headers().clone();
    headers.remove("transfer-encoding");
    Ok((response.status(), headers, response.bytes().await?).into_response())
}

#[async_trait]
impl HostedRepository for Relayed {
    fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    fn traffic(&self) -> &Traffic {
        &self.traffic
    }

    async fn commit(&self, branch: &str, message: &str, files: &[(&str, &str)]) -> Result<String> {
        self.repository.commit(branch, message, files).await
    }

    async fn create_branch(&self, branch: &str, commit: &str) -> Result<()> {
        let body = json!({"new_branch_name": branch, "old_ref_name": commit});
        self.repository
            .as_owner(Method::POST, "/branches", &body)
            .await
            .map(drop)
    }

    async fn force_push(&self, branch: &str, commit: &str, as_root: bool) -> Result<()> {
        let Repository {
            path,
            clone_url,
            gitea,
            ..
        } = &self.repository;
        let pushed = format!(
            "+{}:refs/heads/{branch}",
            super::bare::rewritten(path, commit, as_root)?
        );
        let trust = format!("http.sslCAInfo={}", tls::ca_path().display());
        let sign_in = format!(
            "http.extraHeader=Authorization: token {}",
            gitea.owner_token
        );
        let args = ["-c", &trust, "-c", &sign_in, "push", clone_url, &pushed];
        super::bare::git(path, &args, std::process::Stdio::null()).map(drop)
    }

    async fn read(&self, branch: &str, path: &str) -> Result<String> {
        self.repository.read(branch, path).await
    }

    async fn diff(&self, number: u64) -> Result<String> {
        self.repository.diff(number).await
    }

    async fn head(&self, branch: &str) -> Result<String> {
        self.repository.head(branch).await
    }

    async fn commit_message(&self, commit: &str) -> Result<String> {
        let found = self
            .repository
            .get(&format!("/git/commits/{commit}"))
            .await?;
        Ok(text(&found, "/commit/message").trim().to_owned())
    }

    async fn branches(&self) -> Result<Vec<String>> {
        self.repository.branches().await
    }

    async fn pull_requests(&self) -> Result<Vec<PullRequest>> {
        self.repository.pull_requests().await
    }

    async fn pull_request(&self, number: u64) -> Result<PullRequest> {
        self.repository.pull_request(number).await
    }

    async fn open_from_fork(&self, branch: &str) -> Result<u64> {
        self.repository
            .as_reviewer(Method::POST, "/forks", &json!({}))
            .await?;
        let change = json!({"branch": "main", "new_branch": branch, "content": "Zm9yawo="});
        self.post_to_fork("/contents/fork.txt", &change).await?;
        let pull =
            json!({"head": format!("{REVIEWER}:{branch}"), "base": "main", "title": "From a fork"});
        self.repository
            .as_reviewer(Method::POST, "/pulls", &pull)
            .await?["number"]
            .as_u64()
            .context("no number")
    }

    async fn review(&self, number: u64, review: Review) -> Result<()> {
        self.repository.review(number, review).await
    }

    async fn request_changes(
        &self,
        number: u64,
        summary: &str,
        comments: &[(&str, &str)],
    ) -> Result<()> {
        let comment =
            |(path, text): &(&str, &str)| json!({"path": path, "body": text, "new_position": 1});
        let comments: Value = comments.iter().map(comment).collect();
        let review = json!({"event": "REQUEST_CHANGES", "body": summary, "comments": comments});
        let path = format!("/pulls/{number}/reviews");
        self.repository
            .as_reviewer(Method::POST, &path, &review)
            .await
            .map(drop)
    }

    async fn routing(&self, number: u64) -> Result<Routing> {
        let pull = self.repository.get(&format!("/pulls/{number}")).await?;
        let sorted = |list, field| {
            let mut names: Vec<String> = items(&pull, list)
                .iter()
                .map(|item| text(item, field).into())
                .collect();
            names.sort();
            names
        };
        Ok(Routing {
            labels: sorted("/labels", "/name"),
            reviewers: sorted("/requested_reviewers", "/login"),
            teams: sorted("/requested_reviewers_teams", "/name"),
        })
    }

    async fn merge(&self, number: u64, merge: Merge) -> Result<String> {
        self.repository.merge(number, merge).await
    }

    async fn close(&self, number: u64) -> Result<()> {
        self.repository.close(number).await
    }

    async fn issues(&self) -> Result<Vec<Issue>> {
        let list = self
            .repository
            .get("/issues?state=all&type=issues&limit=1000")
            .await?;
        let issue = |issue: &Value| Issue {
            number: issue["number"].as_u64().unwrap_or_default(),
            title: text(issue, "/title").into(),
            body: text(issue, "/body").into(),
            open: issue["state"] == "open",
        };
        Ok(items(&list, "").iter().rev().map(issue).collect())
    }

    async fn comments(&self, number: u64) -> Result<Vec<String>> {
        self.repository.comments(number).await
    }

    async fn comment(&self, number: u64, body: &str) -> Result<()> {
        let path = format!("/issues/{number}/comments");
        self.repository
            .as_reviewer(Method::POST, &path, &json!({"body": body}))
            .await
            .map(drop)
    }

    async fn protect(&self, branch: &str, approvals: u32, checks: &[&str]) -> Result<()> {
        self.repository.protect(branch, approvals, checks).await
    }

    async fn require_up_to_date(&self, branch: &str) -> Result<()> {
        let (path, rule) = (
            format!("/branch_protections/{branch}"),
            json!({"block_on_outdated_branch": true}),
        );
        self.repository
            .as_owner(Method::PATCH, &path, &rule)
            .await
            .map(drop)
    }

    async fn create_label(&self, name: &str) -> Result<()> {
        let label = json!({"name": name, "color": "#336699"});
        self.repository
            .as_owner(Method::POST, "/labels", &label)
            .await
            .map(drop)
    }

    async fn labels(&self) -> Result<Vec<String>> {
        self.repository.get_each("/labels", "/name").await
    }

    async fn create_team(&self, name: &str, members: &[&str]) -> Result<()> {
        self.repository.create_team(name, members).await
    }

    async fn rename(&self, name: &str) -> Result<()> {
        self.repository
            .as_owner(Method::PATCH, "", &json!({"name": name}))
            .await
            .map(drop)
    }

    async fn set_check(&self, commit: &str, check: &str, state: &str) -> Result<()> {
        self.repository.set_check(commit, check, state).await
    }

    async fn add_webhook(&self, url: &str, secret: &str) -> Result<()> {
        self.repository.add_webhook(url, secret).await
    }
}
