//! Flux's `postBuild` substitution of `${name}` and its Bash-like variants.

use std::collections::BTreeMap;

/// Far above the 1.5 MiB of an object that a cluster can store.
pub(super) const MAX_GROWTH_BYTES: usize = 4 << 20;

/// An undefined variable with no default becomes `unknown`. `None` if the text grows past the limit.
pub(super) fn substitute(
    text: &str,
    variables: &BTreeMap<String, String>,
    unknown: &str,
) -> Option<String> {
    let mut result = String::with_capacity(text.len());
    let mut rest = text;
    while let Some((before, after)) = rest.split_once('$') {
        result.push_str(before);
        if let Some((expression, after)) = after.strip_prefix('{').and_then(split_at_closing_brace)
        {
            result.push_str(&evaluate(expression, variables, unknown)?);
            if result.len() > text.len() + MAX_GROWTH_BYTES {
                return None;
            }
            rest = after;
        } else {
            result.push('$');
            rest = after.strip_prefix('$').unwrap_or(after);
        }
    }
    Some(result + rest)
}

fn split_at_closing_brace(text: &str) -> Option<(&str, &str)> {
    const MAX_NESTING: usize = 16;
    let mut open = 0;
    for (at, sign) in text.match_indices(['{', '}']) {
        match sign {
            "}" if open == 0 => return Some((&text[..at], &text[at + 1..])),
            "}" => open -= 1,
            _ if open == MAX_NESTING => return None,
            _ => open += usize::from(text[..at].ends_with('$')),
        }
    }
    None
}

fn evaluate(
    expression: &str,
    variables: &BTreeMap<String, String>,
    unknown: &str,
) -> Option<String> {
    let name_end = expression
        .find(|c: char| !c.is_ascii_alphanumeric() && c != '_')
        .unwrap_or(expression.len());
    let (name, operation) = expression.split_at(name_end);
    let defined = variables.get(name).map(String::as_str);
    if let Some(default) = [":=", ":-", "=", "-"]
        .iter()
        .find_map(|sign| operation.strip_prefix(sign))
    {
        let value = defined.filter(|value| !value.is_empty());
        return value.map_or_else(
            || substitute(default, variables, unknown),
            |value| Some(value.to_owned()),
        );
    }
    let value = defined.unwrap_or(unknown);
    if let Some(replacement) = operation.strip_prefix('/') {
        let (count, replacement) = replacement
            .strip_prefix('/')
            .map_or((1, replacement), |rest| (usize::MAX, rest));
        let (old, new) = replacement.split_once('/').unwrap_or((replacement, ""));
        let growth = value
            .matches(old)
            .take(count)
            .count()
            .saturating_mul(new.len());
        return (growth <= MAX_GROWTH_BYTES).then(|| value.replacen(old, new, count));
    }
    if let Some(range) = operation.strip_prefix(':') {
        let (start, length) = range.split_once(':').unwrap_or((range, ""));
        let rest = value.chars().skip(start.parse().unwrap_or(0));
        return Some(rest.take(length.parse().unwrap_or(usize::MAX)).collect());
    }
    Some(match operation {
        "^^" => value.to_uppercase(),
        ",," => value.to_lowercase(),
        // Any other operation is a function of the value, so a change still shows in the proof.
        _ => value.to_owned(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn variables_defaults_and_escapes_follow_flux() {
        let variables = [("a".to_owned(), "eu-west".to_owned())].into();
        for (text, result) in [
            ("${a} $a", "eu-west $a"),
            ("${b}|${b:=1Gi}|${b:-${a}}", "|1Gi|eu-west"),
            ("$${a}", "${a}"),
            ("${a:0:2} ${a/-/_} ${a^^}", "eu eu_west EU-WEST"),
            ("${a", "${a"),
        ] {
            assert_eq!(substitute(text, &variables, "").unwrap(), result);
        }
    }

    #[test]
    fn text_that_would_grow_without_bound_is_refused() {
        let variables = [("a".to_owned(), "x".repeat(1 << 20))].into();
        assert_eq!(substitute(&"${a}".repeat(100_000), &variables, ""), None);
        assert_eq!(
            substitute(
                &format!("${{a//x/{}}}", "y".repeat(100_000)),
                &variables,
                ""
            ),
            None
        );
    }
}
