//! From a live target to a proven edit in one of the settings' repositories.

use std::sync::Arc;

use serde_json::Value;
use stanch_api::{
    Action, GitRepository, Reason, RemediationRequest, RemediationSettings, RenderedDifference,
};
use stanch_decide::remediation::{
    Why, paths,
    proof::{Basis, ProvenEdit, Unproven},
};
use stanch_forge::{Access, Forge};
use stanch_gitops::{
    Change, Checkout, Delivery, Field, Options, Reason as Refusal, same_repository,
};
use stanch_redact::Redacted;
use stanch_remediation::{Setback, connect};
use stanch_requests::ClusterObjects;
use stanch_runtime::Cluster;

/// What the request's status can hold.
const MAX_EDITS: usize = 16;
const MAX_REPLACEMENT_BYTES: usize = 16 * 1024;
const MAX_SHOWN_BYTES: usize = 600;
const MAX_SHOWN: usize = 30;

pub fn delayed(cause: impl Into<Setback>) -> Unproven {
    Unproven::Delayed(cause.into().0)
}

fn unproven(error: stanch_gitops::Error) -> Unproven {
    let stanch_gitops::Error::Refused(refusal) = error else {
        return delayed(Setback::new(Reason::SourceUnavailable, &error));
    };
    let file = refusal
        .file
        .map(|file| format!(" The likeliest file is {file}."))
        .unwrap_or_default();
    let why = |reason| {
        Why::new(
            reason,
            format!("{}.{file}", refusal.message.trim_end_matches('.')),
        )
    };
    match refusal.reason {
        Refusal::AlreadyDesired => Unproven::Stale(why(Reason::AlreadyInGit)),
        Refusal::Diverged => Unproven::Stale(why(Reason::GitDiffers)),
        Refusal::RenderFailed => Unproven::Unrenderable(why(Reason::RenderFailed)),
        Refusal::LimitExceeded => Unproven::Unrenderable(why(Reason::LimitExceeded)),
        Refusal::HostNotAllowed => Unproven::Unrenderable(why(Reason::HostNotAllowed)),
        Refusal::NotDelivered => Unproven::Refused(why(Reason::NotDelivered)),
        Refusal::OperatorManaged => Unproven::Refused(why(Reason::OperatorManaged)),
        Refusal::NotInGit => Unproven::Refused(why(Reason::NotInGit)),
        Refusal::Pinned => Unproven::Refused(why(Reason::Pinned)),
        Refusal::Unsupported => Unproven::Refused(why(Reason::Unsupported)),
        Refusal::TargetNotFound => Unproven::Refused(why(Reason::TargetNotFound)),
        Refusal::Ambiguous => Unproven::Refused(why(Reason::Ambiguous)),
        Refusal::NotSet => Unproven::Refused(why(Reason::NotSet)),
        Refusal::SourceNotFound => Unproven::Refused(why(Reason::SourceNotFound)),
        Refusal::Shared => Unproven::Refused(why(Reason::Shared)),
        Refusal::Generated => Unproven::Refused(why(Reason::Generated)),
        Refusal::Encrypted => Unproven::Refused(why(Reason::Encrypted)),
        Refusal::ChartVersionUnchanged => Unproven::Refused(why(Reason::ChartVersionUnchanged)),
        Refusal::LeavesCheckout => Unproven::Refused(why(Reason::LeavesCheckout)),
        Refusal::Unproven => Unproven::Refused(why(Reason::Unproven)),
        Refusal::InvalidChange => Unproven::Refused(why(Reason::InvalidChange)),
    }
}

fn refused(reason: Reason, message: String) -> Unproven {
    Unproven::Refused(Why::new(reason, message))
}

/// What delivers a target, and the settings' entry for its repository.
pub struct Source {
    pub repository: GitRepository,
    allowed_hosts: Vec<String>,
    delivery: Delivery,
}

/// The head of a repository's target branch.
pub struct Head {
    pub commit: String,
    forge: Arc<dyn Forge>,
}

impl Head {
    pub async fn read(cluster: &Cluster, repository: &GitRepository) -> Result<Self, Unproven> {
        Self::through(
            connect(cluster, repository, Access::Read)
                .await
                .map_err(delayed)?,
            repository,
        )
        .await
    }

    async fn through(forge: Arc<dyn Forge>, repository: &GitRepository) -> Result<Self, Unproven> {
        let GitRepository {
            name,
            target_branch,
            ..
        } = repository;
        let missing = || {
            refused(
                Reason::BranchNotFound,
                format!("The repository {name} has no branch {target_branch}."),
            )
        };
        let commit = forge
            .branch_head(target_branch)
            .await
            .map_err(delayed)?
            .ok_or_else(missing)?;
        Ok(Self { commit, forge })
    }

    async fn checkout(&self) -> Result<Checkout, Unproven> {
        match self.forge.archive(&self.commit).await {
            // Asking again for the same commit would only download the same oversized archive.
            Err(stanch_forge::Error::Invalid(cause)) => Err(Unproven::Unrenderable(Why::new(
                Reason::ArchiveUnusable,
                cause.as_str(),
            ))),
            archive => Checkout::unpack(archive.map_err(delayed)?)
                .await
                .map_err(unproven),
        }
    }

    /// The file that most likely describes a target whose delivery could not be traced.
    pub async fn likeliest_file(
        &self,
        cluster: &Cluster,
        request: &RemediationRequest,
        object: &Value,
    ) -> Result<Option<String>, Unproven> {
        let clues = stanch_gitops::clues(&ClusterObjects(cluster), object)
            .await
            .map_err(unproven)?;
        let words = changes(&request.spec.action)
            .iter()
            .flat_map(Change::words)
            .collect();
        clues
            .likeliest_file(&self.checkout().await?, words)
            .await
            .map_err(unproven)
    }

    pub async fn descends_from(&self, commit: &str) -> Result<bool, Unproven> {
        self.forge
            .is_ancestor(commit, &self.commit)
            .await
            .map_err(delayed)
    }

    /// Where an edit that was made at `base` starts here, if its line is unchanged.
    pub async fn place_of(
        &self,
        edit: &stanch_api::Edit,
        base: &str,
    ) -> Result<Option<usize>, Unproven> {
        let (then, now) = tokio::try_join!(
            self.forge.read_file(base, &edit.path),
            self.forge.read_file(&self.commit, &edit.path)
        )
        .map_err(delayed)?;
        let (then, now) = (then.unwrap_or_default(), now.unwrap_or_default());
        Ok(stanch_gitops::moved_offset(&then, edit.start, &now))
    }
}

impl Source {
    pub async fn find(
        cluster: &Cluster,
        settings: &RemediationSettings,
        object: &Value,
    ) -> Result<Self, Unproven> {
        let delivery = stanch_gitops::trace(&ClusterObjects(cluster), object)
            .await
            .map_err(unproven)?;
        let url = &delivery.origin.repository_url;
        let repository = settings
            .spec
            .repositories
            .iter()
            .find(|entry| same_repository(&entry.url, url));
        let unlisted = || {
            let message = format!(
                "{} delivers the target from {url}. Add that repository to the RemediationSettings.",
                delivery.origin.deliverer
            );
            refused(Reason::RepositoryNotListed, message)
        };
        Ok(Self {
            repository: repository.ok_or_else(unlisted)?.clone(),
            allowed_hosts: settings.spec.allowed_hosts.clone(),
            delivery,
        })
    }

    pub fn basis(&self, head: &Head) -> Basis {
        Basis {
            commit: head.commit.clone(),
            delivery_id: self.delivery.origin.settings_id.clone(),
        }
    }

    pub async fn head(&self, cluster: &Cluster) -> Result<Head, Unproven> {
        let forge = connect(cluster, &self.repository, Access::Read)
            .await
            .map_err(delayed)?;
        let tracked = match &self.delivery.origin.branch {
            Some(branch) => branch.clone(),
            None => forge.default_branch().await.map_err(delayed)?,
        };
        let GitRepository {
            name,
            target_branch,
            ..
        } = &self.repository;
        if tracked != *target_branch {
            let by = &self.delivery.origin.deliverer;
            let message = format!(
                "{by} follows {tracked}, but the targetBranch of the repository {name} is {target_branch}. They must be the same branch."
            );
            return Err(refused(Reason::BranchMismatch, message));
        }
        Head::through(forge, &self.repository).await
    }

    pub async fn prove(
        &self,
        head: &Head,
        request: &RemediationRequest,
    ) -> Result<ProvenEdit, Unproven> {
        let checkout = head.checkout().await?;
        let to = &request.spec.target_ref;
        let target = stanch_gitops::Target {
            kind: to.kind.clone(),
            namespace: to.namespace.clone().unwrap_or_default(),
            name: to.name.clone(),
        };
        let options = Options {
            allowed_hosts: self.allowed_hosts.clone(),
            ca_bundle: self.repository.ca_bundle.clone().map(String::into_bytes),
            cache_dir: Some(std::env::temp_dir().join("stanch-charts")),
            ..Options::default()
        };
        let changes = changes(&request.spec.action);
        let proof = stanch_gitops::plan(&checkout, &self.delivery, &target, &changes, &options)
            .await
            .map_err(unproven)?;
        if let Some(edit) = proof
            .edits
            .iter()
            .find(|edit| !paths::is_plain_yaml_path(&edit.path))
        {
            let message = format!(
                "The value is set in {}. Stanch edits only YAML files with plain names outside hidden folders: change it by hand.",
                edit.path
            );
            return Err(refused(Reason::UnsupportedFile, message));
        }
        let is_small = |edit: &stanch_gitops::Edit| {
            edit.replacement.len() <= MAX_REPLACEMENT_BYTES
                && Redacted::scan(&edit.replacement).1.is_empty()
        };
        if !(1..=MAX_EDITS).contains(&proof.edits.len()) || !proof.edits.iter().all(is_small) {
            return Err(refused(
                Reason::EditNotStorable,
                "The edit is too large to record, or looks like a secret: make it by hand.".into(),
            ));
        }
        Ok(ProvenEdit {
            basis: self.basis(head),
            delivered_by: self.delivery.origin.deliverer.to_string(),
            proof: summary(&proof),
            edits: proof.edits.into_iter().map(stored).collect(),
        })
    }
}

fn changes(action: &Action) -> Vec<Change> {
    let container = || action.container().unwrap_or_default().to_owned();
    let field = match action {
        Action::SetContainerMemoryLimit(memory) if memory.is_of_pod() => Field::PodMemoryLimit,
        Action::SetContainerMemoryLimit(_) => Field::MemoryLimit {
            container: container(),
        },
        Action::RollbackImage(_) => Field::Image {
            container: container(),
        },
        Action::AdjustKedaMaxReplicas(_) => Field::KedaMaxReplicas,
        Action::AdjustHpaMaxReplicas(_) => Field::HpaMaxReplicas,
    };
    let (previous, desired) = action.values();
    let mut changes = vec![Change {
        field,
        previous,
        desired,
    }];
    if let Action::SetContainerMemoryLimit(memory) = action {
        let request = if memory.is_of_pod() {
            Field::PodMemoryRequest
        } else {
            Field::MemoryRequest {
                container: container(),
            }
        };
        let beside = [
            (request, &memory.previous_request, &memory.desired_request),
            (
                Field::PodMemoryLimit,
                &memory.previous_pod_limit,
                &memory.desired_pod_limit,
            ),
        ];
        changes.extend(beside.into_iter().filter_map(|(field, previous, desired)| {
            Some(Change {
                field,
                previous: previous.as_ref()?.to_string(),
                desired: desired.as_ref()?.to_string(),
            })
        }));
    }
    changes
}

fn stored(edit: stanch_gitops::Edit) -> stanch_api::Edit {
    stanch_api::Edit {
        path: edit.path,
        blob: edit.blob,
        start: edit.range.start,
        end: edit.range.end,
        replacement: edit.replacement,
    }
}

/// The proof as a reviewer needs it.
fn summary(proof: &stanch_gitops::Proof) -> stanch_api::Proof {
    let shown = |text: &String| Redacted::new(text).truncated(MAX_SHOWN_BYTES);
    let differences = proof
        .planned
        .iter()
        .map(|d| (d, false))
        .chain(proof.derived.iter().map(|d| (d, true)));
    let differences = differences
        .take(MAX_SHOWN)
        .map(|(difference, derived)| RenderedDifference {
            field: shown(&format!("{} {}", difference.object, difference.path)),
            before: difference.before.as_ref().map(shown),
            after: difference.after.as_ref().map(shown),
            derived,
        });
    let found = proof.locations.iter().map(|at| {
        let set_at = format!("The value {} is set in {}, line {}.", at.value, at.file, at.line);
        match (proof.override_added, at.also_feeds.as_slice()) {
            (false, _) => set_at,
            (true, []) => format!("{set_at} That is left alone, and this target's own layer overrides it."),
            (true, others) => format!("{set_at} That is left alone, and this target's own layer overrides it, because it also feeds {}.", others.join(", ")),
        }
    });
    let mut notes: Vec<_> = found
        .chain(proof.notes.iter().cloned())
        .take(MAX_SHOWN)
        .map(|note| shown(&note))
        .collect();
    notes.dedup();
    stanch_api::Proof {
        differences: differences.collect(),
        notes,
    }
}
