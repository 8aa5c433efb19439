use std::sync::{Arc, Mutex};

use aws_config::{BehaviorVersion, Region};
use aws_credential_types::Credentials;
use axum::{Json, Router, http::HeaderMap, routing::get};
use base64::{
    Engine,
    prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD},
};
use jiff::SignedDuration;
use k8s_openapi::api::core::v1::Namespace;
use serde_json::json;
use stanch_sandbox::{Moto, tls};
use url::Url;

use super::*;

fn role() -> Credentials {
    let session = Some("session/token+1=".into());
    Credentials::new("sandbox", "sandbox", session, None, "test")
}

async fn aws_at(endpoint: &str) -> SdkConfig {
    let loader = aws_config::defaults(BehaviorVersion::latest()).endpoint_url(endpoint);
    let loader = loader.region(Region::new("us-east-1"));
    loader.credentials_provider(role()).load().await
}

fn query_value(token: &str, name: &str) -> String {
    let encoded = token.split_once("k8s-aws-v1.").unwrap().1;
    let url = String::from_utf8(BASE64_URL_SAFE_NO_PAD.decode(encoded).unwrap()).unwrap();
    let url = Url::parse(&url).unwrap();
    let found = url.query_pairs().find(|(key, _)| key == name);
    found.unwrap().1.into_owned()
}

#[test]
fn a_token_has_the_signature_that_botocore_gives_the_same_request() {
    let now = "2026-01-01T00:00:00Z".parse().unwrap();
    let token = eks::token(&role(), "eu-west-1", "prod", now).unwrap();
    for (name, expected) in [
        ("X-Amz-SignedHeaders", "host;x-k8s-aws-id"),
        ("X-Amz-Security-Token", "session/token+1="),
        (
            "X-Amz-Signature",
            "216cd7901c678ed7cc85b4656537d3665e39561e5d6ece8f74307ede37d6a138",
        ),
    ] {
        assert_eq!(query_value(&token, name), expected);
    }
}

#[tokio::test]
async fn an_eks_token_is_kept_while_young_and_renewed_before_it_expires() -> anyhow::Result<()> {
    let tokens = Arc::new(Mutex::new(Vec::new()));
    let seen = Arc::clone(&tokens);
    let api_server = tls::serve(Router::new().fallback(async move |headers: HeaderMap| {
        let token = headers["authorization"].to_str().unwrap().to_owned();
        seen.lock().unwrap().push(token);
        Json(Namespace::default())
    }))
    .await?;
    let authority = json!({ "data": BASE64_STANDARD.encode(tls::ca_pem()) });
    let described =
        json!({ "cluster": { "endpoint": api_server.url, "certificateAuthority": authority } });
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    let aws = aws_at(&format!("http://{}", listener.local_addr()?)).await;
    let eks = Router::new().route("/clusters/prod", get(Json(described)));
    tokio::spawn(axum::serve(listener, eks).into_future());
    let (clock, cluster) = (Clock::default(), "prod".into());
    let cluster = session::cluster(Source::Eks { cluster }, aws, clock.clone());

    for minutes in [0, 2, 12] {
        clock.advance(SignedDuration::from_mins(minutes));
        cluster.get::<Namespace>(None, "shop").await?;
    }

    let tokens = tokens.lock().unwrap();
    assert_eq!(tokens[0], tokens[1]);
    assert!(query_value(&tokens[2], "X-Amz-Date") > query_value(&tokens[0], "X-Amz-Date"));
    Ok(())
}

#[tokio::test]
async fn a_stored_kubeconfig_outlasts_its_connections_and_its_own_rotation() -> anyhow::Result<()> {
    let (moto, sandbox) = tokio::try_join!(Moto::start(), stanch_sandbox::Cluster::start(""))?;
    let (id, aws) = ("stanch/detect", aws_at(&moto.endpoint).await);
    let cluster = session::cluster(Source::Secret { id: id.into() }, aws, Clock::default());
    let read = async || cluster.get::<Namespace>(None, "default").await;
    let store = async |text: &str| {
        let value = json!({ "SecretId": id, "SecretString": text });
        let put = moto.call("secretsmanager", "secretsmanager.PutSecretValue", &value);
        put.await
    };

    let missing = read().await.unwrap_err().to_string();
    assert!(
        missing.contains(id) && missing.contains("GetSecretValue"),
        "{missing}"
    );

    moto.create_secret(id, "users: hunter2").await?;
    let malformed = read().await.unwrap_err().to_string();
    assert!(
        malformed.contains("not valid YAML") && !malformed.contains("hunter2"),
        "{malformed}"
    );

    let valid = std::fs::read_to_string(sandbox.kubeconfig())?;
    let mut revoked: serde_json::Value = serde_json::from_str(&valid)?;
    revoked["users"][0]["user"] = json!({ "token": "revoked" });
    store(&revoked.to_string()).await?;
    assert!(matches!(
        read().await,
        Err(ClusterError::Unauthorized { .. })
    ));

    store(&format!("\u{feff}{valid}\r\n")).await?;
    assert!(read().await?.is_some());
    sandbox.restart_api_server().await?;
    assert!(read().await?.is_some());
    Ok(())
}
