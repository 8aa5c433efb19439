//! A real etcd, and the few direct calls that reset and compact it.

use std::path::Path;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::process::{Process, tool_command};
use crate::{items, scratch, text, tls};

/// etcd's default limit on the operations of one transaction.
const MAX_OPERATIONS: usize = 128;

pub struct Etcd {
    pub url: String,
    pub process: Process,
}

/// Calls etcd's JSON gateway.
pub struct Store {
    url: String,
    http: reqwest::Client,
}

impl Etcd {
    pub async fn start(dir: &Path) -> Result<Self> {
        let url = format!("http://127.0.0.1:{}", scratch::free_port()?);
        let peer = format!("http://127.0.0.1:{}", scratch::free_port()?);
        let mut command = tool_command("etcd")?;
        command.current_dir(dir).args([
            "--data-dir=etcd",
            "--unsafe-no-fsync",
            &format!("--listen-client-urls={url}"),
            &format!("--advertise-client-urls={url}"),
            &format!("--listen-peer-urls={peer}"),
        ]);
        let mut etcd = Self {
            url,
            process: Process::spawn(command)?,
        };
        let store = etcd.store()?;
        etcd.process.ready(|| store.keys()).await?;
        Ok(etcd)
    }

    pub fn store(&self) -> Result<Store> {
        Ok(Store {
            url: self.url.clone(),
            http: tls::client()?,
        })
    }
}

impl Store {
    async fn call(&self, method: &str, body: Value) -> Result<Value> {
        let request = self
            .http
            .post(format!("{}/v3/kv/{method}", self.url))
            .json(&body);
        Ok(request.send().await?.error_for_status()?.json().await?)
    }

    /// The key of every Kubernetes object.
    pub async fn keys(&self) -> Result<Vec<String>> {
        let range = json!({
            "key": BASE64_STANDARD.encode("/registry/"),
            "range_end": BASE64_STANDARD.encode("/registry0"),
            "keys_only": true,
        });
        let reply = self.call("range", range).await?;
        let decode = |entry| {
            Ok(String::from_utf8(
                BASE64_STANDARD.decode(text(entry, "/key"))?,
            )?)
        };
        items(&reply, "/kvs").iter().map(decode).collect()
    }

    pub async fn delete(&self, keys: &[String]) -> Result<()> {
        for chunk in keys.chunks(MAX_OPERATIONS) {
            let delete =
                |key| json!({"request_delete_range": {"key": BASE64_STANDARD.encode(key)}});
            let operations: Vec<_> = chunk.iter().map(delete).collect();
            self.call("txn", json!({"success": operations})).await?;
        }
        Ok(())
    }

    /// Drops all history before the present revision.
    pub async fn compact(&self) -> Result<()> {
        // The write moves the revision on, so that it has never been compacted before.
        let reply = self
            .call("put", json!({"key": BASE64_STANDARD.encode("sandbox")}))
            .await?;
        let revision = text(&reply, "/header/revision");
        self.call(
            "compaction",
            json!({"revision": revision, "physical": true}),
        )
        .await
        .map(drop)
    }
}
