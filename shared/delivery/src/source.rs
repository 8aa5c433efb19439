//! Git sources, as Flux and Argo CD spell them.

use serde_json::Value;

use crate::{
    error::{Reason, Result},
    object::{Fields, Object, ObjectId},
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GitSource {
    pub url: String,
    /// `None` is the default branch.
    pub revision: Option<String>,
    /// The revision is a tag, a range of tags or a commit.
    pub pinned: bool,
}

impl GitSource {
    pub fn of_flux(repository: &Object) -> Self {
        let reference = &repository.body["spec"]["ref"];
        let chosen = ["/commit", "/name", "/semver", "/tag"]
            .into_iter()
            .map(|pointer| reference.text(pointer))
            .find(|revision| !revision.is_empty());
        let branch = match chosen {
            None => Some(reference.text_or("/branch", "master")),
            Some(revision) => revision.strip_prefix("refs/heads/"),
        };
        Self {
            url: repository.body.text("/spec/url").to_owned(),
            revision: branch.or(chosen).map(str::to_owned),
            pinned: branch.is_none(),
        }
    }

    /// `None` for a chart repository or an OCI artifact.
    pub fn of_argo(source: &Value) -> Option<Self> {
        let url = source.text("/repoURL");
        if !source.text("/chart").is_empty() || url.starts_with("oci://") {
            return None;
        }
        let revision = source.text_or("/targetRevision", "HEAD");
        let branch = revision.strip_prefix("refs/heads/");
        Some(Self {
            url: url.to_owned(),
            revision: (revision != "HEAD").then(|| branch.unwrap_or(revision).to_owned()),
            pinned: branch.is_none() && looks_pinned(revision),
        })
    }

    /// Whether both can be the same files. The default branch may be any branch.
    pub fn may_be(&self, other: &Self) -> bool {
        let same_revision = match (&self.revision, &other.revision) {
            (Some(a), Some(b)) => a == b,
            _ => self.pinned == other.pinned,
        };
        same_revision && same_repository(&self.url, &other.url)
    }

    pub fn require_branch(&self, deliverer: &ObjectId) -> Result<()> {
        let Some(revision) = self.revision.as_ref().filter(|_| self.pinned) else {
            return Ok(());
        };
        Err(Reason::Pinned.because(format!(
            "{deliverer} is pinned to {revision}, so a merge would not be delivered; \
             make the change and move the pin by hand"
        )))
    }
}

/// Argo CD has one field for branches, tags and commits, so only the spelling tells them apart.
fn looks_pinned(revision: &str) -> bool {
    let commit = revision.len() >= 7 && revision.bytes().all(|byte| byte.is_ascii_hexdigit());
    let version = semver::Version::parse(revision.trim_start_matches('v')).is_ok();
    commit
        || version
        || revision.starts_with("refs/")
        || revision.contains(['*', '^', '~', '<', '>'])
}

/// The host, with any port, and the path of a URL in HTTP(S), SSH or scp spelling.
pub fn host_and_path(url: &str) -> Option<(&str, &str)> {
    let (authority, path) = match url.split_once("://") {
        Some((_, rest)) => rest.split_once('/')?,
        None => url.split_once(':')?,
    };
    let path = path.trim_matches('/');
    Some((
        authority.rsplit('@').next()?,
        path.strip_suffix(".git").unwrap_or(path),
    ))
}

/// Whether two clone URLs name one repository, in any of the HTTPS, SSH and scp spellings.
pub fn same_repository(a: &str, b: &str) -> bool {
    // SSH listens on a port of its own, so ports count only between two web URLs.
    let compare_ports = a.starts_with("http") && b.starts_with("http");
    let identity = |url: &str| {
        let url = url.to_ascii_lowercase();
        let (authority, path) = host_and_path(&url)?;
        let (host, port) = match authority.rsplit_once(':') {
            Some((host, port)) if !port.ends_with(']') => (host, port),
            _ => (authority, ""),
        };
        let host = match host {
            "ssh.github.com" => "github.com",
            "altssh.gitlab.com" => "gitlab.com",
            host => host,
        };
        let port = if compare_ports && !matches!(port, "80" | "443") {
            port
        } else {
            ""
        };
        Some(format!("{host}:{port}/{path}"))
    };
    identity(a).is_some_and(|first| Some(first) == identity(b))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn https_and_ssh_spellings_are_one_repository() {
        for url in [
            "https://GitHub.com/acme/Fleet/",
            "https://user@github.com:443/acme/fleet.git",
            "ssh://git@github.com/acme/fleet",
            "ssh://git@ssh.github.com:443/acme/fleet.git",
            "git@github.com:acme/fleet.git",
        ] {
            assert!(
                same_repository("https://github.com/acme/fleet", url),
                "{url}"
            );
        }
    }

    #[test]
    fn another_host_port_or_path_is_another_repository() {
        for url in [
            "https://github.com/acme/fleet-2",
            "https://github.com:8443/acme/fleet",
            "https://github.com@example.com/acme/fleet",
            "git@example.com:acme/fleet.git",
            "",
        ] {
            assert!(
                !same_repository("https://github.com/acme/fleet", url),
                "{url}"
            );
        }
    }
}
