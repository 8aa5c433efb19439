//! A real image registry on loopback, which the node knows under a name.

use anyhow::{Context, Result, ensure};
use aws_lc_rs::digest::{SHA256, digest};
use reqwest::header::{CONTENT_TYPE, LOCATION};
use reqwest::{RequestBuilder, Response};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::Image;
use super::machine::part;
use crate::process::{Process, command};
use crate::{scratch, tls};

const USER: &str = "puller";
const PASSWORD: &str = "sandbox-pass-1";
/// The registry reads only bcrypt.
const PASSWORD_HASH: &str = "$2b$04$R1b9duKZxBYAJ2b8kSxv/e7lS.Fd1QeJrdmlJV8MDaBLwYIS2xyc2";
const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";

pub struct Registry {
    /// How the names of its images begin.
    pub host: &'static str,
    pub(super) port: u16,
    http: reqwest::Client,
    _process: Process,
    _dir: TempDir,
}

impl Registry {
    pub(super) async fn open(host: &'static str) -> Result<Self> {
        Self::start(host, &json!({})).await
    }

    pub(super) async fn with_password(host: &'static str) -> Result<Self> {
        let auth = json!({"htpasswd": {"realm": host, "path": "htpasswd"}});
        Self::start(host, &auth).await
    }

    async fn start(host: &'static str, auth: &Value) -> Result<Self> {
        let (dir, port) = (scratch::dir("registry")?, scratch::free_port()?);
        let config = json!({
            "version": "0.1",
            "storage": {"filesystem": {"rootdirectory": dir.path()}},
            "http": {"addr": format!("127.0.0.1:{port}")},
            "auth": auth,
        });
        std::fs::write(dir.path().join("config.yml"), config.to_string())?;
        std::fs::write(
            dir.path().join("htpasswd"),
            format!("{USER}:{PASSWORD_HASH}\n"),
        )?;
        let mut serve = command(part("bin/docker-registry"))?;
        serve.current_dir(&dir).args(["serve", "config.yml"]);
        let (mut process, http) = (Process::spawn(serve)?, tls::client()?);
        let root = format!("http://127.0.0.1:{port}/v2/");
        process.ready(|| send(http.get(&root))).await?;
        Ok(Self {
            host,
            port,
            http,
            _process: process,
            _dir: dir,
        })
    }

    /// Pushes an image as `NAME:TAG`, and returns the name by which a pod asks for it.
    pub async fn push(&self, name_and_tag: &str, image: &Image) -> Result<String> {
        let parts = name_and_tag.split_once(':');
        let (name, tag) = parts.with_context(|| format!("{name_and_tag} has no tag"))?;
        let root = format!("http://127.0.0.1:{}/v2/{name}", self.port);
        // Uncompressed, since the emulated processor is much slower than the network.
        let layer = self
            .upload(&root, "layer.v1.tar", image.layer.archive()?)
            .await?;
        let config = image.config(crate::text(&layer, "/digest")).to_string();
        let config = self.upload(&root, "config.v1+json", config.into()).await?;
        let manifest =
            json!({"schemaVersion": 2, "mediaType": MANIFEST, "config": config, "layers": [layer]});
        let request = self.http.put(format!("{root}/manifests/{tag}"));
        send(
            request
                .header(CONTENT_TYPE, MANIFEST)
                .body(manifest.to_string()),
        )
        .await?;
        Ok(format!("{}/{name_and_tag}", self.host))
    }

    /// A Secret for a pod's `imagePullSecrets`.
    pub fn pull_secret(&self, namespace: &str, name: &str) -> Value {
        let auths = json!({"auths": {self.host: {"username": USER, "password": PASSWORD}}});
        json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"namespace": namespace, "name": name},
            "type": "kubernetes.io/dockerconfigjson",
            "stringData": {".dockerconfigjson": auths.to_string()},
        })
    }

    /// Uploads a blob, and returns its descriptor.
    async fn upload(&self, root: &str, kind: &str, blob: Vec<u8>) -> Result<Value> {
        let digest = format!("sha256:{}", hex::encode(digest(&SHA256, &blob)));
        let kind = format!("application/vnd.oci.image.{kind}");
        let descriptor = json!({"mediaType": kind, "digest": digest, "size": blob.len()});
        let opened = send(self.http.post(format!("{root}/blobs/uploads/"))).await?;
        let location = opened.headers().get(LOCATION);
        let location = location.context("the registry named no place for the upload")?;
        let request = self.http.put(location.to_str()?);
        send(request.query(&[("digest", digest)]).body(blob)).await?;
        Ok(descriptor)
    }
}

async fn send(request: RequestBuilder) -> Result<Response> {
    let response = request.basic_auth(USER, Some(PASSWORD)).send().await?;
    let status = response.status();
    ensure!(
        status.is_success(),
        "the registry answered {status}: {}",
        response.text().await?
    );
    Ok(response)
}
