//! Pages and threads from beginning to end, and what it costs to send one.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use anyhow::{Context as _, Result, ensure};
use futures::future::{join_all, try_join_all};
use jiff::SignedDuration;
use kube::{ResourceExt, client::Body};
use serde_json::{Value, json};
use stanch_api::{
    Function, Incident, IncidentPhase as Phase, Look, Managed, Message, NotificationChannel, names,
};
use stanch_e2e::{World, fixtures::SHOP};
use stanch_runtime::{Cluster, Handler};
use stanch_sandbox::receiver::Receiver;

use super::support::{
    Guarded, add_channel, all_sent, in_time, new_incident, open_incident, posts, responder_runs,
};

async fn pages_are(world: &World, pager: &Receiver, expected: (usize, usize)) -> Result<()> {
    in_time(world, "so many pages were sent, and are open", || async {
        ensure!(pager.pages() == expected, "{:?}", pager.pages());
        Ok(())
    })
    .await
}

#[tokio::test]
async fn a_team_is_paged_until_a_person_ends_it_or_deletes_the_incident() -> Result<()> {
    let world = World::empty().await?;
    let _stanch = Guarded::start(&world).await?;
    let runbook = "https://wiki.example.com/shop";
    let metadata = json!({ "name": SHOP, "labels": { "team": "shop" }, "annotations": { names::RUNBOOK_ANNOTATION: runbook } });
    let namespace = json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": metadata });
    world.cluster.apply(&namespace.to_string()).await?;
    let slack = add_channel(&world, "slack", "SlackBot").await?;
    let pager = add_channel(&world, "shop", "PagerDuty").await?;
    let elsewhere = add_channel(&world, "bank", "PagerDuty").await?;
    for team in ["shop", "bank"] {
        let spec = json!({ "namespaceSelector": { "matchLabels": { "team": team } } });
        world.configure("NotificationChannel", team, spec).await?;
    }

    open_incident(&world, "api", "Other", "Critical").await?;
    let page = posts(&world, &pager, 1).await?.remove(0).json;
    assert_eq!(page["links"][0]["href"], runbook);
    let status = responder_runs(&world, "status -o json", 0).await?;
    let cluster = serde_json::from_str::<Value>(&status)?["cluster"].take();
    assert!(
        cluster.is_string() && page["payload"]["group"] == cluster,
        "{page}"
    );
    all_sent(&world).await?;

    responder_runs(&world, "verdict api confirmed", 0).await?;
    world.incident("api", Phase::Resolved).await?;
    assert_eq!(
        posts(&world, &pager, 2).await?[1].path,
        "/v2/change/enqueue"
    );
    assert_eq!(pager.pages(), (1, 1));
    all_sent(&world).await?;
    let messages = slack.slack_messages();
    let [first, reply] = &messages[..] else {
        anyhow::bail!("{messages:?}");
    };
    assert!(
        first["text"].to_string().contains("still failing"),
        "{first}"
    );
    assert_eq!(reply["thread_ts"], first["ts"]);
    responder_runs(&world, "end-page api", 0).await?;
    pages_are(&world, &pager, (1, 0)).await?;

    let doomed = open_incident(&world, "cart", "Other", "Critical").await?;
    pages_are(&world, &pager, (2, 1)).await?;
    all_sent(&world).await?;
    let is_held = |it: &Incident| it.uid() == doomed.uid() && !it.finalizers().is_empty();
    world.wait_for("it has its finalizer", is_held).await?;
    world.api.delete(&doomed).await?;
    in_time(&world, "the deleted incident is gone", || async {
        ensure!(world.all::<Incident>().await?.len() == 1);
        Ok(())
    })
    .await?;
    assert_eq!(pager.pages(), (2, 0));
    assert!(
        slack.slack_messages()[2]["text"]
            .to_string()
            .contains("[Deleted]")
    );
    assert_eq!(elsewhere.attempts(), 0);
    Ok(())
}

fn handler(function: Function, cluster: &Cluster, world: &World) -> Result<Handler> {
    let mut handlers = stanch::embedded::handlers(cluster, &world.clock).into_iter();
    let found = handlers.find(|handler| handler.function() == function);
    found.context("no such function")
}

/// A client that counts the incidents which the API server returns to it.
fn counting(world: &World, count: &Arc<AtomicUsize>) -> Cluster {
    let (client, count) = (world.cluster.client(), Arc::clone(count));
    let service = tower::service_fn(move |request: http::Request<Body>| {
        let (client, count) = (client.clone(), Arc::clone(&count));
        async move {
            let (head, body) = client.send(request).await?.into_parts();
            let body = body.collect_bytes().await?;
            let found = String::from_utf8_lossy(&body)
                .matches(r#""kind":"Incident""#)
                .count();
            count.fetch_add(found, Ordering::Relaxed);
            Ok::<_, kube::Error>(http::Response::from_parts(head, Body::from(body)))
        }
    });
    Cluster::with_client(kube::Client::new(service, "default"), world.cluster.url())
}

/// An open incident that a broken channel has long been owed.
async fn add_bystander(world: &World, number: usize) -> Result<()> {
    let incident = new_incident(&format!("other-{number}"), "Other")?;
    let incident = world.api.create(&incident).await?;
    let now = world.clock.now();
    let owed = json!({ "channel": "broken", "owedSince": now, "dueAt": now });
    let status =
        json!({ "status": { "severity": "Low", "unsent": true, "notifications": [owed] } });
    world.api.patch_status(&incident, status).await?;
    Ok(())
}

#[tokio::test]
async fn a_page_reads_the_same_however_many_incidents_exist_and_two_senders_send_it_once()
-> Result<()> {
    let world = World::empty().await?;
    let pager = add_channel(&world, "pager", "PagerDuty").await?;
    let count = Arc::<AtomicUsize>::default();
    let triage = handler(Function::Triage, &world.api, &world)?;
    let notify = handler(Function::Notify, &counting(&world, &count), &world)?;
    let channel = Message::Look(Look::at(&world.all::<NotificationChannel>().await?[0]));
    ensure!(notify.call(channel.clone()).await);

    // Tells of the incident as it stands, and gives how many incidents `notify` was sent for that.
    let announce = async |incident: &Incident, senders: usize| {
        let look = Message::Look(Look::at(incident));
        ensure!(triage.call(look.clone()).await);
        world.clock.advance(SignedDuration::from_secs(10));
        count.store(0, Ordering::Relaxed);
        ensure!(notify.call(look).await);
        world.clock.advance(SignedDuration::from_secs(1));
        let rounds = join_all((0..senders).map(|_| notify.call(channel.clone()))).await;
        ensure!(rounds.into_iter().all(|is_done| is_done));
        Ok(count.load(Ordering::Relaxed))
    };
    let mut reads = Vec::new();
    for (name, others) in [("few", 0..2), ("many", 2..100)] {
        try_join_all(others.map(|number| add_bystander(&world, number))).await?;
        // An eviction's page may be shared, so its end has to look for others.
        let incident = open_incident(&world, name, "Eviction", "Critical").await?;
        let to_open = announce(&incident, 1).await?;
        let verdict = json!({ "status": { "verdict": { "decision": "Rejected" } } });
        world.api.patch_status(&incident, verdict).await?;
        reads.push((to_open, announce(&incident, 1).await?));
        world.advance_minutes(6);
    }
    eprintln!("incidents returned to open and to end a page, beside 2 and 100 others: {reads:?}");
    assert_eq!(pager.pages(), (2, 0));
    assert!(reads[0] == reads[1] && reads[0].0 > 0, "{reads:?}");

    announce(
        &open_incident(&world, "raced", "Other", "Critical").await?,
        4,
    )
    .await?;
    assert_eq!(pager.posts().len(), 5);
    let status = world.all::<NotificationChannel>().await?.remove(0);
    assert_eq!(status.state().delivered, Some(5));
    Ok(())
}
