//! Where the token of each request comes from.

use async_trait::async_trait;
use secrecy::{ExposeSecret, SecretString};

use super::Transport;
use crate::error::failure;
use crate::{Config, Credential, Result};

#[async_trait]
pub trait SignIn: Send + Sync {
    async fn token(&self, transport: &Transport) -> Result<SecretString>;

    /// Called when the host has refused the token. Returns whether the next one will be another.
    async fn drop_token(&self) -> Result<bool> {
        Ok(false)
    }
}

#[async_trait]
impl SignIn for SecretString {
    async fn token(&self, _: &Transport) -> Result<SecretString> {
        Ok(self.clone())
    }
}

/// The configured token. A Secret made from a file often ends in a line break, or starts with a
/// byte-order mark.
pub fn token_of(config: &Config) -> Result<Box<dyn SignIn>> {
    let Credential::Token(token) = &config.credential else {
        return Err(failure!(
            Invalid,
            "a GitHub App can sign in only to GitHub; give a token"
        ));
    };
    let token = token.expose_secret().trim_start_matches('\u{feff}').trim();
    if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(failure!(
            BadCredential,
            "the Git token is empty or holds spaces or other stray characters; put only the token in its Secret"
        ));
    }
    Ok(Box::new(SecretString::from(token)))
}
