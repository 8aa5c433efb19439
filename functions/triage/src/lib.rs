//! Moves Incidents through their phases, from detection to deletion.

mod audience;
mod incident;
mod others;
mod rejections;
mod subject;
mod surroundings;
mod trace;

use stanch_api::{Kind, Message};
use stanch_runtime::Context;

pub async fn handle(context: Context, message: Message) -> anyhow::Result<()> {
    let Message::Look(look) = message else {
        return Ok(());
    };
    match look.kind {
        Kind::Incident => incident::reconcile(&context, &look).await,
        Kind::RemediationRequest => others::carry_request_news(&context, &look).await,
        Kind::SensitiveDataFinding => others::follow_finding(&context, &look).await,
        Kind::InvestigationPolicy | Kind::RemediationSettings | Kind::LLMEndpoint => {
            others::wake_affected(&context, look.kind).await
        }
        Kind::RemediationPolicy => others::wake_awaiting_policy(&context).await,
        _ => Ok(()),
    }
}
