//! Why a probe fails.

use jiff::Timestamp;
use k8s_openapi::{
    api::core::v1::{Container, Probe},
    apimachinery::pkg::util::intstr::IntOrString,
};

use super::{
    Diagnosis, logs,
    signs::{Said, between, excerpt, in_events, in_incident, shows},
};
use crate::{
    evidence::{
        Facts,
        describe::{joined, port_text},
        describe_container,
    },
    workload::{Exit, containers, is_ready, last_exit, pod_condition},
};

const DEFAULT_GRACE_SECONDS: i64 = 30;

struct Failure<'a> {
    facts: &'a Facts,
    container: &'a Container,
    /// `startup`, `liveness` or `readiness`.
    kind: &'static str,
    probe: &'a Probe,
    message: &'a str,
}

pub(super) fn diagnose(facts: &Facts) -> Option<Diagnosis> {
    // The incident is about one probe, though several may fail.
    let own = |said: &Said| said.text.split(' ').next() == facts.symptom().split(' ').next();
    let mut said: Vec<_> = in_events(facts, &["Unhealthy"]).collect();
    said.extend(in_incident(facts));
    said.sort_by_key(|said| !own(said));
    said.iter().find_map(|said| explain(facts, said))
}

/// When the kubelet last decided to stop the container for a failed probe.
fn last_kill(facts: &Facts) -> Option<Timestamp> {
    let events = facts.events.iter().filter(|event| {
        shows(&event.message, "failed * probe, will be restarted")
            && event
                .container
                .as_deref()
                .is_none_or(|name| Some(name) == facts.container_name())
    });
    events.map(|event| event.last_seen).max()
}

/// The probe that made the kubelet end this run, if one did.
pub(super) fn killed_by(facts: &Facts, exit: Exit) -> Option<Diagnosis> {
    let newest = last_kill(facts);
    let in_this_run = newest.zip(exit.started);
    // Events are throttled, so an exit by the kubelet's signals counts without a recent one.
    let by_signal = [137, 143].contains(&exit.code) || (exit.code == 0 && newest.is_some());
    if !by_signal && in_this_run.is_none_or(|(killed, started)| killed <= started) {
        return None;
    }
    let mut failures = in_events(facts, &["Unhealthy"]);
    failures.find_map(|said| explain(facts, &said).filter(|_| !said.text.starts_with("Readiness")))
}

fn explain(facts: &Facts, said: &Said) -> Option<Diagnosis> {
    let container = facts.container()?;
    let (kind, probe) = match said.text.split_once(" probe")?.0 {
        "Startup" => ("startup", &container.startup_probe),
        "Liveness" => ("liveness", &container.liveness_probe),
        "Readiness" => ("readiness", &container.readiness_probe),
        _ => return None,
    };
    let failure = Failure {
        facts,
        container,
        kind,
        probe: probe.as_ref()?,
        message: said.text,
    };
    let settings = describe_container(container).into_iter();
    let settings = settings.filter(|line| shows(line, &format!("has {kind} probe|has ports")));
    Some(failure.diagnosis().quoting([&said.line]).quoting(settings))
}

impl Failure<'_> {
    fn opening(&self) -> String {
        format!("The {} probe of {}", self.kind, self.container.name)
    }

    fn sure(&self, rule: &str, what: &str, next_step: &str) -> Diagnosis {
        Diagnosis::sure(rule, format!("{} {what}.", self.opening()), next_step)
    }

    fn log(&self) -> Vec<&str> {
        // A restarted container's current log has not yet got as far as the fault.
        let previous = self.kind != "readiness";
        let log = self.facts.logs.iter().find(|log| log.previous == previous);
        let lines = log.or(self.facts.logs.first()).into_iter();
        lines
            .flat_map(|log| &log.lines)
            .map(AsRef::as_ref)
            .collect()
    }

    fn by_the_log(&self) -> Option<Diagnosis> {
        logs::clue(&self.log())?.diagnosis(&format!("{} fails because", self.opening()))
    }

    fn diagnosis(&self) -> Diagnosis {
        let says = |signs| shows(self.message, signs);
        let path = self.probe.http_get.as_ref().and_then(|h| h.path.as_deref());
        let path = path.unwrap_or("/");
        let specific = match between(self.message, "statuscode: ", "\n").map(str::trim) {
            Some("404") => Some(self.sure(
                "probe-path",
                &format!("asks for {path}, which the application does not serve (404)"),
                "Correct the probe's path.",
            )),
            Some(code @ ("401" | "403")) => Some(self.sure(
                "probe-unauthorized",
                &format!("is denied {path} ({code}): the application wants credentials for it"),
                "Let that path through without authentication, or probe one that is open.",
            )),
            None if says("http response to https client|malformed http response") => {
                Some(self.sure(
                    "probe-scheme",
                    "speaks another protocol than its port does",
                    "Correct the probe's scheme, or use a gRPC or TCP probe.",
                ))
            }
            None if says(
                "executable file*not found|exec*no such file|: not found|command not found",
            ) =>
            {
                Some(self.sure(
                    "probe-command",
                    &format!(
                        "runs a command that is not in the image: {}",
                        excerpt(self.message)
                    ),
                    "Use an httpGet, grpc or tcpSocket probe, or a command that the image has.",
                ))
            }
            None if says(
                "connection refused|failed to connect service|strconv.atoi|port * not found",
            ) =>
            {
                let wrong = self.wrong_port().or_else(|| self.by_the_log());
                Some(wrong.unwrap_or_else(|| self.not_listening()))
            }
            None if says("deadline exceeded|timeout|timed out") => {
                Some(self.by_the_log().unwrap_or_else(|| self.too_slow()))
            }
            _ => self.by_the_log(),
        };
        specific.unwrap_or_else(|| {
            let seen = format!("{} fails: {}.", self.opening(), excerpt(self.message));
            let next_step = "Find in the application's log what its health check objects to.";
            Diagnosis::unsure("probe", seen, next_step).allowing_action(false)
        })
    }

    fn port(&self) -> Option<IntOrString> {
        let http = self.probe.http_get.as_ref().map(|http| http.port.clone());
        let tcp = || Some(self.probe.tcp_socket.as_ref()?.port.clone());
        let grpc = || Some(IntOrString::Int(self.probe.grpc.as_ref()?.port));
        http.or_else(tcp).or_else(grpc)
    }

    fn wrong_port(&self) -> Option<Diagnosis> {
        let all = containers(self.facts.spec()).flat_map(|c| c.ports.iter().flatten());
        let declared: Vec<_> = all.map(|port| port.container_port).collect();
        let wrong = |what: &str| {
            self.sure(
                "probe-port",
                what,
                "Point the probe at the port that the application listens on.",
            )
        };
        let port = match self.port()? {
            IntOrString::Int(number) => number,
            IntOrString::String(name) => {
                let mut own = self.container.ports.iter().flatten();
                match own.find(|port| port.name.as_ref() == Some(&name)) {
                    Some(port) => port.container_port,
                    None => {
                        return Some(wrong(&format!(
                            "uses the port named {name}, which the container does not have"
                        )));
                    }
                }
            }
        };
        let log = self.log();
        let is_binding =
            |line: &&&str| shows(line, "listen|running on|serving on|started on|bound to");
        let bindings: Vec<_> = log.iter().filter(is_binding).collect();
        if let Some(line) = bindings
            .iter()
            .find(|line| ports_in(line).any(|p| p == port))
        {
            let is_local = shows(
                line,
                &format!("127.0.0.1:{port}|localhost:{port}|[::1]:{port}"),
            );
            let what = format!(
                "cannot connect, because the application listens on port {port} of loopback only"
            );
            let next_step = "Make it listen on 0.0.0.0: the kubelet probes the pod's address.";
            let is_open_too = bindings.iter().any(|line| shows(line, "0.0.0.0|[::]"));
            return (is_local && !is_open_too).then(|| {
                self.sure("probe-loopback", &what, next_step)
                    .quoting([line])
            });
        }
        // A port need not be declared, and a ready twin shows that this one does open.
        let spec_of = |pod: &'_ k8s_openapi::api::core::v1::Pod| {
            crate::workload::container(pod.spec.as_ref(), &self.container.name)
                == Some(self.container)
        };
        if self
            .facts
            .pods
            .iter()
            .any(|pod| is_ready(pod) && spec_of(pod))
            && self.kind == "readiness"
        {
            return None;
        }
        // An application that opens its ports one after another has only not yet reached this one.
        let is_another_use = |other: &i32| declared.contains(other) && declared.contains(&port);
        let elsewhere = bindings
            .iter()
            .find_map(|line| Some((line, ports_in(line).find(|other| !is_another_use(other))?)));
        if let Some((line, other)) = elsewhere {
            let what = format!("uses port {port}, but the application listens on {other}");
            return Some(wrong(&what).quoting([line]));
        }
        let others = joined(&declared, ", ");
        (!declared.is_empty() && !declared.contains(&port)).then(|| {
            wrong(&format!(
                "uses port {port}, which no container has: the pod's ports are {others}"
            ))
        })
    }

    fn not_listening(&self) -> Diagnosis {
        let port = self
            .port()
            .map_or_else(|| "its port".into(), |p| format!("port {}", port_text(&p)));
        let probe = self.probe;
        let tries = probe
            .period_seconds
            .unwrap_or(10)
            .saturating_mul(probe.failure_threshold.unwrap_or(3));
        let allowed = i64::from(probe.initial_delay_seconds.unwrap_or(0)) + i64::from(tries);
        let grace = self
            .facts
            .spec()
            .and_then(|spec| spec.termination_grace_period_seconds);
        let exit = self.facts.container_status().and_then(last_exit);
        let lived = exit.and_then(|e| Some(e.finished?.as_second() - e.started?.as_second()));
        // A busy node may take far longer than the grace period to carry a kill out.
        let until_kill = (exit
            .and_then(|exit| exit.started)
            .zip(last_kill(self.facts)))
        .map(|(started, killed)| killed.as_second() - started.as_second());
        let never_answered = until_kill.is_some_and(|seconds| (1..=2 * allowed).contains(&seconds))
            || lived
                .is_none_or(|lived| lived <= 2 * allowed + grace.unwrap_or(DEFAULT_GRACE_SECONDS));
        let is_first_check = self.kind == "startup"
            || (self.kind == "liveness" && self.container.startup_probe.is_none());
        if !(is_first_check && never_answered) {
            let seen = format!("{} finds nothing listening on {port}.", self.opening());
            let next_step = "Find in its log why the application does not open that port.";
            return Diagnosis {
                // The next kill may show how soon after a start it comes.
                awaits_evidence: is_first_check,
                ..Diagnosis::unsure("probe", seen, next_step).allowing_action(false)
            };
        }
        let next_step = match self.kind {
            "startup" => "Raise the startup probe's failureThreshold to cover the slowest start.",
            _ => "Add a startupProbe that allows for the slowest start.",
        };
        let what = format!(
            "kills it while it is still starting: it allows about {allowed} seconds, and {port} is not open by then"
        );
        self.sure("probe-slow-start", &what, next_step)
    }

    fn too_slow(&self) -> Diagnosis {
        let seconds = self.probe.timeout_seconds.unwrap_or(1);
        let limits = self
            .container
            .resources
            .as_ref()
            .and_then(|r| r.limits.as_ref());
        let cpu = limits.and_then(|limits| limits.get("cpu"));
        self.sure(
            "probe-timeout",
            &format!("times out: the application does not answer within timeoutSeconds, which is {seconds}"),
            "If the application is only slow, raise timeoutSeconds or make the check cheaper. If it hangs, take a thread dump.",
        )
        .adding(cpu.map(|cpu| format!("Its CPU limit of {} may be throttling it.", cpu.0)))
    }
}

/// The numbers in a line that are written as ports: `:8080`, `port 8080` or `port=8080`.
fn ports_in(line: &str) -> impl Iterator<Item = i32> {
    let starts = line.match_indices([':', ' ', '=']).map(|(at, _)| at + 1);
    starts.filter_map(|start| {
        let (before, after) = line.split_at(start);
        let digits = &after[..after
            .find(|c: char| !c.is_ascii_digit())
            .unwrap_or(after.len())];
        let label = before.trim_end_matches([':', ' ', '=', '"']).to_lowercase();
        let is_in_a_file = [".go", ".rs", ".py", ".java", ".js", ".cc"]
            .iter()
            .any(|end| label.ends_with(end));
        let is_port = label.ends_with("port")
            || label.ends_with("port(s)")
            || (before.ends_with(':') && digits.len() > 2 && !is_in_a_file);
        digits.parse().ok().filter(|port| is_port && *port <= 65535)
    })
}

/// A pod whose containers are ready, but which something outside has not yet declared ready.
pub(super) fn readiness_gate(facts: &Facts) -> Option<Diagnosis> {
    let pod = facts.pod()?;
    pod_condition(pod, "ContainersReady").filter(|ready| ready.status == "True")?;
    let mut gates = facts.spec()?.readiness_gates.iter().flatten();
    let is_open = |name| pod_condition(pod, name).is_some_and(|gate| gate.status == "True");
    let gate = &gates
        .find(|gate| !is_open(&gate.condition_type))?
        .condition_type;
    let diagnosis = Diagnosis::sure(
        "readiness-gate",
        format!("The containers are ready, but the pod waits for its readiness gate {gate}."),
        "Check the controller that sets that condition, and the load balancer's own health check.",
    );
    Some(diagnosis.quoting(crate::evidence::describe_pod(pod)))
}
