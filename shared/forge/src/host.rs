//! The Git hosts that there are, and what each one's folder provides.

use std::sync::Arc;

use serde_json::Value;
use url::Url;

use crate::error::failure;
use crate::webhook::{Delivery, Notice};
use crate::{Access, Config, Error, Forge, Result, gitea, github, gitlab};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Provider {
    GitHub,
    GitLab,
    Gitea,
}

impl Provider {
    /// Gitea's webhooks can pass for GitHub's, so it is asked first.
    pub(crate) const ALL: [Self; 3] = [Self::Gitea, Self::GitHub, Self::GitLab];

    pub(crate) fn host(self) -> &'static Host {
        match self {
            Self::GitHub => &github::HOST,
            Self::GitLab => &gitlab::HOST,
            Self::Gitea => &gitea::HOST,
        }
    }
}

pub struct Host {
    pub locate: fn(&Address) -> Result<Location>,
    /// Takes the root of the API.
    pub connect: fn(&Config, String, Scope) -> Result<Arc<dyn Forge>>,
    /// Whether a webhook's call was made, in this host's way, by someone who knows the secret.
    pub is_authentic: fn(&Delivery, &str) -> bool,
    pub notice: fn(&Value) -> Option<Notice>,
}

/// A repository's URLs, as they were configured.
pub struct Address {
    pub url: Url,
    pub origin: String,
    /// Two segments or more, without `.git`.
    pub path: String,
    pub api_root: Option<String>,
}

#[derive(Debug, PartialEq)]
pub struct Location {
    pub api_root: String,
    /// The repository's full name on the host.
    pub path: String,
}

/// What a connection is for.
pub struct Scope {
    /// The repository's full name on the host.
    pub path: String,
    pub access: Access,
    pub branch_prefix: String,
}

impl Address {
    pub fn of(config: &Config) -> Result<Self> {
        let url = plain_https(&config.repository_url, "repository")?;
        let api_url = config.api_url.as_ref().map(|url| plain_https(url, "API"));
        let path = url.path().trim_matches('/');
        let address = Self {
            origin: url.origin().ascii_serialization(),
            path: path.strip_suffix(".git").unwrap_or(path).to_owned(),
            api_root: api_url
                .transpose()?
                .map(|url| url.as_str().trim_end_matches('/').to_owned()),
            url,
        };
        if address.path.contains('/') {
            Ok(address)
        } else {
            Err(address.malformed())
        }
    }

    pub fn malformed(&self) -> Error {
        failure!(
            Invalid,
            "the repository URL {} must have the form https://HOST/OWNER/NAME",
            self.url
        )
    }
}

fn plain_https(text: &str, what: &str) -> Result<Url> {
    let is_plain = |url: &Url| {
        url.scheme() == "https"
            && url.username().is_empty()
            && url.password().or(url.query()).or(url.fragment()).is_none()
    };
    // The text is not repeated, as what is wrong with it may be a credential.
    Url::parse(text).ok().filter(is_plain).ok_or_else(|| {
        failure!(
            Invalid,
            "the {what} URL must start with https:// and hold no credential, query or fragment"
        )
    })
}

impl Scope {
    pub fn owner(&self) -> &str {
        self.path.rsplit_once('/').unwrap_or_default().0
    }

    pub fn own_branch<'a>(&self, branch: &'a str) -> Result<&'a str> {
        let prefix = &self.branch_prefix;
        if prefix.is_empty() {
            Err(failure!(
                Invalid,
                "Stanch has no branch prefix in {}, so it does not write to {branch}",
                self.path
            ))
        } else if branch.len() > prefix.len() && branch.starts_with(prefix) {
            Ok(branch)
        } else {
            Err(failure!(
                Invalid,
                "Stanch writes only to branches under {prefix}, not to {branch}"
            ))
        }
    }

    /// Hosts lead a read on from a repository's old name to its new one, but not a write.
    pub fn check_name(&self, found: &str) -> Result<()> {
        if found.eq_ignore_ascii_case(&self.path) {
            return Ok(());
        }
        Err(failure!(
            NotFound,
            "{} has been renamed or moved to {found}; update the repository's URL",
            self.path
        ))
    }

    pub fn archived(&self) -> Error {
        failure!(Refused, "{} is archived; unarchive it", self.path)
    }

    pub fn read_only(&self, cure: &str) -> Error {
        failure!(NotFound, "the token cannot write to {}; {cure}", self.path)
    }
}
