use std::future::ready;

use anyhow::Result;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use serde_json::json;
use stanch_api::{
    Function, IncidentPhase, Managed, Outcome, SensitiveDataFinding, names::SYSTEM_NAMESPACE,
};

use crate::lab::{Lab, RIDDLE, answer, questions};

#[tokio::test]
async fn a_rule_proposes_once_and_keeps_a_bounded_history() -> Result<()> {
    let lab = Lab::start().await?;
    lab.failing("cart", json!({ "needsMemory": "300Mi" }))
        .await?;

    let held = lab.dispatch("cart", "Memory").await?;
    let annotation = json!({ "metadata": { "annotations": { "stanch.dev/hold": "true" } } });
    lab.context.cluster.patch(&held, annotation).await?;
    let held = lab.finding(lab.look(&held).await?).await?;
    assert_eq!(held.record.outcome, Outcome::Escalated);
    assert!(held.next_step().contains("256Mi → 384Mi") && lab.requests().await?.is_empty());

    let found = lab.investigate("cart", "Memory").await?;
    let status = found.incident.state();
    assert_eq!(status.outcome, Some(Outcome::Proposed));
    assert_eq!(status.hypothesis.as_ref(), Some(&found.record.hypothesis));
    assert_eq!(
        status.wake_at.0.keys().collect::<Vec<_>>(),
        [&Function::Triage]
    );
    assert_eq!((&status.investigator, &found.record.model), (&None, &None));
    assert_eq!(
        found.stored.owner_references()[0].name,
        found.incident.name_any()
    );
    assert!(found.evidence.contains("exit code 137: OOMKilled"));

    let mut incident = found.incident;
    for _ in 0..21 {
        incident = lab.look(&lab.dispatch_again(&incident).await?).await?;
    }
    let requests: Vec<_> = lab
        .requests()
        .await?
        .iter()
        .map(ResourceExt::name_any)
        .collect();
    assert_eq!(
        (requests.len(), &incident.state().remediation_requests),
        (1, &requests)
    );
    let stored: Vec<ConfigMap> = lab.context.cluster.list(Some(SYSTEM_NAMESPACE), "").await?;
    let is_its = |map: &&ConfigMap| map.name_any().starts_with(&incident.name_any());
    assert_eq!(stored.iter().filter(is_its).count(), 20);
    assert_eq!(incident.state().analysis_records.len(), 20);
    Ok(())
}

#[tokio::test]
async fn evidence_is_bounded_redacted_and_kept_within_its_namespace() -> Result<()> {
    let lab = Lab::start().await?;
    let model = lab.model(|_| ready(answer(RIDDLE, "None", ""))).await?;
    let noise: Vec<_> = (0..150)
        .map(|n| format!("{n} {}", "very long ".repeat(120)))
        .collect();
    let mut logs: Vec<_> = noise.iter().map(String::as_str).collect();
    logs.extend(["using postgres://shop:tr0ub4dor@db/shop", RIDDLE]);
    lab.crashing("cart", &logs).await?;

    let found = lab.investigate("cart", "CrashLoop").await?;
    assert!(found.evidence.len() <= 48 << 10 && found.evidence.contains(RIDDLE));
    let everything = format!("{found:?}");
    assert!(everything.contains("PHRASE") && !everything.contains("open a door"));
    assert!(!everything.contains("tr0ub4dor"));
    assert!(questions(&model).is_empty() && found.next_step().contains("shows a secret"));
    let findings: Vec<SensitiveDataFinding> = lab.context.cluster.list(None, "").await?;
    assert_eq!(findings.len(), 1);

    lab.sandbox.create_namespace("intruder").await?;
    let outside = lab.dispatch_in("intruder", "cart", "CrashLoop").await?;
    let outside = lab.finding(lab.look(&outside).await?).await?;
    assert_eq!(
        (outside.by(), outside.evidence.as_str()),
        ("rule/out-of-scope", "")
    );
    let inside = lab.dispatch_in("shop", "cart", "CrashLoop").await?;
    assert!(
        lab.finding(lab.look(&inside).await?)
            .await?
            .evidence
            .contains(RIDDLE)
    );

    let quota = "{apiVersion: v1, kind: ResourceQuota, metadata: {name: none, namespace: shop}, spec: {hard: {configmaps: '0'}}}";
    lab.sandbox.apply(quota).await?;
    stanch_sandbox::eventually("the record is refused", || async {
        let incident = lab
            .look(&lab.dispatch_in("shop", "cart", "CrashLoop").await?)
            .await?;
        assert_eq!(incident.state().phase, IncidentPhase::Hypothesized);
        anyhow::ensure!(
            incident.state().analysis_records.is_empty(),
            "it was stored"
        );
        Ok(())
    })
    .await
}

#[tokio::test]
async fn what_may_not_be_read_is_named_and_never_taken_for_absence() -> Result<()> {
    let mut lab = Lab::start().await?;
    lab.failing("cart", json!({ "needsMemory": "300Mi" }))
        .await?;
    let role = "
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: narrow},
 rules: [{apiGroups: [stanch.dev, apps], resources: ['*'], verbs: ['*']}, {apiGroups: [''], resources: [configmaps], verbs: ['*']}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: narrow},
 roleRef: {kind: ClusterRole, name: narrow}, subjects: [{kind: User, name: narrow}]}";
    lab.sandbox.apply(role).await?;
    let kubeconfig = lab.sandbox.user_kubeconfig("narrow", None).await?;
    let config = kube::Config::try_from(kube::config::Kubeconfig::read_from(kubeconfig)?)?;
    lab.context.cluster = stanch_runtime::Cluster::new(config)?;

    let found =
        stanch_sandbox::eventually("the role applies", || lab.investigate("cart", "Rollout"))
            .await?;
    assert!(
        found
            .evidence
            .contains("# Could not be read\n  pods is forbidden"),
        "{}",
        found.evidence
    );
    assert_eq!(found.by(), "rule/unknown");

    // A proposal cannot do without the pods, so this is tried again, and then handed over.
    let incident = lab.dispatch("cart", "Memory").await?;
    for _ in 1..stanch_decide::claim::MAX_ATTEMPTS {
        assert_eq!(
            lab.look(&incident).await?.state().phase,
            IncidentPhase::Investigating
        );
        lab.context
            .clock
            .advance(jiff::SignedDuration::from_secs(30));
    }
    let found = lab.finding(lab.look(&incident).await?).await?;
    assert!(found.by() == "rule/failed" && found.record.hypothesis.cause.contains("forbidden"));
    Ok(())
}
