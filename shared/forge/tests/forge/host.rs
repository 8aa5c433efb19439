//! A repository, a connection to it, and the steps that most tests start with.

use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use stanch_forge::{
    Access, Config, Credential, Error, FileChange, Forge, MergeOutcome, Mergeable, NewCommit,
    NewPullRequest, Provider, PullRequest, connect,
};
use stanch_sandbox::git_host::{self, HostedRepository, StandIn};
use stanch_sandbox::{eventually, tls};

use crate::schemas::CheckedOnDrop;

pub const BRANCH: &str = "stanch/shop/web-1a2b";
pub const PATH: &str = "apps/web +1.yaml";
pub const BEFORE: &str = "\u{feff}memory: 128Mi\r\n";
pub const AFTER: &str = "\u{feff}memory: 192Mi\r\n";
pub const FILES: &[(&str, &str)] = &[(PATH, BEFORE)];

pub async fn allow() -> Result<(), Error> {
    std::future::ready(Ok(())).await
}

pub struct Host<Repository: ?Sized = dyn HostedRepository> {
    pub repository: Box<Repository>,
    pub config: Config,
    pub forge: Arc<dyn Forge>,
    pub base: String,
    _schemas: CheckedOnDrop,
}

impl Host {
    pub async fn start(provider: git_host::Provider) -> Result<Self> {
        Self::over(git_host::create(provider, FILES).await?).await
    }
}

pub async fn github() -> Result<Host<StandIn>> {
    Host::over(Box::new(StandIn::github(FILES).await?)).await
}

pub async fn gitlab() -> Result<Host<StandIn>> {
    Host::over(Box::new(StandIn::gitlab(FILES).await?)).await
}

/// Repeats for as long as the host says "not yet", as a caller does.
pub async fn settled<F>(attempt: impl Fn() -> F) -> Result<F::Output>
where
    F: Future<Output = Result<MergeOutcome, Error>>,
{
    eventually("the host has decided", || async {
        let outcome = attempt().await;
        ensure!(outcome != Ok(MergeOutcome::NotYet));
        Ok(outcome)
    })
    .await
}

impl<Repository: HostedRepository + ?Sized> Host<Repository> {
    pub async fn over(repository: Box<Repository>) -> Result<Self> {
        let endpoint = repository.endpoint();
        let config = Config {
            provider: match endpoint.provider {
                git_host::Provider::GitHub => Provider::GitHub,
                git_host::Provider::GitLab => Provider::GitLab,
                git_host::Provider::Gitea => Provider::Gitea,
            },
            repository_url: endpoint.clone_url.clone(),
            api_url: Some(endpoint.api_url.clone()),
            ca_bundle: Some(tls::ca_pem().into()),
            credential: Credential::Token(format!("{}\n", endpoint.token).into()),
            access: Access::Write,
            branch_prefix: "stanch/".into(),
        };
        Ok(Self {
            forge: connect(&config)?,
            base: repository.head("main").await?,
            _schemas: CheckedOnDrop::new(endpoint.provider, repository.traffic()),
            config,
            repository,
        })
    }

    pub fn connect_with(&self, change: impl FnOnce(&mut Config)) -> Result<Arc<dyn Forge>> {
        let mut config = self.config.clone();
        change(&mut config);
        Ok(connect(&config)?)
    }

    pub fn with_token(&self, token: &str) -> Result<Arc<dyn Forge>> {
        self.connect_with(|config| config.credential = Credential::Token(token.into()))
    }

    pub fn new_commit(&self) -> NewCommit {
        NewCommit {
            branch: BRANCH.into(),
            base_commit: self.base.clone(),
            base_branch: None,
            message: "Raise the limit\n\nIt was too low.".into(),
            files: vec![
                FileChange {
                    path: PATH.into(),
                    before: Some(BEFORE.into()),
                    after: AFTER.into(),
                },
                FileChange {
                    path: "apps/patch.yaml".into(),
                    before: None,
                    after: "new: true\n".into(),
                },
            ],
        }
    }

    pub async fn open(&self) -> Result<PullRequest> {
        self.forge
            .commit_to_new_branch(&self.new_commit(), &allow)
            .await?;
        Ok(self
            .forge
            .open_pull_request(&new_pull_request(), &allow)
            .await?)
    }

    pub async fn wait_for(
        &self,
        number: u64,
        what: &str,
        holds: impl Fn(&PullRequest) -> bool,
    ) -> Result<PullRequest> {
        eventually(what, || async {
            let pull = self.forge.pull_request(number).await?;
            ensure!(holds(&pull), "{pull:?}");
            Ok(pull)
        })
        .await
    }

    pub async fn assessed(&self, number: u64) -> Result<PullRequest> {
        self.wait_for(number, "the host has looked at it", |pull| {
            pull.mergeable != Mergeable::Unknown
        })
        .await
    }

    /// The host's first answer other than "not yet".
    pub async fn merge_or_queue(&self, pull: &PullRequest) -> Result<MergeOutcome> {
        let forge = &self.forge;
        let attempt = || async {
            let now = forge.pull_request(pull.number).await?;
            forge.merge_or_queue(&now, &pull.head_commit, &allow).await
        };
        Ok(settled(attempt).await??)
    }

    /// Why it is neither merged nor queued.
    pub async fn refusal(&self, pull: &PullRequest) -> Result<String> {
        match self
            .merge_or_queue(pull)
            .await
            .map_err(anyhow::Error::downcast)
        {
            Err(Ok(Error::Refused(line))) => Ok(line.into()),
            other => bail!("it was not refused: {other:?}"),
        }
    }

    pub async fn will_merge(&self, number: u64) -> Result<bool> {
        let pull = self.forge.pull_request(number).await?;
        Ok(self.forge.auto_merge_enabled(&pull).await?)
    }

    /// Someone else's commit on `main`.
    pub async fn move_on(&self) -> Result<String> {
        let head = self.repository.head("main").await?;
        self.repository
            .commit("main", "Move on", &[("other.txt", &head)])
            .await
    }

    /// Pushes to the pull request's branch as a person, and waits until that shows.
    pub async fn push_to(&self, number: u64) -> Result<PullRequest> {
        let head = self
            .repository
            .commit(BRANCH, "Add a note", &[("note.txt", "mine\n")])
            .await?;
        self.wait_for(number, "the push shows", |pull| {
            pull.head_commit == head && pull.mergeable != Mergeable::Unknown
        })
        .await
    }
}

pub fn new_pull_request() -> NewPullRequest {
    NewPullRequest {
        branch: BRANCH.into(),
        base_branch: "main".into(),
        title: "Raise the limit".into(),
        body: "It logged password=hunter2\n/close".into(),
        is_draft: false,
    }
}
