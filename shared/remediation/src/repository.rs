//! Reaching a repository of the RemediationSettings, and the switch that stops writes to it.

use std::sync::Arc;

use stanch_api::{GitProvider, GitRepository, Reason, names};
use stanch_forge::{Access, Config, Credential, Forge, Provider, Signer, WriteGuard};
use stanch_requests::read_settings;
use stanch_runtime::Cluster;

use crate::Setback;

async fn credential(cluster: &Cluster, repository: &GitRepository) -> Result<Credential, Setback> {
    if let Some(token) = &repository.token_secret_ref {
        return Ok(Credential::Token(cluster.secret(token).await?));
    }
    let none = || {
        let message = format!("the repository {} has no credential", repository.name);
        Setback::new(Reason::CredentialUnavailable, &message)
    };
    let app = repository.github.as_ref().ok_or_else(none)?;
    let keys = app.signer.clone();
    let signer = match (
        keys.aws_kms,
        keys.azure_key_vault,
        keys.private_key_secret_ref,
    ) {
        (Some(key), ..) => Signer::AwsKms { key_id: key.key_id },
        (_, Some(key), _) => Signer::AzureKeyVault { key_id: key.key_id },
        (.., Some(secret)) => Signer::PrivateKey(cluster.secret(&secret).await?),
        (None, None, None) => return Err(none()),
    };
    Ok(Credential::GitHubApp(stanch_forge::GitHubApp {
        client_id: app.app_client_id.clone(),
        installation_id: app.installation_id,
        signer,
        cloud: Arc::default(),
    }))
}

pub async fn connect(
    cluster: &Cluster,
    repository: &GitRepository,
    access: Access,
) -> Result<Arc<dyn Forge>, Setback> {
    connect_for(cluster, repository, access, names::BRANCH_PREFIX).await
}

/// A connection that writes to no branch outside `branch_prefix`.
pub async fn connect_for(
    cluster: &Cluster,
    repository: &GitRepository,
    access: Access,
    branch_prefix: &str,
) -> Result<Arc<dyn Forge>, Setback> {
    Ok(stanch_forge::connect(&Config {
        provider: match repository.provider {
            GitProvider::GitHub => Provider::GitHub,
            GitProvider::GitLab => Provider::GitLab,
            GitProvider::Gitea => Provider::Gitea,
        },
        repository_url: repository.url.clone(),
        api_url: repository.api_url.clone(),
        ca_bundle: repository.ca_bundle.clone(),
        credential: credential(cluster, repository).await?,
        access,
        branch_prefix: branch_prefix.into(),
    })?)
}

/// Reads `paused` afresh before each write. If it cannot be read, nothing is written.
pub struct PauseGuard<'a>(pub &'a Cluster);

#[async_trait::async_trait]
impl WriteGuard for PauseGuard<'_> {
    async fn before_write(&self) -> stanch_forge::Result<()> {
        match read_settings(self.0).await {
            Ok(Some(settings)) if settings.spec.paused => Err(stanch_forge::Error::Paused),
            Ok(_) => Ok(()),
            Err(error) => Err(stanch_forge::Error::Unavailable(
                format!("cannot read whether Stanch is paused: {error}").into(),
            )),
        }
    }
}
