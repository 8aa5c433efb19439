//! People and timers moving incidents, through the command line and under the admission policy.

use anyhow::{Context, Result, ensure};
use kube::ResourceExt;
use serde_json::{Value, json};
use stanch_api::{
    Decision, FindingPhase, FindingSource, Incident, IncidentPhase as Phase, Managed, Outcome,
    RemediationPhase, RemediationRequest, SensitiveDataFinding, incident_condition, names,
};
use stanch_e2e::{
    Host, Setup, World,
    fixtures::{self, SHOP},
};
use stanch_redact::SecretKind;
use stanch_sandbox::{eventually, git_host::Provider};

use super::support::{
    Guarded, RESPONDER, add_channel, new_incident, open_incident, posts, responder_runs,
};

const SYSTEM: &str = names::SYSTEM_NAMESPACE;
const DAY: i64 = 24 * 60;

#[tokio::test]
async fn people_hold_release_acknowledge_and_judge_and_retention_cleans_up() -> Result<()> {
    let world = World::empty().await?;
    let _stanch = Guarded::start(&world).await?;
    findings_block_until_the_last_is_cleared(&world).await?;
    a_hold_a_policy_and_an_annotation_move_it(&world).await?;
    a_verdict_resolves_it_and_leaves_a_trace(&world).await?;
    time_resolves_and_then_deletes(&world).await
}

async fn findings_block_until_the_last_is_cleared(world: &World) -> Result<()> {
    let run = async |arguments: &str, status| responder_runs(world, arguments, status).await;
    assert!(run("status", 0).await?.contains("No incident is open"));

    let subject = new_incident("leaky", "Memory")?.spec.subject;
    let mut findings = Vec::new();
    for kind in [SecretKind::Password, SecretKind::Jwt] {
        let finding = world
            .api
            .record_finding(SYSTEM, &subject, FindingSource::Log, &[kind])
            .await?;
        findings.push(finding.name_any());
    }
    open_incident(world, "leaky", "Memory", "High").await?;
    open_incident(world, "minor", "Memory", "Low").await?;
    world.incident("leaky", Phase::ManualReviewRequired).await?;
    world.incident("minor", Phase::Suppressed).await?;
    let shown = run("status", 0).await?;
    assert!(
        shown.contains("Waiting for a person (1)") && shown.contains(&findings[0]),
        "{shown}"
    );
    assert!(
        run("explain minor", 0)
            .await?
            .contains("minSeverityForInvestigation")
    );
    assert!(run("release leaky", 3).await?.contains("stanch ack"));
    assert!(
        run("explain nothing", 1)
            .await?
            .contains("there is no Incident")
    );
    run("verdict leaky fixed", 2).await?;

    run(&format!("ack {} --false-positive", findings[0]), 0).await?;
    let is_cleared =
        |finding: &SensitiveDataFinding| finding.state().phase == FindingPhase::FalsePositive;
    world.wait_for("the finding is cleared", is_cleared).await?;
    world.incident("leaky", Phase::ManualReviewRequired).await?;
    run(&format!("ack {}", findings[1]), 0).await?;
    world.incident("leaky", Phase::Hypothesized).await?;
    Ok(())
}

async fn a_hold_a_policy_and_an_annotation_move_it(world: &World) -> Result<()> {
    let run = async |arguments: &str, status| responder_runs(world, arguments, status).await;
    run("hold stanch-system/minor", 0).await?;
    world.incident("minor", Phase::ManualReviewRequired).await?;
    run("release -n stanch-system minor", 0).await?;
    world.incident("minor", Phase::Suppressed).await?;
    let policy = "{apiVersion: stanch.dev/v1alpha1, kind: InvestigationPolicy, metadata: {name: default}, \
        spec: {minSeverityForInvestigation: Low}}";
    world.cluster.apply(policy).await?;
    let minor = world.incident("minor", Phase::Hypothesized).await?;
    let again =
        json!({ "metadata": { "annotations": { names::REINVESTIGATE_ANNOTATION: "true" } } });
    world.api.patch(&minor, again).await?;
    world
        .wait_for("minor was investigated again", |incident: &Incident| {
            let status = incident.state();
            status
                .conditions
                .is_true(incident_condition::REINVESTIGATED)
                && status.phase == Phase::Hypothesized
                && incident.annotations().is_empty()
        })
        .await?;
    Ok(())
}

async fn a_verdict_resolves_it_and_leaves_a_trace(world: &World) -> Result<()> {
    let run = async |arguments: &str, status| responder_runs(world, arguments, status).await;
    run("verdict leaky Confirmed --note rotated", 0).await?;
    world.incident("leaky", Phase::Resolved).await?;
    assert!(
        run("verdict leaky rejected", 3)
            .await?
            .contains("already has the verdict")
    );
    let trace = world
        .cluster
        .get("v1", "ConfigMap", SYSTEM, "leaky-trace")
        .await?;
    let trace: Value =
        serde_json::from_str(trace["data"]["trace.json"].as_str().context("no trace")?)?;
    assert_eq!(
        trace["incident"]["verdict"],
        json!({ "decision": "Confirmed", "by": RESPONDER, "note": "rotated" })
    );
    let story: Value = serde_json::from_str(&run("explain leaky -o json", 0).await?)?;
    let reasons = story["timeline"].as_array().context("no timeline")?.iter();
    let reasons: Vec<_> = reasons.map(|entry| &entry["reason"]).collect();
    assert_eq!(
        reasons,
        [
            "Detected",
            "ManualReviewRequired",
            "Detected",
            "Investigating",
            "Hypothesized",
            "Resolved"
        ]
    );
    let open: Value = serde_json::from_str(&run("status -o json", 0).await?)?;
    assert_eq!(open["incidents"].as_array().map(Vec::len), Some(1));
    eventually(
        "each transition is an Event, and the label follows",
        || async {
            let events = world.cluster.list("v1", "Event", SYSTEM).await?;
            let events = events
                .iter()
                .filter(|event| event["involvedObject"]["name"] == "leaky");
            ensure!(events.count() == reasons.len());
            let incident = world.incident("leaky", Phase::Resolved).await?;
            ensure!(incident.labels()[names::PHASE_LABEL] == "Resolved");
            Ok(())
        },
    )
    .await?;
    Ok(())
}

async fn time_resolves_and_then_deletes(world: &World) -> Result<()> {
    world.advance_minutes(61);
    let minor = world.incident("minor", Phase::Resolved).await?;
    assert_eq!(
        minor.state().verdict.as_ref().map(|v| v.decision),
        Some(Decision::Quiet)
    );
    world.advance_minutes(7 * DAY);
    world.incident("leaky", Phase::PostMortemed).await?;
    world.advance_minutes(31 * DAY);
    eventually(
        "the incidents are gone, with their evidence and traces",
        || async {
            ensure!(world.all::<Incident>().await?.is_empty());
            let stored = world.cluster.list("v1", "ConfigMap", SYSTEM).await?;
            ensure!(
                stored
                    .iter()
                    .all(|one| one["metadata"]["ownerReferences"].is_null())
            );
            Ok(())
        },
    )
    .await
}

#[tokio::test]
async fn a_silence_withholds_the_fix_and_the_message_and_a_rejection_closes_the_pull_request()
-> Result<()> {
    let world = World::start(Setup::deployments(Provider::GitHub, &["cart"])).await?;
    let run = async |arguments: &str, status| responder_runs(&world, arguments, status).await;
    super::support::install_guards(&world).await?;
    let slack = add_channel(&world, "chat", "Slack").await?;
    run("silence shop/ca* --for 2h", 0).await?;
    world.rolled_out("cart").await?;
    world.node.behave(SHOP, "cart", "needsMemory: 300Mi")?;

    let is_muted = |incident: &Incident| {
        incident
            .state()
            .conditions
            .is_true(incident_condition::SILENCED)
    };
    let incident = world.wait_for("the fix is withheld", is_muted).await?;
    assert_eq!(incident.state().outcome, Some(Outcome::Escalated));
    assert!(!incident.state().unsent && world.all::<RemediationRequest>().await?.is_empty());
    assert!(
        run("status", 0)
            .await?
            .contains("namespace=shop,workload=ca* is silenced")
    );

    run("silence shop/other --end", 3).await?;
    run("silence shop/ca* --end", 0).await?;
    world
        .request("cart", RemediationPhase::AwaitingApproval)
        .await?;
    let url = world.all::<RemediationRequest>().await?[0]
        .state()
        .pull_request
        .clone()
        .context("none")?
        .url;
    let first = super::support::told(&world, &slack, &url).await?;
    let name = incident.name_any();
    let story = run(&format!("explain {name}"), 0).await?;
    for part in [
        &url,
        &fixtures::path_of("cart"),
        "Evidence",
        "Timeline",
        "Review and merge",
    ] {
        assert!(story.contains(part), "no {part} in:\n{story}");
    }

    run(&format!("verdict {name} rejected"), 0).await?;
    world.request("cart", RemediationPhase::Cancelled).await?;
    assert!(
        posts(&world, &slack, first + 1).await?[first]
            .text
            .contains("Rejected by on-call")
    );
    let metrics = format!("{}/metrics", world.stanch.metrics_url);
    eventually("the metrics tell the same story", || async {
        let text = stanch_sandbox::tls::client()?
            .get(&metrics)
            .send()
            .await?
            .text()
            .await?;
        for line in [
            r#"stanch_incidents_opened_total{class="Memory"} 1"#,
            r#"stanch_incident_resolution_seconds_count{decision="Rejected"} 1"#,
            r#"stanch_requests{phase="Cancelled"} 1"#,
            r#"stanch_notifications_sent_total{channel="chat"} 2"#,
        ] {
            ensure!(text.contains(line), "no {line} in:\n{text}");
        }
        Ok(())
    })
    .await
}

#[tokio::test]
async fn under_lambda_a_transition_is_an_embedded_metric_and_a_log_line_that_names_the_incident()
-> Result<()> {
    let mut world = World::empty().await?;
    world.start_stanch(Host::Lambda).await?;
    open_incident(&world, "minor", "Memory", "Low").await?;
    let lambda = world.stanch.lambda.as_ref().context("no Lambda host")?;
    eventually("triage has printed both", || async {
        let log = lambda.logs().remove("stanch-triage").unwrap_or_default();
        let lines: Vec<Value> = log.lines().flat_map(serde_json::from_str).collect();
        let is_metric = |line: &Value| {
            line["_aws"].is_object()
                && line["stanch_incident_transitions"] == 1.0
                && line["phase"] == "Suppressed"
        };
        let is_named =
            |line: &Value| line["reason"] == "Suppressed" && line["span"]["incident"] == "minor";
        ensure!(
            lines.iter().any(is_metric) && lines.iter().any(is_named),
            "{log}"
        );
        Ok(())
    })
    .await
}
