//! Reading what an incident's next step depends on, and no more.

use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use stanch_api::{
    Incident, IncidentPhase as Phase, LLMEndpoint, Managed, RemediationSettings, names,
};
use stanch_decide::{
    budget::{self, Ledger, Limits},
    triage::{self, Endpoint, Model, Surroundings},
};
use stanch_runtime::{ClusterError, Context, Governance};

use crate::subject;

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
    let (governed, findings, requests, silences, channels, subject, remediation_policies) = futures::try_join!(
        governed,
        findings(context, incident),
        cluster.requests_of(incident),
        silences,
        cluster.list(None, ""),
        subject::read(context, incident),
        remediation_policies,
    )?;
    let (governance, model) = governed;
    let named = governance.watch.map(|w| w.spec.notification_channel_refs);
    Ok(Surroundings {
        profile: crate::audience::profile(context, incident, &channels).await?,
        policy: governance.policy,
        model,
        findings,
        requests,
        silences,
        channels,
        named_channels: named.unwrap_or_default(),
        health: subject.health,
        vitals: subject.vitals,
        template: subject.template,
        subject: subject.live,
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
