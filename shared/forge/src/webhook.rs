//! Calls from a Git host. One only says where to look: what happened is then read from the host.

use aws_lc_rs::{constant_time, hmac};
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;

/// What a call is about.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Notice {
    /// The repository's web URL, without `.git`.
    pub repository_url: String,
    /// The branch that was pushed, or that the pull request or check belongs to.
    pub branch: String,
}

/// Whether the call was made by someone who knows `secret`. `header` looks one up by its name in
/// lower case.
pub fn is_authentic<'a>(
    secret: &SecretString,
    header: impl Fn(&str) -> Option<&'a str>,
    body: &[u8],
) -> bool {
    let secret = secret.expose_secret().trim().as_bytes();
    let key = hmac::Key::new(hmac::HMAC_SHA256, secret);
    if secret.is_empty() {
        false
    } else if let Some(signature) = header("x-hub-signature-256") {
        let signature = signature
            .strip_prefix("sha256=")
            .and_then(|digits| hex::decode(digits).ok());
        signature.is_some_and(|signature| hmac::verify(&key, body, &signature).is_ok())
    } else {
        // GitLab sends the secret itself. Comparing digests hides its length too.
        let digest = |text| hmac::sign(&key, text);
        header("x-gitlab-token").is_some_and(|token| {
            constant_time::verify_slices_are_equal(
                digest(token.as_bytes()).as_ref(),
                digest(secret).as_ref(),
            )
            .is_ok()
        })
    }
}

/// `None` for a call that concerns no branch, such as a ping or a tag.
pub fn parse(body: &[u8]) -> Option<Notice> {
    // GitHub's default content type is a form with the JSON in one field.
    let payload: Value = match url::form_urlencoded::parse(body).next() {
        Some((name, json)) if name == "payload" => serde_json::from_str(&json),
        _ => serde_json::from_slice(body),
    }
    .ok()?;
    let first = |pointers: &[&str]| {
        pointers
            .iter()
            .find_map(|pointer| payload.pointer(pointer)?.as_str())
    };
    let repository_url = first(&["/project/web_url", "/repository/html_url"])?;
    let branch = match first(&["/pull_request/head/ref"]) {
        // Gitea keeps the name of a deleted branch only in the label.
        Some(head) if head.starts_with("refs/pull/") => first(&["/pull_request/head/label"])?,
        Some(head) => head,
        None => first(&[
            "/object_attributes/source_branch",
            "/merge_request/source_branch",
            "/object_attributes/ref",
            "/check_suite/head_branch",
            "/check_run/check_suite/head_branch",
        ])
        .or_else(|| first(&["/ref"])?.strip_prefix("refs/heads/"))?,
    };
    Some(Notice {
        repository_url: repository_url.to_owned(),
        branch: branch.to_owned(),
    })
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
