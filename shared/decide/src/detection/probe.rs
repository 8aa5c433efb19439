//! Whether a failing probe is a fault, or a start, a stop or the odd miss.

use stanch_api::{Shape, Source};

use super::{
    Reservation,
    pod::is_backing_off,
    seen::Seen,
    weigh::{PATIENCE_SECONDS, ROUTINE_COUNT, Scales, Weighed, Weight, containers},
};

impl Scales<'_> {
    pub(super) fn probe(&self, pod: &Seen, shape: &Shape, source: &Source) -> Weighed {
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
        // A container that has ended is not ready either, and its exit is the symptom.
        let is_down = container.is_some_and(|c| c.state.terminated.is_some() || is_backing_off(c));
        if is_down && shape.symptom.starts_with("Readiness") {
            return Err(Reservation::Recovered);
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
}
