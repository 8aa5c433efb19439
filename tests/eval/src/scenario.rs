//! A scenario: what happens to a workload, and the answer that is expected.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::{Map, Value};
use stanch_api::ActionType;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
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
}

pub fn built_in_folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("scenarios")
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
        let scenarios = load(&built_in_folder()).unwrap();
        let healthy = scenarios.iter().filter(|s| s.is_healthy()).count();
        assert!(healthy >= 10 && scenarios.len() - healthy >= 40);
    }
}
