//! Counts stay exact while the queue, the forwarder and the API server fail.

use std::sync::atomic::Ordering;

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::core::v1::Pod;
use serde_json::json;
use stanch_api::SignalClass::Other;

use crate::rig::{DOWN, LOSSY, Rig, UP};

#[tokio::test]
async fn redelivery_a_restart_and_an_expired_watch_count_nothing_twice() -> Result<()> {
    let mut rig = Rig::start().await?;
    rig.warn("shop", "web", "it is odd", 2).await?;
    rig.incidents_are(&[("web", Other, 2)]).await?;
    rig.warn("shop", "web", "it is odd", 5).await?;
    let before = rig.incidents_are(&[("web", Other, 5)]).await?;

    let sent = rig.queues.accepted.lock().unwrap().clone();
    for (_, message) in sent.into_iter().rev() {
        stanch_detect::handle(rig.context.clone(), message).await?;
    }
    assert_eq!(
        json!(rig.incidents_are(&[("web", Other, 5)]).await?),
        json!(before)
    );

    rig.restart_forwarder().await?;
    rig.metric("listed{kind=\"Event\"}", |listed| listed == 1)
        .await?;
    // The watch of Events falls behind these writes, whose history is then dropped.
    for name in ["a", "b"] {
        rig.put("v1", "ConfigMap", "shop", name, json!({})).await?;
    }
    rig.cluster.compact_etcd().await?;
    rig.cluster.restart_api_server().await?;
    rig.warn("shop", "web", "it is odd", 6).await?;
    rig.warn("shop", "zoo", "it is odd", 1).await?;
    rig.advance(20);
    rig.incidents_are(&[("web", Other, 6), ("zoo", Other, 1)])
        .await?;
    rig.metric("watch_errors_total{kind=\"Event\"}", |errors| errors > 0)
        .await
}

#[tokio::test]
async fn signals_outwait_a_queue_that_is_down_and_failed_entries_are_sent_again() -> Result<()> {
    let rig = Rig::start().await?;
    rig.queues.mode.store(DOWN, Ordering::Relaxed);
    for (service, count) in [("a", 1), ("b", 1), ("c", 1), ("a", 7)] {
        rig.warn("shop", service, "it is odd", count).await?;
    }
    rig.metric("signals_total{origin=\"event\"}", |events| events >= 4)
        .await?;
    rig.advance(7200);
    rig.metric("lag_seconds", |lag| lag >= 7200).await?;

    rig.queues.mode.store(LOSSY, Ordering::Relaxed);
    rig.advance(10);
    rig.incidents_are(&[("a", Other, 7), ("b", Other, 1), ("c", Other, 1)])
        .await?;
    rig.metric("lag_seconds", |lag| lag == 0).await
}

#[tokio::test]
async fn a_list_of_many_pages_is_read_to_its_end_while_the_queue_takes_nothing() -> Result<()> {
    const PODS: u64 = 400;
    let mut rig = Rig::start().await?;
    rig.queues.mode.store(DOWN, Ordering::Relaxed);
    let cluster = &rig.context.cluster;
    let creations = stream::iter(0..PODS).map(|number| async move {
        let spec = json!({ "nodeName": "n1", "containers": [{ "name": "app", "image": "app" }] });
        let pod: Pod = serde_json::from_value(json!({ "metadata": { "namespace": "shop", "name": format!("p{number}") }, "spec": spec }))?;
        cluster.create(&pod).await.map(drop)
    });
    creations.buffer_unordered(8).try_collect::<()>().await?;
    rig.warn("shop", "web", "it is odd", 1).await?;

    rig.restart_forwarder().await?;
    rig.metric("listed{kind=\"Event\"}", |listed| listed == 1)
        .await?;
    rig.metric("objects_total{kind=\"Pod\"}", |pods| pods >= PODS)
        .await?;
    rig.queues.mode.store(UP, Ordering::Relaxed);
    rig.incidents_are(&[("web", Other, 1)]).await.map(drop)
}
