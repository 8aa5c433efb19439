//! A team's conventions for one request: whom its pull request reaches, and what it is called.

use serde_json::Value;
use stanch_api::{
    Conventions, GitRepository, Managed, RemediationPolicy, RemediationRequest, names,
};
use stanch_pulls::Routing;
use stanch_redact::Redacted;

use super::{bounds::numbers, description::full_name};

const DEFAULT_TITLE: &str = "{namespace}/{name}: {Change}";
/// Under every host's limit of 255 characters, with room to mark a draft.
const MAX_TITLE_BYTES: usize = 240;
/// The lengths to which long names and values are cut, in turn, until a title fits.
const WORD_WIDTHS: [usize; 5] = [usize::MAX, 64, 40, 24, 12];
/// GitHub takes no more reviewers than this.
const MAX_ANNOTATED: usize = 15;

/// The repository's conventions, with the policy's in the place of those that it sets.
pub fn effective(repository: &GitRepository, policy: Option<&RemediationPolicy>) -> Conventions {
    let base = repository.pull_requests.clone().unwrap_or_default();
    let own = policy.and_then(|policy| policy.spec.git_ops.pull_requests.clone());
    let own = own.unwrap_or_default();
    Conventions {
        labels: own.labels.or(base.labels),
        reviewers: own.reviewers.or(base.reviewers),
        teams: own.teams.or(base.teams),
        draft: own.draft.or(base.draft),
        title: own.title.or(base.title),
        commit_message: own.commit_message.or(base.commit_message),
        branch_prefix: own.branch_prefix.or(base.branch_prefix),
        merge_windows: own.merge_windows.or(base.merge_windows),
    }
}

/// The labels and reviewers to set, and what is wrong with the annotations of `annotated`.
pub fn routing(conventions: &Conventions, annotated: &[&Value]) -> (Routing, Vec<String>) {
    let key = names::REVIEWERS_ANNOTATION;
    let annotations = annotated
        .iter()
        .filter_map(|object| object["metadata"]["annotations"][key].as_str());
    let words = annotations
        .flat_map(|text| text.split([',', ' ', '\t', '\r', '\n']))
        .filter(|word| !word.is_empty());
    let (mut named, unusable): (Vec<_>, Vec<_>) = words.partition(|word| is_account(word));
    let mut problems = Vec::new();
    if let Some(word) = unusable.first() {
        let word = shortened(word, 40);
        problems.push(format!("\"{word}\" in {key} is no name of a user or team"));
    }
    if named.len() > MAX_ANNOTATED {
        named.truncate(MAX_ANNOTATED);
        problems.push(format!("only the first {MAX_ANNOTATED} in {key} are asked"));
    }
    let (teams, users): (Vec<_>, Vec<_>) = named.into_iter().partition(|name| name.contains('/'));
    let joined = |listed: &Option<Vec<String>>, annotated: Vec<&str>| {
        let mut all: Vec<String> = Vec::new();
        for name in listed.iter().flatten().map(String::as_str).chain(annotated) {
            let name = name.trim_start_matches('@');
            if !all.iter().any(|known| known.eq_ignore_ascii_case(name)) {
                all.push(name.to_owned());
            }
        }
        all
    };
    let routing = Routing {
        labels: conventions.labels.clone().unwrap_or_default(),
        reviewers: joined(&conventions.reviewers, users),
        teams: joined(&conventions.teams, teams),
    };
    (routing, problems)
}

fn is_account(word: &str) -> bool {
    let is_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let is_segment = |segment: &str| {
        segment.starts_with(is_word) && segment.chars().all(|c| is_word(c) || c == '.' || c == '-')
    };
    let name = word.strip_prefix('@').unwrap_or(word);
    name.len() <= 255 && name.split('/').all(is_segment)
}

/// The pull request's title. Where it would be too long, names lose their middles and the change stays.
pub fn title(request: &RemediationRequest, conventions: &Conventions) -> Redacted {
    let template = conventions.title.as_deref().unwrap_or(DEFAULT_TITLE);
    let mut title = String::new();
    for width in WORD_WIDTHS {
        title = filled(template.trim(), request, width);
        if title.len() <= MAX_TITLE_BYTES {
            break;
        }
    }
    Redacted::new(title).truncated(MAX_TITLE_BYTES)
}

pub fn commit_message(request: &RemediationRequest, conventions: &Conventions) -> Redacted {
    let template = conventions.commit_message.as_deref().unwrap_or("{title}");
    let lines: Vec<_> = template.trim().lines().map(str::trim_end).collect();
    let message = filled(&lines.join("\n"), request, usize::MAX)
        .replace("{title}", &title(request, conventions));
    // Git reads only the last paragraph as trailers, and a sign-off must stay among them.
    let last_paragraph = message.rsplit_once("\n\n").map(|(_, last)| last);
    let ends_in_trailers = last_paragraph.is_some_and(|last| last.lines().all(is_trailer));
    Redacted::new(format!(
        "{message}\n{}Stanch-Request: {}\nStanch-Plan: {}\n",
        if ends_in_trailers { "" } else { "\n" },
        full_name(request),
        request.state().plan_digest.as_deref().unwrap_or_default()
    ))
}

fn is_trailer(line: &str) -> bool {
    line.split_once(": ")
        .is_some_and(|(key, _)| key.chars().all(|c| c.is_ascii_alphanumeric() || c == '-'))
}

/// The API restricts every value that goes in here, so none holds a brace, a mention or a line break.
fn filled(template: &str, request: &RemediationRequest, width: usize) -> String {
    let (spec, target) = (&request.spec, &request.spec.target_ref);
    let verb = match numbers(&spec.action) {
        _ if spec.revert_of.is_some() => "Revert",
        Some((previous, desired)) if desired > previous => "Raise",
        Some(_) => "Lower",
        None => "Roll back",
    };
    let values = [
        ("{namespace}", target.namespace.clone().unwrap_or_default()),
        ("{name}", target.name.clone()),
        ("{kind}", target.kind.clone()),
        ("{incident}", spec.incident_ref.name.clone()),
        (
            "{change}",
            format!("{} {}", verb.to_lowercase(), spec.action),
        ),
        ("{Change}", format!("{verb} {}", spec.action)),
    ];
    values
        .iter()
        .fold(template.to_owned(), |text, (placeholder, value)| {
            let words: Vec<_> = value
                .split(' ')
                .map(|word| shortened(word, width))
                .collect();
            text.replace(placeholder, &words.join(" "))
        })
}

/// Keeps both ends, since the end of an image is its tag.
fn shortened(word: &str, width: usize) -> String {
    if word.len() <= width {
        return word.to_owned();
    }
    let start = word.floor_char_boundary(width / 2 - 1);
    let end = word.ceil_char_boundary(word.len() + 2 - width / 2);
    format!("{}…{}", &word[..start], &word[end..])
}
