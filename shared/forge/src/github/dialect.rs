//! GitHub's URLs, headers, paging and rate limits.

use reqwest::header::{ACCEPT, HeaderMap, HeaderValue};

use crate::host::{Address, Location};
use crate::http::{Dialect, Reply};
use crate::{Error, Result};

pub const DIALECT: Dialect = Dialect {
    repository_path: |path| format!("/repos/{path}"),
    page_size: ("per_page", 100),
    headers,
    // A request that is answered with "not modified" costs no quota.
    revalidates: true,
    rate_limit,
};

pub fn locate(address: &Address) -> Result<Location> {
    if address.path.matches('/').count() != 1 {
        return Err(address.malformed());
    }
    let host = address.url.host_str().unwrap_or_default();
    let api_root = match &address.api_root {
        Some(given) => given.clone(),
        None if host == "github.com" || host.ends_with(".ghe.com") => format!("https://api.{host}"),
        None => format!("{}/api/v3", address.origin),
    };
    let path = address.path.clone();
    Ok(Location { api_root, path })
}

pub fn headers(wants_raw_file: bool) -> HeaderMap {
    let accept = if wants_raw_file {
        "application/vnd.github.raw+json"
    } else {
        "application/vnd.github+json"
    };
    let mut headers = HeaderMap::new();
    headers.insert(ACCEPT, HeaderValue::from_static(accept));
    headers.insert(
        "x-github-api-version",
        HeaderValue::from_static("2022-11-28"),
    );
    headers
}

/// Both the hourly quota and the limits on bursts answer with 403 or 429.
pub fn rate_limit(reply: &Reply) -> Option<Error> {
    let status = reply.status.as_u16();
    (status == 429 || status == 403 && reply.says("rate limit")).then(|| rate_limited(reply))
}

pub fn rate_limited(reply: &Reply) -> Error {
    reply.rate_limited(reply.until_reset("x-ratelimit"))
}
