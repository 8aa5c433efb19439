//! Why the API server refuses to create a workload's pods.

use kube::ResourceExt;

use super::{
    Diagnosis,
    signs::{Known, Said, between, excerpt, first, in_events, in_incident, known, shows},
};
use crate::evidence::{
    Facts, conditions,
    describe::{describe_condition, describe_quota},
    text,
};

const OPENING: &str = "Pods cannot be created:";

const CAUSES: &[Known] = known! {
    "limit-range": "usage per container is|usage per pod is|usage per persistentvolumeclaim is|limit to request ratio"
        => "their resources are outside the namespace's LimitRange",
        "Bring the requests and limits within it, or widen it.";
    "pod-security": "violates podsecurity"
        => "they break the namespace's Pod Security level",
        "Change the securityContext as it says, or exempt the namespace deliberately.";
    "security-context-constraint": "security context constraint"
        => "no SecurityContextConstraint of their ServiceAccount admits them",
        "Change the securityContext, or grant a constraint that allows it.";
    "webhook-down": "failed calling webhook|failed calling admission webhook"
        => "an admission webhook that must approve them is not working",
        "Repair that webhook's pods or certificate, or remove its configuration if it was uninstalled.";
    "webhook-denied": "admission webhook*denied|validatingadmissionpolicy"
        => "an admission policy denies them",
        "Change the pod template as the policy demands.";
    "service-account-missing": "serviceaccount*not found"
        => "their ServiceAccount does not exist",
        "Create it in this namespace, or correct serviceAccountName.";
    "class-missing": "no priorityclass with name|runtimeclass*not found"
        => "their PriorityClass or RuntimeClass does not exist",
        "Create the class, or correct its name in the pod template.";
    "quota-scope": "insufficient quota to match these scopes"
        => "their PriorityClass needs a ResourceQuota in this namespace",
        "Add a ResourceQuota with that scope, or use another class.";
    "namespace-terminating": "because it is being terminated"
        => "the namespace is being deleted",
        "Wait until it is gone, and create it again.";
    "pod-invalid": " is invalid: "
        => "the pod that results from the template is not valid",
        "Correct that field. A LimitRange's default limit can fall below the pod's request.";
};

pub(super) fn diagnose(facts: &Facts) -> Option<Diagnosis> {
    let owners = facts.controllers.iter().chain(&facts.subject);
    let live: Vec<_> = owners
        .flat_map(|owner| {
            let failures = conditions(owner)
                .iter()
                .filter(|c| c["type"] == "ReplicaFailure");
            failures.map(move |failure| Said {
                text: text(&failure["message"]),
                line: describe_condition(owner, failure),
            })
        })
        .collect();
    // Only ReplicaSets keep the refusal in their status. An Event alone may be about one that has passed.
    let is_the_symptom = facts.incident.reason.contains("Create");
    let is_about_it = is_the_symptom || facts.pods.is_empty();
    let own = in_incident(facts).into_iter().filter(|_| is_the_symptom);
    let past = in_events(facts, &["FailedCreate"]).chain(own);
    first(
        live.into_iter().chain(past.filter(|_| is_about_it)),
        |message| {
            let refusal = message
                .split_once("forbidden: ")
                .map_or(message, |(_, why)| why);
            let by_table =
                || Some(Known::find(CAUSES, message)?.diagnosis_citing(OPENING, refusal));
            quota(facts, message).or_else(by_table).or_else(|| {
                let seen = format!("{OPENING} {}.", excerpt(refusal));
                let next_step = "Try the pod with `kubectl create --dry-run=server`.";
                shows(message, "creat|forbidden")
                    .then(|| Diagnosis::unsure("pods-refused", seen, next_step))
            })
        },
    )
}

fn quota(facts: &Facts, message: &str) -> Option<Diagnosis> {
    let (name, diagnosis) = if let Some(name) = between(message, "exceeded quota: ", ",") {
        let requested = between(message, "requested: ", ", used")?;
        let (used, limited) = (
            between(message, "used: ", ", limited")?,
            between(message, "limited: ", " ")?,
        );
        let cause = format!(
            "{OPENING} the ResourceQuota {name} is full. The next needs {requested}, and {used} of {limited} is in use."
        );
        let next_step =
            "Raise the quota, or free some of it. A rolling update needs room for its extra pods.";
        (name, Diagnosis::sure("quota-full", cause, next_step))
    } else {
        let name = between(message, "failed quota: ", ":")?;
        let missing = between(message, "must specify ", "\n")?;
        let cause = format!("{OPENING} the ResourceQuota {name} demands that they set {missing}.");
        let next_step =
            "Set those on every container, or give the namespace a LimitRange with defaults.";
        (name, Diagnosis::sure("quota-demands", cause, next_step))
    };
    let quota = facts.quotas.iter().find(|quota| quota.name_any() == name);
    Some(diagnosis.quoting(quota.map(describe_quota)))
}
