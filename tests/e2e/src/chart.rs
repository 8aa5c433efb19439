//! The Helm chart's identities, under which every host runs Stanch.

use std::{
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError},
};

use anyhow::{Context as _, Result, ensure};
use k8s_openapi::api::authorization::v1::SubjectAccessReview;
use kube::{Api, api::PostParams, client::Body};
use serde_json::{Value, json};
use stanch_api::{Function, names::SYSTEM_NAMESPACE};
use stanch_runtime::Cluster;
use stanch_sandbox::{cluster::client_for, eventually, process, workspace};
use tokio::sync::OnceCell;

use crate::{World, template::Template};

pub fn path() -> PathBuf {
    workspace().join("infra/helm/stanch")
}

/// What `helm template` gives, without hooks.
pub async fn render(arguments: &[&str]) -> Result<Vec<Value>> {
    let mut helm = process::tool_command("helm")?;
    helm.args([
        "template",
        "stanch",
        "--no-hooks",
        "--namespace",
        SYSTEM_NAMESPACE,
    ]);
    helm.arg(path()).args(arguments);
    let objects: Vec<Value> = serde_saphyr::from_multiple(&process::run(helm).await?)?;
    Ok(objects.into_iter().filter(Value::is_object).collect())
}

#[derive(Clone, Copy)]
pub enum Mode {
    Embedded,
    Lambda,
}

impl Mode {
    /// The chart's objects. For Lambda, it is configured by the stack's own output.
    async fn objects(self) -> Result<&'static [Value]> {
        static RENDERED: [OnceCell<Vec<Value>>; 2] = [const { OnceCell::const_new() }; 2];
        let rendered = RENDERED[self as usize].get_or_try_init(async || {
            let values = workspace().join("tests/e2e/fixtures/values.yaml");
            let values = format!("--values={}", values.display());
            let of_stack = match self {
                Self::Embedded => String::new(),
                Self::Lambda => Template::read()?.helm_arguments(),
            };
            let arguments: Vec<_> = of_stack.split_whitespace().chain([&*values]).collect();
            render(&arguments).await
        });
        Ok(rendered.await?)
    }

    /// The Deployment's pod.
    pub(crate) async fn pod(self) -> Result<&'static Value> {
        let mut objects = self.objects().await?.iter();
        let deployment = objects.find(|object| object["kind"] == "Deployment");
        Ok(&deployment.context("the chart has no Deployment")?["spec"]["template"]["spec"])
    }

    /// Installs the chart's RBAC and admission policies, and gives the pod's kubeconfig.
    pub async fn install_access(self, sandbox: &stanch_sandbox::Cluster) -> Result<PathBuf> {
        let is_access = |object: &&Value| {
            let group = object["apiVersion"].as_str().unwrap_or_default();
            group.ends_with(".k8s.io/v1") || object["kind"] == "ServiceAccount"
        };
        let objects = self.objects().await?.iter().filter(is_access);
        let documents: Vec<_> = objects.map(Value::to_string).collect();
        sandbox.apply(&documents.join("\n---\n")).await?;
        let account = self.pod().await?["serviceAccountName"].as_str();
        let account = account.context("the pod has no ServiceAccount")?;
        // The API server learns of each kind in order, and these are granted by the last of theirs.
        let user = format!("system:serviceaccount:{SYSTEM_NAMESPACE}:{account}");
        let requests =
            json!({ "verb": "list", "group": "stanch.dev", "resource": "remediationrequests" });
        let (user, webhook) = match self {
            Self::Embedded => (&*user, ""),
            Self::Lambda => ("webhook", "stanch:webhook"),
        };
        wait_until_allowed(sandbox, user, webhook, requests).await?;
        wait_until_allowed(sandbox, user, webhook, secret("stanch-webhook")).await?;
        sandbox
            .service_account_kubeconfig(SYSTEM_NAMESPACE, account)
            .await
    }
}

/// The attributes of reading one of Stanch's Secrets.
pub fn secret(name: &str) -> Value {
    json!({ "verb": "get", "resource": "secrets", "namespace": SYSTEM_NAMESPACE, "name": name })
}

pub async fn is_allowed(
    sandbox: &stanch_sandbox::Cluster,
    user: &str,
    group: &str,
    attributes: Value,
) -> Result<bool> {
    let spec = json!({ "user": user, "groups": [group], "resourceAttributes": attributes });
    let review: SubjectAccessReview = serde_json::from_value(json!({ "spec": spec }))?;
    let reviews = Api::all(sandbox.client());
    let status = reviews
        .create(&PostParams::default(), &review)
        .await?
        .status;
    Ok(status.is_some_and(|status| status.allowed))
}

async fn wait_until_allowed(
    sandbox: &stanch_sandbox::Cluster,
    user: &str,
    group: &str,
    attributes: Value,
) -> Result<()> {
    eventually("the roles are in force", || async {
        ensure!(
            is_allowed(sandbox, user, group, attributes.clone()).await?,
            "{user} may not {attributes}"
        );
        Ok(())
    })
    .await
}

impl World {
    /// Lets one function read one more Secret, as a name in the chart's `secrets` would.
    pub async fn grant_secret(&self, function: Function, name: &str) -> Result<()> {
        let (role, group) = (
            format!("{function}-reads-{name}"),
            format!("stanch:{function}"),
        );
        let manifests = format!(
            "
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{name: {role}, namespace: {SYSTEM_NAMESPACE}}}
rules: [{{apiGroups: [''], resources: [secrets], resourceNames: [{name}], verbs: [get]}}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{name: {role}, namespace: {SYSTEM_NAMESPACE}}}
roleRef: {{kind: Role, name: {role}}}
subjects: [{{kind: Group, name: '{group}'}}, {{kind: ServiceAccount, name: stanch}}]
"
        );
        self.cluster.apply(&manifests).await?;
        wait_until_allowed(&self.cluster, function.name(), &group, secret(name)).await
    }
}

/// What the API server has forbidden Stanch. Functions go on without much that they cannot read, so
/// dropping this fails the test unless they have been taken.
#[derive(Default)]
pub struct Denials(Arc<Mutex<Vec<String>>>);

impl Denials {
    pub fn take(&self) -> Vec<String> {
        std::mem::take(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// A client whose denials are recorded here.
    pub(crate) async fn client(&self, kubeconfig: &Path, server: &str) -> Result<Cluster> {
        let (client, denials) = (client_for(kubeconfig).await?, Arc::clone(&self.0));
        let service = tower::service_fn(move |request| {
            let (client, denials) = (client.clone(), Arc::clone(&denials));
            async move {
                let response = client.send(request).await?;
                if response.status() != 403 {
                    return Ok::<_, kube::Error>(response);
                }
                let (head, body) = response.into_parts();
                let body = body.collect_bytes().await?;
                let why = String::from_utf8_lossy(&body).into_owned();
                if !why.contains("being terminated") {
                    denials
                        .lock()
                        .unwrap_or_else(PoisonError::into_inner)
                        .push(why);
                }
                Ok(http::Response::from_parts(head, Body::from(body)))
            }
        });
        Ok(Cluster::with_client(
            kube::Client::new(service, "default"),
            server,
        ))
    }
}

impl Drop for Denials {
    fn drop(&mut self) {
        let mut denials = self.take();
        denials.dedup();
        assert!(
            denials.is_empty() || std::thread::panicking(),
            "the chart's roles or admission policies forbade this:\n{}",
            denials.concat()
        );
    }
}
