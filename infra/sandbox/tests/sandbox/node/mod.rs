mod endings;
mod memory;
mod probes;
mod starts;

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use anyhow::{Result, ensure};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use stanch_sandbox::{Cluster, Node, eventually};

use crate::until;

struct Rig {
    node: Node,
    cluster: Cluster,
    seconds: Arc<AtomicI64>,
}

impl Rig {
    /// Its clock moves only when it is told to.
    async fn new() -> Result<Self> {
        let cluster = Cluster::lease("").await?;
        let (start, seconds) = (Timestamp::now(), Arc::new(AtomicI64::new(0)));
        let passed = seconds.clone();
        let clock = move || start + SignedDuration::from_secs(passed.load(Ordering::Relaxed));
        Ok(Self {
            node: Node::start(&cluster, Arc::new(clock)).await?,
            cluster,
            seconds,
        })
    }

    fn advance(&self, seconds: i64) {
        self.seconds.fetch_add(seconds, Ordering::Relaxed);
    }

    /// A pod with a container `app`, which has the extra fields of `container`.
    async fn pod(&self, name: &str, behaviour: &str, container: &str, spec: &str) -> Result<()> {
        let container = format!("resources: {{limits: {{memory: 256Mi}}}}, {container}");
        self.unlimited_pod(name, behaviour, &container, spec).await
    }

    async fn unlimited_pod(
        &self,
        name: &str,
        behaviour: &str,
        container: &str,
        spec: &str,
    ) -> Result<()> {
        let annotations = json!({stanch_sandbox::node::ANNOTATION: behaviour});
        let pod = format!(
            "{{apiVersion: v1, kind: Pod, metadata: {{name: {name}, annotations: {annotations}}},
              spec: {{containers: [{{name: app, image: 'shop/app:2', {container}}}], {spec}}}}}"
        );
        self.cluster.apply(&pod).await
    }

    async fn until(&self, pod: &str, field: &str, wanted: impl Into<Value>) -> Result<Value> {
        let pointer = format!("/status/{}", field.replace("app/", "containerStatuses/0/"));
        Ok(until(
            &self.cluster,
            ["v1", "Pod", "default", pod],
            &pointer,
            wanted,
        )
        .await?["status"]
            .take())
    }

    /// As [`Self::until`], but returns the status of `app`.
    async fn app(&self, pod: &str, field: &str, wanted: impl Into<Value>) -> Result<Value> {
        let mut status = self.until(pod, &format!("app/{field}"), wanted).await?;
        Ok(status["containerStatuses"][0].take())
    }

    async fn event(&self, reason: &str, words: &str) -> Result<()> {
        eventually(&format!("a {reason} Event says {words}"), || async {
            let events = self.cluster.list("v1", "Event", "default").await?;
            let said: Vec<_> = events
                .iter()
                .filter(|it| it["reason"] == reason)
                .map(|it| &it["message"])
                .collect();
            ensure!(
                said.iter()
                    .any(|it| it.as_str().is_some_and(|it| it.contains(words))),
                "{said:?}"
            );
            Ok(())
        })
        .await
    }
}
