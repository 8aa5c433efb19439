//! Messages, as stand-in receivers get them.

use anyhow::{Result, ensure};
use aws_lc_rs::hmac;
use kube::ResourceExt;
use serde_json::json;
use stanch_api::{Incident, IncidentPhase as Phase, Managed, NotificationChannel, READY, names};
use stanch_e2e::{
    Host, World,
    fixtures::{self, SHOP},
};
use stanch_sandbox::{
    eventually,
    git_host::{self, Provider},
    receiver::{Answer, Receiver},
};

use super::support::{
    Guarded, ROUTING_KEY, SIGNING_KEY, add_channel, add_issue_channel, all_sent, apply_channel,
    in_time, open_incident, posts, responder_runs,
};

async fn channel_says(world: &World, name: &str, reason: &str) -> Result<NotificationChannel> {
    let says = |channel: &NotificationChannel| {
        channel.name_any() == name && channel.state().conditions.reason(READY) == Some(reason)
    };
    in_time(world, &format!("{name} says {reason}"), || async {
        let all = world.all::<NotificationChannel>().await?;
        let found = all.iter().find(|channel| says(channel)).cloned();
        found.ok_or_else(|| {
            anyhow::anyhow!("{:?}", all.iter().map(Managed::state).collect::<Vec<_>>())
        })
    })
    .await
}

async fn reject(world: &World, incident: &Incident) -> Result<()> {
    let verdict = json!({ "status": { "verdict": { "decision": "Rejected" } } });
    world.api.patch_status(incident, verdict).await?;
    Ok(())
}

#[tokio::test]
async fn every_kind_of_channel_hears_once_of_a_fault_and_once_of_its_end() -> Result<()> {
    let world = World::empty().await?;
    let _stanch = Guarded::start(&world).await?;
    let mut receivers = Vec::new();
    for sort in ["Slack", "PagerDuty", "Generic", "Teams", "Discord"] {
        receivers.push(add_channel(&world, &sort.to_lowercase(), sort).await?);
    }
    let repository = git_host::create(Provider::Gitea, &[("README", "issues")]).await?;
    let settings = "{apiVersion: stanch.dev/v1alpha1, kind: RemediationSettings, metadata: {name: default}, spec: {paused: true, clusterName: prod-eu}}";
    world.cluster.apply(settings).await?;
    add_issue_channel(&world, repository.endpoint()).await?;
    channel_says(&world, "issues", "Valid").await?;

    let incident = open_incident(&world, "api", "Other", "High").await?;
    for receiver in &receivers {
        let text = &posts(&world, receiver, 1).await?[0].text;
        assert!(
            text.contains("Trouble on Deployment shop/api in prod-eu")
                && text.contains("stanch verdict"),
            "{text}"
        );
    }
    let signed = &receivers[2].posts()[0];
    let key = hmac::Key::new(hmac::HMAC_SHA256, SIGNING_KEY.as_bytes());
    let signature = format!(
        "sha256={}",
        hex::encode(hmac::sign(&key, signed.text.as_bytes()))
    );
    assert_eq!(signed.headers["x-stanch-signature-256"], signature);

    channel_says(&world, "issues", "Paused").await?;
    assert_eq!(repository.traffic().writes(), 0);
    world
        .configure("RemediationSettings", "default", json!({ "paused": false }))
        .await?;
    world.advance_minutes(5);
    all_sent(&world).await?;

    reject(&world, &incident).await?;
    world.incident("api", Phase::Resolved).await?;
    all_sent(&world).await?;
    assert!(receivers.iter().all(|receiver| receiver.posts().len() == 2));
    channel_says(&world, "teams", "Accepted").await?;
    let pages = receivers[1].posts();
    let (trigger, resolve) = (&pages[0].json, &pages[1].json);
    assert_eq!(trigger["event_action"], "trigger");
    assert_eq!(trigger["payload"]["severity"], "error");
    let expected = json!({ "event_action": "resolve", "dedup_key": trigger["dedup_key"], "routing_key": ROUTING_KEY });
    assert_eq!(*resolve, expected);
    let issues = repository.issues().await?;
    assert!(matches!(&issues[..], [issue] if !issue.open), "{issues:?}");
    assert_eq!(repository.comments(issues[0].number).await?.len(), 1);
    Ok(())
}

#[tokio::test]
async fn a_broken_channel_is_retried_delays_no_other_and_never_prints_its_address() -> Result<()> {
    let world = World::empty().await?;
    let _stanch = Guarded::start(&world).await?;
    let good = add_channel(&world, "good", "Slack").await?;
    let (hanging, revoked) = (
        add_channel(&world, "hanging", "Slack").await?,
        add_channel(&world, "revoked", "Slack").await?,
    );
    hanging.answer(Answer::Hang);
    revoked.answer(Answer::Refuse(404));
    let gone = add_channel(&world, "gone", "Slack").await?;
    // Its own server, under a certificate that the channel no longer trusts.
    world
        .configure("NotificationChannel", "gone", json!({ "caBundle": null }))
        .await?;
    let pager = json!({ "type": "PagerDuty", "pagerDuty": { "routingKeySecretRef": { "name": "pager" }, "url": gone.url } });
    apply_channel(&world, "pager", pager, json!({ "token": "unguessable" })).await?;

    open_incident(&world, "api", "Other", "High").await?;
    posts(&world, &good, 1).await?;
    for (name, reason) in [
        ("revoked", "Rejected"),
        ("gone", "Unreachable"),
        ("pager", "InvalidRoutingKey"),
    ] {
        let channel = channel_says(&world, name, reason).await?;
        assert!(
            !format!("{:?}", channel.state()).contains("unguessable"),
            "{channel:?}"
        );
    }
    let shown = responder_runs(&world, "status", 0).await?;
    assert!(
        shown.contains("Channel revoked is not delivering") && !shown.contains(Receiver::PATH),
        "{shown}"
    );

    revoked.answer(Answer::Accept);
    world.advance_minutes(5);
    channel_says(&world, "revoked", "Delivered").await?;
    assert_eq!((revoked.posts().len(), good.posts().len()), (1, 1));
    assert!(hanging.attempts() > 0 && gone.attempts() == 0);
    Ok(())
}

#[tokio::test]
async fn eighty_workloads_that_already_fail_at_install_make_one_digest_per_channel() -> Result<()> {
    const WORKLOADS: usize = 80;
    let mut world = World::empty().await?;
    let pods = (0..WORKLOADS).map(|number| {
        let from = json!([{ "configMapRef": { "name": "missing" } }]);
        json!({
            "apiVersion": "v1", "kind": "Pod", "metadata": { "name": format!("app{number}"), "namespace": SHOP },
            "spec": { "containers": [{ "name": "app", "image": "registry.example.com/app:1", "envFrom": from }] },
        })
        .to_string()
    });
    world
        .cluster
        .apply(&pods.collect::<Vec<_>>().join("\n---\n"))
        .await?;
    world.cluster.apply(fixtures::WATCH).await?;
    let early = add_channel(&world, "early", "Slack").await?;
    world.start_stanch(Host::InProcess).await?;
    let incidents = eventually("all are diagnosed", || async {
        let mut incidents = world.all::<Incident>().await?;
        incidents.retain(|i| {
            i.labels()
                .get(names::PHASE_LABEL)
                .is_some_and(|phase| phase == "Hypothesized")
        });
        ensure!(incidents.len() == WORKLOADS, "{} are", incidents.len());
        Ok(incidents)
    })
    .await?;

    // On a slow machine the storm can outlast the wait for it, and then one more digest follows.
    world.advance_minutes(5);
    all_sent(&world).await?;
    let titles: Vec<_> = early
        .posts()
        .iter()
        .map(|post| post.json["text"].to_string())
        .collect();
    eprintln!("a channel that saw them arrive got {titles:?}");
    assert!((1..=7).contains(&titles.len()), "{titles:?}");

    let chat = add_channel(&world, "chat", "Slack").await?;
    let pager = add_channel(&world, "pager", "PagerDuty").await?;
    world
        .configure(
            "NotificationChannel",
            "pager",
            json!({ "minSeverity": "Medium" }),
        )
        .await?;
    for name in ["chat", "pager"] {
        world
            .wait_for("it has caught up", |c: &NotificationChannel| {
                c.name_any() == name && c.state().observed_generation == c.metadata.generation
            })
            .await?;
    }
    all_sent(&world).await?;
    for receiver in [&chat, &pager] {
        let text = &posts(&world, receiver, 1).await?[0].text;
        assert!(
            text.contains("80 incidents") && text.contains("and 70 more"),
            "{text}"
        );
    }

    // The page ends with the last of its incidents, and not before.
    world
        .cluster
        .kubectl(&["delete", "notificationchannel", "chat", "early"])
        .await?;
    let (most, last) = incidents.split_at(WORKLOADS - 1);
    for (batch, still_open, count) in [(most, 1, 1), (last, 0, 2)] {
        for incident in batch {
            reject(&world, incident).await?;
        }
        eventually("they are resolved", || async {
            let all = world.all::<Incident>().await?;
            ensure!(all.iter().filter(|i| !i.state().phase.is_closed()).count() == still_open);
            Ok(())
        })
        .await?;
        all_sent(&world).await?;
        posts(&world, &pager, count).await?;
    }
    let events = pager.posts();
    assert_eq!(events[1].json["event_action"], "resolve");
    assert_eq!(events[1].json["dedup_key"], events[0].json["dedup_key"]);
    Ok(())
}
