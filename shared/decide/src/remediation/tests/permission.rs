//! What a policy allows, and what may merge without a person.

use stanch_api::RemediationPolicy;

use super::*;
use crate::remediation::{
    Why,
    permission::{permit, permit_paths},
    review::Review,
};

const WEEK: i64 = 7 * 24 * 60;

struct Case {
    request: RemediationRequest,
    policy: RemediationPolicy,
    target: Target,
    history: Vec<RemediationRequest>,
}

impl Case {
    /// Everything is in place for an unreviewed merge.
    fn new() -> Self {
        let killed = json!({ "name": "app", "lastState": { "terminated": { "reason": "OOMKilled", "exitCode": 137 } } });
        let policy = json!({ "metadata": { "name": "memory" }, "spec": {
            "approval": "Optional", "requestNamespaces": ["shop", "tenant"], "targets": { "namespaces": ["shop"] },
            "gitOps": { "repositoryRef": "gitops", "allowedPaths": ["apps/*/sizing.yaml"] },
            "actions": [{ "type": "SetContainerMemoryLimit", "setContainerMemoryLimit": { "min": "64Mi", "max": "1Gi" } }],
        } });
        let mut request = request("fix", 0, json!({}));
        request.spec.approval_required = false;
        Self {
            request,
            policy: from_value(policy).unwrap(),
            target: deployment("256Mi", 1, 0, &killed),
            history: Vec::new(),
        }
    }

    fn ask_for(&mut self, previous: &str, desired: &str, mut more: Value) {
        (more["container"], more["previous"], more["desired"]) =
            ("app".into(), previous.into(), desired.into());
        let action = json!({ "type": "SetContainerMemoryLimit", "setContainerMemoryLimit": more });
        self.request.spec.action = from_value(action).unwrap();
    }

    fn after(&mut self, minute: i64, phase: &str, merge_commit: Option<&str>) {
        let status = json!({ "phase": phase, "pullRequest": pull_request(merge_commit) });
        self.history.push(request("earlier", minute, status));
    }

    fn undo(&mut self, was_worse: bool, desired: &str) {
        let status = json!({ "phase": "Failed", "verification": { "worse": was_worse } });
        self.history.push(request("earlier", 0, status));
        self.request.spec.revert_of = Some("earlier".into());
        self.ask_for("384Mi", desired, json!({}));
    }

    fn verdict(change: fn(&mut Self)) -> Result<Option<Review>, String> {
        let mut case = Self::new();
        change(&mut case);
        permit(
            &case.request,
            &case.policy,
            &case.target,
            &case.history,
            at(0),
        )
        .map_err(|denial| Why::from(denial).reason.to_string())
    }
}

type Change = fn(&mut Case);

#[test]
fn a_request_outside_its_policy_is_denied() {
    let cases: [(Change, &str); 11] = [
        (
            |c| c.request.metadata.namespace = Some("other".into()),
            "RequestNamespaceNotAllowed",
        ),
        (
            |c| c.request.metadata.namespace = Some("tenant".into()),
            "RequestNamespaceNotAllowed",
        ),
        (
            |c| c.policy.spec.targets.namespaces = vec!["other".into()],
            "TargetNotAllowed",
        ),
        (
            |c| {
                c.policy.spec.targets.object_selector =
                    from_value(json!({ "matchLabels": { "a": "b" } })).unwrap()
            },
            "TargetNotAllowed",
        ),
        (|c| c.policy.spec.actions.clear(), "ActionNotAllowed"),
        (|c| c.ask_for("256Mi", "385Mi", json!({})), "OutOfBounds"),
        (|c| c.ask_for("256Mi", "255Mi", json!({})), "OutOfBounds"),
        (
            |c| {
                c.ask_for(
                    "256Mi",
                    "384Mi",
                    json!({ "previousPodLimit": "1Gi", "desiredPodLimit": "1152Mi" }),
                )
            },
            "OutOfBounds",
        ),
        (
            |c| c.request.spec.revert_of = Some("nothing".into()),
            "NotARevert",
        ),
        (|c| c.undo(false, "256Mi"), "NotARevert"),
        (|c| c.undo(true, "128Mi"), "NotARevert"),
    ];
    for (row, (change, expected)) in cases.into_iter().enumerate() {
        assert_eq!(Case::verdict(change), Err(expected.to_owned()), "row {row}");
    }
}

#[test]
fn only_the_rules_own_change_for_a_live_symptom_and_with_no_history_merges_unreviewed() {
    let cases: [(Change, Option<Review>); 13] = [
        (|_| {}, None),
        (|c| c.after(-WEEK, "Succeeded", Some("def")), None),
        (|c| c.after(-1, "Superseded", None), None),
        (
            |c| c.policy.spec.approval = stanch_api::ApprovalMode::Required,
            Some(Review::PolicyRequires),
        ),
        (
            |c| c.request.spec.approval_required = true,
            Some(Review::Requested),
        ),
        (
            |c| c.ask_for("256Mi", "384Mi", json!({ "level": "Pod" })),
            Some(Review::PodLimit),
        ),
        (
            |c| c.ask_for("256Mi", "300Mi", json!({})),
            Some(Review::NotTheRulesValue),
        ),
        (
            |c| {
                c.ask_for(
                    "256Mi",
                    "384Mi",
                    json!({ "previousRequest": "256Mi", "desiredRequest": "384Mi" }),
                )
            },
            Some(Review::NotTheRulesValue),
        ),
        (
            |c| c.target = deployment("256Mi", 1, 1, &json!({ "name": "app" })),
            Some(Review::NoSymptom),
        ),
        (
            |c| c.ask_for("512Mi", "768Mi", json!({})),
            Some(Review::NoSymptom),
        ),
        (
            |c| c.after(-1, "Succeeded", Some("def")),
            Some(Review::SeenBefore),
        ),
        (|c| c.after(-1, "Cancelled", None), Some(Review::SeenBefore)),
        (|c| c.undo(true, "256Mi"), Some(Review::Revert)),
    ];
    for (row, (change, expected)) in cases.into_iter().enumerate() {
        assert_eq!(Case::verdict(change), Ok(expected), "row {row}");
    }
}

#[test]
fn every_touched_file_must_be_allowed() {
    let policy = Case::new().policy;
    assert_eq!(permit_paths(&policy, ["apps/shop/sizing.yaml"]), Ok(()));
    for outside in ["apps/shop/base/sizing.yaml", "apps/shop/secret.yaml"] {
        assert!(
            permit_paths(&policy, ["apps/shop/sizing.yaml", outside]).is_err(),
            "{outside}"
        );
    }
}
