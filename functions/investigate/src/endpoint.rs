//! An LLMEndpoint's health checks.

use std::time::Duration;

use jiff::SignedDuration;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use stanch_api::{
    Capabilities, ConditionStatus, EndpointPhase, Function, LLMEndpoint, Managed, READY,
    RemediationSettings, names,
};
use stanch_decide::budget::Exhausted;
use stanch_model::{Client, Credential, ModelError};
use stanch_runtime::{ClusterError, Context, SecretError};

/// A failed check is repeated this soon at first, since incidents may be waiting for it.
const FIRST_RETRY: SignedDuration = SignedDuration::from_secs(15);
/// A check takes one of the function's turns, so it may take no longer than loading a model does.
const MAX_CHECK: Duration = Duration::from_mins(1);

/// Why an endpoint cannot be used.
#[derive(Debug)]
pub(crate) struct Unusable {
    /// Unknown where the endpoint itself was not tried.
    pub phase: EndpointPhase,
    pub reason: &'static str,
    pub message: String,
    /// False where only this question was at fault, as one too long for the model is.
    pub is_of_the_endpoint: bool,
}

impl Unusable {
    pub fn timed_out(after: Duration) -> Self {
        Self {
            phase: EndpointPhase::NotReady,
            reason: "TimedOut",
            message: format!("the model did not finish in {after:?}: check it, or raise timeout"),
            is_of_the_endpoint: true,
        }
    }
}

impl From<ModelError> for Unusable {
    fn from(error: ModelError) -> Self {
        Self {
            phase: EndpointPhase::NotReady,
            reason: error.reason(),
            is_of_the_endpoint: !matches!(error, ModelError::Rejected(_)),
            message: error.to_string(),
        }
    }
}

impl From<SecretError> for Unusable {
    fn from(error: SecretError) -> Self {
        let (phase, reason) = match error {
            SecretError::Unreadable(_) => (EndpointPhase::Unknown, "SecretUnreadable"),
            _ => (EndpointPhase::NotReady, "SecretMissing"),
        };
        Self {
            phase,
            reason,
            message: error.to_string(),
            is_of_the_endpoint: true,
        }
    }
}

pub(crate) async fn connect(context: &Context, endpoint: &LLMEndpoint) -> Result<Client, Unusable> {
    let credential = match (&endpoint.spec.region, &endpoint.spec.api_key_secret_ref) {
        (Some(region), _) => Credential::aws_role(region).await?,
        (_, Some(key)) => Credential::Key(context.cluster.secret(key).await?),
        _ => Credential::None,
    };
    Ok(Client::new(&endpoint.spec, credential)?)
}

pub(crate) async fn look(context: &Context, endpoint: &LLMEndpoint) -> Result<(), ClusterError> {
    let due = endpoint.wake_at().get(Function::Investigate);
    let observed = endpoint.state().observed_generation == endpoint.metadata.generation;
    if observed && due.is_some_and(|due| due > context.now()) {
        return Ok(());
    }
    let settings: Option<RemediationSettings> = context.cluster.get(None, names::DEFAULT).await?;
    let checked = if settings.is_some_and(|settings| settings.spec.max_analyses_per_day == 0) {
        Err(Unusable {
            phase: EndpointPhase::Unknown,
            reason: Exhausted::Disabled.reason(),
            message: "not checked: maxAnalysesPerDay is 0".into(),
            is_of_the_endpoint: true,
        })
    } else {
        let limit = endpoint.spec.timeout.0.unsigned_abs().min(MAX_CHECK);
        let checked = tokio::time::timeout(limit, check(context, endpoint)).await;
        checked.unwrap_or_else(|_| Err(Unusable::timed_out(limit)))
    };
    record(context, endpoint, checked.as_ref()).await
}

/// Listing models proves neither quota nor permission, so only a Ready endpoint gets off with that.
async fn check(context: &Context, endpoint: &LLMEndpoint) -> Result<Capabilities, Unusable> {
    let client = connect(context, endpoint).await?;
    match endpoint.state().capabilities {
        Some(known) if endpoint.is_ready() => Ok(client.check(known).await.map(|()| known)?),
        _ => Ok(client.discover().await?),
    }
}

/// Writes what a check or an investigation found, and when to check again.
pub(crate) async fn record(
    context: &Context,
    endpoint: &LLMEndpoint,
    found: Result<&Capabilities, &Unusable>,
) -> Result<(), ClusterError> {
    let period = endpoint.spec.health_check_period.0;
    let written = context.update_status(endpoint, |endpoint| {
        endpoint.mark_observed();
        let (status, now) = (endpoint.state_mut(), context.now());
        let (phase, reason, message) = match found {
            Ok(_) => (EndpointPhase::Ready, "Answered", "The model answers."),
            Err(why) => (why.phase, why.reason, why.message.as_str()),
        };
        let ready = match phase {
            EndpointPhase::Ready => ConditionStatus::True,
            EndpointPhase::NotReady => ConditionStatus::False,
            EndpointPhase::Unknown => ConditionStatus::Unknown,
        };
        status.phase = phase;
        status.capabilities = found.ok().copied();
        status.last_check_time = Some(Time(now));
        status.conditions.set(READY, ready, reason, message, now);
        // Waiting as long as it has been down doubles the wait each time.
        let down_since = status.conditions.get(READY).filter(|_| found.is_err());
        let wait = down_since.map_or(period, |ready| {
            let down_for = now.duration_since(ready.last_transition_time.0);
            down_for.max(FIRST_RETRY).min(period)
        });
        status.wake_at.set(Function::Investigate, now + wait);
        true
    });
    written.await.map(drop)
}
