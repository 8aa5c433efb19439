//! Reading the metadata that decides who hears of an incident.

use serde_json::Value;
use stanch_api::{Incident, NotificationChannel};
use stanch_decide::{detection::is_readable, notify::Profile};
use stanch_runtime::{ClusterError, Context};

pub async fn profile(
    context: &Context,
    incident: &Incident,
    channels: &[NotificationChannel],
) -> Result<Option<Profile>, ClusterError> {
    if !Profile::is_needed(incident, channels) {
        return Ok(None);
    }
    let (cluster, subject) = (&context.cluster, &incident.spec.subject);
    let home = subject.namespace.as_deref();
    let read = cluster.get_any(&subject.api_version, &subject.kind, home, &subject.name);
    // An Event may name any kind, even a Secret, or one whose API is down and must stop no page.
    let workload = async {
        if subject.is_custom() {
            Ok(read.await.unwrap_or_default())
        } else if is_readable(&subject.api_version, &subject.kind) {
            read.await
        } else {
            Ok(None)
        }
    };
    let namespace = async {
        match home {
            Some(name) => cluster.get_any("v1", "Namespace", None, name).await,
            None => Ok(None),
        }
    };
    let (workload, namespace) = futures::join!(workload, namespace);
    Ok(Some(Profile::of(&or_null(workload)?, &or_null(namespace)?)))
}

fn or_null(read: Result<Option<Value>, ClusterError>) -> Result<Value, ClusterError> {
    match read {
        Err(ClusterError::Forbidden(_)) => Ok(Value::Null),
        read => read.map(Option::unwrap_or_default),
    }
}
