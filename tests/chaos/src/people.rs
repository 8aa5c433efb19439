//! Acting out each workload's story: breaking it, and answering Stanch as its people would.

use anyhow::Result;
use serde_json::json;
use stanch_api::{Managed, RemediationPhase};
use stanch_e2e::{World, fixtures::SHOP};
use stanch_sandbox::git_host::Merge;

use crate::{
    Story,
    invariants::{Case, Snapshot},
    outside::RIDDLE,
    plan::Workload,
};

/// How often the Event of [`Story::Warnings`] repeats: once a step.
pub const WARNINGS: u32 = 6;
/// The first restart is immediate, and the second waits for a day.
pub const KILLS_PER_POD: u64 = 2;

impl Workload {
    pub async fn misbehave(&self, world: &World, step: u32) -> Result<()> {
        let rule = match (self.story, step.checked_sub(self.breaks_at)) {
            (Story::Warnings, Some(age @ ..WARNINGS)) => return self.warn(world, age + 1).await,
            (_, None | Some(1..)) => return Ok(()),
            (Story::Riddle, _) => format!("exitCode: 3, logs: ['{RIDDLE}']"),
            (Story::MergedTwice, _) => "needsMemory: 500Mi".into(),
            _ => "needsMemory: 300Mi".into(),
        };
        let rules = format!("{{{rule}, backOff: 24h}}");
        world.node.behave(SHOP, &self.name, &rules)
    }

    async fn warn(&self, world: &World, count: u32) -> Result<()> {
        let live = world.cluster.get("apps/v1", "Deployment", SHOP, &self.name);
        let about = json!({
            "apiVersion": "apps/v1", "kind": "Deployment", "namespace": SHOP, "name": self.name,
            "uid": live.await?["metadata"]["uid"],
        });
        let event = json!({
            "apiVersion": "v1", "kind": "Event", "metadata": { "name": self.name, "namespace": SHOP },
            "involvedObject": about, "type": "Warning", "reason": "LicenceExpiring",
            "message": "the licence will lapse soon", "source": { "component": "licences" },
            "count": count, "lastTimestamp": format!("{:.0}", world.clock.now()),
        });
        world.cluster.apply(&event.to_string()).await
    }

    /// Does what the story's person does once a pull request awaits them.
    pub async fn respond(&self, world: &World, snapshot: &Snapshot) -> Result<()> {
        let case = snapshot.case(self);
        let Case {
            incidents,
            requests,
            pulls,
        } = &case;
        let mut requests = requests.iter();
        let waiting = requests.find(|it| it.state().phase == RemediationPhase::AwaitingApproval);
        let open = pulls.iter().find(|pull| pull.open);
        let (Some(request), Some(pull), Some(incident)) = (waiting, open, incidents.first()) else {
            return Ok(());
        };
        let (repository, ours) = (world.repo(), request.state().pull_request.as_ref());
        match self.story {
            Story::Merged | Story::MergedTwice => {
                repository.merge(pull.number, Merge::Squash).await?;
            }
            Story::Closed => repository.close(pull.number).await?,
            Story::TakenOver if ours.is_some_and(|ours| ours.head_sha == pull.head) => {
                let files = [("NOTES.md", "Mine now.\n")];
                repository.commit(&pull.branch, "Add notes", &files).await?;
            }
            Story::Rejected if incident.state().verdict.is_none() => {
                let verdict = json!({ "verdict": { "decision": "Rejected" } });
                world
                    .cluster
                    .patch_status(&json!(incident), &verdict)
                    .await?;
            }
            Story::Deleted => world.api.delete(*request).await?,
            _ => {}
        }
        Ok(())
    }
}
