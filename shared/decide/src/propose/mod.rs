//! The built-in rules that propose a change, and the checks on a change that a model picked.

mod capacity;
mod memory;
pub mod policies;
mod replicas;
pub mod rollback;
#[cfg(test)]
mod safety_tests;
#[cfg(test)]
mod tests;

pub use capacity::Capacity;
use jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;
pub use memory::MemoryFacts;
use stanch_api::{
    Action, ActionType, ApprovalMode, DEFAULT_MAX_INCREASE_PERCENT, Duration, Incident,
    IncidentRef, InvestigationPolicySpec, Managed, PolicyAction, PolicyBasis, Reason,
    RemediationMode, RemediationPhase, RemediationPolicy, RemediationRequest,
    RemediationRequestSpec, SignalClass, Step, Verification, VerificationCheck, names,
};
use stanch_quantity::Bytes;
use stanch_redact::Redacted;

use crate::detection::class_now;
use crate::remediation::{
    Target,
    bounds::{Bounds, Unit, same_change},
    claims::same_target,
    permission::Scope,
    phases::is_recent,
};

const ROLLOUT_TIME_PER_REPLICA: SignedDuration = SignedDuration::from_secs(30);

/// Who picks the action.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Choice {
    Rule,
    /// The same evidence is demanded as of a rule. Only the size of a raise is the model's own.
    Model {
        action: ActionType,
        desired: Option<String>,
    },
}

impl Choice {
    /// The action in question for an incident, if any is.
    pub fn action(&self, incident: &Incident) -> Option<ActionType> {
        let by_rule = match class_now(incident)? {
            SignalClass::Memory => ActionType::SetContainerMemoryLimit,
            SignalClass::CrashLoop | SignalClass::ImagePull => ActionType::RollbackImage,
            SignalClass::Autoscaler if incident.spec.subject.kind == "ScaledObject" => {
                ActionType::AdjustKedaMaxReplicas
            }
            SignalClass::Autoscaler => ActionType::AdjustHpaMaxReplicas,
            _ => return self.picked(),
        };
        self.picked().or(Some(by_rule))
    }

    fn model_value(&self) -> Option<Redacted> {
        match self {
            Self::Rule => None,
            Self::Model { desired, .. } => {
                Some(Redacted::new(desired.as_deref().unwrap_or_default()).truncated(256))
            }
        }
    }

    fn picked(&self) -> Option<ActionType> {
        match self {
            Self::Rule => None,
            Self::Model { action, .. } => Some(*action),
        }
    }
}

/// A diagnosis, with a request to file or, without one, a next step for a person.
#[derive(Clone, Debug, PartialEq)]
pub struct Remedy {
    pub cause: String,
    pub evidence: Vec<String>,
    pub next_step: String,
    pub request: Option<RemediationRequestSpec>,
    /// Whether the next occurrence may lead to another conclusion.
    pub awaits_evidence: bool,
    /// What the fix was weighed against, unless something other than a policy stopped it.
    pub policy_basis: Option<PolicyBasis>,
}

/// Why the cluster does not show what an action is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NoRemedy {
    DoesNotApply,
    /// All else fits, but the pods have yet to fail clearly enough.
    NotYet,
}

/// Everything that a rule may look at.
pub struct Situation<'a> {
    pub incident: &'a Incident,
    pub investigation: &'a InvestigationPolicySpec,
    pub choice: &'a Choice,
    pub target: &'a Target,
    pub policies: &'a [RemediationPolicy],
    /// Requests that may concern this target, from this incident or earlier ones.
    pub requests: &'a [RemediationRequest],
    /// Incidents of this target, this one included. Read only for a rollback.
    pub incidents: &'a [Incident],
    pub memory: &'a MemoryFacts,
    /// How long delivery may take to notice a merge; `None` if it waits for a person.
    pub delivery_delay: Option<SignedDuration>,
    pub now: Timestamp,
}

struct Diagnosis {
    cause: String,
    evidence: Vec<String>,
    fix: Result<Fix, Escalation>,
    awaits_evidence: bool,
}

struct Fix {
    action: Action,
    rationale: Vec<String>,
    checks: Vec<VerificationCheck>,
}

/// The next step for a person.
enum Escalation {
    /// Another policy could allow the fix.
    Policy(String),
    Other(String),
}

impl Situation<'_> {
    pub fn remedy(&self) -> Result<Remedy, NoRemedy> {
        let action = self
            .choice
            .action(self.incident)
            .ok_or(NoRemedy::DoesNotApply)?;
        let labels = self.target.labels();
        let policy = policies::covering(self.policies, self.incident, action, &labels);
        let allowed = policy.and_then(|policy| policy.spec.action(action));
        let Diagnosis {
            cause,
            evidence,
            fix,
            awaits_evidence,
        } = match action {
            ActionType::SetContainerMemoryLimit => {
                memory::diagnose(self, allowed).ok_or(NoRemedy::DoesNotApply)
            }
            ActionType::AdjustKedaMaxReplicas | ActionType::AdjustHpaMaxReplicas => {
                replicas::diagnose(self, action, allowed).ok_or(NoRemedy::DoesNotApply)
            }
            ActionType::RollbackImage => rollback::diagnose(self, allowed),
        }?;
        let request = fix.and_then(|fix| {
            self.check_history(&fix.action)?;
            let policy = policy.ok_or_else(|| self.without_policy(&fix.action))?;
            Ok(self.request(fix, policy, &evidence))
        });
        let next_step = match &request {
            Ok(request) => format!(
                "Follow the pull request that changes the {}.",
                request.action
            ),
            Err(Escalation::Policy(next_step) | Escalation::Other(next_step)) => next_step.clone(),
        };
        let is_up_to_policy = !matches!(request, Err(Escalation::Other(_)));
        let policy_basis = is_up_to_policy.then(|| PolicyBasis {
            action,
            policy: policy.map(policies::version),
            request: None,
            model_value: self.choice.model_value(),
        });
        Ok(Remedy {
            cause,
            evidence,
            next_step,
            request: request.ok(),
            awaits_evidence,
            policy_basis,
        })
    }

    /// This target's requests that are open or ended within the week.
    fn recent_requests(&self) -> impl Iterator<Item = &RemediationRequest> {
        self.requests.iter().filter(|request| {
            same_target(&request.spec.target_ref, &self.incident.spec.subject)
                && is_recent(request.state(), self.now)
        })
    }

    fn is_for_this_object(&self, request: &RemediationRequest) -> bool {
        let uids = [&request.spec.target_ref, &self.incident.spec.subject].map(|to| &to.uid);
        !matches!(uids, [Some(theirs), Some(ours)] if theirs != ours)
    }

    fn check_history(&self, action: &Action) -> Result<(), Escalation> {
        for earlier in self
            .recent_requests()
            .filter(|earlier| same_change(&earlier.spec.action, action))
        {
            let (name, status) = (earlier.name_any(), earlier.state());
            let is_ours =
                Some(&earlier.spec.incident_ref.uid) == self.incident.metadata.uid.as_ref();
            let objection = match (status.phase, status.reason) {
                (RemediationPhase::Cancelled, Some(Reason::Rejected)) => {
                    "was closed unmerged, so Stanch does not propose it again for 7 days"
                }
                (RemediationPhase::Superseded, Some(Reason::AlreadyInGit | Reason::GitDiffers))
                    if is_ours =>
                {
                    "found that Git does not hold the live value: check why the cluster lags behind Git"
                }
                _ if status.made_things_worse() => {
                    "made things worse, so Stanch does not propose it again for 7 days"
                }
                // One for an earlier object of this name ends as soon as it is looked at.
                (phase, _)
                    if !phase.is_terminal() && !is_ours && self.is_for_this_object(earlier) =>
                {
                    "is still open: follow that one"
                }
                _ => continue,
            };
            return Err(Escalation::Other(format!(
                "The same change ({action}) was requested in {name}, which {objection}."
            )));
        }
        Ok(())
    }

    /// The raise to propose: the rule's own, or the model's if it lies within the bounds.
    fn raise(
        &self,
        allowed: Option<&PolicyAction>,
        unit: Unit,
        previous: u64,
    ) -> Result<(u64, String), Escalation> {
        let bounds = allowed.and_then(Bounds::of).unwrap_or(Bounds {
            unit,
            min: 1,
            max: if unit == Unit::Bytes {
                Bytes::TI.0
            } else {
                1000
            },
            step: Step {
                max_increase_percent: DEFAULT_MAX_INCREASE_PERCENT,
                max_decrease_percent: 0,
            },
        });
        let (percent, max) = (bounds.step.max_increase_percent, unit.show(bounds.max));
        if let Choice::Model {
            desired: Some(text),
            ..
        } = self.choice
        {
            let parsed = if unit == Unit::Bytes {
                text.parse::<Bytes>().ok().map(|bytes| bytes.0)
            } else {
                text.parse().ok()
            };
            let raise = parsed
                .filter(|&desired| desired > previous)
                .ok_or_else(|| {
                    Escalation::Other(
                        "The model's value is not a raise, so nothing is proposed.".into(),
                    )
                })?;
            bounds.check(previous, raise).map_err(|refusal| {
                Escalation::Policy(format!("The model's value is not proposed: {refusal}."))
            })?;
            return Ok((
                raise,
                format!(
                    "A model chose {}, and Stanch checked it against the policy's bounds.",
                    unit.show(raise)
                ),
            ));
        }
        let Some(raise) = bounds.largest_raise(previous) else {
            let previous = unit.show(previous);
            return Err(Escalation::Policy(format!(
                "The policy allows no raise from {previous} (min {}, max {max}, at most {percent}% at a time). Find out why more is needed, or widen the policy.",
                unit.show(bounds.min)
            )));
        };
        Ok((
            raise,
            format!(
                "{} is the largest step that the policy allows: at most {percent}% more, and never above {max}.",
                unit.show(raise)
            ),
        ))
    }

    fn without_policy(&self, action: &Action) -> Escalation {
        let Scope {
            request_namespace,
            target_namespace,
            action: r#type,
        } = policies::scope(self.incident, action.r#type());
        let bounds = match action {
            Action::SetContainerMemoryLimit(m) => {
                let max = Bytes((m.desired.bytes().0 * 4).min(Bytes::TI.0));
                format!("setContainerMemoryLimit: {{min: 1Mi, max: {max}}}")
            }
            Action::AdjustKedaMaxReplicas(r) => format!(
                "adjustKedaMaxReplicas: {{max: {}}}",
                (r.desired_value * 2).min(1000)
            ),
            Action::AdjustHpaMaxReplicas(r) => format!(
                "adjustHpaMaxReplicas: {{max: {}}}",
                (r.desired_value * 2).min(1000)
            ),
            Action::RollbackImage(_) => "rollbackImage: {}".to_owned(),
        };
        Escalation::Policy(format!(
            "Change the {action}. No RemediationPolicy lets Stanch propose that; this one would, with your repository's name and paths:\n\
             apiVersion: {api}\nkind: RemediationPolicy\nmetadata: {{name: \"{target_namespace}\"}}\nspec:\n  \
             requestNamespaces: [\"{request_namespace}\"]\n  targets: {{namespaces: [\"{target_namespace}\"]}}\n  \
             actions: [{{type: {type}, {bounds}}}]\n  gitOps: {{repositoryRef: gitops, allowedPaths: [\"apps/**\"]}}",
            api = names::API_VERSION,
        ))
    }

    /// The policy's timeout, plus what delivery and a rollout take by design.
    fn timeout(&self) -> Duration {
        let workload = self.target.workload.as_ref();
        let waits_for_others = workload
            .is_some_and(|workload| workload.updates == crate::workload::Updates::Lazily)
            && self.target.autoscaler.is_none();
        let rollout =
            ROLLOUT_TIME_PER_REPLICA * workload.map_or(0, |workload| workload.replicas.desired);
        let delay = self.delivery_delay.filter(|_| !waits_for_others);
        let sized = delay.map(|delay| {
            Duration(
                self.investigation
                    .verification
                    .timeout
                    .0
                    .saturating_add(delay)
                    .saturating_add(rollout),
            )
        });
        sized.map_or(Verification::MAX_TIMEOUT, |sized| {
            sized.min(Verification::MAX_TIMEOUT)
        })
    }

    fn request(
        &self,
        fix: Fix,
        policy: &RemediationPolicy,
        evidence: &[String],
    ) -> RemediationRequestSpec {
        let mut verification = Verification {
            timeout: self.timeout(),
            ..self.investigation.verification.clone()
        };
        verification.checks.extend(fix.checks);
        verification.checks.sort();
        verification.checks.dedup();
        let bounded = |lines: &[String]| {
            lines
                .iter()
                .take(8)
                .map(|line| Redacted::new(line).truncated(1000))
                .collect()
        };
        let may_automate = *self.choice == Choice::Rule
            && policy.spec.approval == ApprovalMode::Optional
            && fix.action.r#type() != ActionType::RollbackImage;
        RemediationRequestSpec {
            incident_ref: IncidentRef {
                name: self.incident.name_any(),
                uid: self.incident.uid().unwrap_or_default(),
            },
            target_ref: crate::workload::reference_to(&self.target.object)
                .unwrap_or_else(|| self.incident.spec.subject.clone()),
            mode: RemediationMode::GitOps,
            approval_required: !may_automate,
            policy_ref: policy.name_any(),
            action: fix.action,
            verification,
            revert_of: None,
            evidence: bounded(evidence),
            rationale: bounded(&fix.rationale),
        }
    }
}
