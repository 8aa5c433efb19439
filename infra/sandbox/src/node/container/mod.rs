//! The life of one container, as a kubelet reports it. Each step makes at most one change of state.

mod end;
mod run;
mod start;
mod status;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Container as Spec;

use self::end::{Exit, Next};
pub use self::start::{RUNC_KILLED, runtime_error};
use super::behaviour::Behaviour;
use super::events::Notice;
use super::probe::Probe;
use crate::sha256;

/// How long the kubelet takes to come back to a pod that it could not start.
pub const RESYNC: SignedDuration = SignedDuration::from_secs(10);
const FIRST_BACK_OFF: SignedDuration = SignedDuration::from_secs(10);
const LONGEST_BACK_OFF: SignedDuration = SignedDuration::from_mins(5);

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
pub enum State {
    Waiting {
        reason: &'static str,
        message: Option<String>,
    },
    Running {
        since: Timestamp,
        /// When SIGKILL follows the SIGTERM that it has ignored.
        killed_at: Option<Timestamp>,
    },
    Terminated(Exit, Next),
}

/// What a container knows of its pod.
#[derive(Clone)]
pub struct PodInfo {
    /// `NAME_NAMESPACE(UID)`, as the kubelet names a pod.
    pub name: String,
    pub ip: String,
    pub grace: SignedDuration,
    /// The reason that it gives until it starts.
    pub waiting: &'static str,
}

pub struct Container {
    pub spec: Spec,
    pub role: Role,
    pub behaviour: Behaviour,
    pub state: State,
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
    last: Option<Exit>,
    restart: Restart,
    pod: PodInfo,
    probes: Vec<Probe>,
    setbacks: u32,
    retry_at: Timestamp,
}

impl Container {
    pub fn new(spec: Spec, role: Role, restart: Restart, pod: PodInfo) -> Self {
        Self {
            spec,
            role,
            behaviour: Behaviour::default(),
            state: State::Waiting {
                reason: pod.waiting,
                message: None,
            },
            runs: 0,
            started: false,
            ready: false,
            kill: None,
            config_fault: None,
            notices: Vec::new(),
            changed: true,
            last: None,
            restart,
            pod,
            probes: Vec::new(),
            setbacks: 0,
            retry_at: Timestamp::MIN,
        }
    }

    fn image(&self) -> &str {
        self.spec.image.as_deref().unwrap_or_default()
    }

    fn id(&self) -> String {
        let run = format!("{}{}{}", self.pod.name, self.spec.name, self.runs);
        format!("containerd://{}", sha256(&run))
    }

    pub fn is_running(&self) -> bool {
        matches!(self.state, State::Running { .. })
    }

    /// Its exit code, once it will not run again.
    pub fn outcome(&self) -> Option<i32> {
        match &self.state {
            State::Terminated(exit, Next::Nothing) => Some(exit.code),
            _ => None,
        }
    }

    /// With `overfills_pod`, the memory that it needs makes it the kernel's victim in its pod.
    pub fn step(&mut self, now: Timestamp, overfills_pod: bool) {
        self.start_when_due(now);
        if self.is_running() {
            self.run(now, overfills_pod);
        }
    }

    fn enter(&mut self, state: State) {
        self.ready = self.role == Role::Init
            && matches!(&state, State::Terminated(exit, _) if exit.code == 0);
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
}
