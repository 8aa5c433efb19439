//! One scenario's surroundings: a cluster, a node, a Git repository with Flux, and Stanch.

use std::{
    process::Output,
    sync::{Arc, LazyLock},
    time::Duration,
};

use anyhow::{Context as _, Result};
use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::{Value, json};
use stanch_api::names::SYSTEM_NAMESPACE;
use stanch_runtime::{Clock, Cluster};
use stanch_sandbox::{
    Flux, Node,
    git_host::{self, HostedRepository, Provider},
    process, tls,
};

use crate::{
    Host,
    fixtures::{self, SHOP},
    host::Running,
};

/// Stanch's CRDs, as YAML documents.
pub fn crds() -> &'static str {
    static CRDS: LazyLock<String> = LazyLock::new(|| {
        let documents: Vec<_> = stanch_api::crds::all()
            .iter()
            .map(Value::to_string)
            .collect();
        documents.join("\n---\n")
    });
    &CRDS
}

/// How a world with a repository begins. The default is the shop on Gitea.
#[derive(Clone, Debug)]
pub struct Setup {
    pub host: Host,
    pub provider: Provider,
    pub files: Vec<(String, String)>,
    /// The folder that a Flux Kustomization named `shop` delivers, if any.
    pub deliver: Option<&'static str>,
    /// Whether an SREWatch makes Stanch open incidents. Without one, it acts only on requests.
    pub watch: bool,
    /// Whether KEDA's CRD is installed before the first delivery.
    pub keda: bool,
}

impl Default for Setup {
    fn default() -> Self {
        Self {
            host: Host::InProcess,
            provider: Provider::Gitea,
            files: fixtures::SHOP_FILES
                .iter()
                .map(|&(path, text)| (path.into(), text.into()))
                .collect(),
            deliver: Some(fixtures::PRODUCTION),
            watch: true,
            keda: false,
        }
    }
}

impl Setup {
    pub fn file_list(&self) -> Vec<(&str, &str)> {
        self.files
            .iter()
            .map(|(path, text)| (path.as_str(), text.as_str()))
            .collect()
    }

    /// Without an SREWatch, for scenarios that make their own requests.
    pub fn unwatched(self) -> Self {
        Self {
            watch: false,
            ..self
        }
    }

    /// Plain manifests, one file for each (name, manifest).
    pub fn manifests<'a>(
        provider: Provider,
        manifests: impl IntoIterator<Item = (&'a str, String)>,
    ) -> Self {
        let files = manifests
            .into_iter()
            .map(|(name, text)| (fixtures::path_of(name), text))
            .collect();
        Self {
            provider,
            files,
            ..Self::default()
        }
    }

    /// One [`fixtures::deployment`] for each name.
    pub fn deployments(provider: Provider, names: &[&str]) -> Self {
        Self::manifests(
            provider,
            names.iter().map(|&name| (name, fixtures::deployment(name))),
        )
    }
}

// Fields drop in order: Stanch and the stand-ins must stop before the cluster is handed back.
pub struct World<N = Node> {
    pub stanch: Running,
    pub node: N,
    flux: Option<Flux>,
    repository: Option<Arc<dyn HostedRepository>>,
    /// The admin's typed client.
    pub api: Cluster,
    /// The time of Stanch (on the `InProcess` host) and of the stand-ins.
    pub clock: Clock,
    /// How long a wait lasts before it fails.
    pub(crate) patience: Duration,
    pub cluster: stanch_sandbox::Cluster,
}

impl World {
    /// The CRDs, a node, and the namespaces `stanch-system` and `shop`. Stanch is not running yet.
    pub async fn empty() -> Result<Self> {
        let cluster = stanch_sandbox::Cluster::lease(crds()).await?;
        let clock = Clock::default();
        let (node, (), ()) = tokio::try_join!(
            Node::start(&cluster, stand_in_clock(&clock)),
            cluster.create_namespace(SYSTEM_NAMESPACE),
            cluster.create_namespace(SHOP),
        )?;
        Self::around(cluster, node, clock).await
    }

    /// Stanch watching the whole cluster, with no repository.
    pub async fn watching() -> Result<Self> {
        let mut world = Self::empty().await?;
        world.cluster.apply(fixtures::WATCH).await?;
        world.start_stanch(Host::InProcess).await?;
        Ok(world)
    }

    /// Stanch with a repository named `gitops`, Flux, and [`fixtures::POLICY`].
    pub async fn start(setup: Setup) -> Result<Self> {
        let repository = git_host::create(setup.provider, &setup.file_list()).await?;
        Self::start_on(setup, repository.into()).await
    }

    /// [`Self::start`] on a repository of the caller's making.
    pub async fn start_on(setup: Setup, repository: Arc<dyn HostedRepository>) -> Result<Self> {
        let mut world = Self::empty().await?;
        if setup.keda {
            world.cluster.install_keda_crds().await?;
        }
        world.start_flux(repository);
        let mut manifests = vec![
            world.settings(),
            fixtures::POLICY.to_owned(),
            fixtures::git_repository(&world.repo().endpoint().clone_url),
        ];
        manifests.extend(
            setup
                .deliver
                .map(|path| fixtures::kustomization(SHOP, path)),
        );
        manifests.extend(setup.watch.then(|| fixtures::WATCH.to_owned()));
        world.cluster.apply(&manifests.join("\n---\n")).await?;
        world.start_stanch(setup.host).await?;
        // Until they are read, new settings wake every request, whatever it is waiting for.
        world.configuration_read().await?;
        if setup.deliver.is_some() {
            world.delivered().await?;
        }
        Ok(world)
    }

    fn settings(&self) -> String {
        let token = self.token_secret();
        let settings = json!({
            "apiVersion": "stanch.dev/v1alpha1", "kind": "RemediationSettings",
            "metadata": { "name": "default" },
            "spec": { "maxConcurrentRemediations": 20, "repositories": [self.repository_entry()] },
        });
        format!("{token}\n---\n{settings}")
    }

    pub async fn start_stanch(&mut self, host: Host) -> Result<()> {
        self.stanch = Box::pin(host.start(&self.cluster, &self.clock)).await?;
        Ok(())
    }

    /// Stops Stanch wherever it is, as a crash would.
    pub fn stop_stanch(&mut self) {
        self.stanch = Running::default();
    }
}

impl<N> World<N> {
    pub(crate) async fn around(
        cluster: stanch_sandbox::Cluster,
        node: N,
        clock: Clock,
    ) -> Result<Self> {
        let kubeconfig = Kubeconfig::read_from(cluster.kubeconfig())?;
        let config =
            kube::Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await?;
        Ok(Self {
            stanch: Running::default(),
            node,
            flux: None,
            repository: None,
            api: Cluster::new(config)?,
            clock,
            patience: stanch_sandbox::PATIENCE,
            cluster,
        })
    }

    pub(crate) fn start_flux(&mut self, repository: Arc<dyn HostedRepository>) {
        self.repository = Some(repository);
        self.flux = Some(Flux::start(&self.cluster, self.stand_in_clock()));
    }

    /// Waits until Stanch has read its settings and its policy.
    pub(crate) async fn configuration_read(&self) -> Result<()> {
        self.wait_for(
            "the settings are read",
            |settings: &stanch_api::RemediationSettings| {
                settings
                    .status
                    .as_ref()
                    .is_some_and(|status| status.observed_generation.is_some())
            },
        )
        .await?;
        self.wait_for(
            "the policy is read",
            |policy: &stanch_api::RemediationPolicy| {
                policy
                    .status
                    .as_ref()
                    .is_some_and(|status| status.observed_generation.is_some())
            },
        )
        .await?;
        Ok(())
    }

    /// The Secret that [`Self::repository_entry`] names.
    pub(crate) fn token_secret(&self) -> Value {
        json!({
            "apiVersion": "v1", "kind": "Secret",
            "metadata": { "name": "git", "namespace": SYSTEM_NAMESPACE },
            "stringData": { "token": self.repo().endpoint().token },
        })
    }

    /// The repository's entry in the RemediationSettings.
    pub fn repository_entry(&self) -> Value {
        let endpoint = self.repo().endpoint();
        json!({
            "name": "gitops",
            "provider": format!("{:?}", endpoint.provider),
            "url": endpoint.clone_url.trim_end_matches(".git"),
            "apiURL": endpoint.api_url,
            "caBundle": tls::ca_pem(),
            "tokenSecretRef": { "name": "git" },
        })
    }

    pub fn repo(&self) -> &dyn HostedRepository {
        self.repository
            .as_deref()
            .expect("only World::start makes a repository")
    }

    pub fn stand_in_clock(&self) -> stanch_sandbox::Clock {
        stand_in_clock(&self.clock)
    }

    /// Merges `spec` into that of a cluster-scoped Stanch object.
    pub async fn configure(&self, kind: &str, name: &str, spec: Value) -> Result<()> {
        let object = self
            .cluster
            .get(stanch_api::names::API_VERSION, kind, "", name)
            .await?;
        self.cluster.patch(&object, &json!({ "spec": spec })).await
    }

    /// Runs the `stanch` command as the cluster's admin.
    pub async fn cli(&self, arguments: &[&str]) -> Result<Output> {
        let mut command = process::product_command("stanch")?;
        command
            .args(arguments)
            .env("KUBECONFIG", self.cluster.kubeconfig());
        process::output(command).await.context("cannot run stanch")
    }
}

fn stand_in_clock(clock: &Clock) -> stanch_sandbox::Clock {
    let clock = clock.clone();
    Arc::new(move || clock.now())
}
