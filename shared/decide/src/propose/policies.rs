//! Which RemediationPolicy a proposal is made under.

use kube::ResourceExt;
use stanch_api::{ActionType, Incident, Labels, RemediationPolicy};

use crate::remediation::permission::{Scope, selects};

pub(super) fn scope(incident: &Incident, action: ActionType) -> Scope<'_> {
    let subject = &incident.spec.subject;
    Scope {
        request_namespace: incident.metadata.namespace.as_deref().unwrap_or_default(),
        target_namespace: subject.namespace.as_deref().unwrap_or_default(),
        action,
    }
}

/// The policies that allow the action for the incident, if they select its subject.
pub fn in_scope<'p>(
    policies: &'p [RemediationPolicy],
    incident: &Incident,
    action: ActionType,
) -> impl Iterator<Item = &'p RemediationPolicy> {
    let scope = scope(incident, action);
    policies
        .iter()
        .filter(move |policy| scope.within(policy).is_ok())
}

/// The first of those, by name, that selects a subject with these labels.
pub fn covering<'p>(
    policies: &'p [RemediationPolicy],
    incident: &Incident,
    action: ActionType,
    labels: &Labels,
) -> Option<&'p RemediationPolicy> {
    in_scope(policies, incident, action)
        .filter(|policy| selects(policy, labels))
        .min_by_key(|policy| policy.name_any())
}

/// Differs after every edit of the policy, and for another of the same name.
pub fn version(policy: &RemediationPolicy) -> String {
    let generation = policy.metadata.generation.unwrap_or_default();
    let (name, uid) = (policy.name_any(), policy.uid().unwrap_or_default());
    format!("{name}/{uid}/{generation}")
}
