//! A stand-in for Microsoft Entra and one Azure Key Vault key.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
use aws_lc_rs::digest::{Digest, SHA256};
use aws_lc_rs::rsa::{KeyPair, KeySize};
use aws_lc_rs::signature::{KeyPair as _, RSA_PKCS1_SHA256};
use axum::extract::{Query, State};
use axum::http::{HeaderMap, StatusCode};
use axum::routing::post;
use axum::{Form, Json, Router};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Value, json};

use crate::text;
use crate::tls::{self, TlsServer};

pub const TENANT_ID: &str = "sandbox-tenant";
pub const CLIENT_ID: &str = "sandbox-client";
/// The one federated identity that Entra trusts.
pub const ASSERTION: &str = "sandbox-workload";
const ACCESS_TOKEN: &str = "sandbox-vault-access";

type Answer = (StatusCode, Json<Value>);

pub struct Azure {
    pub authority_url: String,
    pub key_id: String,
    /// In DER.
    pub public_key: Vec<u8>,
    _server: TlsServer,
}

impl Azure {
    pub async fn start() -> Result<Self> {
        let key = Arc::new(KeyPair::generate(KeySize::Rsa2048)?);
        let public_key = key.public_key().as_ref().to_vec();
        let router = Router::new()
            .route(&format!("/{TENANT_ID}/oauth2/v2.0/token"), post(grant))
            .route("/keys/github-app/sign", post(sign))
            .with_state(key);
        let server = tls::serve(router).await?;
        let (authority_url, key_id) = (
            format!("{}/", server.url),
            format!("{}/keys/github-app", server.url),
        );
        Ok(Self {
            authority_url,
            key_id,
            public_key,
            _server: server,
        })
    }
}

async fn grant(Form(form): Form<HashMap<String, String>>) -> Answer {
    let expected = [
        ("grant_type", "client_credentials"),
        ("client_id", CLIENT_ID),
        ("scope", "https://vault.azure.net/.default"),
        (
            "client_assertion_type",
            "urn:ietf:params:oauth:client-assertion-type:jwt-bearer",
        ),
        ("client_assertion", ASSERTION),
    ];
    if expected
        .iter()
        .all(|(name, value)| form.get(*name).is_some_and(|given| given == value))
    {
        return (
            StatusCode::OK,
            Json(json!({"token_type": "Bearer", "expires_in": 3599, "access_token": ACCESS_TOKEN})),
        );
    }
    let description = "AADSTS700213: No matching federated identity record found.\r\nTrace ID: 0";
    (
        StatusCode::UNAUTHORIZED,
        Json(json!({"error": "invalid_client", "error_description": description})),
    )
}

async fn sign(
    State(key): State<Arc<KeyPair>>,
    Query(query): Query<HashMap<String, String>>,
    headers: HeaderMap,
    Json(body): Json<Value>,
) -> Answer {
    let refuse = |status, code: &str| {
        (
            status,
            Json(json!({"error": {"code": code, "message": code}})),
        )
    };
    if headers
        .get("authorization")
        .is_none_or(|given| *given != format!("Bearer {ACCESS_TOKEN}"))
    {
        return refuse(StatusCode::UNAUTHORIZED, "Unauthorized");
    }
    let digest = BASE64_URL_SAFE_NO_PAD
        .decode(text(&body, "/value"))
        .unwrap_or_default();
    let mut signature = vec![0; key.public_modulus_len()];
    let signed = Digest::import_less_safe(&digest, &SHA256)
        .and_then(|digest| key.sign_digest(&RSA_PKCS1_SHA256, &digest, &mut signature));
    if signed.is_err() || body["alg"] != "RS256" || !query.contains_key("api-version") {
        return refuse(StatusCode::BAD_REQUEST, "BadParameter");
    }
    (
        StatusCode::OK,
        Json(json!({"value": BASE64_URL_SAFE_NO_PAD.encode(signature)})),
    )
}
