//! Reading logs. A kubelet that does not answer is a fact about the fault, not a failure.

use std::time::Duration;

use futures::{AsyncReadExt, future::join_all};
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, ResourceExt, api::LogParams};
use stanch_api::SignalClass;
use stanch_decide::evidence::{Facts, Log, pod};
use stanch_runtime::Cluster;

use super::reader::Reader;

/// Enough to reach the message above a long stack trace.
const LINES: i64 = 200;
const MAX_BYTES: u32 = 512 << 10;
const TIMEOUT: Duration = Duration::from_secs(5);

/// The faulty container's current and previous logs, as far as it has ever run.
pub(super) async fn read_all(reader: &Reader<'_>, facts: &Facts) -> Vec<Log> {
    let (Some(pod), Some(status)) = (facts.pod(), facts.container_status()) else {
        return Vec::new();
    };
    if facts.class() == SignalClass::Node {
        return Vec::new();
    }
    let has_ended = status.last_state.iter().any(|s| s.terminated.is_some());
    let has_started = status.state.is_some() && pod::waiting(status).is_none();
    let runs = [(true, has_ended), (false, has_started)].into_iter();
    let reads = runs
        .filter(|(_, exists)| *exists)
        .map(|(previous, _)| read_log(reader.cluster, pod, &status.name, previous, LINES));
    let logs = join_all(reads).await.into_iter();
    logs.filter_map(|log| log.map_err(|problem| reader.note(problem)).ok()?)
        .collect()
}

pub(crate) async fn read_log(
    cluster: &Cluster,
    pod: &Pod,
    container: &str,
    previous: bool,
    lines: i64,
) -> Result<Option<Log>, String> {
    let (namespace, name) = (pod.namespace().unwrap_or_default(), pod.name_any());
    let pods: Api<Pod> = Api::namespaced(cluster.client().clone(), &namespace);
    let mut params = LogParams {
        container: Some(container.to_owned()),
        previous,
        tail_lines: Some(lines),
        limit_bytes: Some(MAX_BYTES.into()),
        ..LogParams::default()
    };
    let read = async {
        loop {
            let mut raw = Vec::new();
            let stream = pods.log_stream(&name, &params).await?;
            stream.take(MAX_BYTES.into()).read_to_end(&mut raw).await?;
            if raw.len() < MAX_BYTES as usize {
                return anyhow::Ok(raw);
            }
            // The limit cuts off the end, which is what matters, so ask for fewer lines.
            params.tail_lines = params.tail_lines.map(|lines| lines / 8);
            if params.tail_lines == Some(0) {
                // Half a line could hold half a secret, which nothing would recognise.
                raw.truncate(raw.iter().rposition(|&byte| byte == b'\n').unwrap_or(0));
                return Ok(raw);
            }
        }
    };
    let problem = match tokio::time::timeout(TIMEOUT, read).await {
        Ok(Ok(raw)) => return Ok(Log::new(&name, container, previous, &raw)),
        Ok(Err(error)) => match error.downcast_ref() {
            Some(kube::Error::Api(status)) => status.message.clone(),
            _ => error.to_string(),
        },
        Err(_) => format!("no answer in {TIMEOUT:?}"),
    };
    Err(format!("the log of {container} in pod {name}: {problem}"))
}
