//! A GitHub App's installation tokens, narrowed to one repository and kept while they last.

use async_trait::async_trait;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use jiff::{SignedDuration, Timestamp};
use reqwest::Method;
use secrecy::SecretString;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::Mutex;

use super::dialect;
use crate::error::failure;
use crate::http::{SignIn, Transport};
use crate::{Access, Error, GitHubApp, Result, signer};

const RENEW_BEFORE_EXPIRY: SignedDuration = SignedDuration::from_mins(5);
/// GitHub can refuse a token for some seconds after it made it. Another would fare no better.
const SETTLING_TIME: SignedDuration = SignedDuration::from_secs(30);

pub struct Installation {
    app: GitHubApp,
    url: String,
    scope: Value,
    /// Held while a token is made, so that simultaneous calls share one.
    token: Mutex<Option<Token>>,
}

/// Its times are by the wall clock, which also runs while a function is frozen.
#[derive(Deserialize)]
struct Token {
    #[serde(rename = "token")]
    secret: String,
    expires_at: Timestamp,
    #[serde(skip, default = "Timestamp::now")]
    made_at: Timestamp,
}

pub fn permissions(access: Access) -> Value {
    match access {
        Access::Read => json!({"contents": "read", "pull_requests": "read"}),
        Access::Write => json!({"contents": "write", "pull_requests": "write"}),
        Access::Issues => json!({"issues": "write"}),
    }
}

pub fn team_permissions() -> Value {
    json!({"pull_requests": "write", "members": "read"})
}

#[async_trait]
impl SignIn for Installation {
    async fn token(&self, transport: &Transport) -> Result<SecretString> {
        let mut kept = self.token.lock().await;
        let token = match kept.take() {
            Some(token)
                if Timestamp::now().duration_until(token.expires_at) > RENEW_BEFORE_EXPIRY =>
            {
                token
            }
            _ => self.mint(transport).await?,
        };
        Ok(kept.insert(token).secret.as_str().into())
    }

    async fn drop_token(&self) -> Result<bool> {
        let mut kept = self.token.lock().await;
        kept.take_if(|token| token.made_at.duration_until(Timestamp::now()) > SETTLING_TIME);
        if kept.is_some() {
            return Err(failure!(
                Unavailable,
                "GitHub does not accept the App's new token yet, which takes a few seconds"
            ));
        }
        Ok(true)
    }
}

impl Installation {
    pub fn new(app: GitHubApp, api_root: &str, path: &str, permissions: &Value) -> Self {
        Self {
            url: format!(
                "{api_root}/app/installations/{}/access_tokens",
                app.installation_id
            ),
            scope: json!({"repositories": [path.rsplit('/').next()], "permissions": permissions}),
            app,
            token: Mutex::default(),
        }
    }

    async fn mint(&self, transport: &Transport) -> Result<Token> {
        let request = transport
            .request(Method::POST, &self.url)?
            .headers(dialect::headers(false))
            .json(&self.scope);
        let reply = Transport::send(request, Some(&self.jwt().await?)).await?;
        if let Some(limit) = dialect::rate_limit(&reply) {
            return Err(limit);
        }
        let GitHubApp {
            client_id,
            installation_id,
            ..
        } = &self.app;
        let said = reply.summary();
        reply.json().map_err(|error| match error {
            Error::BadCredential(_) => failure!(
                BadCredential,
                "GitHub rejects the signature of App {client_id} ({said}); check the client ID, and that the signer holds a current key of that App"
            ),
            Error::NotFound(_) | Error::Refused(_) => failure!(
                NotFound,
                "GitHub gives App {client_id} no token for installation {installation_id} ({said}); check that ID, that the repository has not been renamed or moved, and that the installation grants {}",
                self.scope
            ),
            other => other,
        })
    }

    async fn jwt(&self) -> Result<SecretString> {
        // GitHub allows ten minutes. A minute's margin at each end covers a skewed clock.
        let now = Timestamp::now().as_second();
        let claims = json!({"iat": now - 60, "exp": now + 9 * 60, "iss": self.app.client_id});
        let [header, claims] = [json!({"alg": "RS256", "typ": "JWT"}), claims]
            .map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string()));
        let message = format!("{header}.{claims}");
        let signature = signer::sign(&self.app.signer, &self.app.cloud, message.as_bytes()).await?;
        Ok(format!("{message}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature)).into())
    }
}
