//! GitHub's webhooks.

use serde_json::Value;

use crate::webhook::{Delivery, Notice};

pub fn is_authentic(delivery: &Delivery, secret: &str) -> bool {
    delivery.has_hex_signature("x-hub-signature-256", "sha256=", secret)
}

pub fn notice(payload: &Value) -> Option<Notice> {
    let branches = [
        "/pull_request/head/ref",
        "/check_suite/head_branch",
        "/check_run/check_suite/head_branch",
    ];
    Notice::find(payload, "/repository/html_url", &branches)
}
