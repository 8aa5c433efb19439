//! What the API shows of a container: its status and its logs.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::end::{Exit, Next};
use super::{Container, State};
use crate::{sha256, stamp};

impl Container {
    /// The state and last state as they are reported.
    fn shown(&self) -> (State, Option<&Exit>) {
        if let State::Terminated(exit, Next::Restart { .. } | Next::BackOff { .. }) = &self.state
            && let Some((reason, message)) = exit.waits_as.clone()
        {
            let message = Some(message);
            return (State::Waiting { reason, message }, Some(exit));
        }
        let last = self.last.as_ref();
        let last = last.filter(|last| last.id.is_none() || !self.has_lost_last_state());
        (self.state.clone(), last)
    }

    /// The kubelet reads `lastState` from a dead container, which its garbage collector may have
    /// removed. A real one showed none in a third of its terminated statuses and a ninth of its
    /// running ones. A waiting container's is the newest dead one, which is always kept.
    fn has_lost_last_state(&self) -> bool {
        let one_in = match self.state {
            State::Waiting { .. } => return false,
            State::Running { .. } => 9,
            State::Terminated(..) => 3,
        };
        let by_default = self.restarts() % one_in == 2;
        self.behaviour.loses_last_state.unwrap_or(by_default)
    }

    fn restarts(&self) -> u32 {
        self.runs.saturating_sub(1)
    }

    pub fn status(&self) -> Value {
        let exists = self.runs > 0 && self.last.as_ref().is_none_or(|last| last.id.is_some());
        let repository = self
            .image()
            .rsplit_once(':')
            .map_or(self.image(), |(name, _)| name);
        let image_id = format!("{repository}@sha256:{}", sha256(self.image()));
        let (state, last) = self.shown();
        json!({
            "name": self.spec.name,
            "image": self.image(),
            "imageID": if exists { &image_id } else { "" },
            "containerID": exists.then(|| self.id()),
            "ready": self.ready,
            "started": self.started,
            "restartCount": self.restarts(),
            "resources": self.spec.resources.as_ref().filter(|_| exists),
            "lastState": last.map(terminated),
            "state": match state {
                State::Waiting { reason, message } => json!({"waiting": {"reason": reason, "message": message}}),
                State::Running { since, .. } => json!({"running": {"startedAt": stamp(since)}}),
                State::Terminated(exit, _) => terminated(&exit),
            },
        })
    }

    /// Its log, or the kubelet's reason for having none.
    pub fn logs(&self, pod: &str, previous: bool) -> Result<Vec<String>, String> {
        let subject = format!("container {:?} in pod {pod:?}", self.spec.name);
        let (state, last) = self.shown();
        match (state, last.filter(|last| last.id.is_some())) {
            (_, None) if previous => Err(format!("previous terminated {subject} not found")),
            (_, Some(last)) if previous => Ok(last.logs.clone()),
            (State::Running { .. }, _) => Ok(self.behaviour.logs.clone()),
            (State::Terminated(exit, _), _) if exit.id.is_some() => Ok(exit.logs),
            (_, Some(last)) => Ok(last.logs.clone()),
            (State::Terminated(..), None) => Err(format!("{subject} is terminated")),
            (State::Waiting { reason, .. }, None) => {
                Err(format!("{subject} is waiting to start: {reason}"))
            }
        }
    }
}

fn terminated(exit: &Exit) -> Value {
    let time = |time| exit.id.is_some().then(|| stamp(time));
    json!({"terminated": {
        "exitCode": exit.code,
        "reason": exit.reason,
        "message": exit.message,
        "containerID": exit.id,
        "startedAt": time(exit.started.unwrap_or(Timestamp::UNIX_EPOCH)),
        "finishedAt": time(exit.finished),
    }})
}
