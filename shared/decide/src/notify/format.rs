//! A notice in each receiver's format and within its limits. A workload's words can never become
//! a mention, a link's label or markup.

use jiff::Timestamp;
use serde_json::{Map, Value, json};
use stanch_api::{Severity, Thread};
use stanch_redact::Redacted;

use super::{Notice, Purpose};
use crate::markdown;

/// How many incidents the generic webhook lists in full. `total` counts them all.
const MAX_LISTED: usize = 100;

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

/// A label and an address for each link, with nothing in the address that could end a link.
fn links(notice: &Notice) -> impl Iterator<Item = (String, String)> {
    let escape = |c: char| match c {
        ' ' | '\n' | '<' | '>' | '|' | '(' | ')' | '"' | '`' | '\\' => {
            format!("%{:02X}", u32::from(c))
        }
        _ => c.into(),
    };
    let links = notice.links.iter();
    links.map(move |link| (fit(&link.label, 120, as_is), fit(&link.url, 600, escape)))
}

/// As many links as fit whole in `max_bytes`.
fn markdown_links(notice: &Notice, max_bytes: usize) -> Option<String> {
    let mut length = 0;
    let links: Vec<_> = links(notice)
        .map(|(label, url)| format!("[{label}]({url})"))
        .take_while(|link| {
            length += link.len() + 2;
            length <= max_bytes
        })
        .collect();
    (!links.is_empty()).then(|| links.join(", "))
}

pub fn slack(notice: &Notice) -> Value {
    let plain = |text: &str, max| json!({ "type": "plain_text", "text": fit(text, max, for_slack), "emoji": false });
    let mut blocks = vec![json!({ "type": "header", "text": plain(&notice.title, 150) })];
    blocks.extend(notice.sections.iter().map(|(label, text)| {
        let separator = if text.contains('\n') { '\n' } else { ' ' };
        json!({ "type": "section", "text": plain(&format!("{label}:{separator}{text}"), 3000) })
    }));
    blocks.extend(links(notice).map(|(label, url)| {
        let text = format!("<{}|{label}>", url.replace('&', "&amp;"));
        json!({ "type": "section", "text": { "type": "mrkdwn", "text": text, "verbatim": true } })
    }));
    json!({
        "text": fit(&notice.title, 500, for_slack),
        "mrkdwn": false,
        "unfurl_links": false,
        "blocks": blocks,
    })
}

/// What an alert and a change event have in common.
fn pager_duty_event(notice: &Notice) -> Value {
    let subject = match notice.incidents.as_slice() {
        [one] => one.subject.to_string(),
        _ => "stanch".to_owned(),
    };
    let place = notice.cluster.as_ref().map(|name| format!(" in {name}"));
    let details = notice.sections.iter();
    let details: Map<_, _> = details
        .map(|(label, text)| (label.to_string(), json!(text)))
        .collect();
    let links = links(notice).map(|(label, url)| json!({ "href": url, "text": label }));
    json!({
        "links": links.collect::<Vec<_>>(),
        "payload": {
            "summary": fit(&notice.title, 1024, as_is),
            "source": fit(&(subject + &place.unwrap_or_default()), 255, as_is),
            "custom_details": details,
        },
    })
}

/// An Events API v2 body, without its routing key. An update is a change event, because a second
/// trigger would page a responder who has resolved the alert.
pub fn pager_duty(notice: &Notice, purpose: Purpose, thread: &Thread, now: Timestamp) -> Value {
    let mut event = pager_duty_event(notice);
    match purpose {
        Purpose::End => return json!({ "event_action": "resolve", "dedup_key": thread.key }),
        Purpose::Update => event["payload"]["timestamp"] = json!(now),
        Purpose::Open => {
            event["event_action"] = "trigger".into();
            event["dedup_key"] = thread.key.as_str().into();
            event["client"] = "Stanch".into();
            event["payload"]["severity"] = json!(match notice.severity {
                Severity::Critical => "critical",
                Severity::High => "error",
                Severity::Medium => "warning",
                Severity::Low => "info",
            });
            if let Some(cluster) = &notice.cluster {
                event["payload"]["group"] = cluster.as_str().into();
            }
        }
    }
    event
}

/// A reply in a Slack thread. The first message, which is kept current, has the rest.
pub fn slack_reply(notice: &Notice) -> Value {
    let mut short = notice.clone();
    let is_news = |label: &str| ["Change", "Verdict", "Next step"].contains(&label);
    short.sections.retain(|(label, _)| is_news(label));
    let mut reply = slack(&short);
    reply["reply_broadcast"] = notice.is_worse.into();
    reply
}

pub fn generic(notice: &Notice, now: Timestamp) -> Value {
    let total = notice.incidents.len();
    json!({
        "version": 1,
        "id": notice.id,
        "sentAt": now,
        "type": if total == 1 { "incident" } else { "digest" },
        "cluster": notice.cluster,
        "title": notice.title,
        "severity": notice.severity,
        "resolved": notice.is_resolved,
        "failing": notice.is_failing,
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
    let open = links(notice)
        .map(|(label, url)| json!({ "type": "Action.OpenUrl", "title": label, "url": url }));
    json!({
        "type": "message",
        "attachments": [{
            "contentType": "application/vnd.microsoft.card.adaptive",
            "content": {
                "$schema": "http://adaptivecards.io/schemas/adaptive-card.json",
                "type": "AdaptiveCard",
                "version": "1.4",
                "body": body,
                "actions": open.collect::<Vec<_>>(),
            },
        }],
    })
}

/// One embed. Its fields, title and links stay under its 6,000 characters.
pub fn discord(notice: &Notice) -> Value {
    let share = 4500 / notice.sections.len().max(1);
    let fields = notice.sections.iter();
    let fields: Vec<_> = fields
        .map(|(label, text)| {
            let name = fit(label, 120, for_discord);
            let value = fit(text, share.saturating_sub(name.len()).min(800), for_discord);
            json!({ "name": name, "value": value })
        })
        .collect();
    let mut embed = json!({
        "title": fit(&notice.title, 256, as_is),
        "color": if notice.is_failing { 0x00da_3633 } else { 0x002e_a043 },
        "fields": fields,
    });
    if let Some(links) = markdown_links(notice, 1200) {
        embed["description"] = links.into();
    }
    json!({ "embeds": [embed], "allowed_mentions": { "parse": [] } })
}

/// Markdown for an issue or a comment.
pub fn issue(notice: &Notice) -> Redacted {
    let sections = notice.sections.iter();
    let sections = sections.map(|(label, text)| {
        format!(
            "**{}**\n\n{}",
            markdown::text(label),
            markdown::block("text", text)
        )
    });
    sections
        .chain(markdown_links(notice, usize::MAX))
        .collect::<Vec<_>>()
        .join("\n\n")
        .into()
}
