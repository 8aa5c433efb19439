//! A running container: its memory, its own exit and its probes.

use jiff::{SignedDuration, Timestamp};

use super::{Container, Restart, Role, State};
use crate::node::behaviour::{Answer, KILLED};
use crate::node::events::Notice;
use crate::node::memory;
use crate::node::probe::Kind;

impl Container {
    pub(super) fn run(&mut self, now: Timestamp, overfills_pod: bool) {
        let State::Running { since, killed_at } = self.state else {
            return;
        };
        let behaviour = &self.behaviour;
        let is_due = now >= since + behaviour.runs_for.unwrap_or_default();
        let finishes = (self.restart != Restart::Always).then_some(0);
        let limit = memory::limit(self.spec.resources.as_ref());
        let outgrows = overfills_pod || limit.is_some_and(|limit| behaviour.memory() > limit);
        let reason = behaviour.reason.clone();
        if let Some((code, reason)) = self.kill.take() {
            self.end(self.exit(code, Some(reason), now), now);
        } else if is_due && outgrows {
            let code = behaviour.exit_code_on_oom.unwrap_or(KILLED);
            let reason = reason.unwrap_or_else(|| "OOMKilled".into());
            self.end(self.exit(code, Some(reason), now), now);
        } else if is_due && let Some(code) = behaviour.exit_code.or(finishes) {
            self.end(self.exit(code, reason, now), now);
        } else if killed_at.is_some_and(|at| now >= at) {
            self.end_by_probe(KILLED, now);
        } else if killed_at.is_none() {
            self.probe(since, now);
        }
    }

    fn probe(&mut self, since: Timestamp, now: Timestamp) {
        let listening_at = since + self.behaviour.starts_in.unwrap_or_default();
        let (mut started, mut ready, mut killer) = (true, self.role != Role::Init, None);
        let mut held_until = since;
        for probe in &mut self.probes {
            let fault = probe.fault(&self.behaviour);
            let passes = fault.is_none() && now >= listening_at;
            if held_until > since {
                probe.skip_to(held_until);
            }
            let failed = probe.fail_until(if fault.is_some() {
                now
            } else {
                now.min(listening_at)
            });
            if failed > 0 {
                let answer = fault
                    .filter(|_| now >= listening_at)
                    .unwrap_or(Answer::Refused);
                let notice = Notice::warning("Unhealthy", probe.message(&answer, &self.pod.ip));
                self.notices.push(Notice {
                    count: failed,
                    ..notice
                });
            }
            match probe.kind {
                Kind::Readiness => ready = passes || self.ready && !probe.has_given_up(),
                _ if probe.has_given_up() => killer = Some((probe.kind, probe.grace())),
                Kind::Startup if passes => held_until = listening_at,
                Kind::Startup => (started, ready) = (false, false),
                Kind::Liveness => {}
            }
            if killer.is_some() || !started {
                break;
            }
            if passes {
                probe.skip_to(now);
            }
        }
        if started {
            self.probes.retain(|probe| probe.kind != Kind::Startup);
        }
        if let Some((kind, grace)) = killer {
            self.send_sigterm(kind, grace.unwrap_or(self.pod.grace), now);
        } else {
            self.changed |= (started, ready) != (self.started, self.ready);
            (self.started, self.ready) = (started, ready);
        }
    }

    fn send_sigterm(&mut self, probe: Kind, grace: SignedDuration, now: Timestamp) {
        let probe = format!("{probe:?}").to_lowercase();
        let message = format!(
            "Container {} failed {probe} probe, will be restarted",
            self.spec.name
        );
        self.notices.push(Notice::normal("Killing", message));
        match &mut self.state {
            State::Running { killed_at, .. } if self.behaviour.ignores_sigterm() => {
                *killed_at = Some(now + grace);
            }
            _ => self.end_by_probe(self.behaviour.exit_code_on_stop, now),
        }
    }
}
