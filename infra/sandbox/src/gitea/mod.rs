//! A real Gitea over TLS, one for the whole process.

mod repository;

use std::path::PathBuf;
use std::sync::atomic::{AtomicU32, Ordering};

use anyhow::{Context, Result, ensure};
use reqwest::Method;
use serde_json::{Value, json};
use tokio::sync::OnceCell;

pub use self::repository::{Merge, PullRequest, Repository, Review};
use crate::process::{Process, command, run, tool_command};
use crate::tls::{self, Identity};
use crate::{scratch, text};

/// The administrator, who owns every repository that is not an organisation's.
pub const OWNER: &str = "platform";
/// The account for Stanch.
pub const BOT: &str = "stanch-bot";
pub const REVIEWER: &str = "reviewer";
/// The password of all three.
pub const PASSWORD: &str = "sandbox-pass-1";

pub struct Gitea {
    /// `https://127.0.0.1:PORT`, under the authority of [`tls::ca_pem`].
    pub url: String,
    pub owner_token: String,
    /// May write repositories and issues.
    pub bot_token: String,
    /// The bot's too, but may write only issues.
    pub issues_token: String,
    /// The bot's too, but may only read.
    pub read_token: String,
    pub reviewer_token: String,
    dir: PathBuf,
    names: AtomicU32,
    _process: Process,
}

impl Gitea {
    /// The process's Gitea, started on first use.
    pub async fn shared() -> Result<&'static Self> {
        static SHARED: OnceCell<Gitea> = OnceCell::const_new();
        SHARED.get_or_try_init(|| Box::pin(Self::start())).await
    }

    async fn start() -> Result<Self> {
        let dir = scratch::dir("gitea")?.keep();
        let port = scratch::free_port()?;
        let url = format!("https://127.0.0.1:{port}");
        let mut whoami = command("id")?;
        whoami.arg("-un");
        let config = include_str!("app.ini")
            .replace("{user}", run(whoami).await?.trim())
            .replace("{port}", &port.to_string())
            .replace("{dir}", &dir.to_string_lossy());
        std::fs::create_dir_all(dir.join("custom/conf"))?;
        std::fs::write(dir.join("custom/conf/app.ini"), config)?;
        Identity::issue("gitea", None)?.write_to(&dir)?;
        let gitea = |args: &str| {
            let mut command = tool_command("gitea")?;
            command
                .env("GITEA_WORK_DIR", &dir)
                .env("SSL_CERT_FILE", tls::ca_path());
            command.args(args.split(' '));
            anyhow::Ok(command)
        };

        let mut process = Process::spawn(gitea("web")?)?;
        let api = Api::new(&url)?;
        let version = || async { Ok(api.request(Method::GET, "/version").send().await?) };
        process.ready(version).await?;
        run(gitea(&format!(
            "admin user create --admin --username {OWNER} --password {PASSWORD} \
             --email {OWNER}@example.com --must-change-password=false"
        ))?)
        .await?;
        let owner_token = api.new_token(OWNER, &["all"]).await?;
        for user in [BOT, REVIEWER] {
            let account = json!({
                "username": user,
                "password": PASSWORD,
                "email": format!("{user}@example.com"),
                "must_change_password": false,
            });
            api.call(&owner_token, Method::POST, "/admin/users", &account)
                .await?;
        }
        Ok(Self {
            bot_token: api
                .new_token(BOT, &["write:repository", "write:issue", "read:user"])
                .await?,
            issues_token: api.new_token(BOT, &["write:issue"]).await?,
            read_token: api
                .new_token(BOT, &["read:repository", "read:issue", "read:user"])
                .await?,
            reviewer_token: api.new_token(REVIEWER, &["all"]).await?,
            owner_token,
            url,
            dir,
            names: AtomicU32::new(1),
            _process: process,
        })
    }

    /// A new private repository with these (path, content) files on `main`. The bot and the
    /// reviewer may write to it.
    pub async fn create_repository(
        &'static self,
        files: &[(impl AsRef<str>, impl AsRef<[u8]>)],
    ) -> Result<Repository> {
        self.create_for(OWNER.into(), files).await
    }

    /// The same, in an organisation of its own.
    pub async fn create_organisation_with(
        &'static self,
        files: &[(impl AsRef<str>, impl AsRef<[u8]>)],
    ) -> Result<Repository> {
        let name = self.new_name("acme");
        let organisation = json!({"username": name});
        Api::new(&self.url)?
            .call(&self.owner_token, Method::POST, "/orgs", &organisation)
            .await?;
        self.create_for(name, files).await
    }

    fn new_name(&self, stem: &str) -> String {
        format!("{stem}-{}", self.names.fetch_add(1, Ordering::Relaxed))
    }

    async fn create_for(
        &'static self,
        owner: String,
        files: &[(impl AsRef<str>, impl AsRef<[u8]>)],
    ) -> Result<Repository> {
        let repository = Repository::create(self, owner, self.new_name("gitops")).await?;
        repository
            .commit("main", "Add the manifests", files)
            .await?;
        Ok(repository)
    }
}

/// Gitea's REST API. Its connections belong to one runtime, so each test has its own.
struct Api {
    root: String,
    http: reqwest::Client,
}

impl Api {
    fn new(url: &str) -> Result<Self> {
        Ok(Self {
            root: format!("{url}/api/v1"),
            http: tls::client()?,
        })
    }

    fn request(&self, method: Method, path: &str) -> reqwest::RequestBuilder {
        self.http.request(method, format!("{}{path}", self.root))
    }

    async fn send(request: reqwest::RequestBuilder) -> Result<String> {
        let response = request.send().await.context("Gitea did not answer")?;
        let (status, path) = (response.status(), response.url().path().to_owned());
        let body = response.text().await?;
        ensure!(
            status.is_success(),
            "Gitea answered {status} to {path}: {body}"
        );
        Ok(body)
    }

    async fn call(&self, token: &str, method: Method, path: &str, body: &Value) -> Result<Value> {
        let request = self.request(method, path).bearer_auth(token);
        let reply = Self::send(if body.is_null() {
            request
        } else {
            request.json(body)
        })
        .await?;
        Ok(if reply.is_empty() {
            Value::Null
        } else {
            serde_json::from_str(&reply)?
        })
    }

    async fn new_token(&self, user: &str, scopes: &[&str]) -> Result<String> {
        let request = self.request(Method::POST, &format!("/users/{user}/tokens"));
        let body = json!({"name": scopes.join(" "), "scopes": scopes});
        let reply = Self::send(request.basic_auth(user, Some(PASSWORD)).json(&body)).await?;
        Ok(text(&serde_json::from_str(&reply)?, "/sha1").to_owned())
    }
}
