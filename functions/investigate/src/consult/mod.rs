//! Asking the model: whether it may be asked, paying for it, and what came of it.

mod dialogue;
mod tools;

use jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;
use stanch_api::{
    Conditions, FindingSource, LLMEndpoint, ModelRecord, RemediationSettings, SensitiveDataFinding,
    incident_condition as condition, names,
};
use stanch_decide::{
    answer::{Answer, Rejection},
    budget::{Exhausted, Limits, Refusal},
    evidence::{Evidence, Facts},
};
use stanch_redact::SecretKind;
use stanch_runtime::{ClusterError, Context, Governance};

use self::dialogue::Dialogue;
use crate::{
    claim::Claim,
    endpoint::{self, Unusable},
    ledger,
};

/// How long a reservation outlasts the endpoint's timeout, for the writes on either side of the calls.
const RESERVATION_MARGIN: SignedDuration = SignedDuration::from_mins(1);

#[derive(Debug, thiserror::Error)]
pub(crate) enum NoAnswer {
    #[error("No model was asked: the InvestigationPolicy names no llmEndpointRef.")]
    NotConfigured,
    #[error("No model was asked: LLMEndpoint {0} does not exist or is not Ready.")]
    NotReady(String),
    #[error("No model was asked: {0}.")]
    Exhausted(Exhausted),
    #[error("The model was not used: the workload shows a secret (see its SensitiveDataFinding).")]
    SecretInLogs,
    #[error("The model was stopped: its {0} tokens ran out (maxTokensPerInvestigation).")]
    OutOfTokens(u64),
    #[error("The model gave no answer: {}.", .0.message)]
    Unavailable(Unusable),
    #[error("The model's answer was cut off at maxOutputTokens, and was discarded.")]
    CutOff,
    #[error("The model declined to answer.")]
    Refused,
    #[error("The model was not believed: {0}.")]
    Rejected(Rejection),
}

impl NoAnswer {
    /// Sets the conditions that say why, and takes back those of an earlier investigation.
    ///
    /// `dispatched_for_model` means that triage saw the endpoint Ready, so it has failed since.
    pub fn explain(
        why: Option<&Self>,
        dispatched_for_model: bool,
        conditions: &mut Conditions,
        now: Timestamp,
    ) {
        use condition::{
            BUDGET_AVAILABLE, BUDGET_EXCEEDED, LLM_ENDPOINT_UNAVAILABLE, NO_LLM_ENDPOINT,
        };
        conditions.remove(BUDGET_EXCEEDED);
        conditions.remove(LLM_ENDPOINT_UNAVAILABLE);
        let Some(why) = why else {
            conditions.remove(NO_LLM_ENDPOINT);
            if conditions.is_false(BUDGET_AVAILABLE) {
                conditions.remove(BUDGET_AVAILABLE);
            }
            return;
        };
        let mut set = |r#type, holds: bool, reason| {
            conditions.set(r#type, holds, reason, why.to_string(), now);
        };
        match why {
            Self::NotReady(_) if dispatched_for_model => {
                set(LLM_ENDPOINT_UNAVAILABLE, true, "NoLongerReady");
            }
            Self::NotReady(_) => set(NO_LLM_ENDPOINT, true, "NotReady"),
            Self::Unavailable(cause) => set(LLM_ENDPOINT_UNAVAILABLE, true, cause.reason),
            Self::Exhausted(cause) => {
                set(BUDGET_AVAILABLE, false, cause.reason());
                set(BUDGET_EXCEEDED, true, cause.reason());
            }
            Self::OutOfTokens(_) => set(BUDGET_EXCEEDED, true, "InvestigationTokensSpent"),
            _ => {}
        }
    }
}

pub(crate) struct Consultation {
    pub answer: Result<Answer, NoAnswer>,
    /// Absent where no model was asked.
    pub record: Option<ModelRecord>,
}

impl From<NoAnswer> for Consultation {
    fn from(why: NoAnswer) -> Self {
        Self {
            answer: Err(why),
            record: None,
        }
    }
}

/// `None` means that every slot for a model is taken, and the incident must wait for one.
pub(crate) async fn consult(
    context: &Context,
    claim: &Claim<'_>,
    governance: &Governance,
    facts: &Facts,
    evidence: &mut Evidence,
) -> Result<Option<Consultation>, ClusterError> {
    let cluster = &context.cluster;
    let Some(name) = &governance.policy.llm_endpoint_ref else {
        return Ok(Some(NoAnswer::NotConfigured.into()));
    };
    let namespace = claim.incident.namespace().unwrap_or_default();
    let (endpoint, settings, findings) = tokio::try_join!(
        cluster.get::<LLMEndpoint>(None, name),
        cluster.get::<RemediationSettings>(None, names::DEFAULT),
        cluster.findings(&namespace, &facts.incident.subject),
    )?;
    let shows_secrets = facts.logs.iter().any(|log| !log.secrets.is_empty());
    if shows_secrets || findings.iter().any(SensitiveDataFinding::is_active) {
        return Ok(Some(NoAnswer::SecretInLogs.into()));
    }
    let limits = Limits::new(
        settings.as_ref(),
        &governance.policy_name,
        &governance.policy,
    );
    if limits.is_disabled() {
        return Ok(Some(NoAnswer::Exhausted(Exhausted::Disabled).into()));
    }
    let Some(endpoint) = endpoint.filter(LLMEndpoint::is_ready) else {
        return Ok(Some(NoAnswer::NotReady(name.clone()).into()));
    };

    let started = context.now();
    let until = started + endpoint.spec.timeout.0 + RESERVATION_MARGIN;
    match ledger::update(context, |ledger| ledger.reserve(&claim.id, &limits, until)).await? {
        Ok(()) => {}
        Err(Refusal::Busy) => return Ok(None),
        Err(Refusal::Exhausted(why)) => return Ok(Some(NoAnswer::Exhausted(why).into())),
    }
    let allowance = limits.tokens_per_investigation;
    let mut dialogue = Dialogue::new(cluster, facts, evidence, &endpoint, allowance);
    let answer = talk(context, &endpoint, &mut dialogue).await;
    let spent = dialogue.spent();
    ledger::update(context, |ledger| ledger.settle(&claim.id, spent)).await?;
    report_secrets(context, claim, &dialogue.secrets).await?;
    // Other incidents should wait for the endpoint rather than each spend an analysis on it.
    if let Err(NoAnswer::Unavailable(why)) = &answer
        && why.is_of_the_endpoint
    {
        endpoint::record(context, &endpoint, Err(why)).await?;
    }
    let record = ModelRecord {
        milliseconds: crate::milliseconds_since(context, started),
        rejected: answer.as_ref().err().map(|why| why.to_string().into()),
        ..dialogue.record
    };
    Ok(Some(Consultation {
        answer,
        record: Some(record),
    }))
}

async fn talk(
    context: &Context,
    endpoint: &LLMEndpoint,
    dialogue: &mut Dialogue<'_>,
) -> Result<Answer, NoAnswer> {
    let limit = endpoint.spec.timeout.0.unsigned_abs();
    let exchange = async {
        let client = endpoint::connect(context, endpoint).await;
        dialogue.run(&client.map_err(NoAnswer::Unavailable)?).await
    };
    let answer = tokio::time::timeout(limit, exchange).await;
    answer.unwrap_or_else(|_| Err(NoAnswer::Unavailable(Unusable::timed_out(limit))))
}

pub(crate) async fn report_secrets(
    context: &Context,
    claim: &Claim<'_>,
    kinds: &[SecretKind],
) -> Result<(), ClusterError> {
    if kinds.is_empty() {
        return Ok(());
    }
    let namespace = claim.incident.namespace().unwrap_or_default();
    let (cluster, subject) = (&context.cluster, &claim.incident.spec.subject);
    let recorded = cluster.record_finding(&namespace, subject, FindingSource::Log, kinds);
    recorded.await.map(drop)
}
