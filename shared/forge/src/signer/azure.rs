//! Azure Key Vault as a signer, reached through workload identity, with no stored secret.

use aws_lc_rs::digest::{SHA256, digest};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use reqwest::Method;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use crate::error::failure;
use crate::http::{Reply, Transport, encode};
use crate::{AzureIdentity, Cloud, Result};

#[derive(Deserialize)]
struct Grant {
    access_token: String,
}

#[derive(Deserialize)]
struct Signature {
    value: String,
}

pub async fn sign(cloud: &Cloud, key_id: &str, message: &[u8]) -> Result<Vec<u8>> {
    let identity = cloud
        .azure
        .clone()
        .map_or_else(identity_from_environment, Ok)?;
    let transport = Transport::new(identity.ca_bundle.clone());
    let token = vault_token(cloud, &identity, &transport).await?;
    let body =
        json!({"alg": "RS256", "value": BASE64_URL_SAFE_NO_PAD.encode(digest(&SHA256, message))});
    let url = format!("{}/sign?api-version=7.4", key_id.trim_end_matches('/'));
    let reply = Transport::send(
        transport.request(Method::POST, &url)?.json(&body),
        Some(&token),
    )
    .await?;
    let signature: Signature = granted(
        &reply,
        &format!("Azure Key Vault does not sign with {key_id}"),
        "check the key's ID, and that this identity has the keys/sign permission",
    )?;
    BASE64_URL_SAFE_NO_PAD
        .decode(signature.value.trim_end_matches('='))
        .map_err(|_| reply.nonsense("not a signature"))
}

/// The variables that Azure's workload identity webhook sets in a pod.
fn identity_from_environment() -> Result<AzureIdentity> {
    let optional = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
    let required = |name| {
        optional(name).ok_or_else(|| failure!(BadCredential, "{name} is not set, so Key Vault cannot be reached; set it, or turn on Azure workload identity for the pod"))
    };
    Ok(AzureIdentity {
        authority_url: optional("AZURE_AUTHORITY_HOST")
            .unwrap_or_else(|| "https://login.microsoftonline.com".into()),
        tenant_id: required("AZURE_TENANT_ID")?,
        client_id: required("AZURE_CLIENT_ID")?,
        federated_token_file: optional("AZURE_FEDERATED_TOKEN_FILE").map(Into::into),
        ca_bundle: None,
    })
}

async fn vault_token(
    cloud: &Cloud,
    identity: &AzureIdentity,
    transport: &Transport,
) -> Result<SecretString> {
    let assertion: SecretString = match &identity.federated_token_file {
        // Read each time, because the kubelet replaces it.
        Some(file) => tokio::fs::read_to_string(file)
            .await
            .map(Into::into)
            .map_err(|error| {
                failure!(
                    BadCredential,
                    "cannot read the identity in {} ({error}); check AZURE_FEDERATED_TOKEN_FILE",
                    file.display()
                )
            })?,
        None => super::aws::web_identity_token(cloud, "api://AzureADTokenExchange").await?,
    };
    let url = format!(
        "{}/{}/oauth2/v2.0/token",
        identity.authority_url.trim_end_matches('/'),
        encode(&identity.tenant_id)
    );
    let request = transport.request(Method::POST, &url)?.form(&[
        ("grant_type", "client_credentials"),
        ("client_id", &identity.client_id),
        ("scope", "https://vault.azure.net/.default"),
        (
            "client_assertion_type",
            "urn:ietf:params:oauth:client-assertion-type:jwt-bearer",
        ),
        ("client_assertion", assertion.expose_secret().trim()),
    ]);
    let grant: Grant = granted(
        &Transport::send(request, None).await?,
        &format!(
            "Microsoft Entra does not let this workload act as {}",
            identity.client_id
        ),
        "add a federated credential for it to that application",
    )?;
    Ok(grant.access_token.into())
}

fn granted<T: DeserializeOwned>(reply: &Reply, what: &str, cure: &str) -> Result<T> {
    reply.json().map_err(|error| {
        if error.is_transient() {
            error
        } else {
            failure!(BadCredential, "{what} ({}); {cure}", reply.summary())
        }
    })
}
