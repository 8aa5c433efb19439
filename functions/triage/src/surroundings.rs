//! Reading what an incident's next step depends on, and no more.

use k8s_openapi::api::{
    apps::v1::ReplicaSet,
    batch::v1::Job,
    core::v1::{ConfigMap, Pod},
};
use kube::{ResourceExt, api::ObjectMeta};
use stanch_api::{
    Incident, IncidentPhase as Phase, LLMEndpoint, Managed, ObjectRef, RemediationSettings,
    SignalClass, names,
};
use stanch_decide::{
    budget::{self, Ledger, Limits},
    triage::{self, Endpoint, Health, LiveSubject, Model, Surroundings},
};
use stanch_runtime::{ClusterError, Context, Governance};

type Result<T> = std::result::Result<T, ClusterError>;

pub async fn read(context: &Context, incident: &Incident) -> Result<Surroundings> {
    let cluster = &context.cluster;
    let phase = incident.state().phase;
    let governed = async {
        let governance = cluster.governance(incident).await?;
        let may_dispatch = !phase.is_closed() && phase != Phase::Investigating;
        let is_needed = may_dispatch && triage::needs_model(incident, &governance.policy);
        let model = if is_needed {
            model(context, &governance).await?
        } else {
            Model::default()
        };
        Ok((governance, model))
    };
    let silences = async {
        match phase {
            Phase::Hypothesized => cluster.list(None, "").await,
            _ => Ok(Vec::new()),
        }
    };
    let remediation_policies = async {
        match (phase, &incident.state().policy_basis) {
            (Phase::Hypothesized, Some(_)) => cluster.list(None, "").await,
            _ => Ok(Vec::new()),
        }
    };
    let (governed, findings, requests, silences, channels, (subject, health), remediation_policies) =
        futures::try_join!(
            governed,
            findings(context, incident),
            cluster.requests_of(incident),
            silences,
            cluster.list(None, ""),
            subject(context, incident),
            remediation_policies,
        )?;
    let (governance, model) = governed;
    let named = governance.watch.map(|w| w.spec.notification_channel_refs);
    Ok(Surroundings {
        policy: governance.policy,
        model,
        findings,
        requests,
        silences,
        channels,
        named_channels: named.unwrap_or_default(),
        health,
        subject,
        remediation_policies,
    })
}

pub async fn model(context: &Context, governance: &Governance) -> Result<Model> {
    let cluster = &context.cluster;
    let endpoint = async {
        match &governance.policy.llm_endpoint_ref {
            Some(name) => cluster.get::<LLMEndpoint>(None, name).await,
            None => Ok(None),
        }
    };
    let (settings, ledger, endpoint) = futures::try_join!(
        cluster.get::<RemediationSettings>(None, names::DEFAULT),
        cluster.get::<ConfigMap>(Some(names::SYSTEM_NAMESPACE), budget::LEDGER),
        endpoint,
    )?;
    let limits = Limits::new(
        settings.as_ref(),
        &governance.policy_name,
        &governance.policy,
    );
    Ok(Model {
        exhausted: Ledger::read(ledger.as_ref(), context.now())
            .check(&limits)
            .err(),
        endpoint: match endpoint {
            None => Endpoint::Missing,
            Some(endpoint) if endpoint.is_ready() => Endpoint::Ready,
            Some(_) => Endpoint::NotReady,
        },
    })
}

async fn findings(context: &Context, incident: &Incident) -> Result<Vec<String>> {
    let phase = incident.state().phase;
    if !matches!(
        phase,
        Phase::Detected | Phase::Suppressed | Phase::ManualReviewRequired
    ) {
        return Ok(Vec::new());
    }
    let namespace = incident.namespace().unwrap_or_default();
    let findings = context
        .cluster
        .findings(&namespace, &incident.spec.subject)
        .await?;
    let active = findings.iter().filter(|finding| finding.is_active());
    Ok(active.map(ResourceExt::name_any).collect())
}

async fn subject(
    context: &Context,
    incident: &Incident,
) -> Result<(Option<LiveSubject>, Option<Health>)> {
    let is_due = triage::is_due_for_health_check(incident, context.now());
    if !is_due && !triage::needs_subject(incident) {
        return Ok((None, None));
    }
    // By name, to see whether another object has taken its place.
    let subject = ObjectRef {
        uid: None,
        ..incident.spec.subject.clone()
    };
    let health = match context.cluster.resolve(&subject).await {
        Ok(object) => {
            let health = is_due.then(|| Health::of(object.as_ref(), incident));
            return Ok((object.as_ref().and_then(LiveSubject::of), health));
        }
        Err(ClusterError::Forbidden(_)) if !is_due => None,
        Err(ClusterError::Forbidden(_)) if subject.is_custom() && is_about_pods(incident) => {
            Some(Health::of_pods(&pods_of(context, &subject).await?))
        }
        Err(refusal @ ClusterError::Forbidden(_)) => Some(Health::Unknown(refusal.to_string())),
        Err(error) => return Err(error),
    };
    Ok((None, health))
}

fn is_about_pods(incident: &Incident) -> bool {
    let class = incident.spec.signal_class;
    incident.spec.container.is_some()
        || matches!(class, Some(SignalClass::Scheduling | SignalClass::Eviction))
}

/// The pods that a resource owns, directly or through a ReplicaSet or a Job.
async fn pods_of(context: &Context, subject: &ObjectRef) -> Result<Vec<Pod>> {
    let (cluster, namespace) = (&context.cluster, subject.namespace.as_deref());
    let (sets, jobs, mut pods) = futures::try_join!(
        cluster.list::<ReplicaSet>(namespace, ""),
        cluster.list::<Job>(namespace, ""),
        cluster.list::<Pod>(namespace, ""),
    )?;
    let is_owned = |meta: &&ObjectMeta| {
        let mut owners = meta.owner_references.iter().flatten();
        owners.any(|owner| owner.kind == subject.kind && owner.name == subject.name)
    };
    let controllers =
        (sets.iter().map(|set| &set.metadata)).chain(jobs.iter().map(|job| &job.metadata));
    let between: Vec<_> = controllers
        .filter(is_owned)
        .filter_map(|meta| meta.uid.as_ref())
        .collect();
    pods.retain(|pod| {
        is_owned(&&pod.metadata)
            || pod
                .owner_references()
                .iter()
                .any(|owner| between.contains(&&owner.uid))
    });
    Ok(pods)
}
