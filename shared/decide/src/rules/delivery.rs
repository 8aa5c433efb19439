//! Why Flux or Argo CD does not deliver what is in Git.

use super::{
    Diagnosis,
    signs::{Known, Said, excerpt, first, in_incident, known},
};
use crate::evidence::{Facts, conditions, describe::describe_condition, text};

const CAUSES: &[Known] = known! {
    "dependency-not-ready": "dependency*is not ready|dependencies do not meet|dependency*not found"
        => "it waits for another object in dependsOn",
        "Repair that object: this one will follow.";
    "immutable-field": "field is immutable|updates to statefulset spec for fields other than|is immutable after creation|cannot change roleref"
        => "Git changes a field that cannot be changed on a live object",
        "Revert that field, or delete the object so that it is created anew.";
    "kind-missing": "no matches for kind|ensure crds are installed|could not find the requested resource|failed to get api group resources"
        => "the cluster does not have a kind or API version that Git uses",
        "Install its CRD first, through dependsOn or a sync wave, or update the apiVersion.";
    "decryption": "decryption failed|failed to decrypt|sops data key|is sops encrypted"
        => "a SOPS file cannot be decrypted",
        "Check spec.decryption, and that the file was encrypted for this cluster's key.";
    "path-missing": "path not found|app path does not exist"
        => "its path does not exist in the repository",
        "Correct the path, or restore the folder.";
    "file-missing": "no such file or directory"
        => "a file that the build refers to does not exist",
        "Commit that file, or remove the reference to it.";
    "build-conflict": "already registered id|no matches for id|failed to find unique target|no resource matches"
        => "the kustomization includes a resource twice, or patches one that it does not include",
        "Run `kustomize build` on that path, and correct it.";
    "yaml-invalid": "yaml: line|malformedyamlerror|error converting yaml|yaml parse error|yaml: unmarshal|missing metadata.name"
        => "a file is not valid YAML, or not a valid manifest",
        "Correct that file.";
    "substitution": "variable substitution failed|substitute from|envsubst"
        => "a postBuild substitution fails",
        "Create the ConfigMap or Secret, or correct the variable.";
    "chart-values": "values don't meet the specifications|execution error at|nil pointer evaluating|template: *executing|could not resolve *values reference"
        => "the chart does not render with these values",
        "Run `helm template` with the same values, and correct them.";
    "chart-missing": "no chart version found|no chart name found|chart with version matching|invalid chart reference"
        => "that chart or version does not exist in its repository",
        "Correct the chart's name or version.";
    "release-locked": "another operation (install/upgrade/rollback) is in progress"
        => "an interrupted Helm operation has left the release pending",
        "Roll the release back with `helm rollback`.";
    "release-never-deployed": "has no deployed releases"
        => "its first install failed, so there is nothing to upgrade",
        "Uninstall the release, so that it is installed afresh.";
    "hook-failed": "hooks failed|failed pre-install|failed post-install|synchronization tasks completed unsuccessfully*backoff limit"
        => "one of its hooks fails",
        "Read the log of the hook's Job.";
    "not-owned": "invalid ownership metadata|cannot be imported into the current release"
        => "an object that it would create belongs to something else",
        "Delete that object, or adopt it into the release.";
    "webhook": "failed calling webhook|admission webhook*denied"
        => "an admission webhook refuses an object, or is down",
        "Satisfy or repair that webhook.";
    "namespace-missing": "namespaces \"*\" not found|namespace not specified"
        => "an object's namespace does not exist or is not set",
        "Add the Namespace to Git, or set targetNamespace.";
    "delivery-forbidden": "is forbidden: user|is not permitted in project"
        => "it is not allowed to apply one of the objects",
        "Grant that to its ServiceAccount or project.";
    "object-invalid": " is invalid: |field not declared in schema|unknown field|failed to create typed patch"
        => "the API server rejects one of the objects",
        "Correct that field in Git.";
    "source-credentials": "authentication required|unable to authenticate|401 unauthorized|403 forbidden|authorization failed|knownhosts|repository not found|invalid username or"
        => "the repository refuses its credentials",
        "Renew the source's Secret, and check its URL.";
    "source-revision": "couldn't find remote ref|reference not found|unable to resolve*commit sha|manifest_unknown"
        => "the branch or tag that it follows does not exist",
        "Correct the source's ref.";
    "source-unreachable": "no such host|i/o timeout|connection refused|x509:"
        => "the repository or a server that it needs cannot be reached",
        "Check that address, its certificate, and the controller's network.";
    "source-missing": "*repository.source.toolkit*not found|source artifact not found|source is not ready"
        => "its source does not exist or has fetched nothing yet",
        "Check sourceRef, and that source's status.";
    "health-check": "health check failed|timeout waiting for|timed out waiting for the condition|not ready. status:|helm * failed*context deadline"
        => "what it applied does not become healthy",
        "Look at the workload that is not ready. Where Helm names none, list the release's with `kubectl get deploy,sts,ds -A -l helm.toolkit.fluxcd.io/name=NAME`.";
};

pub(super) fn diagnose(facts: &Facts) -> Option<Diagnosis> {
    let subject = &facts.incident.subject;
    let opening = format!("The {} {} fails because", subject.kind, subject.name);
    // A failing source is the cause of whatever its consumer says, unless that has a fault of its own.
    let objects = facts.subject.iter().chain(&facts.source);
    let mut messages: Vec<_> = objects
        .flat_map(|object| {
            let is_bad = |c: &&serde_json::Value| {
                c["status"] == "False" || text(&c["type"]).ends_with("Error")
            };
            conditions(object)
                .iter()
                .filter(is_bad)
                .map(move |condition| Said {
                    text: text(&condition["message"]),
                    line: describe_condition(object, condition),
                })
        })
        .chain(in_incident(facts))
        .collect();
    let rule = |said: &Said| Known::find(CAUSES, said.text).map(|known| known.rule);
    messages.sort_by_key(|said| rule(said) == Some("source-missing"));
    let unknown = messages.first().map(|said| {
        let seen = format!("{subject} fails: {}.", excerpt(said.text));
        Diagnosis::unsure("delivery", seen, "Read its controller's log.").quoting([&said.line])
    });
    let known = first(messages, |message| {
        Some(Known::find(CAUSES, message)?.diagnosis_citing(&opening, message))
    });
    known.or(unknown)
}
