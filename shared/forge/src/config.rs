//! Which repository to reach and how, and the connections that a warm process keeps.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use secrecy::{ExposeSecret, SecretString};

use crate::host::{Address, Location, Scope};
use crate::{Forge, Provider, Result};

/// Room for every repository that the settings can list, at each kind of access.
const MAX_CONNECTIONS: usize = 64;

#[derive(Clone, Debug)]
pub struct Config {
    pub provider: Provider,
    /// The HTTPS clone URL, with or without `.git`.
    pub repository_url: String,
    /// The root of the REST API, where it is not at the provider's usual place.
    pub api_url: Option<String>,
    /// PEM certificates to trust besides the system's.
    pub ca_bundle: Option<String>,
    pub credential: Credential,
    pub access: Access,
    /// No branch outside it is ever written or deleted. If it is empty, no branch at all is.
    pub branch_prefix: String,
}

/// What the caller needs. A GitHub App's tokens are narrowed to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Read code and pull requests.
    Read,
    /// Also commit, and open, comment on and merge pull requests.
    Write,
    /// Open, comment on and close issues, and nothing else.
    Issues,
}

#[derive(Clone, Debug)]
pub enum Credential {
    Token(SecretString),
    GitHubApp(GitHubApp),
}

#[derive(Clone, Debug)]
pub struct GitHubApp {
    pub client_id: String,
    pub installation_id: u64,
    pub signer: Signer,
    pub cloud: Arc<Cloud>,
}

/// Where an App's private key is kept.
#[derive(Clone, Debug)]
pub enum Signer {
    /// A key's id, alias or ARN.
    AwsKms { key_id: String },
    /// `https://VAULT.vault.azure.net/keys/NAME`, with or without a version.
    AzureKeyVault { key_id: String },
    /// The key itself, in PEM: PKCS#1, as GitHub gives it, or PKCS#8.
    PrivateKey(SecretString),
}

impl PartialEq for Signer {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::AwsKms { key_id: a }, Self::AwsKms { key_id: b })
            | (Self::AzureKeyVault { key_id: a }, Self::AzureKeyVault { key_id: b }) => a == b,
            (Self::PrivateKey(a), Self::PrivateKey(b)) => a.expose_secret() == b.expose_secret(),
            _ => false,
        }
    }
}

/// The identity that reaches the signer. The default is the process's own, from its environment.
#[derive(Debug, Default)]
pub struct Cloud {
    pub aws: Option<aws_config::SdkConfig>,
    pub azure: Option<AzureIdentity>,
}

/// An Entra application that trusts this workload's identity.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AzureIdentity {
    pub authority_url: String,
    pub tenant_id: String,
    pub client_id: String,
    /// A pod's projected token. Without one, AWS STS vouches for the process's role.
    pub federated_token_file: Option<PathBuf>,
    pub ca_bundle: Option<String>,
}

impl PartialEq for Config {
    fn eq(&self, other: &Self) -> bool {
        let same_credential = match (&self.credential, &other.credential) {
            (Credential::Token(a), Credential::Token(b)) => a.expose_secret() == b.expose_secret(),
            (Credential::GitHubApp(a), Credential::GitHubApp(b)) => {
                let is_ambient = |cloud: &Cloud| cloud.aws.is_none() && cloud.azure.is_none();
                (&a.client_id, a.installation_id, &a.signer)
                    == (&b.client_id, b.installation_id, &b.signer)
                    && (Arc::ptr_eq(&a.cloud, &b.cloud)
                        || is_ambient(&a.cloud) && is_ambient(&b.cloud))
            }
            _ => false,
        };
        same_credential
            && (self.provider, self.access) == (other.provider, other.access)
            && self.branch_prefix == other.branch_prefix
            && (&self.repository_url, &self.api_url, &self.ca_bundle)
                == (&other.repository_url, &other.api_url, &other.ca_bundle)
    }
}

/// Does no I/O. An equal `config` gives the same connection, with its tokens and cached answers.
pub fn connect(config: &Config) -> Result<Arc<dyn Forge>> {
    static CONNECTIONS: Mutex<Vec<(Config, Arc<dyn Forge>)>> = Mutex::new(Vec::new());
    let mut connections = CONNECTIONS.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((_, forge)) = connections.iter().find(|(known, _)| known == config) {
        return Ok(forge.clone());
    }
    let forge = build(config)?;
    if connections.len() == MAX_CONNECTIONS {
        connections.remove(0);
    }
    connections.push((config.clone(), forge.clone()));
    Ok(forge)
}

fn build(config: &Config) -> Result<Arc<dyn Forge>> {
    let Location { api_root, path } = locate(config)?;
    let scope = Scope {
        path,
        access: config.access,
        branch_prefix: config.branch_prefix.clone(),
    };
    (config.provider.host().connect)(config, api_root, scope)
}

fn locate(config: &Config) -> Result<Location> {
    (config.provider.host().locate)(&Address::of(config)?)
}

#[cfg(test)]
mod tests {
    use super::*;
    use Provider::{GitHub, GitLab, Gitea};

    fn config(provider: Provider, url: &str, api_url: Option<&str>) -> Config {
        Config {
            provider,
            repository_url: url.into(),
            api_url: api_url.map(Into::into),
            ca_bundle: None,
            credential: Credential::Token("first".into()),
            access: Access::Write,
            branch_prefix: "stanch/".into(),
        }
    }

    #[test]
    fn the_api_is_found_from_the_repository_url() {
        for (provider, url, api_url, root, path) in [
            (
                GitHub,
                "https://github.com/a/b.git",
                None,
                "https://api.github.com",
                "a/b",
            ),
            (
                GitHub,
                "https://acme.ghe.com/a/b/",
                None,
                "https://api.acme.ghe.com",
                "a/b",
            ),
            (
                GitHub,
                "https://git.test:8443/a/b",
                None,
                "https://git.test:8443/api/v3",
                "a/b",
            ),
            (
                GitLab,
                "https://git.test/a/b/c.git",
                None,
                "https://git.test/api/v4",
                "a/b/c",
            ),
            (
                GitLab,
                "https://git.test/lab/a/b",
                Some("https://git.test/lab/api/v4/"),
                "https://git.test/lab/api/v4",
                "a/b",
            ),
            (
                Gitea,
                "https://git.test/tea/a/b",
                None,
                "https://git.test/tea/api/v1",
                "a/b",
            ),
        ] {
            assert_eq!(
                locate(&config(provider, url, api_url)).unwrap(),
                Location {
                    api_root: root.into(),
                    path: path.into()
                }
            );
        }
    }

    #[test]
    fn an_unusable_url_is_refused_without_being_repeated() {
        for url in [
            "http://git.test/a/b",
            "git@git.test:a/b",
            "https://hunter2@git.test/a/b",
            "https://git.test/a",
        ] {
            let error = locate(&config(Gitea, url, None)).unwrap_err().to_string();
            assert!(
                error.contains("https://") && !error.contains("hunter2"),
                "{error}"
            );
        }
    }

    #[test]
    fn a_connection_is_kept_until_the_credential_changes() {
        let mut config = config(Gitea, "https://git.test/a/b", None);
        let first = connect(&config).unwrap();
        assert!(Arc::ptr_eq(&first, &connect(&config).unwrap()));
        config.credential = Credential::Token("second".into());
        assert!(!Arc::ptr_eq(&first, &connect(&config).unwrap()));
        assert!(!format!("{config:?}").contains("second"));
    }
}
