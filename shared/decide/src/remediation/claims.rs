//! The limit on concurrent remediations, and the lock on each target.
//!
//! The settings' status lists the claimants; what each one holds follows from its own phase. So a
//! claim never needs releasing, and one whose holder is finished or gone is simply dropped.
//!
//! The settings must be read before the holders, and written back by compare-and-swap. A request
//! claims only while it is stored as Pending, so a rival either sees it hold or loses the swap.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::ResourceExt;
use stanch_api::{
    Claim, Managed, ObjectRef, Reason, RemediationPhase, RemediationRequest, RemediationSettings,
};

use super::{Why, phases::time_in_phase};

/// The settings, and those of their claimants that still exist.
pub struct Ledger {
    pub settings: RemediationSettings,
    pub claimants: Vec<RemediationRequest>,
    pub now: Timestamp,
}

/// How long a fix that made things worse keeps its slot for its revert, which must not queue.
const KEPT_FOR_REVERT: SignedDuration = SignedDuration::from_mins(2);

fn reverts(revert: &RemediationRequest, failed: &RemediationRequest) -> bool {
    revert.spec.revert_of == failed.metadata.name
        && revert.metadata.namespace == failed.metadata.namespace
}

/// By name and not UID, because an object made again is still the same lines in Git.
pub fn same_target(a: &ObjectRef, b: &ObjectRef) -> bool {
    (&a.kind, &a.namespace, &a.name) == (&b.kind, &b.namespace, &b.name)
}

fn describe(request: &RemediationRequest) -> String {
    let name = format!(
        "{}/{}",
        request.namespace().unwrap_or_default(),
        request.name_any()
    );
    match &request.state().pull_request {
        Some(pull_request) => format!("{name} ({})", pull_request.url),
        None => name,
    }
}

impl Ledger {
    fn holds_slot(&self, request: &RemediationRequest) -> bool {
        let status = request.state();
        if status.phase.is_terminal() {
            return status.made_things_worse()
                && time_in_phase(status, self.now) < KEPT_FOR_REVERT
                && !self.claimants.iter().any(|other| reverts(other, request));
        }
        status.phase != RemediationPhase::NeedsIntervention
    }

    fn holds_lock(&self, request: &RemediationRequest) -> bool {
        let status = request.state();
        self.holds_slot(request) || (!status.phase.is_terminal() && status.pull_request.is_some())
    }

    /// Why the request must wait, if it must.
    pub fn obstacle(&self, request: &RemediationRequest) -> Option<Why> {
        let others = || {
            self.claimants.iter().filter(|other| {
                other.metadata.uid != request.metadata.uid
                    && !(other.state().phase.is_terminal() && reverts(request, other))
            })
        };
        let target = &request.spec.target_ref;
        if let Some(holder) = others()
            .find(|other| self.holds_lock(other) && same_target(&other.spec.target_ref, target))
        {
            let message = format!(
                "Waiting for {}, which is changing the same target.",
                describe(holder)
            );
            return Some(Why::new(Reason::TargetLocked, message));
        }
        let holders: Vec<_> = others()
            .filter(|other| self.holds_slot(other))
            .map(describe)
            .collect();
        let limit = self.settings.spec.max_concurrent_remediations;
        (holders.len() >= limit as usize).then(|| {
            let message = format!(
                "Waiting for a slot: maxConcurrentRemediations is {limit}, held by {}.",
                holders.join(", ")
            );
            Why::new(Reason::WaitingForSlot, message)
        })
    }

    /// The settings to write back: without spent claims, and with one for `claimant` if given.
    pub fn settled(&self, claimant: Option<&RemediationRequest>) -> RemediationSettings {
        let mut settings = self.settings.clone();
        let claims = &mut settings.state_mut().claims;
        let uid = claimant.and_then(ResourceExt::uid);
        let stands = |claim: &Claim| {
            self.claimants.iter().any(|holder| {
                holder.metadata.uid.as_ref() == Some(&claim.uid)
                    && self.holds_lock(holder)
                    && !claimant.is_some_and(|revert| {
                        holder.state().phase.is_terminal() && reverts(revert, holder)
                    })
            })
        };
        claims.retain(|claim| Some(&claim.uid) != uid.as_ref() && stands(claim));
        claims.extend(claimant.map(|request| Claim {
            namespace: request.namespace().unwrap_or_default(),
            name: request.name_any(),
            uid: request.uid().unwrap_or_default(),
            // A fresh time makes every claim a write, which is what fails a rival's swap.
            claimed_at: MicroTime(self.now),
        }));
        settings
    }

    /// The waiting requests that could start now, reverts and then the oldest first.
    pub fn next_in_line(
        mut self,
        mut requests: Vec<RemediationRequest>,
    ) -> Vec<RemediationRequest> {
        requests.retain(|request| {
            let status = request.state();
            status.phase == RemediationPhase::Pending
                && matches!(
                    status.reason,
                    Some(Reason::WaitingForSlot | Reason::TargetLocked)
                )
        });
        requests.sort_by_key(|request| {
            (
                request.spec.revert_of.is_none(),
                request.creation_timestamp(),
            )
        });
        requests.retain(|request| {
            let can_start = self.obstacle(request).is_none();
            if can_start {
                self.claimants.push(request.clone());
            }
            can_start
        });
        requests
    }
}
