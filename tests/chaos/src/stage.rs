//! A round's cluster, repository and settings, before anything has gone wrong.

use std::sync::Arc;

use anyhow::Result;
use serde_json::{Value, json};
use stanch_api::names::{API_VERSION, SYSTEM_NAMESPACE};
use stanch_e2e::{
    Setup, World,
    fixtures::{self, PRODUCTION, SHOP},
};
use stanch_sandbox::{
    git_host::{self, HostedRepository, Provider},
    model::ScriptedModel,
    tls,
};

use crate::{
    Story,
    injector::Injector,
    outside::{self, Chat},
    plan::Workload,
};

pub struct Stage {
    pub chat: Chat,
    _model: ScriptedModel,
    pub world: World,
}

impl Workload {
    pub fn path(&self) -> String {
        match self.story {
            Story::ForbiddenPath => fixtures::path_of(&format!("locked-{}", self.name)),
            _ => fixtures::path_of(&self.name),
        }
    }

    pub fn manifest(&self) -> String {
        let policy = match self.story {
            Story::AutoMerged => "unreviewed",
            Story::Uncovered => "none",
            _ => SHOP,
        };
        let labelled = format!("  labels: {{policy: {policy}}}\nspec:");
        fixtures::deployment(&self.name).replacen("spec:", &labelled, 1)
    }
}

fn object(kind: &str, name: &str, spec: &Value) -> Value {
    let metadata = json!({ "name": name, "namespace": SYSTEM_NAMESPACE });
    json!({ "apiVersion": API_VERSION, "kind": kind, "metadata": metadata, "spec": spec })
}

fn policy(name: &str, approval: &str) -> Value {
    let bounds = json!({ "min": "64Mi", "max": "2Gi" });
    let spec = json!({
        "targets": { "namespaces": [SHOP], "objectSelector": { "matchLabels": { "policy": name } } },
        "actions": [{ "type": "SetContainerMemoryLimit", "setContainerMemoryLimit": bounds }],
        "gitOps": { "repositoryRef": "gitops", "allowedPaths": [format!("{PRODUCTION}/app*.yaml")] },
        "approval": approval,
    });
    object("RemediationPolicy", name, &spec)
}

impl Stage {
    pub async fn build(injector: &Arc<Injector>) -> Result<Self> {
        let plan = &injector.plan;
        let files = plan.workloads.iter().map(|it| (it.path(), it.manifest()));
        let setup = Setup {
            files: files.collect(),
            ..Setup::default().unwatched()
        };
        let repository: Arc<dyn HostedRepository> =
            (git_host::create(Provider::GitHub, &setup.file_list()).await?).into();
        outside::gate_git_host(&repository, injector);
        let mut world = Box::pin(World::start_on(setup, repository)).await?;
        world.stop_stanch();

        let (chat, model) =
            tokio::try_join!(Chat::start(injector), outside::start_model(injector))?;
        let endpoint = json!({
            "provider": "OpenAI", "model": "scripted", "url": model.url, "caBundle": tls::ca_pem(),
            "timeout": "15s",
        });
        let secret = |key| json!({ "name": "stanch-notify", "key": key });
        let channel = json!({
            "type": "Webhook", "caBundle": tls::ca_pem(),
            "webhook": { "urlSecretRef": secret("url"), "signingSecretRef": secret("signing") },
        });
        // The clock runs far ahead of the stand-in for Flux, which must not expire a verification.
        // After a cooldown, a symptom that stands is rightly investigated, and proposed for, again.
        let investigation = json!({
            "llmEndpointRef": "model", "cooldown": "24h",
            "verification": { "stableFor": "1m", "timeout": "12h" },
        });
        let objects = [
            json!({
                "apiVersion": "v1", "kind": "Secret", "stringData": { "url": chat.server.url, "signing": "sandbox" },
                "metadata": { "name": "stanch-notify", "namespace": SYSTEM_NAMESPACE },
            }),
            policy(SHOP, "Required"),
            policy("unreviewed", "Optional"),
            object("LLMEndpoint", "model", &endpoint),
            object("NotificationChannel", "chat", &channel),
            object("InvestigationPolicy", "default", &investigation),
            object("SREWatch", "default", &json!({ "namespaces": [SHOP] })),
        ];
        let documents = objects.map(|object| object.to_string()).join("\n---\n");
        world.cluster.apply(&documents).await?;
        let slots = json!({ "maxConcurrentRemediations": plan.slots });
        world
            .configure("RemediationSettings", "default", slots)
            .await?;
        for workload in &plan.workloads {
            world.rolled_out(&workload.name).await?;
        }
        Ok(Self {
            chat,
            _model: model,
            world,
        })
    }
}
