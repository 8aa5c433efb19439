//! The SREWatch controller.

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
    let change = |watch: &mut SREWatch| {
        watch.mark_observed();
        let status = watch.state_mut();
        status.watched_pods = Some(census.pods);
        status.open_incidents = Some(census.open_incidents);
        status.detection_policy.clone_from(&detection);
        status.investigation_policy.clone_from(&investigation);
        set_ready(&mut status.conditions, &problems, context);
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
