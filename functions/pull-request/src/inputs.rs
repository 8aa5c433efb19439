//! Reading what the cluster says about a plan.

use serde_json::Value;
use stanch_api::{GitRepository, Incident, Managed, RemediationPolicy, RemediationRequest};
use stanch_decide::{
    remediation::{
        Target, plan,
        pull::{Background, Inputs, Origin},
    },
    workload::{Autoscaler, Kind},
};
use stanch_gitops::same_repository;
use stanch_requests::{ClusterObjects, read_settings, requests_for};
use stanch_runtime::{Cluster, ClusterError};

/// With the settings' entry by which the plan's repository can be reached.
pub async fn read(
    cluster: &Cluster,
    request: &RemediationRequest,
) -> Result<(Inputs, Option<GitRepository>), ClusterError> {
    let (settings, policy, object) = tokio::try_join!(
        read_settings(cluster),
        cluster.get::<RemediationPolicy>(None, &request.spec.policy_ref),
        cluster.resolve(&request.spec.target_ref)
    )?;
    let (target, scaled) = match object {
        Some(object) => {
            let (origin, scaled) =
                tokio::join!(origin(cluster, request, &object), scaled(cluster, &object));
            (Some((Target::bare(object), origin)), scaled)
        }
        None => (None, Ok(None)),
    };
    let mut inputs = Inputs::of(
        request,
        policy.as_ref(),
        settings.as_ref(),
        target.as_ref().map(|(target, origin)| (target, origin)),
        scaled.as_ref().ok().and_then(Option::as_ref),
    );
    // Only its reviewers are wanted of it, which must not hold up a cancellation.
    let unread = scaled
        .err()
        .map(|error| format!("the scaled workload's reviewers cannot be read ({error})"));
    inputs.routing_problems.extend(unread);
    if request.is_withdrawn() {
        inputs.incident = incident(cluster, request).await?;
    }
    let repository = settings.and_then(|it| plan::recorded_repository(request, &it).cloned());
    Ok((inputs, repository))
}

async fn origin(cluster: &Cluster, request: &RemediationRequest, object: &Value) -> Origin {
    let planned = request.state().plan_repository.as_ref();
    match stanch_gitops::origin(&ClusterObjects(cluster), object).await {
        Ok(origin) => Origin::Known {
            is_planned_repository: planned
                .is_some_and(|planned| same_repository(&origin.repository_url, &planned.url)),
            branch: origin.branch,
            deliverer: origin.deliverer.to_string(),
            delivery_id: origin.settings_id,
        },
        Err(stanch_gitops::Error::Refused(refusal)) => Origin::Untraceable(refusal.message),
        Err(stanch_gitops::Error::Transient(_)) => Origin::Unreadable,
    }
}

/// The workload that the target scales, if it is an autoscaler.
async fn scaled(cluster: &Cluster, object: &Value) -> Result<Option<Value>, ClusterError> {
    match Autoscaler::plain(object.clone()).scale_target() {
        Some(to) if Kind::of(&to.api_version, &to.kind).is_some() => cluster.resolve(&to).await,
        _ => Ok(None),
    }
}

pub async fn incident(
    cluster: &Cluster,
    request: &RemediationRequest,
) -> Result<Option<Incident>, ClusterError> {
    let (namespace, of) = (&request.metadata.namespace, &request.spec.incident_ref);
    let found: Option<Incident> = cluster.get(namespace.as_deref(), &of.name).await?;
    Ok(found.filter(|incident| incident.metadata.uid.as_ref() == Some(&of.uid)))
}

pub async fn background(
    cluster: &Cluster,
    request: &RemediationRequest,
) -> Result<Background, ClusterError> {
    let (name, incident, history) = tokio::try_join!(
        cluster.name(),
        incident(cluster, request),
        requests_for(cluster, &request.spec.target_ref)
    )?;
    Ok(Background {
        cluster: name,
        incident,
        history,
    })
}
