//! Issues on a Git host, under a credential of the channel's own.

use std::sync::Arc;

use stanch_api::{GitIssueChannel, GitProvider, RemediationSettings, Thread, names};
use stanch_decide::notify::{Notice, Purpose, format};
use stanch_forge::{Access, Config, Credential, Forge, IssueKey, Provider};
use stanch_runtime::Cluster;

use crate::failure::Error;

pub struct Issues {
    forge: Arc<dyn Forge>,
    cluster: Cluster,
}

impl Issues {
    pub async fn connect(
        cluster: &Cluster,
        channel: &GitIssueChannel,
        ca_bundle: Option<&str>,
    ) -> Result<Self, Error> {
        let forge = stanch_forge::connect(&Config {
            provider: match channel.provider {
                GitProvider::GitHub => Provider::GitHub,
                GitProvider::GitLab => Provider::GitLab,
                GitProvider::Gitea => Provider::Gitea,
            },
            repository_url: channel.url.clone(),
            api_url: channel.api_url.clone(),
            ca_bundle: ca_bundle.map(str::to_owned),
            credential: Credential::Token(cluster.secret(&channel.token_secret_ref).await?),
            access: Access::Issues,
            branch_prefix: String::new(),
        })?;
        Ok(Self {
            forge,
            cluster: cluster.clone(),
        })
    }

    pub async fn check(&self) -> Result<(), Error> {
        self.forge.check_access(None).await?;
        Ok(())
    }

    async fn unless_paused(&self) -> stanch_forge::Result<()> {
        match self
            .cluster
            .get::<RemediationSettings>(None, names::DEFAULT)
            .await
        {
            Ok(Some(settings)) if settings.spec.paused => Err(stanch_forge::Error::Paused),
            Ok(_) => Ok(()),
            Err(error) => Err(stanch_forge::Error::Unavailable(error.to_string().into())),
        }
    }

    /// Opens the thread's issue, comments on it, or comments and closes it.
    pub async fn send(
        &self,
        notice: &Notice,
        thread: &Thread,
        purpose: Purpose,
    ) -> Result<(), Error> {
        let guard = &|| self.unless_paused();
        let body = format::issue(notice);
        let key = IssueKey {
            marker: thread.key.clone(),
            since: thread.since.0,
        };
        if purpose == Purpose::Open {
            self.forge
                .open_issue_once(&key, &notice.title, &body, guard)
                .await?;
        } else if let Some(issue) = self.forge.find_issue(&key).await? {
            let on_issue = stanch_forge::Thread::Issue(&issue);
            self.forge
                .comment_once(on_issue, &notice.id, &body, guard)
                .await?;
            if purpose == Purpose::End && issue.is_open {
                self.forge.close_issue(issue.number, guard).await?;
            }
        }
        Ok(())
    }
}
