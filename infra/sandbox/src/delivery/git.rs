//! Following and checking out Git repositories.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{LazyLock, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use tempfile::TempDir;

use crate::process::{command, run};
use crate::{lock, scratch, tls};

const FETCH_EVERY: Duration = Duration::from_millis(500);

static LOCAL: LazyLock<Mutex<HashMap<String, PathBuf>>> = LazyLock::new(Mutex::default);

/// Lets every delivery stand-in of this process read `url` from a bare repository on disk, which
/// needs no credential and costs nothing while idle. Gitea's clone URLs are mapped already.
pub fn map_url(url: &str, bare_repository: &Path) {
    lock(&LOCAL).insert(normalise(url).to_owned(), bare_repository.to_owned());
}

fn normalise(url: &str) -> &str {
    url.trim_end_matches('/').trim_end_matches(".git")
}

/// Refuses a URL that would take traffic off this machine.
pub fn ensure_loopback(url: &str) -> Result<()> {
    let parsed = reqwest::Url::parse(url).with_context(|| format!("{url} is no URL"))?;
    let is_local = matches!(parsed.host_str(), Some("127.0.0.1" | "localhost"));
    ensure!(
        is_local,
        "{url} is neither on loopback nor mapped to a local repository"
    );
    Ok(())
}

fn git(repository: &Path) -> Result<Command> {
    let mut git = command("git")?;
    git.env("GIT_DIR", repository)
        .env("GIT_SSL_CAINFO", tls::ca_path())
        .env("GIT_TERMINAL_PROMPT", "0");
    Ok(git)
}

#[derive(Debug, Clone)]
pub struct Commit {
    repository: PathBuf,
    pub sha: String,
}

impl Commit {
    pub async fn check_out(&self) -> Result<TempDir> {
        let (files, index) = (scratch::dir("checkout")?, scratch::dir("index")?);
        let mut git = git(&self.repository)?;
        git.env("GIT_INDEX_FILE", index.path().join("index"))
            .env("GIT_WORK_TREE", files.path());
        git.args(["read-tree", "--reset", "-u", &self.sha]);
        run(git).await?;
        Ok(files)
    }
}

#[derive(Default)]
pub struct Repositories {
    /// By URL: a bare copy, and when it was fetched.
    mirrors: HashMap<String, (TempDir, Instant)>,
    /// The commit that a tag's or commit's id leads to.
    peeled: HashMap<String, String>,
}

impl Repositories {
    /// Whether [`Self::resolve`] may need credentials.
    pub fn is_remote(url: &str) -> bool {
        !lock(&LOCAL).contains_key(normalise(url))
    }

    /// The commit that a full id, `HEAD`, a ref, a branch or a tag names now.
    /// `credentials` is `USER:PASSWORD`.
    pub async fn resolve(
        &mut self,
        url: &str,
        name: &str,
        credentials: Option<&str>,
    ) -> Result<Commit> {
        let mapped = lock(&LOCAL).get(normalise(url)).cloned();
        let repository = match mapped {
            Some(repository) => repository,
            None => self.fetch(url, credentials).await?,
        };
        let id = read_ref(&repository, name)
            .with_context(|| format!("couldn't find remote ref {name:?}"))?;
        if !self.peeled.contains_key(&id) {
            let mut git = git(&repository)?;
            git.args(["rev-parse", "--verify", &format!("{id}^{{commit}}")]);
            self.peeled
                .insert(id.clone(), run(git).await?.trim().to_owned());
        }
        Ok(Commit {
            repository,
            sha: self.peeled[&id].clone(),
        })
    }

    async fn fetch(&mut self, url: &str, credentials: Option<&str>) -> Result<PathBuf> {
        ensure_loopback(url)?;
        let header = credentials
            .map(|pair| format!("Authorization: Basic {}", BASE64_STANDARD.encode(pair)));
        let remote = |mirror: &Path| {
            let mut git = git(mirror)?;
            git.args([
                "-c",
                &format!("http.extraHeader={}", header.as_deref().unwrap_or_default()),
            ]);
            anyhow::Ok(git)
        };
        if let Some((mirror, fetched)) = self.mirrors.get_mut(url) {
            if fetched.elapsed() >= FETCH_EVERY {
                let mut git = remote(mirror.path())?;
                git.args(["fetch", "--quiet", "--prune"]);
                run(git).await?;
                *fetched = Instant::now();
            }
        } else {
            let mirror = scratch::dir("mirror")?;
            let mut git = remote(mirror.path())?;
            git.args(["clone", "--quiet", "--mirror", url])
                .arg(mirror.path());
            run(git).await?;
            self.mirrors
                .insert(url.to_owned(), (mirror, Instant::now()));
        }
        Ok(self.mirrors[url].0.path().to_owned())
    }
}

/// Reads the files themselves, because running git ten times a second would not be cheap.
fn read_ref(repository: &Path, name: &str) -> Option<String> {
    if name.len() == 40 && name.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return Some(name.to_owned());
    }
    let read = |file: &str| std::fs::read_to_string(repository.join(file)).ok();
    let packed = |name: &str| {
        let refs = read("packed-refs")?;
        let mut entries = refs.lines().filter_map(|line| line.split_once(' '));
        entries
            .find(|entry| entry.1 == name)
            .map(|entry| entry.0.to_owned())
    };
    let is_full = name == "HEAD" || name.starts_with("refs/");
    let prefixes: &[_] = if is_full {
        &[""]
    } else {
        &["refs/heads/", "refs/tags/"]
    };
    let mut names = prefixes.iter().map(|prefix| format!("{prefix}{name}"));
    let content = names.find_map(|name| read(&name).or_else(|| packed(&name)))?;
    match content.trim().strip_prefix("ref: ") {
        Some(target) => read_ref(repository, target),
        None => Some(content.trim().to_owned()),
    }
}
