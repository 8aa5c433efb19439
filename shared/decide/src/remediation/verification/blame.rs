//! Whether a delivery that fails is the merge's fault. In doubt it is not: a wrong revert takes
//! away a fix and leaves the delivery as stuck as it was.

use jiff::Timestamp;
use stanch_api::{Action, Reason, RemediationRequestSpec, VerificationStatus};
use stanch_delivery::{Cause, Failure};
use stanch_redact::Redacted;

use crate::remediation::Why;

const MAX_QUOTE_BYTES: usize = 1500;

/// What the commit on which a deliverer fails has to do with the merge.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Carries {
    NotTheMerge,
    /// The edited files have other changes too, or that is not known.
    MoreThanTheEdit,
    OnlyTheEdit,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FailedDelivery {
    pub failure: Failure,
    pub commit: Carries,
}

/// Why the merge is not held responsible.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Doubt {
    #[error("it may have been failing before the merge")]
    Predates,
    #[error("nothing ties the failure to the changed value")]
    Unrelated,
    #[error("other changes came with the merge")]
    NotAlone,
    #[error("another container was already being OOM-killed")]
    OtherContainer,
    #[error("a revert is never reverted")]
    IsRevert,
}

/// What is known of a change, apart from the failure.
pub struct Suspect<'a> {
    pub spec: &'a RemediationRequestSpec,
    pub seen: &'a VerificationStatus,
    pub requested_at: Timestamp,
    pub has_failing_neighbour: bool,
}

impl FailedDelivery {
    /// Whether this shows that the target could not be delivered without the merge either.
    pub fn is_earlier(&self) -> bool {
        match self.failure.cause {
            Cause::OtherUpgrade => true,
            Cause::Other => false,
            _ => self.commit == Carries::NotTheMerge,
        }
    }

    pub fn quote(&self) -> String {
        let Failure { by, message, .. } = &self.failure;
        let words = Redacted::new(message).truncated(MAX_QUOTE_BYTES);
        let words: Vec<_> = words.split_whitespace().collect();
        format!("{by} reports: \"{}\"", words.join(" "))
    }

    /// The verdict against the merge, if the evidence carries one.
    pub fn blame(&self, suspect: &Suspect) -> Result<Why, Doubt> {
        let Suspect { spec, seen, .. } = suspect;
        let failure = &self.failure;
        if spec.revert_of.is_some() {
            return Err(Doubt::IsRevert);
        }
        if self.commit == Carries::NotTheMerge
            || seen.delivery_failed_before == Some(true)
            || failure.since.is_some_and(|at| at < suspect.requested_at)
        {
            return Err(Doubt::Predates);
        }
        let is_about_it = match &failure.cause {
            Cause::Refused(words) => is_about(spec, words),
            Cause::NotReady | Cause::TimedOut { .. } if suspect.has_failing_neighbour => {
                return Err(Doubt::OtherContainer);
            }
            // Without a rollback the value stays live, and the checks judge it.
            Cause::NotReady => failure.rolled_back,
            Cause::TimedOut { is_only_workload } => {
                failure.rolled_back
                    && spec.action.container().is_some()
                    && seen.pods_unhealthy.unwrap_or(*is_only_workload)
            }
            Cause::OtherUpgrade | Cause::Other => false,
        };
        if !is_about_it {
            return Err(Doubt::Unrelated);
        }
        if self.commit != Carries::OnlyTheEdit {
            return Err(Doubt::NotAlone);
        }
        let (reason, what) = if failure.rolled_back {
            (Reason::RolledBack, "Helm rolled the change back")
        } else {
            (Reason::DeliveryRefused, "The cluster refuses the change")
        };
        let message = format!("{what}, and Git still holds it. {}.", self.quote());
        Ok(Why::new(reason, message))
    }
}

/// A policy that wants a label, or a freeze, would refuse the revert too.
fn is_about(spec: &RemediationRequestSpec, refusal: &str) -> bool {
    // A workload that is called ratelimit is named in every refusal of it.
    let target = &spec.target_ref;
    let names = [
        Some(&*target.name),
        target.namespace.as_deref(),
        spec.action.container(),
    ];
    let words = refusal.split(|c: char| !c.is_ascii_alphanumeric() && c != '-' && c != '.');
    let words = words.filter(|word| !names.contains(&Some(word.trim_end_matches('.'))));
    let rest = words.map(str::to_lowercase).collect::<Vec<_>>().join(" ");
    let signs: &[&str] = match spec.action {
        Action::SetContainerMemoryLimit(_) => &["memory", "limit"],
        Action::RollbackImage(_) => &["image"],
        Action::AdjustKedaMaxReplicas(_) | Action::AdjustHpaMaxReplicas(_) => &["replica"],
    };
    let value = spec.action.container().map(|_| spec.action.values().1);
    signs.iter().any(|sign| rest.contains(sign))
        || value.is_some_and(|value| refusal.contains(&value))
}
