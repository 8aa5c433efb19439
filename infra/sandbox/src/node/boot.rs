//! A node's boot, as its kubelet reports it.

use anyhow::{Result, ensure};
use serde_json::json;

use super::Node;
use super::events::{Notice, Recorder};
use crate::cluster::objects::reference;
use crate::{lock, sha256, text};

/// How a node goes down before it boots again.
#[derive(Debug, Clone, Copy)]
pub enum Shutdown {
    /// Each container gets SIGTERM, and ends with its `exitCodeOnStop`.
    Orderly,
    /// Each container is found dead afterwards, as 255 and `Unknown`.
    PowerCut,
}

impl Node {
    /// Reboots a node, too quickly for it to stop being Ready. Its containers start again 10 s later.
    pub async fn reboot(&self, node: &str, shutdown: Shutdown) -> Result<()> {
        let is_known = lock(&self.kubelet.nodes).contains(node);
        ensure!(is_known, "there is no node {node}");
        self.boot(node).await?;
        let now = (self.kubelet.clock)();
        let mut pods = lock(&self.kubelet.pods);
        for pod in pods.values_mut().filter(|pod| pod.node == node) {
            pod.reboot(shutdown, now);
        }
        Ok(())
    }

    /// Gives the node a new boot ID, and records what even a healthy kubelet does as it starts.
    pub(super) async fn boot(&self, name: &str) -> Result<()> {
        let (objects, now) = (&self.kubelet.objects, (self.kubelet.clock)());
        let node = reference("v1", "Node", "", name);
        let stored = objects.get(&node).await?.unwrap_or_default();
        let last_id = text(&stored, "/status/nodeInfo/bootID");
        let digits = sha256(&format!("{name}{last_id}"));
        let id = [0..8, 8..12, 12..16, 16..20, 20..32]
            .map(|part| &digits[part])
            .join("-");

        let mut notices = vec![
            Notice::normal("Starting", "Starting kubelet.".into()),
            Notice::warning(
                "InvalidDiskCapacity",
                "invalid capacity 0 on image filesystem".into(),
            ),
        ];
        if !last_id.is_empty() {
            let message = format!("Node {name} has been rebooted, boot id: {id}");
            notices.push(Notice::warning("Rebooted", message));
        }
        // The kubelet gives its node's name as the UID.
        let mut recorder = Recorder::new(name, json!({"kind": "Node", "name": name, "uid": name}));
        for notice in &notices {
            let mut event = recorder.event(None, notice, now);
            // A new kubelet does not count on from the Events of the last.
            let event_name = format!("{}{}", text(&event, "/metadata/name"), &id[..8]);
            event["metadata"]["name"] = event_name.into();
            objects.apply(&event, "kubelet").await?;
        }
        let status = json!({"nodeInfo": {"bootID": id}});
        objects.patch_status(&node, &status).await.map(drop)
    }
}
