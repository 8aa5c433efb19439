//! The workloads for which a failed delivery only waits. Their incidents are the ones to follow.

use stanch_api::{ObjectRef, Shape, SignalClass};

use super::{classify::class_of, family::Family, observe::ONE_OF};

const MAX_NAMED: usize = 16;
const MAX_PER_RELEASE: usize = 64;

/// The failure is explained once something in every group has an incident.
#[derive(Clone, Debug, Default)]
pub struct Blamed(Vec<Vec<ObjectRef>>);

impl Blamed {
    pub(super) fn by(subject: &ObjectRef, shape: &Shape, message: &str, family: &Family) -> Self {
        if class_of(shape, subject) != SignalClass::Delivery {
            return Self::default();
        }
        let is_release = subject.kind == "HelmRelease";
        let has_timed_out = [
            "timed out waiting for the condition",
            "context deadline exceeded",
            "not ready",
        ]
        .iter()
        .any(|part| message.contains(part));
        let (mut named, waits) = match shape.reason.as_str() {
            "HealthCheckFailed" | "Degraded" => (named_in(message), false),
            "UpgradeFailed" | "InstallFailed" => (named_in(message), has_timed_out),
            // It takes the place of the failure that it answers.
            "RollbackSucceeded" => (Vec::new(), true),
            _ => return Self::default(),
        };
        // Helm does not say what it waited for.
        if named.is_empty() && is_release && waits {
            named.push(subject.clone());
        }
        let groups = named.into_iter().map(|one| {
            let workloads = family.workloads_of(&one).take(MAX_PER_RELEASE);
            let mut group: Vec<_> = workloads.cloned().collect();
            group.push(one);
            group
        });
        if message.contains(ONE_OF) {
            Self(vec![groups.flatten().collect()])
        } else {
            Self(groups.collect())
        }
    }

    pub fn all(&self) -> impl Iterator<Item = &ObjectRef> {
        self.0.iter().flatten()
    }

    pub fn is_explained(&self, has_incident: impl Fn(&ObjectRef) -> bool) -> bool {
        !self.0.is_empty() && self.0.iter().all(|group| group.iter().any(&has_incident))
    }
}

/// The objects that a failed health check names, as in `[Deployment/shop/web status: ...]`.
fn named_in(message: &str) -> Vec<ObjectRef> {
    let words = message.split([' ', '[', ']', ',']);
    let named = words.filter_map(|word| match *word.split('/').collect::<Vec<_>>() {
        [kind, namespace, name] => ObjectRef {
            api_version: "v1".into(),
            kind: kind.into(),
            namespace: Some(namespace.into()),
            name: name.into(),
            uid: None,
        }
        .into_valid(),
        _ => None,
    });
    named.take(MAX_NAMED).collect()
}
