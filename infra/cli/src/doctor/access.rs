//! Whether the API server grants each identity what the chart's roles list.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::{
    authorization::v1::{ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec},
    core::v1::ServiceAccount,
};
use serde_json::Value;
use stanch_api::names::SYSTEM_NAMESPACE;
use stanch_runtime::{Cluster, ClusterError};

use super::{Checks, Health, installation::REINSTALL};
use crate::setup::manifests::{self, text};

const CONCURRENT_REVIEWS: usize = 16;
const SERVICE_ACCOUNT: &str = "system:serviceaccount:stanch-system:";

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Right<'a> {
    /// A group, or a ServiceAccount's user name.
    holder: String,
    verb: &'a str,
    group: &'a str,
    resource: &'a str,
    name: Option<&'a str>,
    namespace: Option<&'a str>,
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn holder(subject: &Value, is_embedded: bool) -> String {
    match (text(&subject["kind"]), text(&subject["name"])) {
        _ if is_embedded => format!("{SERVICE_ACCOUNT}stanch"),
        ("ServiceAccount", name) => format!("{SERVICE_ACCOUNT}{name}"),
        (_, group) => group.to_owned(),
    }
}

fn rights(objects: &[Value], is_embedded: bool) -> BTreeSet<Right<'_>> {
    let mut rights = BTreeSet::new();
    for binding in objects {
        let to = &binding["roleRef"];
        let is_bound =
            |role: &&Value| role["kind"] == to["kind"] && role["metadata"]["name"] == to["name"];
        for rule in objects
            .iter()
            .filter(is_bound)
            .flat_map(|role| items(&role["rules"]))
        {
            for subject in items(&binding["subjects"]) {
                for resource in items(&rule["resources"]) {
                    rights.extend(items(&rule["verbs"]).map(|verb| Right {
                        holder: holder(subject, is_embedded),
                        verb: text(verb),
                        group: text(&rule["apiGroups"][0]),
                        resource: text(resource),
                        name: rule["resourceNames"][0].as_str(),
                        namespace: binding["metadata"]["namespace"].as_str(),
                    }));
                }
            }
        }
    }
    rights
}

async fn unless_granted<'a>(
    cluster: &Cluster,
    right: &'a Right<'a>,
) -> Result<Option<&'a Right<'a>>, ClusterError> {
    let (resource, subresource) = right
        .resource
        .split_once('/')
        .unwrap_or((right.resource, ""));
    let is_user = right.holder.starts_with(SERVICE_ACCOUNT);
    let spec = SubjectAccessReviewSpec {
        user: is_user.then(|| right.holder.clone()),
        groups: (!is_user).then(|| vec![right.holder.clone()]),
        resource_attributes: Some(ResourceAttributes {
            verb: Some(right.verb.into()),
            group: Some(right.group.into()),
            resource: Some(resource.into()),
            subresource: Some(subresource.into()),
            name: right.name.map(Into::into),
            namespace: right.namespace.map(Into::into),
            ..ResourceAttributes::default()
        }),
        ..SubjectAccessReviewSpec::default()
    };
    let review = SubjectAccessReview {
        spec,
        ..SubjectAccessReview::default()
    };
    let status = cluster.create(&review).await?.status;
    Ok((!status.is_some_and(|status| status.allowed)).then_some(right))
}

pub(super) async fn check(cluster: &Cluster) -> Checks {
    let account: Option<ServiceAccount> = cluster.get(Some(SYSTEM_NAMESPACE), "stanch").await?;
    let roles = manifests::roles();
    let rights = rights(&roles, account.is_some());
    let reviews = stream::iter(&rights).map(|right| unless_granted(cluster, right));
    let denied: Vec<_> = reviews.buffered(CONCURRENT_REVIEWS).try_collect().await?;
    let mut lacking: BTreeMap<&str, Vec<&Right>> = BTreeMap::new();
    for right in denied.into_iter().flatten() {
        lacking.entry(&right.holder).or_default().push(right);
    }
    if lacking.is_empty() {
        let message = format!("all {} permissions are granted", rights.len());
        return Ok(vec![Health::Ok.of("RBAC", message)]);
    }
    let faults = lacking.into_iter().map(|(holder, rights)| {
        let (count, Right { verb, resource, .. }) = (rights.len(), rights[0]);
        let message = format!(
            "{holder} lacks {count} of its permissions, such as to {verb} {resource}: {REINSTALL}"
        );
        Health::Fault.of("RBAC", message)
    });
    Ok(faults.collect())
}
