//! GitLab, through its REST API. A merge request stands for a pull request.

mod merging;
mod reads;
mod routing;
mod steps;
mod webhook;
mod wire;

use std::sync::Arc;

use reqwest::StatusCode;
use reqwest::header::HeaderMap;

use crate::host::{Address, Host, Location, Scope};
use crate::http::{Api, Dialect, encode, token_of};
use crate::{Config, Forge, Result};

pub const HOST: Host = Host {
    locate: |address| Ok(locate(address)),
    connect,
    is_authentic: webhook::is_authentic,
    notice: webhook::notice,
};

const DIALECT: Dialect = Dialect {
    repository_path: |path| format!("/projects/{}", encode(path)),
    page_size: ("per_page", 100),
    headers: |_| HeaderMap::new(),
    revalidates: false,
    rate_limit: |reply| {
        (reply.status == StatusCode::TOO_MANY_REQUESTS)
            .then(|| reply.rate_limited(reply.until_reset("ratelimit")))
    },
};

struct GitLab {
    api: Api,
    scope: Scope,
}

fn locate(
    Address {
        origin,
        path,
        api_root,
        ..
    }: &Address,
) -> Location {
    let api_root = api_root
        .clone()
        .unwrap_or_else(|| format!("{origin}/api/v4"));
    // Groups nest, so only the API URL can tell that GitLab is served under a path.
    let site = api_root
        .strip_prefix(&format!("{origin}/"))
        .and_then(|rest| rest.strip_suffix("api/v4"));
    let path = path
        .strip_prefix(site.unwrap_or_default())
        .unwrap_or(path)
        .to_owned();
    Location { api_root, path }
}

fn connect(config: &Config, root: String, scope: Scope) -> Result<Arc<dyn Forge>> {
    let api = Api::new(config, &DIALECT, root, &scope.path, token_of(config)?);
    Ok(Arc::new(GitLab { api, scope }))
}

fn branch_path(branch: &str) -> String {
    format!("/repository/branches/{}", encode(branch))
}

fn request_path(number: u64) -> String {
    format!("/merge_requests/{number}")
}

impl GitLab {
    async fn project(&self) -> Result<wire::Project> {
        self.api.get("").json().await
    }

    async fn merge_request(&self, number: u64) -> Result<wire::MergeRequest> {
        self.api.get(&request_path(number)).json().await
    }
}
