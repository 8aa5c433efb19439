//! Asking the functions to look at their configuration, and reading what they find.

use std::{collections::BTreeMap, time::Duration};

use futures::future::try_join_all;
use jiff::{SignedDuration, Timestamp};
use kube::{ResourceExt, api::ListParams};
use serde::Deserialize;
use serde_json::json;
use stanch_api::{
    ConditionStatus, Conditions, DetectionPolicy, Function, Incident, InvestigationPolicy,
    LLMEndpoint, Look, Managed, NotificationChannel, READY, RENDERERS_FOUND, RemediationPolicy,
    RemediationSettings, SREWatch,
};
use stanch_requests::open_requests;
use stanch_runtime::{Cluster, ClusterError};

use super::{Check, Checks, Health};

/// Longer than the slowest function takes.
const OVERDUE_AFTER: SignedDuration = SignedDuration::from_mins(10);
/// Makes a wake due even if this machine's clock is ahead of the forwarder's.
const CLOCK_SKEW: SignedDuration = SignedDuration::from_mins(1);

const NO_ANSWER: &str = "Check that `stanch run` or the forwarder is running. With Lambda, read the forwarder's log, then the function's";

/// What a function said about one object, if it answered.
struct Answer {
    from: Function,
    checks: Option<Vec<Check>>,
}

fn report<K: Managed>(object: &K) -> Vec<Check> {
    let conditions =
        Conditions::deserialize(&json!(object.state())["conditions"]).unwrap_or_default();
    let namespace = object
        .namespace()
        .map(|name| name + "/")
        .unwrap_or_default();
    let own_name = format!("{} {namespace}{}", K::KIND, object.name_any());
    let checks =
        [(READY, own_name.as_str()), (RENDERERS_FOUND, "renderers")].map(|(r#type, name)| {
            let condition = conditions.get(r#type)?;
            let health = match condition.status {
                ConditionStatus::True => Health::Ok,
                ConditionStatus::Unknown => Health::Warning,
                ConditionStatus::False => Health::Fault,
            };
            let mut message = condition.message.to_string();
            if health == Health::Fault && message.contains("secrets \"") {
                message.push_str(" With the chart, list the Secret under `secrets` in its values.");
            }
            Some(health.of(name, message))
        });
    checks.into_iter().flatten().collect()
}

/// A function replaces or clears its own wake once it has looked.
async fn ask<K: Managed>(
    cluster: &Cluster,
    from: Function,
    limit: Duration,
) -> Result<Vec<Answer>, ClusterError> {
    let objects: Vec<K> = cluster.list(None, "").await?;
    let answers = objects.iter().map(async |object| {
        let asked = Timestamp::now() - CLOCK_SKEW;
        let wake = json!({ "status": { "wakeAt": { from.name(): asked } } });
        cluster.patch_status(object, wake).await?;
        let answered = async {
            loop {
                tokio::time::sleep(Duration::from_millis(250)).await;
                match cluster.look::<K>(&Look::at(object)).await? {
                    Some(now) if now.wake_at().get(from) == Some(asked) => {}
                    now => {
                        return Ok::<_, ClusterError>(now.as_ref().map(report).unwrap_or_default());
                    }
                }
            }
        };
        let checks = tokio::time::timeout(limit, answered)
            .await
            .ok()
            .transpose()?;
        Ok(Answer { from, checks })
    });
    try_join_all(answers).await
}

pub(super) async fn check(cluster: &Cluster, limit: Duration) -> Checks {
    let answers: [_; 7] = tokio::try_join!(
        ask::<SREWatch>(cluster, Function::Config, limit),
        ask::<DetectionPolicy>(cluster, Function::Config, limit),
        ask::<InvestigationPolicy>(cluster, Function::Config, limit),
        ask::<RemediationSettings>(cluster, Function::Policy, limit),
        ask::<RemediationPolicy>(cluster, Function::Policy, limit),
        ask::<NotificationChannel>(cluster, Function::Notify, limit),
        ask::<LLMEndpoint>(cluster, Function::Investigate, limit),
    )?
    .into();
    let (mut has_answered, mut reports) = (BTreeMap::new(), Vec::new());
    for answer in answers.into_iter().flatten() {
        *has_answered.entry(answer.from).or_insert(true) &= answer.checks.is_some();
        reports.extend(answer.checks.into_iter().flatten());
    }
    let trips = has_answered.into_iter().map(|(function, has_answered)| {
        if has_answered {
            Health::Ok.of(
                "round trip",
                format!("{function} answered through its queue"),
            )
        } else {
            let message = format!("{function} did not answer in {limit:?}. {NO_ANSWER}");
            Health::Fault.of("round trip", message)
        }
    });
    Ok(trips.chain(reports).collect())
}

/// The other functions own no configuration, so only work that they have left undone shows a fault.
pub(super) async fn overdue(cluster: &Cluster) -> Checks {
    let open = ListParams::default().fields(Incident::OPEN);
    let (incidents, requests) = tokio::try_join!(
        cluster.list_with::<Incident>(None, open),
        open_requests(cluster)
    )?;
    let wakes =
        (incidents.iter().map(Managed::wake_at)).chain(requests.iter().map(Managed::wake_at));
    let late_before = Timestamp::now() - OVERDUE_AFTER;
    let mut late: BTreeMap<Function, usize> = BTreeMap::new();
    for (&function, &at) in wakes.flat_map(|wakes| &wakes.0) {
        if at < late_before {
            *late.entry(function).or_default() += 1;
        }
    }
    if late.is_empty() {
        return Ok(vec![
            Health::Ok.of("timers", "no incident or request is overdue"),
        ]);
    }
    let faults = late.into_iter().map(|(function, count)| {
        let message = format!("{function} is over {OVERDUE_AFTER:#} late for {count} of the incidents and requests. {NO_ANSWER}");
        Health::Fault.of("timers", message)
    });
    Ok(faults.collect())
}
