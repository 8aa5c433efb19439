use super::*;
use crate::remediation::verification::baseline;
use Phase::{Expired, Failed, Succeeded};

#[test]
fn a_memory_change_is_reverted_only_if_it_did_harm() {
    let down = |limit, app: &Value| deployment(limit, 1, 0, app);
    let pending = || {
        with_pod(down("384Mi", &json!({ "name": "app" })), |pod| {
            pod["status"]["conditions"] = json!([{ "type": "PodScheduled", "status": "False" }]);
        })
    };
    let guaranteed = memory(
        json!({ "desired": "384Mi", "previousRequest": "256Mi", "desiredRequest": "384Mi" }),
    );
    for (action, live, expected) in vec![
        (
            limit("384Mi"),
            healthy("384Mi"),
            (Succeeded, Reason::Stable, false),
        ),
        (
            limit("384Mi"),
            down("384Mi", &killed("app")),
            (Failed, Reason::KilledAgain, false),
        ),
        (
            limit("384Mi"),
            down("384Mi", &crashed("app")),
            (Failed, Reason::WorkloadUnhealthy, true),
        ),
        (
            limit("384Mi"),
            down("384Mi", &json!({ "name": "app" })),
            (Failed, Reason::WorkloadUnhealthy, false),
        ),
        (
            limit("384Mi"),
            pending(),
            (Failed, Reason::PodsPending, false),
        ),
        (guaranteed, pending(), (Failed, Reason::PodsPending, true)),
        (
            limit("384Mi"),
            deployment("384Mi", 0, 0, &fine("app")),
            (Expired, Reason::ScaledToZero, false),
        ),
        (
            limit("192Mi"),
            healthy("192Mi"),
            (Succeeded, Reason::Stable, false),
        ),
        (
            limit("192Mi"),
            down("192Mi", &killed("app")),
            (Failed, Reason::KilledAfterDecrease, true),
        ),
    ] {
        let ending = run(&mut just_merged(action), |_| (live.clone(), applied()));
        assert_eq!(ending, expected);
    }
}

#[test]
fn a_change_that_does_not_arrive_or_stay_expires_with_the_cause() {
    let nothing = Delivery::default;
    for (live, delivery, reason) in [
        (["256Mi"; 2], nothing(), Reason::NotApplied),
        (["384Mi"; 2], nothing(), Reason::NotApplied),
        (
            ["256Mi"; 2],
            Delivery {
                suspended: true,
                ..nothing()
            },
            Reason::DeliverySuspended,
        ),
        (
            ["256Mi"; 2],
            Delivery {
                manual_sync: true,
                ..nothing()
            },
            Reason::AwaitingSync,
        ),
        (["256Mi"; 2], applied(), Reason::ValueNotLive),
        (["512Mi"; 2], applied(), Reason::ValueNotLive),
        (["384Mi", "512Mi"], applied(), Reason::Overwritten),
    ] {
        let show = |minute| (healthy(live[usize::from(minute > 0)]), delivery.clone());
        assert_eq!(
            run(&mut just_merged(limit("384Mi")), show),
            (Expired, reason, false)
        );
    }
}

#[test]
fn a_late_delivery_a_restart_or_a_deleted_target_is_no_success() {
    let late = |minute| {
        (
            healthy(if minute < DEADLINE { "256Mi" } else { "384Mi" }),
            applied(),
        )
    };
    let restarting = |minute| {
        let app = json!({ "name": "app", "ready": true, "restartCount": minute });
        (deployment("384Mi", 1, 1, &app), applied())
    };
    let unstable = (Expired, Reason::NotStableInTime, false);
    assert_eq!(run(&mut just_merged(limit("384Mi")), late), unstable);
    assert_eq!(run(&mut just_merged(limit("384Mi")), restarting), unstable);

    let mut request = just_merged(limit("384Mi"));
    advance(&mut request, None, &applied(), at(0));
    assert_eq!(run(&mut request, late), (Failed, Reason::TargetGone, false));
}

#[test]
fn a_raised_autoscaler_has_helped_once_it_uses_the_room_or_no_longer_needs_it() {
    // A rate, whose total does not fall as replicas are added.
    let rate = backlog(600);
    for (hpa, expected) in [
        (hpa(6, true, true, &rate), (Succeeded, Reason::Stable)),
        (hpa(4, true, false, &rate), (Succeeded, Reason::Stable)),
        (hpa(0, false, true, &rate), (Succeeded, Reason::Stable)),
        (
            hpa(4, true, true, &rate),
            (Failed, Reason::BacklogNotFalling),
        ),
        (
            hpa(4, false, false, &rate),
            (Failed, Reason::BacklogNotFalling),
        ),
        (hpa(4, false, false, &cpu()), (Expired, Reason::NotScaling)),
    ] {
        let mut request = just_merged(replicas("Keda", 6));
        let checks = match hpa["spec"]["metrics"][0]["type"].as_str() {
            Some("External") => json!(["QueueBacklogDecreasing", "WorkloadHealthy"]),
            _ => json!(["WorkloadHealthy"]),
        };
        request.spec.verification.checks = from_value(checks).unwrap();
        let (phase, reason, is_reverted) = run(&mut request, |_| {
            (scaled(Some("True"), hpa.clone()), applied())
        });
        assert_eq!(((phase, reason), is_reverted), (expected, false), "{hpa}");
    }
}

#[test]
fn only_a_container_that_was_already_being_killed_at_its_own_limit_is_overlooked() {
    let own = Some("64Mi");
    let forgotten = json!({ "name": "proxy", "restartCount": 2 });
    let long_ago = ended("proxy", "OOMKilled", 137, -61);
    let (stable, counted) = (
        (Succeeded, Reason::Stable, false),
        (Failed, Reason::OOMKilled, false),
    );
    for (proxy_limit, before, app, proxy, expected) in [
        (own, killed("proxy"), fine("app"), killed("proxy"), stable),
        (own, killed("proxy"), fine("app"), forgotten, stable),
        (
            own,
            killed("proxy"),
            fine("app"),
            ended("proxy", "Error", 137, 0),
            stable,
        ),
        (own, fine("proxy"), fine("app"), killed("proxy"), counted),
        (own, long_ago, fine("app"), killed("proxy"), counted),
        (None, killed("proxy"), fine("app"), killed("proxy"), counted),
        (
            own,
            killed("proxy"),
            killed("app"),
            killed("proxy"),
            (Failed, Reason::KilledAgain, false),
        ),
        (
            own,
            killed("proxy"),
            crashed("app"),
            killed("proxy"),
            (Failed, Reason::WorkloadUnhealthy, true),
        ),
        (
            own,
            killed("proxy"),
            fine("app"),
            crashed("proxy"),
            (Failed, Reason::WorkloadUnhealthy, false),
        ),
        (
            own,
            killed("proxy"),
            json!({ "name": "app" }),
            killed("proxy"),
            (Expired, Reason::WorkloadUnhealthy, false),
        ),
    ] {
        let before = pair("256Mi", proxy_limit, &killed("app"), &before);
        let after = pair("384Mi", proxy_limit, &app, &proxy);
        // The earlier kill is seen when the request is admitted, or at a look before the delivery.
        for first_live_minute in [0, 1] {
            let mut request = just_merged(limit("384Mi"));
            let seen = request.state_mut().verification.as_mut().unwrap();
            if first_live_minute == 0 {
                seen.killed_before = baseline(&before).killed_before;
            }
            let show = |minute| {
                let mut target = if minute < first_live_minute {
                    &before
                } else {
                    &after
                }
                .clone();
                target.workload.as_mut().unwrap().replicas.available =
                    i32::from(minute < first_live_minute);
                (target, applied())
            };
            assert_eq!(
                run(&mut request, show),
                expected,
                "{app} {proxy} {first_live_minute}"
            );
        }
    }
}
