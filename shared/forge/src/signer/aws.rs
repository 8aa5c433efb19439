//! AWS KMS as a signer, and AWS STS as a witness of the process's role.

use std::time::Duration;

use aws_config::SdkConfig;
use aws_config::timeout::TimeoutConfig;
use aws_sdk_kms::config::Region;
use aws_sdk_kms::error::{ProvideErrorMetadata, SdkError};
use aws_sdk_kms::primitives::Blob;
use aws_sdk_kms::types::{MessageType, SigningAlgorithmSpec};
use secrecy::SecretString;

use crate::error::{failure, with_causes};
use crate::{Cloud, Error, Result};

const TIMEOUT: Duration = Duration::from_secs(15);

async fn settings(cloud: &Cloud) -> SdkConfig {
    match &cloud.aws {
        Some(given) => given.clone(),
        None => {
            aws_config::from_env()
                .timeout_config(TimeoutConfig::builder().operation_timeout(TIMEOUT).build())
                .load()
                .await
        }
    }
}

pub async fn sign(cloud: &Cloud, key_id: &str, message: &[u8]) -> Result<Vec<u8>> {
    let mut config = aws_sdk_kms::config::Builder::from(&settings(cloud).await);
    // KMS finds a key only in the key's own region.
    if let Some(region) = key_id
        .strip_prefix("arn:")
        .and_then(|arn| arn.split(':').nth(2))
    {
        config = config.region(Region::new(region.to_owned()));
    }
    let signed = aws_sdk_kms::Client::from_conf(config.build())
        .sign()
        .key_id(key_id)
        .message(Blob::new(message))
        .message_type(MessageType::Raw)
        .signing_algorithm(SigningAlgorithmSpec::RsassaPkcs1V15Sha256)
        .send()
        .await
        .map_err(|error| {
            let cure = "check that it is an enabled RSA signing key, and that this role may call kms:Sign on it";
            explain(&format!("AWS KMS cannot sign with {key_id}"), &error, cure)
        })?;
    signed
        .signature
        .map(Blob::into_inner)
        .ok_or_else(|| failure!(Unavailable, "AWS KMS answered with no signature"))
}

pub async fn web_identity_token(cloud: &Cloud, audience: &str) -> Result<SecretString> {
    let issued = aws_sdk_sts::Client::new(&settings(cloud).await)
        .get_web_identity_token()
        .audience(audience)
        .signing_algorithm("RS256")
        .duration_seconds(300)
        .send()
        .await
        .map_err(|error| {
            let cure = "turn on outbound identity federation for the account, and let this role call sts:GetWebIdentityToken";
            explain("AWS STS issues no identity for Azure", &error, cure)
        })?;
    issued
        .web_identity_token
        .map(Into::into)
        .ok_or_else(|| failure!(Unavailable, "AWS STS answered with no token"))
}

fn explain<E: ProvideErrorMetadata + std::error::Error + 'static>(
    what: &str,
    error: &SdkError<E>,
    cure: &str,
) -> Error {
    let is_refusal = error
        .raw_response()
        .is_some_and(|response| response.status().is_client_error());
    match error.code() {
        Some(code) if is_refusal && !code.contains("Throttl") => {
            failure!(
                BadCredential,
                "{what} ({code}: {}); {cure}",
                error.message().unwrap_or_default()
            )
        }
        _ => failure!(
            Unavailable,
            "{what} ({}); check the AWS credentials, region and network",
            with_causes(error)
        ),
    }
}
