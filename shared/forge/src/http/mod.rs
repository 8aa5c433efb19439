//! Requests to one repository's API: signing in, the write guard, redirects, paging and caching.

mod reply;
mod sign_in;
mod transport;

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::header::{ETAG, HeaderMap, IF_NONE_MATCH, LOCATION};
use reqwest::{Method, StatusCode};
use secrecy::SecretString;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;
use url::Url;

pub use reply::Reply;
pub use sign_in::{SignIn, token_of};
pub use transport::Transport;

use crate::error::failure;
use crate::{Config, Error, Result, WriteGuard};

const MIB: usize = 1 << 20;
pub const MAX_REPLY_BYTES: usize = 16 * MIB;
const MAX_ARCHIVE_BYTES: usize = 128 * MIB;
const ARCHIVE_TIMEOUT: Duration = Duration::from_secs(45);
const MAX_REDIRECTS: usize = 3;
const MAX_PAGES: usize = 20;
const MAX_CACHED_BYTES: usize = 2 * MIB;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'_')
    .remove(b'.')
    .remove(b'~');

/// Escapes text for one path segment or query value.
pub fn encode(text: &str) -> String {
    utf8_percent_encode(text, ESCAPED).to_string()
}

/// Escapes a branch or file path, keeping its slashes.
pub fn encode_path(path: &str) -> String {
    encode(path).replace("%2F", "/")
}

/// The ways in which one host's API differs from another's.
pub struct Dialect {
    /// Where the API has the repository of this name.
    pub repository_path: fn(&str) -> String,
    /// The parameter that sets the size of a page, and its largest value.
    pub page_size: (&'static str, usize),
    /// What every request carries, given whether it asks for a file's bytes.
    pub headers: fn(bool) -> HeaderMap,
    /// Whether it pays to ask if an answer has changed since the last.
    pub revalidates: bool,
    /// The rate limit that an answer announces in a way of the host's own.
    pub rate_limit: fn(&Reply) -> Option<Error>,
}

pub struct Api {
    transport: Transport,
    sign_in: Box<dyn SignIn>,
    dialect: &'static Dialect,
    /// The URL of the API, and of the repository in it.
    pub root: String,
    repository: String,
    /// Answers by URL.
    cache: Mutex<HashMap<Url, Reply>>,
}

/// A request that has yet to be sent.
#[derive(Clone)]
pub struct Call<'a> {
    api: &'a Api,
    method: Method,
    url: String,
    body: Option<Value>,
    guard: Option<&'a dyn WriteGuard>,
    expects: Expects,
}

#[derive(Clone, Copy, PartialEq)]
enum Expects {
    Json,
    File,
    Archive,
}

impl Api {
    pub fn new(
        config: &Config,
        dialect: &'static Dialect,
        root: String,
        path: &str,
        sign_in: Box<dyn SignIn>,
    ) -> Self {
        Self {
            transport: Transport::new(config.ca_bundle.clone()),
            sign_in,
            dialect,
            repository: format!("{root}{}", (dialect.repository_path)(path)),
            root,
            cache: Mutex::default(),
        }
    }

    /// `target` is a path under the repository, or a whole URL.
    pub fn get(&self, target: &str) -> Call<'_> {
        let url = if target.starts_with("https://") {
            target.to_owned()
        } else {
            format!("{}{target}", self.repository)
        };
        Call {
            api: self,
            method: Method::GET,
            url,
            body: None,
            guard: None,
            expects: Expects::Json,
        }
    }

    /// A POST that only reads.
    pub fn query(&self, target: &str, body: Value) -> Call<'_> {
        Call {
            method: Method::POST,
            body: Some(body),
            ..self.get(target)
        }
    }

    pub fn post<'a>(&'a self, target: &str, body: Value, guard: &'a dyn WriteGuard) -> Call<'a> {
        self.write(Method::POST, target, body, guard)
    }

    pub fn put<'a>(&'a self, target: &str, body: Value, guard: &'a dyn WriteGuard) -> Call<'a> {
        self.write(Method::PUT, target, body, guard)
    }

    pub fn patch<'a>(&'a self, target: &str, body: Value, guard: &'a dyn WriteGuard) -> Call<'a> {
        self.write(Method::PATCH, target, body, guard)
    }

    pub fn delete<'a>(&'a self, target: &str, guard: &'a dyn WriteGuard) -> Call<'a> {
        self.write(Method::DELETE, target, Value::Null, guard)
    }

    /// A null `body` sends none.
    fn write<'a>(
        &'a self,
        method: Method,
        target: &str,
        body: Value,
        guard: &'a dyn WriteGuard,
    ) -> Call<'a> {
        Call {
            method,
            body: Some(body).filter(|body| !body.is_null()),
            guard: Some(guard),
            ..self.get(target)
        }
    }

    /// Reads the start of a list, to show that it can be read.
    pub async fn peek(&self, path: &str) -> Result<Reply> {
        let target = format!("{path}?{}=1", self.dialect.page_size.0);
        let reply = self.get(&target).send().await?;
        reply.json::<Vec<IgnoredAny>>()?;
        Ok(reply)
    }

    /// Every item of a list. One too long to read is an error, never a shorter list.
    pub async fn list<T: DeserializeOwned>(&self, target: &str) -> Result<Vec<T>> {
        let (size_name, size) = self.dialect.page_size;
        let (path, filter) = target.split_once('?').unwrap_or((target, ""));
        let numbered = |page: usize| {
            format!("{filter}&{size_name}={size}&page={page}")
                .trim_start_matches('&')
                .to_owned()
        };
        let mut query = numbered(1);
        let mut items = Vec::new();
        for page in 1..=MAX_PAGES {
            let reply = self.get(&format!("{path}?{query}")).send().await?;
            let found: Vec<T> = reply.json()?;
            let count = found.len();
            items.extend(found);
            // A host may not link every list, and a cached page does not know of a later one.
            let has_more = count >= size
                || count > 0 && reply.number("x-total-count") > Some(items.len() as u64);
            match reply.next_page_query() {
                Some(next) => query = next,
                None if has_more => query = numbered(page + 1),
                None => return Ok(items),
            }
        }
        Err(failure!(
            Invalid,
            "{} is longer than the {MAX_PAGES} pages that Stanch reads",
            self.get(path).url
        ))
    }

    fn cache(&self) -> std::sync::MutexGuard<'_, HashMap<Url, Reply>> {
        self.cache.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn remember(&self, url: Url, reply: &Reply) {
        if reply.status == StatusCode::OK
            && reply.headers.contains_key(ETAG)
            && reply.body.len() < MAX_CACHED_BYTES / 8
        {
            let mut cache = self.cache();
            if cache
                .values()
                .map(|kept| kept.body.len() + 4096)
                .sum::<usize>()
                > MAX_CACHED_BYTES
            {
                cache.clear();
            }
            cache.insert(url, reply.clone());
        }
    }
}

impl Call<'_> {
    pub async fn json<T: DeserializeOwned>(self) -> Result<T> {
        self.send().await?.json()
    }

    pub async fn done(self) -> Result<()> {
        self.send().await?.success().map(drop)
    }

    /// `None` for a 404, but only if `parent` can be read: hosts also hide things behind a 404.
    pub async fn optional(self, parent: &str) -> Result<Option<Reply>> {
        let api = self.api;
        let reply = self.send().await?;
        if reply.status != StatusCode::NOT_FOUND {
            return Ok(Some(reply));
        }
        let _: serde_json::Map<String, Value> = api.get(parent).json().await?;
        if reply.is_json() {
            Ok(None)
        } else {
            Err(reply.nonsense("a 404 that is not the API's"))
        }
    }

    pub async fn file(self, commit: &str) -> Result<Option<Vec<u8>>> {
        let reply = Self {
            expects: Expects::File,
            ..self
        }
        .optional(commit)
        .await?;
        reply
            .map(|reply| reply.success().map(drop).map(|()| reply.body))
            .transpose()
    }

    pub async fn archive(self) -> Result<Vec<u8>> {
        let reply = Self {
            expects: Expects::Archive,
            ..self
        }
        .send()
        .await?;
        if reply.success()?.body.starts_with(&[0x1f, 0x8b]) {
            Ok(reply.body)
        } else {
            Err(reply.nonsense("not a gzip archive"))
        }
    }

    /// The host's answer, whatever its status, unless that is one of its own rate limits.
    pub async fn send(self) -> Result<Reply> {
        let Api {
            sign_in, transport, ..
        } = self.api;
        let mut may_renew = true;
        loop {
            let reply = self.follow(&sign_in.token(transport).await?).await?;
            let is_refused = reply.status == StatusCode::UNAUTHORIZED;
            if !(is_refused && sign_in.drop_token().await? && may_renew) {
                return (self.api.dialect.rate_limit)(&reply).map_or(Ok(reply), Err);
            }
            may_renew = false;
        }
    }

    async fn follow(&self, token: &SecretString) -> Result<Reply> {
        let path = self.url.split('?').next().unwrap_or_default();
        let first = Url::parse(&self.url)
            .ok()
            .filter(|_| !path.split('/').any(|segment| matches!(segment, "." | "..")))
            .ok_or_else(|| failure!(Invalid, "{path} is not a path within the repository"))?;
        let mut url = first.clone();
        for _ in 0..=MAX_REDIRECTS {
            let token = (url.origin() == first.origin()).then_some(token);
            let reply = match self.exchange(&url, token).await {
                // A connection that sat idle in a frozen function fails on its first use.
                Err(transport::Failure::Dropped(_)) if self.guard.is_none() => {
                    self.exchange(&url, token).await
                }
                other => other,
            }
            .map_err(Error::from)?;
            let target = reply
                .header(LOCATION.as_str())
                .and_then(|location| url.join(location).ok());
            match target.filter(|_| reply.status.is_redirection() && self.method == Method::GET) {
                Some(target) => url = target,
                // Another host's "not found" or "sign in" says nothing of the repository.
                None if token.is_none() && !reply.status.is_success() => {
                    return Err(reply.nonsense("a failure, after a redirect from the Git host"));
                }
                None => return Ok(reply),
            }
        }
        Err(failure!(
            Unavailable,
            "{path} redirects in circles; check the repository and API URLs"
        ))
    }

    async fn exchange(
        &self,
        url: &Url,
        token: Option<&SecretString>,
    ) -> Result<Reply, transport::Failure> {
        let api = self.api;
        let is_cacheable =
            api.dialect.revalidates && self.method == Method::GET && self.expects == Expects::Json;
        let cached = is_cacheable
            .then(|| api.cache().get(url).cloned())
            .flatten();
        let mut request = api.transport.request(self.method.clone(), url.as_str())?;
        request = request.headers((api.dialect.headers)(self.expects == Expects::File));
        if let Some(etag) = cached.as_ref().and_then(|reply| reply.headers.get(ETAG)) {
            request = request.header(IF_NONE_MATCH, etag);
        }
        if let Some(body) = &self.body {
            request = request.json(body);
        }
        let mut limit = MAX_REPLY_BYTES;
        if self.expects == Expects::Archive {
            (request, limit) = (request.timeout(ARCHIVE_TIMEOUT), MAX_ARCHIVE_BYTES);
        }
        if let Some(guard) = self.guard {
            guard.before_write().await?;
        }
        let reply = transport::send(request, token, limit).await?;
        if is_cacheable {
            api.remember(url.clone(), &reply);
        }
        Ok(match cached {
            Some(mut cached) if reply.status == StatusCode::NOT_MODIFIED => {
                cached.headers.extend(reply.headers);
                cached
            }
            _ => reply,
        })
    }
}
