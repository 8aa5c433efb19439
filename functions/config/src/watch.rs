//! The SREWatch controller.

use std::collections::BTreeMap;

use jiff::SignedDuration;
use kube::ResourceExt;
use stanch_api::{
    DetectionPolicy, Function, InvestigationPolicy, Look, Managed, NotificationChannel, READY,
    SREWatch, names,
};
use stanch_runtime::{Cluster, ClusterError, Context};

use crate::{Problem, census, publish, set_ready};

/// The forwarder asks for a look when something changes, so this only repairs what was missed.
const REFRESH: SignedDuration = SignedDuration::from_mins(30);

pub async fn reconcile(context: &Context, look: &Look) -> anyhow::Result<()> {
    let cluster = &context.cluster;
    let watches: Vec<SREWatch> = cluster.list(None, "").await?;
    let Some(watch) = watches
        .iter()
        .find(|watch| watch.metadata.uid.as_ref() == Some(&look.uid))
    else {
        return publish::withdraw_deleted(cluster).await;
    };
    let (spec, mut problems) = (&watch.spec, own_problems(watch));
    let census = census::take(cluster, watch, &watches).await?;
    let open_incidents = match look.open_incidents {
        Some(counted) => counted,
        None => census::open_incidents(cluster, watch).await?,
    };
    let shadow = shadow(census.pods, &census.lost);
    publish::publish(cluster, watch, census.workloads, watches.len()).await?;
    let detection =
        in_force::<DetectionPolicy>(cluster, spec.detection_policy_ref.as_deref(), &mut problems)
            .await?;
    let investigation = in_force::<InvestigationPolicy>(
        cluster,
        spec.investigation_policy_ref.as_deref(),
        &mut problems,
    )
    .await?;
    for name in &spec.notification_channel_refs {
        problems.extend(channel_problem(cluster, name).await?);
    }
    let mut remark = None;
    match shadow {
        Some(Shadow::Total(message)) => problems.push(Problem {
            reason: "Shadowed",
            message,
        }),
        Some(Shadow::Partial(message)) => remark = Some(message),
        None => {}
    }
    let change = |watch: &mut SREWatch| {
        watch.mark_observed();
        let status = watch.state_mut();
        status.watched_pods = Some(census.pods);
        status.open_incidents = Some(open_incidents);
        status.detection_policy.clone_from(&detection);
        status.investigation_policy.clone_from(&investigation);
        set_ready(&mut status.conditions, &problems, context);
        if let Some(remark) = remark.as_ref().filter(|_| problems.is_empty()) {
            (status.conditions).set(READY, true, "Valid", remark, context.now());
        }
        if status
            .wake_at
            .get(Function::Config)
            .is_none_or(|due| due <= context.now())
        {
            status
                .wake_at
                .set(Function::Config, context.now() + REFRESH);
        }
        true
    };
    context.update_status(watch, change).await?;
    Ok(())
}

#[derive(Debug, PartialEq)]
enum Shadow {
    Partial(String),
    Total(String),
}

/// Who has the pods that an SREWatch selects and does not win.
fn shadow(won: u64, lost: &BTreeMap<String, u64>) -> Option<Shadow> {
    if lost.is_empty() {
        return None;
    }
    let winners = lost.iter().map(|(name, pods)| format!("{name} has {pods}"));
    let winners = winners.collect::<Vec<_>>().join(", ");
    Some(if won > 0 {
        Shadow::Partial(format!(
            "it is in force, but other SREWatches win some of its pods: {winners}"
        ))
    } else {
        Shadow::Total(format!(
            "other SREWatches win all of its pods: {winners}. One in {} wins, then the oldest, so \
             leave these pods out there with excludeNamespaces or a selector",
            names::SYSTEM_NAMESPACE
        ))
    })
}

fn own_problems(watch: &SREWatch) -> Vec<Problem> {
    let mut problems = Vec::new();
    if let Err(error) = watch.selectors() {
        problems.push(Problem {
            reason: "InvalidSelector",
            message: format!(
                "nothing is selected, because a selector is invalid: {}",
                error.0
            ),
        });
    }
    let own = watch.namespace().unwrap_or_default();
    if let Some(foreign) = watch
        .spec
        .namespaces
        .iter()
        .find(|&name| *name != own)
        .filter(|_| !watch.is_cluster_wide())
    {
        problems.push(Problem {
            reason: "ForeignNamespace",
            message: format!(
                "{foreign} is not watched: only an SREWatch in {} may cover another namespace",
                names::SYSTEM_NAMESPACE
            ),
        });
    }
    problems
}

/// The name of the policy in force, which is not the named one if that does not exist.
async fn in_force<P: Managed>(
    cluster: &Cluster,
    named: Option<&str>,
    problems: &mut Vec<Problem>,
) -> Result<Option<String>, ClusterError> {
    let found = cluster
        .policy_in_force::<P>(named)
        .await?
        .map(|policy| policy.name_any());
    if let Some(named) =
        named.filter(|&named| named != names::DEFAULT && Some(named) != found.as_deref())
    {
        let instead = if found.is_some() {
            "the one named default applies"
        } else {
            "the built-in values apply"
        };
        problems.push(Problem {
            reason: "PolicyNotFound",
            message: format!("the {} {named} does not exist, so {instead}", P::KIND),
        });
    }
    Ok(found)
}

async fn channel_problem(cluster: &Cluster, name: &str) -> Result<Option<Problem>, ClusterError> {
    let (reason, what) = match cluster.get::<NotificationChannel>(None, name).await? {
        None => ("ChannelNotFound", "does not exist"),
        Some(channel) if channel.state().conditions.is_false(READY) => {
            ("ChannelNotReady", "is not Ready: its status says why")
        }
        Some(_) => return Ok(None),
    };
    Ok(Some(Problem {
        reason,
        message: format!("the NotificationChannel {name} {what}"),
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_watch_names_whoever_wins_its_pods_and_is_shadowed_only_with_none_left() {
        let lost = BTreeMap::from([("stanch-system/default".to_owned(), 3)]);
        let names_it = |message: &str| message.contains("stanch-system/default has 3");
        assert_eq!(shadow(0, &BTreeMap::new()), None);
        assert!(matches!(shadow(1, &lost), Some(Shadow::Partial(said)) if names_it(&said)));
        assert!(matches!(shadow(0, &lost), Some(Shadow::Total(said)) if names_it(&said)));
    }
}
