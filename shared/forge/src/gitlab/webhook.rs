//! GitLab's webhooks, which carry a signature, a secret token, or both.

use aws_lc_rs::{constant_time, digest};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use crate::webhook::{Delivery, Notice, is_signed};

/// How far a signature's time may be from ours, so that a recorded call soon becomes useless.
const TOLERANCE_SECONDS: u64 = 5 * 60;
/// More than one is sent only while a token is being replaced. Each costs a pass over the body.
const MAX_SIGNATURES: usize = 4;

pub fn is_authentic(delivery: &Delivery, secret: &str) -> bool {
    has_signature(delivery, secret) == Some(true) || has_secret_token(delivery, secret)
}

/// A signing token signs as the Standard Webhooks specification says.
fn has_signature(delivery: &Delivery, secret: &str) -> Option<bool> {
    let header = delivery.header;
    let key = BASE64_STANDARD.decode(secret.strip_prefix("whsec_")?).ok();
    let key = key.filter(|key| !key.is_empty())?;
    let (id, sent_at) = (header("webhook-id")?, header("webhook-timestamp")?);
    let age = delivery
        .received_at
        .as_second()
        .abs_diff(sent_at.parse().ok()?);
    let message = [format!("{id}.{sent_at}.").as_bytes(), delivery.body].concat();
    let mut signatures = header("webhook-signature")?
        .split(' ')
        .filter_map(|entry| BASE64_STANDARD.decode(entry.strip_prefix("v1,")?).ok())
        .take(MAX_SIGNATURES);
    Some(
        age <= TOLERANCE_SECONDS
            && signatures.any(|signature| is_signed(&key, &message, &signature)),
    )
}

/// A secret token is sent as it is. Comparing digests hides its length too.
fn has_secret_token(delivery: &Delivery, secret: &str) -> bool {
    (delivery.header)("x-gitlab-token").is_some_and(|token| {
        let [sent, known] =
            [token, secret].map(|text| digest::digest(&digest::SHA256, text.as_bytes()));
        constant_time::verify_slices_are_equal(sent.as_ref(), known.as_ref()).is_ok()
    })
}

pub fn notice(payload: &Value) -> Option<Notice> {
    let branches = [
        "/object_attributes/source_branch",
        "/merge_request/source_branch",
        "/object_attributes/ref",
    ];
    Notice::find(payload, "/project/web_url", &branches)
}

#[cfg(test)]
mod tests {
    use super::*;

    // The test vector of Standard Webhooks.
    const KEY: &str = "MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw";
    const SENT_AT: i64 = 1_614_265_330;
    const BODY: &str = r#"{"test": 2432232314}"#;
    const SIGNATURE: &str = "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE=";

    fn accepts(key: &str, signature: &str, body: &str, age: i64) -> bool {
        let sent_at = SENT_AT.to_string();
        let delivery = Delivery {
            header: &|name| match name {
                "webhook-id" => Some("msg_p5jXN8AQM9LWM0D4loKWxJek"),
                "webhook-timestamp" => Some(&sent_at),
                "webhook-signature" => Some(signature),
                _ => None,
            },
            body: body.as_bytes(),
            received_at: jiff::Timestamp::from_second(SENT_AT + age).unwrap(),
        };
        is_authentic(&delivery, &format!("whsec_{key}"))
    }

    #[test]
    fn a_signing_token_admits_only_a_recent_signature_over_the_same_body() {
        assert!(accepts(KEY, SIGNATURE, BODY, 0));
        assert!(accepts(
            KEY,
            &format!("v1,AAAA v2,x {SIGNATURE}"),
            BODY,
            300
        ));
        assert!(!accepts(KEY, SIGNATURE, BODY, 301));
        assert!(!accepts(KEY, SIGNATURE, BODY, -301));
        assert!(!accepts(KEY, SIGNATURE, "{}", 0));
        assert!(!accepts(KEY, &SIGNATURE.replace("v1", "v2"), BODY, 0));
        assert!(!accepts(&KEY.replace('M', "N"), SIGNATURE, BODY, 0));
        assert!(!accepts("", SIGNATURE, BODY, 0));
    }
}
