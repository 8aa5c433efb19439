//! Reading how an incident's subject is, when the next step depends on that.

use k8s_openapi::api::{apps::v1::ReplicaSet, batch::v1::Job, core::v1::Pod};
use kube::{ResourceExt, api::ObjectMeta, core::Selector};
use serde_json::Value;
use stanch_api::{Incident, ObjectRef};
use stanch_decide::{
    triage::{self, Health, LiveSubject, Owned, Vitals},
    workload::Workload,
};
use stanch_runtime::{ClusterError, Context};

type Result<T> = std::result::Result<T, ClusterError>;

#[derive(Default)]
pub struct Subject {
    pub live: Option<LiveSubject>,
    pub health: Option<Health>,
    pub vitals: Option<Vitals>,
    pub template: Option<String>,
}

pub async fn read(context: &Context, incident: &Incident) -> Result<Subject> {
    let needs_health = triage::is_due_for_health_check(incident, context.now());
    let needs_vitals = triage::needs_vitals(incident, context.now());
    let is_judged = needs_health || needs_vitals;
    let subject = &incident.spec.subject;
    let needs_template = triage::has_relapsed(incident) && !subject.is_custom();
    if !(is_judged || needs_template || triage::needs_subject(incident)) {
        return Ok(Subject::default());
    }
    // By name, to see whether another object has taken its place.
    let subject = ObjectRef {
        uid: None,
        ..subject.clone()
    };
    let has_own_pods = subject.is_custom() && triage::is_about_pods(incident);
    let (object, health, vitals) = match context.cluster.resolve(&subject).await {
        // A kind whose plural is irregular looks absent, though its pods are there.
        Ok(None) if needs_vitals && has_own_pods => {
            let owned = owned_by(context, &subject).await?;
            (None, Health::Gone, Some(owned.vitals()))
        }
        Ok(object) => {
            let health = Health::of(object.as_ref(), incident);
            let vitals = match &object {
                _ if !needs_vitals => None,
                Some(object) if health == Health::Healthy => {
                    Some(vitals(context, incident, object, has_own_pods).await?)
                }
                // Its pods cannot change the answer.
                _ => Some(Vitals::of(object.as_ref(), &[], None, incident)),
            };
            (object, health, vitals)
        }
        Err(ClusterError::Forbidden(_)) if !is_judged => return Ok(Subject::default()),
        Err(ClusterError::Forbidden(_)) if has_own_pods => {
            let owned = owned_by(context, &subject).await?;
            (None, owned.health(), Some(owned.vitals()))
        }
        Err(refusal @ ClusterError::Forbidden(_)) => {
            let why = refusal.to_string();
            let vitals = Vitals::Unknown(why.clone());
            (None, Health::Unknown(why), Some(vitals))
        }
        Err(error) => return Err(error),
    };
    let object = object.as_ref();
    Ok(Subject {
        live: object.and_then(LiveSubject::of),
        health: needs_health.then_some(health),
        vitals: vitals.filter(|_| needs_vitals),
        template: object.and_then(|object| triage::template_of(object, incident)),
    })
}

async fn vitals(
    context: &Context,
    incident: &Incident,
    object: &Value,
    has_own_pods: bool,
) -> Result<Vitals> {
    let (cluster, subject) = (&context.cluster, &incident.spec.subject);
    let namespace = subject.namespace.as_deref();
    let selector = Workload::of(subject.clone(), object).and_then(|workload| workload.selector);
    let pods = match selector.and_then(|selector| Selector::try_from(selector).ok()) {
        Some(selector) => cluster.list(namespace, &selector.to_string()).await?,
        None if has_own_pods => owned_by(context, subject).await?.pods,
        None if subject.kind == "Pod" => vec![serde_json::from_value(object.clone())?],
        None => Vec::new(),
    };
    let autoscaler = match object["status"]["hpaName"].as_str() {
        Some(name) => {
            let kind = "HorizontalPodAutoscaler";
            (cluster.get_any("autoscaling/v2", kind, namespace, name)).await?
        }
        None => None,
    };
    Ok(Vitals::of(
        Some(object),
        &pods,
        autoscaler.as_ref(),
        incident,
    ))
}

async fn owned_by(context: &Context, subject: &ObjectRef) -> Result<Owned> {
    let (cluster, namespace) = (&context.cluster, subject.namespace.as_deref());
    let (mut sets, jobs, mut pods) = futures::try_join!(
        cluster.list::<ReplicaSet>(namespace, ""),
        cluster.list::<Job>(namespace, ""),
        cluster.list::<Pod>(namespace, ""),
    )?;
    let is_owned = |meta: &&ObjectMeta| {
        let mut owners = meta.owner_references.iter().flatten();
        owners.any(|owner| owner.kind == subject.kind && owner.name == subject.name)
    };
    let controllers =
        (sets.iter().map(|set| &set.metadata)).chain(jobs.iter().map(|job| &job.metadata));
    let between: Vec<_> = controllers
        .filter(is_owned)
        .filter_map(|meta| meta.uid.as_ref())
        .collect();
    pods.retain(|pod| {
        is_owned(&&pod.metadata)
            || pod
                .owner_references()
                .iter()
                .any(|owner| between.contains(&&owner.uid))
    });
    sets.retain(|set| is_owned(&&set.metadata));
    Ok(Owned { sets, pods })
}
