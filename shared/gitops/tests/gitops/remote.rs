use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use aws_lc_rs::digest;
use axum::{
    Router,
    http::{HeaderMap, StatusCode, Uri, header},
    response::{IntoResponse, Redirect},
};
use serde_json::{Value, json};
use stanch_gitops::{Error, Reason, trace};
use stanch_sandbox::tls::{self, TlsServer};

use crate::{
    argo,
    helm_release::{self, release},
    support::*,
};

/// A Git host's downloads, a Helm repository and a registry that wants a token.
struct Host {
    server: TlsServer,
    requests: Arc<Mutex<Vec<String>>>,
}

fn files() -> BTreeMap<String, Vec<u8>> {
    let mut files = BTreeMap::from([
        (
            "/acme/base/archive/v1.tar.gz".to_owned(),
            archive(&[
                ("app/kustomization.yaml", "resources: [api.yaml]"),
                ("app/api.yaml", DEPLOYMENT),
            ]),
        ),
        (
            "/acme/base/archive/out.tar.gz".into(),
            archive(&[(
                "app/kustomization.yaml",
                "resources: [../../../prod/api.yaml]",
            )]),
        ),
        ("/api.yaml".into(), DEPLOYMENT.into()),
        (
            "/v2/charts/api/tags/list".into(),
            br#"{"tags": ["1.0.0", "1.1.0"]}"#.into(),
        ),
    ]);
    let mut entries = Vec::new();
    for (version, default) in [("1.0.0", "128Mi"), ("1.1.0", "200Mi")] {
        let packed =
            archive(&chart(version).map(|(path, text)| (path, text.replace("128Mi", default))));
        let digest = format!(
            "sha256:{}",
            hex::encode(digest::digest(&digest::SHA256, &packed))
        );
        let layer = json!({"mediaType": "application/vnd.cncf.helm.chart.content.v1.tar+gzip", "digest": digest});
        files.insert(
            format!("/v2/charts/api/manifests/{version}"),
            json!({"layers": [layer]}).to_string().into(),
        );
        files.insert(format!("/v2/charts/api/blobs/{digest}"), packed.clone());
        files.insert(format!("/charts/api-{version}.tgz"), packed);
        entries.push(json!({"version": version, "urls": [format!("api-{version}.tgz")]}));
    }
    files.insert(
        "/charts/index.yaml".into(),
        json!({"entries": {"api": entries}}).to_string().into(),
    );
    files
}

impl Host {
    async fn start() -> Self {
        let (requests, files) = (Arc::<Mutex<Vec<String>>>::default(), Arc::new(files()));
        let log = requests.clone();
        let answer = move |uri: Uri, headers: HeaderMap| async move {
            log.lock().unwrap().push(uri.path().to_owned());
            let host = uri.authority().map_or_else(
                || headers[header::HOST].to_str().unwrap(),
                |own| own.as_str(),
            );
            match uri.path() {
                "/token" => r#"{"token": "anyone"}"#.into_response(),
                "/down.yaml" => StatusCode::SERVICE_UNAVAILABLE.into_response(),
                "/moved.yaml" => Redirect::temporary(&format!(
                    "https://{}/api.yaml",
                    host.replace("127.0.0.1", "localhost")
                ))
                .into_response(),
                path if path.starts_with("/v2/")
                    && headers
                        .get(header::AUTHORIZATION)
                        .is_none_or(|own| own != "Bearer anyone") =>
                {
                    (
                        StatusCode::UNAUTHORIZED,
                        [(
                            header::WWW_AUTHENTICATE,
                            format!("Bearer realm=\"https://{host}/token\",scope=\"pull\""),
                        )],
                    )
                        .into_response()
                }
                path => files
                    .get(path)
                    .cloned()
                    .ok_or(StatusCode::NOT_FOUND)
                    .into_response(),
            }
        };
        Self {
            server: tls::serve(Router::new().fallback(answer)).await.unwrap(),
            requests,
        }
    }

    fn address(&self) -> String {
        format!("127.0.0.1:{}", self.server.port)
    }

    fn allowed_in(&self, mut repo: Repo) -> Repo {
        repo.options.allowed_hosts = vec![self.address()];
        repo.options.ca_bundle = Some(tls::ca_pem().into());
        repo
    }

    fn overlay(&self, base: &str) -> Repo {
        Repo::new(&[(
            "prod/kustomization.yaml",
            &format!("resources:\n  - https://{}/{base}\n", self.address()),
        )])
    }

    fn take_requests(&self) -> Vec<String> {
        std::mem::take(&mut self.requests.lock().unwrap())
    }
}

fn flux_source(kind: &str, spec: &Value) -> Value {
    json!({"apiVersion": "source.toolkit.fluxcd.io/v1", "kind": kind, "metadata": {"name": "charts", "namespace": "shop"}, "spec": spec})
}

#[tokio::test]
async fn a_remote_base_is_fetched_once_and_overridden() {
    let host = Host::start().await;
    for base in ["acme/base//app?ref=v1", "api.yaml"] {
        let proof = host
            .allowed_in(host.overlay(base))
            .raise(&root("prod"))
            .await
            .unwrap();
        assert_eq!(
            (added(&proof).0, host.take_requests().len()),
            ("prod/kustomization.yaml", 1)
        );
    }
}

#[tokio::test]
async fn a_host_that_is_not_allowed_is_never_contacted() {
    let host = Host::start().await;
    for base in ["acme/base//app?ref=v1", "api.yaml"] {
        let refusal = refusal(
            host.overlay(base).raise(&root("prod")).await,
            Reason::HostNotAllowed,
        );
        assert_eq!(refusal.file.unwrap(), "prod/kustomization.yaml");
    }
    let schema = json!({"$ref": format!("https://{}/schema.json", host.address())});
    let chart = Repo::new(&[("chart/values.schema.json", &schema.to_string())]).with_chart("chart");
    assert!(
        chart.raise(&root("chart")).await.unwrap().notes[0].contains("refers to other documents")
    );
    assert_eq!(host.take_requests(), [""; 0]);

    refusal(
        host.allowed_in(host.overlay("moved.yaml"))
            .raise(&root("prod"))
            .await,
        Reason::HostNotAllowed,
    );
    assert_eq!(host.take_requests(), ["/moved.yaml"]);
}

#[tokio::test]
async fn a_host_that_is_down_is_transient_and_a_missing_base_is_not() {
    let host = Host::start().await;
    assert!(matches!(
        host.allowed_in(host.overlay("down.yaml"))
            .raise(&root("prod"))
            .await,
        Err(Error::Transient(_))
    ));
    refusal(
        host.allowed_in(host.overlay("acme/base//app?ref=v9"))
            .raise(&root("prod"))
            .await,
        Reason::RenderFailed,
    );
}

#[tokio::test]
async fn a_remote_base_cannot_read_the_checkout() {
    let host = Host::start().await;
    let repo = host
        .allowed_in(host.overlay("acme/base//app?ref=out"))
        .with("prod/api.yaml", DEPLOYMENT);
    refusal(repo.raise(&root("prod")).await, Reason::LeavesCheckout);
}

#[tokio::test]
async fn a_chart_is_pulled_at_the_deployed_version_and_cached() {
    let host = Host::start().await;
    for scheme in ["https", "oci"] {
        let (repo, cluster) = helm_release::delivered(&release(
            "chart: api\nversion: 1.x\nsourceRef: {kind: HelmRepository, name: charts}",
            "",
        ));
        let (mut repo, cache) = (host.allowed_in(repo), tempfile::tempdir().unwrap());
        repo.options.cache_dir = Some(cache.path().into());
        let mut cluster = cluster.beside(flux_source(
            "HelmRepository",
            &json!({"url": format!("{scheme}://{}/charts", host.address())}),
        ));
        assert!(
            refusal(repo.raise_in(&cluster).await, Reason::Diverged)
                .message
                .contains("200Mi")
        );

        cluster.edit("HelmRelease")["status"]["history"] = json!([{"chartVersion": "1.0.0"}]);
        let proof = repo.raise_in(&cluster).await.unwrap();
        assert_adds(&proof, "prod/release.yaml", "values: memoryLimits: 256Mi");
        host.take_requests();
        assert_eq!(repo.raise_in(&cluster).await.unwrap(), proof);
        assert_eq!(host.take_requests(), [""; 0]);
    }
}

#[tokio::test]
async fn a_chart_reference_to_an_oci_repository_is_followed() {
    let host = Host::start().await;
    let text = release("", "chartRef: {kind: OCIRepository, name: charts}")
        .replace("  chart:\n    spec:\n", "");
    let (repo, cluster) = helm_release::delivered(&text);
    let source = flux_source(
        "OCIRepository",
        &json!({"url": format!("oci://{}/charts/api", host.address()), "ref": {"tag": "1.0.0"}}),
    );
    assert_adds(
        &host
            .allowed_in(repo)
            .raise_in(&cluster.beside(source))
            .await
            .unwrap(),
        "prod/release.yaml",
        "values: memoryLimits: 256Mi",
    );
}

#[tokio::test]
async fn helm_charts_in_a_kustomization_are_pulled_for_it() {
    let host = Host::start().await;
    let charts = format!(
        "helmCharts:\n  - {{name: api, version: 1.0.0, repo: 'https://{}/charts', releaseName: api, valuesFile: values.yaml}}\n",
        host.address()
    );
    let repo = host.allowed_in(Repo::new(&[
        ("prod/kustomization.yaml", &charts),
        ("prod/values.yaml", "replicas: 3\n"),
    ]));
    assert_adds(
        &repo.raise(&root("prod")).await.unwrap(),
        "prod/values.yaml",
        "memoryLimits: 256Mi",
    );
}

#[tokio::test]
async fn a_multi_source_application_is_edited_in_the_repository_of_its_values() {
    let host = Host::start().await;
    let chart = format!(
        "{{repoURL: 'https://{}/charts', chart: api, targetRevision: 1.0.0, helm: {{valueFiles: [$values/envs/prod.yaml]}}}}",
        host.address()
    );
    let (repo, cluster) = argo::delivered(&format!(
        "sources:\n  - {chart}\n  - {{repoURL: '{URL}', ref: values}}"
    ));
    let delivery = trace(&cluster, cluster.target()).await.unwrap();
    assert_eq!(
        (
            delivery.origin.repository_url.as_str(),
            delivery.origin.branch
        ),
        (URL, None)
    );
    let repo = host
        .allowed_in(repo)
        .with("envs/prod.yaml", "memoryLimits: 128Mi\n");
    assert_adds(
        &repo.raise_in(&cluster).await.unwrap(),
        "envs/prod.yaml",
        "memoryLimits: 256Mi",
    );
}

#[tokio::test]
async fn an_application_of_a_remote_chart_is_edited_in_its_parents_repository() {
    let host = Host::start().await;
    let (repo, cluster) = argo::delivered(&format!(
        "source:\n  repoURL: {}/charts\n  chart: api\n  targetRevision: 1.0.0",
        host.address()
    ));
    assert_adds(
        &host.allowed_in(repo).raise_in(&cluster).await.unwrap(),
        "apps/api.yaml",
        "helm: valuesObject: memoryLimits: 256Mi",
    );
}
