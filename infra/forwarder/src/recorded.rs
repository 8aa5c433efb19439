//! Watch streams of a real kubelet, played second by second through the index, the backlog and
//! `detect`'s decisions. `docs/detection.md` describes the recordings.

use std::{collections::BTreeMap, fs::File, path::Path};

use flate2::read::GzDecoder;
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use serde_json::Value;
use stanch_api::{DetectionPolicySpec, Incident, Origin, Signal};
use stanch_decide::detection::{
    Snapshot,
    episode::{self, Step},
    guess_workload, is_urgent,
    observe::{self, Sighting},
    replay,
    seen::{Seen, SeenEvent},
};

use crate::{backlog::Backlog, index::Index, signals::WATCHED};

/// Each recording's incidents, as a class and a part of the headline. Those named `ok-` have none.
const EXPECTED: &str = "
    configmap-key           ContainerConfig couldn't find key
    cpu-throttle            Probe probe failed
    crash-log               CrashLoop exits with code
    daemonset-oom-kill      Memory ran out of memory
    daemonset-rollout-crashes CrashLoop exits with code 2
    emptydir-limit          Eviction EmptyDir
    ephemeral               Eviction ephemeral
    evicted-once            Eviction ephemeral
    exec-format             CrashLoop exits with code 255
    exec-timeout            Probe probe
    hostpath                Volume hostPath
    job-backoff             Job backoff limit
    job-deadline            Job deadline
    job-onfailure           CrashLoop exits with code 1
    limit-1mi               Memory limit is too low
    limit-4mi               Memory limit is too low
    limit-4mi-other-words   Memory limit is too low
    limit-512m              Memory limit is too low
    liveness-137            Probe Liveness probe failed
    liveness-hang-once      Probe Liveness probe failed
    liveness-slow           Probe Liveness probe failed
    missing-command         CrashLoop exits with code 128
    never-pull              ImagePull ErrImageNeverPull
    node-is-deleted         Scheduling no nodes
    node-kubelet-stopped    Node stopped posting
    node-oom                Node reclaim memory
    node-oom                Eviction low on resource
    node-orderly-reboot     Node rebooted
    node-power-cut          Node rebooted
    node-runtime-stopped    Node runtime
    node-shuts-down-gracefully Node shutting down
    nonroot                 ContainerConfig runAsNonRoot
    nonroot-named           ContainerConfig non-numeric user
    oom-20s                 Memory ran out of memory
    oom-child               Memory ran out of memory
    oom-cronjob             Memory ran out of memory
    oom-init                Memory ran out of memory
    oom-near-system-oom     Memory ran out of memory
    oom-podlevel            Memory ran out of memory
    oom-podlevel-shared     Memory ran out of memory
    oom-resize              Memory ran out of memory
    oom-resize-up           Memory ran out of memory
    oom-sidecar             Memory ran out of memory
    oom-start               Memory ran out of memory
    oom-then-job            Memory ran out of memory
    oom-tmpfs               Memory ran out of memory
    oom-two                 Memory container app ran out of memory
    oom-two                 Memory container worker ran out of memory
    poststart               CrashLoop postStart hook
    preempted-with-no-room-left Scheduling Insufficient cpu
    readiness-port          Probe Readiness probe failed
    readonly-root           CrashLoop exits with code 1
    restart-rule-leaves-a-container-down CrashLoop exits with code 3
    restart-rule-loops      CrashLoop exits with code 42
    rollout-crash           CrashLoop exits with code
    rollout-crash-noprobe   CrashLoop exits with code 2
    rollout-oom             Memory ran out of memory
    secret-volume           Volume not found
    startup-never           Probe Startup probe failed
    statefulset-is-put-right-after-the-diagnosis CrashLoop exits with code 2
    statefulset-is-put-right-at-once CrashLoop exits with code 2
    statefulset-rollout-is-stuck CrashLoop exits with code 2
    tag-missing             ImagePull cannot pull
    unauthorized            ImagePull cannot pull
";

#[derive(Deserialize)]
struct Change {
    at: Timestamp,
    r#type: String,
    object: Value,
}

#[derive(Default)]
struct Player {
    /// What the API server holds, by UID.
    objects: BTreeMap<String, Seen>,
    events: BTreeMap<String, SeenEvent>,
    index: Index,
    backlog: Backlog,
    incidents: Vec<Incident>,
}

impl Player {
    fn play(file: &Path) -> Vec<Incident> {
        let lines = serde_json::Deserializer::from_reader(std::io::BufReader::new(GzDecoder::new(
            File::open(file).unwrap(),
        )));
        let mut player = Self::default();
        let mut now = None;
        for change in lines.into_iter::<Change>() {
            let change = change.unwrap();
            let clock = now.get_or_insert(change.at);
            while *clock < change.at {
                player.detect(*clock);
                *clock += SignedDuration::from_secs(1);
            }
            // A bookmark only says that the watch lasted until then.
            if change.r#type != "BOOKMARK" {
                player.watch(&change);
            }
        }
        player.detect(now.unwrap());
        player.incidents
    }

    fn watch(&mut self, change: &Change) {
        let (object, is_deleted) = (&change.object, change.r#type == "DELETED");
        let [api_version, kind] = ["apiVersion", "kind"].map(|key| object[key].as_str().unwrap());
        let uid = object["metadata"]["uid"].as_str().unwrap().to_owned();
        let watched = WATCHED.iter().map(|row| row.1).find(|name| *name == kind);
        let mut sightings: Vec<Sighting> = Vec::new();
        if kind == "Event" && is_deleted {
            self.events.remove(&uid);
        } else if kind == "Event" {
            let event = SeenEvent::deserialize(object).unwrap();
            sightings.extend(observe::event(&event, |about| self.index.about(about)));
            self.events.insert(uid, event);
        } else {
            let seen = Seen::decode(api_version, kind, object).unwrap();
            if is_deleted {
                self.index.delete(kind, &seen);
                self.objects.remove(&uid);
            } else {
                sightings.extend(
                    watched
                        .into_iter()
                        .flat_map(|kind| self.index.apply(kind, &seen)),
                );
                self.objects.insert(uid, seen);
            }
        }
        for sighting in sightings {
            let workload = format!("recorded/{}", guess_workload(&sighting.source.about));
            let is_unwell = || self.index.stands(Origin::Event, &sighting.source);
            let urgent = is_urgent(&sighting.shape, &sighting.source.about.object, is_unwell);
            let signal = sighting.into_signal(change.at);
            self.backlog.add(&workload, signal, urgent, change.at);
        }
    }

    fn detect(&mut self, now: Timestamp) {
        let stands = |origin, source: &_| self.index.stands(origin, source);
        let messages = [true, false].map(|urgent| self.backlog.take(urgent, &stands, now));
        for message in messages.into_iter().flatten() {
            let snapshot = self.read(&message.signals);
            for fault in replay::faults(
                &message.signals,
                &snapshot,
                DetectionPolicySpec::default(),
                now,
            ) {
                let index = match episode::step(&fault, &self.incidents, now) {
                    Step::Skip => continue,
                    Step::Count(index) => index,
                    Step::Open(incident) => {
                        self.incidents.push(*incident);
                        self.incidents.len() - 1
                    }
                };
                episode::count_into(
                    &mut self.incidents[index],
                    &fault,
                    &[],
                    SignedDuration::ZERO,
                    now,
                );
            }
        }
    }

    /// Reads only what `detect` would ask for.
    fn read(&self, signals: &[Signal]) -> Snapshot {
        let mut snapshot = Snapshot::default();
        while let Some(address) = snapshot.wanted(signals).pop_first() {
            let mut objects = self.objects.values();
            if let Some(found) = objects.find(|seen| seen.reference().has_name_of(&address)) {
                snapshot.insert(found.clone());
            }
            snapshot.insert_absent(address);
        }
        if !snapshot.wanted_kills(signals).is_empty() {
            for event in self.events.values() {
                snapshot.insert_kill(event.clone());
            }
        }
        snapshot
    }
}

#[test]
fn each_recorded_fault_is_one_incident_of_its_class_and_each_healthy_run_is_silent() {
    let mut expected: BTreeMap<&str, Vec<(&str, &str)>> = BTreeMap::new();
    for row in EXPECTED.trim().lines() {
        let (name, incident) = row.trim().split_once(' ').unwrap();
        expected
            .entry(name)
            .or_default()
            .push(incident.trim().split_once(' ').unwrap());
    }
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/recordings");
    let mut wrong = Vec::new();
    for file in std::fs::read_dir(folder).unwrap() {
        let file = file.unwrap().path();
        let name = file.file_prefix().unwrap().to_str().unwrap();
        let wanted = expected.remove(name).unwrap_or_default();
        assert_eq!(wanted.is_empty(), name.starts_with("ok-"), "{name}");
        let opened: Vec<_> = Player::play(&file)
            .into_iter()
            .map(|incident| {
                (
                    incident.spec.signal_class.unwrap().to_string(),
                    incident.spec.symptom.unwrap(),
                )
            })
            .collect();
        let is_right = opened.len() == wanted.len()
            && (opened.iter().zip(&wanted)).all(|((class, headline), (wanted, part))| {
                class == wanted && headline.contains(part)
            });
        if !is_right {
            wrong.push(format!("{name}: {opened:?}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    assert!(expected.is_empty(), "these have no recording: {expected:?}");
}
