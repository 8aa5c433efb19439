use std::os::unix::fs::PermissionsExt;

use anyhow::{Result, ensure};
use serde_json::json;
use stanch_sandbox::lambda::Function;
use stanch_sandbox::{LambdaHost, eventually, scratch, workspace};

#[tokio::test]
async fn failed_messages_come_again_until_they_are_dead_letters() -> Result<()> {
    let dir = scratch::dir("function")?;
    let (program, python) = (
        dir.path().join("bootstrap"),
        workspace().join(".tools/rattler/venv/bin/python"),
    );
    std::fs::write(
        &program,
        format!("#!{}\n{}", python.display(), include_str!("function.py")),
    )?;
    std::fs::set_permissions(&program, PermissionsExt::from_mode(0o755))?;
    let functions = ["stanch-detect", "stanch-verify"].map(|name| Function {
        concurrency: 2,
        ..Function::new(name, program.clone())
    });
    let host = LambdaHost::start(&functions).await?;
    let sqs = &host.queues.sqs;
    assert_eq!(
        host.invoke("stanch-detect", &json!({})).await?["programs"],
        json!(["helm", "kustomize"])
    );

    sqs.send("detect", "a", "fail").await?;
    sqs.send("detect", "b", "pass").await?;
    sqs.send("verify", "a", "crash once").await?;

    eventually("the queues are empty", || async {
        ensure!(
            sqs.depth("detect").await? + sqs.depth("verify").await? == 0,
            "{:?} {:?}",
            host.traffic(),
            host.logs()
        );
        Ok(())
    })
    .await?;
    assert_eq!(
        (
            sqs.depth("detect-dead").await?,
            sqs.depth("verify-dead").await?
        ),
        (1, 0)
    );
    let traffic = host.traffic();
    let (detect, verify) = (&traffic["stanch-detect"], &traffic["stanch-verify"]);
    assert_eq!(
        (
            detect.bodies.len(),
            detect.failed_messages,
            detect.failed_invocations
        ),
        (6, 5, 0)
    );
    assert_eq!((verify.invocations, verify.failed_invocations), (2, 1));
    Ok(())
}
