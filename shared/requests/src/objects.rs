use serde_json::Value;
use stanch_delivery::{LookupError, Objects};
use stanch_runtime::Cluster;

/// Reads Flux's and Argo CD's objects from the cluster.
pub struct ClusterObjects<'a>(pub &'a Cluster);

#[async_trait::async_trait]
impl Objects for ClusterObjects<'_> {
    async fn get(
        &self,
        api_version: &str,
        kind: &str,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Value>, LookupError> {
        let found = self
            .0
            .get_any(api_version, kind, Some(namespace), name)
            .await;
        found.map_err(|error| LookupError(error.to_string()))
    }

    async fn list(
        &self,
        api_version: &str,
        kind: &str,
        namespace: Option<&str>,
    ) -> Result<Vec<Value>, LookupError> {
        let found = self.0.list_any(api_version, kind, namespace, "").await;
        found.map_err(|error| LookupError(error.to_string()))
    }
}
