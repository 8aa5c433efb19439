//! Ending a request before its merge. The pull request is closed first, so that a merge that wins
//! the race is still seen and verified.

use stanch_api::{
    EventType, Managed, Reason, RemediationPhase as Phase, RemediationRequest,
    request_condition::{PLAN_FRESH, PULL_REQUEST_OPENED},
};
use stanch_decide::remediation::{
    Why, description,
    follow::{self, Ending},
    phases::Step,
};
use stanch_forge::{PullRequest, PullRequestState, Thread};
use stanch_remediation::Setback;
use stanch_runtime::{ClusterError, Context};

use crate::session::{Session, write};

pub fn record(step: &mut Step, Ending { phase, why }: &Ending) {
    step.enter(*phase, why)
        .condition(PULL_REQUEST_OPENED, false, why);
    if *phase == Phase::Superseded {
        step.condition(PLAN_FRESH, false, why);
    }
}

impl Session<'_> {
    pub async fn close(
        &mut self,
        pull: Option<PullRequest>,
        ending: &Ending,
    ) -> Result<(), Setback> {
        match pull {
            // Time running out is no reason to close what a person is working on.
            Some(pull) if ending.phase != Phase::Cancelled && self.has_foreign_commits(&pull) => {
                if self.request.state().phase != Phase::NeedsIntervention {
                    return Box::pin(self.follow(&pull)).await;
                }
                let why = Why::new(
                    ending.why.reason,
                    format!("{} {} stays open.", ending.why.message, pull.url),
                );
                return self.write(|step| _ = step.enter(ending.phase, &why)).await;
            }
            Some(pull) => {
                let closing = Why::new(Reason::Closing, &ending.why.message);
                self.write(|step| _ = step.condition(PULL_REQUEST_OPENED, true, &closing))
                    .await?;
                let pull = self
                    .forge
                    .close_pull_request(pull.number, &self.guard)
                    .await?;
                if pull.state == PullRequestState::Merged {
                    return self.merged(&pull).await;
                }
                self.tidy(&pull, ending).await?;
            }
            None => self.delete_unused_branch().await?,
        }
        self.write(|step| record(step, ending)).await
    }

    pub async fn found_closed(
        &mut self,
        pull: &PullRequest,
        ending: Option<Ending>,
    ) -> Result<(), Setback> {
        let by_us = self.request.state().reason_of(PULL_REQUEST_OPENED) == Some(Reason::Closing);
        let ending = follow::closed(self.request, ending);
        // After a rejection the branch stays, so that the person can reopen the pull request.
        if by_us {
            self.tidy(pull, &ending).await?;
        }
        self.write(|step| record(step, &ending)).await
    }

    async fn tidy(&self, pull: &PullRequest, ending: &Ending) -> stanch_forge::Result<()> {
        let note = description::note(&format!("{}.", ending.phase), &ending.why.message);
        self.forge
            .comment_once(
                Thread::PullRequest(pull.number),
                "closed",
                &note,
                &self.guard,
            )
            .await?;
        self.delete_branch(pull).await
    }

    /// Deletes the branch, unless it holds a person's work.
    pub async fn delete_branch(&self, pull: &PullRequest) -> stanch_forge::Result<()> {
        if self.has_foreign_commits(pull) {
            Ok(())
        } else {
            self.delete_branch_at(&pull.head_commit).await
        }
    }

    async fn delete_branch_at(&self, head: &str) -> stanch_forge::Result<()> {
        match self
            .forge
            .delete_branch(&self.request.branch(), head, &self.guard)
            .await
        {
            // A repository may forbid deleting branches.
            Ok(_) | Err(stanch_forge::Error::Refused(_)) => Ok(()),
            Err(error) => Err(error),
        }
    }

    /// Removes a branch that an attempt made before it could open the pull request.
    async fn delete_unused_branch(&self) -> Result<(), Setback> {
        let branch = self.request.branch();
        if let Some(head) = self.forge.branch_head(&branch).await?
            && let Ok(planned) = self.planned_commit().await?
            && (head == planned.base_commit || self.forge.is_own_commit(&head, &planned).await?)
        {
            self.delete_branch_at(&head).await?;
        }
        Ok(())
    }
}

/// Ends a request whose pull request is out of reach, and names what is left behind.
pub async fn abandon(
    context: &Context,
    request: &mut RemediationRequest,
    ending: Ending,
    cause: &str,
) -> Result<(), ClusterError> {
    let orphan = format!(
        "Close {} by hand: Stanch could not, because {cause}.",
        follow::orphan(request)
    );
    context
        .record_event(request, EventType::Warning, "PullRequestOrphaned", &orphan)
        .await;
    let why = Why::new(
        ending.why.reason,
        format!("{} {orphan}", ending.why.message),
    );
    write(context, request, |step| {
        step.enter(ending.phase, &why);
        if ending.phase == Phase::Superseded {
            step.condition(PLAN_FRESH, false, &why);
        }
    })
    .await
}

pub async fn abandon_if_due(
    context: &Context,
    request: &mut RemediationRequest,
    setback: &Setback,
) -> Result<bool, ClusterError> {
    let Some(ending) = follow::abandonment(request, setback.0.is_pause(), context.now()) else {
        return Ok(false);
    };
    abandon(context, request, ending, &setback.0.why.message)
        .await
        .map(|()| true)
}
