//! Gathering what the proposing rules look at, and filing the request that they decide on.

use jiff::SignedDuration;
use k8s_openapi::api::core::v1 as core;
use kube::{Resource, ResourceExt, api::ListParams};
use stanch_api::{
    ActionType, Incident, InvestigationPolicySpec, Managed, RemediationPolicy, RemediationRequest,
    RemediationRequestSpec, names,
};
use stanch_decide::{
    evidence::Event,
    propose::{Capacity, Choice, MemoryFacts, NoRemedy, Remedy, Situation},
    remediation::{Target, bounds::same_change, claims::same_target},
    workload::Workload,
};
use stanch_requests::{ClusterObjects, read_target, requests_for};
use stanch_runtime::{Cluster, ClusterError, Context};

/// Runs the rule for the incident, or checks a model's pick.
pub async fn remedy(
    context: &Context,
    incident: &Incident,
    investigation: &InvestigationPolicySpec,
    choice: Choice,
) -> anyhow::Result<Result<Remedy, NoRemedy>> {
    let cluster = &context.cluster;
    let Some(action) = choice.action(incident) else {
        return Ok(Err(NoRemedy::DoesNotApply));
    };
    let subject = &incident.spec.subject;
    if subject.is_custom() && subject.kind != "ScaledObject" {
        return Ok(Err(NoRemedy::DoesNotApply));
    }
    let Some(target) = read_target(cluster, subject, action).await? else {
        return Ok(Err(NoRemedy::DoesNotApply));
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
    let spec = target.workload.as_ref().and_then(Workload::spec);
    let container = incident.spec.container.as_deref();
    let nodes = async {
        if spec.is_some_and(|spec| Capacity::may_move_request(spec, container)) {
            cluster.list(None, "").await
        } else {
            Ok(Vec::new())
        }
    };
    let (limit_ranges, quotas, nodes, vertical_autoscalers, node_events) = tokio::try_join!(
        cluster.list(namespace, ""),
        cluster.list(namespace, ""),
        nodes,
        cluster.list_any(
            "autoscaling.k8s.io/v1",
            "VerticalPodAutoscaler",
            namespace,
            ""
        ),
        node_events(cluster),
    )?;
    Ok(MemoryFacts {
        capacity: Capacity {
            limit_ranges,
            quotas,
            nodes,
        },
        vertical_autoscalers,
        node_events,
    })
}

async fn node_events(cluster: &Cluster) -> Result<Vec<Event>, ClusterError> {
    // The kubelet writes a node's Events to `default`. One written elsewhere is somebody else's.
    let read = |reason: &str| {
        let fields = format!("reason={reason},involvedObject.kind=Node");
        cluster.list_with::<core::Event>(Some("default"), ListParams::default().fields(&fields))
    };
    let mut events = read("SystemOOM").await?;
    if !events.is_empty() {
        events.extend(read("Starting").await?);
    }
    Ok(events.into_iter().map(Event::from).collect())
}

async fn delivery_delay(
    cluster: &Cluster,
    target: &Target,
) -> anyhow::Result<Option<SignedDuration>> {
    match stanch_delivery::progress(&ClusterObjects(cluster), &target.object).await {
        Ok(progress) if progress.suspended || progress.manual_sync => Ok(None),
        // The source may have just been fetched, and then the deliverer just have run.
        Ok(progress) => Ok(SignedDuration::try_from(progress.interval.saturating_mul(2)).ok()),
        // `policy` will say what is wrong with the delivery.
        Err(stanch_delivery::Error::Refused { .. }) => Ok(Some(SignedDuration::ZERO)),
        Err(error) => Err(error.into()),
    }
}
