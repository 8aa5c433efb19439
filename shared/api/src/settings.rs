//! RemediationSettings: the cluster-wide settings, and the ledger of shared limits.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::{Conditions, Conventions, SecretKeyRef, WakeAt, managed::managed, schema};

/// The cluster-wide settings.
#[skip_serializing_none]
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "stanch.dev",
    version = "v1alpha1",
    kind = "RemediationSettings",
    plural = "remediationsettings",
    status = "RemediationSettingsStatus",
    category = "stanch",
    doc = "Stanch's cluster-wide settings. There is one, named default.",
    printcolumn(name = "Paused", type_ = "boolean", json_path = ".spec.paused"),
    printcolumn(
        name = "Max-Concurrent",
        type_ = "integer",
        json_path = ".spec.maxConcurrentRemediations"
    ),
    printcolumn(
        name = "Ready",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Ready\")].status"
    ),
    printcolumn(
        name = "Age",
        type_ = "date",
        json_path = ".metadata.creationTimestamp"
    )
)]
#[serde(rename_all = "camelCase")]
pub struct RemediationSettingsSpec {
    /// What messages, pages and pull requests call this cluster. Without it, the start of the UID
    /// of kube-system.
    #[schemars(length(max = 100), pattern("^[A-Za-z0-9][A-Za-z0-9._:/-]*$"))]
    pub cluster_name: Option<String>,
    /// Stops every write to a Git host. It is read right before each one. Diagnosis goes on.
    #[serde(default)]
    pub paused: bool,
    /// How many requests may be between PolicyChecked and a terminal phase.
    #[serde(default = "default_concurrency")]
    #[schemars(range(min = 1, max = 20))]
    pub max_concurrent_remediations: u32,
    /// How many investigations may use a model in one UTC day. 0 turns the model off.
    #[serde(default = "default_analyses")]
    #[schemars(range(min = 0, max = 10000))]
    pub max_analyses_per_day: u32,
    /// The repositories in which Stanch may open pull requests.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(
        length(max = 16),
        extend(
            "x-kubernetes-list-type" = "map",
            "x-kubernetes-list-map-keys" = ["name"],
            "x-kubernetes-validations" = [{
                "rule": "self.all(r, self.exists_one(s, s.url == r.url))",
                "message": "repository URLs must be unique"
            }]
        )
    )]
    pub repositories: Vec<GitRepository>,
    /// The hosts from which remote kustomize bases and Helm charts may be fetched for rendering.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "schema::Set<schema::Host>", length(max = 64))]
    pub allowed_hosts: Vec<String>,
}

managed!(RemediationSettings, RemediationSettingsStatus);

fn default_concurrency() -> u32 {
    1
}

/// Also applies where there is no RemediationSettings.
pub const DEFAULT_ANALYSES_PER_DAY: u32 = 100;

fn default_analyses() -> u32 {
    DEFAULT_ANALYSES_PER_DAY
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum GitProvider {
    GitHub,
    GitLab,
    Gitea,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {
        "rule": "!has(self.github) || self.provider == 'GitHub'",
        "message": "github may be set only if provider is GitHub"
    },
    {
        "rule": "has(self.github) != has(self.tokenSecretRef)",
        "message": "exactly one of github and tokenSecretRef must be set"
    },
    {
        "rule": "self.provider != 'GitHub' || \
            (self.url.matches('^https://[^/]+/[a-z0-9_-]+/[a-z0-9_.-]+$') && !self.url.endsWith('.git'))",
        "message": "a GitHub repository URL must be https://<host>/<owner>/<repo> in lower case, without .git"
    }
]))]
pub struct GitRepository {
    /// The name by which policies refer to the repository.
    #[schemars(with = "schema::Name")]
    pub name: String,
    /// The HTTPS clone URL, with no credentials. Flux or Argo CD may spell it with SSH.
    #[schemars(with = "schema::HttpsUrl")]
    pub url: String,
    /// The branch that pull requests go to. It must be the one that Flux or Argo CD tracks.
    #[serde(default = "default_branch")]
    #[schemars(with = "schema::GitBranch")]
    pub target_branch: String,
    /// The kind of Git host.
    pub provider: GitProvider,
    /// Signs in as a GitHub App.
    pub github: Option<GitHubApp>,
    /// Signs in with an access token.
    pub token_secret_ref: Option<SecretKeyRef>,
    /// The secret with which the host signs its webhook calls. Without it, Stanch only polls.
    pub webhook_secret_ref: Option<SecretKeyRef>,
    /// The root of the host's API, where it is not at the provider's usual place.
    #[serde(default, rename = "apiURL")]
    #[schemars(with = "Option<schema::HttpsUrl>")]
    pub api_url: Option<String>,
    /// PEM certificates of a private authority that signed the host's certificate.
    #[schemars(length(max = 65536))]
    pub ca_bundle: Option<String>,
    /// How pull requests in this repository look, and when they may merge unreviewed.
    pub pull_requests: Option<Conventions>,
}

fn default_branch() -> String {
    "main".to_owned()
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct GitHubApp {
    /// The App's client ID.
    #[serde(rename = "appClientID")]
    #[schemars(length(min = 1, max = 64))]
    pub app_client_id: String,
    /// The App's installation on the repository.
    #[serde(rename = "installationID")]
    #[schemars(range(min = 1))]
    pub installation_id: u64,
    /// Where the App's private key is kept.
    pub signer: Signer,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "[has(self.azureKeyVault), has(self.awsKms), has(self.privateKeySecretRef)].exists_one(isSet, isSet)",
    "message": "a signer must be configured: exactly one of azureKeyVault, awsKms and privateKeySecretRef"
}]))]
pub struct Signer {
    /// Signs with a Key Vault key, through workload identity.
    pub azure_key_vault: Option<AzureKeyVaultKey>,
    /// Signs with a KMS key, as the function's own role.
    pub aws_kms: Option<AwsKmsKey>,
    /// Signs with the App's PEM key from a Secret, for a cluster with neither of those.
    pub private_key_secret_ref: Option<SecretKeyRef>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AzureKeyVaultKey {
    /// The key's URL, with or without a version.
    #[serde(rename = "keyID")]
    #[schemars(
        length(max = 2048),
        pattern(r"^https://[a-z0-9-]+\.vault\.azure\.net/keys/[A-Za-z0-9-]+(/[0-9a-f]{32})?$")
    )]
    pub key_id: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AwsKmsKey {
    /// The key's ARN, ID or alias.
    #[serde(rename = "keyID")]
    #[schemars(length(min = 1, max = 2048), pattern("^[A-Za-z0-9:/_-]+$"))]
    pub key_id: String,
}

/// Whether the settings are usable, and who holds the shared limits.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RemediationSettingsStatus {
    /// The generation that this status describes.
    pub observed_generation: Option<i64>,
    /// `Ready`, which names any repository or signer that cannot be reached, and `RenderersFound`.
    #[serde(default, skip_serializing_if = "Conditions::is_empty")]
    pub conditions: Conditions,
    /// The requests that hold a remediation slot or the lock on a target.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub claims: Vec<Claim>,
    /// When each function must next look at this object.
    #[serde(default, skip_serializing_if = "WakeAt::is_empty")]
    pub wake_at: WakeAt,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Claim {
    /// The request's namespace.
    pub namespace: String,
    /// The request's name.
    pub name: String,
    /// The request's UID.
    pub uid: String,
    /// When the claim was last made.
    pub claimed_at: MicroTime,
}

/// The condition by which the settings say that `policy` has kustomize and helm.
pub const RENDERERS_FOUND: &str = "RenderersFound";
