//! The form of a symptom that is hashed.

use stanch_redact::MASK;

use super::{ID, NODE, NUMBER};

/// A masked message in a form that ignores the order and length of its lists. It is for hashing.
pub fn canonical(masked: &str) -> String {
    // An id can happen to be all digits, and a node can be named like an id. Whether one
    // looks random enough to be redacted is chance too.
    let masked = [ID, NODE, MASK]
        .iter()
        .fold(masked.to_owned(), |text, variable| {
            text.replace(variable, NUMBER)
        });
    // Each list in brackets is folded into one word, from the inside out.
    let mut open = vec![String::new()];
    for c in masked.chars() {
        if matches!(c, '[' | '{' | '(') {
            open.push(String::new());
        } else if matches!(c, ']' | '}' | ')') && open.len() > 1 {
            let list = open.pop().unwrap_or_default();
            let separators: &[char] = if list.contains([',', ';']) {
                &[',', ';']
            } else {
                &[' ']
            };
            let items = list
                .split(separators)
                .map(|item| item.replace([' ', ':', '.'], "\u{1}"));
            let folded = set_of(
                items.map(|item| item.trim_matches('\u{1}').to_owned()),
                "\u{2}",
            );
            open.last_mut()
                .into_iter()
                .for_each(|outer| outer.extend(["\u{3}", &folded, "\u{4}"]));
        } else if let Some(inner) = open.last_mut() {
            inner.push(c);
        }
    }
    let flat = open.concat();
    let sentences = flat.split(". ").map(|sentence| {
        let clauses: Vec<_> = sentence.split(": ").map(canonical_clause).collect();
        clauses.join(": ")
    });
    set_of(sentences, ". ")
}

/// A clause that lists different things is taken as a set of words; any other keeps their order.
fn canonical_clause(clause: &str) -> String {
    let mut counted = false;
    let words = clause
        .split([' ', ',', ';'])
        .filter(|word| !word.is_empty())
        .map(|word| {
            let singular = if counted {
                word.trim_end_matches('s')
            } else {
                word
            };
            counted = word == NUMBER;
            singular
        });
    let mut words: Vec<_> = words.collect();
    words.dedup();
    let items: Vec<_> = clause.split([',', ';']).map(str::trim).collect();
    let is_list = items.windows(2).any(|pair| !pair[0].ends_with(pair[1]));
    if is_list {
        set_of(words.into_iter().map(str::to_owned), " ")
    } else {
        words.join(" ")
    }
}

fn set_of(items: impl Iterator<Item = String>, separator: &str) -> String {
    let mut items: Vec<_> = items.filter(|item| !item.is_empty()).collect();
    items.sort_unstable();
    items.dedup();
    items.join(separator)
}

#[cfg(test)]
mod tests {
    use stanch_redact::Redacted;

    use super::{super::mask, *};

    #[test]
    fn redacting_a_random_id_does_not_move_the_fingerprint() {
        let raw = "upload q7Zr2LmX9vKd4TbW8yHc3NpF failed";
        let redacted = Redacted::new(raw);
        assert_eq!(redacted.as_str(), "upload [REDACTED] failed");
        assert_eq!(
            canonical(&mask(&redacted, "web")),
            canonical(&mask(raw, "web"))
        );
    }
}
