//! A world whose node is real, and in which Helm has installed Stanch as a pod.

use anyhow::{Context as _, Result};
use serde_json::{Value, json};
use stanch_api::names::SYSTEM_NAMESPACE;
use stanch_sandbox::{
    Cluster, RealNode, binary,
    git_host::{self, Provider},
    process,
    real_node::{HOST_ADDRESS, Image, Options, port_of},
    scratch, tool, workspace,
};

use crate::{World, chart, fixtures};

const IMAGE_TAG: &str = "sandbox";

impl World<RealNode> {
    /// Boots the node, beside a repository of [`fixtures::SHOP_FILES`] on Gitea that pods can
    /// reach. Nothing is delivered yet, and neither Stanch nor its CRDs are installed.
    pub async fn boot() -> Result<Self> {
        let (repository, cluster) = tokio::try_join!(
            git_host::create(Provider::Gitea, fixtures::SHOP_FILES),
            Cluster::start_for_real_node("", &[]),
        )?;
        let options = Options {
            servers: vec![port_of(&repository.endpoint().api_url)?],
            cpus: 2,
            ..Options::default()
        };
        let node = RealNode::start(&cluster, options).await?;
        let mut world = Self::around(cluster, node, stanch_runtime::Clock::default()).await?;
        // An unoptimised build on an emulated processor can take over a minute for one step.
        world.patience *= 3;
        world.start_flux(repository.into());
        Ok(world)
    }

    /// Has Flux deliver the production overlay, with this image as checkout's.
    pub async fn deliver_shop(&self, checkout: &Image) -> Result<()> {
        self.node
            .registry
            .push("shop/checkout:1.4.2", checkout)
            .await?;
        self.cluster.create_namespace(fixtures::SHOP).await?;
        let source = fixtures::git_repository(&self.repo().endpoint().clone_url);
        let delivery = fixtures::kustomization(fixtures::SHOP, fixtures::PRODUCTION);
        self.cluster
            .apply(&format!("{source}---{delivery}"))
            .await?;
        self.delivered().await
    }

    /// Installs the chart under Pod Security `restricted`, and waits until its pod is ready.
    pub async fn install_chart(&self) -> Result<()> {
        let image = stanch_image().await?;
        let registry = &self.node.registry;
        registry
            .push(&format!("stanch:{IMAGE_TAG}"), &image)
            .await?;
        let namespace = json!({
            "apiVersion": "v1", "kind": "Namespace",
            "metadata": {
                "name": SYSTEM_NAMESPACE,
                "labels": { "pod-security.kubernetes.io/enforce": "restricted" },
            },
        });
        let token = self.token_secret();
        self.cluster
            .apply(&format!("{namespace}\n---\n{token}"))
            .await?;

        let folder = scratch::dir("values")?;
        let values = folder.path().join("values.json");
        std::fs::write(&values, self.chart_values()?.to_string())?;
        let mut helm = process::tool_command("helm")?;
        helm.env("KUBECONFIG", self.cluster.kubeconfig())
            .args([
                "install",
                "stanch",
                "--wait",
                "--namespace",
                SYSTEM_NAMESPACE,
            ])
            .arg(chart::path())
            .arg("--values")
            .arg(values);
        process::run(helm).await?;
        self.cluster.apply(fixtures::WATCH).await?;
        self.configuration_read().await
    }

    fn chart_values(&self) -> Result<Value> {
        // A pod's loopback is its own. `url` stays, since it must be the one that Flux has.
        let mut repository = self.repository_entry();
        let api_url = &self.repo().endpoint().api_url;
        repository["apiURL"] = api_url.replace("127.0.0.1", HOST_ADDRESS).into();
        let policy: Value = serde_saphyr::from_str(fixtures::POLICY)?;
        Ok(json!({
            "image": { "registry": self.node.registry.host, "tag": IMAGE_TAG },
            "settings": { "spec": { "repositories": [repository] } },
            "policies": { "shop": policy["spec"] },
        }))
    }
}

/// What infra/docker/Dockerfile makes, with this host's C library in place of the base image.
async fn stanch_image() -> Result<Image> {
    let (built, folder) = (binary("stanch")?, scratch::dir("image")?);
    let stripped = folder.path().join("stanch");
    let mut strip = process::command("strip")?;
    strip.arg("-o").arg(&stripped).arg(&built);
    process::run(strip).await?;
    let authorities = workspace().join(".tools/cluster/conda/ssl/cacert.pem");
    let authorities = std::fs::read(authorities).context("cannot read the public authorities")?;
    Image::empty()
        .file(
            "/etc/passwd",
            "nonroot:x:65532:65532::/home/nonroot:/sbin/nologin\n",
        )
        .file("/etc/ssl/certs/ca-certificates.crt", authorities)
        .program("/usr/local/bin/stanch", std::fs::read(stripped)?)
        .program(
            "/usr/local/bin/kustomize",
            std::fs::read(tool("kustomize")?)?,
        )
        .program("/usr/local/bin/helm", std::fs::read(tool("helm")?)?)
        .user("65532:65532")
        .entrypoint(&["/usr/local/bin/stanch"])
        .libraries_of(&built)
        .await
}
