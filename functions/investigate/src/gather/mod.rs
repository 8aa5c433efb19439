//! Reading the facts. Nothing here reads a Secret, or anything namespaced outside the subject's
//! namespace.

mod logs;
mod reader;
mod related;
mod workload;

use futures::future::try_join_all;
use k8s_openapi::api::core::v1 as core;
use kube::{ResourceExt, api::ListParams};
use stanch_api::{Incident, IncidentSpec, Managed};
use stanch_decide::{
    detection::class_now,
    evidence::{Event, Facts, text},
};
use stanch_runtime::{Cluster, ClusterError};

pub(crate) use self::logs::read_log;
use self::reader::Reader;

type Result<T> = std::result::Result<T, ClusterError>;

const PODS_WITH_EVENTS: usize = 3;
const MAX_EVENTS_PER_OBJECT: usize = 12;
const MAX_CLAIMS: usize = 8;

pub(crate) async fn gather(cluster: &Cluster, incident: &Incident) -> Result<Facts> {
    let status = incident.state();
    let incident = &IncidentSpec {
        signal_class: class_now(incident),
        ..incident.spec.clone()
    };
    let reader = Reader::new(cluster, incident.subject.namespace.as_deref());
    let mut facts = Facts::new(incident.clone());
    facts.first_seen = status.first_seen.as_ref().map(|time| time.0);
    facts.latest_message.clone_from(&status.latest_message);
    facts.subject = reader.subject(&incident.subject).await?;
    workload::read(&reader, &mut facts).await?;
    facts
        .pods
        .iter_mut()
        .for_each(stanch_decide::evidence::redact_messages);
    let known = facts.clone();
    let (events, logs, ()) = tokio::try_join!(
        events(&reader, &known),
        async { Ok(logs::read_all(&reader, &known).await) },
        related::read(&reader, &mut facts),
    )?;
    (facts.events, facts.logs) = (events, logs);
    facts.unread = reader.into_unread();
    Ok(facts)
}

fn claim_names(facts: &Facts) -> Vec<String> {
    let subject = &facts.incident.subject;
    let mut names = match facts.pod() {
        _ if subject.kind == "PersistentVolumeClaim" => vec![subject.name.clone()],
        Some(pod) => stanch_decide::evidence::pod::claims(pod),
        None => Vec::new(),
    };
    names.truncate(MAX_CLAIMS);
    names
}

async fn events(reader: &Reader<'_>, facts: &Facts) -> Result<Vec<Event>> {
    let subject = &facts.incident.subject;
    // The kubelet gives a Node's name as its UID.
    let uid = subject.uid.clone().filter(|_| subject.kind != "Node");
    let mut objects = vec![(subject.kind.as_str(), subject.name.clone(), uid)];
    let pods = facts.pods.iter().take(PODS_WITH_EVENTS);
    objects.extend(pods.map(|pod| ("Pod", pod.name_any(), pod.uid())));
    objects.extend(facts.controllers.iter().map(|controller| {
        let name = text(&controller["metadata"]["name"]).to_owned();
        (text(&controller["kind"]), name, None)
    }));
    let claims = claim_names(facts).into_iter();
    objects.extend(claims.map(|name| ("PersistentVolumeClaim", name, None)));
    objects.dedup_by(|next, kept| (next.0, &next.1) == (kept.0, &kept.1));

    let lists = objects.into_iter().map(async |(kind, name, uid)| {
        let fields = format!("involvedObject.kind={kind},involvedObject.name={name}");
        // Kubernetes keeps the Events of cluster-scoped objects in `default`.
        let namespace = reader.namespace.or(Some("default"));
        let mut newest = Vec::new();
        let keep = |page: Vec<core::Event>| {
            // A StatefulSet's new pod has the name of its old one.
            let same = |about: &Option<String>| uid.is_none() || about.is_none() || *about == uid;
            let own = page.into_iter().filter(|e| same(&e.involved_object.uid));
            newest.extend(own.map(Event::from));
            newest.reverse();
            newest.sort_by_key(|event| std::cmp::Reverse((event.warning, event.last_seen)));
            newest.truncate(MAX_EVENTS_PER_OBJECT);
        };
        let params = ListParams::default().fields(&fields);
        reader.pages(namespace, params, keep).await?;
        Ok::<_, ClusterError>(newest)
    });
    let mut events = try_join_all(lists).await?.concat();
    events.sort_by_key(|event| std::cmp::Reverse(event.last_seen));
    Ok(events)
}
