//! Judging a resource that Stanch may not read by what it owns.

use k8s_openapi::api::{apps::v1::ReplicaSet, core::v1::Pod};

use super::{Health, Vitals};

const SHORT: &str = "it has fewer pods than it wants";

pub struct Owned {
    pub sets: Vec<ReplicaSet>,
    /// Its own, and those of its ReplicaSets and Jobs.
    pub pods: Vec<Pod>,
}

impl Owned {
    /// A pod that cannot be created shows in no pod's status.
    fn is_short(&self) -> bool {
        self.sets.iter().any(|set| {
            let wanted = set.spec.as_ref().and_then(|spec| spec.replicas);
            set.status.as_ref().map_or(0, |status| status.replicas) < wanted.unwrap_or(1)
        })
    }

    pub fn health(&self) -> Health {
        if self.is_short() {
            Health::Unhealthy(SHORT.to_owned())
        } else {
            Health::of_pods(&self.pods)
        }
    }

    pub fn vitals(&self) -> Vitals {
        if self.is_short() {
            Vitals::Failing(SHORT.to_owned())
        } else {
            Vitals::of_pods(&self.pods)
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;
    use crate::triage::{is_about_pods, tests::incident};

    #[test]
    fn an_owner_whose_pods_cannot_be_created_is_failing_until_it_has_them_all() {
        let mut blocked = incident("api", "Quota", "Critical");
        blocked.spec.reason = "FailedCreate".into();
        blocked.spec.subject.api_version = "argoproj.io/v1alpha1".into();
        blocked.spec.subject.kind = "Rollout".into();
        assert!(is_about_pods(&blocked));

        let ready = json!({ "type": "Ready", "status": "True" });
        let pod = json!({ "status": { "phase": "Running", "conditions": [ready] } });
        for (made, is_failing) in [(0, true), (1, true), (2, false)] {
            let set = json!({ "spec": { "replicas": 2, "selector": {} }, "status": { "replicas": made } });
            let owned = Owned {
                sets: vec![from_value(set).unwrap()],
                pods: vec![from_value(pod.clone()).unwrap(); made],
            };
            assert_eq!(
                matches!(owned.vitals(), Vitals::Failing(_)),
                is_failing,
                "{made}"
            );
            assert_eq!(owned.health() != Health::Healthy, is_failing, "{made}");
        }
    }
}
