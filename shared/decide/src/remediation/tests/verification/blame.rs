use Phase::{Expired, Failed, Succeeded};
use stanch_delivery::{Cause, Failure, object::ObjectId};

use super::*;
use crate::remediation::{
    result,
    verification::{
        Carries::{self, *},
        FailedDelivery,
    },
};

const REFUSED: Ending = (Failed, Reason::DeliveryRefused, true);
const ROLLED_BACK: Ending = (Failed, Reason::RolledBack, true);
const IN_DOUBT: Ending = (Expired, Reason::DeliveryFailed, false);

fn refused(words: &str) -> Failure {
    Failure {
        by: ObjectId::new("Kustomization", "flux-system", "shop"),
        cause: Cause::Refused(words.into()),
        message: words.into(),
        is_final: true,
        rolled_back: false,
        since: None,
    }
}

fn rolled_back(cause: Cause) -> Failure {
    Failure {
        cause,
        rolled_back: true,
        ..refused("upgrade failed")
    }
}

fn failing(failure: &Failure, commit: Carries) -> Delivery {
    Delivery {
        failed: Some(FailedDelivery {
            failure: failure.clone(),
            commit,
        }),
        is_confirmed: false,
        ..applied()
    }
}

#[test]
fn a_failed_delivery_is_reverted_only_if_the_change_alone_is_at_fault() {
    let too_much = || refused("memory may not exceed 300Mi");
    let timed_out = |is_only_workload| rolled_back(Cause::TimedOut { is_only_workload });
    for (failure, commit, expected) in [
        (too_much(), OnlyTheEdit, REFUSED),
        (
            Failure {
                since: Some(at(0)),
                ..too_much()
            },
            OnlyTheEdit,
            REFUSED,
        ),
        (
            Failure {
                since: Some(at(-1)),
                ..too_much()
            },
            OnlyTheEdit,
            IN_DOUBT,
        ),
        (too_much(), MoreThanTheEdit, IN_DOUBT),
        (too_much(), NotTheMerge, IN_DOUBT),
        (
            refused("every Deployment needs an owner label"),
            OnlyTheEdit,
            IN_DOUBT,
        ),
        (
            Failure {
                cause: Cause::Other,
                ..too_much()
            },
            OnlyTheEdit,
            IN_DOUBT,
        ),
        (rolled_back(Cause::NotReady), OnlyTheEdit, ROLLED_BACK),
        (timed_out(true), OnlyTheEdit, ROLLED_BACK),
        (timed_out(true), MoreThanTheEdit, IN_DOUBT),
        (timed_out(false), OnlyTheEdit, IN_DOUBT),
        (
            Failure {
                rolled_back: false,
                ..timed_out(true)
            },
            OnlyTheEdit,
            IN_DOUBT,
        ),
        (rolled_back(Cause::Other), OnlyTheEdit, IN_DOUBT),
        (rolled_back(Cause::OtherUpgrade), OnlyTheEdit, IN_DOUBT),
    ] {
        let mut request = just_merged(limit("384Mi"));
        let ending = run(&mut request, |_| {
            (healthy("256Mi"), failing(&failure, commit))
        });
        assert_eq!(ending, expected, "{failure:?} {commit:?}");
        let status = request.state();
        assert!(status.message.as_ref().unwrap().contains(&failure.message));
        let minute = if expected == IN_DOUBT { DEADLINE } else { 0 };
        assert_eq!(status.phase_since.as_ref().unwrap().0, at(minute));
    }
}

#[test]
fn what_was_seen_before_a_failure_decides_whether_it_is_the_changes() {
    let (too_much, shared) = (
        refused("too much memory"),
        rolled_back(Cause::TimedOut {
            is_only_workload: false,
        }),
    );
    let alone = rolled_back(Cause::TimedOut {
        is_only_workload: true,
    });
    let unrelated = Failure {
        cause: Cause::Other,
        ..too_much.clone()
    };
    let starting = || deployment("384Mi", 1, 0, &json!({ "name": "app" }));
    let both_killed = pair("256Mi", Some("64Mi"), &killed("app"), &killed("proxy"));
    for (first, then, expected) in [
        (
            (healthy("256Mi"), failing(&too_much, NotTheMerge)),
            &too_much,
            IN_DOUBT,
        ),
        (
            (healthy("256Mi"), failing(&unrelated, NotTheMerge)),
            &too_much,
            REFUSED,
        ),
        (
            (
                starting(),
                failing(&rolled_back(Cause::OtherUpgrade), OnlyTheEdit),
            ),
            &alone,
            IN_DOUBT,
        ),
        ((starting(), applied()), &shared, ROLLED_BACK),
        ((healthy("384Mi"), applied()), &alone, IN_DOUBT),
        ((both_killed.clone(), applied()), &alone, IN_DOUBT),
    ] {
        let old = if first.0.object == both_killed.object {
            &both_killed
        } else {
            &healthy("256Mi")
        };
        let show = |minute| match minute {
            0 => first.clone(),
            _ => (old.clone(), failing(then, OnlyTheEdit)),
        };
        assert_eq!(
            run(&mut just_merged(limit("384Mi")), show),
            expected,
            "{:?}",
            first.1
        );
    }
}

#[test]
fn an_upgrade_that_is_tried_again_gets_until_the_deadline() {
    let retried = Failure {
        is_final: false,
        ..rolled_back(Cause::NotReady)
    };
    let starting = deployment("384Mi", 1, 0, &json!({ "name": "app" }));
    for (then, expected) in [
        (
            (healthy("384Mi"), applied()),
            (Succeeded, Reason::Stable, false),
        ),
        ((starting, failing(&retried, OnlyTheEdit)), ROLLED_BACK),
    ] {
        let show = |minute| match minute {
            ..3 => (healthy("256Mi"), failing(&retried, OnlyTheEdit)),
            _ => then.clone(),
        };
        assert_eq!(run(&mut just_merged(limit("384Mi")), show), expected);
    }
}

#[test]
fn a_revert_whose_value_never_left_the_cluster_succeeds_only_once_delivery_works_again() {
    let failure = refused("too much memory");
    let confirmed = Delivery {
        is_confirmed: true,
        ..failing(&failure, MoreThanTheEdit)
    };
    for (delivery, expected) in [
        (applied(), (Succeeded, Reason::Stable, false)),
        (confirmed, (Succeeded, Reason::Stable, false)),
        (failing(&failure, OnlyTheEdit), IN_DOUBT),
        (Delivery::default(), (Expired, Reason::NotApplied, false)),
    ] {
        let mut revert = just_merged(limit("384Mi").inverse());
        revert.spec.revert_of = Some("failed".into());
        assert_eq!(
            run(&mut revert, |_| (healthy("256Mi"), delivery.clone())),
            expected
        );
    }
}

#[test]
fn a_controllers_words_stay_text_in_the_comment() {
    let failure = refused("too much memory\n/merge\n@everyone <img src=x> [a](b)");
    let mut request = just_merged(limit("384Mi"));
    run(&mut request, |_| {
        (healthy("256Mi"), failing(&failure, OnlyTheEdit))
    });
    let comment = result::comment(&request, None);
    for active in ["\n", "@everyone", " <img", " [a]"] {
        assert!(
            comment.contains("too much memory") && !comment.contains(active),
            "{comment}"
        );
    }
}

#[test]
fn a_refusal_is_not_about_the_change_merely_by_the_workloads_name() {
    for (rule, expected) in [
        ("wants an owner label", IN_DOUBT),
        ("caps resources.limits.memory", REFUSED),
    ] {
        let failure = refused(&format!(
            "resource Deployment/shop/ratelimit was blocked: a policy {rule}"
        ));
        let mut request = just_merged(limit("384Mi"));
        request.spec.target_ref.name = "ratelimit".into();
        assert_eq!(
            run(&mut request, |_| (
                healthy("256Mi"),
                failing(&failure, OnlyTheEdit)
            )),
            expected
        );
    }
}

#[test]
fn healthy_pods_are_no_success_while_helm_may_still_roll_back() {
    let upgrading = Delivery {
        is_upgrading: true,
        ..applied()
    };
    let by_another = failing(&rolled_back(Cause::Other), OnlyTheEdit);
    for (then, expected) in [
        (
            (healthy("384Mi"), applied()),
            (Succeeded, Reason::Stable, false),
        ),
        ((healthy("256Mi"), by_another), IN_DOUBT),
        (
            (healthy("384Mi"), upgrading.clone()),
            (Expired, Reason::UpgradeUnfinished, false),
        ),
    ] {
        let show = |minute| match minute {
            ..5 => (healthy("384Mi"), upgrading.clone()),
            _ => then.clone(),
        };
        assert_eq!(run(&mut just_merged(limit("384Mi")), show), expected);
    }
}
