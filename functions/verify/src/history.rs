//! Reading the commits around a merge from the Git host.

use std::sync::Arc;

use stanch_api::{Action, Managed, Reason, RemediationRequest};
use stanch_decide::remediation::{
    bounds::same_change,
    plan,
    verification::{Files, Planned},
};
use stanch_forge::{Access, Forge};
use stanch_remediation::{Setback, connect};
use stanch_requests::read_settings;
use stanch_runtime::Context;

/// How many commits of a rebased branch are followed back to the one that set the value.
const MAX_ANCESTORS: usize = 8;

/// The repository that the request's pull request is in.
pub async fn forge(
    context: &Context,
    request: &RemediationRequest,
    access: Access,
) -> Result<Arc<dyn Forge>, Setback> {
    let settings = read_settings(&context.cluster).await?;
    let repository = settings
        .as_ref()
        .and_then(|settings| plan::recorded_repository(request, settings));
    let unlisted = || {
        Setback::new(
            Reason::RepositoryNotListed,
            &"The pull request's repository is no longer in the RemediationSettings.",
        )
    };
    connect(&context.cluster, repository.ok_or_else(unlisted)?, access).await
}

/// Signs in only when it is first asked something, which most looks never do.
pub struct History<'a> {
    pub merge: &'a str,
    context: &'a Context,
    request: &'a RemediationRequest,
    forge: Option<Arc<dyn Forge>>,
}

impl<'a> History<'a> {
    pub fn of(context: &'a Context, request: &'a RemediationRequest) -> Self {
        let pull = request.state().pull_request.as_ref();
        let merge = pull.and_then(|pull| pull.merge_commit.as_deref());
        Self {
            merge: merge.unwrap_or_default(),
            context,
            request,
            forge: None,
        }
    }

    async fn forge(&mut self) -> Result<Arc<dyn Forge>, Setback> {
        let forge = match self.forge.take() {
            Some(forge) => forge,
            None => forge(self.context, self.request, Access::Read).await?,
        };
        Ok(self.forge.insert(forge).clone())
    }

    pub async fn has_merge(&mut self, commit: &str) -> Result<bool, Setback> {
        Ok(commit == self.merge || self.forge().await?.is_ancestor(self.merge, commit).await?)
    }

    async fn files(&mut self, commit: &str) -> Result<Files, Setback> {
        let mut files = Files::new();
        for edit in &self.request.state().edits {
            if !files.contains_key(&edit.path) {
                let bytes = self.forge().await?.read_file(commit, &edit.path).await?;
                let text = String::from_utf8_lossy(&bytes.unwrap_or_default()).into_owned();
                files.insert(edit.path.clone(), text);
            }
        }
        Ok(files)
    }

    async fn planned(&mut self) -> Result<Planned<'a>, Setback> {
        let status = self.request.state();
        let base = match &status.source {
            Some(source) => self.files(&source.base_commit).await?,
            None => Files::new(),
        };
        Ok(Planned {
            action: &self.request.spec.action,
            edits: &status.edits,
            base,
        })
    }

    /// The change that the merge made in the place of Stanch's edit, if it made one.
    pub async fn merged_action(&mut self) -> Result<Option<Action>, Setback> {
        let planned = self.planned().await?;
        let merged = match planned.action_in(&self.files(self.merge).await?) {
            Some(merged) if !same_change(&merged, planned.action) => merged,
            as_planned_or_none => return Ok(as_planned_or_none),
        };
        let (mut commit, mut ancestors) = (self.merge.to_owned(), Vec::new());
        while ancestors.len() < MAX_ANCESTORS
            && ancestors
                .iter()
                .all(|it: &Option<Action>| it.as_ref() == Some(&merged))
            && let Some(parent) = self.forge().await?.commit(&commit).await?.parents.first()
        {
            ancestors.push(planned.action_in(&self.files(parent).await?));
            commit.clone_from(parent);
        }
        Ok(planned
            .came_with_merge(&merged, &ancestors)
            .then_some(merged))
    }

    /// Whether `change` is all that happened to the edited files up to `commit`: since the last one
    /// that was delivered, or else since the edit was proven.
    pub async fn is_all_between(
        &mut self,
        change: &Action,
        last_good: Option<&str>,
        commit: &str,
    ) -> Result<bool, Setback> {
        let planned = self.planned().await?;
        let before = match last_good {
            Some(good) => self.files(good).await?,
            None => planned.base.clone(),
        };
        Ok(planned.is_all_between(change, &before, &self.files(commit).await?))
    }
}
