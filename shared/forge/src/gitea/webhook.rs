//! Gitea's webhooks.

use serde_json::Value;

use crate::webhook::{Delivery, Notice};

pub fn is_authentic(delivery: &Delivery, secret: &str) -> bool {
    delivery.has_hex_signature("x-gitea-signature", "", secret)
}

pub fn notice(payload: &Value) -> Option<Notice> {
    let find = |branch| Notice::find(payload, "/repository/html_url", &[branch]);
    match find("/pull_request/head/ref")? {
        // The name of a deleted branch is kept only in the label.
        notice if notice.branch.starts_with("refs/pull/") => find("/pull_request/head/label"),
        notice => Some(notice),
    }
}
