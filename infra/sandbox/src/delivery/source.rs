//! Flux's GitRepository.

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};

use super::controller::{Controller, Ready, text_or, version_of};
use super::git::{Commit, Repositories};
use crate::{sha256, text};

/// A fetched commit of a GitRepository.
#[derive(Clone)]
pub struct Artifact {
    pub commit: Commit,
    /// As Flux spells it: `main@sha1:…`
    pub revision: String,
}

/// `NAMESPACE/NAME` of the source that `source_ref` names, for an object in `namespace`.
pub fn key(source_ref: &Value, namespace: &str) -> String {
    format!(
        "{}/{}",
        text_or(source_ref, "/namespace", namespace),
        text(source_ref, "/name")
    )
}

/// Fetches and reports. Returns nothing if that fails or is not due, so the last artifact stands.
pub async fn reconcile(controller: &mut Controller, source: &Value) -> Option<Artifact> {
    // A failing source is tried again only when its retry is due.
    let is_failing = text(&controller.memo(source).status, "/conditions/0/status") == "False";
    if is_failing && !controller.memo(source).is_due(version_of(source)) {
        return None;
    }
    let artifact = match fetch(controller, source).await {
        Ok(artifact) => artifact,
        Err(error) => {
            controller.memo(source).is_due(version_of(source));
            controller
                .report(source, json!({}), Ready::no("GitOperationFailed", &error))
                .await;
            return None;
        }
    };
    let revision = &artifact.revision;
    if controller
        .memo(source)
        .is_due(format!("{} {revision}", version_of(source)))
    {
        let status = artifact_status(controller, source, revision);
        let ready = Ready::yes(
            "Succeeded",
            format!("stored artifact for revision '{revision}'"),
        );
        controller.report(source, status, ready).await;
    }
    Some(artifact)
}

/// The status of a source that has stored this revision. Nothing is served at its URL.
pub fn artifact_status(controller: &Controller, source: &Value, revision: &str) -> Value {
    let (kind, digest) = (text(source, "/kind").to_lowercase(), sha256(revision));
    let path = format!("{kind}/{}/{digest}.tar.gz", key(&source["metadata"], ""));
    json!({"artifact": {
        "revision": revision,
        "digest": format!("sha256:{digest}"),
        "url": format!("http://127.0.0.1:1/{path}"),
        "path": path,
        "lastUpdateTime": controller.now(),
    }})
}

async fn fetch(controller: &mut Controller, source: &Value) -> Result<Artifact> {
    let field = |name| source["spec"]["ref"][name].as_str();
    let (name, label) = match (
        field("commit"),
        field("name"),
        field("semver"),
        field("tag"),
    ) {
        (Some(commit), ..) => (commit.to_owned(), field("branch")),
        (_, Some(name), ..) => (name.to_owned(), Some(name)),
        (_, _, Some(_), _) => bail!("the Flux stand-in does not resolve semver ranges"),
        (.., Some(tag)) => (format!("refs/tags/{tag}"), Some(tag)),
        _ => {
            let branch = field("branch").unwrap_or("master");
            (format!("refs/heads/{branch}"), Some(branch))
        }
    };
    let (url, secret) = (
        text(source, "/spec/url"),
        text(source, "/spec/secretRef/name"),
    );
    let credentials = if secret.is_empty() || !Repositories::is_remote(url) {
        None
    } else {
        let data = controller
            .data("Secret", text(source, "/metadata/namespace"), secret)
            .await?;
        let data = data.with_context(|| format!("secret '{secret}' not found"))?;
        Some(format!(
            "{}:{}",
            text(&data, "/username"),
            text(&data, "/password")
        ))
    };
    let commit = controller
        .repositories
        .resolve(url, &name, credentials.as_deref())
        .await?;
    let label = label.map(|label| format!("{label}@")).unwrap_or_default();
    Ok(Artifact {
        revision: format!("{label}sha1:{}", commit.sha),
        commit,
    })
}
