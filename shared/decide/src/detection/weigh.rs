//! Whether live status bears a signal out. Anyone can write an Event, and any signal can be stale.

use jiff::Timestamp;
use stanch_api::{DetectionPolicySpec, Origin, Shape, SignalClass, Source};

use super::{
    Reservation,
    classify::{class_of, is_noise, is_routine},
    observe::Sighting,
    pod::{SIGKILL, is_backing_off},
    seen::{ContainerStatus, Seen},
    snapshot::Place,
};

/// How long a pod may wait for a node, a volume or its network before that is a symptom.
const PATIENCE_SECONDS: i64 = 30;
const ROUTINE_COUNT: u64 = 10;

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
    pub place: &'a Place<'a>,
    /// What the object's status shows now.
    pub live: &'a [Sighting],
    pub observed_at: Timestamp,
    pub now: Timestamp,
}

type Weighed = Result<Weight, Reservation>;

impl<'a> Scales<'a> {
    /// The symptom in live status of which an Event of this class is only a consequence.
    pub fn cause_of(&self, event: &Shape, class: SignalClass) -> Option<&'a Sighting> {
        use SignalClass as C;
        let causes: &[C] = match class {
            _ if event.origin != Origin::Event => &[],
            C::CrashLoop | C::Probe => &[C::Memory, C::CrashLoop],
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
            .is_some_and(|name| self.place.is_retired(name))
        {
            return Err(Reservation::RetiredTemplate);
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

    fn is_old(&self, source: &Source) -> bool {
        source.last > 0
            && self.observed_at.as_second() - source.last > self.policy.lookback.0.as_secs()
    }

    fn status(&self, shape: &Shape, class: SignalClass, source: &Source) -> Weighed {
        use SignalClass as C;
        let standing = self
            .live
            .iter()
            .any(|live| live.standing && live.source.id == source.id);
        let happened = matches!(class, C::Memory | C::CrashLoop | C::Eviction | C::Job);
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
            (C::CrashLoop, None) => Err(Reservation::Gone),
            (C::CrashLoop, Some(pod))
                if shape.exit_code != Some(SIGKILL) && !self.is_looping(pod, shape) =>
            {
                Ok(Weight {
                    min_count: ROUTINE_COUNT,
                    ..weight
                })
            }
            (C::Scheduling, _) => Ok(Weight {
                min_seconds: PATIENCE_SECONDS,
                ..weight
            }),
            _ => Ok(weight),
        }
    }

    /// One exit, after which the container ran on, is not a loop.
    fn is_looping(&self, pod: &Seen, shape: &Shape) -> bool {
        const SLOWEST_LOOP_SECONDS: i64 = 6 * 3600;
        let age = pod
            .status
            .start_time
            .map_or(0, |start| self.observed_at.as_second() - start.as_second());
        containers(pod, shape).any(|container| {
            let deaths = i64::from(container.restart_count)
                + i64::from(container.state.terminated.is_some());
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
            C::Volume | C::Node => is_past_setup(pod),
            // Its status would show the failure, and would then be taken as the cause.
            _ => containers(pod, shape).any(|container| container.state.waiting.is_none()),
        };
        if contradicted || !pod.is_unwell() {
            return Err(Reservation::Recovered);
        }
        Ok(Weight {
            standing: true,
            min_count: 1,
            min_seconds: PATIENCE_SECONDS,
        })
    }

    fn probe(&self, pod: &Seen, shape: &Shape, source: &Source) -> Weighed {
        let container = containers(pod, shape).min_by_key(|container| container.ready);
        let running_since =
            container.and_then(|container| container.state.running.as_ref()?.started_at);
        let since = running_since
            .or(pod.status.start_time)
            .or(pod.metadata.creation_timestamp);
        let started_by = since.map_or(0, |since| {
            since.as_second() + self.policy.startup_grace.0.as_secs()
        });
        let restarted = container.is_some_and(|container| container.restart_count > 0);
        // A probe that has had the container killed is past excusing.
        let has_killed = restarted
            && !shape.symptom.starts_with("Readiness")
            && !self.is_old(source)
            && container
                .and_then(|c| c.last_state.terminated.as_ref()?.finished_at)
                .is_some_and(|end| (end.as_second() - source.last).abs() < 120);
        if has_killed {
            return Ok(Weight {
                min_count: 3,
                ..Weight::default()
            });
        }
        let ready = container.map_or(!pod.is_unwell(), |container| container.ready);
        let starting = container.is_some_and(|container| {
            container.started == Some(false) && container.state.running.is_some()
        });
        if starting
            || started_by
                > if ready {
                    source.last
                } else {
                    self.now.as_second()
                }
        {
            return Err(Reservation::Starting);
        }
        if !ready {
            return Ok(Weight {
                standing: true,
                min_count: 1,
                min_seconds: PATIENCE_SECONDS,
            });
        }
        // Ready pods miss the odd probe. One a minute, while it goes on, is flapping.
        let often = source.last - source.first <= 60 * i64::from(source.count);
        let first_after_start = source.first > started_by || source.last - started_by > 300;
        if often
            && first_after_start
            && u64::from(source.count) >= ROUTINE_COUNT
            && !self.is_old(source)
        {
            Ok(Weight::default())
        } else {
            Err(Reservation::Recovered)
        }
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
        let has_all_pods = object
            .spec
            .replicas
            .is_some_and(|wanted| object.status.replicas.is_some_and(|made| made >= wanted));
        let recovered = match class {
            C::Delivery => {
                object.condition("Ready", "True").is_some()
                    || (object.status.health.status == "Healthy" && self.live.is_empty())
            }
            C::Quota | C::Rollout => has_all_pods || object.condition("Complete", "True").is_some(),
            C::Job => object.condition("Failed", "True").is_none(),
            C::Autoscaler => object
                .condition("ScalingActive", "True")
                .or(object.condition("Ready", "True"))
                .is_some(),
            _ => false,
        };
        if recovered {
            Err(Reservation::Recovered)
        } else {
            Ok(Weight::default())
        }
    }
}

/// The status of the symptom's container, or of every container if it names none.
fn containers<'a>(pod: &'a Seen, shape: &'a Shape) -> impl Iterator<Item = &'a ContainerStatus> {
    let all = shape
        .container
        .is_none()
        .then_some(&pod.status.container_statuses);
    let named = pod
        .container_statuses()
        .filter(|status| Some(&status.name) == shape.container.as_ref());
    named.chain(all.into_iter().flatten())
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
