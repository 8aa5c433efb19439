//! Gitea, through its REST API.

mod merging;
mod reads;
mod routing;
mod steps;
mod webhook;
mod wire;

use std::sync::Arc;

use reqwest::header::HeaderMap;

use crate::host::{Address, Host, Location, Scope};
use crate::http::{Api, Dialect, encode_path, token_of};
use crate::{Config, Forge, Result};

pub const HOST: Host = Host {
    locate: |address| Ok(locate(address)),
    connect,
    is_authentic: webhook::is_authentic,
    notice: webhook::notice,
};

const DIALECT: Dialect = Dialect {
    repository_path: |path| format!("/repos/{path}"),
    page_size: ("limit", 50),
    headers: |_| HeaderMap::new(),
    revalidates: false,
    rate_limit: |_| None,
};

struct Gitea {
    api: Api,
    scope: Scope,
}

/// Whatever comes before the owner and the name is the path under which Gitea is served.
fn locate(address: &Address) -> Location {
    let segments: Vec<&str> = address.path.split('/').collect();
    let (site, owner_and_name) = segments.split_at(segments.len() - 2);
    let usual_root = || {
        [&[address.origin.as_str()], site, &["api/v1"]]
            .concat()
            .join("/")
    };
    Location {
        api_root: address.api_root.clone().unwrap_or_else(usual_root),
        path: owner_and_name.join("/"),
    }
}

fn connect(config: &Config, root: String, scope: Scope) -> Result<Arc<dyn Forge>> {
    let api = Api::new(config, &DIALECT, root, &scope.path, token_of(config)?);
    Ok(Arc::new(Gitea { api, scope }))
}

fn branch_path(branch: &str) -> String {
    format!("/branches/{}", encode_path(branch))
}

impl Gitea {
    async fn repository(&self) -> Result<wire::Repository> {
        self.api.get("").json().await
    }

    /// A request for a review is one of them.
    async fn reviews(&self, number: u64) -> Result<Vec<wire::Review>> {
        self.api.list(&format!("/pulls/{number}/reviews")).await
    }
}
