//! The read-only tools that a model may call. None takes a namespace or a kind, and a pod's name
//! only selects among the workload's own pods.

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use serde_json::{Value, json};
use stanch_decide::evidence::{Facts, Section, describe_container, describe_pod, text};
use stanch_model::{Tool, ToolCall};
use stanch_redact::SecretKind;
use stanch_runtime::Cluster;

use crate::gather::read_log;

/// How far back `read_log` searches.
const SEARCHED_LINES: i64 = 2000;

pub(super) fn all() -> [Tool; 3] {
    let object = |properties: Value, required: &[&str]| json!({ "type": "object", "properties": properties, "required": required });
    let string = json!({ "type": "string" });
    [
        Tool {
            name: "list_pods",
            description: "The workload's pods and the states of their containers.",
            parameters: object(json!({}), &[]),
        },
        Tool {
            name: "describe_pod",
            description: "The settings of every container in one of the workload's pods.",
            parameters: object(json!({ "pod": string }), &["pod"]),
        },
        Tool {
            name: "read_log",
            description: "The end of a container's log, or its lines that contain some text.",
            parameters: object(
                json!({
                    "pod": string, "container": string,
                    "previous": { "type": "boolean" }, "containing": string,
                }),
                &["pod", "container"],
            ),
        },
    ]
}

/// The result, and the kinds of secret that were found in it. No line of it repeats what the model
/// wrote, or the model could quote its own words as evidence.
pub(super) async fn run(
    cluster: &Cluster,
    facts: &Facts,
    call: &ToolCall,
) -> (Section, Vec<SecretKind>) {
    let arguments = &call.arguments;
    let chosen = |pod: &&Pod| pod.name_any() == text(&arguments["pod"]);
    let mut secrets = Vec::new();
    let mut lines = match (call.name.as_str(), facts.pods.iter().find(chosen)) {
        ("list_pods", _) => facts.pods.iter().flat_map(describe_pod).collect(),
        ("describe_pod", Some(pod)) => {
            let containers = stanch_decide::workload::containers(pod.spec.as_ref());
            containers.flat_map(describe_container).collect()
        }
        ("read_log", Some(pod)) => search_log(cluster, pod, arguments, &mut secrets).await,
        ("describe_pod" | "read_log", None) => vec!["No such pod.".to_owned()],
        _ => vec!["No such tool.".to_owned()],
    };
    if lines.is_empty() {
        lines.push("Nothing.".to_owned());
    }
    let title = format!("Result of your call {}({arguments})", call.name);
    let section = Section::new(&title, lines);
    match call.name.as_str() {
        "read_log" => (section.keeping_the_end(), secrets),
        _ => (section, secrets),
    }
}

async fn search_log(
    cluster: &Cluster,
    pod: &Pod,
    arguments: &Value,
    secrets: &mut Vec<SecretKind>,
) -> Vec<String> {
    let Some(container) = stanch_decide::workload::status_of(pod, text(&arguments["container"]))
    else {
        return vec!["No such container.".to_owned()];
    };
    let previous = arguments["previous"] == true;
    match read_log(cluster, pod, &container.name, previous, SEARCHED_LINES).await {
        Ok(log) => {
            let log = log.unwrap_or_default();
            secrets.extend(log.secrets);
            let wanted = text(&arguments["containing"]).to_lowercase();
            let lines = log.lines.into_iter().map(String::from);
            lines
                .filter(|l| l.to_lowercase().contains(&wanted))
                .collect()
        }
        Err(problem) => vec![problem],
    }
}
