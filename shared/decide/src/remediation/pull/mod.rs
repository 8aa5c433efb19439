//! What to do next about a request's pull request.
//!
//! [`next`] takes the request and the [`Facts`] that this look has gathered, and gives one thing to
//! do: read a fact, write to the Git host, or update the status. The caller does it, adds the result
//! to the facts, and asks again. Every look starts from what the host shows, not from what the
//! status remembers, so a crash or a lost reply at any point is made good by the next one.
#![allow(
    clippy::result_large_err,
    reason = "`Err` is the next step, and is made a few times for each call to a host"
)]

mod close;
mod facts;
mod follow;
mod merge;
mod open;
mod update;

pub use facts::{Background, Facts, Inputs, Origin, OwnBranch, Read, Write};
use jiff::Timestamp;
use stanch_api::{
    Function, Managed, Reason, RemediationPhase as Phase, RemediationRequest,
    RemediationRequestStatus, ResolvedSource, request_condition::APPROVED,
};
use stanch_pulls::{MergeOutcome, PullRequest, PullRequestState};
pub use update::{Update, Wait};

use super::{
    Delay, Why,
    ending::{self, Ending},
};

#[derive(Clone, Debug, PartialEq)]
pub enum Next {
    Read(Read),
    Write(Write),
    /// Writes the status, and goes on.
    Update(Update),
    /// Writes the status, and ends the look.
    Finish(Update),
    Done,
}

impl From<Read> for Next {
    fn from(read: Read) -> Self {
        Self::Read(read)
    }
}

/// `Err` holds what must be done before the decision can go on, so `?` reads as "once that is done".
type Ready<T> = Result<T, Next>;

pub fn is_ours(request: &RemediationRequest) -> bool {
    request.state().owner() == Some(Function::PullRequest)
}

pub fn next(request: &RemediationRequest, facts: &Facts, now: Timestamp) -> Next {
    let (status, inputs) = (request.state(), &facts.inputs);
    let ending = ending::due(request, inputs, now);
    let has_nothing_on_host = !request.is_held_for_cleanup() && status.pull_request.is_none();
    let source = status.source.as_ref().filter(|_| inputs.is_listed);
    match (source, ending) {
        (_, Some(ending)) if has_nothing_on_host => Next::Finish(Update::End(ending)),
        (None, ending) => {
            let message = "The repository is no longer in the RemediationSettings.";
            let unlisted = Ending::superseded(Why::new(Reason::RepositoryChanged, message));
            let cause = "its repository is no longer listed";
            Next::Finish(abandon(request, ending.unwrap_or(unlisted), cause))
        }
        (Some(source), ending) => {
            let look = Look {
                request,
                status,
                source,
                facts,
                now,
            };
            look.decide(ending).unwrap_or_else(|first| first)
        }
    }
}

/// What to record when a read or a write fails: a wait or, once it has lasted too long, the end.
pub fn after_failure(request: &RemediationRequest, delay: Delay, now: Timestamp) -> Update {
    match ending::abandonment(request, delay.is_pause(), now) {
        Some(ending) => abandon(request, ending, &delay.why.message),
        None => Update::Delayed(delay, ending::finalizer_deadline(request)),
    }
}

fn abandon(request: &RemediationRequest, ending: Ending, cause: &str) -> Update {
    let what = match &request.state().pull_request {
        Some(pull_request) => format!("the pull request {}", pull_request.url),
        None => format!("any pull request of the branch {}", request.branch()),
    };
    let orphan = format!("Close {what} by hand: Stanch could not, because {cause}.");
    Update::Abandon { ending, orphan }
}

struct Look<'a> {
    request: &'a RemediationRequest,
    status: &'a RemediationRequestStatus,
    source: &'a ResolvedSource,
    facts: &'a Facts,
    now: Timestamp,
}

impl Look<'_> {
    fn decide(&self, ending: Option<Ending>) -> Ready<Next> {
        if self.facts.merge == Some(MergeOutcome::Merged) {
            self.update(Update::Condition(APPROVED, true.into(), merge::waiver()))?;
        }
        let Some(pull) = self.pull()? else {
            return match ending {
                Some(ending) => self.end_unopened(ending),
                None => self.open(),
            };
        };
        if self.status.pull_request.is_none() {
            return self.record_opened(pull);
        }
        match (pull.state, ending) {
            (PullRequestState::Merged, _) => self.merged(pull),
            (PullRequestState::Closed, ending) => self.found_closed(pull, ending),
            (PullRequestState::Open, Some(ending)) => self.close(pull, ending),
            (PullRequestState::Open, None) => self.follow(pull),
        }
    }

    fn pull(&self) -> Ready<Option<&PullRequest>> {
        match (&self.facts.pull, &self.status.pull_request) {
            (Some(found), _) => Ok(found.as_ref()),
            (None, Some(known)) => Err(Read::PullRequest(known.number).into()),
            (None, None)
                if self.request.is_held_for_cleanup()
                    && self.facts.outcome_of(&Write::HoldForCleanup).is_none() =>
            {
                Err(Read::PullRequestOfBranch.into())
            }
            (None, None) => Ok(None),
        }
    }

    /// How a write went. It is tried once in a look, and not at all during a pause.
    fn attempt(&self, write: Write) -> Ready<Result<(), Delay>> {
        match self.facts.outcome_of(&write) {
            Some(outcome) => Ok(outcome.clone()),
            None if self.facts.inputs.paused => Ok(Err(Delay::paused())),
            None => Err(Next::Write(write)),
        }
    }

    /// A write that the look goes on without, unless the host has asked for a wait.
    fn attempt_aside(&self, write: Write) -> Ready<Result<(), Delay>> {
        match self.attempt(write)? {
            Err(delay) if delay.why.reason == Reason::RateLimited => Err(self.delayed(delay)),
            outcome => Ok(outcome),
        }
    }

    /// A write without which this look cannot go on.
    fn write(&self, write: Write) -> Ready<()> {
        self.attempt(write)?.map_err(|delay| self.delayed(delay))
    }

    fn update(&self, update: Update) -> Ready<()> {
        if self.facts.updates.contains(&update) {
            Ok(())
        } else {
            Err(Next::Update(update))
        }
    }

    fn delayed(&self, delay: Delay) -> Next {
        Next::Finish(after_failure(self.request, delay, self.now))
    }

    fn require_unpaused(&self) -> Ready<()> {
        if self.facts.inputs.paused {
            Err(self.delayed(Delay::paused()))
        } else {
            Ok(())
        }
    }

    /// Whether a person has pushed to the branch, or aimed the pull request at another.
    fn is_foreign(&self, pull: &PullRequest) -> bool {
        let ours = self.status.pull_request.as_ref();
        ours.is_some_and(|ours| ours.head_sha != pull.head_commit)
            || pull.base_branch != self.source.target_branch
    }

    fn is_in(&self, phase: Phase) -> bool {
        self.status.phase == phase
    }
}
