//! GitHub's GraphQL API, whose errors arrive with HTTP 200.

use std::collections::BTreeMap;

use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};

use super::{GitHub, dialect};
use crate::error::failure;
use crate::http::Reply;
use crate::{Result, WriteGuard};

impl GitHub {
    fn graphql_url(&self) -> String {
        format!("{}/graphql", self.api.root.trim_end_matches("/v3"))
    }

    pub(super) async fn query(&self, query: &str, variables: Value) -> Result<Reply> {
        let body = json!({"query": query, "variables": variables});
        self.api.query(&self.graphql_url(), body).send().await
    }

    /// Asks for `fields` of the pull request with this id. They are at `/node` in the answer.
    pub(super) async fn query_pull(&self, id: &str, fields: &str) -> Result<Reply> {
        let query =
            format!("query($id: ID!) {{ node(id: $id) {{ ... on PullRequest {{ {fields} }} }} }}");
        self.query(&query, json!({"id": id})).await
    }

    /// Runs the mutation `name`, whose input type GitHub names after it.
    pub(super) async fn mutate_for(
        &self,
        name: &str,
        input: Value,
        selection: &str,
        guard: &dyn WriteGuard,
    ) -> Result<Reply> {
        let input_type = format!("{}{}Input", name[..1].to_uppercase(), &name[1..]);
        let query = format!(
            "mutation($input: {input_type}!) {{ {name}(input: $input) {{ {selection} }} }}"
        );
        let body = json!({"query": query, "variables": {"input": input}});
        self.api.post(&self.graphql_url(), body, guard).send().await
    }

    /// Runs a mutation of which it only matters whether it [`succeeded`].
    pub(super) async fn mutate(
        &self,
        name: &str,
        input: Value,
        guard: &dyn WriteGuard,
    ) -> Result<Reply> {
        self.mutate_for(name, input, "clientMutationId", guard)
            .await
    }
}

pub fn succeeded(reply: &Reply) -> Result<()> {
    let results: BTreeMap<String, Option<IgnoredAny>> = data(reply, "")?;
    let result = results.into_values().flatten().next();
    result
        .map(drop)
        .ok_or_else(|| reply.nonsense("not the data asked for"))
}

/// The part of an answer at `pointer`.
pub fn data<T: DeserializeOwned>(reply: &Reply, pointer: &str) -> Result<T> {
    let answer: Value = reply.json()?;
    let Some(error) = answer["errors"].get(0) else {
        let part = answer["data"]
            .pointer(pointer)
            .filter(|part| !part.is_null());
        return part
            .and_then(|part| T::deserialize(part).ok())
            .ok_or_else(|| reply.nonsense("not the data asked for"));
    };
    let (host, said) = (&reply.host, reply.message());
    Err(match error["type"].as_str() {
        _ if reply.says("rate limit") || reply.says("too quickly") => dialect::rate_limited(reply),
        Some("STALE_DATA") => failure!(Conflict, "{host} finds that the branch has moved ({said})"),
        Some("NOT_FOUND" | "FORBIDDEN" | "INSUFFICIENT_SCOPES") if !reply.says("rule") => {
            failure!(
                NotFound,
                "{host} denies access ({said}); give the credential the permissions in docs/git-hosts.md"
            )
        }
        None | Some("INTERNAL" | "SERVICE_UNAVAILABLE") => failure!(
            Unavailable,
            "{host} failed ({said}); it is safe to try again"
        ),
        Some(_) => failure!(
            Refused,
            "{host} refuses ({said}); check the repository's rules and settings"
        ),
    })
}
