//! A real kubelet and containerd in a virtual machine, with registries on loopback.
//!
//! `docs/real-node.md` says what it needs and how it is made.

mod guest;
mod image;
mod machine;
mod registry;
mod shell;

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::Pod;
use kube::api::{Api, LogParams};
use serde_json::{Value, json};

use self::guest::Guest;
pub use self::image::Image;
use self::machine::Machine;
pub use self::registry::Registry;
use crate::cluster::objects::{Objects, reference};
use crate::{Cluster, eventually, items, scratch, text, tools};

/// The node's name.
pub const NAME: &str = "real-node";
/// Where pods find the API server and [`Options::servers`]. It is the `kubernetes` Service's
/// address, so no kube-proxy is needed, and the sandbox's certificates name it.
pub const HOST_ADDRESS: &str = "10.0.0.1";
/// Where pods find what listens on the node itself.
pub const NODE_ADDRESS: &str = "10.0.0.15";
/// [`Image::app`], which every node's registry holds from the start.
pub const APP_IMAGE: &str = "registry.example.com/app:1.0";

#[derive(Clone, Debug)]
pub struct Options {
    /// Loopback ports that pods may reach, under the same number at [`HOST_ADDRESS`].
    pub servers: Vec<u16>,
    /// Fields of a KubeletConfiguration. Each takes the place of the sandbox's own.
    pub kubelet: Value,
    pub memory_mib: u64,
    pub cpus: u32,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            servers: Vec::new(),
            kubelet: json!({}),
            memory_mib: 3072,
            cpus: 1,
        }
    }
}

/// The node runs for as long as this is held.
pub struct RealNode {
    machine: Machine,
    /// `registry.example.com`, which is open to all.
    pub registry: Registry,
    /// `private.example.com`, which asks for [`Registry::pull_secret`].
    pub private_registry: Registry,
    objects: Objects,
}

/// Installs the machine's parts if they are missing, or says in one line what this host lacks.
pub fn prepare(options: &Options) -> Result<()> {
    tools::install("real-node")?;
    machine::check_memory(options.memory_mib)
}

impl RealNode {
    /// Boots a node for a cluster from [`Cluster::start_for_real_node`], and waits until pods can
    /// be scheduled on it.
    pub async fn start(cluster: &Cluster, options: Options) -> Result<Self> {
        prepare(&options)?;
        let (registry, private_registry) = tokio::try_join!(
            Registry::open("registry.example.com"),
            Registry::with_password("private.example.com"),
        )?;
        let kubelet_port = scratch::free_port()?;
        let guest = Guest {
            cluster,
            registries: [&registry, &private_registry],
            kubelet_port,
            kubelet: &options.kubelet,
        };
        let files = guest.files().await?;
        let mut forwards = vec![(443, port_of(cluster.url())?)];
        let servers = [registry.port, private_registry.port].into_iter();
        forwards.extend(servers.chain(options.servers.clone()).map(|it| (it, it)));
        let mut node = Self {
            machine: Machine::start(&options, &files, &forwards, kubelet_port).await?,
            registry,
            private_registry,
            objects: cluster.objects.clone(),
        };
        let app = Image::app().await?;
        node.registry.push("app:1.0", &app).await?;
        node.registry.push("pause:1.0", &app).await?;
        node.joined().await?;
        Ok(node)
    }

    /// Runs a script as root in the guest, and returns what it printed. Fails unless it exits 0.
    pub async fn shell(&self, script: &str) -> Result<String> {
        shell::run(self.machine.shell_port, script).await
    }

    /// A container's log, read through the API server. `previous` asks for its last run's.
    pub async fn logs(
        &self,
        namespace: &str,
        pod: &str,
        container: &str,
        previous: bool,
    ) -> Result<String> {
        let params = LogParams {
            container: Some(container.to_owned()),
            previous,
            ..LogParams::default()
        };
        let pods = Api::<Pod>::namespaced(self.objects.client.clone(), namespace);
        Ok(pods.logs(pod, &params).await?)
    }

    /// Stops the kubelet and waits for the next. Containers run on, and a deleted Node comes back.
    pub async fn restart_kubelet(&mut self) -> Result<()> {
        self.shell("old=$(pidof kubelet); kill $old; while [ -e /proc/$old ]; do sleep 0.1; done")
            .await?;
        self.joined().await
    }

    /// Powers off through logind. A kubelet with a `shutdownGracePeriod` ends its pods first.
    pub async fn shut_down(&mut self) -> Result<()> {
        // In the background, since the shell may be gone before it could answer.
        let logind =
            "org.freedesktop.login1 /org/freedesktop/login1 org.freedesktop.login1.Manager";
        let power_off = format!("busctl call {logind} PowerOff b false >/dev/console 2>&1 &");
        self.shell(&power_off).await?;
        self.machine.stopped(Duration::from_mins(5)).await
    }

    /// Stops the machine at once. What the guest has not yet written to its disk is lost.
    pub fn cut_power(&mut self) {
        self.machine.cut_power();
    }

    /// Boots a machine that is off from the same disk, and waits as [`Self::start`] does.
    pub async fn boot(&mut self) -> Result<()> {
        self.machine.power_on()?;
        self.joined().await
    }

    /// [`Self::shut_down`] and then [`Self::boot`].
    pub async fn reboot(&mut self) -> Result<()> {
        self.shut_down().await?;
        self.boot().await
    }

    /// All that the guest has printed on its console, across boots.
    pub fn console(&self) -> String {
        self.machine.qemu.log()
    }

    async fn joined(&mut self) -> Result<()> {
        let port = self.machine.shell_port;
        // QEMU accepts a connection long before the guest can answer it.
        let boot_id = || async {
            let asked = shell::run(port, "cat /proc/sys/kernel/random/boot_id");
            tokio::time::timeout(Duration::from_secs(2), asked).await?
        };
        let boot_id = self.machine.qemu.ready(boot_id).await?;
        let joined = eventually("the real node is Ready", || self.initialise(boot_id.trim())).await;
        if let Err(error) = joined {
            let logs = self.shell("tail -n 15 /var/log/*.log").await;
            return Err(error.context(logs.unwrap_or_else(|_| self.console())));
        }
        Ok(())
    }

    /// Does a cloud provider's part, and succeeds once this boot's kubelet serves and is Ready.
    async fn initialise(&self, boot_id: &str) -> Result<()> {
        let name = reference("v1", "Node", "", NAME);
        let node = self.objects.get(&name).await?;
        let node = node.context("it has not registered")?;
        // The API server reaches the kubelet through a port that QEMU forwards from loopback.
        let external = json!({"type": "ExternalIP", "address": "127.0.0.1"});
        if !items(&node, "/status/addresses").contains(&external) {
            let addresses = json!({"addresses": [
                {"type": "InternalIP", "address": NODE_ADDRESS},
                external,
                {"type": "Hostname", "address": NAME},
            ]});
            self.objects.patch_status(&name, &addresses).await?;
        }
        let taints = items(&node, "/spec/taints");
        let (waiting, others): (Vec<_>, Vec<_>) = taints
            .iter()
            .partition(|taint| taint["key"] == "node.cloudprovider.kubernetes.io/uninitialized");
        if !waiting.is_empty() {
            let version = json!({"resourceVersion": node["metadata"]["resourceVersion"]});
            let patch = json!({"metadata": version, "spec": {"taints": others}});
            self.objects.patch(&name, &patch).await?;
        }
        let booted = text(&node, "/status/nodeInfo/bootID");
        ensure!(booted == boot_id, "its status is from the last boot");
        let conditions = items(&node, "/status/conditions");
        let ready = conditions.iter().find(|found| found["type"] == "Ready");
        let ready = ready.context("it has no Ready condition")?;
        ensure!(ready["status"] == "True", "{}", ready["message"]);
        let is_down = |taint: &&Value| {
            let key = text(taint, "/key");
            key.ends_with("/not-ready") || key.ends_with("/unreachable")
        };
        ensure!(!others.iter().any(is_down), "it is tainted: {others:?}");
        // A restart leaves the status as it was, and /healthz answers before the kubelet is at work.
        let at_work =
            r#"id=$(pidof kubelet) && grep -q " $id .*SyncLoop ADD" /var/log/kubelet.log"#;
        self.shell(at_work).await.map(drop)
    }
}

/// The port of a loopback server's URL, for [`Options::servers`].
pub fn port_of(url: &str) -> Result<u16> {
    let port = url::Url::parse(url)?.port();
    port.with_context(|| format!("{url} names no port"))
}
