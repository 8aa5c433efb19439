//! The `stanch-forwarder` binary, against a real API server and emulated SQS.

use std::{path::Path, process::Command};

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use stanch_api::{
    Function,
    names::{API_VERSION, FIRST_DETECTOR_ANNOTATION},
};
use stanch_sandbox::{
    Cluster, Process, Proxy, eventually,
    lambda::{Queues, Sqs},
    process::{output, restricted_command},
    proxy::Fault,
};

fn forwarder(kubeconfig: &Path, endpoint: &str) -> Result<Command> {
    let mut command = restricted_command(env!("CARGO_BIN_EXE_stanch-forwarder"))?;
    command
        .env("SSL_CERT_FILE", stanch_sandbox::tls::ca_path())
        .env("KUBECONFIG", kubeconfig)
        .env("AWS_ENDPOINT_URL_SQS", endpoint);
    command.env(
        "STANCH_QUEUE_URL_PREFIX",
        format!("{endpoint}/000000000000/"),
    );
    Ok(command)
}

async fn gives_up(command: Command, cause: &str, cure: &str) -> Result<()> {
    let output = output(command).await?;
    let said = String::from_utf8(output.stderr)?;
    let is_clear = said.lines().count() == 1 && said.contains(cause) && said.contains(cure);
    ensure!(output.status.code() == Some(1) && is_clear, "{said}");
    Ok(())
}

fn crds() -> String {
    let crds: Vec<_> = stanch_api::crds::all()
        .iter()
        .map(Value::to_string)
        .collect();
    crds.join("\n---\n")
}

#[tokio::test]
async fn bad_configuration_is_one_clear_line_and_a_batch_that_fails_in_part_is_completed()
-> Result<()> {
    let (cluster, queues) = tokio::try_join!(Cluster::start(""), Queues::start())?;
    let (admin, sqs) = (cluster.kubeconfig(), &queues.sqs);
    gives_up(
        forwarder(Path::new("/nonexistent"), &sqs.endpoint)?,
        "no cluster",
        "KUBECONFIG",
    )
    .await?;
    gives_up(
        forwarder(admin, &sqs.endpoint)?,
        "does not serve",
        "install",
    )
    .await?;
    cluster.apply(&crds()).await?;
    let mut unset = forwarder(admin, &sqs.endpoint)?;
    unset.env_remove("STANCH_QUEUE_URL_PREFIX");
    gives_up(unset, "STANCH_QUEUE_URL_PREFIX", "set it").await?;
    gives_up(
        forwarder(admin, &sqs.endpoint)?,
        "cannot use the queue",
        "check",
    )
    .await?;
    for function in Function::CONSUMERS {
        sqs.create(function.name()).await?;
    }
    let nobody = cluster.user_kubeconfig("nobody", None).await?;
    gives_up(forwarder(&nobody, &sqs.endpoint)?, "cannot list", "RBAC").await?;

    let proxy = Proxy::start(&sqs.endpoint).await?;
    let process = Process::spawn(forwarder(admin, proxy.url())?)?;
    eventually("it has started", || async {
        ensure!(
            process.log().contains("watching the cluster"),
            "{}",
            process.log()
        );
        Ok(())
    })
    .await?;
    let failed = json!({ "Successful": [], "Failed": [{ "Id": "0", "SenderFault": false, "Code": "InternalError" }] });
    proxy.inject(
        "POST",
        "/",
        1,
        Fault::Answer {
            status: 200,
            headers: Vec::new(),
            body: failed.to_string(),
        },
    );
    let policy = json!({ "apiVersion": "stanch.dev/v1alpha1", "kind": "InvestigationPolicy", "metadata": { "name": "p" }, "spec": {} });
    cluster.apply(&policy.to_string()).await?;
    eventually("both functions are woken", || async {
        ensure!(
            sqs.depth("config").await? > 0 && sqs.depth("triage").await? > 0,
            "{}",
            process.log()
        );
        Ok(())
    })
    .await?;
    ensure!(
        process.log().contains("answered InternalError"),
        "{}",
        process.log()
    );
    urgent_looks_take_their_queue_once_there_is_one(&cluster, sqs).await
}

async fn urgent_looks_take_their_queue_once_there_is_one(
    cluster: &Cluster,
    sqs: &Sqs,
) -> Result<()> {
    let arrives = async |name: &str, severity: &str, queue: &str| {
        let subject = json!({ "apiVersion": "v1", "kind": "Pod", "name": name });
        let spec = json!({ "fingerprint": format!("sha256:{}", "0".repeat(64)), "subject": subject, "reason": "Odd" });
        let metadata = json!({ "name": name, "namespace": "default", "annotations": { FIRST_DETECTOR_ANNOTATION: "status" } });
        let incident = json!({ "apiVersion": API_VERSION, "kind": "Incident", "metadata": metadata, "spec": spec });
        cluster.apply(&incident.to_string()).await?;
        let status = json!({ "status": { "severity": severity } }).to_string();
        let patch = "patch incident -n default --subresource=status --type=merge";
        let patch: Vec<_> = patch.split(' ').chain([name, "-p", &status]).collect();
        cluster.kubectl(&patch).await?;
        eventually(&format!("{name} is in {queue}"), || async {
            let messages = sqs.receive(queue, 10).await?;
            ensure!(json!(messages).to_string().contains(name), "{messages:?}");
            Ok(())
        })
        .await
    };
    arrives("before-upgrade", "Critical", "triage").await?;
    sqs.create("triage-urgent").await?;
    arrives("half-down", "High", "triage").await?;
    arrives("all-down", "Critical", "triage-urgent").await
}
