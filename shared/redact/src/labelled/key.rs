//! Which keys announce a secret.

use std::ops::Range;

use crate::text::{ends_with_ignoring_case, is_base64url, is_quote, run_start};

#[derive(Clone, Copy, PartialEq)]
pub enum Label {
    Password,
    Token,
    CloudKey,
    /// A `secret`, which in Kubernetes is more often a name than a value.
    SecretOrName,
}

/// How keys end, in lower case and without separators. The first match decides.
const LABELS: [(&[&str], Label); 5] = [
    (
        &[
            "pullsecret",
            "existingsecretkey",
            "existingsecret",
            "tlssecret",
            "certsecret",
        ],
        Label::SecretOrName,
    ),
    (
        &["password", "passwd", "passphrase", "pwd", "requirepass"],
        Label::Password,
    ),
    (
        &["accesskey", "accountkey", "amzsignature", "googsignature"],
        Label::CloudKey,
    ),
    (
        &[
            "token",
            "apikey",
            "secretkey",
            "privatekey",
            "signingkey",
            "encryptionkey",
            "masterkey",
            "licensekey",
            "secretkeybase",
            "keydata",
            "clientsecret",
            "appsecret",
            "apisecret",
            "jwtsecret",
            "signingsecret",
            "sessionsecret",
            "sharedsecret",
        ],
        Label::Token,
    ),
    (&["secret", "routingkey"], Label::SecretOrName),
];

pub const MAX_KEY: usize = 64;

/// The key that ends at `end`, perhaps with a closing quote, which may be escaped.
pub fn key_before(text: &[u8], end: usize) -> Range<usize> {
    let end = run_start(text, end, 4, |b| is_quote(b) || matches!(b, b'\\' | b'\r'));
    run_start(text, end, MAX_KEY, |b| is_base64url(b) || b == b'.')..end
}

pub fn label(key: &[u8]) -> Option<Label> {
    let mut buffer = [0; MAX_KEY];
    let mut length = 0;
    for byte in key.iter().filter(|byte| byte.is_ascii_alphanumeric()) {
        buffer[length] = byte.to_ascii_lowercase();
        length += 1;
    }
    let squashed = &buffer[..length];
    if key.ends_with(b"_PASS") || key.ends_with(b"_pass") && !key.ends_with(b"proxy_pass") {
        return Some(Label::Password);
    }
    // Manifests use this for the name of an entry in a Secret.
    if key == b"secretKey" {
        return Some(Label::SecretOrName);
    }
    // These hold a directory or a page cursor.
    if matches!(key, b"PWD" | b"OLDPWD") || squashed.ends_with(b"pagetoken") {
        return None;
    }
    let row = LABELS
        .iter()
        .position(|(ends, _)| ends.iter().any(|end| squashed.ends_with(end.as_bytes())))?;
    // A variable such as `COOKIE_SECRET` holds the secret itself.
    Some(if row > 0 && key.ends_with(b"_SECRET") {
        Label::Token
    } else {
        LABELS[row].1
    })
}

/// The `DB_PASSWORD` of a container's `name: DB_PASSWORD, value: x`, in YAML or JSON.
pub fn variable_name(text: &[u8], value_key: usize) -> Option<Range<usize>> {
    let is_gap = |b: u8| b.is_ascii_whitespace() || is_quote(b) || b",\\:".contains(&b);
    let name = key_before(text, run_start(text, value_key, MAX_KEY, is_gap));
    ends_with_ignoring_case(&text[..run_start(text, name.start, 8, is_gap)], "name").then_some(name)
}
