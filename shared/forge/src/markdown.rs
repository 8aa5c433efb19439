//! Keeps a workload's words as text in a pull request, issue or comment.
//!
//! A backslash does not stop `@team` or `Closes #1`, which hosts look for after rendering. Only
//! code is left alone, so that is what is used.

use stanch_redact::Redacted;

/// One line of prose, in which any word that could mean something to a host is set as code.
pub fn text(text: &str) -> String {
    let text = Redacted::new(text);
    let words = text.split_whitespace().enumerate();
    let words = words.map(|(place, word)| {
        if is_plain(word, place == 0) {
            word.to_owned()
        } else {
            code(word)
        }
    });
    words.collect::<Vec<_>>().join(" ")
}

fn is_plain(word: &str, is_first: bool) -> bool {
    let lower = word.to_lowercase();
    let starts_list = word
        .trim_start_matches(|c: char| c.is_ascii_digit())
        .starts_with(['.', ')', '-']);
    let is_active = word.starts_with(['/', ':', '='])
        || ["://", "www.", "gh-", "mailto:"]
            .iter()
            .any(|link| lower.contains(link))
        || is_first && starts_list;
    !is_active
        && word
            .chars()
            .all(|c| c.is_alphanumeric() || ",.;:?()'\"-/=".contains(c))
}

/// Inline code, on one line.
pub fn code(text: &str) -> String {
    let text = Redacted::new(text).replace(char::is_control, " ");
    let fence = "`".repeat(longest_backticks(&text) + 1);
    let padding = if text.is_empty() || text.contains('`') {
        " "
    } else {
        ""
    };
    format!("{fence}{padding}{text}{padding}{fence}")
}

/// Makes the output of [`text`] or [`code`] fit a table's cell, which a bar ends even in code.
pub fn cell(markdown: &str) -> String {
    markdown.replace("\\|", "\\ |").replace('|', "\\|")
}

/// A fenced block, which must start a line.
pub fn block(language: &'static str, text: &str) -> String {
    let text = Redacted::new(text);
    let fence = "`".repeat(longest_backticks(&text).max(2) + 1);
    format!(
        "{fence}{language}\n{}\n{fence}",
        text.trim_end_matches(['\r', '\n'])
    )
}

fn longest_backticks(text: &str) -> usize {
    text.split(|c| c != '`')
        .map(str::len)
        .max()
        .unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_that_a_host_would_act_on_become_code_and_prose_stays() {
        assert_eq!(
            text("web was killed (exit 137), twice."),
            "web was killed (exit 137), twice."
        );
        assert_eq!(
            text("- Closes #1\n/merge @team <img> [a](b) https://x.test GH-2"),
            "`-` Closes `#1` `/merge` `@team` `<img>` `[a](b)` `https://x.test` `GH-2`"
        );
    }

    #[test]
    fn text_cannot_close_its_own_fence_or_cell() {
        assert_eq!(code("a` @team\n"), "`` a` @team  ``");
        assert_eq!(block("text", "```\n@team\n"), "````text\n```\n@team\n````");
        assert_eq!(cell(&code(r"a|b\|c")), r"`a\|b\ \|c`");
    }
}
