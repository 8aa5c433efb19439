//! The Recovered condition. True ends a page and a relapse pages again, so it turns True only on
//! evidence, and ever more slowly for a workload that flaps. It moves no phase and gives no verdict.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Pod;
use serde::Deserialize;
use serde_json::Value;
use stanch_api::{
    Decision, Incident, Managed, Relapses, Severity, SignalClass, incident_condition::RECOVERED,
    names,
};

use super::{
    Health, OPEN_RECHECK, Step,
    quiet::{QUIET_FOR, last_symptom},
};
use crate::workload::{Autoscaler, Runs, Workload, has_ended, steady_at};

/// How long a workload must work, with no symptom, to have recovered. It is also the time between
/// two looks: statuses say since when they hold, so the next look after a recovery can date it.
const SETTLE: SignedDuration = SignedDuration::from_mins(3);
/// How long there must be no symptom after the first relapse. Each further one doubles it.
const AFTER_RELAPSE: SignedDuration = SignedDuration::from_mins(15);
const SYMPTOM_IS_RECENT: &str = "SymptomIsRecent";

/// What live status says of the incident's subject.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Vitals {
    Working {
        /// When it will have worked for long enough.
        steady_at: Timestamp,
        /// A digest of its pod template, which tells a fix from a lull.
        template: Option<String>,
    },
    Failing(String),
    /// It runs nothing that could show a recovery.
    Absent(String),
    Unknown(String),
}

impl Vitals {
    /// `pods` are the subject's own. A ScaledObject's ceiling shows only in its `autoscaler`.
    pub fn of(
        object: Option<&Value>,
        pods: &[Pod],
        autoscaler: Option<&Value>,
        incident: &Incident,
    ) -> Self {
        let Some(object) = object else {
            return Self::Absent("it no longer exists".to_owned());
        };
        if let Health::Unhealthy(why) = Health::of(Some(object), incident) {
            return Self::Failing(why);
        }
        if autoscaler.is_some_and(|hpa| Autoscaler::plain(hpa.clone()).is_limited_by_max()) {
            return Self::Failing("it still wants more than its maximum".to_owned());
        }
        let subject = &incident.spec.subject;
        let Some(workload) = Workload::of(subject.clone(), object) else {
            return Self::of_other(object, pods, autoscaler, incident);
        };
        let keeps_pods = matches!(workload.kind.runs, Runs::Always(_));
        if workload.is_suspended {
            return Self::Absent("it is suspended".to_owned());
        }
        if keeps_pods && workload.replicas.desired == 0 {
            return Self::Absent("it is scaled to zero".to_owned());
        }
        match Self::of_pods(pods) {
            Self::Working { steady_at, .. } => Self::Working {
                steady_at,
                template: template_of(object, incident),
            },
            // Its counts lag behind its pods.
            Self::Absent(why) if keeps_pods => Self::Failing(why),
            Self::Absent(_) => Self::working_from(Timestamp::UNIX_EPOCH),
            other => other,
        }
    }

    /// Judges by pods alone, as for an owner that may not be read.
    pub fn of_pods(pods: &[Pod]) -> Self {
        let staying = |pod: &&Pod| pod.metadata.deletion_timestamp.is_none() && !has_ended(pod);
        let pods: Vec<_> = pods.iter().filter(staying).collect();
        match steady_at(&pods, SETTLE) {
            Err(why) => Self::Failing(why.to_string()),
            Ok(_) if pods.is_empty() => Self::Absent("it runs no pod".to_owned()),
            Ok(at) => Self::working_from(at),
        }
    }

    fn of_other(
        object: &Value,
        pods: &[Pod],
        autoscaler: Option<&Value>,
        incident: &Incident,
    ) -> Self {
        let (subject, status) = (&incident.spec.subject, &object["status"]);
        let health = status["health"]["status"].as_str().unwrap_or("Unknown");
        match subject.kind.as_str() {
            "Pod" if status["phase"] == "Succeeded" => Self::working_from(Timestamp::UNIX_EPOCH),
            "Pod" => Self::of_pods(pods),
            _ if is_about_pods(incident) => Self::of_pods(pods),
            "Application" if health != "Healthy" => {
                Self::Failing(format!("Argo CD reports {health}"))
            }
            // Flux turns Ready to Unknown at every run, so its times say nothing.
            _ if subject.api_version.contains(".toolkit.fluxcd.io/") => {
                Self::working_from(Timestamp::UNIX_EPOCH)
            }
            _ => {
                let objects = [object].into_iter().chain(autoscaler);
                let conditions = objects.filter_map(|one| one["status"]["conditions"].as_array());
                let changes = (conditions.flatten().chain([&status["health"]]))
                    .filter_map(|one| Timestamp::deserialize(&one["lastTransitionTime"]).ok());
                Self::working_from(changes.max().unwrap_or_default() + SETTLE)
            }
        }
    }

    fn working_from(steady_at: Timestamp) -> Self {
        Self::Working {
            steady_at,
            template: None,
        }
    }
}

/// A digest of the subject's pod template, if it is a workload.
pub fn template_of(object: &Value, incident: &Incident) -> Option<String> {
    let subject = &incident.spec.subject;
    let kind = stanch_kinds::Kind::of(&subject.api_version, &subject.kind)?;
    let template = object.pointer(kind.template)?.to_string();
    Some(names::sha256_hex(template.as_bytes())[..16].to_owned())
}

/// Whether the fault is one of pods, which then tell how their owner is.
pub fn is_about_pods(incident: &Incident) -> bool {
    use SignalClass as C;
    let spec = &incident.spec;
    spec.container.is_some()
        || matches!(spec.signal_class, Some(C::Scheduling | C::Eviction))
        || (spec.subject.is_custom()
            && (spec.reason == "FailedCreate"
                || matches!(spec.signal_class, Some(C::Memory | C::Volume | C::Node))))
}

/// Whether the condition is kept. A minor incident that has paged nobody is not worth the looks.
fn is_followed(incident: &Incident) -> bool {
    let status = incident.state();
    let has_page = status.notifications.iter().any(|to| to.thread.is_some());
    let decision = status.verdict.as_ref().map(|verdict| verdict.decision);
    if status.phase.is_closed() {
        decision == Some(Decision::Confirmed) && status.conditions.get(RECOVERED).is_some()
    } else {
        status.severity > Some(Severity::Low) || has_page
    }
}

/// How long after its last symptom the subject's status is first read.
fn first_reading(incident: &Incident) -> SignedDuration {
    let spec = &incident.spec;
    // No status shows whether these go on, so a healthy subject proves nothing.
    let is_unseen = matches!(
        spec.signal_class,
        None | Some(SignalClass::Alert | SignalClass::Other)
    ) || spec.reason == "VolumeResizeFailed";
    if is_unseen { QUIET_FOR } else { SETTLE }
}

pub fn needs_vitals(incident: &Incident, now: Timestamp) -> bool {
    is_followed(incident)
        && !is_recovered(incident)
        && last_symptom(incident).is_some_and(|last| last + first_reading(incident) <= now)
}

pub fn is_recovered(incident: &Incident) -> bool {
    incident.state().conditions.is_true(RECOVERED)
}

pub fn may_relapse(incident: &Incident) -> bool {
    is_recovered(incident) && is_followed(incident)
}

/// Whether `detect` has seen the fault again since the recovery.
pub fn has_relapsed(incident: &Incident) -> bool {
    let status = incident.state();
    let recovered = status.conditions.get(RECOVERED);
    let at = recovered.map(|recovered| recovered.last_transition_time.0.as_second());
    let relapsed = status.relapsed_at.as_ref().map(|at| at.0.as_second());
    may_relapse(incident) && relapsed >= at
}

/// How long there must be no symptom. A new template is someone's fix, and starts afresh.
fn silence_needed(relapses: Option<&Relapses>, template: Option<&String>) -> SignedDuration {
    match relapses {
        Some(relapses) if template.is_none_or(|now| Some(now) == relapses.template.as_ref()) => {
            QUIET_FOR.min(AFTER_RELAPSE * (1 << relapses.count.saturating_sub(1).min(2)))
        }
        _ => SETTLE,
    }
}

impl Step<'_> {
    /// Comes before a verdict closes the incident, so that a Confirmed one has the condition.
    pub(super) fn note_recovery(&mut self) {
        if !is_followed(self.incident) {
            return;
        }
        if has_relapsed(self.incident) {
            return self.relapse();
        }
        let Some(last) = last_symptom(self.incident).filter(|_| !is_recovered(self.incident))
        else {
            return;
        };
        let subject = self.incident.spec.subject.to_string();
        let is_due = needs_vitals(self.incident, self.now);
        let (reason, message) = match self.around.vitals.as_ref().filter(|_| is_due) {
            None if is_due && self.status().conditions.get(RECOVERED).is_some() => return,
            None => (SYMPTOM_IS_RECENT, "Its last symptom is recent".to_owned()),
            Some(Vitals::Working { .. }) if self.recovers_at() <= Some(self.now) => {
                return self.recover("Healthy", &format!("{subject} works again"));
            }
            Some(Vitals::Working { .. }) => (
                "Settling",
                format!("{subject} is up, but not yet for long enough to tell"),
            ),
            Some(Vitals::Absent(why)) if last + QUIET_FOR <= self.now => {
                let message = format!("{subject} has shown no symptom for an hour, and {why}");
                return self.recover("NothingRuns", &message);
            }
            Some(Vitals::Absent(why)) => (
                "NothingRuns",
                format!("{subject} cannot show a recovery: {why}"),
            ),
            Some(Vitals::Failing(why)) => {
                ("Unhealthy", format!("{subject} has not recovered: {why}"))
            }
            Some(Vitals::Unknown(why)) => {
                ("HealthUnknown", format!("{subject} cannot be read: {why}"))
            }
        };
        self.set(RECOVERED, false, reason, message);
    }

    /// Comes last, since a verdict drops the looks that were planned before it.
    pub(super) fn plan_recovery(&mut self) {
        if is_recovered(self.incident) {
            return;
        }
        if !is_followed(self.incident) {
            // Nothing keeps it current any more.
            return self.status_mut().conditions.remove(RECOVERED);
        }
        let Some(last) = last_symptom(self.incident) else {
            return;
        };
        let is_due = needs_vitals(self.incident, self.now);
        let at = match self.around.vitals.as_ref().filter(|_| is_due) {
            None if !is_due => last + first_reading(self.incident),
            Some(Vitals::Unknown(_)) => self.now + OPEN_RECHECK,
            _ => (self.now + SETTLE).min(self.recovers_at().unwrap_or(Timestamp::MAX)),
        };
        self.look_again_at(at);
    }

    /// When a subject that works now has recovered, if it goes on so.
    fn recovers_at(&self) -> Option<Timestamp> {
        let Some(Vitals::Working {
            steady_at,
            template,
        }) = &self.around.vitals
        else {
            return None;
        };
        let silence = silence_needed(self.status().relapses.as_ref(), template.as_ref());
        Some((last_symptom(self.incident)? + silence).max(*steady_at))
    }

    fn recover(&mut self, reason: &str, message: &str) {
        self.set(RECOVERED, true, reason, message);
        self.record(RECOVERED, message);
    }

    fn relapse(&mut self) {
        let template = self.around.template.clone();
        let before = self.status().relapses.as_ref();
        let count = before.map_or(0, |before| before.count).saturating_add(1);
        self.status_mut().relapses = Some(Relapses { count, template });
        let message = format!("The fault of {} is back", self.incident.spec.subject);
        self.set(RECOVERED, false, "Relapsed", &message);
        self.record("Relapsed", message);
    }
}
