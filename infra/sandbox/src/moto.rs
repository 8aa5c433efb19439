//! KMS, Secrets Manager and STS, emulated by moto.

use anyhow::{Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::process::{Process, tool_command};
use crate::{scratch, text, tls};

/// Takes seconds of CPU to start, so one should serve many checks.
pub struct Moto {
    pub endpoint: String,
    http: reqwest::Client,
    _process: Process,
}

impl Moto {
    pub async fn start() -> Result<Self> {
        let port = scratch::free_port()?.to_string();
        let mut command = tool_command("moto_server")?;
        command.args(["--host", "127.0.0.1", "--port", &port]);
        let (mut process, address) = (Process::spawn(command)?, format!("127.0.0.1:{port}"));
        process
            .ready(|| async { Ok(tokio::net::TcpStream::connect(&address).await?) })
            .await?;
        Ok(Self {
            endpoint: format!("http://{address}"),
            http: tls::client()?,
            _process: process,
        })
    }

    /// The variables that lead an AWS client here.
    pub fn env(&self) -> [(String, &str); 3] {
        ["KMS", "SECRETS_MANAGER", "STS"]
            .map(|service| (format!("AWS_ENDPOINT_URL_{service}"), &*self.endpoint))
    }

    /// Any action of a JSON service, such as `kms` and `TrentService.Sign`.
    pub async fn call(&self, service: &str, target: &str, body: &Value) -> Result<Value> {
        // moto finds the service in the signature's scope, and checks nothing else.
        let scope = format!("Credential=sandbox/20260101/us-east-1/{service}/aws4_request");
        let request = (self.http.post(&self.endpoint))
            .header(
                "authorization",
                format!("AWS4-HMAC-SHA256 {scope}, SignedHeaders=host, Signature=0"),
            )
            .header("content-type", "application/x-amz-json-1.1")
            .header("x-amz-target", target);
        let response = request.body(body.to_string()).send().await?;
        let (status, reply) = (response.status(), response.text().await?);
        ensure!(status.is_success(), "{target} failed: {reply}");
        Ok(serde_json::from_str(&reply)?)
    }

    /// A new RSA-2048 signing key: its ARN, and its public key as DER SubjectPublicKeyInfo.
    pub async fn create_signing_key(&self) -> Result<(String, Vec<u8>)> {
        let kind = json!({"KeySpec": "RSA_2048", "KeyUsage": "SIGN_VERIFY"});
        let key = self.call("kms", "TrentService.CreateKey", &kind).await?;
        let arn = text(&key, "/KeyMetadata/Arn");
        let public = self
            .call("kms", "TrentService.GetPublicKey", &json!({"KeyId": arn}))
            .await?;
        Ok((
            arn.to_owned(),
            BASE64_STANDARD.decode(text(&public, "/PublicKey"))?,
        ))
    }

    /// Returns the secret's ARN.
    pub async fn create_secret(&self, name: &str, value: &str) -> Result<String> {
        let secret = json!({"Name": name, "SecretString": value});
        let reply = self
            .call("secretsmanager", "secretsmanager.CreateSecret", &secret)
            .await?;
        Ok(text(&reply, "/ARN").to_owned())
    }
}
