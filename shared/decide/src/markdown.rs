//! Putting text from a cluster into Markdown for a Git host, where it must stay text: no
//! formatting, link, mention, closing keyword or quick action.

use std::sync::LazyLock;

use regex::Regex;

/// Invisible, and enough to break a pattern that a host would act on.
const WORD_JOINER: char = '\u{2060}';

/// Hosts look for mentions and references in the raw text too, as when a description becomes a
/// squash commit's message, so escaping or a code span alone does not stop them.
fn defused(text: &str) -> String {
    static TRIGGER: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i)(?:^|[^a-z0-9])@[a-z0-9_]|(?:[#!]|gh-|/(?:issues|pulls?|work_items)/)[0-9]|://|www\.")
            .expect("the pattern is valid")
    });
    let visible = |c: char| {
        !c.is_control() && !matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    let text: String = text
        .chars()
        .map(|c| if visible(c) { c } else { ' ' })
        .collect();
    let split_before_last = |found: &regex::Captures| {
        let mut broken = found[0].to_owned();
        let last = broken.pop();
        broken.extend([WORD_JOINER].into_iter().chain(last));
        broken
    };
    // Matches can overlap, as in `www.@a`, and one pass takes only the first of each pair.
    let once = TRIGGER.replace_all(&text, split_before_last);
    TRIGGER.replace_all(&once, split_before_last).into_owned()
}

/// Running text, on one line.
pub fn text(raw: &str) -> String {
    let defused = defused(raw.trim());
    let mut escaped = String::with_capacity(defused.len());
    // At the start of a line, these would open a list, a heading or a quick action.
    if defused.starts_with(['/', '#', '-', '+', '=']) {
        escaped.push(WORD_JOINER);
    }
    for c in defused.chars() {
        if r"\`*_[]<>|~&$".contains(c) {
            escaped.push('\\');
        }
        escaped.push(c);
    }
    escaped
}

fn fence_for(text: &str, least: usize) -> String {
    let longest_run = text
        .split(|c| c != '`')
        .map(str::len)
        .max()
        .unwrap_or_default();
    "`".repeat(least.max(longest_run + 1))
}

/// A code span, on one line.
pub fn code(raw: &str) -> String {
    let inner = defused(raw);
    let fence = fence_for(&inner, 1);
    let pad = if fence.len() > 1 || inner.is_empty() {
        " "
    } else {
        ""
    };
    format!("{fence}{pad}{inner}{pad}{fence}")
}

/// A fenced block. Its lines are indented by one space where a host could read a quick action.
pub fn block(language: &str, raw: &str) -> String {
    let line = |line: &str| {
        defused(&if line.starts_with('/') {
            format!(" {line}")
        } else {
            line.to_owned()
        })
    };
    let inner = raw.lines().map(line).collect::<Vec<_>>().join("\n");
    let fence = fence_for(&inner, 3);
    format!("{fence}{language}\n{inner}\n{fence}")
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOSTILE: &str =
        "/merge\n@team @a@@b Closes #1 fixes GH-2 !3 https://example.com/o/r/issues/4 ```\n/close";

    #[test]
    fn mentions_references_and_quick_actions_do_not_survive() {
        for rendered in [text(HOSTILE), code(HOSTILE), block("", HOSTILE)] {
            for live in ["@team", "@b", "#1", "GH-2", "!3", "://", "/issues/4", "\n/"] {
                assert!(!rendered.contains(live), "{live} in {rendered}");
            }
            assert!(!rendered.starts_with('/'));
        }
    }

    #[test]
    fn formatting_is_escaped_and_a_fence_cannot_be_closed_from_inside() {
        assert_eq!(
            text("*a* [b](c) <img> `d`"),
            r"\*a\* \[b\](c) \<img\> \`d\`"
        );
        assert_eq!(code("a`b"), "`` a`b ``");
        assert_eq!(block("diff", "a\n```\nb"), "````diff\na\n```\nb\n````");
    }

    #[test]
    fn an_image_reference_can_still_be_copied() {
        let image = "registry.example.com/shop/api:1.2@sha256:0abc";
        assert_eq!(code(image), format!("`{image}`"));
    }
}
