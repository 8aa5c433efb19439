//! Addresses, signing in, size limits and retries.

use std::time::{Duration, SystemTime};

use aws_config::{Region, default_provider::credentials::DefaultCredentialsChain};
use aws_credential_types::{Credentials, provider::ProvideCredentials};
use aws_sigv4::{
    http_request::{SignableBody, SignableRequest, SigningSettings, sign},
    sign::v4::SigningParams,
};
use reqwest::{Method, RequestBuilder, Url, header::HeaderValue};
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;
use stanch_api::{Capabilities, LLMEndpointSpec, ModelProvider};
use stanch_http::{CaBundle, innermost_cause};
use stanch_redact::MASK;

use crate::{
    ModelError, Question, Reply,
    error::detail,
    protocol::{anthropic, bedrock, openai},
};

/// Far above any answer, and above the longest list of models that a gateway serves.
const MAX_REPLY_BYTES: usize = 4 << 20;
/// The waits before each retry, where the server names none.
const RETRY_WAITS: [Duration; 2] = [Duration::from_millis(500), Duration::from_secs(2)];
/// A longer wait is not worth holding an investigator for.
const MAX_RETRY_WAIT: Duration = Duration::from_secs(20);

pub enum Credential {
    None,
    Key(SecretString),
    Aws(Credentials),
}

impl Credential {
    /// The role that this process runs as.
    pub async fn aws_role(region: &str) -> Result<Self, ModelError> {
        let chain = DefaultCredentialsChain::builder().region(Region::new(region.to_owned()));
        let found = chain.build().await.provide_credentials().await;
        found.map(Self::Aws).map_err(|error| {
            let cause = detail(innermost_cause(&error));
            let cure = "run as an IAM role that may call bedrock:InvokeModel";
            ModelError::Misconfigured(format!("no AWS credentials ({cause}): {cure}").into())
        })
    }
}

/// A client for one endpoint. It sets no limit on time: the caller bounds the whole exchange.
pub struct Client {
    http: reqwest::Client,
    root: Url,
    credential: Credential,
    pub(crate) spec: LLMEndpointSpec,
}

impl Client {
    pub fn new(spec: &LLMEndpointSpec, credential: Credential) -> Result<Self, ModelError> {
        let ca_bundle = CaBundle::parse(spec.ca_bundle.as_ref())
            .map_err(|error| ModelError::Misconfigured(error.to_string().into()))?;
        Ok(Self {
            http: stanch_http::client(ca_bundle).build()?,
            root: root(spec)?,
            credential,
            spec: spec.clone(),
        })
    }

    pub async fn ask(
        &self,
        question: &Question<'_>,
        capabilities: Capabilities,
    ) -> Result<Reply, ModelError> {
        type Parse = fn(&Value) -> Option<Reply>;
        let model = self.spec.model.as_str();
        let (path, body, parse): (&[&str], _, Parse) = match self.spec.provider {
            ModelProvider::OpenAI | ModelProvider::AzureOpenAI => (
                &["chat", "completions"],
                openai::request(model, question, capabilities),
                openai::reply,
            ),
            ModelProvider::Anthropic => (
                &["messages"],
                anthropic::request(model, question),
                anthropic::reply,
            ),
            ModelProvider::Bedrock => (
                &["model", model, "converse"],
                bedrock::request(question),
                bedrock::reply,
            ),
        };
        let text = self.call(Method::POST, path, &body.to_string()).await?;
        let reply = serde_json::from_str(&text).ok();
        let reply = reply.as_ref().and_then(parse);
        reply.ok_or_else(|| ModelError::Malformed(detail(text)))
    }

    pub(crate) async fn call(
        &self,
        method: Method,
        path: &[&str],
        body: &str,
    ) -> Result<String, ModelError> {
        let mut url = self.root.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(path);
        }
        let mut waits = RETRY_WAITS.into_iter();
        loop {
            let result = self.send(&method, &url, body).await;
            let Err(ModelError::Busy { retry_after, .. }) = &result else {
                return result;
            };
            match waits.next().map(|wait| retry_after.unwrap_or(wait)) {
                Some(wait) if wait <= MAX_RETRY_WAIT => tokio::time::sleep(wait).await,
                _ => return result,
            }
        }
    }

    async fn send(&self, method: &Method, url: &Url, body: &str) -> Result<String, ModelError> {
        let mut request = self.http.request(method.clone(), url.clone());
        if !body.is_empty() {
            request = request.header("content-type", "application/json");
            request = request.body(body.to_owned());
        }
        let mut response = self.sign_in(request, method, url, body)?.send().await?;
        let bytes = stanch_http::read_body(&mut response, MAX_REPLY_BYTES).await?;
        let bytes = bytes.ok_or_else(|| ModelError::Malformed("it is larger than 4 MiB".into()))?;
        let text = String::from_utf8_lossy(&bytes).into_owned();
        if response.status().is_success() {
            return Ok(text);
        }
        // Servers quote the key that they refuse, and a private server's key has no known shape.
        let text = match &self.credential {
            Credential::Key(key) => text.replace(key.expose_secret(), MASK),
            _ => text,
        };
        let retry_after = response.headers().get("retry-after");
        let retry_after = retry_after
            .and_then(|seconds| seconds.to_str().ok()?.parse().ok())
            .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        Err(ModelError::from_reply(
            response.status(),
            retry_after,
            &text,
        ))
    }

    fn sign_in(
        &self,
        mut request: RequestBuilder,
        method: &Method,
        url: &Url,
        body: &str,
    ) -> Result<RequestBuilder, ModelError> {
        if self.spec.provider == ModelProvider::Anthropic {
            request = request.header("anthropic-version", anthropic::VERSION);
        }
        let headers = match &self.credential {
            Credential::None => Vec::new(),
            Credential::Key(key) => vec![match self.spec.provider {
                ModelProvider::Anthropic => ("x-api-key", key.expose_secret().to_owned()),
                ModelProvider::AzureOpenAI => ("api-key", key.expose_secret().to_owned()),
                _ => ("authorization", format!("Bearer {}", key.expose_secret())),
            }],
            Credential::Aws(role) => self.signature(role, method, url, body).map_err(|error| {
                ModelError::Misconfigured(format!("cannot sign for Bedrock: {error}").into())
            })?,
        };
        for (name, value) in headers {
            let mut value = HeaderValue::try_from(value).map_err(|_| {
                ModelError::Misconfigured("the API key is not one line of plain text".into())
            })?;
            value.set_sensitive(true);
            request = request.header(name, value);
        }
        Ok(request)
    }

    fn signature(
        &self,
        role: &Credentials,
        method: &Method,
        url: &Url,
        body: &str,
    ) -> Result<Vec<(&'static str, String)>, Box<dyn std::error::Error>> {
        let identity = role.clone().into();
        let params = SigningParams::builder()
            .identity(&identity)
            .region(self.spec.region.as_deref().unwrap_or_default())
            .name("bedrock")
            .time(SystemTime::now())
            .settings(SigningSettings::default())
            .build()?;
        let body = SignableBody::Bytes(body.as_bytes());
        let request = SignableRequest::new(method.as_str(), url.as_str(), [].into_iter(), body)?;
        let (headers, _) = sign(request, &params.into())?.into_parts().0.into_parts();
        let headers = headers.iter().map(|h| (h.name(), h.value().to_owned()));
        Ok(headers.collect())
    }
}

/// The API's root. A URL with no path gets the provider's usual one.
fn root(spec: &LLMEndpointSpec) -> Result<Url, ModelError> {
    let url = match (&spec.url, &spec.region) {
        (Some(url), _) => url.clone(),
        (None, Some(region)) => format!("https://bedrock-runtime.{region}.amazonaws.com"),
        (None, None) => String::new(),
    };
    let mut url = Url::parse(&url)
        .map_err(|error| ModelError::Misconfigured(format!("url is unusable: {error}").into()))?;
    if url.path() == "/" {
        url.set_path(match spec.provider {
            ModelProvider::OpenAI | ModelProvider::Anthropic => "/v1",
            ModelProvider::AzureOpenAI => "/openai/v1",
            ModelProvider::Bedrock => "/",
        });
    }
    Ok(url)
}
