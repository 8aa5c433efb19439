//! The investigate function: evidence, then the rules, then a model, and a proposal or an escalation.

mod claim;
mod consult;
mod endpoint;
mod gather;
mod investigation;
mod ledger;
mod propose;
mod record;

use jiff::Timestamp;
use stanch_api::{Kind, Message};
use stanch_runtime::Context;

pub async fn handle(context: Context, message: Message) -> anyhow::Result<()> {
    let Message::Look(look) = message else {
        return Ok(());
    };
    match look.kind {
        Kind::Incident => {
            tracing::Span::current().record("incident", &look.name);
            if let Some(incident) = context.cluster.look(&look).await? {
                Box::pin(investigation::look(&context, &incident)).await?;
            }
        }
        Kind::LLMEndpoint => {
            if let Some(endpoint) = context.cluster.look(&look).await? {
                Box::pin(endpoint::look(&context, &endpoint)).await?;
            }
        }
        _ => {}
    }
    Ok(())
}

fn milliseconds_since(context: &Context, start: Timestamp) -> u64 {
    let elapsed = context.now().duration_since(start).as_millis();
    elapsed.try_into().unwrap_or(0)
}
