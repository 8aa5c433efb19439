//! Whether live status bears a signal out. Anyone can write an Event, and any signal can be stale.

use jiff::Timestamp;
use stanch_api::{DetectionPolicySpec, Origin, Shape, SignalClass, Source};

use super::{
    Reservation,
    classify::{class_of, is_noise, is_routine},
    observe::Sighting,
    pod::is_backing_off,
    seen::{ContainerStatus, Seen},
    snapshot::Place,
};
use crate::workload::{DEFAULT_RETRIES, OomKill, Runs, SIGKILL, SIGTERM, autoscaler::Scaling};

/// How long a pod may wait for a node, a volume or its network before that is a symptom.
pub(super) const PATIENCE_SECONDS: i64 = 30;
const DRAIN_SECONDS: i64 = 120;
const PREEMPTION_SECONDS: i64 = 300;
pub(super) const ROUTINE_COUNT: u64 = 10;
/// A Job's container that has failed this often is a fault, however many retries are left.
const MAX_QUIET_RETRIES: u32 = 10;

/// What a believable symptom needs before it opens an incident, unless the policy says otherwise.
#[derive(Clone, Copy, Debug, Default)]
pub struct Weight {
    /// Live status shows that it goes on.
    pub standing: bool,
    pub min_count: u64,
    pub min_seconds: i64,
}

pub struct Scales<'a> {
    pub policy: &'a DetectionPolicySpec,
    pub snapshot: &'a super::Snapshot,
    pub place: &'a Place<'a>,
    /// What the object's status shows now.
    pub live: &'a [Sighting],
    pub observed_at: Timestamp,
    pub now: Timestamp,
}

pub(super) type Weighed = Result<Weight, Reservation>;

impl<'a> Scales<'a> {
    /// The symptom in live status of which an Event of this class is only a consequence.
    pub fn cause_of(&self, event: &Shape, class: SignalClass) -> Option<&'a Sighting> {
        use SignalClass as C;
        let causes: &[C] = match class {
            _ if event.origin != Origin::Event => &[],
            C::CrashLoop => &[C::Memory, C::CrashLoop, C::Probe],
            C::Probe => &[C::Memory, C::CrashLoop],
            C::ContainerConfig => &[C::ContainerConfig, C::Memory, C::CrashLoop],
            C::Other if event.reason.ends_with(super::pod::OOM_KILLED) => &[C::Memory],
            C::ImagePull | C::Eviction | C::Job => std::slice::from_ref(&class),
            _ => &[],
        };
        let explains = |live: &&Sighting| {
            let class = class_of(&live.shape, &live.source.about.object);
            causes.contains(&class)
                && (event.container.is_none()
                    || live.shape.container.is_none()
                    || event.container == live.shape.container)
                && self
                    .weigh(&live.shape, class, &live.source)
                    .is_ok_and(|weight| weight.min_count <= 1)
        };
        // An earlier kill in `lastState` must not hide the one in `state`.
        self.live
            .iter()
            .filter(explains)
            .max_by_key(|live| (live.standing, live.source.last))
    }

    pub fn weigh(&self, shape: &Shape, class: SignalClass, source: &Source) -> Weighed {
        if shape
            .container
            .as_ref()
            .is_some_and(|name| self.place.is_retired(name, class == SignalClass::Memory))
        {
            return Err(Reservation::RetiredTemplate);
        }
        if class == SignalClass::Eviction && self.place.is_abandoned {
            return Err(Reservation::Gone);
        }
        if class == SignalClass::CrashLoop && self.has_retries_left(shape) {
            return Err(Reservation::Retrying);
        }
        match shape.origin {
            Origin::Alert => Ok(Weight {
                standing: true,
                ..Weight::default()
            }),
            Origin::Status => self.status(shape, class, source),
            Origin::Event if is_noise(shape, class) => Err(Reservation::Routine),
            Origin::Event => {
                let weight = if source.about.object.kind == "Pod" {
                    self.pod_event(shape, class, source)?
                } else {
                    self.other_event(class)?
                };
                let min_count = if is_routine(shape) {
                    ROUTINE_COUNT
                } else {
                    weight.min_count
                };
                Ok(Weight {
                    min_count,
                    ..weight
                })
            }
        }
    }

    pub(super) fn is_old(&self, source: &Source) -> bool {
        source.last > 0
            && self.observed_at.as_second() - source.last > self.policy.lookback.0.as_secs()
    }

    fn status(&self, shape: &Shape, class: SignalClass, source: &Source) -> Weighed {
        use SignalClass as C;
        let standing = self
            .live
            .iter()
            .any(|live| live.standing && live.source.id == source.id);
        let happened = matches!(
            class,
            C::Memory | C::CrashLoop | C::Probe | C::Eviction | C::Job
        );
        if !standing && !happened {
            return Err(Reservation::Recovered);
        }
        if !standing && self.is_old(source) {
            return Err(Reservation::Old);
        }
        let weight = Weight {
            standing,
            ..Weight::default()
        };
        let pod = self.place.object.filter(|pod| !pod.is_stopping());
        match (class, pod) {
            // Only a parent's template can still tell whether a pod that is gone was a current one.
            (C::Memory, None)
                if self.place.parent.is_none() && !self.place.subject.kind.ends_with("Job") =>
            {
                Err(Reservation::Gone)
            }
            (C::CrashLoop | C::Probe, None) => Err(Reservation::Gone),
            (C::CrashLoop, Some(pod)) => self.crash(pod, shape, source, weight),
            (C::Scheduling, _) => Ok(Weight {
                min_seconds: patience(shape, pod),
                ..weight
            }),
            _ => Ok(weight),
        }
    }

    fn crash(&self, pod: &Seen, shape: &Shape, source: &Source, weight: Weight) -> Weighed {
        let Some(status) = containers(pod, shape).next() else {
            return Ok(Weight {
                min_count: ROUTINE_COUNT,
                ..weight
            });
        };
        if stopped_with_sandbox(pod, status, source.last) {
            return Err(Reservation::SandboxStopped);
        }
        let has_just_ended = status.state.terminated.is_some() && !pod.is_finished();
        let spec = pod.container(&status.name);
        if has_just_ended && spec.is_some_and(|spec| spec.restart_policy == "Never") {
            // It stays down, unless one of its restart rules soon says otherwise.
            Ok(Weight {
                min_seconds: PATIENCE_SECONDS,
                ..weight
            })
        } else if has_just_ended && matches!(shape.exit_code, Some(SIGKILL | SIGTERM)) {
            // Until the restart, it may yet turn out to be an OOM kill, or the node's shutdown.
            Err(Reservation::TooBrief)
        } else if shape.exit_code == Some(SIGKILL) || self.is_looping(pod, shape) {
            Ok(weight)
        } else {
            Ok(Weight {
                min_count: ROUTINE_COUNT,
                ..weight
            })
        }
    }

    /// The last back-off is not waited out: the Job fails as that run starts, and its log goes.
    fn has_retries_left(&self, shape: &Shape) -> bool {
        let job = self.place.maker();
        let (Some(pod), Some(job), Some(retries)) =
            (self.place.object, job, job.and_then(|job| job.retries))
        else {
            return false;
        };
        let deaths = containers(pod, shape)
            .map(ContainerStatus::deaths)
            .max()
            .unwrap_or(0);
        // Restarts by a container's own rules do not count against the Job's limit.
        if pod.spec.restart_policy != "OnFailure" {
            return deaths < DEFAULT_RETRIES;
        }
        // The Job adds up the restarts of all its pods.
        let is_down = containers(pod, shape).any(|own| own.deaths() > own.restart_count);
        let used = self
            .snapshot
            .restarts_under(&job.reference)
            .saturating_add(is_down.into());
        used < retries && deaths < MAX_QUIET_RETRIES
    }

    /// One exit, after which the container ran on, is not a loop.
    fn is_looping(&self, pod: &Seen, shape: &Shape) -> bool {
        const SLOWEST_LOOP_SECONDS: i64 = 6 * 3600;
        let age = pod
            .status
            .start_time
            .map_or(0, |start| self.observed_at.as_second() - start.as_second());
        containers(pod, shape).any(|container| {
            let deaths = i64::from(container.deaths());
            is_backing_off(container) || (deaths >= 3 && age / deaths <= SLOWEST_LOOP_SECONDS)
        }) || pod.status.phase == "Failed"
    }

    fn pod_event(&self, shape: &Shape, class: SignalClass, source: &Source) -> Weighed {
        use SignalClass as C;
        let pod = self
            .place
            .object
            .filter(|pod| !pod.is_stopping() && !pod.is_finished());
        let pod = match (class, pod) {
            // Its status will say so, if it is true.
            (C::Eviction, Some(_)) => return Err(Reservation::Recovered),
            (C::Other | C::Eviction, _) => return Ok(Weight::default()),
            (_, None) => return Err(Reservation::Gone),
            (_, Some(pod)) => pod,
        };
        if class == C::Probe {
            return self.probe(pod, shape, source);
        }
        let contradicted = match class {
            C::Scheduling => !pod.spec.node_name.is_empty(),
            C::Volume | C::Node | C::Memory => is_past_setup(pod),
            // Its status will show that kill, as a Memory fault.
            C::ContainerConfig if OomKill::is_told_in(&shape.symptom) => true,
            // Its status would show the failure, and would then be taken as the cause.
            _ => containers(pod, shape).any(|container| container.state.waiting.is_none()),
        };
        if contradicted || !pod.is_unwell() {
            return Err(Reservation::Recovered);
        }
        Ok(Weight {
            standing: true,
            min_count: 1,
            min_seconds: patience(shape, Some(pod)),
        })
    }

    fn other_event(&self, class: SignalClass) -> Weighed {
        use SignalClass as C;
        let Some(object) = self.place.object else {
            let gone = self.place.is_gone && class != C::Other;
            return if gone {
                Err(Reservation::Gone)
            } else {
                Ok(Weight::default())
            };
        };
        let workload = object
            .workload
            .as_deref()
            .filter(|w| matches!(w.kind.runs, Runs::Always(_)));
        let has_all_pods = workload.is_some_and(|w| w.replicas.existing >= w.replicas.desired);
        let recovered = match class {
            C::Delivery => {
                object.condition("Ready", "True").is_some()
                    || (object.status.health.status == "Healthy" && self.live.is_empty())
            }
            C::Quota | C::Rollout => has_all_pods || object.condition("Complete", "True").is_some(),
            C::Job => object.condition("Failed", "True").is_none(),
            C::Autoscaler => {
                object.scaling() != Scaling::Inactive || object.condition("Ready", "True").is_some()
            }
            _ => false,
        };
        if recovered {
            Err(Reservation::Recovered)
        } else {
            Ok(Weight::default())
        }
    }
}

/// A pod that a drain has displaced waits for the node to return, or for another to take its place.
/// One that has preempted others has its place already, and waits out their grace periods.
fn patience(shape: &Shape, pod: Option<&Seen>) -> i64 {
    if pod.is_some_and(|pod| {
        pod.spec.node_name.is_empty() && !pod.status.nominated_node_name.is_empty()
    }) {
        PREEMPTION_SECONDS
    } else if shape.symptom.contains("were unschedulable") {
        DRAIN_SECONDS
    } else {
        PATIENCE_SECONDS
    }
}

/// The status of the symptom's container, or of every container if it names none.
pub(super) fn containers<'a>(
    pod: &'a Seen,
    shape: &'a Shape,
) -> impl Iterator<Item = &'a ContainerStatus> {
    let all = shape
        .container
        .is_none()
        .then_some(&pod.status.container_statuses);
    let named = pod
        .container_statuses()
        .filter(|status| Some(&status.name) == shape.container.as_ref());
    named.chain(all.into_iter().flatten())
}

/// Whether a run ended because the pod's whole sandbox did, as when its node shuts down. The kubelet
/// then reports the sandbox gone, and later the time of a new one.
fn stopped_with_sandbox(pod: &Seen, container: &ContainerStatus, ended: i64) -> bool {
    let sandbox = |status| pod.condition("PodReadyToStartContainers", status);
    let made = sandbox("True").and_then(|ready| ready.last_transition_time);
    let was_made_again = container.restart_count > 0
        && ended > 0
        && made.is_some_and(|made| made.as_second() > ended);
    // A sandbox that keeps being made again is a fault, and ends in a back-off.
    !pod.is_finished()
        && !is_backing_off(container)
        && (sandbox("False").is_some() || was_made_again)
}

/// Whether the pod's volumes and network were set up, which it can be while it is still Pending.
fn is_past_setup(pod: &Seen) -> bool {
    let has_moved_on = |state: &super::seen::State| {
        let is_held = |wait: &super::seen::Spell| {
            matches!(wait.reason.as_str(), "ErrImagePull" | "ImagePullBackOff")
        };
        state.running.is_some()
            || state.terminated.is_some()
            || state.waiting.as_deref().is_some_and(is_held)
    };
    pod.status.phase == "Running"
        || pod
            .container_statuses()
            .any(|container| has_moved_on(&container.state))
}
