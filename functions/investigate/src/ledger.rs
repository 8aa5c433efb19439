//! Changing the model budget's ledger by compare-and-swap.

use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::ObjectMeta;
use serde_json::json;
use stanch_api::names::SYSTEM_NAMESPACE;
use stanch_decide::budget::{LEDGER, LEDGER_KEY, Ledger};
use stanch_runtime::{ClusterError, Context};

/// Every lost race means that another investigator won, and there are only so many of them.
const MAX_CONFLICTS: usize = 50;

pub(crate) async fn update<T>(
    context: &Context,
    change: impl Fn(&mut Ledger) -> T + Send,
) -> Result<T, ClusterError> {
    let cluster = &context.cluster;
    for _ in 0..MAX_CONFLICTS {
        let stored: Option<ConfigMap> = cluster.get(Some(SYSTEM_NAMESPACE), LEDGER).await?;
        let before = Ledger::read(stored.as_ref(), context.now());
        let mut after = before.clone();
        let result = change(&mut after);
        if after == before {
            return Ok(result);
        }
        let text = serde_json::to_string(&after)?;
        let written = if let Some(stored) = stored {
            let version = &stored.metadata.resource_version;
            let patch =
                json!({ "metadata": { "resourceVersion": version }, "data": { LEDGER_KEY: text } });
            cluster.patch(&stored, patch).await
        } else {
            let first = ConfigMap {
                metadata: ObjectMeta {
                    name: Some(LEDGER.into()),
                    namespace: Some(SYSTEM_NAMESPACE.into()),
                    ..ObjectMeta::default()
                },
                data: Some([(LEDGER_KEY.into(), text)].into()),
                ..ConfigMap::default()
            };
            cluster.create(&first).await.map(Some)
        };
        match written {
            Ok(Some(_)) => return Ok(result),
            Ok(None) | Err(ClusterError::Conflict(_)) => {}
            Err(error) => return Err(error),
        }
    }
    Err(ClusterError::Conflict(format!("{LEDGER} keeps changing")))
}
