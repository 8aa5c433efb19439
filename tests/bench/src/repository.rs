//! Generated GitOps repositories.

use std::{fmt::Write, ops::Range};

use anyhow::Result;
use stanch_e2e::fixtures::{self, SHOP};
use stanch_sandbox::scratch;
use tempfile::TempDir;

use crate::fleet::objects::workload_name;

/// Paths and contents.
pub type Files = Vec<(String, String)>;

const KUSTOMIZATION: &str = "apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\n";

fn service(name: &str) -> String {
    format!(
        "apiVersion: v1
kind: Service
metadata:
  name: {name}
spec:
  selector: {{app: {name}}}
  ports: [{{name: http, port: 80, targetPort: 8080}}]
"
    )
}

fn sizing(name: &str) -> String {
    format!(
        "apiVersion: apps/v1
kind: Deployment
metadata:
  name: {name}
spec:
  template:
    spec:
      containers:
        - name: app
          resources:
            limits:
              memory: 256Mi # measured under load
"
    )
}

/// `FOLDER/{base,production,staging}`. Production patches each limit, and staging has the base's.
pub fn overlays(folder: &str, workloads: Range<usize>) -> Files {
    let (mut files, mut resources, mut patches) = (Files::new(), String::new(), String::new());
    for name in workloads.map(workload_name) {
        let deployment = fixtures::deployment(&name)
            .replace("256Mi", "128Mi")
            .replace(&format!("  namespace: {SHOP}\n"), "");
        let manifests = format!("{deployment}---\n{}", service(&name));
        files.push((format!("{folder}/base/{name}.yaml"), manifests));
        files.push((format!("{folder}/production/{name}.yaml"), sizing(&name)));
        _ = writeln!(resources, "  - {name}.yaml");
        _ = writeln!(patches, "  - path: {name}.yaml");
    }
    let overlay = |namespace| format!("namespace: {namespace}\nresources:\n  - ../base\n");
    let layers = [
        ("base", format!("resources:\n{resources}")),
        (
            "production",
            format!("{}patches:\n{patches}", overlay(SHOP)),
        ),
        ("staging", overlay("staging")),
    ];
    files.extend(layers.map(|(layer, text)| {
        let path = format!("{folder}/{layer}/kustomization.yaml");
        (path, format!("{KUSTOMIZATION}{text}"))
    }));
    files
}

/// A chart with a Deployment for each key of `services`. `FOLDER/production.yaml` sets their
/// limits, and `FOLDER/staging.yaml` leaves them to the chart's defaults.
pub fn chart(folder: &str, workloads: Range<usize>) -> Files {
    let values = |limit: &str| {
        let service =
            |name| format!("  {name}:\n    resources:\n      limits:\n        memory: {limit}\n");
        let services: String = workloads.clone().map(workload_name).map(service).collect();
        format!("services:\n{services}")
    };
    let name = "{{ $name }}";
    let deployment = fixtures::deployment("NAME");
    let (head, _) = deployment.split_once("resources:").unwrap_or_default();
    let template = format!(
        "{{{{- range $name, $service := .Values.services }}}}\n---\n{head}resources: {{{{- toYaml $service.resources | nindent 12 }}}}\n---\n{}{{{{- end }}}}\n",
        service("NAME")
    );
    [
        (
            "chart/Chart.yaml",
            "apiVersion: v2\nname: services\nversion: 1.0.0\n".to_owned(),
        ),
        ("chart/values.yaml", values("128Mi")),
        (
            "chart/templates/services.yaml",
            template.replace("NAME", name),
        ),
        ("production.yaml", values("256Mi")),
        ("staging.yaml", "environment: staging\n".to_owned()),
    ]
    .map(|(path, text)| (format!("{folder}/{path}"), text))
    .into()
}

/// A folder of [`overlays`] for each workload, and the Flux objects that deliver both: seven files each.
pub fn monorepo(workloads: Range<usize>) -> Files {
    let source = fixtures::git_repository("https://git.example.com/platform/gitops");
    let mut files = vec![("clusters/source.yaml".to_owned(), source)];
    for index in workloads {
        let name = workload_name(index);
        files.extend(overlays(&format!("services/{name}"), index..index + 1));
        files.extend(["production", "staging"].map(|layer| {
            let root = format!("services/{name}/{layer}");
            let delivery = fixtures::kustomization(&format!("{name}-{layer}"), &root);
            (format!("clusters/{layer}/{name}.yaml"), delivery)
        }));
    }
    files
}

pub fn write(files: &Files) -> Result<TempDir> {
    let checkout = scratch::dir("repository")?;
    for (path, text) in files {
        let path = checkout.path().join(path);
        path.parent().map(std::fs::create_dir_all).transpose()?;
        std::fs::write(path, text)?;
    }
    Ok(checkout)
}
