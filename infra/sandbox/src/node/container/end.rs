//! How a container ends, and what the kubelet does next.

use jiff::{SignedDuration, Timestamp};

use super::{Container, RESYNC, Restart, Role, State};
use crate::node::Shutdown;
use crate::node::behaviour::KILLED;
use crate::node::events::Notice;

/// A container that has run this long starts afresh with its back-off.
const FORGIVEN_AFTER: SignedDuration = SignedDuration::from_mins(10);
/// How long before the kubelet is back the containers of an orderly shutdown ended.
const DOWNTIME: SignedDuration = SignedDuration::from_secs(30);

#[derive(Debug, Clone)]
pub struct Exit {
    pub code: i32,
    pub reason: String,
    pub message: Option<String>,
    /// `None` once the runtime has lost the container, and with it its times and logs.
    pub id: Option<String>,
    /// `None` if no process was made.
    pub started: Option<Timestamp>,
    pub finished: Timestamp,
    pub logs: Vec<String>,
    /// The reason and message of the waiting state that is shown in its place before a restart.
    pub waits_as: Option<(&'static str, String)>,
}

impl Exit {
    fn lost(when: &str, now: Timestamp) -> Self {
        Self {
            code: KILLED,
            reason: "ContainerStatusUnknown".into(),
            message: Some(format!(
                "The container could not be located when the pod was {when}"
            )),
            id: None,
            started: None,
            finished: now,
            logs: Vec::new(),
            waits_as: None,
        }
    }
}

#[derive(Debug, Clone, Copy)]
pub enum Next {
    Nothing,
    Restart {
        at: Timestamp,
    },
    BackOff {
        shown_at: Timestamp,
        delay: SignedDuration,
    },
}

impl Container {
    /// The end of the present run.
    pub(super) fn exit(&self, code: i32, reason: Option<String>, now: Timestamp) -> Exit {
        Exit {
            code,
            reason: reason.unwrap_or_else(|| if code == 0 { "Completed" } else { "Error" }.into()),
            message: None,
            id: Some(self.id()),
            started: match self.state {
                State::Running { since, .. } => Some(since),
                _ => None,
            },
            finished: now,
            logs: self.behaviour.logs.clone(),
            waits_as: None,
        }
    }

    fn restarts_after(&self, exit: &Exit) -> bool {
        self.restart == Restart::Always || self.restart == Restart::OnFailure && exit.code != 0
    }

    /// The first restart is immediate, and each later one waits twice as long. The BackOff Event
    /// comes at once, but the status says so only when the kubelet next looks at the pod.
    pub(super) fn end(&mut self, exit: Exit, now: Timestamp) {
        let next = if self.restarts_after(&exit) {
            self.forgive(&exit);
            let next = match self.setbacks {
                0 => Next::Restart { at: now },
                _ => self.hold_back(now + RESYNC.min(self.back_off())),
            };
            self.setbacks += 1;
            next
        } else {
            Next::Nothing
        };
        self.enter(State::Terminated(exit, next));
    }

    /// The kubelet kills and restarts in one pass, so the terminated state is never shown. It
    /// counts the back-off from the exit before this one, which is the last that it has seen.
    pub(super) fn end_by_probe(&mut self, code: i32, now: Timestamp) {
        let exit = self.exit(code, None, now);
        self.forgive(&exit);
        let backs_off = (self.last.as_ref())
            .is_some_and(|last| self.setbacks > 0 && now < last.finished + self.back_off());
        let next = match self.restart {
            Restart::Never => Next::Nothing,
            _ if backs_off => self.hold_back(now),
            _ => Next::Restart { at: now },
        };
        self.setbacks += u32::from(self.last.is_some());
        self.enter(State::Terminated(exit, next));
        self.start_when_due(now);
        if self.is_running() {
            self.run(now, false);
        }
    }

    fn forgive(&mut self, exit: &Exit) {
        if (exit.started).is_some_and(|started| exit.finished >= started + FORGIVEN_AFTER) {
            self.setbacks = 0;
        }
    }

    fn hold_back(&mut self, shown_at: Timestamp) -> Next {
        let (name, pod) = (&self.spec.name, &self.pod.name);
        let message = format!("Back-off restarting failed container {name} in pod {pod}");
        self.notices.push(Notice::warning("BackOff", message));
        Next::BackOff {
            shown_at,
            delay: self.back_off(),
        }
    }

    /// Ends it for good, because its pod is ending. One that waits for an init container stays so.
    pub fn stop(&mut self, now: Timestamp, pod_is_initialised: bool) {
        let exit = match (&self.state, &self.last) {
            (State::Terminated(_, Next::Nothing), _) => return,
            (State::Terminated(exit, _), _) => exit.clone(),
            (State::Running { .. }, _) => self.exit(self.behaviour.exit_code_on_stop, None, now),
            (State::Waiting { .. }, Some(last)) if last.id.is_some() => last.clone(),
            (State::Waiting { .. }, None) if !pod_is_initialised => return,
            (State::Waiting { .. }, _) => Exit::lost("terminated", now),
        };
        // The runtime keeps only the newest dead container of a pod that has ended.
        self.last.take_if(|last| last.id.is_some());
        self.enter(State::Terminated(exit, Next::Nothing));
    }

    /// An evicted pod's containers are removed before their end is read. The kubelet counts that as
    /// a restart, and shows them waiting until [`Self::stop`].
    pub fn remove(&mut self, now: Timestamp) {
        self.last = Some(Exit::lost(
            "deleted.  The container used to be Running",
            now,
        ));
        self.runs += 1;
        self.enter(State::Waiting {
            reason: self.pod.waiting,
            message: None,
        });
    }

    /// A new kubelet remembers no back-off, and runs init containers again.
    pub fn reboot(&mut self, shutdown: Shutdown, now: Timestamp) {
        (self.setbacks, self.retry_at) = (0, now + RESYNC);
        let exit = match (&self.state, shutdown) {
            (State::Waiting { .. }, _) => return,
            (State::Terminated(exit, _), _) => exit.clone(),
            (State::Running { .. }, Shutdown::PowerCut) => {
                self.exit(255, Some("Unknown".into()), now)
            }
            (State::Running { since, .. }, Shutdown::Orderly) => {
                let finished = (now - DOWNTIME).max(*since);
                self.exit(self.behaviour.exit_code_on_stop, None, finished)
            }
        };
        let next = if self.restarts_after(&exit) || self.role == Role::Init && exit.code == 0 {
            Next::Restart { at: self.retry_at }
        } else {
            Next::Nothing
        };
        self.enter(State::Terminated(exit, next));
    }
}
