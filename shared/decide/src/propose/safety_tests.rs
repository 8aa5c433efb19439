//! What may be proposed at all: under which policy, after what history, within which bounds, on a
//! model's word, and as a rollback.

use serde_json::{Value, from_value, json};

use super::{
    rollback::{NoRollback, rollback_for},
    tests::{about, ended, killed, pod, spec, target},
    *,
};
use crate::{
    triage::tests::{at, request},
    workload::{Autoscaler, Revision},
};

const DAY: i64 = 24 * 60;

/// A policy for `shop` that allows every action, but for the differences in its spec.
fn policy(name: &str, differences: &Value) -> RemediationPolicy {
    let mut spec = json!({
        "requestNamespaces": ["shop"], "targets": { "namespaces": ["shop"] }, "approval": "Optional",
        "gitOps": { "repositoryRef": "gitops", "allowedPaths": ["apps/**"] },
        "actions": [
            { "type": "SetContainerMemoryLimit", "setContainerMemoryLimit": { "min": "1Mi", "max": "1Gi" } },
            { "type": "AdjustHpaMaxReplicas", "adjustHpaMaxReplicas": { "max": 20 } },
            { "type": "RollbackImage", "rollbackImage": {} },
        ],
    });
    for (key, value) in differences.as_object().into_iter().flatten() {
        spec[key] = value.clone();
    }
    let metadata = json!({ "name": name, "uid": "u", "generation": 1 });
    from_value(json!({ "metadata": metadata, "spec": spec })).unwrap()
}

struct Case {
    incident: Incident,
    target: Target,
    choice: Choice,
    policies: Vec<RemediationPolicy>,
    requests: Vec<RemediationRequest>,
    incidents: Vec<Incident>,
}

impl Case {
    fn new(class: &str, target: Target) -> Self {
        Self {
            incident: about(class),
            target,
            choice: Choice::Rule,
            policies: vec![policy("all", &Value::Null)],
            requests: Vec::new(),
            incidents: Vec::new(),
        }
    }

    fn killed_at(limit: &str) -> Self {
        Self::new("Memory", target(&spec(limit), &[killed(&spec(limit))]))
    }

    fn remedy(&self) -> Result<Remedy, NoRemedy> {
        Situation {
            incident: &self.incident,
            investigation: &InvestigationPolicySpec::default(),
            choice: &self.choice,
            target: &self.target,
            policies: &self.policies,
            requests: &self.requests,
            incidents: &self.incidents,
            memory: &MemoryFacts::default(),
            delivery_delay: None,
            now: at(1),
        }
        .remedy()
    }

    /// Whether and how it is proposed, or else whom it waits for, and then the change or the next step.
    fn outcome(&self) -> String {
        let remedy = match self.remedy() {
            Ok(remedy) => remedy,
            Err(why) => return format!("{why:?}"),
        };
        match (&remedy.request, &remedy.policy_basis) {
            (Some(request), _) if request.approval_required => {
                format!("reviewed: {}", request.action)
            }
            (Some(request), _) => format!("unreviewed: {}", request.action),
            (None, Some(_)) => format!("policy: {}", remedy.next_step),
            (None, None) => format!("person: {}", remedy.next_step),
        }
    }

    #[track_caller]
    fn assert(&self, (start, part): (&str, &str)) {
        let outcome = self.outcome();
        assert!(
            outcome.starts_with(start) && outcome.contains(part),
            "expected {start} and {part:?}, but: {outcome}"
        );
    }
}

#[test]
fn the_first_policy_by_name_that_covers_the_fix_is_used() {
    let selector =
        |selector| json!({ "targets": { "namespaces": ["shop"], "objectSelector": selector } });
    let invalid = json!({ "matchExpressions": [{ "key": "tier", "operator": "Near" }] });
    #[rustfmt::skip]
    let cases = [
        (Value::Null, true),
        (selector(json!({ "matchLabels": { "tier": "web" } })), true),
        (selector(json!({ "matchLabels": { "tier": "db" } })), false),
        (selector(invalid), false),
        (json!({ "targets": { "namespaces": ["bank"] } }), false),
        (json!({ "requestNamespaces": ["stanch-system"] }), false),
        (json!({ "actions": [{ "type": "RollbackImage", "rollbackImage": {} }] }), false),
    ];
    for (differences, covers) in cases {
        let mut case = Case::killed_at("256Mi");
        case.target.object["metadata"]["labels"] = json!({ "tier": "web" });
        case.policies = vec![policy("b", &Value::Null), policy("a", &differences)];
        let remedy = case.remedy().unwrap();
        let name = if covers { "a" } else { "b" };
        assert_eq!(remedy.request.unwrap().policy_ref, name, "{differences}");
        assert_eq!(
            remedy.policy_basis.unwrap().policy,
            Some(format!("{name}/u/1"))
        );
        case.policies.remove(0);
        let start = if covers { "unreviewed" } else { "policy" };
        case.assert((start, "256Mi → 384Mi"));
    }
}

#[test]
fn an_incident_in_one_teams_namespace_gets_no_fix_for_anothers_workload() {
    let mut case = Case::killed_at("256Mi");
    case.incident.metadata.namespace = Some("bank".into());
    case.policies = vec![policy("all", &json!({ "requestNamespaces": ["bank"] }))];
    assert_eq!(case.remedy().unwrap().request, None);
}

#[test]
fn a_rules_raise_stays_within_the_first_policys_bounds() {
    #[rustfmt::skip]
    let cases = [
        ("256Mi", json!({ "min": "1Mi", "max": "1Gi" }), ("unreviewed", "→ 384Mi")),
        ("256Mi", json!({ "min": "1Mi", "max": "1Gi", "maxIncreasePercent": 10 }), ("unreviewed", "→ 281Mi")),
        ("256Mi", json!({ "min": "1Mi", "max": "300Mi" }), ("unreviewed", "→ 300Mi")),
        ("256Mi", json!({ "min": "1Mi", "max": "256Mi" }), ("policy", "allows no raise")),
        ("256Mi", json!({ "min": "1Mi", "max": "128Mi", "maxDecreasePercent": 90 }), ("policy", "allows no raise")),
        ("256Mi", json!({ "min": "512Mi", "max": "1Gi" }), ("policy", "allows no raise")),
        ("512", json!({ "min": "1Mi", "max": "1Gi" }), ("person", "mistyped unit")),
    ];
    for (limit, bounds, expected) in cases {
        let mut case = Case::killed_at(limit);
        let action =
            json!({ "type": "SetContainerMemoryLimit", "setContainerMemoryLimit": bounds });
        case.policies
            .push(policy("a", &json!({ "actions": [action] })));
        case.assert(expected);
    }
    let mut strict = Case::killed_at("256Mi");
    strict.policies = vec![policy("all", &json!({ "approval": "Required" }))];
    strict.assert(("reviewed", "→ 384Mi"));
}

#[test]
fn an_autoscalers_raise_stays_within_the_bounds_and_off_kedas_own() {
    let keda = json!([{ "apiVersion": "keda.sh/v1alpha1", "kind": "ScaledObject", "name": "api", "uid": "k", "controller": true }]);
    for (max, owners, expected) in [
        (4, Value::Null, ("unreviewed", "4 → 6")),
        (18, Value::Null, ("unreviewed", "18 → 20")),
        (20, Value::Null, ("policy", "allows no raise")),
        (4, keda, ("person", "KEDA owns")),
    ] {
        let object = json!({
            "kind": "HorizontalPodAutoscaler", "metadata": { "ownerReferences": owners },
            "spec": { "maxReplicas": max },
            "status": { "currentReplicas": max, "conditions": [
                { "type": "ScalingActive", "status": "True" },
                { "type": "ScalingLimited", "status": "True", "reason": "TooManyReplicas" },
            ] },
        });
        let target = Target {
            autoscaler: Some(Autoscaler::plain(object.clone())),
            ..Target::bare(object)
        };
        Case::new("Autoscaler", target).assert(expected);
    }
}

/// Another incident's request to raise `api` from 256Mi to 384Mi.
fn earlier(minute: i64, status: Value) -> RemediationRequest {
    let mut earlier = request("earlier", minute, status);
    earlier.spec.target_ref.namespace = Some("shop".into());
    earlier.spec.target_ref.uid = Some("present".into());
    earlier.spec.incident_ref.uid = "another".into();
    earlier
}

#[test]
fn a_change_is_not_repeated_against_its_history() {
    type Change = fn(&mut RemediationRequest);
    let (same, ours): (Change, Change) = (|_| {}, |r| r.spec.incident_ref.uid = "api".into());
    let ended = |phase: &str, reason: &str| json!({ "phase": phase, "reason": reason });
    let (rejected, open) = (
        ended("Cancelled", "Rejected"),
        json!({ "phase": "AwaitingApproval" }),
    );
    let harmful = json!({ "phase": "Failed", "verification": { "worse": true } });
    let proposed = ("unreviewed", "→ 384Mi");
    #[rustfmt::skip]
    let cases: [(Value, i64, Change, _); 15] = [
        (rejected.clone(), 6 * DAY, same, ("person", "closed unmerged")),
        (rejected.clone(), 7 * DAY, same, proposed),
        (rejected.clone(), 0, |r| r.spec.target_ref.uid = Some("former".into()), ("person", "closed unmerged")),
        (rejected.clone(), 0, |r| r.spec.target_ref.name = "other".into(), proposed),
        (rejected, 0, |r| r.spec.action = r.spec.action.inverse(), proposed),
        (harmful.clone(), 6 * DAY, same, ("person", "made things worse")),
        (harmful, 7 * DAY, same, proposed),
        (ended("Superseded", "GitDiffers"), 0, ours, ("person", "lags behind Git")),
        (ended("Superseded", "AlreadyInGit"), 0, ours, ("person", "lags behind Git")),
        (ended("Superseded", "AlreadyInGit"), 0, same, proposed),
        (ended("Superseded", "PolicyChanged"), 0, ours, proposed),
        (ended("Denied", "PathNotAllowed"), 0, ours, proposed),
        (open.clone(), 30 * DAY, same, ("person", "is still open")),
        (open.clone(), 0, ours, proposed),
        (open, 0, |r| r.spec.target_ref.uid = Some("former".into()), proposed),
    ];
    for (status, age, change, expected) in cases {
        let mut case = Case::killed_at("256Mi");
        case.incident.spec.subject.uid = Some("present".into());
        case.requests = vec![earlier(-age, status)];
        change(&mut case.requests[0]);
        case.assert(expected);
    }
}

#[test]
fn too_many_merged_raises_in_a_week_are_taken_for_a_leak() {
    let most = InvestigationPolicySpec::default().max_raises_per_week as usize;
    let (proposed, leak) = (("unreviewed", "→ 768Mi"), ("person", "memory leak"));
    for (raises, age, commit, expected) in [
        (most - 1, 0, Some("c"), proposed),
        (most, 6 * DAY, Some("c"), leak),
        (most, 7 * DAY, Some("c"), proposed),
        (most, 0, None, proposed),
    ] {
        let pull = json!({ "number": 1, "url": "u", "headSHA": "0", "mergeCommit": commit });
        let mut case = Case::killed_at("512Mi");
        case.requests =
            vec![earlier(-age, json!({ "phase": "Failed", "pullRequest": pull })); raises];
        case.assert(expected);
    }
}

#[test]
fn a_models_pick_needs_a_rules_evidence_and_bounds_and_is_always_reviewed() {
    use ActionType::*;
    #[rustfmt::skip]
    let cases = [
        (SetContainerMemoryLimit, Some("320Mi"), ("reviewed", "→ 320Mi")),
        (SetContainerMemoryLimit, None, ("reviewed", "→ 384Mi")),
        (SetContainerMemoryLimit, Some("385Mi"), ("policy", "maxIncreasePercent")),
        (SetContainerMemoryLimit, Some("2Gi"), ("policy", "above the policy's max")),
        (SetContainerMemoryLimit, Some("256Mi"), ("person", "not a raise")),
        (SetContainerMemoryLimit, Some("128Mi"), ("person", "not a raise")),
        (SetContainerMemoryLimit, Some("plenty"), ("person", "not a raise")),
        (AdjustHpaMaxReplicas, Some("6"), ("DoesNotApply", "")),
        (RollbackImage, Some("web:1"), ("DoesNotApply", "")),
    ];
    for (action, desired, expected) in cases {
        let mut case = Case::killed_at("256Mi");
        case.choice = Choice::Model {
            action,
            desired: desired.map(str::to_owned),
        };
        case.assert(expected);
        if let Some(basis) = case.remedy().ok().and_then(|remedy| remedy.policy_basis) {
            assert_eq!(basis.model_value.as_deref(), desired.or(Some("")));
        }
        case.target = target(&spec("256Mi"), &[]);
        case.assert(("DoesNotApply", ""));
    }
}

/// `web:2` was rolled out five minutes ago over `web:1`, whose one pod still works.
struct Rollout {
    new: Value,
    old: Option<Value>,
    old_template: Value,
    minute: i64,
}

type Difference = fn(&mut Rollout);

fn working() -> Value {
    json!({ "ready": true, "state": { "running": { "startedAt": at(-60) } } })
}

fn crashing(reason: &str, code: i32) -> Value {
    json!({ "restartCount": 2, "lastState": ended(reason, code, 0) })
}

impl Rollout {
    fn with(change: Difference) -> Case {
        let mut old_template = json!({ "spec": spec("64Mi") });
        old_template["spec"]["containers"][0]["image"] = "web:1".into();
        let mut rollout = Self {
            new: crashing("Error", 2),
            old: Some(working()),
            old_template,
            minute: -5,
        };
        change(&mut rollout);
        let mut pods = vec![pod(&spec("64Mi"), rollout.new)];
        pods.extend(rollout.old.map(|status| {
            let mut old = pod(&rollout.old_template["spec"], status);
            old["metadata"]["labels"]["pod-template-hash"] = "old".into();
            old
        }));
        let revision = |number, name: &str, minute, template| Revision {
            number,
            created: at(minute),
            template: from_value(template).unwrap(),
            name: name.into(),
        };
        let mut target = target(&spec("64Mi"), &pods);
        target.workload.as_mut().unwrap().set_revisions([
            revision(1, "api-old", -9 * DAY, rollout.old_template),
            revision(
                2,
                "api-new",
                rollout.minute,
                json!({ "spec": spec("64Mi") }),
            ),
        ]);
        Case::new("CrashLoop", target)
    }
}

#[test]
fn only_a_recent_failing_rollout_of_an_image_alone_is_rolled_back_and_always_reviewed() {
    use NoRollback::*;
    let day = stanch_api::DEFAULT_MAX_ROLLOUT_AGE;
    #[rustfmt::skip]
    let cases: [(Difference, _); 10] = [
        (|_| {}, None),
        (|r| r.new = json!({ "state": { "waiting": { "reason": "ImagePullBackOff" } } }), None),
        (|r| r.old_template["metadata"] = json!({ "labels": { "version": "1" } }), None),
        (|r| r.new = working(), Some(NotFailing)),
        (|r| r.new = crashing("OOMKilled", 137), Some(NotFailing)),
        (|r| r.old = Some(crashing("Error", 2)), Some(EarlierFailsToo)),
        (|r| r.old_template["spec"]["containers"][0]["image"] = "web:2".into(), Some(NotOnlyTheImage)),
        (|r| r.old_template["spec"]["containers"][0]["args"] = json!(["--old"]), Some(NotOnlyTheImage)),
        (|r| r.old_template["metadata"] = json!({ "annotations": { "checksum/config": "1" } }), Some(NotOnlyTheImage)),
        (|r| r.minute = -DAY, Some(TooOld(day))),
    ];
    for (row, (change, refusal)) in cases.into_iter().enumerate() {
        let case = Rollout::with(change);
        let found = rollback_for(&case.target, "app", day, at(1)).err();
        assert_eq!(found, refusal, "row {row}");
        case.assert(match refusal {
            None => ("reviewed", "web:2 → web:1"),
            Some(NotFailing) => ("NotYet", ""),
            Some(_) => ("DoesNotApply", ""),
        });
    }
}

#[test]
fn a_rollback_goes_to_the_last_healthy_image_whatever_a_model_names() {
    let mut case = Rollout::with(|_| {});
    case.choice = Choice::Model {
        action: ActionType::RollbackImage,
        desired: Some("elsewhere/web:9".into()),
    };
    case.assert(("reviewed", "web:2 → web:1"));
    case.target.workload.as_mut().unwrap().revisions.remove(0);
    case.assert(("DoesNotApply", ""));
}

#[test]
fn a_revision_with_no_pod_left_is_healthy_only_if_the_trouble_began_with_the_rollout() {
    let (proposed, refused) = (("reviewed", "web:2 → web:1"), ("DoesNotApply", ""));
    let (recent, late): (Difference, Difference) =
        (|r| r.old = None, |r| (r.old, r.minute) = (None, -31));
    for (rollout, earlier_incident, expected) in [
        (recent, None, proposed),
        (late, None, refused),
        (recent, Some(("CrashLoop", -60)), refused),
        (recent, Some(("CrashLoop", -10 * DAY)), proposed),
        (recent, Some(("Autoscaler", -60)), proposed),
    ] {
        let mut case = Rollout::with(rollout);
        case.incidents
            .extend(earlier_incident.map(|(class, minute)| {
                let mut incident = about(class);
                let seen = from_value::<Option<_>>(json!(at(minute))).unwrap();
                let status = incident.state_mut();
                (status.first_seen, status.last_seen) = (seen.clone(), seen);
                incident
            }));
        case.assert(expected);
    }
}
