//! Every request that a test of this suite sends to GitHub is held against GitHub's own schemas.

use anyhow::Result;
use serde_json::json;
use stanch_sandbox::git_host::{Call, HostedRepository, Provider, Traffic, schema_violations};

use crate::host::github;

/// Fails the test, as it ends, if it has sent GitHub something that GitHub does not document.
pub struct CheckedOnDrop(Option<Traffic>);

impl CheckedOnDrop {
    pub fn new(provider: Provider, traffic: &Traffic) -> Self {
        Self((provider == Provider::GitHub).then(|| traffic.clone()))
    }
}

impl Drop for CheckedOnDrop {
    fn drop(&mut self) {
        if let Some(traffic) = self.0.take().filter(|_| !std::thread::panicking()) {
            let violations = schema_violations(&traffic.calls()).expect("the schemas can be read");
            assert!(violations.is_empty(), "{violations:#?}");
        }
    }
}

#[tokio::test]
async fn a_request_with_a_wrong_field_parameter_or_path_is_caught() -> Result<()> {
    let host = github().await?;
    let pull = host.open().await?;
    host.merge_or_queue(&pull).await?;
    let calls = host.repository.traffic().calls();
    let sent: Vec<_> = calls
        .iter()
        .map(|call| (call, call.uri.to_string(), call.json().to_string()))
        .collect();
    for (right, wrong, complaint) in [
        ("merge_method", "method", "additional properties"),
        (r#""merge""#, r#""fast-forward""#, "allowed values"),
        (r#""draft":false"#, r#""draft":"no""#, "must be boolean"),
        ("state=all", "status=all", "additional properties"),
        ("/git/refs", "/git/references", "no such operation"),
        (
            "isInMergeQueue",
            "isQueued",
            r#"Cannot query field "isQueued""#,
        ),
        (
            "expectedHeadOid",
            "headOid",
            r#"Field "headOid" is not defined"#,
        ),
    ] {
        let mut altered = Vec::new();
        for (call, url, body) in &sent {
            altered.push(Call {
                uri: url.replace(right, wrong).parse()?,
                body: body.replace(right, wrong).into(),
                ..(*call).clone()
            });
        }
        let violations = schema_violations(&altered)?;
        assert!(
            violations.iter().any(|line| line.contains(complaint)),
            "{wrong}: {violations:#?}"
        );
    }
    Ok(())
}

#[tokio::test]
#[should_panic(expected = "additional properties")]
async fn a_test_that_sends_a_wrong_field_fails() {
    let host = github().await.unwrap();
    let url = format!(
        "{}/repos/platform/gitops/issues",
        host.repository.endpoint().api_url
    );
    let request = stanch_sandbox::tls::client().unwrap().post(url);
    request
        .json(&json!({"title": "a", "text": "b"}))
        .send()
        .await
        .unwrap();
}
