//! Making requests by hand, and acting on their pull requests as a person would.

use anyhow::{Context as _, Result};
use serde_json::{Value, json};
use stanch_api::{Managed, RemediationPhase, RemediationRequest, names};
use stanch_sandbox::git_host::{Merge, PullRequest};

use crate::{World, fixtures::SHOP};

/// Applies a JSON merge patch.
pub fn merge_json(target: &mut Value, patch: &Value) {
    let (Some(fields), Some(changes)) = (target.as_object_mut(), patch.as_object()) else {
        return target.clone_from(patch);
    };
    for (key, change) in changes {
        if change.is_null() {
            fields.remove(key);
        } else {
            merge_json(fields.entry(key).or_insert(Value::Null), change);
        }
    }
}

/// The part of a request's spec that changes the limit of the container `app`.
pub fn raise(previous: &str, desired: &str) -> Value {
    json!({ "action": {
        "type": "SetContainerMemoryLimit",
        "setContainerMemoryLimit": { "container": "app", "previous": previous, "desired": desired },
    }})
}

impl World {
    /// A request to raise a Deployment in `shop` from 256Mi to 384Mi, not yet created.
    pub async fn request_for(&self, target: &str) -> Result<Value> {
        let live = self
            .cluster
            .get("apps/v1", "Deployment", SHOP, target)
            .await?;
        Ok(json!({
            "apiVersion": names::API_VERSION, "kind": "RemediationRequest",
            "metadata": { "generateName": format!("{target}-"), "namespace": names::SYSTEM_NAMESPACE },
            "spec": {
                "incidentRef": { "name": "by-hand", "uid": "00000000-0000-0000-0000-000000000000" },
                "targetRef": { "apiVersion": "apps/v1", "kind": "Deployment", "namespace": SHOP, "name": target, "uid": live["metadata"]["uid"] },
                "policyRef": SHOP,
                "action": raise("256Mi", "384Mi")["action"],
                "verification": { "stableFor": "1m" },
            },
        }))
    }

    pub async fn submit(&self, request: Value) -> Result<RemediationRequest> {
        Ok(self.api.create(&serde_json::from_value(request)?).await?)
    }

    /// Creates [`Self::request_for`] with `spec` merged into its spec.
    pub async fn ask(&self, target: &str, spec: Value) -> Result<RemediationRequest> {
        let mut request = self.request_for(target).await?;
        merge_json(&mut request["spec"], &spec);
        self.submit(request).await
    }

    /// Asks for the usual raise, and waits until its pull request awaits a review.
    pub async fn propose(&self, target: &str) -> Result<RemediationRequest> {
        self.reaches(
            &self.ask(target, json!({})).await?,
            RemediationPhase::AwaitingApproval,
        )
        .await
    }

    /// Waits until this very request is in that phase.
    pub async fn reaches(
        &self,
        request: &RemediationRequest,
        phase: RemediationPhase,
    ) -> Result<RemediationRequest> {
        let is_it = |other: &RemediationRequest| {
            other.metadata.uid == request.metadata.uid && other.state().phase == phase
        };
        self.wait_for(&format!("{:?} is {phase}", request.metadata.name), is_it)
            .await
    }

    pub async fn pull_of(&self, request: &RemediationRequest) -> Result<PullRequest> {
        let pull = request
            .state()
            .pull_request
            .as_ref()
            .context("the request has no pull request")?;
        self.repo().pull_request(pull.number).await
    }

    /// Has the request's owner look now, in place of waiting for its next poll.
    pub async fn poll(&self, request: &RemediationRequest) -> Result<()> {
        let current: RemediationRequest = self
            .api
            .look(&stanch_api::Look::at(request))
            .await?
            .context("the request is gone")?;
        let Some(owner) = current.state().owner() else {
            return Ok(());
        };
        self.cluster
            .patch_status(
                &json!(current),
                &json!({ "wakeAt": { owner.name(): self.clock.now() } }),
            )
            .await
    }

    /// Pushes a file to the request's branch as a reviewer, and waits until Stanch has stepped back.
    pub async fn amend(&self, request: &RemediationRequest, path: &str, text: &str) -> Result<()> {
        let branch = self.pull_of(request).await?.branch;
        self.repo()
            .commit(&branch, "Amend", &[(path, text)])
            .await?;
        self.poll(request).await?;
        self.reaches(request, RemediationPhase::NeedsIntervention)
            .await
            .map(drop)
    }

    /// Squash-merges the request's pull request, and returns the merge commit.
    pub async fn merge(&self, request: &RemediationRequest) -> Result<String> {
        let commit = self
            .repo()
            .merge(self.pull_of(request).await?.number, Merge::Squash)
            .await?;
        self.poll(request).await?;
        Ok(commit)
    }

    /// Waits for the pull request's comments to number `count`.
    pub async fn comments_on(
        &self,
        request: &RemediationRequest,
        count: usize,
    ) -> Result<Vec<String>> {
        let number = self.pull_of(request).await?.number;
        stanch_sandbox::eventually(
            &format!("the pull request has {count} comments"),
            || async {
                let comments = self.repo().comments(number).await?;
                anyhow::ensure!(comments.len() == count, "it has {comments:?}");
                Ok(comments)
            },
        )
        .await
    }

    /// Waits until no function has anything left to do for the request.
    pub async fn finished(&self, request: &RemediationRequest) -> Result<RemediationRequest> {
        let is_it = |other: &RemediationRequest| {
            other.metadata.uid == request.metadata.uid
                && other.state().phase.is_terminal()
                && other.wake_at().is_empty()
                && other.metadata.finalizers.as_ref().is_none_or(Vec::is_empty)
        };
        self.wait_for(&format!("{:?} is finished", request.metadata.name), is_it)
            .await
    }

    /// Merges `spec` into that of the Flux Kustomization `shop`.
    pub async fn configure_flux(&self, spec: Value) -> Result<()> {
        let object = self.kustomization().await?;
        self.cluster.patch(&object, &json!({ "spec": spec })).await
    }
}

/// A request's reason and message.
pub fn why(request: &RemediationRequest) -> (&str, &str) {
    let status = request.state();
    (
        status.reason.map_or("", stanch_api::Reason::as_str),
        status.message.as_deref().unwrap_or_default(),
    )
}
