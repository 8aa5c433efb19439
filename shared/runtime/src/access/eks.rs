//! EKS takes as a bearer token a presigned request by which STS would name the caller's role.

use std::time::Duration;

use anyhow::Context as _;
use aws_config::SdkConfig;
use aws_credential_types::{Credentials, provider::ProvideCredentials};
use aws_sigv4::{
    http_request::{SignableBody, SignableRequest, SignatureLocation, SigningSettings, sign},
    sign::v4::SigningParams,
};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use jiff::Timestamp;
use kube::config::Kubeconfig;
use serde_json::json;
use url::Url;

use super::refused;

pub(super) async fn kubeconfig(
    aws: &SdkConfig,
    name: &str,
    now: Timestamp,
) -> anyhow::Result<Kubeconfig> {
    let call = aws_sdk_eks::Client::new(aws).describe_cluster().name(name);
    let described = call.send().await;
    let cluster = described
        .map_err(|error| refused("eks:DescribeCluster", &error))?
        .cluster;
    let (server, authority) = cluster
        .and_then(|cluster| cluster.endpoint.zip(cluster.certificate_authority?.data))
        .context("it has no endpoint yet")?;
    let region = aws.region().context("AWS_REGION is not set")?;
    let role = aws.credentials_provider().context("there is no AWS role")?;
    let credentials = role.provide_credentials().await?;
    let token = token(&credentials, region.as_ref(), name, now)?;
    Ok(serde_json::from_value(json!({
        "current-context": "eks",
        "contexts": [{ "name": "eks", "context": { "cluster": "eks", "user": "eks" } }],
        "clusters": [{ "name": "eks", "cluster": { "server": server, "certificate-authority-data": authority } }],
        "users": [{ "name": "eks", "user": { "token": token } }],
    }))?)
}

/// Good for 15 minutes from `now`, whatever expiry it states.
pub(super) fn token(
    credentials: &Credentials,
    region: &str,
    cluster: &str,
    now: Timestamp,
) -> anyhow::Result<String> {
    let country = if region.starts_with("cn-") { ".cn" } else { "" };
    let mut url = Url::parse(&format!(
        "https://sts.{region}.amazonaws.com{country}/?Action=GetCallerIdentity&Version=2011-06-15"
    ))?;
    let mut settings = SigningSettings::default();
    settings.signature_location = SignatureLocation::QueryParams;
    settings.expires_in = Some(Duration::from_mins(1));
    let identity = credentials.clone().into();
    let params = SigningParams::builder()
        .identity(&identity)
        .region(region)
        .name("sts")
        .time(now.into())
        .settings(settings)
        .build()?;
    // Signing the cluster's name keeps another cluster from accepting the token.
    let headers = [("x-k8s-aws-id", cluster)].into_iter();
    let request = SignableRequest::new("GET", url.as_str(), headers, SignableBody::Bytes(&[]))?;
    let (signature, _) = sign(request, &params.into())?.into_parts();
    url.query_pairs_mut().extend_pairs(signature.params());
    let encoded = BASE64_URL_SAFE_NO_PAD.encode(url.as_str());
    Ok(format!("k8s-aws-v1.{encoded}"))
}
