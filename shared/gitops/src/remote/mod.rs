//! Fetches remote bases and charts, from allowed hosts only and with no credential.

mod base;
mod charts;

use std::{cell::OnceCell, time::Duration};

pub(crate) use base::RemoteBase;
pub(crate) use charts::{PLAIN_OCI, choose_version};
use reqwest::{Client, StatusCode, header};
use stanch_http::{CaBundle, Failure};
use tokio::runtime::Handle;
use url::Url;

use crate::{
    checkout::{Checkout, file_name},
    delivery::host_and_path,
    error::{Error, Reason, Result},
    options::Options,
};

/// The name of a file fetched by URL, in the tree that holds it.
pub(crate) const FETCHED_FILE: &str = "fetched.yaml";
const MAX_DOWNLOAD_BYTES: usize = 64 << 20;
const MAX_REDIRECTS: usize = 5;
const TIMEOUT: Duration = Duration::from_secs(30);

pub(crate) struct Fetcher<'a> {
    options: &'a Options,
    runtime: Handle,
    /// Made on first use: loading the system's certificates costs more than a small render.
    client: OnceCell<Client>,
}

struct Reply {
    status: StatusCode,
    challenge: String,
    body: Vec<u8>,
}

/// A URL as a message may show it.
pub(crate) fn without_credentials(url: &str) -> String {
    let Ok(mut parsed) = Url::parse(url) else {
        return url.to_owned();
    };
    // These fail only for a URL with no host, which has no credentials.
    let _ = (parsed.set_username(""), parsed.set_password(None));
    parsed.set_query(None);
    parsed.to_string().trim_end_matches('/').to_owned()
}

fn parse_url(url: &str) -> Result<Url> {
    Url::parse(url)
        .map_err(|cause| Reason::RenderFailed.because(format!("{url} is not a valid URL: {cause}")))
}

impl<'a> Fetcher<'a> {
    pub fn new(options: &'a Options, runtime: Handle) -> Self {
        Self {
            options,
            runtime,
            client: OnceCell::new(),
        }
    }

    pub fn file(&self, url: &str) -> Result<Checkout> {
        Ok(Checkout::of_one_file(
            FETCHED_FILE,
            self.download(&parse_url(url)?)?.into(),
        ))
    }

    /// A revision of a repository, from its host's archive download.
    pub fn git_archive(&self, url: &str, revision: &str) -> Result<Checkout> {
        let (authority, path) = host_and_path(url).unwrap_or((url, ""));
        let web = match url.split_once("://") {
            Some((scheme @ ("http" | "https"), _)) => format!("{scheme}://{authority}/{path}"),
            _ => format!(
                "https://{}/{path}",
                authority.split(':').next().unwrap_or(authority)
            ),
        };
        // GitHub and Gitea have the first address, GitLab the second.
        let first = parse_url(&format!("{web}/archive/{revision}.tar.gz"))?;
        let second = parse_url(&format!(
            "{web}/-/archive/{revision}/{}.tar.gz",
            file_name(path)
        ))?;
        let mut reply = self.get(&first, "*/*", None)?;
        if !reply.body.starts_with(&[0x1f, 0x8b]) && !reply.status.is_server_error() {
            reply = self.get(&second, "*/*", None)?;
        }
        Checkout::from_archive(&reply.into_body(&parse_url(&web)?)?)
    }

    fn download(&self, url: &Url) -> Result<Vec<u8>> {
        self.get(url, "*/*", None)?.into_body(url)
    }

    fn check_host(&self, url: &Url) -> Result<()> {
        let host = url.host_str().unwrap_or_default();
        let with_port = format!("{host}:{}", url.port_or_known_default().unwrap_or_default());
        let allows = |entry: &String| {
            let entry = entry.to_ascii_lowercase();
            let domain = entry
                .strip_prefix('*')
                .filter(|domain| domain.starts_with('.'));
            entry == host
                || entry == with_port
                || domain.is_some_and(|domain| host.ends_with(domain))
        };
        if matches!(url.scheme(), "http" | "https") && self.options.allowed_hosts.iter().any(allows)
        {
            return Ok(());
        }
        Err(Reason::HostNotAllowed.because(format!(
            "rendering needs {}; allow the host {host} in RemediationSettings, or with --allow-host",
            without_credentials(url.as_str())
        )))
    }

    fn client(&self) -> Result<&Client> {
        if let Some(client) = self.client.get() {
            return Ok(client);
        }
        let ca_bundle = CaBundle::parse(self.options.ca_bundle.as_ref())
            .map_err(|error| Reason::RenderFailed.because(error.to_string()))?;
        let client = stanch_http::client(ca_bundle)
            .timeout(TIMEOUT)
            .build()
            .map_err(|cause| Error::io("set up TLS", Failure::from(cause)))?;
        Ok(self.client.get_or_init(|| client))
    }

    /// Follows redirects itself, so that each host is checked before it is contacted.
    fn get(&self, start: &Url, accept: &str, token: Option<&str>) -> Result<Reply> {
        let shown = without_credentials(start.as_str());
        let failed =
            |cause: reqwest::Error| Error::io(&format!("fetch {shown}"), Failure::from(cause));
        let too_much = |what: String| Reason::LimitExceeded.because(format!("{shown} {what}"));
        self.runtime.block_on(async {
            let mut url = start.clone();
            for _ in 0..=MAX_REDIRECTS {
                self.check_host(&url)?;
                let mut request = self
                    .client()?
                    .get(url.clone())
                    .header(header::ACCEPT, accept);
                if let Some(token) = token.filter(|_| url.origin() == start.origin()) {
                    request = request.bearer_auth(token);
                }
                let mut response = request.send().await.map_err(failed)?;
                let text = |name| {
                    response
                        .headers()
                        .get(name)
                        .and_then(|value| value.to_str().ok())
                        .unwrap_or_default()
                };
                let status = response.status();
                if status.is_redirection()
                    && let Ok(next) = url.join(text(header::LOCATION))
                {
                    url = next;
                    continue;
                }
                let challenge = text(header::WWW_AUTHENTICATE).to_owned();
                let body = stanch_http::read_body(&mut response, MAX_DOWNLOAD_BYTES).await;
                let body = body.map_err(failed)?.ok_or_else(|| {
                    too_much(format!("is larger than {} MiB", MAX_DOWNLOAD_BYTES >> 20))
                })?;
                return Ok(Reply {
                    status,
                    challenge,
                    body,
                });
            }
            Err(too_much(format!(
                "redirects more than {MAX_REDIRECTS} times"
            )))
        })
    }
}

impl Reply {
    fn into_body(self, url: &Url) -> Result<Vec<u8>> {
        let Self { status, body, .. } = self;
        if status.is_success() {
            return Ok(body);
        }
        let answer = format!("{} answers {status}", without_credentials(url.as_str()));
        if status.is_server_error() || matches!(status.as_u16(), 408 | 429) {
            return Err(Error::Transient(answer));
        }
        Err(Reason::RenderFailed.because(format!(
            "{answer}; Stanch fetches only bases and charts that need no credential"
        )))
    }
}
