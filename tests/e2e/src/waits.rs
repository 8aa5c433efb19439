//! Waiting for things to happen in a [`World`], and moving its clock.

use anyhow::{Context as _, Result, ensure};
use jiff::SignedDuration;
use kube::ResourceExt;
use stanch_api::{Incident, IncidentPhase, Managed, RemediationPhase, RemediationRequest};
use stanch_sandbox::within;

use crate::{World, fixtures::SHOP};

impl<N> World<N> {
    pub fn advance_minutes(&self, minutes: i64) {
        self.clock.advance(SignedDuration::from_mins(minutes));
    }

    /// The Flux Kustomization `shop`.
    pub async fn kustomization(&self) -> Result<serde_json::Value> {
        let version = "kustomize.toolkit.fluxcd.io/v1";
        self.cluster
            .get(version, "Kustomization", "flux-system", SHOP)
            .await
    }

    /// Waits until the Kustomization `shop` has applied the head of `main`.
    pub async fn delivered(&self) -> Result<()> {
        let head = self.repo().head("main").await?;
        within(
            self.patience,
            "Flux has applied the head of main",
            || async {
                let found = self.kustomization().await?;
                let applied = found["status"]["lastAppliedRevision"]
                    .as_str()
                    .unwrap_or_default();
                ensure!(
                    applied.ends_with(&head),
                    "its status is {}",
                    found["status"]
                );
                Ok(())
            },
        )
        .await
    }

    /// Waits until a Deployment in `shop` has all its replicas updated and available.
    pub async fn rolled_out(&self, name: &str) -> Result<()> {
        within(self.patience, &format!("{name} is rolled out"), || async {
            let found = self
                .cluster
                .get("apps/v1", "Deployment", SHOP, name)
                .await?;
            let status = &found["status"];
            let counts = ["replicas", "updatedReplicas", "availableReplicas"];
            let is_whole = counts
                .iter()
                .all(|count| status[count] == found["spec"]["replicas"]);
            ensure!(
                is_whole && status["observedGeneration"] == found["metadata"]["generation"],
                "its status is {status}"
            );
            Ok(())
        })
        .await
    }

    pub async fn all<K: Managed>(&self) -> Result<Vec<K>> {
        Ok(self.api.list(None, "").await?)
    }

    /// Waits for an object of which `holds` is true. A failure shows the status of all of that kind.
    pub async fn wait_for<K: Managed>(&self, what: &str, holds: impl Fn(&K) -> bool) -> Result<K> {
        within(self.patience, what, || async {
            let all = self.all::<K>().await?;
            let states = || {
                all.iter()
                    .map(|one| format!("\n{}: {}", one.name_any(), serde_json::json!(one.state())))
                    .collect::<Vec<_>>()
                    .concat()
            };
            all.iter()
                .find(|one| holds(one))
                .cloned()
                .with_context(|| format!("there are {}:{}", all.len(), states()))
        })
        .await
    }

    /// Waits for an incident of that subject in that phase.
    pub async fn incident(&self, subject: &str, phase: IncidentPhase) -> Result<Incident> {
        let is_it = |incident: &Incident| {
            incident.spec.subject.name == subject && incident.state().phase == phase
        };
        self.wait_for(&format!("an incident of {subject} is {phase}"), is_it)
            .await
    }

    /// Waits for a request for that target in that phase.
    pub async fn request(
        &self,
        target: &str,
        phase: RemediationPhase,
    ) -> Result<RemediationRequest> {
        let is_it = |request: &RemediationRequest| {
            request.spec.target_ref.name == target && request.state().phase == phase
        };
        let request = self
            .wait_for(&format!("a request for {target} is {phase}"), is_it)
            .await?;
        let status = request.state();
        if let Some(owner) = status
            .owner()
            .filter(|_| status.observed_generation.is_some())
        {
            ensure!(
                status.deadline.is_some() && status.wake_at.get(owner).is_some(),
                "it could wait for ever: {status:?}"
            );
        }
        Ok(request)
    }

    /// Waits for a request for that target whose status gives that reason.
    pub async fn request_because(&self, target: &str, reason: &str) -> Result<RemediationRequest> {
        let is_it = |request: &RemediationRequest| {
            request.spec.target_ref.name == target
                && request.state().reason.map(stanch_api::Reason::as_str) == Some(reason)
        };
        self.wait_for(
            &format!("a request for {target} has the reason {reason}"),
            is_it,
        )
        .await
    }

    /// Moves the clock to the request's next look, so that a scenario need not wait for a poll.
    pub async fn skip_to_next_look(&self, request: &RemediationRequest) -> Result<()> {
        let current: Option<RemediationRequest> =
            self.api.look(&stanch_api::Look::at(request)).await?;
        let next = current.and_then(|request| request.wake_at().get(request.state().owner()?));
        let wait = next.map(|at| at.duration_since(self.clock.now()));
        self.clock
            .advance(wait.unwrap_or_default().max(SignedDuration::ZERO));
        Ok(())
    }

    /// Skips the time that a pull request gets for CI to start, before it is merged unreviewed.
    pub async fn lets_checks_start(&self, target: &str) -> Result<RemediationRequest> {
        let request = self.request_because(target, "AwaitingChecks").await?;
        self.skip_to_next_look(&request).await?;
        Ok(request)
    }

    /// Waits until the checks of the target's request hold, lets a `stableFor` of 1m pass, and expects success.
    pub async fn succeeds(&self, target: &str) -> Result<RemediationRequest> {
        self.request_because(target, "Holding").await?;
        self.advance_minutes(1);
        self.request(target, RemediationPhase::Succeeded).await
    }
}
