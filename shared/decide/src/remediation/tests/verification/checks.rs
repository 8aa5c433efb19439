use stanch_api::VerificationCheck::{self as Check, *};

use super::*;
use crate::{
    remediation::checks::{
        Shortfall::{self, *},
        Subject, required,
    },
    workload::Workload,
};

fn check(check: Check, action: &Action, target: &Target) -> Option<(Shortfall, Reason)> {
    let subject = Subject {
        action,
        target,
        delivered_at: at(5),
        backlog_peak: Some(600_000),
        neighbours: &[],
    };
    subject
        .run(check)
        .err()
        .map(|(shortfall, why)| (shortfall, why.reason))
}

/// A CronJob with the change, and a pod of it in that phase.
fn cron_job(phase: &str) -> Target {
    let template = &healthy("384Mi").object["spec"]["template"];
    let object = json!({ "apiVersion": "batch/v1", "kind": "CronJob", "metadata": { "name": "report" }, "spec": { "jobTemplate": { "spec": { "template": template } } } });
    let mut workload = Workload::from_object(&object).unwrap();
    workload.pods = vec![
        from_value(
            json!({ "metadata": {}, "spec": template["spec"], "status": { "phase": phase } }),
        )
        .unwrap(),
    ];
    Target {
        workload: Some(workload),
        ..Target::bare(object)
    }
}

#[test]
fn each_check_of_a_memory_change_says_how_far_it_is_from_holding() {
    let down = |container: &Value| deployment("384Mi", 1, 0, container);
    let old_pod = with_pod(down(&killed("app")), |pod| {
        pod["spec"]["containers"][0]["resources"]["limits"]["memory"] = "256Mi".into();
    });
    let pending = with_pod(down(&fine("app")), |pod| {
        pod["status"]["conditions"] = json!([{ "type": "PodScheduled", "status": "False" }]);
    });
    for (name, target, expected) in vec![
        (DeliveryRevisionApplied, healthy("384Mi"), None),
        (DeliveryRevisionApplied, healthy("402653184"), None),
        (
            DeliveryRevisionApplied,
            healthy("256Mi"),
            Some((NoEvidence, Reason::Overwritten)),
        ),
        (WorkloadHealthy, healthy("384Mi"), None),
        (
            WorkloadHealthy,
            down(&crashed("app")),
            Some((Lapsed, Reason::WorkloadUnhealthy)),
        ),
        (
            WorkloadHealthy,
            pending,
            Some((Lapsed, Reason::PodsPending)),
        ),
        (
            WorkloadHealthy,
            old_pod.clone(),
            Some((NoEvidence, Reason::NotRolledOut)),
        ),
        (
            WorkloadHealthy,
            deployment("384Mi", 0, 0, &fine("app")),
            Some((NoEvidence, Reason::ScaledToZero)),
        ),
        (WorkloadHealthy, cron_job("Succeeded"), None),
        (
            WorkloadHealthy,
            cron_job("Failed"),
            Some((Lapsed, Reason::JobFailed)),
        ),
        (
            WorkloadHealthy,
            cron_job("Running"),
            Some((NoEvidence, Reason::NotYetRun)),
        ),
        (NoNewOOMKills, down(&crashed("app")), None),
        (NoNewOOMKills, old_pod, None),
        (
            NoNewOOMKills,
            down(&killed("app")),
            Some((Broken, Reason::KilledAgain)),
        ),
        (
            NoNewOOMKills,
            down(&killed("proxy")),
            Some((Broken, Reason::OOMKilled)),
        ),
        (
            KedaReady,
            healthy("384Mi"),
            Some((NoEvidence, Reason::CheckNotApplicable)),
        ),
        (
            QueueBacklogDecreasing,
            healthy("384Mi"),
            Some((NoEvidence, Reason::CheckNotApplicable)),
        ),
    ] {
        assert_eq!(check(name, &limit("384Mi"), &target), expected, "{name}");
    }
}

#[test]
fn each_check_of_a_raised_autoscaler_says_how_far_it_is_from_holding() {
    let (ready, stuck) = (Some("True"), |metric| hpa(4, true, true, &metric));
    for (name, keda, hpa, expected) in [
        (WorkloadHealthy, None, hpa(5, true, true, &cpu()), None),
        (WorkloadHealthy, None, hpa(4, true, false, &cpu()), None),
        (
            WorkloadHealthy,
            None,
            stuck(cpu()),
            Some((Lapsed, Reason::StillAtOldMaximum)),
        ),
        (
            WorkloadHealthy,
            None,
            hpa(4, false, false, &cpu()),
            Some((NoEvidence, Reason::NotScaling)),
        ),
        (
            WorkloadHealthy,
            None,
            hpa(0, false, false, &cpu()),
            Some((NoEvidence, Reason::ScaledToZero)),
        ),
        (WorkloadHealthy, ready, hpa(0, false, false, &cpu()), None),
        (KedaReady, ready, stuck(cpu()), None),
        (
            KedaReady,
            Some("False"),
            hpa(0, false, false, &cpu()),
            Some((Lapsed, Reason::KedaNotReady)),
        ),
        (
            QueueBacklogDecreasing,
            ready,
            hpa(0, false, false, &cpu()),
            None,
        ),
        (QueueBacklogDecreasing, ready, stuck(backlog(0)), None),
        (QueueBacklogDecreasing, ready, stuck(backlog(590)), None),
        (
            QueueBacklogDecreasing,
            ready,
            stuck(backlog(598)),
            Some((Lapsed, Reason::BacklogNotFalling)),
        ),
        (
            QueueBacklogDecreasing,
            ready,
            stuck(cpu()),
            Some((NoEvidence, Reason::NoBacklogMetric)),
        ),
    ] {
        let action = replicas(keda.map_or("Hpa", |_| "Keda"), 6);
        assert_eq!(
            check(name, &action, &scaled(keda, hpa.clone())),
            expected,
            "{name} {hpa}"
        );
    }
}

#[test]
fn where_the_change_makes_no_new_pods_a_kill_is_new_by_its_time() {
    for (minute, expected) in [(4, None), (5, Some((Broken, Reason::OOMKilled)))] {
        let target = deployment("256Mi", 1, 1, &ended("app", "OOMKilled", 137, minute));
        assert_eq!(check(NoNewOOMKills, &replicas("Hpa", 6), &target), expected);
    }
}

#[test]
fn each_action_brings_its_own_checks_and_a_revert_only_delivery() {
    for (action, is_revert, own) in [
        (limit("384Mi"), false, &[WorkloadHealthy, NoNewOOMKills][..]),
        (replicas("Keda", 6), false, &[KedaReady]),
        (replicas("Hpa", 6), false, &[WorkloadHealthy]),
        (image("shop/api:1.0"), false, &[WorkloadHealthy]),
        (limit("384Mi"), true, &[]),
    ] {
        let mut spec = just_merged(action).spec;
        spec.verification.checks.clear();
        spec.revert_of = is_revert.then(|| "failed".into());
        let expected = own.iter().copied().chain([DeliveryRevisionApplied]);
        assert_eq!(required(&spec), expected.collect());
    }
}

#[test]
fn a_scaled_object_that_is_paused_at_zero_shows_no_drained_queue() {
    let paused = json!({ "type": "Paused", "status": "True" });
    let annotations = json!({ "autoscaling.keda.sh/paused-replicas": "0" });
    for object in [
        json!({ "kind": "ScaledObject", "status": { "conditions": [paused] } }),
        json!({ "kind": "ScaledObject", "metadata": { "annotations": annotations } }),
    ] {
        let target = Target {
            autoscaler: Some(Autoscaler::keda(object, None)),
            ..deployment("256Mi", 0, 0, &fine("app"))
        };
        let found = check(QueueBacklogDecreasing, &replicas("Keda", 6), &target);
        assert_eq!(found, Some((NoEvidence, Reason::KedaPaused)));
    }
}

#[test]
fn a_kill_at_a_lowered_limit_counts_whichever_container_is_listed_first() {
    let target = pair("192Mi", Some("64Mi"), &killed("proxy"), &killed("app"));
    let found = check(NoNewOOMKills, &limit("192Mi"), &target);
    assert_eq!(found, Some((Broken, Reason::KilledAfterDecrease)));
}
