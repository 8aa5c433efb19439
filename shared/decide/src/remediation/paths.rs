//! Which files a policy lets Stanch touch.

use globset::GlobBuilder;

/// Whether the API can record the path: a YAML file whose every segment starts with a letter, digit
/// or underscore. That rules out parent references, hidden folders and option-like names.
pub fn is_plain_yaml_path(path: &str) -> bool {
    let word = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let plain = |segment: &str| {
        segment.starts_with(word) && segment.chars().all(|c| word(c) || c == '.' || c == '-')
    };
    let is_yaml = matches!(path.rsplit_once('.'), Some((_, "yaml" | "yml")));
    path.len() <= 512 && is_yaml && path.split('/').all(plain)
}

pub fn is_allowed(patterns: &[String], path: &str) -> bool {
    let matches = |pattern: &String| {
        let glob = GlobBuilder::new(pattern).literal_separator(true).build();
        glob.is_ok_and(|glob| glob.compile_matcher().is_match(path))
    };
    is_plain_yaml_path(path) && patterns.iter().any(matches)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn globs_follow_the_documented_rules() {
        for (pattern, path, allowed) in [
            ("apps/shop/api.yaml", "apps/shop/api.yaml", true),
            ("apps/*/api.yaml", "apps/shop/api.yaml", true),
            ("apps/*.yaml", "apps/shop/api.yaml", false),
            ("apps/*", "apps/shop/api.yaml", false),
            ("apps/**", "apps/shop/prod/api.yml", true),
            ("apps/**/api.yaml", "apps/api.yaml", true),
            ("apps/**/prod/*.yaml", "apps/a/b/prod/api.yaml", true),
            ("apps/**", "apps-old/api.yaml", false),
            ("apps/**", "Apps/api.yaml", false),
            ("apps/**", "apps/.github/ci.yaml", false),
            ("apps/*", "apps/.sops.yaml", false),
            ("apps/**", "apps/../secrets/db.yaml", false),
            ("apps/**", "apps/-rf.yaml", false),
            ("apps/**", "apps/run.sh", false),
            ("apps", "apps/api.yaml", false),
        ] {
            assert_eq!(
                is_allowed(&[pattern.into()], path),
                allowed,
                "{pattern} on {path}"
            );
        }
    }
}
