//! A scenario: what happens to a workload, and the answer that is expected.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::{Map, Value};
use stanch_api::{ActionType, Duration, PolicyAction, SignalClass};

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Scenario {
    pub name: String,
    pub steps: Vec<Step>,
    /// Terms that the cause must all contain, in any case; `|` separates alternatives. A scenario
    /// with none is healthy, and must open no incident.
    #[serde(default)]
    pub cause: Vec<String>,
    /// Terms that would show a wrong diagnosis.
    #[serde(default)]
    pub not: Vec<String>,
    /// The one change that should be proposed. Without it, any is wrong.
    pub action: Option<ExpectedAction>,
    /// Terms that the advice must all contain, written like those of the cause.
    #[serde(default)]
    pub next_step: Vec<String>,
    /// The class of every incident.
    pub class: Option<SignalClass>,
    /// How many incidents it opens.
    pub incidents: Option<usize>,
    /// Each takes the place of the RemediationPolicy's action of its type.
    #[serde(default)]
    pub allow: Vec<PolicyAction>,
    /// Fields of the real node's KubeletConfiguration.
    #[serde(default)]
    pub kubelet_config: Map<String, Value>,
    /// How long it is expected to need on the real node, from its first step to its mark.
    pub takes: Option<Duration>,
}

#[derive(Debug, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ExpectedAction {
    pub r#type: ActionType,
    pub container: Option<String>,
    pub desired: String,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub enum Step {
    /// Applies the workload named `app`.
    Run(Box<Workload>),
    /// Applies any object, and its `status`.
    Apply(Value),
    Await(Condition),
    /// Records a Warning about the object that was last applied.
    Event(Event),
    /// Plays the kubelet for a pod on a node that the stand-in does not run.
    Kubelet {
        waiting: Option<Value>,
        event: Option<Event>,
    },
    /// Adds a node with the label and the taint `pool=NAME`.
    Node {
        name: String,
        cpu: Option<String>,
        condition: Option<Value>,
    },
    LabelNamespace(Value),
    OomKill(String),
    Evict(String),
    /// Deletes `KIND/NAME`, and does not wait for it to go.
    Delete(String),
    /// Sets the memory limit of the container `app` in every pod, in place.
    Resize(String),
    /// Waits until some pod has each value at its JSON pointer.
    AwaitPod(Map<String, Value>),
    /// Waits until there are exactly this many pods, counting those that are being deleted.
    AwaitPods(usize),
    Machine(Machine),
}

/// What can be done to the real node.
#[derive(Clone, Copy, Debug, Deserialize)]
pub enum Machine {
    RestartKubelet,
    /// An orderly shutdown, and a boot.
    Reboot,
    CutPower,
    Boot,
}

/// Each map's fields replace those of a plain one-container Deployment.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Workload {
    pub kind: Option<String>,
    pub spec: Map<String, Value>,
    pub pod: Map<String, Value>,
    pub container: Map<String, Value>,
    pub sidecar: Option<Value>,
    /// For the node stand-in.
    pub behaviour: Option<Value>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
pub enum Condition {
    /// The workload is rolled out and ready.
    Ready,
    /// The quota's controller has counted what is used.
    Quota,
    /// The Job has succeeded.
    Complete,
    /// An incident in the scenario's namespace has a hypothesis.
    Diagnosed,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Event {
    pub reason: String,
    pub message: String,
}

impl Scenario {
    pub fn is_healthy(&self) -> bool {
        self.cause.is_empty()
    }

    /// Whether it would disturb other scenarios on the real node.
    pub fn runs_alone(&self) -> bool {
        let disturbs = |step| matches!(step, &Step::Machine(_));
        !self.kubelet_config.is_empty() || self.steps.iter().any(disturbs)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum NodeKind {
    StandIn,
    Real,
}

pub fn built_in_folder(node: NodeKind) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(match node {
        NodeKind::StandIn => "scenarios",
        NodeKind::Real => "real-node",
    })
}

pub fn load(folder: &Path) -> Result<Vec<Scenario>> {
    let entries = std::fs::read_dir(folder).with_context(|| folder.display().to_string())?;
    let mut files = (entries.map(|entry| Ok(entry?.path()))).collect::<Result<Vec<_>>>()?;
    files.retain(|file| file.extension().is_some_and(|e| e == "yaml" || e == "yml"));
    files.sort();
    let mut scenarios = Vec::new();
    for file in files {
        let read = || {
            let json: Value = serde_saphyr::from_str(&std::fs::read_to_string(&file)?)?;
            anyhow::Ok(Vec::<Scenario>::deserialize(json)?)
        };
        scenarios.extend(read().with_context(|| file.display().to_string())?);
    }
    Ok(scenarios)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn there_are_enough_faults_and_healthy_cases() {
        for (node, least) in [(NodeKind::StandIn, (40, 10)), (NodeKind::Real, (25, 6))] {
            let scenarios = load(&built_in_folder(node)).unwrap();
            let healthy = scenarios.iter().filter(|s| s.is_healthy()).count();
            assert!(scenarios.len() - healthy >= least.0 && healthy >= least.1);
        }
    }
}
