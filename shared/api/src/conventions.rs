//! How a team wants its pull requests: set for a repository, and overridden by a policy.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::schema;

/// A field that a policy sets replaces the repository's, and an empty list clears it.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(transform = without_defaults)]
pub struct Conventions {
    /// Labels to add. Stanch creates none.
    #[schemars(with = "Option<schema::Set<Label>>", length(max = 16))]
    pub labels: Option<Vec<String>>,
    /// Users to ask for a review, besides those in the workload's stanch.dev/reviewers annotation.
    #[schemars(with = "Option<schema::Set<Account>>", length(max = 15))]
    pub reviewers: Option<Vec<String>>,
    /// Teams to ask for a review. On GitLab, these are groups.
    #[schemars(with = "Option<schema::Set<Team>>", length(max = 15))]
    pub teams: Option<Vec<String>>,
    /// Opens pull requests as drafts, which never merge unreviewed.
    pub draft: Option<bool>,
    /// The title, in which {namespace}, {name}, {kind}, {incident}, {change} and {Change} are
    /// filled in. The default is `{namespace}/{name}: {Change}`.
    #[schemars(with = "Option<TitleTemplate>")]
    pub title: Option<String>,
    /// The commit message, with the title's placeholders and {title}, which is the default.
    #[schemars(with = "Option<MessageTemplate>")]
    pub commit_message: Option<String>,
    /// What the names of Stanch's branches start with. The default is `stanch/`.
    #[schemars(with = "Option<schema::BranchPrefix>")]
    pub branch_prefix: Option<String>,
    /// When a change may merge unreviewed. With none, it may at any time.
    #[schemars(length(max = 14))]
    pub merge_windows: Option<Vec<MergeWindow>>,
}

/// A default would make an absent field override the repository's.
fn without_defaults(schema: &mut schemars::Schema) {
    let fields = schema.get_mut("properties").and_then(|p| p.as_object_mut());
    for field in fields.into_iter().flat_map(|fields| fields.values_mut()) {
        field.as_object_mut().map(|field| field.remove("default"));
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    { "rule": "self.start != self.end", "message": "start and end must differ; a whole day is 00:00 to 24:00" }
]))]
pub struct MergeWindow {
    /// The days on which the window opens. With none, it opens every day.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "schema::Set<Day>", length(max = 7))]
    pub days: Vec<Day>,
    /// When it opens, as HH:MM.
    #[schemars(length(max = 5), pattern("^([01][0-9]|2[0-3]):[0-5][0-9]$"))]
    pub start: String,
    /// When it closes, as HH:MM. A time before `start` is on the next day.
    #[schemars(length(max = 5), pattern("^(([01][0-9]|2[0-3]):[0-5][0-9]|24:00)$"))]
    pub end: String,
    /// The time zone of those times, such as Europe/Berlin or UTC.
    #[schemars(with = "TimeZone")]
    pub time_zone: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Day {
    Mon,
    Tue,
    Wed,
    Thu,
    Fri,
    Sat,
    Sun,
}

schema::formats! {
    Label { "type": "string", "maxLength": 255, "pattern": r"^[^,\s]([^,\r\n]*[^,\s])?$" }
    Account { "type": "string", "maxLength": 255, "pattern": "^@?[A-Za-z0-9_][A-Za-z0-9_.-]*$" }
    Team {
        "type": "string", "maxLength": 255,
        "pattern": "^@?[A-Za-z0-9_][A-Za-z0-9_.-]*(/[A-Za-z0-9_][A-Za-z0-9_.-]*)*$"
    }
    TimeZone {
        "type": "string", "maxLength": 64, "pattern": "^[A-Z][A-Za-z0-9_+/-]*$",
        // The API server looks the zone up, and refuses the object if that fails.
        "x-kubernetes-validations": [{
            "rule": "self != 'Local' && timestamp('2000-01-01T00:00:00Z').getHours(self) >= 0",
            "message": "timeZone must be an IANA name, such as Europe/Berlin"
        }]
    }
    TitleTemplate {
        "type": "string", "maxLength": 120,
        "x-kubernetes-validations": [
            {
                "rule": "self.matches('^([^{}]|[{](namespace|name|kind|incident|change|Change)[}])*$')",
                "message": "braces may only enclose namespace, name, kind, incident, change or Change"
            },
            {
                "rule": "self.trim() != '' && !self.trim().matches('[[:cntrl:]]')",
                "message": "a title is one line of text"
            }
        ]
    }
    MessageTemplate {
        "type": "string", "maxLength": 2000,
        "x-kubernetes-validations": [
            {
                "rule": "self.matches('^([^{}]|[{](namespace|name|kind|incident|change|Change|title)[}])*$')",
                "message": "braces may only enclose namespace, name, kind, incident, change, Change or title"
            },
            {
                "rule": "self.matches('^[[:space:]]*[^[:space:][:cntrl:]]([^[:cntrl:]]|[[:space:]])*$')",
                "message": "a commit message is text, and is not blank"
            }
        ]
    }
}
