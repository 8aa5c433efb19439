//! A container's OOM kills as live pod status shows them, and which of them were the node's own.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use stanch_quantity::Bytes;

use crate::{
    evidence::Event,
    workload::{self, Limit, Memory, OomKill, Workload},
};

/// The kubelet reports a kill as the kernel logs it, and a large process takes a moment to go.
const SAME_MOMENT: SignedDuration = SignedDuration::from_secs(10);
/// A kubelet reads the kernel's log as soon as it has started.
const WHILE_STARTING: SignedDuration = SignedDuration::from_secs(3);

pub(super) struct Kill<'a> {
    pub pod: &'a Pod,
    pub what: OomKill,
    pub limit: Option<Limit>,
    at: Timestamp,
    restarts: i32,
}

impl Kill<'_> {
    pub fn node(&self) -> Option<&str> {
        self.pod.spec.as_ref()?.node_name.as_deref()
    }

    pub fn describe(&self) -> String {
        let limit = match self.limit {
            Some(Limit::Container(limit)) => format!("limit {limit}"),
            Some(Limit::Pod(limit)) => format!("the pod's limit {limit}"),
            None => "no limit".to_owned(),
        };
        let how = match self.what {
            OomKill::MainProcess => "OOMKilled, exit code 137".to_owned(),
            OomKill::Child { code } => format!("OOMKilled, exit code {code}"),
            OomKill::Runtime => "OOM-killed while it was being started".to_owned(),
        };
        let (pod, at) = (self.pod.name_any(), self.at.strftime("%F %T UTC"));
        format!(
            "pod {pod}: {how}, at {at}, {limit}, {} restarts",
            self.restarts
        )
    }
}

/// Newest first.
pub(super) fn kills<'a>(workload: &'a Workload, name: &str) -> Vec<Kill<'a>> {
    let mut kills = Vec::new();
    for pod in &workload.pods {
        let Some((spec, status)) = pod.spec.as_ref().zip(workload::status_of(pod, name)) else {
            continue;
        };
        // While a resize waits, the spec is ahead of the limit that is in force.
        let in_force: Option<Bytes> = Memory::of(status.resources.as_ref()).limit;
        let limit = Limit::of(spec, name).map(|limit| match limit {
            Limit::Container(wanted) => Limit::Container(in_force.unwrap_or(wanted)),
            Limit::Pod(_) => limit,
        });
        kills.extend(workload::oom_kills(status).map(|(what, at)| Kill {
            pod,
            what,
            limit,
            at,
            restarts: status.restart_count,
        }));
    }
    kills.sort_by_key(|kill| std::cmp::Reverse(kill.at));
    kills
}

/// Whether each kill has a SystemOOM Event of its own, on its node and at its moment. One such Event
/// is one victim, and names no pod. `events` are the nodes' SystemOOM and Starting Events.
pub(super) fn are_the_nodes(kills: &[Kill], events: &[Event]) -> bool {
    let apart = |a: Timestamp, b: Timestamp| a.duration_since(b).abs();
    // A kubelet that starts reports the kernel's old kills again, with the time of its start.
    let is_replayed = |oom: &Event| {
        let mut starts = events.iter().filter(|event| event.reason == "Starting");
        starts.any(|start| {
            start.name == oom.name && apart(start.last_seen, oom.last_seen) <= WHILE_STARTING
        })
    };
    let mut victims: BTreeMap<(&str, &str), Timestamp> = BTreeMap::new();
    for oom in events
        .iter()
        .filter(|e| e.reason == "SystemOOM" && !is_replayed(e))
    {
        let first = victims
            .entry((&oom.name, &oom.message))
            .or_insert(oom.last_seen);
        *first = oom.last_seen.min(*first);
    }
    kills.iter().all(|kill| {
        let is_this = |(node, _): &(&str, &str), at: &mut Timestamp| {
            Some(*node) == kill.node() && apart(*at, kill.at) <= SAME_MOMENT
        };
        victims.extract_if(.., is_this).next().is_some()
    })
}
