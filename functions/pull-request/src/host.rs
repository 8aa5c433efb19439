//! Carrying out reads and writes on the Git host.

use std::{collections::BTreeMap, sync::Arc};

use stanch_api::{GitRepository, Managed, Reason, RemediationRequest, ResolvedSource};
use stanch_decide::remediation::pull::{Facts, OwnBranch, Read, Write};
use stanch_forge::{
    Access, FileChange, Forge, MergeOutcome, NewCommit, NewPullRequest, PullRequest, Thread,
};
use stanch_remediation::{PauseGuard, Setback, connect_for};
use stanch_runtime::Context;
use tokio::sync::OnceCell;

use crate::{finalizer, inputs};

/// The plan's repository, for one look. It is reached only if a step needs it.
pub struct Host<'a> {
    context: &'a Context,
    repository: Option<GitRepository>,
    forge: OnceCell<Arc<dyn Forge>>,
    planned: OnceCell<Result<NewCommit, String>>,
}

/// The decision asks for nothing that rests on a fact it has not got.
fn known<T>(fact: Option<T>, what: &str) -> Result<T, Setback> {
    fact.ok_or_else(|| Setback::new(Reason::Invalid, &format!("the request has no {what}")))
}

fn source(request: &RemediationRequest) -> Result<&ResolvedSource, Setback> {
    known(request.state().source.as_ref(), "source")
}

fn pull(facts: &Facts) -> Result<&PullRequest, Setback> {
    known(facts.pull.as_ref().and_then(Option::as_ref), "pull request")
}

impl<'a> Host<'a> {
    pub fn new(context: &'a Context, repository: Option<GitRepository>) -> Self {
        Self {
            context,
            repository,
            forge: OnceCell::new(),
            planned: OnceCell::new(),
        }
    }

    async fn forge(&self, request: &RemediationRequest) -> Result<&Arc<dyn Forge>, Setback> {
        let repository = known(self.repository.as_ref(), "repository")?;
        let prefix = request.branch_prefix();
        let connect = || connect_for(&self.context.cluster, repository, Access::Write, prefix);
        self.forge.get_or_try_init(connect).await
    }

    pub async fn read(
        &self,
        read: Read,
        request: &RemediationRequest,
        facts: &mut Facts,
    ) -> Result<(), Setback> {
        let (forge, source) = (self.forge(request).await?, source(request)?);
        let target_head = || forge.branch_head(&source.target_branch);
        let background = || inputs::background(&self.context.cluster, request);
        let fits = async || {
            let planned = self.planned(request).await?;
            Ok::<_, Setback>(planned.as_ref().map(drop).map_err(Clone::clone))
        };
        match read {
            Read::PullRequest(number) => facts.pull = Some(Some(forge.pull_request(number).await?)),
            Read::PullRequestOfBranch => {
                let (branch, base) = (request.branch(), &source.target_branch);
                facts.pull = Some(forge.find_pull_request(&branch, base).await?);
            }
            Read::TargetHead => facts.target_head = Some(target_head().await?),
            Read::AllForOpening => {
                let (head, fits, background) = tokio::join!(target_head(), fits(), background());
                facts.target_head = Some(head?);
                (facts.fits, facts.background) = (fits.ok(), background.ok());
            }
            Read::IsBaseKept { head } => {
                facts.is_base_kept = Some(forge.is_ancestor(&source.base_commit, &head).await?);
            }
            Read::Fits => facts.fits = Some(fits().await?),
            Read::Background => facts.background = Some(background().await?),
            Read::OwnBranch => {
                facts.own_branch = Some(match forge.branch_head(&request.branch()).await? {
                    None => OwnBranch::Absent,
                    Some(head)
                        if head == source.base_commit || self.is_own(request, &head).await? =>
                    {
                        OwnBranch::Untouched(head)
                    }
                    Some(_) => OwnBranch::Taken,
                });
            }
            Read::IsOwnHead { head } => {
                facts.is_own_head = Some(self.is_own(request, &head).await?)
            }
            Read::Review => facts.review = Some(forge.review(pull(facts)?).await?),
            Read::IsAutoMergeOn => {
                facts.is_auto_merge_on = Some(forge.auto_merge_enabled(pull(facts)?).await?);
            }
        }
        Ok(())
    }

    pub async fn write(
        &self,
        write: &Write,
        request: &mut RemediationRequest,
        facts: &mut Facts,
    ) -> Result<(), Setback> {
        let (forge, guard) = (
            self.forge(request).await?,
            &PauseGuard(&self.context.cluster),
        );
        let base_branch = source(request)?.target_branch.clone();
        match write.clone() {
            Write::HoldForCleanup => finalizer::add(self.context, request).await?,
            Write::Commit {
                message,
                is_at_base,
            } => {
                let commit = NewCommit {
                    message,
                    base_branch: is_at_base.then_some(base_branch),
                    ..known(self.planned(request).await?.clone().ok(), "edit that fits")?
                };
                facts.committed = Some(forge.commit_to_new_branch(&commit, guard).await?);
            }
            Write::Open {
                title,
                body,
                is_draft,
            } => {
                let new = NewPullRequest {
                    branch: request.branch(),
                    base_branch,
                    title,
                    body,
                    is_draft,
                };
                facts.pull = Some(Some(forge.open_pull_request(&new, guard).await?));
            }
            Write::Route(routing) => {
                facts.unrouted = forge.route(pull(facts)?, &routing, guard).await?
            }
            Write::Merge { head } => {
                facts.merge = Some(forge.merge_or_queue(pull(facts)?, &head, guard).await?);
                facts
                    .pull
                    .take_if(|_| facts.merge == Some(MergeOutcome::Merged));
            }
            Write::StopAutoMerge => forge.disable_auto_merge(pull(facts)?, guard).await?,
            Write::Comment { marker, body } => {
                let thread = Thread::PullRequest(pull(facts)?.number);
                forge.comment_once(thread, marker, &body, guard).await?;
            }
            Write::Close => {
                let closed = forge.close_pull_request(pull(facts)?.number, guard).await?;
                facts.pull = Some(Some(closed));
            }
            Write::DeleteBranch { head } => {
                forge.delete_branch(&request.branch(), &head, guard).await?;
            }
        }
        Ok(())
    }

    async fn is_own(&self, request: &RemediationRequest, head: &str) -> Result<bool, Setback> {
        let forge = self.forge(request).await?;
        Ok(match self.planned(request).await? {
            Ok(planned) => forge.is_own_commit(head, planned).await?,
            Err(_) => false,
        })
    }

    /// The commit that the plan stands for, or the file that its edits do not fit.
    async fn planned(
        &self,
        request: &RemediationRequest,
    ) -> Result<&Result<NewCommit, String>, Setback> {
        let forge = self.forge(request).await?;
        let read = || read_planned(forge.as_ref(), request);
        self.planned.get_or_try_init(read).await
    }
}

async fn read_planned(
    forge: &dyn Forge,
    request: &RemediationRequest,
) -> Result<Result<NewCommit, String>, Setback> {
    let base_commit = source(request)?.base_commit.clone();
    let mut by_file: BTreeMap<String, Vec<_>> = BTreeMap::new();
    for edit in request.state().edits.clone() {
        let of_file = by_file.entry(edit.path.clone()).or_default();
        of_file.push(stanch_gitops::Edit {
            path: edit.path,
            blob: edit.blob,
            range: edit.start..edit.end,
            replacement: edit.replacement,
        });
    }
    let mut files = Vec::new();
    for (path, edits) in by_file {
        let before = forge.read_file(&base_commit, &path).await?;
        let Ok(after) = stanch_gitops::apply_edits(before.as_deref(), &edits) else {
            return Ok(Err(path));
        };
        files.push(FileChange {
            path,
            before,
            after,
        });
    }
    Ok(Ok(NewCommit {
        branch: request.branch(),
        base_commit,
        base_branch: None,
        message: "".into(),
        files,
    }))
}
