//! A notice in each receiver's format and within its limits. A workload's words can never become
//! a mention, a link's label or markup.

use jiff::Timestamp;
use serde_json::{Map, Value, json};
use stanch_api::{Severity, Thread};
use stanch_redact::Redacted;

use super::Notice;

/// How many incidents the generic webhook lists in full. `total` counts them all.
const MAX_LISTED: usize = 100;
const OPEN_PULL_REQUEST: &str = "Open the pull request";

/// `text`, escaped one character at a time, in at most `max_bytes` and with no escape cut in two.
fn fit(text: &str, max_bytes: usize, escape: fn(char) -> String) -> String {
    let mut fitted = String::new();
    for piece in text
        .chars()
        .filter(|c| !c.is_control() || *c == '\n')
        .map(escape)
    {
        if fitted.len() + piece.len() + '…'.len_utf8() > max_bytes {
            fitted.push('…');
            break;
        }
        fitted.push_str(&piece);
    }
    fitted
}

fn as_is(c: char) -> String {
    c.into()
}

fn for_slack(c: char) -> String {
    match c {
        '&' => "&amp;".into(),
        '<' => "&lt;".into(),
        '>' => "&gt;".into(),
        _ => c.into(),
    }
}

fn for_discord(c: char) -> String {
    if "\\*_~`|<>[]#@".contains(c) {
        format!("\\{c}")
    } else {
        c.into()
    }
}

/// The pull request's address, with nothing in it that could end a link.
fn link(notice: &Notice) -> Option<String> {
    let escape = |c: char| match c {
        ' ' | '\n' | '<' | '>' | '|' | '(' | ')' | '"' | '`' => format!("%{:02X}", u32::from(c)),
        _ => c.into(),
    };
    Some(fit(notice.pull_request.as_ref()?, 2048, escape))
}

pub fn slack(notice: &Notice) -> Value {
    let plain = |text: &str, max| json!({ "type": "plain_text", "text": fit(text, max, for_slack), "emoji": false });
    let mut blocks = vec![json!({ "type": "header", "text": plain(&notice.title, 150) })];
    blocks.extend(notice.sections.iter().map(|(label, text)| {
        let separator = if text.contains('\n') { '\n' } else { ' ' };
        json!({ "type": "section", "text": plain(&format!("{label}:{separator}{text}"), 3000) })
    }));
    blocks.extend(link(notice).map(|url| {
        let text = format!("<{}|{OPEN_PULL_REQUEST}>", url.replace('&', "&amp;"));
        json!({ "type": "section", "text": { "type": "mrkdwn", "text": text, "verbatim": true } })
    }));
    json!({
        "text": fit(&notice.title, 500, for_slack),
        "mrkdwn": false,
        "unfurl_links": false,
        "blocks": blocks,
    })
}

/// An Events API v2 body, without its routing key.
pub fn pager_duty(notice: &Notice, thread: &Thread) -> Value {
    if notice.is_resolved {
        return json!({ "event_action": "resolve", "dedup_key": thread.key });
    }
    let source = match notice.incidents.as_slice() {
        [one] => one.subject.to_string(),
        _ => "stanch".to_owned(),
    };
    let details = notice.sections.iter();
    let details: Map<_, _> = details
        .map(|(label, text)| ((*label).into(), json!(text)))
        .collect();
    let links = link(notice).map(|url| json!({ "href": url, "text": OPEN_PULL_REQUEST }));
    json!({
        "event_action": "trigger",
        "dedup_key": thread.key,
        "client": "Stanch",
        "links": Vec::from_iter(links),
        "payload": {
            "summary": fit(&notice.title, 1024, as_is),
            "source": source,
            "severity": match notice.severity {
                Severity::Critical => "critical",
                Severity::High => "error",
                Severity::Medium => "warning",
                Severity::Low => "info",
            },
            "custom_details": details,
        },
    })
}

pub fn generic(notice: &Notice, now: Timestamp) -> Value {
    let total = notice.incidents.len();
    json!({
        "version": 1,
        "id": notice.id,
        "sentAt": now,
        "type": if total == 1 { "incident" } else { "digest" },
        "title": notice.title,
        "severity": notice.severity,
        "resolved": notice.is_resolved,
        "total": total,
        "incidents": notice.incidents[..total.min(MAX_LISTED)],
    })
}

/// An Adaptive Card. A TextRun, unlike a TextBlock, is not read as Markdown.
pub fn teams(notice: &Notice) -> Value {
    let run = |text: &str, weight| json!({ "type": "TextRun", "text": fit(text, 2000, as_is), "weight": weight });
    let block = |runs: &[Value]| json!({ "type": "RichTextBlock", "inlines": runs });
    let mut body = vec![block(&[run(&notice.title, "Bolder")])];
    body.extend(
        notice.sections.iter().map(|(label, text)| {
            block(&[run(&format!("{label}: "), "Bolder"), run(text, "Default")])
        }),
    );
    let open = link(notice)
        .map(|url| json!({ "type": "Action.OpenUrl", "title": OPEN_PULL_REQUEST, "url": url }));
    json!({
        "type": "message",
        "attachments": [{
            "contentType": "application/vnd.microsoft.card.adaptive",
            "content": {
                "$schema": "http://adaptivecards.io/schemas/adaptive-card.json",
                "type": "AdaptiveCard",
                "version": "1.4",
                "body": body,
                "actions": Vec::from_iter(open),
            },
        }],
    })
}

/// One embed. Six fields of 900 and a title stay under its 6,000 characters.
pub fn discord(notice: &Notice) -> Value {
    let fields = notice.sections.iter();
    let fields: Vec<_> = fields
        .map(|(label, text)| json!({ "name": label, "value": fit(text, 900, for_discord) }))
        .collect();
    let mut embed = json!({
        "title": fit(&notice.title, 256, as_is),
        "color": if notice.is_resolved { 0x002e_a043 } else { 0x00da_3633 },
        "fields": fields,
    });
    if let Some(url) = link(notice) {
        embed["url"] = url.into();
    }
    json!({ "embeds": [embed], "allowed_mentions": { "parse": [] } })
}

/// Markdown for an issue or comment. Hosts act on no mention, reference or command in a fence.
pub fn issue(notice: &Notice) -> Redacted {
    let sections = notice.sections.iter().map(|(label, text)| {
        let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
        let fence = "`".repeat(longest_run.max(2) + 1);
        // GitLab looks for quick actions at the start of a line with its own idea of a fence.
        let text = fit(text, 8000, as_is).replace('\n', "\n ");
        format!("**{label}**\n\n{fence}text\n {text}\n{fence}")
    });
    let pull = link(notice).map(|url| format!("[{OPEN_PULL_REQUEST}]({url})"));
    sections.chain(pull).collect::<Vec<_>>().join("\n\n").into()
}
