//! Gathering what the proposing rules look at, and filing the request that they decide on.

use jiff::SignedDuration;
use kube::{Resource, ResourceExt, api::ListParams};
use stanch_api::{
    ActionType, Incident, InvestigationPolicySpec, Managed, RemediationPolicy, RemediationRequest,
    RemediationRequestSpec, names,
};
use stanch_decide::{
    propose::{Capacity, Choice, MemoryFacts, Remedy, Situation},
    remediation::{Target, bounds::same_change, claims::same_target},
};
use stanch_remediation::{ClusterObjects, read_target, requests_for};
use stanch_runtime::{Cluster, ClusterError, Context};

/// Runs the rule for the incident, or checks a model's pick. `None` if the cluster does not bear it out.
pub async fn remedy(
    context: &Context,
    incident: &Incident,
    investigation: &InvestigationPolicySpec,
    choice: Choice,
) -> anyhow::Result<Option<Remedy>> {
    let cluster = &context.cluster;
    let Some(action) = choice.action(incident) else {
        return Ok(None);
    };
    let subject = &incident.spec.subject;
    if subject.is_custom() && subject.kind != "ScaledObject" {
        return Ok(None);
    }
    let Some(target) = read_target(cluster, subject, action).await? else {
        return Ok(None);
    };
    let (policies, requests, incidents, memory, delivery_delay) = tokio::try_join!(
        async { anyhow::Ok(cluster.list::<RemediationPolicy>(None, "").await?) },
        async { Ok(requests_for(cluster, &incident.spec.subject).await?) },
        incidents_of_subject(cluster, incident, action),
        memory_facts(cluster, incident, &target, action),
        delivery_delay(cluster, &target),
    )?;
    let situation = Situation {
        incident,
        investigation,
        choice: &choice,
        target: &target,
        policies: &policies,
        requests: &requests,
        incidents: &incidents,
        memory: &memory,
        delivery_delay,
        now: context.now(),
    };
    Ok(situation.remedy())
}

/// Creates the request, unless this investigation, or one whose request is still open, already has.
pub async fn file(
    context: &Context,
    incident: &Incident,
    spec: RemediationRequestSpec,
) -> anyhow::Result<String> {
    let earlier = requests_for(&context.cluster, &incident.spec.subject).await?;
    let open = earlier.iter().find(|request| {
        request.spec.incident_ref == spec.incident_ref
            && !request.state().phase.is_terminal()
            && same_change(&request.spec.action, &spec.action)
    });
    if let Some(open) = open {
        return Ok(open.name_any());
    }
    // The incident lists a request only when its investigation ends, so a retry derives the same name.
    let identity = serde_json::json!([
        spec.incident_ref.uid,
        incident.state().remediation_requests.last(),
        spec.action
    ]);
    let name = names::dns_label(
        &spec.target_ref.name,
        &names::sha256_hex(identity.to_string().as_bytes())[..10],
    );
    let mut request = RemediationRequest::new(&name, spec);
    request.metadata.namespace = incident.namespace();
    request.metadata.owner_references = incident.owner_ref(&()).map(|owner| vec![owner]);
    match context.cluster.create(&request).await {
        Ok(_) | Err(ClusterError::Conflict(_)) => Ok(name),
        Err(error) => Err(error.into()),
    }
}

async fn incidents_of_subject(
    cluster: &Cluster,
    incident: &Incident,
    action: ActionType,
) -> anyhow::Result<Vec<Incident>> {
    if action != ActionType::RollbackImage {
        return Ok(Vec::new());
    }
    let subject = &incident.spec.subject;
    let mut incidents: Vec<Incident> = cluster
        .list(
            incident.metadata.namespace.as_deref(),
            &subject.workload_selector(),
        )
        .await?;
    incidents.retain(|other| same_target(&other.spec.subject, subject));
    Ok(incidents)
}

async fn memory_facts(
    cluster: &Cluster,
    incident: &Incident,
    target: &Target,
    action: ActionType,
) -> anyhow::Result<MemoryFacts> {
    if action != ActionType::SetContainerMemoryLimit {
        return Ok(MemoryFacts::default());
    }
    let namespace = incident.spec.subject.namespace.as_deref();
    let container = target
        .workload
        .as_ref()
        .zip(incident.spec.container.as_deref())
        .and_then(|(workload, name)| workload.container(name));
    let nodes = async {
        if container.is_some_and(Capacity::request_follows) {
            cluster.list(None, "").await
        } else {
            Ok(Vec::new())
        }
    };
    // The kubelet writes a node's Events to `default`. One written elsewhere is somebody else's.
    let node_kills = ListParams::default().fields("reason=SystemOOM,involvedObject.kind=Node");
    let (limit_ranges, quotas, nodes, vertical_autoscalers, node_kills) = tokio::try_join!(
        cluster.list(namespace, ""),
        cluster.list(namespace, ""),
        nodes,
        cluster.list_any(
            "autoscaling.k8s.io/v1",
            "VerticalPodAutoscaler",
            namespace,
            ""
        ),
        cluster.list_with(Some("default"), node_kills),
    )?;
    Ok(MemoryFacts {
        capacity: Capacity {
            limit_ranges,
            quotas,
            nodes,
        },
        vertical_autoscalers,
        node_kills,
    })
}

async fn delivery_delay(
    cluster: &Cluster,
    target: &Target,
) -> anyhow::Result<Option<SignedDuration>> {
    match stanch_gitops::progress(&ClusterObjects(cluster), &target.object).await {
        Ok(progress) if progress.suspended || progress.manual_sync => Ok(None),
        // The source may have just been fetched, and then the deliverer just have run.
        Ok(progress) => Ok(SignedDuration::try_from(progress.interval.saturating_mul(2)).ok()),
        // `policy` will say what is wrong with the delivery.
        Err(stanch_gitops::Error::Refused(_)) => Ok(Some(SignedDuration::ZERO)),
        Err(error) => Err(error.into()),
    }
}
