//! The remote references that kustomize understands.

use crate::{checkout::extension, delivery::GitSource};

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum RemoteBase {
    File(String),
    Git { source: GitSource, path: String },
}

impl RemoteBase {
    /// `None` for a local path.
    pub fn parse(reference: &str) -> Option<Self> {
        let bare = reference.strip_prefix("git::").unwrap_or(reference);
        let (address, query) = bare.split_once('?').unwrap_or((bare, ""));
        let lower = address.to_ascii_lowercase();
        let is_scp = address
            .split('/')
            .next()
            .is_some_and(|first| first.contains('@') && first.contains(':'));
        let (host, rest) = if let Some((scheme, rest)) = address.split_once("://") {
            let (host, rest) = rest.split_once('/').unwrap_or((rest, ""));
            (format!("{scheme}://{host}/"), rest)
        } else if lower.starts_with("github.com/") || lower.starts_with("github.com:") {
            (
                "https://github.com/".to_owned(),
                &address["github.com/".len()..],
            )
        } else if is_scp {
            address
                .split_once(':')
                .map(|(host, rest)| (format!("{host}:"), rest))?
        } else {
            // Go reads this as a URL even with no host.
            return (lower.starts_with("http:") || lower.starts_with("https:"))
                .then(|| Self::File(reference.to_owned()));
        };
        let revision = url::form_urlencoded::parse(query.as_bytes())
            .find(|(key, _)| key == "ref" || key == "version");
        let marked = rest.split_once("//").or_else(|| rest.split_once(".git/"));
        let names_a_file = matches!(extension(rest), "yaml" | "yml" | "json" | "env" | "txt")
            || lower.contains("/raw");
        if lower.starts_with("http") && marked.is_none() && revision.is_none() && names_a_file {
            return Some(Self::File(bare.to_owned()));
        }
        let by_depth = || {
            rest.match_indices('/')
                .nth(1)
                .map_or((rest, ""), |(at, _)| (&rest[..at], &rest[at + 1..]))
        };
        let (repository, path) = marked.unwrap_or_else(by_depth);
        let revision = revision.map(|(_, revision)| revision.into_owned());
        let source = GitSource {
            url: format!("{host}{repository}"),
            revision,
            pinned: true,
        };
        Some(Self::Git {
            source,
            path: path.to_owned(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_git_spelling_gives_repository_path_and_revision() {
        for (reference, url) in [
            (
                "https://example.com/a/b//c/d?ref=v1",
                "https://example.com/a/b",
            ),
            (
                "https://example.com/a/sub/b.git/c/d?timeout=9&ref=v1",
                "https://example.com/a/sub/b",
            ),
            ("github.com/a/b/c/d?ref=v1", "https://github.com/a/b"),
            (
                "git::ssh://git@example.com/a/b//c/d?version=v1",
                "ssh://git@example.com/a/b",
            ),
            ("git@example.com:a/b/c/d?ref=v1", "git@example.com:a/b"),
        ] {
            let source = GitSource {
                url: url.into(),
                revision: Some("v1".into()),
                pinned: true,
            };
            assert_eq!(
                RemoteBase::parse(reference),
                Some(RemoteBase::Git {
                    source,
                    path: "c/d".into()
                })
            );
        }
    }

    #[test]
    fn files_and_local_paths_are_told_apart() {
        let url = "https://example.com/a/b/releases/download/v1/all.yaml";
        assert_eq!(RemoteBase::parse(url), Some(RemoteBase::File(url.into())));
        assert_eq!(RemoteBase::parse("../base@2/app.yaml"), None);
    }
}
