use std::time::Duration;

use serde_json::json;
use stanch_delivery::{Progress, progress};
use stanch_gitops::{Delivery, Error, Reason, same_repository, trace};

use crate::{argo, helm_release, support::*};

fn flux() -> Snapshot {
    Snapshot::chain([yaml(&kustomization("apps", "path: ./app")), live_api()])
}

fn release() -> Snapshot {
    helm_release::delivered(&helm_release::release(
        "chart: api\nsourceRef: {kind: HelmRepository, name: charts}",
        "interval: 1h0m0s",
    ))
    .1
}

fn argo() -> Snapshot {
    argo::delivered(&argo::source("path: app")).1
}

/// Spawned, which holds only for a future that is `Send`.
async fn traced(cluster: &Snapshot) -> Result<Delivery, Error> {
    let cluster = cluster.clone();
    tokio::spawn(async move { trace(&cluster, cluster.target()).await })
        .await
        .unwrap()
}

async fn state(cluster: &Snapshot) -> Progress {
    let cluster = cluster.clone();
    tokio::spawn(async move { progress(&cluster, cluster.target()).await })
        .await
        .unwrap()
        .unwrap()
}

fn commit(digit: &str) -> String {
    digit.repeat(40)
}

#[tokio::test]
async fn each_deliverer_leads_to_the_repository_and_branch() {
    for (cluster, deliverer) in [
        (flux(), "Kustomization flux-system/apps"),
        (release(), "HelmRelease shop/api"),
        (argo(), "Application argocd/api"),
    ] {
        let delivery = traced(&cluster).await.unwrap();
        assert!(same_repository(&delivery.origin.repository_url, URL));
        assert_eq!(
            (
                delivery.origin.branch.as_deref(),
                delivery.origin.deliverer.to_string().as_str()
            ),
            (Some("main"), deliverer)
        );
    }
}

#[tokio::test]
async fn a_label_without_the_inventory_is_not_ownership() {
    for (mut cluster, kind) in [
        (flux(), "Kustomization"),
        (release(), "HelmRelease"),
        (argo(), "Application"),
    ] {
        cluster.edit(kind)["status"] = json!({});
        refusal(traced(&cluster).await, Reason::NotDelivered);
    }
}

#[tokio::test]
async fn an_object_that_flux_is_told_not_to_update_is_refused() {
    for (place, name, value, is_refused) in [
        ("annotations", "reconcile", "disabled", true),
        ("labels", "ssa", "ignore", true),
        ("annotations", "ssa", "IfNotPresent", true),
        ("annotations", "ssa", "Merge", false),
    ] {
        for (mut cluster, applies) in [(flux(), true), (argo(), false)] {
            let key = format!("kustomize.toolkit.fluxcd.io/{name}");
            cluster.edit("Deployment")["metadata"][place][&key] = value.into();
            let traced = traced(&cluster).await;
            if is_refused && applies {
                assert!(refusal(traced, Reason::NotDelivered).message.contains(&key));
            } else {
                traced.unwrap();
            }
        }
    }
}

#[tokio::test]
async fn a_release_with_no_inventory_is_confirmed_by_helms_annotations() {
    let mut cluster = release();
    cluster.edit("HelmRelease")["status"] = json!({});
    cluster.edit("Deployment")["metadata"]["annotations"] =
        json!({"meta.helm.sh/release-name": "api", "meta.helm.sh/release-namespace": "shop"});
    assert_eq!(
        traced(&cluster).await.unwrap().origin.deliverer.kind,
        "HelmRelease"
    );
}

#[tokio::test]
async fn what_an_operator_makes_is_refused_whatever_labels_it_copied() {
    let mut cluster = flux();
    cluster.edit("Deployment")["metadata"]["ownerReferences"] =
        json!([{"kind": "Prometheus", "name": "main", "controller": true}]);
    assert!(
        refusal(traced(&cluster).await, Reason::OperatorManaged)
            .message
            .contains("Prometheus shop/main")
    );
}

#[tokio::test]
async fn a_pin_or_an_artifact_is_refused() {
    for reference in [
        json!({"tag": "v1", "branch": "main"}),
        json!({"commit": commit("a")}),
        json!({"name": "refs/tags/v1"}),
    ] {
        let mut cluster = flux();
        cluster.edit("GitRepository")["spec"]["ref"] = reference;
        refusal(traced(&cluster).await, Reason::Pinned);
    }
    let mut cluster = flux();
    cluster.edit("Kustomization")["spec"]["sourceRef"]["kind"] = "OCIRepository".into();
    refusal(traced(&cluster).await, Reason::NotInGit);

    let mut cluster = argo();
    cluster.edit("Application")["spec"]["source"]["targetRevision"] = "v1.2.3".into();
    refusal(traced(&cluster).await, Reason::Pinned);
}

#[tokio::test]
async fn a_failed_look_up_is_not_absence() {
    for kind in ["Kustomization", "GitRepository", "Application"] {
        let cluster = Snapshot {
            unreachable_kind: Some(kind),
            ..flux()
        };
        assert!(
            matches!(traced(&cluster).await, Err(Error::Transient(_))),
            "{kind}"
        );
    }
}

#[tokio::test]
async fn flux_keeps_attempted_and_applied_apart() {
    let mut cluster = flux();
    cluster.edit("Kustomization")["status"]["lastAppliedRevision"] =
        format!("main@sha1:{}", commit("a")).into();
    cluster.edit("Kustomization")["status"]["lastAttemptedRevision"] =
        format!("main/{}", commit("b")).into();
    cluster.edit("GitRepository")["spec"]["suspend"] = true.into();
    let Progress {
        applied,
        attempted,
        suspended,
        interval,
        ..
    } = state(&cluster).await;
    assert_eq!(
        (applied, attempted, suspended, interval),
        (
            vec![commit("a")],
            vec![commit("b")],
            true,
            Duration::from_mins(10)
        )
    );
}

#[tokio::test]
async fn a_release_has_applied_a_commit_only_once_it_has_deployed_its_spec() {
    let mut cluster = release();
    cluster.edit("Kustomization")["status"]["lastAppliedRevision"] =
        format!("main@sha1:{}", commit("a")).into();
    cluster.edit("HelmRelease")["metadata"]["generation"] = 2.into();
    for (observed, status, applied) in [
        (1, "deployed", false),
        (2, "failed", false),
        (2, "deployed", true),
    ] {
        cluster.edit("HelmRelease")["status"]["observedGeneration"] = observed.into();
        cluster.edit("HelmRelease")["status"]["history"] = json!([{"status": status}]);
        let state = state(&cluster).await;
        assert_eq!(
            (
                state.applied == [commit("a")],
                state.attempted == [commit("a")]
            ),
            (applied, !applied)
        );
        assert_eq!(state.interval, Duration::from_hours(1));
    }
}

#[tokio::test]
async fn a_commit_that_argo_only_compared_is_not_applied() {
    let mut cluster = argo();
    let status = &mut cluster.edit("Application")["status"];
    status["sync"] = json!({"status": "OutOfSync", "revision": commit("b")});
    status["operationState"] =
        json!({"phase": "Succeeded", "syncResult": {"revision": commit("a")}});
    let compared = state(&cluster).await;
    assert_eq!(
        (compared.applied, compared.manual_sync),
        (vec![commit("a")], true)
    );

    cluster.edit("Application")["status"]["sync"]["status"] = "Synced".into();
    cluster.edit("Application")["spec"]["syncPolicy"] = json!({"automated": {}});
    let synced = state(&cluster).await;
    assert_eq!(
        (synced.applied, synced.manual_sync),
        (vec![commit("a"), commit("b")], false)
    );
}
