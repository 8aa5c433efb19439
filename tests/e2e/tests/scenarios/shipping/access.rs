//! What the chart's identities cannot do.

use anyhow::{Result, ensure};
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::{
    Api,
    api::{DeleteParams, Patch, PatchParams, PostParams},
};
use serde_json::{Value, json};
use stanch_api::names::SYSTEM_NAMESPACE;
use stanch_e2e::{
    World,
    chart::{self, Mode},
    fixtures::SHOP,
};
use stanch_sandbox::{cluster::client_for, eventually};

const FUNCTIONS: [&str; 9] = [
    "detect",
    "triage",
    "investigate",
    "policy",
    "pull-request",
    "verify",
    "notify",
    "config",
    "webhook",
];

fn strings(list: &Value) -> Vec<&str> {
    list.as_array()
        .into_iter()
        .flatten()
        .filter_map(Value::as_str)
        .collect()
}

#[tokio::test]
async fn a_role_writes_only_stanch_s_own_kinds_events_and_config_maps() -> Result<()> {
    let objects = chart::render(&[]).await?;
    let rules = objects
        .iter()
        .filter_map(|role| role["rules"].as_array())
        .flatten();
    let rules: Vec<_> = rules
        .filter(|rule| rule["apiGroups"] != json!(["stanch.dev"]))
        .collect();
    assert!(!rules.is_empty());
    for rule in rules {
        let (verbs, resources) = (strings(&rule["verbs"]), strings(&rule["resources"]));
        let only_reads = verbs
            .iter()
            .all(|verb| ["get", "list", "watch"].contains(verb));
        assert!(
            only_reads
                || resources == ["configmaps"]
                || (resources == ["events"] && verbs == ["create"]),
            "{rule}"
        );
        // Some subresources, such as pods/exec and nodes/proxy, act on a mere `get`.
        assert!(
            resources
                .iter()
                .all(|name| *name == "pods/log" || !name.contains(['/', '*'])),
            "{rule}"
        );
        if resources.contains(&"secrets") {
            assert!(
                verbs == ["get"] && !strings(&rule["resourceNames"]).is_empty(),
                "{rule}"
            );
        }
    }
    Ok(())
}

#[tokio::test]
async fn no_identity_can_change_a_workload_or_its_configuration_or_read_another_s_secret()
-> Result<()> {
    let world = World::empty().await?;
    let sandbox = &world.cluster;
    sandbox
        .apply(&stanch_e2e::fixtures::deployment("checkout"))
        .await?;
    let map = |name: &str, owners: Value| -> Result<ConfigMap> {
        let metadata = json!({ "name": name, "namespace": SHOP, "ownerReferences": owners });
        Ok(serde_json::from_value(json!({ "metadata": metadata }))?)
    };
    let owners = json!([{ "apiVersion": "stanch.dev/v1alpha1", "kind": "Incident", "name": "x", "uid": "x" }]);
    world.api.create(&map("app-trace", Value::Null)?).await?;
    let secrets = [
        "stanch-git",
        "stanch-model",
        "stanch-notify",
        "stanch-webhook",
        "unrelated",
    ];
    for name in secrets {
        let secret = json!({ "metadata": { "name": name, "namespace": SYSTEM_NAMESPACE } });
        world
            .api
            .create(&serde_json::from_value::<Secret>(secret)?)
            .await?;
    }
    let mut identities = vec![("forwarder", Mode::Lambda.install_access(sandbox).await?)];
    for function in FUNCTIONS {
        let group = format!("stanch:{function}");
        identities.push((
            function,
            sandbox.user_kubeconfig(function, Some(&group)).await?,
        ));
    }
    let is_forbidden = |error: Option<kube::Error>| matches!(error, Some(kube::Error::Api(status)) if status.code == 403);
    let dry_run = PatchParams::default().dry_run();
    let claim = Patch::Merge(json!({ "metadata": { "ownerReferences": owners } }));

    for name in identities.iter().map(|(name, _)| *name).chain(["embedded"]) {
        let kubeconfig = match identities.iter().find(|(known, _)| *known == name) {
            Some((_, kubeconfig)) => kubeconfig.clone(),
            None => Mode::Embedded.install_access(sandbox).await?,
        };
        let client = client_for(&kubeconfig).await?;
        let maps = Api::<ConfigMap>::namespaced(client.clone(), SHOP);
        eventually("the admission policy is in force", || async {
            ensure!(
                is_forbidden(maps.patch("app-trace", &dry_run, &claim).await.err()),
                "{name} may adopt a ConfigMap"
            );
            Ok(())
        })
        .await?;
        assert!(
            is_forbidden(
                maps.delete("app-trace", &DeleteParams::default())
                    .await
                    .err()
            ),
            "{name}"
        );
        let planted = map("cluster-settings", owners.clone())?;
        assert!(
            is_forbidden(maps.create(&PostParams::default(), &planted).await.err()),
            "{name}"
        );
        let deployments =
            Api::<k8s_openapi::api::apps::v1::Deployment>::namespaced(client.clone(), SHOP);
        assert!(
            is_forbidden(deployments.patch("checkout", &dry_run, &claim).await.err()),
            "{name}"
        );

        let mut readable = Vec::new();
        for secret in secrets {
            let read = Api::<Secret>::namespaced(client.clone(), SYSTEM_NAMESPACE)
                .get(secret)
                .await;
            readable.extend(read.is_ok().then_some(secret));
        }
        let expected: &[&str] = match name {
            "embedded" => &secrets[..4],
            "policy" => &["stanch-git", "stanch-webhook"],
            "pull-request" | "verify" => &["stanch-git"],
            "investigate" => &["stanch-model"],
            "notify" => &["stanch-notify"],
            "webhook" => &["stanch-webhook"],
            _ => &[],
        };
        assert_eq!(readable, expected, "{name}");
    }
    Ok(())
}
