//! RS256 signatures by a GitHub App's key. One is needed about once an hour.

mod aws;
mod azure;
mod private_key;

use crate::{Cloud, Result, Signer};

pub async fn sign(signer: &Signer, cloud: &Cloud, message: &[u8]) -> Result<Vec<u8>> {
    // Boxed, or every call to a host would carry the AWS clients' large futures.
    match signer {
        Signer::AwsKms { key_id } => Box::pin(aws::sign(cloud, key_id, message)).await,
        Signer::AzureKeyVault { key_id } => Box::pin(azure::sign(cloud, key_id, message)).await,
        Signer::PrivateKey(pem) => private_key::sign(pem, message),
    }
}
