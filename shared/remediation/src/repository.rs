//! Reaching a repository of the RemediationSettings, and the switch that stops writes to it.

use std::sync::Arc;

use stanch_api::{GitHubApp, GitProvider, GitRepository, Reason};
use stanch_forge::{Access, Config, Credential, Forge, Provider, Signer, WriteGuard};
use stanch_requests::read_settings;
use stanch_runtime::Cluster;

use crate::Setback;

fn app_credential(app: &GitHubApp) -> Option<Credential> {
    let kms = app.signer.aws_kms.as_ref().map(|key| Signer::AwsKms {
        key_id: key.key_id.clone(),
    });
    let vault = app
        .signer
        .azure_key_vault
        .as_ref()
        .map(|key| Signer::AzureKeyVault {
            key_id: key.key_id.clone(),
        });
    Some(Credential::GitHubApp(stanch_forge::GitHubApp {
        client_id: app.app_client_id.clone(),
        installation_id: app.installation_id,
        signer: kms.or(vault)?,
        cloud: Arc::default(),
    }))
}

pub async fn connect(
    cluster: &Cluster,
    repository: &GitRepository,
    access: Access,
) -> Result<Arc<dyn Forge>, Setback> {
    let credential = match &repository.token_secret_ref {
        Some(token) => Some(Credential::Token(cluster.secret(token).await?)),
        None => repository.github.as_ref().and_then(app_credential),
    };
    let no_credential = || {
        Setback::new(
            Reason::CredentialUnavailable,
            &format!("the repository {} has no credential", repository.name),
        )
    };
    Ok(stanch_forge::connect(&Config {
        provider: match repository.provider {
            GitProvider::GitHub => Provider::GitHub,
            GitProvider::GitLab => Provider::GitLab,
            GitProvider::Gitea => Provider::Gitea,
        },
        repository_url: repository.url.clone(),
        api_url: repository.api_url.clone(),
        ca_bundle: repository.ca_bundle.clone(),
        credential: credential.ok_or_else(no_credential)?,
        access,
        branch_prefix: stanch_api::names::BRANCH_PREFIX.into(),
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
