//! Who is calling: a personal token, or an App that proved itself with a signed JWT.

use std::collections::HashMap;

use aws_lc_rs::signature::{RSA_PKCS1_2048_8192_SHA256, UnparsedPublicKey};
use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::not_found;
use crate::git_host::state::{ISSUES_TOKEN, READ_TOKEN, TOKEN};
use crate::git_host::traffic::message;
use crate::git_host::{BOT, Call};
use crate::items;

const CLIENT_ID: &str = "Iv23liSandbox";
const INSTALLATION_ID: u64 = 4711;

pub struct App {
    pub client_id: String,
    pub installation_id: u64,
}

#[derive(Clone)]
pub struct Caller {
    pub login: String,
    permissions: Value,
}

impl Caller {
    pub fn may(&self, permission: &str, writes: bool) -> bool {
        let granted = &self.permissions[permission];
        granted == "write" || granted == "read" && !writes
    }
}

#[derive(Default)]
pub struct Apps {
    public_key: Vec<u8>,
    tokens: HashMap<String, (Caller, Timestamp)>,
    pub may_read_members: bool,
    pub token_lifetime: Option<SignedDuration>,
}

fn everything() -> Value {
    json!({"contents": "write", "pull_requests": "write", "issues": "write", "members": "read"})
}

impl Apps {
    pub fn install(&mut self, public_key: &[u8]) -> App {
        self.public_key = public_key.into();
        App {
            client_id: CLIENT_ID.into(),
            installation_id: INSTALLATION_ID,
        }
    }

    pub fn identify(&self, token: &str) -> Option<Caller> {
        let permissions = match token {
            TOKEN => everything(),
            READ_TOKEN => json!({"contents": "read", "pull_requests": "read"}),
            ISSUES_TOKEN => json!({"issues": "write"}),
            _ => {
                return self
                    .tokens
                    .get(token)
                    .filter(|(_, expiry)| *expiry > Timestamp::now())
                    .map(|(caller, _)| caller.clone());
            }
        };
        Some(Caller {
            login: BOT.into(),
            permissions,
        })
    }

    fn verified_claims(&self, jwt: &str) -> Option<Value> {
        let decode = |part| BASE64_URL_SAFE_NO_PAD.decode(part).ok();
        let (signed, signature) = jwt.rsplit_once('.')?;
        let (header, claims) = signed.split_once('.')?;
        let key = UnparsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA256, &self.public_key);
        key.verify(signed.as_bytes(), &decode(signature)?).ok()?;
        let header: Value = serde_json::from_slice(&decode(header)?).ok()?;
        serde_json::from_slice(&decode(claims)?)
            .ok()
            .filter(|_| header["alg"] == "RS256")
    }

    pub fn mint(&mut self, installation: &str, call: &Call, repository: &str) -> Response {
        let refuse = |text| message(StatusCode::UNAUTHORIZED, text);
        let Some(claims) = self
            .verified_claims(call.bearer())
            .filter(|claims| claims["iss"] == CLIENT_ID)
        else {
            return refuse("A JSON web token could not be decoded");
        };
        let now = Timestamp::now();
        let from_now = |claim: &str| {
            claims[claim]
                .as_i64()
                .map(|second| second - now.as_second())
        };
        if !matches!(
            (from_now("iat"), from_now("exp")),
            (Some(..=0), Some(1..=600))
        ) {
            return refuse("'Expiration time' claim ('exp') is too far in the future");
        }
        if installation != INSTALLATION_ID.to_string() {
            return not_found();
        }
        let scope = call.json();
        if items(&scope, "/repositories")
            .iter()
            .any(|name| name != repository)
        {
            let text = "There is at least one repository that does not exist or is not accessible to the parent installation.";
            return message(StatusCode::UNPROCESSABLE_ENTITY, text);
        }
        if scope["permissions"].get("members").is_some() && !self.may_read_members {
            let text = "The permissions requested are not granted to this installation.";
            return message(StatusCode::UNPROCESSABLE_ENTITY, text);
        }
        let token = format!("ghs_{}_{}.a-b_c", self.tokens.len(), "Sandb0x".repeat(72));
        let expiry = now + self.token_lifetime.unwrap_or(SignedDuration::from_hours(1));
        let permissions = scope.get("permissions").cloned().unwrap_or_else(everything);
        self.tokens.insert(
            token.clone(),
            (
                Caller {
                    login: "stanch[bot]".into(),
                    permissions,
                },
                expiry,
            ),
        );
        (
            StatusCode::CREATED,
            Json(json!({"token": token, "expires_at": crate::stamp(expiry)})),
        )
            .into_response()
    }
}
