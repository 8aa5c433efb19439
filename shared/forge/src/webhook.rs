//! Calls from a Git host. One only says where to look: what happened is then read from the host.

use aws_lc_rs::hmac;
use jiff::Timestamp;
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;

use crate::Provider;

/// What a call is about.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Notice {
    /// The repository's web URL, without `.git`.
    pub repository_url: String,
    /// The branch that was pushed, or that the pull request or check belongs to.
    pub branch: String,
}

pub(crate) struct Delivery<'a> {
    /// Looks a header up by its name in lower case.
    pub header: &'a dyn Fn(&str) -> Option<&'a str>,
    pub body: &'a [u8],
    pub received_at: Timestamp,
}

/// Whether the call was made by someone who knows `secret`. `header` looks one up by its name in
/// lower case.
pub fn is_authentic<'a>(
    secret: &SecretString,
    header: impl Fn(&str) -> Option<&'a str>,
    body: &[u8],
) -> bool {
    let secret = secret.expose_secret().trim_start_matches('\u{feff}').trim();
    let delivery = Delivery {
        header: &|name| header(name),
        body,
        received_at: Timestamp::now(),
    };
    let is_from = |provider: &Provider| (provider.host().is_authentic)(&delivery, secret);
    !secret.is_empty() && Provider::ALL.iter().any(is_from)
}

/// `None` for a call that concerns no branch, such as a ping or a tag.
pub fn parse(body: &[u8]) -> Option<Notice> {
    // A host can be set to send a form with the JSON in one field.
    let payload: Value = match url::form_urlencoded::parse(body).next() {
        Some((name, json)) if name == "payload" => serde_json::from_str(&json),
        _ => serde_json::from_slice(body),
    }
    .ok()?;
    Provider::ALL
        .iter()
        .find_map(|provider| (provider.host().notice)(&payload))
}

impl Notice {
    /// Takes the URL at one pointer, and the branch at the first of some others or from a push.
    pub(crate) fn find(payload: &Value, url: &str, branches: &[&str]) -> Option<Self> {
        let text = |pointer: &str| payload.pointer(pointer)?.as_str();
        let branch = branches
            .iter()
            .find_map(|pointer| text(pointer))
            .or_else(|| text("/ref")?.strip_prefix("refs/heads/"))?;
        Some(Self {
            repository_url: text(url)?.to_owned(),
            branch: branch.to_owned(),
        })
    }
}

/// Whether `signature` is the HMAC-SHA256 of `message`. It takes as long whatever is wrong.
pub(crate) fn is_signed(key: &[u8], message: &[u8], signature: &[u8]) -> bool {
    hmac::verify(&hmac::Key::new(hmac::HMAC_SHA256, key), message, signature).is_ok()
}

impl Delivery<'_> {
    pub(crate) fn has_hex_signature(&self, header: &str, prefix: &str, secret: &str) -> bool {
        (self.header)(header)
            .and_then(|value| hex::decode(value.strip_prefix(prefix)?).ok())
            .is_some_and(|signature| is_signed(secret.as_bytes(), self.body, &signature))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn accepts(secret: &str, name: &str, value: &str, body: &str) -> bool {
        is_authentic(
            &secret.into(),
            |wanted| (wanted == name).then_some(value),
            body.as_bytes(),
        )
    }

    #[test]
    fn only_the_right_signature_over_the_same_body_passes() {
        // The example in GitHub's documentation.
        let (secret, body) = ("It's a Secret to Everybody", "Hello, World!");
        let signature = "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17";
        let name = "x-hub-signature-256";
        assert!(accepts(secret, name, signature, body));
        assert!(!accepts(secret, name, signature, "Hello, World?"));
        assert!(!accepts("another", name, signature, body));
        assert!(!accepts(secret, name, &signature[..39], body));
        assert!(!accepts(secret, "x-other", signature, body));
    }

    #[test]
    fn a_gitlab_token_must_match_and_an_empty_secret_admits_nobody() {
        assert!(accepts("open\n", "x-gitlab-token", "open", ""));
        assert!(!accepts("open", "x-gitlab-token", "opens", ""));
        assert!(!accepts("", "x-gitlab-token", "", ""));
    }

    #[test]
    fn a_pull_request_whose_branch_gitea_has_deleted_still_names_it() {
        let branch_of = |head: Value| {
            let repository = serde_json::json!({"html_url": "https://git.test/a/b"});
            let event =
                serde_json::json!({"repository": repository, "pull_request": {"head": head}});
            parse(event.to_string().as_bytes()).unwrap().branch
        };
        let on_gitea = serde_json::json!({"ref": "refs/pull/1/head", "label": "stanch/web"});
        let on_github = serde_json::json!({"ref": "stanch/web", "label": "a:stanch/web"});
        assert_eq!([on_gitea, on_github].map(branch_of), ["stanch/web"; 2]);
    }

    #[test]
    fn a_form_is_read_like_json_and_a_tag_concerns_no_branch() {
        let push = r#"{"ref":"refs/heads/main","repository":{"html_url":"https://git.test/a/b"}}"#;
        let form = url::form_urlencoded::Serializer::new(String::new())
            .append_pair("payload", push)
            .finish();
        assert_eq!(parse(form.as_bytes()).unwrap().branch, "main");
        assert_eq!(parse(push.replace("heads", "tags").as_bytes()), None);
        assert_eq!(parse(b"not json"), None);
    }
}
