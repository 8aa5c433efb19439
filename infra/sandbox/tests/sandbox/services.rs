use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use anyhow::{Result, ensure};
use aws_lc_rs::signature::{RSA_PKCS1_2048_8192_SHA256, UnparsedPublicKey};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;
use stanch_sandbox::proxy::Fault;
use stanch_sandbox::{Moto, Proxy, eventually, tls};

#[tokio::test]
async fn the_proxy_refuses_loses_and_holds_only_the_calls_it_is_told_to() -> Result<()> {
    let count = Arc::new(AtomicU32::new(0));
    let counter = move || async move { (count.fetch_add(1, Ordering::Relaxed) + 1).to_string() };
    let upstream = tls::serve(axum::Router::new().fallback(counter)).await?;
    let (proxy, http) = (Proxy::start(&upstream.url).await?, tls::client()?);
    let post = |path| http.post(format!("{}{path}", proxy.url())).send();
    proxy.inject("GET", "", usize::MAX, Fault::status(500));
    proxy.inject("POST", "/pulls", 1, Fault::rate_limit(7));
    proxy.inject("POST", "/pulls", 1, Fault::LoseReply);
    proxy.inject("", "/slow", 1, Fault::Hang);

    assert_eq!(post("/pulls").await?.headers()["retry-after"], "7");
    assert!(async { post("/pulls").await?.text().await }.await.is_err());
    let held = tokio::spawn(post("/slow"));
    eventually("the call is held", || async {
        ensure!(proxy.calls().len() == 3);
        Ok(())
    })
    .await?;
    assert_eq!(post("/pulls").await?.text().await?, "2");
    proxy.heal();
    assert_eq!(held.await??.text().await?, "3");
    Ok(())
}

#[tokio::test]
async fn moto_signs_with_the_key_that_it_made_and_keeps_secrets() -> Result<()> {
    let moto = Moto::start().await?;
    let (key, public) = moto.create_signing_key().await?;
    let request = json!({
        "KeyId": key,
        "Message": BASE64_STANDARD.encode("claims"),
        "MessageType": "RAW",
        "SigningAlgorithm": "RSASSA_PKCS1_V1_5_SHA_256",
    });
    let reply = moto.call("kms", "TrentService.Sign", &request).await?;
    let signature = BASE64_STANDARD.decode(reply["Signature"].as_str().unwrap_or_default())?;
    assert!(
        UnparsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA256, public)
            .verify(b"claims", &signature)
            .is_ok()
    );

    let id = json!({"SecretId": moto.create_secret("kubeconfig", "content").await?});
    let secret = moto
        .call("secretsmanager", "secretsmanager.GetSecretValue", &id)
        .await?;
    assert_eq!(secret["SecretString"], "content");
    Ok(())
}
