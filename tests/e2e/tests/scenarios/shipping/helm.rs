//! The chart under the real Helm. No container runs here, so the test runs the hook's command.

use std::path::Path;

use anyhow::{Context as _, Result, ensure};
use serde_json::{Value, json};
use stanch_api::names::{API_VERSION, CLOSE_FINALIZER, SYSTEM_NAMESPACE};
use stanch_e2e::chart;
use stanch_sandbox::{Cluster, Node, eventually, process, system_clock, workspace};

const NAMESPACE: &str = "--namespace=stanch-system";
const PULL_REQUEST: &str = "https://git.example.com/acme/fleet/pulls/7";

async fn helm(cluster: &Cluster, arguments: &[&str]) -> Result<String> {
    let mut helm = process::tool_command("helm")?;
    helm.args(arguments)
        .arg(NAMESPACE)
        .env("KUBECONFIG", cluster.kubeconfig());
    process::run(helm).await
}

async fn stanch(kubeconfig: &Path, arguments: &[&str]) -> Result<String> {
    let mut stanch = process::product_command("stanch")?;
    stanch.args(arguments).env("KUBECONFIG", kubeconfig);
    process::run(stanch).await
}

async fn settings(cluster: &Cluster) -> Result<Value> {
    let settings = cluster.get(API_VERSION, "RemediationSettings", "", "default");
    Ok(settings.await?["spec"].take())
}

async fn add_request_with_pull_request(cluster: &Cluster) -> Result<()> {
    let example = workspace().join("crds/examples/remediationrequest.yaml");
    cluster.apply(&std::fs::read_to_string(example)?).await?;
    let request = &cluster.list(API_VERSION, "RemediationRequest", "").await?[0];
    let pull = json!({ "number": 7, "url": PULL_REQUEST, "headSHA": "a".repeat(40) });
    cluster
        .patch_status(request, &json!({ "pullRequest": pull }))
        .await?;
    cluster
        .patch(
            request,
            &json!({ "metadata": { "finalizers": [CLOSE_FINALIZER] } }),
        )
        .await
}

/// Does what the Job's container would, as its ServiceAccount. Then a node lets the Job complete.
async fn run_uninstall_hook(cluster: &Cluster) -> Result<(String, Node)> {
    let job = eventually("Helm has made the Job", || {
        cluster.get("batch/v1", "Job", SYSTEM_NAMESPACE, "stanch-uninstall")
    })
    .await?;
    let pod = &job["spec"]["template"]["spec"];
    let account = pod["serviceAccountName"].as_str().context("no account")?;
    let kubeconfig = cluster
        .service_account_kubeconfig(SYSTEM_NAMESPACE, account)
        .await?;
    let arguments = pod["containers"][0]["args"].as_array().context("no args")?;
    let arguments: Vec<_> = arguments.iter().filter_map(Value::as_str).collect();
    let printed = eventually("the hook succeeds", || stanch(&kubeconfig, &arguments)).await?;
    Ok((printed, Node::start(cluster, system_clock()).await?))
}

/// A copy of the chart in which a CRD lacks a field.
async fn older_chart(folder: &Path) -> Result<String> {
    let mut copy = process::command("cp")?;
    copy.args(["-R", "--"])
        .arg(chart::path().join("."))
        .arg(folder);
    process::run(copy).await?;
    let old_crd = folder.join("crds/srewatches.yaml");
    std::fs::write(
        &old_crd,
        std::fs::read_to_string(&old_crd)?.replace("excludeNamespaces:", "except:"),
    )?;
    Ok(folder.display().to_string())
}

#[tokio::test]
async fn an_upgrade_renews_the_crds_and_keeps_a_pause_and_an_uninstall_leaves_no_trap() -> Result<()>
{
    let cluster = Cluster::start("").await?;
    let (admin, scratch) = (cluster.kubeconfig(), stanch_sandbox::scratch::dir("chart")?);
    let chart = chart::path().display().to_string();
    let old_chart = older_chart(scratch.path()).await?;
    cluster.create_namespace(SYSTEM_NAMESPACE).await?;
    cluster
        .kubectl(&[
            "label",
            "namespace",
            SYSTEM_NAMESPACE,
            "pod-security.kubernetes.io/enforce=restricted",
        ])
        .await?;

    helm(&cluster, &["install", "stanch", &old_chart]).await?;
    assert_eq!(settings(&cluster).await?["maxConcurrentRemediations"], 5);
    assert_eq!(cluster.list(API_VERSION, "SREWatch", "").await?.len(), 1);
    assert!(
        cluster
            .list(API_VERSION, "RemediationPolicy", "")
            .await?
            .is_empty()
    );
    eventually("the restricted profile admits the pod", || async {
        ensure!(cluster.list("v1", "Pod", SYSTEM_NAMESPACE).await?.len() == 1);
        Ok(())
    })
    .await?;
    for command in ["install", "uninstall"] {
        let refusal = stanch(admin, &[command]).await.unwrap_err().to_string();
        assert!(refusal.contains("refused: Helm installed"), "{refusal}");
    }

    stanch(admin, &["pause"]).await?;
    let values = format!(
        "--values={}",
        workspace().join("infra/helm/example-values.yaml").display()
    );
    let of_stack = stanch_e2e::template::Template::read()?.helm_arguments();
    let upgrade = [
        "upgrade",
        "stanch",
        &chart,
        &values,
        "--set=dashboard.enabled=true",
    ];
    helm(
        &cluster,
        &upgrade
            .into_iter()
            .chain(of_stack.split(' '))
            .collect::<Vec<_>>(),
    )
    .await?;
    let spec = settings(&cluster).await?;
    assert_eq!(
        (&spec["paused"], &spec["repositories"][0]["name"]),
        (&json!(true), &json!("fleet"))
    );
    let crd = ["get", "crd", "srewatches.stanch.dev", "--output=json"];
    assert!(cluster.kubectl(&crd).await?.contains("excludeNamespaces"));
    cluster
        .get(
            "apps/v1",
            "Deployment",
            SYSTEM_NAMESPACE,
            "stanch-forwarder",
        )
        .await?;
    helm(&cluster, &["rollback", "stanch", "1"]).await?;
    assert_eq!(settings(&cluster).await?["paused"], true);

    add_request_with_pull_request(&cluster).await?;
    cluster
        .kubectl(&["create", "configmap", "stanch-watches", NAMESPACE])
        .await?;
    let (_, (printed, _node)) = tokio::try_join!(
        helm(&cluster, &["uninstall", "stanch"]),
        run_uninstall_hook(&cluster)
    )?;
    assert!(printed.contains(PULL_REQUEST), "{printed}");
    let requests = cluster.list(API_VERSION, "RemediationRequest", "").await?;
    assert_eq!(requests[0]["metadata"]["finalizers"], Value::Null);
    let kinds = "clusterroles,clusterrolebindings,roles,rolebindings,serviceaccounts,configmaps,secrets,\
        services,deployments,jobs,validatingadmissionpolicies,validatingadmissionpolicybindings";
    let left = cluster
        .kubectl(&["get", kinds, "--all-namespaces", "--output=name"])
        .await?;
    assert!(!left.contains("stanch"), "{left}");

    a_trial_becomes_a_release(&cluster, &chart, &values).await
}

async fn a_trial_becomes_a_release(cluster: &Cluster, chart: &str, values: &str) -> Result<()> {
    let admin = cluster.kubeconfig();
    stanch(admin, &["uninstall", "--purge"]).await?;
    stanch(admin, &["install"]).await?;
    stanch(admin, &["pause"]).await?;
    helm(
        cluster,
        &["install", "stanch", chart, "--take-ownership", values],
    )
    .await?;
    helm(
        cluster,
        &[
            "upgrade",
            "stanch",
            chart,
            "--set=settings.spec.maxConcurrentRemediations=9",
        ],
    )
    .await?;
    assert_eq!(settings(cluster).await?["paused"], true);
    Ok(())
}

#[tokio::test]
async fn values_that_would_do_harm_or_nothing_are_refused() -> Result<()> {
    for (set, cause) in [
        ("settings.spec.paused=false", "stanch pause"),
        (
            "secrets.model={stanch-git}",
            "both a repository and a model",
        ),
        ("mode=lambda", "aws.queueUrlPrefix"),
        (
            "aws.queueUrlPrefix=https://sqs.invalid/",
            "set mode to lambda",
        ),
        ("polices.shop.approval=Required", "polices"),
    ] {
        let error = chart::render(&["--set", set])
            .await
            .unwrap_err()
            .to_string();
        assert!(error.contains(cause), "{error}");
    }
    Ok(())
}

#[tokio::test]
async fn a_secret_that_the_settings_name_is_granted_and_the_chart_has_this_version() -> Result<()> {
    let set = "settings.spec.repositories[0].tokenSecretRef.name=fleet,serviceMonitor.enabled=true";
    let objects = chart::render(&["--set", set]).await?;
    let find = |kind: &str, name: &str| {
        let is_it = |object: &&Value| object["kind"] == kind && object["metadata"]["name"] == name;
        objects.iter().find(is_it).context("it is not rendered")
    };
    assert_eq!(
        find("Role", "stanch-git-secrets")?["rules"][0]["resourceNames"],
        json!(["stanch-git", "fleet"])
    );
    let labels = &find("ServiceMonitor", "stanch")?["metadata"]["labels"];
    assert_eq!(
        labels["app.kubernetes.io/version"],
        env!("CARGO_PKG_VERSION")
    );
    Ok(())
}
