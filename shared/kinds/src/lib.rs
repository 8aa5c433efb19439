//! The kinds that run pods from a template. Detection, evidence, rules, triage, verification and the
//! edit engine all read this one table, so a new kind is a new row.
//!
//! Places in an object are JSON pointers.

pub mod pod;

#[derive(Debug, PartialEq, Eq)]
pub struct Kind {
    pub name: &'static str,
    /// What kubectl also takes for it.
    pub short_name: &'static str,
    pub api_version: &'static str,
    /// Where its pod template is.
    pub template: &'static str,
    pub runs: Runs,
    /// The kind that stands between it and its pods.
    pub makes: Option<&'static str>,
    pub history: History,
    /// Whether another workload usually makes it, and is then the one that people know.
    pub is_intermediate: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Runs {
    /// It keeps pods running, and counts them here.
    Always(Counts),
    /// It runs pods until enough have succeeded, or it has used up the retries given here.
    Once { retries: &'static str },
    /// It starts as many pods as are given here, from time to time.
    OnSchedule { parallelism: &'static str },
}

#[derive(Debug, PartialEq, Eq)]
pub struct Counts {
    pub desired: &'static str,
    pub existing: &'static str,
    pub updated: &'static str,
    pub ready: &'static str,
    pub available: &'static str,
}

/// Where a kind keeps its earlier templates.
#[derive(Debug, PartialEq, Eq)]
pub enum History {
    None,
    /// In the ReplicaSets that it makes, which the annotation `number` orders and whose pods have
    /// the label `hash`.
    ReplicaSets {
        number: &'static str,
        hash: &'static str,
    },
    /// In ControllerRevisions. A pod is up to date if its `label` has the value at `current`.
    ControllerRevisions {
        label: &'static str,
        current: &'static str,
    },
}

const REPLICAS: Counts = Counts {
    desired: "/spec/replicas",
    existing: "/status/replicas",
    updated: "/status/updatedReplicas",
    ready: "/status/readyReplicas",
    available: "/status/availableReplicas",
};

pub static KINDS: [Kind; 6] = [
    Kind {
        name: "Deployment",
        short_name: "deploy",
        api_version: "apps/v1",
        template: "/spec/template",
        runs: Runs::Always(REPLICAS),
        makes: Some("ReplicaSet"),
        history: History::ReplicaSets {
            number: "deployment.kubernetes.io/revision",
            hash: "pod-template-hash",
        },
        is_intermediate: false,
    },
    Kind {
        name: "StatefulSet",
        short_name: "sts",
        api_version: "apps/v1",
        template: "/spec/template",
        runs: Runs::Always(REPLICAS),
        makes: None,
        history: History::ControllerRevisions {
            label: "controller-revision-hash",
            current: "/status/updateRevision",
        },
        is_intermediate: false,
    },
    Kind {
        name: "DaemonSet",
        short_name: "ds",
        api_version: "apps/v1",
        template: "/spec/template",
        runs: Runs::Always(Counts {
            desired: "/status/desiredNumberScheduled",
            existing: "/status/currentNumberScheduled",
            updated: "/status/updatedNumberScheduled",
            ready: "/status/numberReady",
            available: "/status/numberAvailable",
        }),
        makes: None,
        history: History::ControllerRevisions {
            label: "pod-template-generation",
            // Unlike `metadata.generation`, this moves only with the template.
            current: "/metadata/annotations/deprecated.daemonset.template.generation",
        },
        is_intermediate: false,
    },
    Kind {
        name: "CronJob",
        short_name: "cj",
        api_version: "batch/v1",
        template: "/spec/jobTemplate/spec/template",
        runs: Runs::OnSchedule {
            parallelism: "/spec/jobTemplate/spec/parallelism",
        },
        makes: Some("Job"),
        history: History::None,
        is_intermediate: false,
    },
    Kind {
        name: "Job",
        short_name: "job",
        api_version: "batch/v1",
        template: "/spec/template",
        runs: Runs::Once {
            retries: "/spec/backoffLimit",
        },
        makes: None,
        history: History::None,
        is_intermediate: true,
    },
    Kind {
        name: "ReplicaSet",
        short_name: "rs",
        api_version: "apps/v1",
        template: "/spec/template",
        runs: Runs::Always(Counts {
            // It rolls nothing out, so every pod that it has is as new as it will get.
            updated: REPLICAS.existing,
            ..REPLICAS
        }),
        makes: None,
        history: History::None,
        is_intermediate: true,
    },
];

impl Kind {
    /// For where only a name is given, as on a command line.
    pub fn named(name: &str) -> Option<&'static Self> {
        KINDS.iter().find(|kind| kind.name == name)
    }

    /// Operators reuse these names in their own groups, with other fields.
    pub fn of(api_version: &str, name: &str) -> Option<&'static Self> {
        Self::named(name).filter(|kind| group(kind.api_version) == group(api_version))
    }

    /// Whether a change to its template in Git reaches its pods. The intermediate kinds either
    /// refuse one or keep the pods that they have.
    pub fn is_editable(&self) -> bool {
        !self.is_intermediate
    }

    /// Whether it keeps pods running, and replaces them when its template changes.
    pub fn rolls_out(&self) -> bool {
        self.history != History::None
    }
}

/// The group of an API version, which is empty for the core one.
pub fn group(api_version: &str) -> &str {
    api_version.rsplit_once('/').map_or("", |(group, _)| group)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_kind_makes_is_an_intermediate_kind_of_the_table() {
        for made in KINDS.iter().filter_map(|kind| kind.makes) {
            assert!(Kind::named(made).is_some_and(|kind| kind.is_intermediate));
        }
    }

    #[test]
    fn an_operators_kind_of_the_same_name_is_not_in_the_table() {
        assert!(Kind::of("apps/v1", "StatefulSet").is_some());
        assert!(Kind::of("apps.kruise.io/v1beta1", "StatefulSet").is_none());
    }
}
