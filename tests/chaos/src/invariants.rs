//! What must hold at every step, and what must hold in the end.

use std::collections::BTreeSet;

use anyhow::{Context as _, Result, ensure};
use kube::ResourceExt;
use stanch_api::{
    Decision, Incident, IncidentPhase, Managed, Outcome, RemediationPhase as Phase,
    RemediationRequest, RemediationSettings, names::SYSTEM_NAMESPACE,
};
use stanch_decide::budget::{LEDGER, Ledger};
use stanch_e2e::World;
use stanch_sandbox::git_host::PullRequest;

use crate::{
    Plan, Story, lock,
    people::{KILLS_PER_POD, WARNINGS},
    plan::Workload,
    stage::Stage,
};

#[derive(Clone, Debug, thiserror::Error)]
pub enum Violation {
    #[error("one fault made more than one of something: {0}")]
    Duplicated(String),
    #[error("a count is too high: {0}")]
    Overcounted(String),
    #[error("a write was outside the policy: {0}")]
    OutsidePolicy(String),
    #[error("the Git host was written to while Stanch was paused: {0}")]
    WroteWhilePaused(String),
    #[error("more requests ran than there are slots: {0}")]
    SlotsOverrun(String),
    #[error("it never settled as it should: {0}")]
    Unsettled(String),
}

pub struct Snapshot {
    incidents: Vec<Incident>,
    requests: Vec<RemediationRequest>,
    pulls: Vec<PullRequest>,
}

/// All that there is about one workload.
pub struct Case<'a> {
    pub incidents: Vec<&'a Incident>,
    pub requests: Vec<&'a RemediationRequest>,
    pub pulls: Vec<&'a PullRequest>,
}

fn those<T>(all: &[T], is_it: impl Fn(&T) -> bool) -> Vec<&T> {
    all.iter().filter(|one| is_it(one)).collect()
}

impl Workload {
    /// How often its symptom has occurred by the end.
    fn true_count(&self) -> u64 {
        match self.story {
            Story::Warnings => WARNINGS.into(),
            Story::MergedTwice => 2 * KILLS_PER_POD,
            _ => KILLS_PER_POD,
        }
    }

    fn requests(&self) -> usize {
        self.story.pull_requests() + usize::from(self.story == Story::ForbiddenPath)
    }
}

impl Snapshot {
    pub async fn take(world: &World) -> Result<Self> {
        let (incidents, requests, pulls) =
            tokio::try_join!(world.all(), world.all(), world.repo().pull_requests())?;
        Ok(Self {
            incidents,
            requests,
            pulls,
        })
    }

    pub fn case(&self, Workload { name, .. }: &Workload) -> Case<'_> {
        Case {
            incidents: those(&self.incidents, |it| it.spec.subject.name == *name),
            requests: those(&self.requests, |it| it.spec.target_ref.name == *name),
            pulls: those(&self.pulls, |it| it.branch.contains(name)),
        }
    }

    /// What must hold at any moment.
    pub fn check(&self, plan: &Plan) -> Result<(), Violation> {
        let running = those(&self.requests, |request| {
            let phase = request.state().phase;
            !phase.is_terminal() && ![Phase::Pending, Phase::NeedsIntervention].contains(&phase)
        });
        if running.len() > plan.slots {
            let (running, slots) = (running.len(), plan.slots);
            return Err(Violation::SlotsOverrun(format!("{running} in {slots}")));
        }
        for workload in &plan.workloads {
            let (case, name) = (self.case(workload), &workload.name);
            let open = case.pulls.iter().filter(|pull| pull.open).count();
            for (what, found, most) in [
                ("incidents", case.incidents.len(), 1),
                ("open pull requests", open, 1),
                (
                    "pull requests",
                    case.pulls.len(),
                    workload.story.pull_requests(),
                ),
                ("requests", case.requests.len(), workload.requests()),
            ] {
                if found > most {
                    return Err(Violation::Duplicated(format!("{name} has {found} {what}")));
                }
            }
            let count = case.incidents.first().and_then(|it| it.state().count);
            if let Some(count) = count.filter(|count| *count > workload.true_count()) {
                let truth = workload.true_count();
                return Err(Violation::Overcounted(format!(
                    "{name} has {count} for {truth}"
                )));
            }
        }
        Ok(())
    }

    /// Succeeds once every story has reached its end, and no slot or lock is left over.
    pub async fn settled(&self, plan: &Plan, stage: &Stage) -> Result<()> {
        let unended = plan.workloads.iter().filter_map(|workload| {
            let why = self.case(workload).ended(workload, stage).err()?;
            Some(format!("{} ({:?}): {why}", workload.name, workload.story))
        });
        let unended: Vec<_> = unended.collect();
        ensure!(unended.is_empty(), "{}", unended.join("; "));
        let world = &stage.world;
        let ledger = world.api.get(Some(SYSTEM_NAMESPACE), LEDGER).await?;
        let running = Ledger::read(ledger.as_ref(), world.clock.now()).running;
        ensure!(
            running.is_empty(),
            "the model is still reserved: {running:?}"
        );
        for settings in world.all::<RemediationSettings>().await? {
            for claim in &settings.state().claims {
                let holds = |request: &RemediationRequest| {
                    request.name_any() == claim.name && !request.state().phase.is_terminal()
                };
                ensure!(
                    self.requests.iter().any(holds),
                    "{} keeps its claim",
                    claim.name
                );
            }
        }
        Ok(())
    }

    /// Checks the repository, which costs too much to do at every step.
    pub async fn audit(&self, plan: &Plan, world: &World) -> Result<()> {
        let repository = world.repo();
        for workload in &plan.workloads {
            let (name, story) = (&workload.name, workload.story);
            let found = repository.read("main", &workload.path()).await?;
            if found != workload.manifest().replace("256Mi", story.final_limit()) {
                return Err(Violation::OutsidePolicy(format!("{name} is now\n{found}")).into());
            }
            for pull in self.case(workload).pulls {
                let comments = repository.comments(pull.number).await?;
                let markers = comments.iter().map(|comment| comment.lines().last());
                if markers.collect::<BTreeSet<_>>().len() < comments.len() {
                    return Err(Violation::Duplicated(format!("{name} has {comments:?}")).into());
                }
                if comments.len() != usize::from(story != Story::Closed) {
                    return Err(Violation::Unsettled(format!("{name} has {comments:?}")).into());
                }
            }
        }
        Ok(())
    }
}

impl Case<'_> {
    fn ended(&self, workload: &Workload, stage: &Stage) -> Result<()> {
        let story = workload.story;
        self.requests_ended(workload)?;
        let open = self.pulls.iter().filter(|pull| pull.open).count();
        ensure!(
            self.pulls.len() == story.pull_requests()
                && open == usize::from(story == Story::TakenOver),
            "it has {} pull requests, {open} of them open",
            self.pulls.len()
        );

        let status = self
            .incidents
            .first()
            .context("it has no incident")?
            .state();
        let verdict = status.verdict.as_ref().map(|verdict| verdict.decision);
        let (phase, outcome) = (status.phase, status.outcome);
        let has_ended = match story {
            Story::Merged | Story::AutoMerged | Story::MergedTwice => {
                phase.is_closed() && verdict == Some(Decision::Fixed)
            }
            Story::Rejected => phase.is_closed() && verdict == Some(Decision::Rejected),
            Story::Warnings => {
                phase == IncidentPhase::Suppressed || verdict == Some(Decision::Quiet)
            }
            Story::TakenOver => phase == IncidentPhase::Hypothesized,
            _ => phase == IncidentPhase::Hypothesized && outcome == Some(Outcome::Escalated),
        };
        ensure!(
            has_ended,
            "its incident is {phase}, {outcome:?}, {verdict:?}"
        );
        // A kill can be overwritten in the pod's status before its message gets through.
        ensure!(
            status.count == Some(workload.true_count()) || story != Story::Warnings,
            "its count is {:?}",
            status.count
        );
        ensure!(
            status.investigator.is_none(),
            "an investigator keeps its claim"
        );
        ensure!(!status.unsent, "a message is still owed");
        let is_told = lock(&stage.chat.messages)
            .iter()
            .any(|text| text.contains(&workload.name));
        ensure!(
            is_told || phase != IncidentPhase::Hypothesized,
            "nobody was told"
        );
        Ok(())
    }

    fn requests_ended(&self, workload: &Workload) -> Result<()> {
        let expected: &[_] = match workload.story {
            Story::Merged | Story::AutoMerged => &[Phase::Succeeded],
            Story::MergedTwice => &[Phase::Failed, Phase::Succeeded],
            Story::Closed | Story::Rejected => &[Phase::Cancelled],
            Story::TakenOver => &[Phase::NeedsIntervention],
            Story::ForbiddenPath => &[Phase::Denied],
            Story::Deleted | Story::Uncovered | Story::Riddle | Story::Warnings => &[],
        };
        let phases: Vec<_> = self.requests.iter().map(|it| it.state().phase).collect();
        ensure!(
            phases.len() == expected.len() && expected.iter().all(|it| phases.contains(it)),
            "its requests are {phases:?}, not {expected:?}"
        );
        for request in &self.requests {
            let (phase, wakes) = (request.state().phase, request.wake_at());
            let is_finished = wakes.is_empty() && request.finalizers().is_empty();
            ensure!(
                is_finished == phase.is_terminal(),
                "its request is {phase} with {wakes:?}"
            );
        }
        Ok(())
    }

    pub fn describe(&self) -> String {
        let incidents = self
            .incidents
            .iter()
            .map(|it| serde_json::json!(it.state()));
        let requests = self.requests.iter().map(|it| serde_json::json!(it.state()));
        let states: Vec<_> = incidents.chain(requests).map(|it| it.to_string()).collect();
        states.join("\n")
    }
}
