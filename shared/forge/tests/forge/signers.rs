//! A GitHub App whose key is in KMS (moto), Key Vault (a stand-in) or a Secret.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Context, Result};
use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::rsa::KeySize;
use aws_lc_rs::signature::{KeyPair, RsaKeyPair};
use aws_sdk_kms::config::{Credentials, Region, SharedCredentialsProvider};
use aws_sdk_kms::types::{KeySpec, KeyUsageType};
use axum::Form;
use axum::http::StatusCode;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use stanch_forge::{
    Access, AzureIdentity, Checked, Cloud, Credential, Error, Forge, GitHubApp, Signer, Thread,
};
use stanch_sandbox::azure::{self, Azure};
use stanch_sandbox::git_host::{Fault, HostedRepository, StandIn};
use stanch_sandbox::{Moto, scratch, tls};

use crate::host::{Host, allow, github};
use crate::routing::routing;

fn aws_at(url: &str) -> aws_config::SdkConfig {
    let credentials = Credentials::new("sandbox", "sandbox", None, None, "test");
    aws_config::SdkConfig::builder()
        .behavior_version(aws_config::BehaviorVersion::latest())
        .credentials_provider(SharedCredentialsProvider::new(credentials))
        .region(Region::new("us-east-1"))
        .endpoint_url(url)
        .build()
}

fn as_app(
    host: &Host<StandIn>,
    public_key: &[u8],
    signer: Signer,
    cloud: Cloud,
    access: Access,
) -> Result<Arc<dyn Forge>> {
    let app = host.repository.install_app(public_key);
    let app = GitHubApp {
        client_id: app.client_id,
        installation_id: app.installation_id,
        signer,
        cloud: cloud.into(),
    };
    host.connect_with(|config| {
        (config.credential, config.access) = (Credential::GitHubApp(app), access);
    })
}

fn token_requests(host: &Host<StandIn>) -> Vec<Value> {
    let calls = host.repository.traffic().calls();
    calls
        .iter()
        .filter(|call| call.uri.path().ends_with("/access_tokens"))
        .map(stanch_sandbox::git_host::Call::json)
        .collect()
}

#[tokio::test]
async fn a_kms_key_signs_in_an_app_whose_token_is_narrowed_and_kept() -> Result<()> {
    let (mut host, moto) = (github().await?, Moto::start().await?);
    let aws = aws_at(&moto.endpoint);
    let kms = aws_sdk_kms::Client::new(&aws);
    let new_key = || async {
        let made = kms
            .create_key()
            .key_spec(KeySpec::Rsa2048)
            .key_usage(KeyUsageType::SignVerify)
            .send()
            .await?;
        made.key_metadata.and_then(|key| key.arn).context("no ARN")
    };
    let (key_id, other_key_id) = (new_key().await?, new_key().await?);
    let public_key = kms
        .get_public_key()
        .key_id(&key_id)
        .send()
        .await?
        .public_key
        .context("no key")?
        .into_inner();
    let signing_with = |host: &Host<StandIn>, key_id| {
        as_app(
            host,
            &public_key,
            Signer::AwsKms { key_id },
            Cloud {
                aws: Some(aws.clone()),
                azure: None,
            },
            Access::Write,
        )
    };

    host.forge = signing_with(&host, key_id)?;
    let (first, second) = tokio::join!(
        host.forge.check_access(None),
        host.forge.archive(&host.base)
    );
    first.and(second)?;
    let thread = Thread::PullRequest(host.open().await?.number);
    for is_new in [true, false] {
        assert_eq!(
            host.forge
                .comment_once(thread, "a", &"Once.".into(), &allow)
                .await?,
            is_new
        );
    }
    let scope = json!({"repositories": ["gitops"], "permissions": {"contents": "write", "pull_requests": "write"}});
    assert_eq!(token_requests(&host), [scope]);

    for (key_id, cure) in [
        (other_key_id, "a current key of that App"),
        ("alias/none".into(), "kms:Sign"),
    ] {
        let error = signing_with(&host, key_id)?
            .check_access(None)
            .await
            .unwrap_err();
        assert!(
            matches!(&error, Error::BadCredential(line) if line.contains(cure)),
            "{error}"
        );
    }
    Ok(())
}

fn with_key_vault(
    host: &Host<StandIn>,
    vault: &Azure,
    file: Option<std::path::PathBuf>,
    aws: Option<aws_config::SdkConfig>,
) -> Result<Arc<dyn Forge>> {
    let azure = Some(AzureIdentity {
        authority_url: vault.authority_url.clone(),
        tenant_id: azure::TENANT_ID.into(),
        client_id: azure::CLIENT_ID.into(),
        federated_token_file: file,
        ca_bundle: Some(tls::ca_pem().into()),
    });
    as_app(
        host,
        &vault.public_key,
        Signer::AzureKeyVault {
            key_id: vault.key_id.clone(),
        },
        Cloud { aws, azure },
        Access::Read,
    )
}

#[tokio::test]
async fn key_vault_signs_for_a_pod_and_a_token_is_renewed_only_near_its_end() -> Result<()> {
    let (host, vault, dir) = (
        github().await?,
        Azure::start().await?,
        scratch::dir("identity")?,
    );
    let file = dir.path().join("token");
    let forge = with_key_vault(&host, &vault, Some(file.clone()), None)?;
    std::fs::write(&file, "another-workload")?;
    let error = forge.check_access(None).await.unwrap_err();
    assert!(
        matches!(&error, Error::BadCredential(line) if line.contains("add a federated credential")),
        "{error}"
    );

    std::fs::write(&file, azure::ASSERTION)?;
    host.repository
        .set_token_lifetime(jiff::SignedDuration::from_mins(4));
    forge.check_access(None).await?;
    host.repository
        .set_token_lifetime(jiff::SignedDuration::from_hours(1));
    // GitHub can refuse a new token for a moment, which is no fault of the credential.
    let not_yet = Fault::Reply(
        StatusCode::UNAUTHORIZED,
        json!({"message": "Bad credentials"}),
    );
    host.repository
        .traffic()
        .fail_once(not_yet, |call| call.method == "GET");
    assert!(forge.check_access(None).await.unwrap_err().is_transient());
    forge.check_access(None).await?;
    assert_eq!(token_requests(&host).len(), 2);

    let denied = forge.commit_to_new_branch(&host.new_commit(), &allow).await;
    assert!(
        matches!(denied, Err(Error::NotFound(_))),
        "a token for reading wrote: {denied:?}"
    );
    Ok(())
}

#[tokio::test]
async fn key_vault_signs_for_a_function_that_aws_vouches_for() -> Result<()> {
    // moto lacks GetWebIdentityToken.
    let sts = |Form(form): Form<HashMap<String, String>>| async move {
        let is_for_entra = form["Action"] == "GetWebIdentityToken"
            && form["Audience.member.1"] == "api://AzureADTokenExchange";
        let token = if is_for_entra {
            azure::ASSERTION
        } else {
            "for-another-audience"
        };
        format!(
            "<GetWebIdentityTokenResponse><GetWebIdentityTokenResult><WebIdentityToken>{token}\
             </WebIdentityToken></GetWebIdentityTokenResult></GetWebIdentityTokenResponse>"
        )
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    let aws = aws_at(&format!("http://{}", listener.local_addr()?));
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(sts)).into_future());
    let (host, vault) = (github().await?, Azure::start().await?);
    assert_eq!(
        with_key_vault(&host, &vault, None, Some(aws))?
            .branch_head("main")
            .await?,
        Some(host.base)
    );
    Ok(())
}

fn pem(label: &str, der: &[u8]) -> String {
    let lines: Vec<_> = der
        .chunks(48)
        .map(|line| BASE64_STANDARD.encode(line))
        .collect();
    format!(
        "-----BEGIN {label}-----\n{}\n-----END {label}-----\n",
        lines.join("\n")
    )
}

fn with_private_key(host: &Host<StandIn>, key: &RsaKeyPair, pem: &str) -> Result<Arc<dyn Forge>> {
    let signer = Signer::PrivateKey(pem.into());
    assert!(!format!("{signer:?}").contains("BEGIN"));
    as_app(
        host,
        key.public_key().as_ref(),
        signer,
        Cloud::default(),
        Access::Write,
    )
}

#[tokio::test]
async fn a_private_key_signs_in_either_format_and_is_never_quoted() -> Result<()> {
    /// What PKCS#8 puts in front of a 2048-bit key in PKCS#1.
    const WRAPPING_BYTES: usize = 26;
    let (host, key) = (github().await?, RsaKeyPair::generate(KeySize::Rsa2048)?);
    let pkcs8 = key.as_der()?;
    let from_github = pem("RSA PRIVATE KEY", &pkcs8.as_ref()[WRAPPING_BYTES..]);
    let from_windows = format!("\u{feff}{}", from_github.replace('\n', "\r\n"));
    for text in [
        &from_github,
        &from_windows,
        &pem("PRIVATE KEY", pkcs8.as_ref()),
    ] {
        let checked = with_private_key(&host, &key, text)?
            .check_access(None)
            .await?;
        assert_eq!(checked, Checked::Fully);
    }

    let line = from_github.lines().nth(3).context("a line")?;
    for text in [
        "",
        &from_github[..400],
        &from_github.replace(line, ""),
        &from_github.replace('\n', "\\n"),
        &pem("PUBLIC KEY", key.public_key().as_ref()),
        &pem("ENCRYPTED PRIVATE KEY", pkcs8.as_ref()),
    ] {
        let error = with_private_key(&host, &key, text)?
            .check_access(None)
            .await
            .unwrap_err();
        assert!(
            matches!(&error, Error::BadCredential(said) if said.contains("RSA key in PEM") && !said.contains(line)),
            "{error}"
        );
    }
    Ok(())
}

#[tokio::test]
async fn an_app_needs_to_read_members_only_to_ask_a_team() -> Result<()> {
    let (mut host, key) = (github().await?, RsaKeyPair::generate(KeySize::Rsa2048)?);
    host.forge = with_private_key(&host, &key, &pem("PRIVATE KEY", key.as_der()?.as_ref()))?;
    host.repository.create_team("sre", &["ann"]).await?;
    let (pull, wanted) = (host.open().await?, routing(&[], &["ann"], &["sre"]));
    let problems = host.forge.route(&pull, &wanted, &allow).await?;
    assert!(
        matches!(&problems[..], [only] if only.contains("read the organisation's members")),
        "{problems:?}"
    );

    host.repository.let_app_read_members();
    assert_eq!(host.forge.route(&pull, &wanted, &allow).await?, [""; 0]);
    let routed = host.repository.routing(pull.number).await?;
    assert_eq!([routed.reviewers, routed.teams], [["ann"], ["sre"]]);

    // GitHub gives no token for a name that the repository no longer has.
    host.repository.rename("fleet").await?;
    let forge = with_private_key(
        &host,
        &key,
        &format!("\n{}", pem("PRIVATE KEY", key.as_der()?.as_ref())),
    )?;
    let error = forge.check_access(None).await.unwrap_err().to_string();
    assert!(error.contains("renamed or moved"), "{error}");
    Ok(())
}
