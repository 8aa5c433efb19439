//! Why an autoscaler cannot scale. One that is only held at its maximum is `propose`'s to answer.

use serde_json::json;

use super::{
    Diagnosis,
    signs::{Known, between, known},
};
use crate::evidence::{Event, Facts, conditions, describe::describe_condition};

const CAUSES: &[Known] = known! {
    "scale-target-missing": "failedgetscale*not found|failedgetscale*no matches for kind|target resource doesn't exist|scaletargetref*not found"
        => "the workload that it should scale does not exist",
        "Correct scaleTargetRef, or remove the autoscaler.";
    "two-autoscalers": "ambiguousselector|controlled by multiple hpas|already managed by"
        => "another autoscaler controls the same pods",
        "Keep one of them.";
    "metrics-server": "pods.metrics.k8s.io"
        => "the resource metrics API (metrics.k8s.io) is absent or down",
        "Install or repair metrics-server, and check its APIService.";
    "no-pod-metrics": "no metrics returned from resource metrics|did not receive metrics for"
        => "metrics-server has no figures for its pods, which are new, not ready, or on a node that it cannot scrape",
        "Check that the pods are ready, and metrics-server's log.";
    "metrics-adapter": "no custom metrics api|no known available metric versions|unable to handle the request*metrics.k8s.io|find the requested resource*metrics.k8s.io"
        => "the adapter that serves custom or external metrics is absent or down",
        "Check the adapter or KEDA's metrics server, and its APIService.";
    "metric-missing": "could not find the metric|no metrics returned from|no matching metrics found"
        => "its metric does not exist",
        "Check the metric's name and labels against what the adapter serves.";
    "scaler-credentials": "accessdenied|access denied|unauthorized|not authorized|authentication|no credential"
        => "the source of its metric rejects its credentials",
        "Check the TriggerAuthentication, and the role behind it.";
    "scaler-unreachable": "connection refused|no such host|i/o timeout|deadline exceeded"
        => "the source of its metric cannot be reached",
        "Check that address from KEDA's namespace: it must be a full Service name.";
    "scaler-invalid": "error parsing*metadata|missing required parameter|no scaler found"
        => "one of its triggers is not valid",
        "Correct the trigger's type and metadata.";
};

pub(super) fn diagnose(facts: &Facts) -> Option<Diagnosis> {
    let subject = &facts.incident.subject;
    let opening = format!("The autoscaler of {} cannot scale:", subject.name);
    if facts.incident.reason == "TooManyReplicas" {
        let diagnosis = Diagnosis::sure(
            "autoscaler",
            format!(
                "The {} {} reached its maximum, but is not held there now.",
                subject.kind, subject.name
            ),
            "If that recurs, raise its maximum.",
        );
        return Some(
            diagnosis
                .allowing_action(true)
                .quoting([facts.describe_incident()]),
        );
    }
    let hpa = facts.autoscaler.as_ref().map(|hpa| json!(hpa));
    let live = facts.subject.iter().chain(&hpa).flat_map(|object| {
        let bad = conditions(object).iter().filter(|c| c["status"] == "False");
        bad.map(move |condition| describe_condition(object, condition))
    });
    let events = facts.events.iter().filter(|e| e.warning && e.kind != "Pod");
    let mut lines = live
        .chain(events.map(Event::describe))
        .chain([facts.describe_incident()]);
    lines.find_map(|line| {
        let diagnosis = if let Some(resource) = between(&line, "missing request for ", " ") {
            let who = between(&line, " in container ", " ");
            let who = who.map_or("a container".into(), |name| format!("the container {name}"));
            Diagnosis::sure(
                "request-missing",
                format!("{opening} {who} has no {resource} request, and utilisation is a share of the request."),
                format!("Set a {resource} request on every container, sidecars included."),
            )
        } else {
            let message = line.splitn(3, ": ").last()?;
            Known::find(CAUSES, &line)?.diagnosis_citing(&opening, message)
        };
        Some(diagnosis.quoting([line]))
    })
}
