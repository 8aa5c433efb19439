//! The guest's scripts, settings and credentials, which are not on the cached disk.

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::image::Layer;
use super::{HOST_ADDRESS, NAME, Registry};
use crate::Cluster;
use crate::tls::{self, Identity};

const FIXED: [(&str, &str); 11] = [
    ("etc/inittab", include_str!("guest/inittab")),
    ("etc/node/boot.sh", include_str!("guest/boot.sh")),
    ("etc/node/run.sh", include_str!("guest/run.sh")),
    ("etc/node/elogind.sh", include_str!("guest/elogind.sh")),
    ("etc/node/kubelet.sh", include_str!("guest/kubelet.sh")),
    ("etc/elogind/logind.conf", include_str!("guest/logind.conf")),
    (
        "etc/containerd/config.toml",
        include_str!("guest/containerd.toml"),
    ),
    (
        "etc/cni/net.d/pods.conflist",
        include_str!("guest/network.conflist"),
    ),
    (
        "etc/passwd",
        "root:x:0:0::/root:/bin/sh\nmessagebus:x:100:100::/:/bin/false\n",
    ),
    ("etc/group", "root:x:0:\nmessagebus:x:100:\n"),
    ("etc/hosts", "127.0.0.1 localhost\n"),
];

pub struct Guest<'a> {
    pub cluster: &'a Cluster,
    pub registries: [&'a Registry; 2],
    pub kubelet_port: u16,
    pub kubelet: &'a Value,
}

impl Guest<'_> {
    /// A tar archive of them all.
    pub async fn files(&self) -> Result<Vec<u8>> {
        let identity = Identity::issue(&format!("system:node:{NAME}"), Some("system:nodes"))?;
        let machine_id = uuid::Uuid::new_v4().simple();
        let made = [
            ("etc/hostname", NAME.to_owned()),
            ("etc/machine-id", format!("{machine_id}\n")),
            ("etc/resolv.conf", String::new()),
            ("etc/node/ca.crt", tls::ca_pem().to_owned()),
            ("etc/node/tls.crt", identity.certificate),
            ("etc/node/tls.key", identity.key),
            ("etc/node/kubeconfig", kubeconfig().to_string()),
            ("etc/node/kubelet.json", self.kubelet().await?.to_string()),
        ];
        let mut layer = Layer::default();
        for (path, content) in FIXED {
            layer.file(path, content);
        }
        for (path, content) in made {
            layer.file(path, content);
        }
        for Registry { host, port, .. } in self.registries {
            let url = format!("http://{HOST_ADDRESS}:{port}");
            let hosts = format!("server = \"{url}\"\n[host.\"{url}\"]\n");
            layer.file(&format!("etc/containerd/certs.d/{host}/hosts.toml"), hosts);
        }
        layer.archive()
    }

    async fn kubelet(&self) -> Result<Value> {
        let gates = self.cluster.real_node_gates().await;
        let gates = gates.context("a real node needs Cluster::start_for_real_node")?;
        let mut config = json!({
            "apiVersion": "kubelet.config.k8s.io/v1beta1",
            "kind": "KubeletConfiguration",
            "featureGates": gates,
            "port": self.kubelet_port,
            "tlsCertFile": "/etc/node/tls.crt",
            "tlsPrivateKeyFile": "/etc/node/tls.key",
            "authentication": {"x509": {"clientCAFile": "/etc/node/ca.crt"}},
            "cgroupDriver": "cgroupfs",
            // Nothing answers there, but every pod would get a warning without it.
            "clusterDNS": ["10.0.0.10"],
            "clusterDomain": "cluster.local",
            "makeIPTablesUtilChains": false,
        });
        let chosen = self.kubelet.as_object();
        for (field, value) in chosen.context("the kubelet's settings must be an object")? {
            config[field] = value.clone();
        }
        Ok(config)
    }
}

fn kubeconfig() -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "node",
        "contexts": [{"name": "node", "context": {"cluster": "node", "user": "node"}}],
        "users": [{"name": "node", "user": {"client-certificate": "tls.crt", "client-key": "tls.key"}}],
        "clusters": [{"name": "node", "cluster": {
            "server": format!("https://{HOST_ADDRESS}"),
            "certificate-authority": "ca.crt",
        }}],
    })
}
