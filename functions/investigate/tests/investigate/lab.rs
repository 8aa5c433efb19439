//! A cluster with a node, and the steps that the other functions would take.

use std::sync::Arc;

use anyhow::{Context as _, Result, ensure};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use serde_json::{Value, json};
use stanch_api::{
    AnalysisRecord, Function, Incident, IncidentPhase, LLMEndpoint, Look, Managed, Message,
    RemediationRequest, names::SYSTEM_NAMESPACE,
};
use stanch_runtime::{Clock, Cluster, Context};
use stanch_sandbox::{
    Node, eventually,
    model::{Call, Reply, ScriptedModel},
    node::ANNOTATION,
    tls,
};

/// A log line that no rule understands, so that the model is asked.
pub const RIDDLE: &str = "the licence lapsed in March";

pub struct Lab {
    pub context: Context,
    _node: Node,
    pub sandbox: stanch_sandbox::Cluster,
}

pub fn answer(quote: &str, action: &str, value: &str) -> Reply {
    let answer = json!({
        "cause": "Its licence has lapsed.", "evidence": [quote], "nextStep": "Renew it.",
        "proposedAction": action, "proposedValue": value,
    });
    Reply::saying(&answer.to_string())
}

pub fn prompt(call: &Call) -> &str {
    let prompt = call.body["messages"][1]["content"].as_str();
    prompt.unwrap_or_default()
}

/// The calls that investigations made, without the health checks.
pub fn questions(model: &ScriptedModel) -> Vec<Call> {
    let mut calls = model.calls();
    calls.retain(is_question);
    calls
}

fn is_question(call: &Call) -> bool {
    prompt(call).starts_with("# Incident")
}

impl Lab {
    pub async fn start() -> Result<Self> {
        let crds = stanch_api::crds::all();
        let crds: Vec<_> = crds.iter().map(Value::to_string).collect();
        let sandbox = stanch_sandbox::Cluster::lease(&crds.join("\n---\n")).await?;
        sandbox.create_namespace(SYSTEM_NAMESPACE).await?;
        sandbox.create_namespace("shop").await?;
        let kubeconfig = kube::config::Kubeconfig::read_from(sandbox.kubeconfig())?;
        let lab = Self {
            context: Context {
                function: Function::Investigate,
                cluster: Cluster::new(kube::Config::try_from(kubeconfig)?)?,
                clock: Clock::default(),
            },
            _node: Node::start(&sandbox, Arc::new(jiff::Timestamp::now)).await?,
            sandbox,
        };
        let policy = json!({
            "requestNamespaces": [SYSTEM_NAMESPACE],
            "targets": { "namespaces": ["shop"] },
            "actions": [{ "type": "SetContainerMemoryLimit", "setContainerMemoryLimit": { "min": "16Mi", "max": "1Gi" } }],
            "gitOps": { "repositoryRef": "gitops", "allowedPaths": ["apps/**"] },
            "approval": "Optional",
        });
        lab.set("RemediationPolicy", "shop", &policy).await?;
        Ok(lab)
    }

    pub async fn set(&self, kind: &str, name: &str, spec: &Value) -> Result<()> {
        let object = json!({ "apiVersion": "stanch.dev/v1alpha1", "kind": kind, "metadata": { "name": name }, "spec": spec });
        self.sandbox.apply(&object.to_string()).await
    }

    /// Deploys `shop/NAME`, and waits until it has failed twice and backs off for good.
    pub async fn failing(&self, name: &str, mut behaviour: Value) -> Result<()> {
        behaviour["backOff"] = "24h".into();
        let deployment = json!({
            "apiVersion": "apps/v1", "kind": "Deployment",
            "metadata": { "namespace": "shop", "name": name },
            "spec": {
                "selector": { "matchLabels": { "app": name } },
                "template": {
                    "metadata": { "labels": { "app": name }, "annotations": { ANNOTATION: behaviour.to_string() } },
                    "spec": { "containers": [{
                        "name": "app", "image": "registry.example.com/app:1",
                        "env": [{ "name": "PHRASE", "value": "plain words that open a door" }],
                        "resources": { "requests": { "memory": "64Mi" }, "limits": { "memory": "256Mi" } },
                    }] },
                },
            },
        });
        self.sandbox.apply(&deployment.to_string()).await?;
        eventually("it backs off", || async {
            let pod = self.pod(name).await?;
            let reason = pod.pointer("/status/containerStatuses/0/state/waiting/reason");
            ensure!(
                reason.is_some_and(|r| r == "CrashLoopBackOff"),
                "{reason:?}"
            );
            Ok(())
        })
        .await
    }

    pub async fn crashing(&self, name: &str, logs: &[&str]) -> Result<()> {
        (self.failing(name, json!({ "exitCode": 3, "logs": logs }))).await
    }

    pub async fn pod(&self, app: &str) -> Result<Value> {
        let mut pods = self.sandbox.list("v1", "Pod", "shop").await?.into_iter();
        let pod = pods.find(|pod| pod["metadata"]["labels"]["app"] == app);
        pod.context("there is no pod")
    }

    /// Serves `script` to investigations as the Ready endpoint of the default policy.
    pub async fn model<F>(
        &self,
        script: impl Fn(Call) -> F + Send + Sync + 'static,
    ) -> Result<ScriptedModel>
    where
        F: Future<Output = Reply> + Send + 'static,
    {
        let model = ScriptedModel::start(move |call| {
            let scripted = is_question(&call).then(|| script(call));
            async move {
                match scripted {
                    Some(reply) => reply.await,
                    None => Reply::saying("{}"),
                }
            }
        })
        .await?;
        let endpoint = self.endpoint(&model, json!({})).await?;
        ensure!(endpoint.is_ready(), "{:?}", endpoint.status);
        self.policy(json!({})).await?;
        Ok(model)
    }

    pub async fn endpoint(&self, model: &ScriptedModel, mut spec: Value) -> Result<LLMEndpoint> {
        (spec["provider"], spec["model"]) = ("OpenAI".into(), "scripted".into());
        (spec["url"], spec["caBundle"]) = (model.url.clone().into(), tls::ca_pem().into());
        self.set("LLMEndpoint", "model", &spec).await?;
        let endpoint = self.context.cluster.get(None, "model").await?;
        self.look(&endpoint.context("no endpoint")?).await
    }

    pub async fn policy(&self, mut spec: Value) -> Result<()> {
        spec["llmEndpointRef"] = "model".into();
        self.set("InvestigationPolicy", "default", &spec).await
    }

    pub async fn dispatch(&self, workload: &str, class: &str) -> Result<Incident> {
        self.dispatch_in(SYSTEM_NAMESPACE, workload, class).await
    }

    pub async fn dispatch_in(&self, home: &str, workload: &str, class: &str) -> Result<Incident> {
        let subject = self.sandbox.get("apps/v1", "Deployment", "shop", workload);
        let incident: Incident = serde_json::from_value(json!({
            "metadata": { "namespace": home, "generateName": format!("{workload}-") },
            "spec": {
                "fingerprint": format!("sha256:{}", "0".repeat(64)),
                "subject": stanch_decide::workload::reference_to(&subject.await?),
                "reason": "Failing", "signalClass": class, "container": "app",
            },
        }))?;
        let incident = self.context.cluster.create(&incident).await?;
        self.dispatch_again(&incident).await
    }

    pub async fn dispatch_again(&self, incident: &Incident) -> Result<Incident> {
        let now = self.context.now();
        let status = json!({ "phase": "Investigating", "dispatchedAt": format!("{now:.0}"), "wakeAt": { "investigate": now } });
        self.sandbox.patch_status(&json!(incident), &status).await?;
        self.current(incident).await
    }

    pub async fn current<K: Managed>(&self, object: &K) -> Result<K> {
        let current = self.context.cluster.look(&Look::at(object)).await?;
        current.context("it is gone")
    }

    /// Delivers one message, and gives the object as it then stands.
    pub async fn look<K: Managed>(&self, object: &K) -> Result<K> {
        let message = Message::Look(Look::at(object));
        stanch_investigate::handle(self.context.clone(), message).await?;
        self.current(object).await
    }

    pub async fn investigate(&self, workload: &str, class: &str) -> Result<Finding> {
        let incident = self.look(&self.dispatch(workload, class).await?).await?;
        self.finding(incident).await
    }

    pub async fn finding(&self, incident: Incident) -> Result<Finding> {
        let status = incident.state();
        ensure!(status.phase == IncidentPhase::Hypothesized, "{status:?}");
        let name = status.analysis_records.last().context("no record")?;
        let namespace = incident.namespace();
        let stored = self.context.cluster.get(namespace.as_deref(), name).await?;
        let stored: ConfigMap = stored.context("the record is not stored")?;
        let evidence = stored.data.iter().flatten();
        Ok(Finding {
            evidence: evidence
                .filter(|(key, _)| *key == AnalysisRecord::EVIDENCE_KEY)
                .map(|(_, text)| text.as_str())
                .collect(),
            record: AnalysisRecord::from_config_map(&stored).context("it cannot be read")?,
            incident,
            stored,
        })
    }

    pub async fn requests(&self) -> Result<Vec<RemediationRequest>> {
        Ok(self.context.cluster.list(None, "").await?)
    }
}

/// How an investigation ended.
#[derive(Debug)]
pub struct Finding {
    pub incident: Incident,
    pub stored: ConfigMap,
    pub record: AnalysisRecord,
    pub evidence: String,
}

impl Finding {
    pub fn by(&self) -> &str {
        &self.record.hypothesis.by
    }

    pub fn next_step(&self) -> &str {
        &self.record.hypothesis.next_step
    }

    /// The reason of a condition that is true.
    pub fn condition(&self, r#type: &str) -> Option<&str> {
        let conditions = &self.incident.state().conditions;
        conditions
            .reason(r#type)
            .filter(|_| conditions.is_true(r#type))
    }
}
