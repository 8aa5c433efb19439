//! Committing the proven edit and opening its pull request.

use std::collections::BTreeMap;

use stanch_api::{
    Incident, Managed, PullRequestStatus, Reason, RemediationPhase as Phase,
    request_condition::{PLAN_FRESH, PULL_REQUEST_OPENED},
};
use stanch_decide::remediation::{Why, description, follow::Ending, phases::CARRY_ON};
use stanch_forge::{Error, FileChange, NewCommit, NewPullRequest, PullRequest};
use stanch_remediation::Setback;

use crate::{finalizer, session::Session};

impl Session<'_> {
    /// The commit that the plan stands for, or why the recorded edits do not fit the host's files.
    pub async fn planned_commit(&self) -> Result<Result<NewCommit, Why>, Setback> {
        let mut by_file: BTreeMap<&str, Vec<_>> = BTreeMap::new();
        for edit in &self.request.state().edits {
            by_file
                .entry(&edit.path)
                .or_default()
                .push(stanch_gitops::Edit {
                    path: edit.path.clone(),
                    blob: edit.blob.clone(),
                    range: edit.start..edit.end,
                    replacement: edit.replacement.clone(),
                });
        }
        let mut files = Vec::new();
        for (path, edits) in by_file {
            let before = self.forge.read_file(&self.source.base_commit, path).await?;
            let Ok(after) = stanch_gitops::apply_edits(before.as_deref(), &edits) else {
                let message = format!(
                    "{path} differs between the repository and its archive, as .gitattributes can make it: edit it by hand."
                );
                return Ok(Err(Why::new(Reason::ArchiveDiffers, message)));
            };
            files.push(FileChange {
                path: path.to_owned(),
                before,
                after,
            });
        }
        Ok(Ok(NewCommit {
            branch: self.request.branch(),
            base_commit: self.source.base_commit.clone(),
            base_branch: None,
            message: description::commit_message(self.request),
            files,
        }))
    }

    pub async fn open(&mut self) -> Result<(), Setback> {
        let (head, planned) = tokio::join!(
            self.forge.branch_head(&self.source.target_branch),
            self.planned_commit()
        );
        let head = head?;
        let is_at_base = head.as_ref() == Some(&self.source.base_commit);
        if !self.is_proven_at(head).await? {
            let fresh = self
                .request
                .state()
                .conditions
                .get(PLAN_FRESH)
                .filter(|condition| condition.reason != "Proven");
            let detail = fresh
                .map(|condition| format!(" {}", condition.message))
                .unwrap_or_default();
            return Err(Setback::new(
                Reason::BranchMoved,
                &format!("The target branch has moved, so the edit is being proven again.{detail}"),
            ));
        }
        let commit = match planned? {
            Ok(commit) => NewCommit {
                base_branch: is_at_base.then(|| self.source.target_branch.clone()),
                ..commit
            },
            Err(why) => return self.fail(why).await,
        };
        finalizer::add(self.context, self.request).await?;
        let head = match self.forge.commit_to_new_branch(&commit, &self.guard).await {
            Ok(head) => head,
            Err(error) => return self.fail_or_wait(error).await,
        };
        let (namespace, of) = (
            self.request.metadata.namespace.as_deref(),
            &self.request.spec.incident_ref,
        );
        let incident: Option<Incident> = self.context.cluster.get(namespace, &of.name).await?;
        let incident = incident.filter(|incident| incident.metadata.uid.as_ref() == Some(&of.uid));
        let new = NewPullRequest {
            branch: commit.branch,
            base_branch: self.source.target_branch.clone(),
            title: description::title(self.request),
            body: description::body(self.request, incident.as_ref()),
            is_draft: false,
        };
        let pull = match self.forge.open_pull_request(&new, &self.guard).await {
            Ok(pull) => pull,
            Err(error) => return self.fail_or_wait(error).await,
        };
        self.record_opened(&pull, head).await?;
        self.hand_to_reviewers().await
    }

    /// Takes up a pull request that an earlier attempt opened and did not record.
    pub async fn adopt(&mut self, pull: &PullRequest) -> Result<(), Setback> {
        let is_ours = match self.planned_commit().await? {
            Ok(planned) => {
                self.forge
                    .is_own_commit(&pull.head_commit, &planned)
                    .await?
            }
            Err(_) => false,
        };
        // If a person has pushed since, any commit but theirs marks the head as not ours.
        let head = if is_ours {
            &pull.head_commit
        } else {
            &self.source.base_commit
        };
        self.record_opened(pull, head.clone()).await
    }

    async fn record_opened(&mut self, pull: &PullRequest, head_sha: String) -> Result<(), Setback> {
        let why = Why::new(
            Reason::Opened,
            format!("The pull request {} is open.", pull.url),
        );
        let opened = PullRequestStatus {
            number: pull.number,
            url: pull.url.clone(),
            head_sha,
            merge_commit: None,
            reminded_at: None,
            conflict_since: None,
        };
        self.write(|step| {
            step.status.pull_request = Some(opened.clone());
            step.enter(Phase::PRCreated, &why)
                .condition(PULL_REQUEST_OPENED, true, &why)
                .look_again_in(CARRY_ON);
        })
        .await
    }

    /// A host that has understood and said no will say it again, and a person has to be told.
    async fn fail_or_wait(&mut self, error: Error) -> Result<(), Setback> {
        match error {
            Error::Conflict(cause) => {
                self.fail(Why::new(Reason::BranchTaken, cause.as_str()))
                    .await
            }
            Error::Refused(_) | Error::Invalid(_) => self.fail(Setback::from(error).0.why).await,
            _ => Err(error.into()),
        }
    }

    async fn fail(&mut self, why: Why) -> Result<(), Setback> {
        self.close(
            None,
            &Ending {
                phase: Phase::Failed,
                why,
            },
        )
        .await
    }
}
