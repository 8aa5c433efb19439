//! Credentials that their own shape gives away.

use std::ops::Range;

use crate::SecretKind::{ApiToken, ChatToken, CloudKey, GitToken, Jwt, PrivateKey};
use crate::random::looks_generated;
use crate::text::{Bytes, is_base64, is_base64url, run_end, run_start, starts_word};
use crate::{Hit, SecretKind};

/// What follows a prefix. No length is fixed, because issuers lengthen their tokens.
#[derive(Clone, Copy)]
enum Body {
    /// At least this many letters, digits and `-_.`.
    Any(usize),
    /// The same, where the prefix could also start a name such as `sk-learn-worker`.
    Random(usize),
    AwsKeyId,
    Base64,
}

fn formats(first: u8) -> &'static [(&'static str, Body, SecretKind)] {
    use Body::{Any, AwsKeyId, Base64, Random};
    match first {
        b'A' => &[
            ("AKIA", AwsKeyId, CloudKey),
            ("ASIA", AwsKeyId, CloudKey),
            ("AIza", Any(30), CloudKey),
            ("ATATT", Any(30), ApiToken),
            ("ATBB", Random(24), GitToken),
            ("AGE-SECRET-KEY-1", Any(20), PrivateKey),
        ],
        b'G' => &[("GOCSPX-", Any(20), CloudKey)],
        b'I' => &[("IQoJb3JpZ2lu", Base64, CloudKey)],
        // PEM keys as a Secret or a kubeconfig holds them: PKCS#8, RSA, EC and OpenSSH.
        b'L' => &[
            ("LS0tLS1CRUdJTiBQUklWQVRF", Base64, PrivateKey),
            ("LS0tLS1CRUdJTiBSU0EgUFJJ", Base64, PrivateKey),
            ("LS0tLS1CRUdJTiBFQyBQUklW", Base64, PrivateKey),
            ("LS0tLS1CRUdJTiBPUEVOU1NI", Base64, PrivateKey),
        ],
        b'S' => &[("SG.", Random(40), ApiToken)],
        b'd' => &[
            ("dop_v1_", Any(30), CloudKey),
            ("dckr_pat_", Any(20), ApiToken),
        ],
        b'g' => &[
            ("ghp_", Any(16), GitToken),
            ("gho_", Any(16), GitToken),
            ("ghu_", Any(16), GitToken),
            ("ghs_", Any(16), GitToken),
            ("ghr_", Any(16), GitToken),
            ("github_pat_", Any(20), GitToken),
            ("glpat-", Any(16), GitToken),
            ("gldt-", Random(20), GitToken),
            ("glrt-", Random(20), GitToken),
            ("glptt-", Random(20), GitToken),
            ("glcbt-", Random(20), GitToken),
            ("gloas-", Random(20), GitToken),
            ("glsa_", Random(30), ApiToken),
        ],
        b'h' => &[
            ("hf_", Random(30), ApiToken),
            ("hvs.", Random(20), ApiToken),
        ],
        b'k' => &[("k8s-aws-v1.", Any(30), CloudKey)],
        b'n' => &[("npm_", Random(30), ApiToken)],
        b'p' => &[("pypi-AgE", Any(30), ApiToken)],
        b'r' => &[("rk_live_", Any(16), ApiToken)],
        b's' => &[
            ("sk-", Random(20), ApiToken),
            ("sk_live_", Any(16), ApiToken),
            ("sk_test_", Any(16), ApiToken),
        ],
        b'w' => &[("whsec_", Any(20), ApiToken)],
        b'x' => &[
            ("xoxb-", Any(10), ChatToken),
            ("xoxp-", Any(10), ChatToken),
            ("xoxa-", Any(10), ChatToken),
            ("xoxe-", Any(10), ChatToken),
            ("xoxr-", Any(10), ChatToken),
            ("xoxs-", Any(10), ChatToken),
            ("xapp-1-", Random(20), ChatToken),
        ],
        b'y' => &[("ya29.", Any(20), CloudKey)],
        _ => &[],
    }
}

pub fn find(text: &str, hits: &mut Vec<Hit>) {
    let bytes = text.as_bytes();
    let mut scanned = 0;
    for Range { start, .. } in Bytes::ALPHANUMERIC.runs(bytes) {
        let formats = formats(bytes[start]).iter();
        let found = formats
            .filter(|(prefix, ..)| {
                start >= scanned && bytes.get(start + 1) == prefix.as_bytes().get(1)
            })
            .filter(|(prefix, ..)| bytes[start..].starts_with(prefix.as_bytes()))
            .find_map(|&(prefix, body, kind)| {
                Some((body_end(bytes, start + prefix.len(), body)?, kind))
            });
        if let Some((end, kind)) = found {
            scanned = end;
            let kind = (!is_example(&text[start..end])).then_some(kind);
            hits.push(Hit {
                span: start..end,
                kind,
            });
        }
    }
    if text.contains("eyJ") {
        find_jwts(text, hits);
    }
    if text.contains("Q~") {
        find_entra_secrets(text, hits);
    }
}

/// Help texts show what a token looks like, and names can start like one.
fn is_example(token: &str) -> bool {
    let is_written =
        !token.contains(|c: char| c.is_ascii_digit()) && !looks_generated(token.as_bytes());
    is_written
        || ["EXAMPLE", "xxxxxx", "XXXXXX"]
            .iter()
            .any(|filler| token.contains(filler))
}

fn is_token_byte(byte: u8) -> bool {
    is_base64url(byte) || byte == b'.'
}

/// The end of a token, less the full stop of a sentence.
fn token_end(text: &[u8], start: usize) -> usize {
    let end = run_end(text, start, is_token_byte);
    end - text[start..end]
        .iter()
        .rev()
        .take_while(|&&byte| byte == b'.')
        .count()
}

fn body_end(text: &[u8], start: usize, body: Body) -> Option<usize> {
    // Judging by the head alone keeps a refusal cheap.
    let head = &text[start..text.len().min(start + 64)];
    let token = &head[..token_end(head, 0)];
    match body {
        Body::Any(length) => (token.len() >= length).then(|| token_end(text, start)),
        Body::Random(length) => {
            (token.len() >= length && looks_generated(token)).then(|| token_end(text, start))
        }
        Body::AwsKeyId => {
            let length = run_end(head, 0, |b| b.is_ascii_uppercase() || b.is_ascii_digit());
            (length == 16).then_some(start + length)
        }
        Body::Base64 => Some(run_end(text, start, is_base64)),
    }
}

/// A JWT starts with the base64 of `{"`. One that lost its signature still counts.
fn find_jwts(text: &str, hits: &mut Vec<Hit>) {
    let bytes = text.as_bytes();
    let mut scanned = 0;
    for (at, _) in text.match_indices("eyJ") {
        if at < scanned || !starts_word(bytes, at) {
            continue;
        }
        scanned = token_end(bytes, at);
        let mut parts = text[at..scanned].split('.');
        if parts.next().is_some_and(|header| header.len() >= 12) && parts.next().is_some() {
            hits.push(Hit::sure(at..scanned, Jwt));
        }
    }
}

/// The secret of an Azure application has `Q~` after its first four characters.
fn find_entra_secrets(text: &str, hits: &mut Vec<Hit>) {
    let (bytes, belongs) = (text.as_bytes(), |byte| is_token_byte(byte) || byte == b'~');
    for (at, _) in text.match_indices("Q~") {
        let start = run_start(bytes, at, 5, belongs);
        let end = run_end(&bytes[..bytes.len().min(at + 64)], at, belongs);
        if at - start == 4 && bytes[at - 1].is_ascii_digit() && end - start >= 37 {
            hits.push(Hit::sure(start..end, CloudKey));
        }
    }
}
