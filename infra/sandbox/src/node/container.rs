//! The life of one container, as a kubelet reports it. Each step makes at most one change of state.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Container as Spec;
use serde_json::{Value, json};

use super::behaviour::{Answer, Behaviour, Pull};
use super::probe::{Kind, Probe};
use crate::{sha256, stamp};

const FIRST_BACK_OFF: SignedDuration = SignedDuration::from_secs(10);
const LONGEST_BACK_OFF: SignedDuration = SignedDuration::from_mins(5);
/// A container that has run this long starts afresh with its back-off.
const FORGIVEN_AFTER: SignedDuration = SignedDuration::from_mins(10);

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Role {
    Init,
    Sidecar,
    Main,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Restart {
    Always,
    OnFailure,
    Never,
}

#[derive(Debug, Clone)]
pub struct Exit {
    pub code: i32,
    reason: String,
    message: Option<String>,
    id: String,
    started: Timestamp,
    finished: Timestamp,
    pub logs: Vec<String>,
}

#[derive(Debug, Clone)]
pub enum State {
    Waiting {
        reason: &'static str,
        message: Option<String>,
    },
    Running {
        since: Timestamp,
    },
    Terminated(Exit),
}

/// An Event to record, `count` more times.
pub struct Notice {
    pub warning: bool,
    pub reason: &'static str,
    pub message: String,
    pub count: i64,
}

impl Notice {
    pub fn warning(reason: &'static str, message: String) -> Self {
        Self {
            warning: true,
            reason,
            message,
            count: 1,
        }
    }

    fn normal(reason: &'static str, message: String) -> Self {
        Self {
            warning: false,
            ..Self::warning(reason, message)
        }
    }
}

pub struct Container {
    pub spec: Spec,
    pub role: Role,
    pub behaviour: Behaviour,
    pub state: State,
    pub last: Option<Exit>,
    pub runs: u32,
    pub started: bool,
    pub ready: bool,
    /// The exit code and reason with which a test wants it to end.
    pub kill: Option<(i32, String)>,
    /// Why its environment cannot be made.
    pub config_fault: Option<String>,
    pub notices: Vec<Notice>,
    /// Whether its status differs from the last one written.
    pub changed: bool,
    restart: Restart,
    /// `NAME_NAMESPACE(UID)`, as the kubelet names a pod.
    pod: String,
    ip: String,
    probes: Vec<Probe>,
    setbacks: u32,
    retry_at: Timestamp,
}

impl Container {
    pub fn new(
        spec: Spec,
        role: Role,
        restart: Restart,
        pod: String,
        ip: String,
        waiting: &'static str,
    ) -> Self {
        Self {
            spec,
            role,
            behaviour: Behaviour::default(),
            state: State::Waiting {
                reason: waiting,
                message: None,
            },
            last: None,
            runs: 0,
            started: false,
            ready: false,
            kill: None,
            config_fault: None,
            notices: Vec::new(),
            changed: true,
            restart,
            pod,
            ip,
            probes: Vec::new(),
            setbacks: 0,
            retry_at: Timestamp::MIN,
        }
    }

    fn image(&self) -> &str {
        self.spec.image.as_deref().unwrap_or_default()
    }

    fn id(&self) -> String {
        format!(
            "containerd://{}",
            sha256(&format!("{}{}{}", self.pod, self.spec.name, self.runs))
        )
    }

    /// Its exit code, once it will not run again.
    pub fn outcome(&self) -> Option<i32> {
        let State::Terminated(exit) = &self.state else {
            return None;
        };
        let restarts =
            self.restart == Restart::Always || self.restart == Restart::OnFailure && exit.code != 0;
        (!restarts).then_some(exit.code)
    }

    pub fn step(&mut self, now: Timestamp) {
        match &self.state {
            State::Waiting { .. } if now < self.retry_at => {}
            State::Waiting { .. } => self.try_to_start(now),
            State::Running { since } => self.run(*since, now),
            State::Terminated(_) if self.outcome().is_some() => {}
            State::Terminated(exit) => self.restart_after(exit.clone(), now),
        }
    }

    /// Ends it for good, because its pod is ending.
    pub fn stop(&mut self, now: Timestamp, code: i32) {
        self.restart = Restart::Never;
        self.terminate(now, code, None, None);
    }

    fn enter(&mut self, state: State) {
        self.ready =
            self.role == Role::Init && matches!(&state, State::Terminated(exit) if exit.code == 0);
        (self.state, self.started, self.changed) = (state, false, true);
    }

    fn wait(&mut self, reason: &'static str, message: String, until: Timestamp) {
        self.retry_at = until;
        self.enter(State::Waiting {
            reason,
            message: Some(message),
        });
    }

    fn back_off(&self) -> SignedDuration {
        let doubled = FIRST_BACK_OFF * (1 << self.setbacks.saturating_sub(1).min(5));
        self.behaviour
            .back_off
            .unwrap_or(doubled.min(LONGEST_BACK_OFF))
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
            self.enter(State::Running { since: now });
            self.run(now, now);
        }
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

    fn run(&mut self, since: Timestamp, now: Timestamp) {
        let behaviour = &self.behaviour;
        let is_due = now >= since + behaviour.runs_for.unwrap_or_default();
        let finishes = (self.restart != Restart::Always).then_some(0);
        if let Some((code, reason)) = self.kill.take() {
            self.terminate(now, code, Some(reason), None);
        } else if let Some(cause) = &behaviour.start_error {
            let message = format!(
                "failed to create containerd task: failed to create shim task: OCI runtime create \
                 failed: runc create failed: unable to start container process: {cause}"
            );
            self.notices
                .push(Notice::warning("Failed", format!("Error: {message}")));
            self.terminate(now, 128, Some("StartError".into()), Some(message));
        } else if is_due && behaviour.outgrows(&self.spec) {
            let reason = behaviour
                .reason
                .clone()
                .unwrap_or_else(|| "OOMKilled".into());
            self.terminate(now, 137, Some(reason), None);
        } else if is_due && let Some(code) = behaviour.exit_code.or(finishes) {
            self.terminate(now, code, behaviour.reason.clone(), None);
        } else {
            self.probe(since, now);
        }
    }

    fn probe(&mut self, since: Timestamp, now: Timestamp) {
        let listening_at = since + self.behaviour.starts_in.unwrap_or_default();
        let (mut started, mut ready, mut killer) = (true, self.role != Role::Init, None);
        let mut held_until = since;
        for probe in &mut self.probes {
            let fault = probe.fault(&self.behaviour);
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
                let notice = Notice::warning("Unhealthy", probe.message(answer, &self.ip));
                self.notices.push(Notice {
                    count: failed,
                    ..notice
                });
            }
            let passes = fault.is_none() && now >= listening_at;
            match probe.kind {
                Kind::Readiness => ready = passes || self.ready && !probe.has_given_up(),
                _ if probe.has_given_up() => killer = Some(probe.kind),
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
        if let Some(kind) = killer {
            let kind = format!("{kind:?}").to_lowercase();
            let message = format!(
                "Container {} failed {kind} probe, will be restarted",
                self.spec.name
            );
            self.notices.push(Notice::normal("Killing", message));
            self.terminate(now, 137, None, None);
        } else {
            self.changed |= (started, ready) != (self.started, self.ready);
            (self.started, self.ready) = (started, ready);
        }
    }

    fn terminate(
        &mut self,
        now: Timestamp,
        code: i32,
        reason: Option<String>,
        message: Option<String>,
    ) {
        let State::Running { since } = self.state else {
            return;
        };
        let reason = reason.unwrap_or_else(|| if code == 0 { "Completed" } else { "Error" }.into());
        let (id, logs) = (self.id(), self.behaviour.logs.clone());
        self.enter(State::Terminated(Exit {
            code,
            reason,
            message,
            id,
            started: since,
            finished: now,
            logs,
        }));
    }

    /// The first restart is immediate, and each later one waits twice as long.
    fn restart_after(&mut self, exit: Exit, now: Timestamp) {
        if exit.finished.duration_since(exit.started) >= FORGIVEN_AFTER {
            self.setbacks = 0;
        }
        self.last = Some(exit);
        if self.setbacks == 0 {
            self.try_to_start(now);
        } else {
            let (name, pod, delay) = (&self.spec.name, &self.pod, self.back_off());
            let event = format!("Back-off restarting failed container {name} in pod {pod}");
            let delay_text = match delay.as_secs() {
                seconds @ ..60 => format!("{seconds}s"),
                seconds => format!("{}m{}s", seconds / 60, seconds % 60),
            };
            let message =
                format!("back-off {delay_text} restarting failed container={name} pod={pod}");
            self.notices.push(Notice::warning("BackOff", event));
            self.wait("CrashLoopBackOff", message, now + delay);
        }
        self.setbacks += 1;
    }

    pub fn status(&self) -> Value {
        let has_run = self.runs > 0;
        let repository = self
            .image()
            .rsplit_once(':')
            .map_or(self.image(), |(name, _)| name);
        let image_id = format!("{repository}@sha256:{}", sha256(self.image()));
        json!({
            "name": self.spec.name,
            "image": self.image(),
            "imageID": if has_run { &image_id } else { "" },
            "containerID": has_run.then(|| self.id()),
            "ready": self.ready,
            "started": self.started,
            "restartCount": self.runs.saturating_sub(1),
            "resources": self.spec.resources.as_ref().filter(|_| has_run),
            "lastState": self.last.as_ref().map(Exit::status),
            "state": match &self.state {
                State::Waiting { reason, message } => json!({"waiting": {"reason": reason, "message": message}}),
                State::Running { since } => json!({"running": {"startedAt": stamp(*since)}}),
                State::Terminated(exit) => exit.status(),
            },
        })
    }
}

impl Exit {
    fn status(&self) -> Value {
        json!({"terminated": {
            "exitCode": self.code,
            "reason": self.reason,
            "message": self.message,
            "containerID": self.id,
            "startedAt": stamp(self.started),
            "finishedAt": stamp(self.finished),
        }})
    }
}
