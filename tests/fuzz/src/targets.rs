//! Each parser, and what must be true of it for any input. A check says whether the input was accepted.

use anyhow::{Context as _, Result, ensure};
use serde_json::{Value, json};
use stanch_api::{Message, names};
use stanch_decide::{
    detection::{alert::Alerts, mask},
    remediation::paths,
};
use stanch_gitops::yaml::{self, Step};
use stanch_quantity::Bytes;
use stanch_redact::{MASK, Redacted};

pub struct Target {
    pub name: &'static str,
    pub(crate) check: fn(&str) -> Result<bool>,
    pub(crate) corpus: &'static str,
    pub(crate) separator: &'static str,
    pub(crate) words: &'static [&'static str],
}

const MESSAGES: &str = include_str!("../../../shared/decide/src/detection/tests/messages.txt");

#[rustfmt::skip]
pub const TARGETS: [Target; 7] = [
    Target {
        name: "yaml", check: yaml_spans, corpus: include_str!("../corpus/yaml.txt"), separator: "====\n",
        words: &["a: ", "- ", "? ", ": ", "&a ", "*a", "<<: *a", "!!str ", "|\n", ">-\n", "|2+\n", "{", "}", "[", "]",
            ", ", " # c", "#", "---\n", "...\n", "  ", "\n  ", "~", "''", "{}", "[]", "256Mi"],
    },
    Target {
        name: "quantity", check: quantity, corpus: "128Mi 1.5Gi .5G +1e9 1.29E+8 1288490188800m 15Ei 0", separator: " ",
        words: &["Ki", "Mi", "Ti", "Ei", "E", "e", "e-", "m", "n", "k", ".", "+", "9", "000"],
    },
    Target {
        name: "glob", check: glob, separator: "\n",
        corpus: "apps/** apps/shop/a.yaml\napps/*/a*.yaml apps/b/ab.yaml\na/**/b/*.yml a/c/b/d.yml\na/*a*b*.yaml a/aabb.yaml",
        words: &["*", "**", "/", "/**/", "a", "b", ".", "..", ".yaml", "-"],
    },
    Target {
        name: "mask", check: masking, corpus: MESSAGES, separator: "\n",
        words: &["[", "]", "(", ")", "{", "}", ": ", ". ", ", ", "::", "10.0.0.1", ":8080", "-7d9f8b6c5d-x2k4q", "node ",
            "1.5s", "2026-01-02T03:04:05Z", "rpc error: code = ", " desc = ", "sha256:", "<n>", "_", "0x"],
    },
    Target {
        name: "redact", check: redaction, corpus: include_str!("../corpus/redact.txt"), separator: "\n",
        words: &["password", "token", "=", ": ", "Bearer ", "Basic ", "://", "@", "-----BEGIN ", "PRIVATE KEY-----", "-----END ",
            MASK, "eyJ", ".", "AKIA", "xoxb-", "4111 ", "1111", "%40", "\\\"", "\\n", "q7Zr2LmX9vKd4TbW", "--"],
    },
    Target {
        name: "git-webhook", check: git_webhook, corpus: include_str!("../corpus/git-webhook.txt"), separator: "\n",
        words: &["payload=", "%22", "%", "&", "refs/heads/", "refs/pull/", ".git", "/", "@", ":", "//", "null", "[", "\\ud800"],
    },
    Target {
        name: "alertmanager", check: alertmanager, corpus: include_str!("../corpus/alertmanager.txt"), separator: "\n",
        words: &["\"pod\":\"a-b\",", "\"node\":\"n\",", "\"namespace\":\"\",", "\"job_name\":\"j-1\",", "-", "/", "..", "9999", "null",
            "password=q7Zr2LmX9vKd ", "\\u0000", "\\n"],
    },
];

/// An edit is refused, or it sets its value and changes no other.
fn yaml_spans(text: &str) -> Result<bool> {
    const NEW: &str = "7919Gi";
    let Ok(before) = yaml::documents(text.as_bytes()) else {
        return Ok(false);
    };
    let leaves = before.iter().enumerate().flat_map(|(at, document)| {
        let leaves = yaml::leaves(document).into_iter();
        leaves.map(move |(route, _)| (at, route))
    });
    let leaves: Vec<_> = leaves.filter(|(_, route)| !route.0.is_empty()).collect();
    let Some((document, route)) = leaves.get(text.len() % leaves.len().max(1)) else {
        return Ok(false);
    };
    let mut beside = route.clone();
    let step = match beside.0.pop() {
        Some(Step::Key(_)) => Step::Key("added".into()),
        _ => Step::Append,
    };
    for route in [route.clone(), beside.then(step)] {
        let Some(edited) = yaml::put(text, *document, &route, &NEW.into()) else {
            continue;
        };
        let mut expected = before.clone();
        *place(&mut expected[*document], &route.0).context("no such place")? = NEW.into();
        let after = yaml::documents(edited.as_bytes())?;
        ensure!(after == expected, "setting {route} gave {edited:?}");
    }
    Ok(true)
}

fn place<'a>(value: &'a mut Value, steps: &[Step]) -> Option<&'a mut Value> {
    steps.iter().try_fold(value, |value, step| match step {
        Step::Key(key) => Some(&mut value[key]),
        Step::Index(index) => value.get_mut(index),
        _ => {
            let items = value.as_array_mut()?;
            items.push(Value::Null);
            items.last_mut()
        }
    })
}

/// It agrees with floating point as far as that is exact, and printing loses nothing.
#[expect(clippy::cast_precision_loss, reason = "the comparison allows for it")]
fn quantity(text: &str) -> Result<bool> {
    let Ok(bytes) = text.parse::<Bytes>() else {
        return Ok(false);
    };
    ensure!(
        bytes.to_string().parse() == Ok(bytes),
        "{bytes} reads back differently"
    );
    let binary = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"].into_iter().zip(1..);
    let decimal = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"]
        .into_iter()
        .zip(-3..);
    let binary = binary.map(|(unit, power)| (unit, 1024_f64.powi(power)));
    let mut units = binary.chain(decimal.map(|(unit, power)| (unit, 1000_f64.powi(power))));
    let value =
        units.find_map(|(unit, size)| Some(text.strip_suffix(unit)?.parse::<f64>().ok()? * size));
    let value = value.context("it is no number with a unit")?;
    ensure!(
        (bytes.0 as f64 - value).abs() <= 1.0 + value * 1e-12,
        "{bytes} is not {value}"
    );
    Ok(true)
}

/// Both kinds of pattern agree with a plain recursive reading of their rules.
fn glob(input: &str) -> Result<bool> {
    fn fits<T: PartialEq>(pattern: &[T], text: &[T], any: &T, same: fn(&T, &T) -> bool) -> bool {
        match pattern.split_first() {
            None => text.is_empty(),
            Some((first, rest)) if first == any => {
                (0..=text.len()).any(|skip| fits(rest, &text[skip..], any, same))
            }
            Some((first, rest)) => text
                .split_first()
                .is_some_and(|(own, text)| same(first, own) && fits(rest, text, any, same)),
        }
    }
    fn is_like(pattern: &str, text: &str) -> bool {
        fits(pattern.as_bytes(), text.as_bytes(), &b'*', u8::eq)
    }

    let (pattern, path) = input.split_once(' ').unwrap_or((input, ""));
    let is_allowed = paths::is_allowed(&[pattern.into()], path);
    let is_named = names::is_like(pattern, path);
    // The reading above takes exponential time.
    if pattern.matches('*').count() > 5 || path.len() > 40 {
        return Ok(false);
    }
    ensure!(
        is_named == is_like(pattern, path),
        "is_like says {is_named}"
    );

    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_.-*/".contains(c);
    let mut wanted: Vec<_> = pattern.split('/').collect();
    if !pattern.chars().all(is_plain) || wanted.contains(&"") || wanted[0].contains('*') {
        // The API server refuses such a pattern.
        return Ok(false);
    }
    if wanted.last() == Some(&"**") {
        wanted.push("*");
    }
    let segments: Vec<_> = path.split('/').collect();
    let is_covered = fits(&wanted, &segments, &"**", |pattern, text| {
        is_like(pattern, text)
    });
    let expected = is_covered && paths::is_plain_yaml_path(path);
    ensure!(is_allowed == expected, "is_allowed says {is_allowed}");
    Ok(is_allowed || is_named)
}

/// A symptom is one line, of a size in proportion to its message.
fn masking(message: &str) -> Result<bool> {
    let masked = mask::mask(message, "web-7d9f8b6c5d-x2k4q");
    ensure!(
        !masked.contains(char::is_control),
        "{masked:?} is not one line"
    );
    let longest = masked.len().max(mask::canonical(&masked).len());
    ensure!(longest <= 4 * message.len(), "{masked:?} has grown");
    Ok(true)
}

/// Stored text reads back the same, cut or not, and no surroundings hide a token.
fn redaction(text: &str) -> Result<bool> {
    let (redacted, kinds) = Redacted::scan(text);
    ensure!(
        kinds.is_empty() || redacted.contains(MASK),
        "it has a finding and no mask"
    );
    ensure!(!redacted.contains('\x1b'), "it keeps a terminal code");
    let at = text.floor_char_boundary(text.len() * 5 / 8);
    for kept in [redacted.clone(), redacted.truncated(at)] {
        let (again, found) = Redacted::scan(&kept);
        ensure!(
            again == kept && found.is_empty(),
            "{kept:?} reads back as {again:?}"
        );
    }
    let secret = "Zx81KpQw7RtY2mNb5VcL9sDf3GhJ6aEu4TiO";
    let planted = Redacted::new(format!(
        "{} gh{}_{secret} {}",
        &text[..at],
        'p',
        &text[at..]
    ));
    ensure!(!planted.contains(secret), "{planted:?} keeps a token");
    Ok(!kinds.is_empty())
}

/// A body, which is read before its signature is checked, gives a notice or none.
fn git_webhook(body: &str) -> Result<bool> {
    let Some(notice) = stanch_forge::webhook::parse(body.as_bytes()) else {
        return Ok(false);
    };
    let (url, listed) = (&notice.repository_url, "https://git.test/shop/gitops");
    let is_listed = stanch_gitops::same_repository(listed, url);
    let lower = url.to_lowercase();
    ensure!(
        !is_listed || lower.contains("git"),
        "{url} passes for {listed}"
    );
    Ok(true)
}

/// Each message survives the queue unchanged, and names an object that the API server would take.
fn alertmanager(body: &str) -> Result<bool> {
    let Ok(alerts) = serde_json::from_str::<Alerts>(body) else {
        return Ok(false);
    };
    let messages = alerts.signals(jiff::Timestamp::UNIX_EPOCH);
    for signals in &messages {
        for signal in &signals.signals {
            let (object, reason) = (&signal.sources[0].about.object, &signal.shape.reason);
            ensure!(
                object.clone().into_valid().is_some(),
                "it is about {object:?}"
            );
            ensure!(
                (1..=128).contains(&reason.len()),
                "its reason is {reason:?}"
            );
        }
        let sent = json!(Message::Signals(signals.clone()));
        let received: Message = serde_json::from_str(&sent.to_string())?;
        ensure!(
            json!(received) == sent,
            "{sent} arrives as {}",
            json!(received)
        );
    }
    Ok(!messages.is_empty())
}
