//! A cluster and a Git host in memory, on which `policy` and `pull-request` take their real steps.

use jiff::{SignedDuration, Timestamp};
use stanch_api::{Function, Incident, RemediationPolicy, RemediationSettings, names};
use stanch_pulls::{ChangeRequest, MergeOutcome, Mergeable, PullRequest, PullRequestState, Review};

use super::*;
use crate::remediation::{
    Delay, Why, admission,
    claims::Ledger,
    phases::Step,
    proof::{self, Basis, ProvenEdit, Unproven},
    pull::{self, Background, Facts, Inputs, Next, Origin, OwnBranch, Read, Write},
    recheck,
};

/// The commit that Stanch makes.
pub const OURS: &str = "ours";
const THEIRS: &str = "theirs";

/// What a commit on the target branch does to the edit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    None,
    /// Adds lines above it.
    Shifts,
    /// Makes another line of the same file the one that sets the value.
    Moves,
    Overrides,
    BreaksRender,
}

/// What happens to one step of a look.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Luck {
    Works,
    Fails,
    /// The host does it, and Stanch hears of a failure.
    LosesReply,
    Crashes,
}

pub struct World {
    pub now: Timestamp,
    pub request: RemediationRequest,
    pub policy: RemediationPolicy,
    pub settings: RemediationSettings,
    pub incident: Option<Incident>,
    pub target: Target,
    pub edited_path: &'static str,
    pub delivery: u32,
    /// The target branch, oldest commit first.
    pub main: Vec<(String, Effect)>,
    commits_made: u32,
    /// The head of the request's branch, and the commit that it was made on.
    pub branch: Option<(String, String)>,
    pub pull: Option<PullRequest>,
    pub review: Review,
    /// What the host answers to a write, in place of doing it.
    pub refuses: fn(&Write) -> Option<Reason>,
    /// What `policy` has really proven.
    pub proven: Vec<Basis>,
    /// Every write that the host carried out.
    pub writes: Vec<Write>,
}

impl World {
    /// Everything is in place for an unreviewed merge, on a Tuesday at noon.
    pub fn new() -> Self {
        let killed = json!({ "name": "app", "lastState": { "terminated": { "reason": "OOMKilled", "exitCode": 137 } } });
        let policy = json!({ "metadata": { "name": "memory", "uid": "p", "generation": 1 }, "spec": {
            "approval": "Optional", "requestNamespaces": ["shop"], "targets": { "namespaces": ["shop"] },
            "gitOps": { "repositoryRef": "gitops", "allowedPaths": ["apps/**"] },
            "actions": [{ "type": "SetContainerMemoryLimit", "setContainerMemoryLimit": { "min": "64Mi", "max": "1Gi" } }],
        } });
        let repository =
            json!({ "name": "gitops", "url": "https://git.test/a/b", "provider": "Gitea" });
        let settings = json!({ "metadata": {}, "spec": { "repositories": [repository] } });
        let mut request = request("fix", 0, json!({}));
        request.spec.approval_required = false;
        Self {
            now: at(0),
            request,
            policy: from_value(policy).unwrap(),
            settings: from_value(settings).unwrap(),
            incident: None,
            target: deployment("256Mi", 1, 0, &killed),
            edited_path: "apps/api.yaml",
            delivery: 0,
            main: vec![("root".into(), Effect::None), ("base".into(), Effect::None)],
            commits_made: 0,
            branch: None,
            pull: None,
            review: Review::default(),
            refuses: |_| None,
            proven: Vec::new(),
            writes: Vec::new(),
        }
    }

    pub fn set_conventions(&mut self, conventions: Value) {
        self.settings.spec.repositories[0].pull_requests = Some(from_value(conventions).unwrap());
    }

    pub fn pass(&mut self, minutes: i64) {
        self.now += SignedDuration::from_mins(minutes);
    }

    pub fn commit(&mut self, effect: Effect) {
        self.commits_made += 1;
        self.main.push((format!("c{}", self.commits_made), effect));
    }

    /// Drops the newest commit of the target branch.
    pub fn force_push(&mut self) {
        self.main.truncate((self.main.len() - 1).max(1));
    }

    pub fn cancel(&mut self) {
        self.request.metadata.annotations =
            Some([(names::CANCEL_ANNOTATION.into(), "true".into())].into());
    }

    pub fn edit_policy(&mut self) {
        self.policy.metadata.generation = self.policy.metadata.generation.map(|it| it + 1);
    }

    pub fn on_open_pull(&mut self, change: impl FnOnce(&mut PullRequest)) {
        let open = |pull: &&mut PullRequest| pull.state == PullRequestState::Open;
        self.pull.as_mut().filter(open).map(change);
    }

    pub fn push_to_branch(&mut self) {
        if let Some((head, _)) = &mut self.branch {
            *head = THEIRS.into();
            self.on_open_pull(|pull| pull.head_commit = THEIRS.into());
        }
    }

    pub fn ask_for_changes(&mut self, comment: &str) {
        let (by, comment) = ("reviewer".into(), comment.into());
        self.review.changes_requested = vec![ChangeRequest { by, comment }];
    }

    pub fn finish_pull(&mut self, state: PullRequestState) {
        self.on_open_pull(|pull| {
            (pull.state, pull.auto_merge) = (state, Some(false));
            pull.merge_commit = (state == PullRequestState::Merged).then(|| "merge".into());
        });
    }

    pub fn is_auto_merge_on(&self) -> bool {
        (self.pull.as_ref()).is_some_and(|pull| pull.auto_merge == Some(true))
    }

    pub fn has_in_history(&self, commit: &str) -> bool {
        self.main.iter().any(|(id, _)| id == commit)
    }

    pub fn basis(&self) -> Basis {
        Basis {
            commit: self.main.last().unwrap().0.clone(),
            delivery_id: self.delivery.to_string(),
        }
    }

    fn shift(&self, by: Effect) -> usize {
        10 * self.main.iter().filter(|(_, effect)| *effect == by).count()
    }

    /// The commits of the target branch after `base`.
    pub fn since(&self, base: &str) -> impl Iterator<Item = Effect> {
        let from_base = self.main.iter().skip_while(move |(id, _)| id != base);
        from_base.skip(1).map(|(_, effect)| *effect)
    }

    fn place_of(&self, base: &str, edit: &stanch_api::Edit) -> usize {
        edit.start + 10 * self.since(base).filter(|it| *it == Effect::Shifts).count()
    }

    fn prove(&mut self) -> Result<ProvenEdit, Unproven> {
        if (self.main.iter()).any(|(_, effect)| *effect == Effect::Overrides) {
            return Err(Unproven::Stale(Why::new(Reason::GitDiffers, "")));
        }
        if self.main.last().unwrap().1 == Effect::BreaksRender {
            return Err(Unproven::Unrenderable(Why::new(Reason::RenderFailed, "")));
        }
        self.proven.push(self.basis());
        let start = self.shift(Effect::Shifts) + self.shift(Effect::Moves);
        let edit = json!({ "path": self.edited_path, "start": start, "end": start + 5, "replacement": "384Mi" });
        Ok(ProvenEdit {
            basis: self.basis(),
            delivered_by: "Kustomization flux-system/shop".into(),
            edits: vec![from_value(edit).unwrap()],
            proof: stanch_api::Proof::default(),
        })
    }

    /// One look by `policy`. Gives what it read for an admission.
    pub fn policy_looks(&mut self, is_host_up: bool) -> Vec<admission::Read> {
        let status = self.request.state();
        if status.owner() == Some(Function::Policy) {
            return self.admit(is_host_up);
        }
        let is_ours = pull::is_ours(&self.request) && status.phase != Phase::NeedsIntervention;
        if is_ours && proof::is_asked(status) {
            let source = status.source.clone().unwrap();
            let recorded = status.edits.clone();
            let mut facts = recheck::Facts::default();
            let outcome = loop {
                match recheck::outcome(&source, &recorded, &facts) {
                    _ if !is_host_up => break Err(Unproven::Delayed(down())),
                    Ok(outcome) => break outcome,
                    Err(recheck::Read::IsBaseKept) => {
                        facts.is_base_kept = Some(self.has_in_history(&source.base_commit))
                    }
                    Err(recheck::Read::Proof) => facts.proof = Some(self.prove()),
                    Err(recheck::Read::Place(edit)) => facts
                        .places
                        .push((edit, Some(self.place_of(&source.base_commit, &recorded[0])))),
                }
            };
            let tried = self.basis();
            let step = &mut Step::on(&mut self.request, self.now);
            proof::answer(step, &outcome, Some(&tried));
        }
        Vec::new()
    }

    fn admit(&mut self, is_host_up: bool) -> Vec<admission::Read> {
        use admission::{Next, Read};
        let (mut facts, mut reads) = (admission::Facts::default(), Vec::new());
        loop {
            let read = match admission::next(&self.request, &facts, self.now) {
                Next::Read(read) => read,
                Next::Requeue => {
                    admission::requeue(&mut self.request, self.now);
                    continue;
                }
                Next::Claim => {
                    assert_eq!(self.request.state().phase, Phase::Pending);
                    facts.claim = Some(Ok(()));
                    continue;
                }
                Next::Finish(outcome) => {
                    outcome.record(&mut self.request, self.now);
                    return reads;
                }
            };
            match read {
                Read::Policy => facts.policy = Some(Some(self.policy.clone())),
                Read::Target => facts.target = Some(Some((self.target.clone(), Vec::new()))),
                Read::Settings => facts.settings = Some(Some(self.settings.clone())),
                Read::Ledger => facts.ledger = Some(self.ledger(Vec::new())),
                Read::Source => facts.source = Some(Ok(self.settings.spec.repositories[0].clone())),
                Read::Basis if is_host_up => facts.basis = Some(Ok(self.basis())),
                Read::Basis => facts.basis = Some(Err(Unproven::Delayed(down()))),
                Read::Proof => facts.proof = Some(self.prove()),
                Read::PolicyHead(_) | Read::LikeliestFile => unreachable!("the source is known"),
            }
            reads.push(read);
        }
    }

    pub fn ledger(&self, claimants: Vec<RemediationRequest>) -> Ledger {
        Ledger {
            settings: self.settings.clone(),
            claimants,
            now: self.now,
        }
    }

    /// One look by `pull-request`. `meanwhile` runs before each step, and says how that goes.
    pub fn looks_with(&mut self, mut meanwhile: impl FnMut(&mut Self, &Facts, &Next) -> Luck) {
        if !pull::is_ours(&self.request) {
            return;
        }
        let origin = Origin::Known {
            is_planned_repository: true,
            branch: None,
            deliverer: "Kustomization flux-system/shop".into(),
            delivery_id: self.delivery.to_string(),
        };
        let (policy, settings) = (Some(&self.policy), Some(&self.settings));
        let target = Some((&self.target, &origin));
        let mut facts = Facts::new(Inputs::of(&self.request, policy, settings, target, None));
        facts.inputs.incident.clone_from(&self.incident);
        for _ in 0..40 {
            let next = pull::next(&self.request, &facts, self.now);
            match (meanwhile(self, &facts, &next), next) {
                (Luck::Crashes, _) | (_, Next::Done) => return,
                (Luck::Works, Next::Read(read)) => self.read(read, &mut facts),
                (luck, Next::Write(write)) => {
                    assert!(!facts.inputs.paused, "{write:?} was tried in a pause");
                    let mut unheard = facts.clone();
                    let outcome = match luck {
                        Luck::Works => self.write(&write, &mut facts),
                        Luck::LosesReply => self.write(&write, &mut unheard).and(Err(down())),
                        Luck::Fails | Luck::Crashes => Err(down()),
                    };
                    facts.writes.push((write, outcome));
                }
                (Luck::Works, Next::Update(update)) => {
                    update.record(&mut self.request, self.now);
                    facts.updates.push(update);
                }
                (Luck::Works, Next::Finish(update)) => {
                    return update.record(&mut self.request, self.now);
                }
                (Luck::Fails | Luck::LosesReply, _) => {
                    let update = pull::after_failure(&self.request, down(), self.now);
                    return update.record(&mut self.request, self.now);
                }
            }
        }
        unreachable!("the look does not end: {facts:#?}");
    }

    pub fn looks(&mut self) {
        self.looks_with(|_, _, _| Luck::Works);
    }

    /// Lets both functions look until neither has more to do at this time.
    pub fn settle(&mut self) {
        for _ in 0..3 {
            self.policy_looks(true);
            self.looks();
        }
    }

    fn read(&self, read: Read, facts: &mut Facts) {
        match read {
            Read::PullRequest(_) | Read::PullRequestOfBranch => {
                facts.pull = Some(self.pull.clone())
            }
            Read::TargetHead | Read::AllForOpening => {
                facts.target_head = Some(Some(self.basis().commit));
            }
            Read::IsBaseKept { head } => {
                let base = &self.request.state().source.as_ref().unwrap().base_commit;
                facts.is_base_kept = Some(self.has_in_history(base) && self.has_in_history(&head));
            }
            Read::Fits => facts.fits = Some(Ok(())),
            Read::Background => facts.background = Some(Background::default()),
            Read::OwnBranch => {
                facts.own_branch = Some(match &self.branch {
                    None => OwnBranch::Absent,
                    Some((head, _)) if head == OURS => OwnBranch::Untouched(head.clone()),
                    Some(_) => OwnBranch::Taken,
                });
            }
            Read::IsOwnHead { head } => facts.is_own_head = Some(head == OURS),
            Read::Review => facts.review = Some(self.review.clone()),
            Read::IsAutoMergeOn => facts.is_auto_merge_on = Some(self.is_auto_merge_on()),
        }
    }

    fn write(&mut self, write: &Write, facts: &mut Facts) -> Result<(), Delay> {
        let conflict = || Delay::new(Reason::Conflict, "it has moved");
        if *write == Write::HoldForCleanup {
            self.request.metadata.finalizers = Some(vec![names::CLOSE_FINALIZER.into()]);
            return Ok(());
        }
        assert!(self.request.is_held_for_cleanup(), "{write:?} came first");
        if self.settings.spec.paused {
            return Err(Delay::paused());
        }
        if let Some(reason) = (self.refuses)(write) {
            return Err(Delay::new(reason, "the host says no"));
        }
        match write {
            Write::Commit { .. } => {
                let base = &self.request.state().source.as_ref().unwrap().base_commit;
                if self.branch.get_or_insert((OURS.into(), base.clone())).0 != OURS {
                    return Err(conflict());
                }
                facts.committed = Some(OURS.into());
            }
            Write::Open { is_draft, .. } => {
                let pull = self.pull.get_or_insert(PullRequest {
                    number: 1,
                    url: "https://git.test/a/b/pulls/1".into(),
                    is_draft: *is_draft,
                    head_commit: self.branch.clone().unwrap().0,
                    base_branch: "main".into(),
                    mergeable: Mergeable::Blocked,
                    auto_merge: Some(false),
                    ..PullRequest::default()
                });
                facts.pull = Some(Some(pull.clone()));
            }
            Write::Route(routing) => {
                let unknown = routing.reviewers.iter().filter(|name| *name == "nobody");
                facts.unrouted = unknown.map(|name| format!("{name} is unknown")).collect();
            }
            Write::Merge { head } => {
                let pull = self.pull.clone().unwrap();
                if pull.head_commit != *head || pull.state != PullRequestState::Open {
                    return Err(conflict());
                }
                facts.merge = Some(match pull.mergeable {
                    Mergeable::Ready => MergeOutcome::Merged,
                    Mergeable::Blocked => MergeOutcome::Queued,
                    _ => MergeOutcome::NotYet,
                });
                let is_held = pull.mergeable == Mergeable::Blocked;
                self.on_open_pull(|pull| pull.auto_merge = Some(is_held));
                if pull.mergeable == Mergeable::Ready {
                    self.finish_pull(PullRequestState::Merged);
                    facts.pull = None;
                }
            }
            Write::StopAutoMerge => self.on_open_pull(|pull| pull.auto_merge = Some(false)),
            Write::Comment { marker, .. } if self.comment(marker).is_some() => return Ok(()),
            Write::Comment { .. } | Write::HoldForCleanup => {}
            Write::Close => {
                self.finish_pull(PullRequestState::Closed);
                facts.pull = Some(self.pull.clone());
            }
            Write::DeleteBranch { head } => {
                assert_ne!(head, THEIRS, "a person's commit was to be deleted");
                self.branch.take_if(|(found, _)| found == head);
            }
        }
        self.writes.push(write.clone());
        Ok(())
    }

    pub fn comment(&self, wanted: &str) -> Option<&str> {
        self.writes.iter().find_map(|write| match write {
            Write::Comment { marker, body } if *marker == wanted => Some(body.as_str()),
            _ => None,
        })
    }

    pub fn standing(&self) -> (Phase, Reason) {
        let status = self.request.state();
        (status.phase, status.reason.unwrap())
    }

    pub fn message(&self) -> &str {
        self.request.state().message.as_deref().unwrap()
    }
}

fn down() -> Delay {
    Delay::new(Reason::GitHostUnavailable, "the host is down")
}
