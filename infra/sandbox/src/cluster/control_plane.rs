//! The four real processes of a cluster.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::json;
use tempfile::TempDir;

use super::etcd::Etcd;
use crate::process::{Process, tool_command};
use crate::scratch;
use crate::tls::{self, Identity};

/// There is no autoscaler controller: with no metrics to read, it would only report failures.
const CONTROLLERS: &str = "deployment,replicaset,statefulset,daemonset,job,cronjob,\
    garbagecollector,namespace,serviceaccount,resourcequota,clusterrole-aggregation,\
    persistentvolume-binder,pvc-protection,pv-protection";

pub type FeatureGates = BTreeMap<String, bool>;

/// The nodes that a control plane is set up for.
pub enum Nodes {
    StandIn,
    Real(FeatureGates),
}

impl Nodes {
    fn api_server_flags(&self) -> &'static [&'static str] {
        match self {
            Self::StandIn => &[
                "--authorization-mode=RBAC",
                "--kubelet-preferred-address-types=InternalIP",
                // No node controller runs to take the not-ready taint off again.
                "--disable-admission-plugins=TaintNodesByCondition",
            ],
            Self::Real(_) => &[
                "--authorization-mode=Node,RBAC",
                "--kubelet-preferred-address-types=ExternalIP",
                "--kubelet-client-certificate=kubelet-client/tls.crt",
                "--kubelet-client-key=kubelet-client/tls.key",
            ],
        }
    }

    fn controller_flags(&self) -> Vec<String> {
        match self {
            Self::StandIn => vec![format!("--controllers={CONTROLLERS}")],
            Self::Real(_) => vec![format!("--root-ca-file={}", tls::ca_path().display())],
        }
    }

    fn gate_flags(&self) -> Vec<String> {
        let flag = |(name, on)| format!("--feature-gates={name}={on}");
        match self {
            Self::StandIn => Vec::new(),
            Self::Real(gates) => gates.iter().map(flag).collect(),
        }
    }
}

pub struct ControlPlane {
    pub nodes: Nodes,
    pub url: String,
    pub kubeconfig: PathBuf,
    pub controllers: Vec<Process>,
    pub api_server: Process,
    pub etcd: Etcd,
    dir: TempDir,
}

impl ControlPlane {
    /// Starts etcd and the API server.
    pub async fn start(nodes: Nodes) -> Result<Self> {
        let dir = scratch::dir("cluster")?;
        Identity::issue("kube-apiserver", None)?.write_to(dir.path())?;
        if let Nodes::Real(_) = nodes {
            // A real kubelet asks the API server what its caller may do.
            let client = dir.path().join("kubelet-client");
            std::fs::create_dir(&client)?;
            Identity::issue("kubelet-client", Some("system:masters"))?.write_to(&client)?;
        }
        let etcd = Etcd::start(dir.path()).await?;
        let port = scratch::free_port()?;
        let url = format!("https://127.0.0.1:{port}");
        let ca = tls::ca_path().display();
        let mut command = tool_command("kube-apiserver")?;
        command.current_dir(dir.path()).args([
            &format!("--etcd-servers={}", etcd.url),
            &format!("--secure-port={port}"),
            &format!("--client-ca-file={ca}"),
            &format!("--kubelet-certificate-authority={ca}"),
            &format!("--service-account-issuer={url}"),
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--tls-cert-file=tls.crt",
            "--tls-private-key-file=tls.key",
            "--service-account-key-file=tls.crt",
            "--service-account-signing-key-file=tls.key",
            "--service-cluster-ip-range=10.0.0.0/16",
            "--allow-privileged",
            // The rest saves CPU, and changes nothing that a client can see.
            "--enable-priority-and-fairness=false",
            "--etcd-count-metric-poll-period=0",
            "--etcd-db-metric-poll-interval=0",
            "--profiling=false",
        ]);
        command
            .args(nodes.api_server_flags())
            .args(nodes.gate_flags());
        // Its heap is large enough for memory to matter as well as CPU.
        command.env("GOGC", "200");
        let api_server = Process::spawn(command)?;
        let kubeconfig = PathBuf::new();
        let mut plane = Self {
            nodes,
            url,
            kubeconfig,
            controllers: Vec::new(),
            api_server,
            etcd,
            dir,
        };
        plane.kubeconfig = plane.kubeconfig_for("admin", Some("system:masters"))?;
        plane.api_server_ready().await?;
        Ok(plane)
    }

    pub async fn api_server_ready(&mut self) -> Result<()> {
        let (http, url) = (tls::client()?, format!("{}/readyz", self.url));
        let probe = || async { Ok(http.get(&url).send().await?.error_for_status().map(drop)?) };
        self.api_server.ready(probe).await
    }

    /// Starts the controller manager and the scheduler, in place of any that run.
    pub fn start_controllers(&mut self) -> Result<()> {
        self.controllers.clear();
        for (program, flags) in [
            ("kube-controller-manager", self.nodes.controller_flags()),
            ("kube-scheduler", Vec::new()),
        ] {
            let mut command = tool_command(program)?;
            command
                .arg("--kubeconfig")
                .arg(&self.kubeconfig)
                .args(flags)
                .args(self.nodes.gate_flags())
                .args([
                    "--leader-elect=false",
                    "--secure-port=0",
                    "--kube-api-qps=1000",
                    "--kube-api-burst=2000",
                ]);
            self.controllers.push(Process::spawn(command)?);
        }
        Ok(())
    }

    pub fn kubeconfig_for(&self, user: &str, group: Option<&str>) -> Result<PathBuf> {
        let identity = Identity::issue(user, group)?;
        self.write_kubeconfig(&json!({
            "client-certificate-data": BASE64_STANDARD.encode(identity.certificate),
            "client-key-data": BASE64_STANDARD.encode(identity.key),
        }))
    }

    pub fn write_kubeconfig(&self, credentials: &serde_json::Value) -> Result<PathBuf> {
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "sandbox",
            "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": "sandbox"}}],
            "users": [{"name": "sandbox", "user": credentials}],
            "clusters": [{"name": "sandbox", "cluster": {
                "server": self.url,
                "certificate-authority-data": BASE64_STANDARD.encode(tls::ca_pem()),
                "disable-compression": true,
            }}],
        });
        let (file, path) =
            tempfile::NamedTempFile::with_prefix_in("kubeconfig-", &self.dir)?.keep()?;
        serde_json::to_writer(std::io::BufWriter::new(file), &config)?;
        Ok(path)
    }
}

/// A client for a kubeconfig file. It belongs to the runtime on which it was made.
pub async fn client_for(kubeconfig: &std::path::Path) -> Result<kube::Client> {
    let file = Kubeconfig::read_from(kubeconfig)?;
    let mut config =
        kube::Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await?;
    config.proxy_url = None;
    Ok(config.try_into()?)
}
