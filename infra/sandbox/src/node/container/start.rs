//! Starting a container, and the ways in which that fails.

use jiff::{SignedDuration, Timestamp};

use super::end::{Exit, Next};
use super::{Container, State};
use crate::node::behaviour::Pull;
use crate::node::events::{Notice, go_duration};
use crate::node::memory;
use crate::node::probe::Probe;

pub const RUNC_KILLED: &str = "container init was OOM-killed (memory limit too low?)";

/// containerd's words for a failure of runc.
pub fn runtime_error(cause: &str) -> String {
    format!(
        "failed to create containerd task: failed to create shim task: OCI runtime create \
         failed: runc create failed: unable to start container process: {cause}: unknown"
    )
}

impl Container {
    pub(super) fn start_when_due(&mut self, now: Timestamp) {
        match self.state.clone() {
            State::Waiting { .. } if now >= self.retry_at => self.try_to_start(now),
            State::Terminated(exit, Next::Restart { at }) if now >= at => {
                self.last = Some(exit);
                self.try_to_start(now);
            }
            State::Terminated(exit, Next::BackOff { shown_at, delay }) if now >= shown_at => {
                let message = format!(
                    "back-off {} restarting failed container={} pod={}",
                    go_duration(delay.as_secs()),
                    self.spec.name,
                    self.pod.name
                );
                self.wait("CrashLoopBackOff", message, exit.finished + delay);
                self.last = Some(exit);
            }
            _ => {}
        }
    }

    fn try_to_start(&mut self, now: Timestamp) {
        if let Some(pull) = self.behaviour.pull {
            self.fail_to_pull(pull, now);
        } else if let Some(fault) = self.config_fault.clone() {
            self.notices
                .push(Notice::warning("Failed", format!("Error: {fault}")));
            self.wait(
                "CreateContainerConfigError",
                fault,
                now + SignedDuration::from_secs(2),
            );
        } else {
            self.runs += 1;
            self.probes = Probe::all(&self.spec, now);
            self.enter(State::Running {
                since: now,
                killed_at: None,
            });
            if let Some(exit) = self.failed_start(now) {
                self.end(exit, now);
            }
        }
    }

    /// How it ends, if its program never gets going.
    fn failed_start(&mut self, now: Timestamp) -> Option<Exit> {
        if let Some(message) = self.start_error() {
            self.notices
                .push(Notice::warning("Failed", format!("Error: {message}")));
            Some(Exit {
                message: Some(message.clone()),
                started: None,
                waits_as: Some(("RunContainerError", message)),
                logs: Vec::new(),
                ..self.exit(128, Some("StartError".into()), now)
            })
        } else if self.behaviour.wrong_architecture {
            let program = self.spec.command.iter().flatten().next();
            let program = program.map_or("/usr/local/bin/app", String::as_str);
            Some(Exit {
                logs: vec![format!("exec {program}: exec format error")],
                ..self.exit(255, None, now)
            })
        } else {
            let message = self.post_start_error()?;
            // The kubelet keeps the hook's output out of Events, since it may hold secrets.
            self.notices.extend([
                Notice::warning("FailedPostStartHook", "PostStartHook failed".into()),
                Notice::normal("Killing", "FailedPostStartHook".into()),
            ]);
            Some(Exit {
                waits_as: Some(("PostStartHookError", message)),
                ..self.exit(self.behaviour.exit_code_on_stop, None, now)
            })
        }
    }

    fn start_error(&self) -> Option<String> {
        let limit = memory::limit(self.spec.resources.as_ref());
        if limit.is_some_and(|limit| limit < memory::NEEDED_BY_RUNC) {
            return Some(runtime_error(RUNC_KILLED));
        }
        let cause = self.behaviour.start_error.as_ref()?;
        Some(runtime_error(&format!(
            "error during container init: {cause}"
        )))
    }

    fn post_start_error(&self) -> Option<String> {
        let output = format!("{}\n", self.behaviour.post_start_error.as_ref()?);
        let hook = self.spec.lifecycle.as_ref()?.post_start.as_ref()?;
        let command = hook.exec.as_ref()?.command.as_ref()?.join(" ");
        Some(format!(
            "Exec lifecycle hook ([{command}]) for Container {:?} in Pod {:?} failed - error: \
             command '{command}' exited with 1: {output}, message: {output:?}",
            self.spec.name, self.pod.name
        ))
    }

    fn fail_to_pull(&mut self, pull: Pull, now: Timestamp) {
        let cause = pull.message(self.image());
        if matches!(
            self.state,
            State::Waiting {
                reason: "ErrImagePull",
                ..
            }
        ) {
            self.setbacks += 1;
            let message = format!("Back-off pulling image {:?}", self.image());
            self.wait(
                "ImagePullBackOff",
                format!("{message}: ErrImagePull: {cause}"),
                now + self.back_off(),
            );
            self.notices.push(Notice::normal("BackOff", message));
            self.notices
                .push(Notice::warning("Failed", "Error: ImagePullBackOff".into()));
        } else {
            let message = format!("Failed to pull image {:?}: {cause}", self.image());
            self.wait("ErrImagePull", cause, now);
            self.notices.push(Notice::warning("Failed", message));
            self.notices
                .push(Notice::warning("Failed", "Error: ErrImagePull".into()));
        }
    }
}
