//! A merge that Flux or Argo CD cannot deliver.

use anyhow::{Result, ensure};
use kube::ResourceExt;
use serde_json::json;
use stanch_api::{Managed, RemediationPhase as Phase, RemediationRequest};
use stanch_e2e::{
    Setup, World,
    fixtures::{PRODUCTION, SHOP, deployment, path_of},
    why,
};
use stanch_sandbox::{ArgoCd, eventually, git_host::Provider};

/// Has the API server refuse any Deployment in `shop` with a memory limit above 300Mi.
async fn cap_memory(world: &World) -> Result<()> {
    let policy = "
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: cap}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [apps], apiVersions: [v1], operations: [UPDATE], resources: [deployments]}]
  validations:
    - expression: \"!quantity(object.spec.template.spec.containers[0].resources.limits.memory).isGreaterThan(quantity('300Mi'))\"
      message: memory may not exceed 300Mi
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: cap}
spec: {policyName: cap, validationActions: [Deny]}
";
    world.cluster.apply(policy).await?;
    eventually("the cap is in force", || async {
        let line = "-n shop set resources deployment api --limits=memory=1Gi --dry-run=server";
        let tried = world
            .cluster
            .kubectl(&line.split(' ').collect::<Vec<_>>())
            .await;
        ensure!(tried.is_err_and(|error| format!("{error:#}").contains("may not exceed")));
        Ok(())
    })
    .await
}

/// Expects the request to fail in the deliverer's words, and its revert to go through.
async fn fails_and_is_reverted(
    world: &World,
    request: &RemediationRequest,
    reason: &str,
    quote: &str,
) -> Result<RemediationRequest> {
    let failed = world.reaches(request, Phase::Failed).await?;
    assert!(
        why(&failed).0 == reason && why(&failed).1.contains(quote),
        "{:?}",
        why(&failed)
    );
    let revert = world.request("api", Phase::AwaitingApproval).await?;
    assert_eq!(revert.spec.revert_of, failed.metadata.name);
    world.finished(&failed).await?;
    let comments = world
        .repo()
        .comments(world.pull_of(&failed).await?.number)
        .await?;
    let result = comments.last().unwrap();
    assert!(
        result.contains(quote) && result.contains(&revert.name_any()),
        "{result}"
    );
    world.merge(&revert).await?;
    world.succeeds("api").await
}

#[tokio::test]
async fn a_merge_that_the_dry_run_rejects_is_reverted_from_the_reviewers_value_and_frees_the_rest()
-> Result<()> {
    let world = World::start(Setup::deployments(Provider::GitHub, &["api"]).unwatched()).await?;
    cap_memory(&world).await?;
    let request = world.propose("api").await?;
    world
        .amend(
            &request,
            &path_of("api"),
            &deployment("api").replace("256Mi", "1Gi"),
        )
        .await?;
    world.configure_flux(json!({ "suspend": true })).await?;
    world.merge(&request).await?;
    let blocked = [(&*path_of("accounts"), &*deployment("accounts"))];
    world
        .repo()
        .commit("main", "Add accounts", &blocked)
        .await?;
    world.configure_flux(json!({ "suspend": false })).await?;
    world.reaches(&request, Phase::Failed).await?;
    assert_eq!(
        world
            .cluster
            .list("apps/v1", "Deployment", SHOP)
            .await?
            .len(),
        1
    );

    let revert =
        fails_and_is_reverted(&world, &request, "DeliveryRefused", "may not exceed 300Mi").await?;
    assert_eq!(revert.spec.action.values(), ("1Gi".into(), "256Mi".into()));
    world.rolled_out("accounts").await
}

#[tokio::test]
async fn a_merge_that_argo_cd_fails_to_sync_is_reverted() -> Result<()> {
    let setup = Setup::deployments(Provider::GitHub, &["api"]).unwatched();
    let world = World::start(Setup {
        deliver: None,
        ..setup
    })
    .await?;
    let _argo = ArgoCd::start(&world.cluster, world.stand_in_clock()).await?;
    let application = json!({
        "apiVersion": "argoproj.io/v1alpha1", "kind": "Application", "metadata": { "name": "api", "namespace": "argocd" },
        "spec": {
            "destination": { "server": "https://kubernetes.default.svc", "namespace": SHOP },
            "source": { "repoURL": world.repo().endpoint().clone_url, "targetRevision": "main", "path": PRODUCTION },
            "syncPolicy": { "automated": {} },
        },
    });
    world.cluster.apply(&application.to_string()).await?;
    world.rolled_out("api").await?;
    cap_memory(&world).await?;
    let request = world.propose("api").await?;
    world.merge(&request).await?;
    fails_and_is_reverted(&world, &request, "DeliveryRefused", "failed to apply")
        .await
        .map(drop)
}

#[tokio::test]
async fn an_upgrade_that_helm_rolls_back_is_reverted_and_the_release_is_ready_again() -> Result<()>
{
    let release = "apiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease\nmetadata: {name: api, namespace: shop}\nspec:\n  interval: 1m\n  \
        chart: {spec: {chart: charts/api, sourceRef: {kind: GitRepository, name: gitops, namespace: flux-system}}}\n  \
        upgrade: {timeout: 1s, remediation: {retries: 1}}\n  values:\n    memory: 256Mi\n";
    let template = deployment("api")
        .replace("256Mi", "{{ .Values.memory }} ")
        .replace("64Mi", "{{ .Values.memory }} ");
    let mut setup = Setup::manifests(Provider::GitHub, [("api", release.to_owned())]).unwatched();
    setup.files.extend([
        (
            "charts/api/Chart.yaml".into(),
            "apiVersion: v2\nname: api\nversion: 1.0.0\n".into(),
        ),
        ("charts/api/templates/api.yaml".into(), template),
    ]);
    let world = World::start(setup).await?;
    let is_ready = || {
        eventually("the release is Ready", || async {
            let live = world
                .cluster
                .get("helm.toolkit.fluxcd.io/v2", "HelmRelease", SHOP, "api")
                .await?;
            ensure!(
                live["status"]["conditions"][0]["status"] == "True",
                "{live}"
            );
            Ok(())
        })
    };
    is_ready().await?;
    // The new pod does not fit beside the old one, so Helm waits for it in vain.
    let node = world.cluster.get("v1", "Node", "", "node-1").await?;
    let full = json!({ "allocatable": { "memory": "500Mi" } });
    world.cluster.patch_status(&node, &full).await?;
    let both = json!({ "action": { "setContainerMemoryLimit": { "previousRequest": "256Mi", "desiredRequest": "384Mi" } } });
    let request = world
        .reaches(&world.ask("api", both).await?, Phase::AwaitingApproval)
        .await?;
    world.merge(&request).await?;

    fails_and_is_reverted(
        &world,
        &request,
        "RolledBack",
        "Failed to upgrade after 2 attempt(s)",
    )
    .await?;
    assert_eq!(world.repo().read("main", &path_of("api")).await?, release);
    is_ready().await
}

#[tokio::test]
async fn a_merge_that_another_objects_fault_blocks_is_not_blamed_and_is_verified_once_it_arrives()
-> Result<()> {
    let world =
        World::start(Setup::deployments(Provider::GitHub, &["api", "web"]).unwatched()).await?;
    let request = world.propose("api").await?;
    let commit_web = async |text: String| {
        world
            .repo()
            .commit("main", "Change web", &[(&path_of("web"), &text)])
            .await
    };
    commit_web(deployment("web").replace("64Mi", "1Gi")).await?;
    world.merge(&request).await?;
    let waiting = world.request_because("api", "DeliveryFailed").await?;
    assert_eq!(waiting.state().phase, Phase::WaitingForDelivery);
    assert!(
        why(&waiting)
            .1
            .contains("Deployment/shop/web dry-run failed (Invalid)")
    );

    commit_web(deployment("web")).await?;
    world.succeeds("api").await.map(drop)
}

#[tokio::test]
async fn a_workload_that_flux_is_told_to_skip_gets_no_pull_request() -> Result<()> {
    let marks = [
        ("disabled", "reconcile: disabled"),
        ("ignored", "ssa: Ignore"),
        ("once", "ssa: IfNotPresent"),
    ];
    let names = marks.map(|(name, _)| name);
    let world = World::start(Setup::deployments(Provider::GitHub, &names).unwatched()).await?;
    for (name, mark) in marks {
        let (key, value) = mark.split_once(": ").unwrap();
        let key = format!("kustomize.toolkit.fluxcd.io/{key}");
        let annotated = format!("  namespace: shop\n  annotations: {{{key}: {value}}}\n");
        let marked = deployment(name)
            .replace("  namespace: shop\n", &annotated)
            .replace(":1.0", ":2.0");
        world
            .repo()
            .commit("main", "Mark it", &[(&path_of(name), &marked)])
            .await?;
    }
    world.delivered().await?;
    for (name, mark) in marks {
        let live = world
            .cluster
            .get("apps/v1", "Deployment", SHOP, name)
            .await?;
        assert!(
            !live["spec"].to_string().contains(":2.0"),
            "Flux applied {name}"
        );
        let refused = world
            .reaches(&world.ask(name, json!({})).await?, Phase::NeedsIntervention)
            .await?;
        assert!(
            why(&refused).0 == "NotDelivered" && why(&refused).1.contains(mark),
            "{:?}",
            why(&refused)
        );
    }
    assert!(world.repo().pull_requests().await?.is_empty());
    Ok(())
}
