//! Finding the likeliest file for a target whose delivery could not be traced to a branch.

use stanch_api::{GitRepository, RemediationRequest};
use stanch_decide::remediation::{Target, Why};
use stanch_gitops::Change;
use stanch_requests::ClusterObjects;
use stanch_runtime::Cluster;

use crate::prove::{Head, Unproven, changes, unproven};

/// Searches the head of the policy's repository, which is the only one that the request may use.
pub async fn with_likeliest_file(
    cluster: &Cluster,
    (repository, head): (&GitRepository, &Head),
    request: &RemediationRequest,
    target: &Target,
    why: &Why,
) -> Result<Why, Unproven> {
    let clues = stanch_gitops::clues(&ClusterObjects(cluster), &target.object)
        .await
        .map_err(unproven)?;
    let words = changes(&request.spec.action)
        .iter()
        .flat_map(Change::words)
        .collect();
    let file = clues
        .likeliest_file(&head.checkout().await?, words)
        .await
        .map_err(unproven)?;
    let name = &repository.name;
    let hint = match file {
        Some(file) => format!("The likeliest file is {file}, in the repository {name}."),
        None => format!("No file in the repository {name} seems to describe it."),
    };
    Ok(Why::new(why.reason, format!("{} {hint}", why.message)))
}
