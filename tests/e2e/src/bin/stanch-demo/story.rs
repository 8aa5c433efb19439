//! From the OOM kill to the verified fix, whichever node it happens on.

use std::time::Instant;

use anyhow::{Context as _, Result, ensure};
use kube::ResourceExt;
use stanch_api::{
    Decision, Incident, IncidentPhase, Managed, RemediationPhase, RemediationRequest,
};
use stanch_e2e::World;
use stanch_sandbox::{
    eventually,
    git_host::{Merge, PullRequest, Review},
};

pub const CONTROL_PLANE: &str =
    "Starting etcd, kube-apiserver, the controller manager, the scheduler and Gitea.";
pub const NEED_MIB: u32 = 300;
pub const WORKLOAD: &str = "checkout";
const OVERLAY_PATCH: &str = "apps/production/sizing.yaml";

pub struct Story<'a, N> {
    world: &'a World<N>,
    began: Instant,
}

pub fn heading(text: &str) {
    println!("\n{text}");
}

fn quote(text: &str) {
    println!();
    text.lines()
        .for_each(|line| println!("{}", format!("            | {line}").trim_end()));
    println!();
}

impl<'a, N> Story<'a, N> {
    /// Starts the clock. The caller then makes the workload need [`NEED_MIB`].
    pub fn begin(world: &'a World<N>, starting: Instant) -> Self {
        println!(
            "Ready after {:.1} s. Times below count from the fault.",
            starting.elapsed().as_secs_f64()
        );
        heading("1. A workload is OOM-killed");
        let began = Instant::now();
        let story = Self { world, began };
        let limits = "Its base says 128Mi, and the production overlay 256Mi";
        story.say(
            "node",
            format!("{WORKLOAD} now needs {NEED_MIB}Mi. {limits}"),
        );
        story
    }

    pub fn say(&self, who: &str, what: impl AsRef<str>) {
        println!(
            "{:>8.2} s  {who}: {}",
            self.began.elapsed().as_secs_f64(),
            what.as_ref()
        );
    }

    async fn request_with(
        &self,
        what: &str,
        holds: impl Fn(&RemediationRequest) -> bool,
    ) -> Result<RemediationRequest> {
        let request = self
            .world
            .wait_for(what, |request: &RemediationRequest| {
                holds(request) || request.state().phase.is_terminal()
            })
            .await?;
        ensure!(
            holds(&request),
            "the request ended before {what}: {:?}",
            request.state().message
        );
        Ok(request)
    }

    pub async fn tell(&self) -> Result<()> {
        self.diagnosis().await?;
        let pull = self.pull_request().await?;
        self.merge_and_verify(&pull).await?;
        let (incidents, requests) = (
            self.world.all::<Incident>().await?,
            self.world.all::<RemediationRequest>().await?,
        );
        let counts = [
            incidents.len(),
            requests.len(),
            self.world.repo().pull_requests().await?.len(),
        ];
        ensure!(
            counts == [1; 3],
            "expected one incident, request and pull request, not {counts:?}"
        );
        Ok(())
    }

    async fn diagnosis(&self) -> Result<()> {
        let world = self.world;
        heading("2. One incident, one diagnosis");
        let incident = world
            .wait_for("an incident is open", |incident: &Incident| {
                incident.state().severity.is_some()
            })
            .await?;
        let severity = incident.state().severity.context("no severity")?;
        self.say(
            "detect",
            format!(
                "opened {}: {}, severity {severity}",
                incident.name_any(),
                incident.spec.reason
            ),
        );
        let incident = world
            .incident(WORKLOAD, IncidentPhase::Hypothesized)
            .await?;
        let hypothesis = incident
            .state()
            .hypothesis
            .as_ref()
            .context("no hypothesis")?;
        self.say(
            "investigate",
            format!("{} ({})", hypothesis.cause, hypothesis.by),
        );
        let request = self.request_with("a request is made", |_| true).await?;
        self.say(
            "investigate",
            format!(
                "proposed {}, {}",
                request.spec.action.r#type(),
                request.spec.action
            ),
        );

        heading("3. The edit is found, proven and allowed");
        let request = self
            .request_with("policy allows it", |request| {
                request.state().proof.is_some()
            })
            .await?;
        let status = request.state();
        status
            .proof
            .iter()
            .flat_map(|proof| &proof.notes)
            .for_each(|note| self.say("policy", note.as_str()));
        let allowed = status
            .conditions
            .get(stanch_api::request_condition::POLICY_ALLOWED)
            .context("no PolicyAllowed condition")?;
        self.say("policy", allowed.message.as_str());
        Ok(())
    }

    async fn pull_request(&self) -> Result<PullRequest> {
        heading("4. One pull request");
        let request = self
            .request_with("a pull request is open", |request| {
                request.state().pull_request.is_some()
            })
            .await?;
        let number = request
            .state()
            .pull_request
            .as_ref()
            .context("no pull request")?
            .number;
        let pull = self.world.repo().pull_request(number).await?;
        self.say("pull-request", format!("opened {}", pull.url));
        quote(&format!("{}\n\n{}", pull.title, pull.body));
        let diff = self.world.repo().diff(number).await?;
        quote(&diff);
        let changed: Vec<_> = diff
            .lines()
            .filter(|line| line.starts_with("+ ") || line.starts_with("- "))
            .collect();
        ensure!(
            changed.len() == 2 && diff.contains(OVERLAY_PATCH),
            "expected one changed line in {OVERLAY_PATCH}"
        );
        Ok(pull)
    }

    async fn merge_and_verify(&self, pull: &PullRequest) -> Result<()> {
        let world = self.world;
        heading("5. Merged, delivered and verified");
        world.repo().review(pull.number, Review::Approve).await?;
        let commit = world.repo().merge(pull.number, Merge::Squash).await?;
        self.say(
            "reviewer",
            format!("approved and merged it as {commit:.12}"),
        );
        world.delivered().await?;
        self.say("flux", "applied the merge");
        let holds = |request: &RemediationRequest| {
            request
                .state()
                .verification
                .as_ref()
                .is_some_and(|seen| seen.stable_since.is_some())
        };
        let request = self.request_with("the checks hold", holds).await?;
        self.say(
            "verify",
            request.state().message.as_deref().unwrap_or_default(),
        );
        self.request_with("it succeeds", |request| {
            request.state().phase == RemediationPhase::Succeeded
        })
        .await?;
        self.say("verify", "the request is Succeeded");
        let comment = eventually("the result is on the pull request", || async {
            world
                .repo()
                .comments(pull.number)
                .await?
                .pop()
                .context("there is no comment")
        })
        .await?;
        self.say(
            "verify",
            format!("commented: {}", comment.lines().next().unwrap_or_default()),
        );
        let incident = world.incident(WORKLOAD, IncidentPhase::Resolved).await?;
        let decision = incident
            .state()
            .verdict
            .as_ref()
            .map(|verdict| verdict.decision);
        ensure!(
            decision == Some(Decision::Fixed),
            "the verdict is {decision:?}"
        );
        self.say("triage", "the Incident is Resolved, with the verdict Fixed");
        Ok(())
    }
}
