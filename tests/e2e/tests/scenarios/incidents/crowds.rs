//! What a new incident costs while many others are open.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use anyhow::{Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use kube::client::Body;
use serde_json::{Value, json};
use stanch_api::{Incident, IncidentPhase as Phase, Managed, SREWatch, names};
use stanch_e2e::{
    World,
    fixtures::{SHOP, WATCH},
};
use stanch_runtime::{Cluster, queue::MemoryQueues};
use stanch_sandbox::eventually;
use tokio::task::JoinSet;

use super::support::new_incident;

/// A client that counts the incidents in the lists that the API server returns to it.
fn counting(world: &World, listed: &Arc<AtomicUsize>) -> Cluster {
    let (client, listed) = (world.cluster.client(), Arc::clone(listed));
    let service = tower::service_fn(move |request: http::Request<Body>| {
        let (client, listed) = (client.clone(), Arc::clone(&listed));
        async move {
            let is_of_incidents = request.uri().path().ends_with("/incidents");
            let (head, body) = client.send(request).await?.into_parts();
            let body = body.collect_bytes().await?;
            let reply: Value = serde_json::from_slice(&body).unwrap_or_default();
            if let Some(items) = reply["items"].as_array().filter(|_| is_of_incidents) {
                listed.fetch_add(items.len(), Ordering::Relaxed);
            }
            Ok::<_, kube::Error>(http::Response::from_parts(head, Body::from(body)))
        }
    });
    Cluster::with_client(kube::Client::new(service, "default"), world.cluster.url())
}

/// Minor incidents of workloads with this name, each in a namespace of its own. They lack a status,
/// and so wake nobody.
async fn open_minor(world: &World, name: &str, numbers: std::ops::Range<usize>) -> Result<()> {
    let create = async |number| {
        let mut incident = new_incident(name, "Other")?;
        incident.spec.subject.namespace = Some(format!("team-{number}"));
        let meta = &mut incident.metadata;
        meta.name = Some(format!("minor-{number}"));
        meta.annotations =
            Some([(names::FIRST_DETECTOR_ANNOTATION.into(), "events".into())].into());
        meta.labels.get_or_insert_default().extend([
            (names::SEVERITY_LABEL.into(), "Low".into()),
            (names::WATCH_LABEL.into(), names::DEFAULT.into()),
        ]);
        anyhow::Ok(world.api.create(&incident).await.map(drop)?)
    };
    let creations = stream::iter(numbers).map(create);
    creations.buffer_unordered(16).try_collect().await
}

async fn counted_as_open(world: &World, expected: usize) -> Result<()> {
    eventually("the SREWatch has counted", || async {
        let open = world.all::<SREWatch>().await?[0].state().open_incidents;
        if open != Some(expected as u64) {
            world.clock.advance(jiff::SignedDuration::from_secs(2));
        }
        ensure!(open == Some(expected as u64), "{open:?}, not {expected}");
        Ok(())
    })
    .await
}

async fn incident_of(world: &World, subject: &str, holds: fn(&Incident) -> bool) -> Result<()> {
    let selector = format!("{}={subject}", names::WORKLOAD_LABEL);
    eventually(&format!("{subject} has its incident"), || async {
        let incidents: Vec<Incident> = world.api.list(None, &selector).await?;
        ensure!(incidents.iter().any(holds));
        Ok(())
    })
    .await
}

#[tokio::test]
async fn a_new_incident_reads_no_more_among_600_than_among_150_and_a_minor_one_is_folded()
-> Result<()> {
    let (world, listed) = (World::empty().await?, Arc::default());
    world.cluster.apply(WATCH).await?;
    let handlers = stanch::embedded::handlers(&counting(&world, &listed), &world.clock);
    let mut forwarder = JoinSet::new();
    forwarder.spawn(Box::pin(stanch_forwarder::run(
        world.api.clone(),
        Arc::new(MemoryQueues::new(handlers)),
        world.clock.clone(),
        stanch::embedded::Options::default().forwarder,
    )));

    for (round, (name, crowd)) in [("db", 0..150), ("web", 150..600)].into_iter().enumerate() {
        let open = crowd.end + 2 * round;
        open_minor(&world, name, crowd).await?;
        counted_as_open(&world, open).await?;
        listed.store(0, Ordering::Relaxed);

        let behaviour = json!({ "needsMemory": "300Mi", "backOff": "24h" }).to_string();
        let pod = json!({
            "apiVersion": "v1", "kind": "Pod",
            "metadata": { "name": name, "namespace": SHOP, "annotations": { stanch_sandbox::node::ANNOTATION: behaviour } },
            "spec": { "containers": [{ "name": "app", "image": "registry.example.com/app:1", "resources": { "limits": { "memory": "256Mi" } } }] },
        });
        world.cluster.apply(&pod.to_string()).await?;
        incident_of(&world, name, |one| one.state().phase == Phase::Hypothesized).await?;
        counted_as_open(&world, open + 1).await?;
        let for_kill = listed.swap(0, Ordering::Relaxed);

        let service = json!({ "apiVersion": "v1", "kind": "Service", "namespace": SHOP, "name": format!("odd-{name}") });
        let warning = json!({
            "apiVersion": "v1", "kind": "Event", "metadata": { "name": name, "namespace": SHOP },
            "type": "Warning", "involvedObject": service, "reason": "Odd", "message": "it is odd",
        });
        world.cluster.apply(&warning.to_string()).await?;
        let has_folded: [fn(&Incident) -> bool; 2] = [
            |storm| storm.spec.reason == "WarningStorm" && storm.state().count == Some(1),
            |storm| storm.spec.reason == "WarningStorm" && storm.state().count == Some(2),
        ];
        incident_of(&world, names::SYSTEM_NAMESPACE, has_folded[round]).await?;
        let for_warning = listed.swap(0, Ordering::Relaxed);

        eprintln!("among {open}: {for_kill} listed for a kill, {for_warning} for a Warning");
        // Each repeat of a standing symptom lists the one incident of its workload.
        assert!(for_kill <= 20, "{for_kill} among {open}");
        assert!(for_warning <= 140, "{for_warning} among {open}");
    }
    Ok(())
}
