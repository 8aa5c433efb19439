//! A pod's status and conditions.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::Pod;
use crate::node::container::{Container, Role};
use crate::stamp;

impl Pod {
    fn condition(
        &mut self,
        kind: &'static str,
        holds: bool,
        why_not: &(&str, String),
        now: Timestamp,
    ) -> Value {
        let entry = self.conditions.entry(kind).or_insert((holds, now));
        if entry.0 != holds {
            *entry = (holds, now);
        }
        let why_not = (!holds).then_some(why_not);
        json!({
            "type": kind,
            "status": if holds { "True" } else { "False" },
            "lastTransitionTime": stamp(entry.1),
            "reason": why_not.map(|why| why.0),
            "message": why_not.map(|why| &why.1),
        })
    }

    pub(super) fn status(&mut self, now: Timestamp) -> Value {
        let names = |containers: &mut dyn Iterator<Item = &Container>| {
            containers
                .map(|container| container.spec.name.as_str())
                .collect::<Vec<_>>()
                .join(" ")
        };
        let pending = if self.is_initialised() {
            String::new()
        } else {
            names(&mut self.with_role(false).skip(self.initialised))
        };
        let unready = names(
            &mut self
                .containers
                .iter()
                .filter(|it| it.role != Role::Init && !it.ready),
        );
        let uninitialised = (
            "ContainersNotInitialized",
            format!("containers with incomplete status: [{pending}]"),
        );
        let not_ready = match self.phase() {
            "Succeeded" => ("PodCompleted", String::new()),
            "Failed" => ("PodFailed", String::new()),
            _ => (
                "ContainersNotReady",
                format!("containers with unready status: [{unready}]"),
            ),
        };
        let no_reason = ("", String::new());
        let mut conditions = vec![
            self.condition(
                "PodReadyToStartContainers",
                self.has_sandbox() && !self.has_ended(),
                &no_reason,
                now,
            ),
            self.condition("Initialized", pending.is_empty(), &uninitialised, now),
            self.condition("Ready", unready.is_empty(), &not_ready, now),
            self.condition("ContainersReady", unready.is_empty(), &not_ready, now),
            self.condition("PodScheduled", true, &no_reason, now),
        ];
        // A pod that has passed a limit of its own is not counted as disrupted.
        if let Some(message) = self
            .eviction
            .clone()
            .filter(|it| it.starts_with("The node "))
        {
            let mut disrupted = self.condition("DisruptionTarget", true, &no_reason, now);
            (disrupted["reason"], disrupted["message"]) =
                ("TerminationByKubelet".into(), message.into());
            conditions.push(disrupted);
        }
        let statuses = |main| {
            self.with_role(main)
                .map(Container::status)
                .collect::<Vec<_>>()
        };
        json!({
            "phase": self.phase(),
            "reason": self.eviction.as_ref().map(|_| "Evicted"),
            "message": self.eviction,
            "startTime": stamp(self.since),
            "hostIP": "127.0.0.1",
            "podIP": self.sandbox.fits().then_some(&self.ip),
            "conditions": conditions,
            "initContainerStatuses": statuses(false),
            "containerStatuses": statuses(true),
        })
    }
}
