//! Reading a request's target, with its pods, autoscaler and history.

use k8s_openapi::Resource as _;
use k8s_openapi::api::{
    apps::v1::{ControllerRevision, ReplicaSet},
    batch::v1::Job,
    core::v1::Pod,
};
use kube::{Resource, ResourceExt, core::Selector};
use serde_json::Value;
use stanch_api::{ActionType, ObjectRef};
use stanch_decide::{
    remediation::Target,
    workload::{Autoscaler, History, Kind, Revision, Workload},
};
use stanch_runtime::{Cluster, ClusterError};

type Result<T> = std::result::Result<T, ClusterError>;

/// Gives `None` if the object is gone or was replaced.
pub async fn read_target(
    cluster: &Cluster,
    to: &ObjectRef,
    action: ActionType,
) -> Result<Option<Target>> {
    let Some(object) = cluster.resolve(to).await? else {
        return Ok(None);
    };
    let read_hpa = async |name: &str| {
        cluster
            .get_any(
                "autoscaling/v2",
                "HorizontalPodAutoscaler",
                to.namespace.as_deref(),
                name,
            )
            .await
    };
    let autoscaler = match to.kind.as_str() {
        "ScaledObject" => Some(Autoscaler::keda(
            object.clone(),
            read_hpa(&Autoscaler::hpa_name(&object)).await?,
        )),
        "HorizontalPodAutoscaler" if to.api_version == "autoscaling/v2" => {
            Some(Autoscaler::plain(object.clone()))
        }
        // Only v2 shows conditions and metrics.
        "HorizontalPodAutoscaler" => read_hpa(&to.name).await?.map(Autoscaler::plain),
        _ => None,
    };
    let mut workload = match autoscaler.as_ref().map(Autoscaler::scale_target) {
        None => read_workload(cluster, &object).await?,
        Some(Some(scaled)) if Kind::of(&scaled.api_version, &scaled.kind).is_some() => {
            read_workload(
                cluster,
                &cluster.resolve(&scaled).await?.unwrap_or_default(),
            )
            .await?
        }
        Some(_) => None,
    };
    if let Some(workload) = &mut workload
        && action == ActionType::RollbackImage
        && matches!(workload.kind.history, History::ControllerRevisions { .. })
    {
        let (kind, history) = (
            workload.kind,
            owned::<ControllerRevision>(cluster, workload).await?,
        );
        workload.set_revisions(
            history
                .iter()
                .filter_map(|r| Revision::of_controller_revision(kind, r)),
        );
    }
    Ok(Some(Target {
        object,
        workload,
        autoscaler,
    }))
}

fn is_owned_by(object: &impl Resource, uid: Option<&String>) -> bool {
    object
        .owner_references()
        .iter()
        .any(|owner| Some(&owner.uid) == uid)
}

/// What the workload's selector matches, which may include another workload's objects.
fn labels_of(workload: &Workload) -> String {
    let selector = workload
        .selector
        .clone()
        .and_then(|selector| Selector::try_from(selector).ok());
    selector
        .map(|selector| selector.to_string())
        .unwrap_or_default()
}

async fn owned<K>(cluster: &Cluster, workload: &Workload) -> Result<Vec<K>>
where
    K: Resource<DynamicType = ()> + k8s_openapi::serde::de::DeserializeOwned,
{
    let reference = &workload.reference;
    let mut objects: Vec<K> = cluster
        .list(reference.namespace.as_deref(), &labels_of(workload))
        .await?;
    objects.retain(|object| is_owned_by(object, reference.uid.as_ref()));
    Ok(objects)
}

/// The workload that an object is, if Stanch can change its kind, with the pods that it owns.
async fn read_workload(cluster: &Cluster, object: &Value) -> Result<Option<Workload>> {
    let Some(mut workload) = Workload::from_object(object).filter(|w| w.kind.is_editable()) else {
        return Ok(None);
    };
    let (kind, labels) = (workload.kind, labels_of(&workload));
    let (owners, labels) = match kind.makes {
        Some(ReplicaSet::KIND) => {
            let sets = owned::<ReplicaSet>(cluster, &workload).await?;
            workload.set_revisions(
                sets.iter()
                    .filter_map(|set| Revision::of_replica_set(kind, set)),
            );
            (uids(sets), labels)
        }
        Some(Job::KIND) => (
            uids(owned::<Job>(cluster, &workload).await?),
            "job-name".to_owned(),
        ),
        _ => (Vec::from_iter(workload.reference.uid.clone()), labels),
    };
    workload.pods = cluster
        .list(workload.reference.namespace.as_deref(), &labels)
        .await?;
    let is_ours = |pod: &Pod| owners.iter().any(|uid| is_owned_by(pod, Some(uid)));
    workload
        .pods
        .retain(|pod| pod.metadata.deletion_timestamp.is_none() && is_ours(pod));
    Ok(Some(workload))
}

fn uids<K: Resource>(objects: Vec<K>) -> Vec<String> {
    objects
        .into_iter()
        .filter_map(|object| object.uid())
        .collect()
}
