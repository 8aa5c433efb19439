//! One investigation, from the claim to the write that ends it.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;
use stanch_api::{
    AnalysisRecord, Function, Incident, IncidentPhase, InvestigationPolicySpec, Managed,
    ModelRecord, Outcome, PolicyBasis, RemediationRequestSpec, Rules,
    incident_condition::{AWAITING_EVIDENCE, REINVESTIGATED},
    names::SYSTEM_NAMESPACE,
};
use stanch_decide::{
    answer::Answer,
    claim::MAX_ATTEMPTS,
    evidence::Evidence,
    propose::{Choice, NoRemedy},
    rules::{self, Diagnosis},
    triage::{NEW_EVIDENCE, POLICY_CHANGED},
};
use stanch_redact::Redacted;
use stanch_runtime::Context;

use crate::{
    claim::Claim,
    consult::{NoAnswer, consult, report_secrets},
    gather::gather,
    propose, record,
};

/// How long an incident waits for a model's slot. It waits in `wakeAt`, holding none of the
/// function's concurrency.
const SLOT_WAIT: SignedDuration = SignedDuration::from_secs(15);
/// Times the attempt's number.
const RETRY_WAIT: SignedDuration = SignedDuration::from_secs(5);

const BY_MODEL: &str = "model/";
/// Begins what a next step says of a pick that was not proposed.
const REFUSED_PICK: &str = "The model's pick, ";

struct Conclusion {
    diagnosis: Diagnosis,
    request: Option<RemediationRequestSpec>,
    policy_basis: Option<PolicyBasis>,
    evidence: Evidence,
    model: Option<ModelRecord>,
    no_answer: Option<NoAnswer>,
    dispatched_for_model: bool,
    keeps_models_answer: bool,
}

impl From<Diagnosis> for Conclusion {
    fn from(diagnosis: Diagnosis) -> Self {
        Self {
            diagnosis,
            request: None,
            policy_basis: None,
            evidence: Evidence::default(),
            model: None,
            no_answer: None,
            dispatched_for_model: false,
            keeps_models_answer: false,
        }
    }
}

pub(crate) async fn look(context: &Context, incident: &Incident) -> anyhow::Result<()> {
    let started = context.now();
    let Some(claim) = Claim::take(context, incident).await? else {
        return Ok(());
    };
    if claim.attempt > MAX_ATTEMPTS {
        let failure = failure("the investigator stopped each time");
        return finish(context, &claim, started, failure).await;
    }
    let concluded = tokio::select! {
        concluded = Box::pin(conclude(context, &claim)) => concluded,
        () = claim.keep_alive() => {
            tracing::info!("stopped, as the claim was lost");
            return Ok(());
        }
    };
    let finished = match concluded {
        Ok(Some(conclusion)) => finish(context, &claim, started, conclusion).await,
        Ok(None) => return Ok(claim.release(SLOT_WAIT).await?),
        Err(error) => Err(error),
    };
    let Err(error) = finished else {
        return Ok(());
    };
    let error = Redacted::new(format!("{error:#}"));
    tracing::warn!(%error, attempt = claim.attempt, "the investigation failed");
    if claim.attempt == MAX_ATTEMPTS {
        return finish(context, &claim, started, failure(&error)).await;
    }
    let wait = RETRY_WAIT * claim.attempt.cast_signed();
    Ok(claim.retry_after(wait).await?)
}

fn failure(cause: &str) -> Conclusion {
    let cause = format!("Stanch could not investigate this in {MAX_ATTEMPTS} attempts: {cause}.");
    let next_step = "Check the investigate function's log and permissions, then annotate the incident with stanch.dev/reinvestigate=true.";
    Diagnosis::sure("failed", cause, next_step).into()
}

/// `None` means that it must wait for a model's slot.
async fn conclude(context: &Context, claim: &Claim<'_>) -> anyhow::Result<Option<Conclusion>> {
    let incident = &claim.incident;
    if let Some(refusal) = out_of_scope(incident) {
        return Ok(Some(refusal.into()));
    }
    let (governance, facts) = tokio::try_join!(
        context.cluster.governance(incident),
        gather(&context.cluster, incident)
    )?;
    let policy = &governance.policy;
    let mut secrets: Vec<_> = facts.logs.iter().flat_map(|l| l.secrets.clone()).collect();
    secrets.sort_unstable();
    secrets.dedup();
    report_secrets(context, claim, &secrets).await?;

    let mut conclusion = Conclusion {
        evidence: facts.evidence(),
        dispatched_for_model: policy.rules == Rules::Disabled || !rules::covers(facts.class()),
        ..match policy.rules {
            Rules::Enabled => rules::diagnose(&facts).into(),
            Rules::Disabled => Diagnosis::without_rules(&facts).into(),
        }
    };
    if policy.rules == Rules::Enabled && conclusion.diagnosis.allows_action {
        match Box::pin(propose::remedy(context, incident, policy, Choice::Rule)).await? {
            Ok(remedy) => {
                conclusion.diagnosis = conclusion.diagnosis.with_remedy(facts.class(), &remedy);
                conclusion.request = remedy.request;
                conclusion.policy_basis = remedy.policy_basis;
            }
            Err(NoRemedy::NotYet) => conclusion.diagnosis.awaits_evidence = true,
            Err(NoRemedy::DoesNotApply) => {}
        }
    }
    let status = incident.state();
    // A changed policy changes what may be done and not what happened, so no model is asked.
    if status.conditions.reason(REINVESTIGATED) == Some(POLICY_CHANGED) {
        if let Some((answer, by)) = stored_answer(status).filter(|_| !conclusion.diagnosis.is_sure)
        {
            adopt(context, incident, policy, answer, &mut conclusion).await?;
            conclusion.diagnosis.by = by;
        }
        return Ok(Some(conclusion));
    }
    // An early look is for the rules' sake, and spends nothing on a model that has already answered.
    conclusion.keeps_models_answer = !conclusion.diagnosis.is_sure
        && status.conditions.reason(REINVESTIGATED) == Some(NEW_EVIDENCE)
        && has_models_answer(status);
    if conclusion.diagnosis.is_sure || conclusion.keeps_models_answer {
        return Ok(Some(conclusion));
    }

    let evidence = &mut conclusion.evidence;
    let Some(consulted) = consult(context, claim, &governance, &facts, evidence).await? else {
        return Ok(None);
    };
    conclusion.model = consulted.record;
    match consulted.answer {
        Ok(answer) => adopt(context, incident, policy, answer, &mut conclusion).await?,
        Err(why) => {
            let next_step = &mut conclusion.diagnosis.next_step;
            *next_step = format!("{next_step} {why}");
            conclusion.no_answer = Some(why);
        }
    }
    Ok(Some(conclusion))
}

fn has_models_answer(status: &stanch_api::IncidentStatus) -> bool {
    (status.hypothesis.as_ref()).is_some_and(|earlier| earlier.by.starts_with(BY_MODEL))
}

/// The model's last answer and who gave it, if its pick was weighed against a policy.
fn stored_answer(status: &stanch_api::IncidentStatus) -> Option<(Answer, String)> {
    let (basis, found) = status
        .policy_basis
        .as_ref()
        .zip(status.hypothesis.as_ref())?;
    let value = basis.model_value.as_ref()?;
    // Where the pick was proposed, the model's own advice was not kept.
    let advice = found.next_step.rsplit_once(REFUSED_PICK);
    let answer = Answer {
        cause: found.cause.to_string(),
        quotes: found.evidence.iter().map(ToString::to_string).collect(),
        next_step: advice
            .map_or("", |(advice, _)| advice.trim_end())
            .to_owned(),
        proposal: Some((basis.action, value.to_string())),
    };
    Some((answer, found.by.clone()))
}

/// Whoever may create an Incident in a namespace must not read another's logs through Stanch.
fn out_of_scope(incident: &Incident) -> Option<Diagnosis> {
    let (home, subject) = (incident.namespace()?, &incident.spec.subject);
    let is_inside = subject.namespace.as_ref() == Some(&home) && subject.kind != "Node";
    (home != SYSTEM_NAMESPACE && !is_inside).then(|| {
        Diagnosis::sure(
            "out-of-scope",
            format!("{subject} is outside the namespace {home}, so nothing was read."),
            format!("Select it with an SREWatch in its own namespace or in {SYSTEM_NAMESPACE}."),
        )
    })
}

/// Takes a checked answer as the hypothesis. Code finds the target and checks the value of its pick.
async fn adopt(
    context: &Context,
    incident: &Incident,
    policy: &InvestigationPolicySpec,
    answer: Answer,
    conclusion: &mut Conclusion,
) -> anyhow::Result<()> {
    let mut diagnosis = Diagnosis::sure("", answer.cause, answer.next_step).quoting(answer.quotes);
    let mut refused = None;
    if let Some((action, desired)) = answer.proposal {
        let desired = Some(desired).filter(|value| !value.is_empty());
        let choice = Choice::Model { action, desired };
        // A rule that is unsure of the cause may still have ruled the catalog's actions out.
        let remedy = if conclusion.diagnosis.allows_action {
            Box::pin(propose::remedy(context, incident, policy, choice))
                .await?
                .ok()
        } else {
            None
        };
        conclusion.policy_basis = remedy.as_ref().and_then(|r| r.policy_basis.clone());
        match remedy {
            Some(remedy) if remedy.request.is_some() => {
                diagnosis.next_step = remedy.next_step;
                conclusion.request = remedy.request;
            }
            Some(remedy) => refused = Some(format!("is not proposed. {}", remedy.next_step)),
            None => refused = Some("does not apply to this incident.".to_owned()),
        }
        refused = refused.map(|why| format!("{REFUSED_PICK}{action}, {why}"));
    }
    if let Some(refused) = &refused {
        let both = format!("{} {refused}", diagnosis.next_step);
        both.trim_start().clone_into(&mut diagnosis.next_step);
    }
    if let Some(record) = &mut conclusion.model {
        diagnosis.by = format!("{BY_MODEL}{}", record.model);
        record.rejected = refused.map(Redacted::new);
    }
    diagnosis.awaits_evidence = conclusion.diagnosis.awaits_evidence;
    conclusion.diagnosis = diagnosis;
    Ok(())
}

async fn finish(
    context: &Context,
    claim: &Claim<'_>,
    started_at: Timestamp,
    mut conclusion: Conclusion,
) -> anyhow::Result<()> {
    // A verdict, a hold or another investigator may have come while this one worked.
    let Some(incident) = claim.confirm().await? else {
        return Ok(());
    };
    let mut request = None;
    if let Some(spec) = conclusion.request.take() {
        match context.why_muted(&incident).await? {
            Some(why) => {
                let action = &spec.action;
                conclusion.diagnosis.next_step =
                    format!("{why} The fix would change the {action}.");
            }
            None => request = Some(propose::file(context, &incident, spec).await?),
        }
    }
    let record = AnalysisRecord {
        started_at,
        milliseconds: crate::milliseconds_since(context, started_at),
        hypothesis: conclusion.diagnosis.hypothesis(),
        outcome: match request {
            Some(_) => Outcome::Proposed,
            None => Outcome::Escalated,
        },
        request,
        model: conclusion.model,
    };
    // A quota on ConfigMaps must not keep the diagnosis from the people who need it.
    let stored = record::store(context, &incident, &record, &conclusion.evidence).await;
    let stored = stored
        .inspect_err(
            |e| tracing::warn!(error = %Redacted::new(e.to_string()), "could not store the record"),
        )
        .ok();
    let written = claim.write_over(&incident, |status| {
        let now = context.now();
        status.phase = IncidentPhase::Hypothesized;
        // That the model gave no answer this time is no reason to forget its last one.
        let knew_more = (conclusion.no_answer.is_some() || conclusion.keeps_models_answer)
            && record.outcome == Outcome::Escalated
            && has_models_answer(status);
        if !knew_more {
            status.hypothesis = Some(record.hypothesis.clone());
            status.policy_basis = conclusion.policy_basis.clone().map(|basis| PolicyBasis {
                request: record.request.clone(),
                ..basis
            });
        }
        status.outcome = Some(record.outcome);
        if conclusion.diagnosis.awaits_evidence && record.outcome == Outcome::Escalated {
            let why = "The next occurrence may change the diagnosis or allow a fix";
            status
                .conditions
                .set(AWAITING_EVIDENCE, true, "Inconclusive", why, now);
        } else {
            status.conditions.remove(AWAITING_EVIDENCE);
        }
        status.last_analysis_time = Some(Time(now));
        status.investigator = None;
        record::remember(&mut status.analysis_records, stored.as_ref());
        record::remember(&mut status.remediation_requests, record.request.as_ref());
        let (why, for_model) = (&conclusion.no_answer, conclusion.dispatched_for_model);
        NoAnswer::explain(why.as_ref(), for_model, &mut status.conditions, now);
        status.wake_at.clear(Function::Investigate);
        status.wake_at.set(Function::Triage, now);
    });
    if written.await? {
        let (by, outcome) = (&record.hypothesis.by, record.outcome);
        tracing::info!(by, %outcome, milliseconds = record.milliseconds, "investigated");
    }
    Ok(())
}
