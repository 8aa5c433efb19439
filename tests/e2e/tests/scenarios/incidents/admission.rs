//! What the API server itself accepts.

use anyhow::Result;
use serde_json::{Value, json};
use stanch_api::{Incident, IncidentPhase, Managed, names};
use stanch_e2e::World;
use stanch_runtime::ClusterError;

use super::support::{
    ADMISSION_POLICY, EMBEDDED_HOST, RESPONDER, acting_as, install_guards, new_incident,
    widen_roles,
};

/// Written out, and not taken from the table that generates the rules.
const ALLOWED: [(&str, &[&str]); 7] = [
    (
        "Detected",
        &[
            "Suppressed",
            "ManualReviewRequired",
            "Investigating",
            "Resolved",
        ],
    ),
    ("Suppressed", &["Detected", "Investigating", "Resolved"]),
    ("ManualReviewRequired", &["Detected", "Resolved"]),
    ("Investigating", &["Hypothesized", "Resolved"]),
    ("Hypothesized", &["Investigating", "Resolved"]),
    ("Resolved", &["PostMortemed"]),
    ("PostMortemed", &[]),
];

fn status(fields: &Value) -> Value {
    json!({ "status": fields })
}

fn move_to(phase: &str) -> Value {
    let verdict = ["Resolved", "PostMortemed"].contains(&phase);
    let verdict = verdict.then(|| json!({ "decision": "Confirmed" }));
    status(&json!({ "phase": phase, "verdict": verdict }))
}

async fn incident_in(world: &World, name: &str, phase: &str) -> Result<Incident> {
    let mut incident = world
        .api
        .create(&new_incident(&name.to_lowercase(), "Other")?)
        .await?;
    let by_way_of = match phase {
        "Hypothesized" => Some("Investigating"),
        "PostMortemed" => Some("Resolved"),
        _ => None,
    };
    for step in by_way_of.into_iter().chain([phase]) {
        incident = world.api.patch_status(&incident, move_to(step)).await?;
    }
    Ok(incident)
}

#[tokio::test]
async fn exactly_the_allowed_pairs_of_phases_are_accepted_and_there_is_no_way_round() -> Result<()>
{
    let world = World::empty().await?;
    for (from, allowed) in ALLOWED {
        for (to, _) in ALLOWED {
            let incident = incident_in(&world, &format!("{from}-{to}"), from).await?;
            match world.api.patch_status(&incident, move_to(to)).await {
                Ok(_) => assert!(from == to || allowed.contains(&to), "{from} to {to}"),
                Err(ClusterError::Refused { code: 422, message }) if message.contains(from) => {
                    assert!(from != to && !allowed.contains(&to), "{from} to {to}");
                }
                Err(error) => return Err(error.into()),
            }
        }
    }

    let mut born_late = new_incident("born-late", "Other")?;
    born_late.state_mut().phase = IncidentPhase::Hypothesized;
    let new = world.api.create(&born_late).await?;
    assert_eq!(new.state().phase, IncidentPhase::Detected);
    let open = incident_in(&world, "open", "Hypothesized").await?;
    world
        .api
        .patch_status(&open, status(&json!({ "severity": "High" })))
        .await?;
    let closed = incident_in(&world, "closed", "Resolved").await?;
    for (incident, fields, refusal) in [
        (
            &new,
            json!({ "phase": "Hypothesized" }),
            "Detected can only be followed",
        ),
        (
            &open,
            json!({ "severity": "Medium" }),
            "severity never falls",
        ),
        (&open, json!({ "severity": null }), "severity never falls"),
        (&open, json!({ "phase": "Resolved" }), "needs a verdict"),
        (
            &open,
            json!({ "phase": "Resolved", "verdict": {} }),
            "decision",
        ),
        (&open, json!({ "phase": null }), "phase"),
        (&open, Value::Null, "Hypothesized can only be followed"),
        (&closed, json!({ "verdict": null }), "needs a verdict"),
        (&closed, Value::Null, "Resolved can only be followed"),
    ] {
        let error = world
            .api
            .patch_status(incident, status(&fields))
            .await
            .unwrap_err();
        assert!(error.to_string().contains(refusal), "{fields}: {error}");
    }
    let by_main_resource = world.api.patch(&open, status(&Value::Null)).await?.unwrap();
    assert_eq!(by_main_resource.state().phase, IncidentPhase::Hypothesized);
    Ok(())
}

/// Who writes, in which phase, what, and the words of the refusal.
fn writes() -> Vec<(&'static str, &'static str, Value, Option<&'static str>)> {
    let verdict = |decision: &str| json!({ "verdict": { "decision": decision } });
    let phase = |phase: &str| json!({ "phase": phase });
    let wake = json!({ "wakeAt": { "triage": "2030-01-01T00:00:00Z" } });
    let resolved = json!({ "phase": "Resolved", "verdict": { "decision": "Confirmed" } });
    vec![
        (RESPONDER, "Hypothesized", verdict("Confirmed"), None),
        (RESPONDER, "Detected", verdict("Rejected"), None),
        (
            RESPONDER,
            "Hypothesized",
            verdict("Fixed"),
            Some("Confirmed or Rejected"),
        ),
        (
            RESPONDER,
            "Resolved",
            verdict("Rejected"),
            Some("still open"),
        ),
        (RESPONDER, "Hypothesized", resolved, Some("status.phase")),
        (
            RESPONDER,
            "Detected",
            json!({ "severity": "Critical" }),
            Some("status.severity"),
        ),
        (RESPONDER, "Detected", wake.clone(), Some("status.wakeAt")),
        (
            "stanch:detect",
            "Detected",
            json!({ "severity": "High", "count": 2 }),
            None,
        ),
        (
            "stanch:detect",
            "Detected",
            phase("Suppressed"),
            Some("status.phase"),
        ),
        ("stanch:triage", "Detected", phase("Investigating"), None),
        ("stanch:triage", "Hypothesized", verdict("Fixed"), None),
        (
            "stanch:triage",
            "Hypothesized",
            verdict("Confirmed"),
            Some("Fixed or Quiet"),
        ),
        (
            "stanch:triage",
            "Investigating",
            phase("Hypothesized"),
            Some("only investigate"),
        ),
        (
            "stanch:investigate",
            "Investigating",
            phase("Hypothesized"),
            None,
        ),
        (
            "stanch:investigate",
            "Suppressed",
            phase("Investigating"),
            Some("only triage"),
        ),
        (
            "stanch:investigate",
            "Hypothesized",
            verdict("Quiet"),
            Some("status.verdict"),
        ),
        (
            "stanch:notify",
            "Detected",
            json!({ "count": 9 }),
            Some("status.count"),
        ),
        ("stanch:verify", "Detected", wake, None),
        (
            EMBEDDED_HOST,
            "Detected",
            json!({ "phase": "Investigating", "count": 2 }),
            None,
        ),
        (
            EMBEDDED_HOST,
            "Hypothesized",
            verdict("Rejected"),
            Some("Fixed or Quiet"),
        ),
    ]
}

#[tokio::test]
async fn each_identity_writes_only_its_own_status_fields() -> Result<()> {
    let world = World::empty().await?;
    widen_roles(&world).await?;
    install_guards(&world).await?;
    for (row, (who, from, fields, refusal)) in writes().into_iter().enumerate() {
        let incident = incident_in(&world, &format!("row-{row}"), from).await?;
        let written = acting_as(&world, who)
            .await?
            .patch_status(&incident, status(&fields))
            .await;
        match (written, refusal) {
            (Ok(_), None) => {}
            (Err(ClusterError::Forbidden(why)), Some(refusal)) if why.contains(refusal) => {
                world.api.patch_status(&incident, status(&fields)).await?;
            }
            (written, _) => panic!("{who} writing {fields}: {written:?}"),
        }
    }

    labels_and_other_kinds_are_guarded_too(&world).await
}

async fn labels_and_other_kinds_are_guarded_too(world: &World) -> Result<()> {
    let responder = acting_as(world, RESPONDER).await?;
    let incident = incident_in(world, "labelled", "Detected").await?;
    let label = |key: &str, value: Value| json!({ "metadata": { "labels": { key: value } } });
    responder
        .patch(&incident, label("team", json!("shop")))
        .await?;
    for patch in [
        label(names::WATCH_LABEL, json!("other")),
        label(names::WORKLOAD_LABEL, Value::Null),
    ] {
        let error = responder
            .patch(&incident, patch)
            .await
            .expect_err("it is refused");
        assert!(error.to_string().contains("only Stanch sets"), "{error}");
    }

    world.cluster.apply(stanch_e2e::fixtures::WATCH).await?;
    let watch = world.all::<stanch_api::SREWatch>().await?.remove(0);
    let counted = status(&json!({ "watchedPods": 3 }));
    let triage = acting_as(world, "stanch:triage").await?;
    let error = triage
        .patch_status(&watch, counted.clone())
        .await
        .expect_err("it is refused");
    assert!(error.to_string().contains("status.watchedPods"), "{error}");
    acting_as(world, "stanch:config")
        .await?
        .patch_status(&watch, counted)
        .await?;
    Ok(())
}

#[test]
fn the_admission_policy_gives_every_status_field_a_writer() -> Result<()> {
    let (policy, _binding) = ADMISSION_POLICY.split_once("\n---\n").unwrap();
    let policy: Value = serde_saphyr::from_str(policy)?;
    let table = policy["spec"]["variables"][0]["expression"]
        .as_str()
        .unwrap();
    let writers: Value = serde_json::from_str(table)?;
    for crd in stanch_api::crds::all() {
        let kind = crd["spec"]["names"]["kind"].as_str().unwrap();
        let schema = &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
        let fields = schema["properties"]["status"]["properties"].as_object();
        for field in fields.into_iter().flat_map(|fields| fields.keys()) {
            assert!(
                field == "wakeAt" || writers[kind].to_string().contains(&format!("\"{field}\"")),
                "admission-policy.yaml names no writer of {kind}'s status.{field}"
            );
        }
    }
    Ok(())
}
