//! `config`: the status of SREWatches and policies, and the ConfigMap that the forwarder follows.
//! It holds no credential.

mod census;
mod publish;
mod watch;

use stanch_api::{
    DetectionPolicy, Function, InvestigationPolicy, Kind, LLMEndpoint, Look, Managed, Message,
    PolicyStatus, READY,
};
use stanch_runtime::Context;

/// Something that keeps an object from working as it is written.
struct Problem {
    reason: &'static str,
    message: String,
}

pub async fn handle(context: Context, message: Message) -> anyhow::Result<()> {
    let Message::Look(look) = message else {
        return Ok(());
    };
    match look.kind {
        Kind::SREWatch => watch::reconcile(&context, &look).await,
        Kind::InvestigationPolicy => investigation_policy(&context, &look).await,
        // Its schema leaves no way to write one that cannot be used.
        Kind::DetectionPolicy => match context.cluster.look::<DetectionPolicy>(&look).await? {
            Some(policy) => report(&context, &policy, &[]).await,
            None => Ok(()),
        },
        _ => Ok(()),
    }
}

async fn investigation_policy(context: &Context, look: &Look) -> anyhow::Result<()> {
    let Some(policy) = context.cluster.look::<InvestigationPolicy>(look).await? else {
        return Ok(());
    };
    let mut problems = Vec::new();
    if let Some(name) = &policy.spec.llm_endpoint_ref {
        let problem = match context.cluster.get::<LLMEndpoint>(None, name).await? {
            None => Some((
                "EndpointNotFound",
                "does not exist: create it, or remove llmEndpointRef",
            )),
            Some(endpoint) if !endpoint.is_ready() => {
                Some(("EndpointNotReady", "is not Ready: its status says why"))
            }
            Some(_) => None,
        };
        problems.extend(problem.map(|(reason, what)| Problem {
            reason,
            message: format!("the LLMEndpoint {name} {what}"),
        }));
    }
    report(context, &policy, &problems).await
}

async fn report<P: Managed<Status = PolicyStatus>>(
    context: &Context,
    policy: &P,
    problems: &[Problem],
) -> anyhow::Result<()> {
    let change = |policy: &mut P| {
        policy.mark_observed();
        policy.wake_at_mut().clear(Function::Config);
        set_ready(&mut policy.state_mut().conditions, problems, context);
        true
    };
    context.update_status(policy, change).await?;
    Ok(())
}

fn set_ready(conditions: &mut stanch_api::Conditions, problems: &[Problem], context: &Context) {
    let messages: Vec<_> = problems
        .iter()
        .map(|problem| problem.message.as_str())
        .collect();
    let (reason, message) = problems
        .first()
        .map_or(("Valid", "it is in force".to_owned()), |first| {
            (first.reason, messages.join("; "))
        });
    conditions.set(READY, problems.is_empty(), reason, message, context.now());
}
