//! The steps that wait for a condition.

use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::{Map, Value};
use stanch_api::names::SYSTEM_NAMESPACE;

use crate::{
    scenario::Condition,
    stage::{AnyNode, Stage},
};

impl Stage<'_> {
    /// `last` is the object that was last applied.
    pub(crate) async fn wait(&self, condition: Condition, last: &Value) -> Result<()> {
        self.until(&format!("{condition:?}"), async || {
            let object = self.get(last, &last["metadata"]["name"]).await?;
            let status = &object["status"];
            let holds = match condition {
                Condition::Quota => status["used"].is_object(),
                Condition::Ready => is_rolled_out(&object),
                Condition::Complete => status["completionTime"].is_string(),
                Condition::Diagnosed => self.is_diagnosed().await?,
            };
            ensure!(holds, "the status is {status}");
            Ok(())
        })
        .await
    }

    pub(crate) async fn wait_for_pod(&self, fields: &Map<String, Value>) -> Result<()> {
        let fits = |pod: &Value| fields.iter().all(|(at, is)| pod.pointer(at) == Some(is));
        self.until(&format!("a pod has {fields:?}"), async || {
            ensure!(self.pods().await?.iter().any(fits), "none has");
            Ok(())
        })
        .await
    }

    pub(crate) async fn wait_for_pods(&self, count: usize) -> Result<()> {
        self.until(&format!("there are {count} pods"), async || {
            let found = self.pods().await?.len();
            ensure!(found == count, "there are {found}");
            Ok(())
        })
        .await
    }

    async fn is_diagnosed(&self) -> Result<bool> {
        let incidents = (self.cluster).list("stanch.dev/v1alpha1", "Incident", SYSTEM_NAMESPACE);
        Ok(incidents.await?.iter().any(|incident| {
            incident["spec"]["subject"]["namespace"] == self.namespace
                && incident["status"]["hypothesis"].is_object()
        }))
    }

    async fn until(&self, what: &str, check: impl AsyncFn() -> Result<()>) -> Result<()> {
        let patience = match self.node {
            AnyNode::StandIn(_) => Duration::from_mins(2),
            AnyNode::Real(_) => Duration::from_mins(6),
        };
        stanch_sandbox::within(patience, what, || check()).await
    }
}

fn is_rolled_out(workload: &Value) -> bool {
    let status = &workload["status"];
    let (wanted, counts) = if workload["kind"] == "DaemonSet" {
        let counts = [
            "currentNumberScheduled",
            "updatedNumberScheduled",
            "numberReady",
        ];
        (&status["desiredNumberScheduled"], counts)
    } else {
        let counts = ["replicas", "updatedReplicas", "readyReplicas"];
        (&workload["spec"]["replicas"], counts)
    };
    status["observedGeneration"] == workload["metadata"]["generation"]
        && counts.iter().all(|count| status[count] == *wanted)
}
