//! When a container's probes fail, and what the kubelet says then.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::{Container, Probe as Spec};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::behaviour::{Answer, Behaviour};
use super::events::go_duration;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Kind {
    Startup,
    Readiness,
    Liveness,
}

pub struct Probe {
    pub kind: Kind,
    spec: Spec,
    port: Option<i32>,
    due: Timestamp,
    failures: i64,
}

impl Probe {
    /// The probes of a container that has just started, the startup probe first.
    pub fn all(container: &Container, since: Timestamp) -> Vec<Self> {
        let specs = [
            (Kind::Startup, &container.startup_probe),
            (Kind::Readiness, &container.readiness_probe),
            (Kind::Liveness, &container.liveness_probe),
        ];
        let probe = |(kind, spec): (Kind, &Option<Spec>)| {
            let spec = spec.clone()?;
            let due =
                since + SignedDuration::from_secs(spec.initial_delay_seconds.unwrap_or(0).into());
            Some(Self {
                kind,
                port: port(&spec, container),
                spec,
                due,
                failures: 0,
            })
        };
        specs.into_iter().filter_map(probe).collect()
    }

    /// How it fails once the program has started, if it does.
    pub fn fault(&self, behaviour: &Behaviour) -> Option<Answer> {
        if self
            .port
            .zip(behaviour.listens_on)
            .is_some_and(|(probed, open)| probed != open)
        {
            return Some(Answer::Refused);
        }
        match self.kind {
            Kind::Startup => behaviour.startup.clone(),
            Kind::Readiness => behaviour.readiness.clone(),
            Kind::Liveness => behaviour.liveness.clone(),
        }
    }

    /// Fails every attempt that was due before `end`, and returns how many there were.
    /// A clock that jumps thus counts the same failures as one that runs.
    pub fn fail_until(&mut self, end: Timestamp) -> i64 {
        if self.due >= end {
            return 0;
        }
        let period = i64::from(self.spec.period_seconds.unwrap_or(10));
        let mut count = 1 + end.duration_since(self.due).as_secs() / period;
        if self.kind != Kind::Readiness {
            count = count.min(self.threshold() - self.failures);
        }
        self.due += SignedDuration::from_secs(count * period);
        self.failures += count;
        count
    }

    /// Forgets its failures, and any attempt that was due before `time`.
    pub fn skip_to(&mut self, time: Timestamp) {
        self.failures = 0;
        self.due = self.due.max(time);
    }

    fn threshold(&self) -> i64 {
        self.spec.failure_threshold.unwrap_or(3).into()
    }

    pub fn has_given_up(&self) -> bool {
        self.failures >= self.threshold()
    }

    pub fn message(&self, answer: &Answer, ip: &str) -> String {
        let address = format!("{ip}:{}", self.port.unwrap_or_default());
        let refused = format!("dial tcp {address}: connect: connection refused");
        let get = self.spec.http_get.as_ref().map(|http| {
            format!(
                "Get \"http://{address}{}\"",
                http.path.as_deref().unwrap_or("/")
            )
        });
        let detail = match (answer, get) {
            (Answer::Output(output), _) => output.clone(),
            (Answer::Timeout, _) if self.spec.exec.is_some() => self.command_timed_out(),
            _ if self.port.is_none() => String::new(),
            (Answer::Status(code), Some(_)) => format!("HTTP probe failed with statuscode: {code}"),
            (Answer::Refused, Some(get)) => format!("{get}: {refused}"),
            (Answer::Timeout, Some(get)) => format!(
                "{get}: context deadline exceeded (Client.Timeout exceeded while awaiting headers)"
            ),
            (Answer::Timeout, None) => format!("dial tcp {address}: i/o timeout"),
            (_, None) => refused,
        };
        format!("{:?} probe failed: {detail}", self.kind)
    }

    fn command_timed_out(&self) -> String {
        let command = self
            .spec
            .exec
            .as_ref()
            .and_then(|exec| exec.command.as_ref());
        format!(
            "command timed out: {:?} timed out after {}",
            command.map(|words| words.join(" ")).unwrap_or_default(),
            go_duration(self.spec.timeout_seconds.unwrap_or(1).into())
        )
    }

    /// The time that it allows between SIGTERM and SIGKILL, if that is not the pod's.
    pub fn grace(&self) -> Option<SignedDuration> {
        let seconds = self.spec.termination_grace_period_seconds;
        seconds.map(SignedDuration::from_secs)
    }
}

fn port(spec: &Spec, container: &Container) -> Option<i32> {
    let http = spec.http_get.as_ref().map(|http| &http.port);
    match http.or(spec.tcp_socket.as_ref().map(|tcp| &tcp.port))? {
        IntOrString::Int(port) => Some(*port),
        IntOrString::String(name) => {
            let mut ports = container.ports.iter().flatten();
            Some(
                ports
                    .find(|port| port.name.as_ref() == Some(name))?
                    .container_port,
            )
        }
    }
}
