//! How one run of a container ended, and the one test of whether memory ended it.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::ContainerStateTerminated;

pub const SIGKILL: i32 = 137;
pub const SIGTERM: i32 = 143;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Exit<'a> {
    pub reason: &'a str,
    pub code: i32,
    pub message: &'a str,
    pub started: Option<Timestamp>,
    pub finished: Option<Timestamp>,
}

/// What the kernel killed for want of memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OomKill {
    MainProcess,
    /// Another of its processes, after which the main one gave up with this exit code.
    Child {
        code: i32,
    },
    /// The runtime, before it had started the program.
    Runtime,
}

impl OomKill {
    /// Whether a runtime says that it was killed while it set up a container or a sandbox.
    pub fn is_told_in(message: &str) -> bool {
        message.contains("container init was OOM-killed")
    }
}

impl Exit<'_> {
    pub fn oom_kill(&self) -> Option<OomKill> {
        match (self.reason, self.code) {
            ("OOMKilled", SIGKILL) => Some(OomKill::MainProcess),
            // The label stays on a container that lost a child and later stopped in good order.
            ("OOMKilled", 0 | SIGTERM) => None,
            ("OOMKilled", code) => Some(OomKill::Child { code }),
            ("StartError", _) if OomKill::is_told_in(self.message) => Some(OomKill::Runtime),
            _ => None,
        }
    }

    /// Whether the container was found gone, as after a power cut, so that its code is made up.
    pub fn is_unobserved(&self) -> bool {
        matches!(self.reason, "Unknown" | "ContainerStatusUnknown")
    }
}

impl<'a> From<&'a ContainerStateTerminated> for Exit<'a> {
    fn from(end: &'a ContainerStateTerminated) -> Self {
        Self {
            reason: end.reason.as_deref().unwrap_or_default(),
            code: end.exit_code,
            message: end.message.as_deref().unwrap_or_default(),
            started: end.started_at.as_ref().map(|time| time.0),
            finished: end.finished_at.as_ref().map(|time| time.0),
        }
    }
}
