//! The flags that choose a repository, a root in it and a workload.

use std::{
    env,
    path::{Path, PathBuf},
};

use stanch_decide::workload::KINDS;
use stanch_gitops::{Checkout, Error, Field, Options, Reason, Refusal, Target, offline};

/// The autoscalers, with the other names that kubectl takes for them.
const AUTOSCALERS: [(&str, &str); 2] = [("HorizontalPodAutoscaler", "hpa"), ("ScaledObject", "so")];

#[derive(Debug, clap::Args)]
pub(super) struct Repository {
    /// The checkout to read; no file in it is changed
    #[arg(long, value_name = "DIR", default_value = ".")]
    repo: PathBuf,
    /// A host that remote bases and charts may be fetched from, such as ghcr.io or *.github.io
    #[arg(long = "allow-host", value_name = "HOST", value_delimiter = ',')]
    allowed_hosts: Vec<String>,
}

#[derive(Debug, clap::Args)]
pub(super) struct Selection {
    #[command(flatten)]
    pub repository: Repository,
    /// A kustomize folder, a chart or a folder of manifests, from the top of the checkout
    /// [default: what its Flux and Argo CD objects deliver]
    #[arg(long, value_name = "ROOT")]
    path: Option<String>,
    /// A Helm values file, from the top of the checkout; the last one wins
    #[arg(long, short = 'f', value_name = "FILE", requires = "path")]
    values: Vec<String>,
    /// A Helm value, as helm's own --set takes it
    #[arg(long, value_name = "K=V", requires = "path")]
    set: Vec<String>,
    /// The Helm release's name [default: the name of the chart's folder]
    #[arg(long, value_name = "NAME", requires = "path")]
    release: Option<String>,
    /// The workload's namespace, and the Helm release's
    #[arg(long, short, value_name = "NS")]
    namespace: Option<String>,
    /// The workload or autoscaler, as it is named in the cluster
    #[arg(value_name = "KIND/NAME", value_parser = parse_target)]
    target: Target,
    /// A container or init container of the workload
    #[arg(long, short, value_name = "NAME")]
    container: Option<String>,
}

impl Repository {
    pub async fn open(&self) -> Result<(Checkout, Options), Error> {
        let cache = env::var_os("XDG_CACHE_HOME").map(PathBuf::from);
        let cache = cache.or_else(|| Some(env::home_dir()?.join(".cache")));
        let options = Options {
            allowed_hosts: self.allowed_hosts.clone(),
            cache_dir: cache.map(|folder| folder.join("stanch")),
            exact_spelling: true,
            ..Options::default()
        };
        Ok((Checkout::open(&self.repo).await?, options))
    }

    /// An absolute path inside the checkout, as a path from its top.
    fn inside(&self, path: &str) -> String {
        let relative = || {
            let whole = Path::new(path)
                .canonicalize()
                .ok()
                .filter(|_| path.starts_with('/'))?;
            Some(
                whole
                    .strip_prefix(self.repo.canonicalize().ok()?)
                    .ok()?
                    .to_str()?
                    .to_owned(),
            )
        };
        relative().unwrap_or_else(|| path.to_owned())
    }
}

impl Selection {
    pub fn root(&self) -> offline::Selection {
        let inside = |path: &String| self.repository.inside(path);
        offline::Selection {
            root: self.path.as_ref().map(inside),
            values: self.values.iter().map(inside).collect(),
            set: self.set.clone(),
            release: self.release.clone(),
        }
    }

    pub fn target(&self) -> Target {
        Target {
            namespace: self.namespace.clone().unwrap_or_default(),
            ..self.target.clone()
        }
    }

    pub fn container(&self) -> Result<String, Error> {
        self.container.clone().ok_or_else(|| {
            usage(format!(
                "name a container of {} with --container",
                self.target
            ))
        })
    }

    /// The replica ceiling, if the target is an autoscaler.
    pub fn ceiling(&self) -> Result<Field, Error> {
        match self.target.kind.as_str() {
            "HorizontalPodAutoscaler" => Ok(Field::HpaMaxReplicas),
            "ScaledObject" => Ok(Field::KedaMaxReplicas),
            _ => Err(usage(format!(
                "{} is not a HorizontalPodAutoscaler or a ScaledObject",
                self.target
            ))),
        }
    }
}

fn usage(message: String) -> Error {
    Refusal {
        reason: Reason::InvalidChange,
        message,
        file: None,
    }
    .into()
}

fn parse_target(text: &str) -> Result<Target, String> {
    let parts = text
        .split_once('/')
        .filter(|(kind, name)| !kind.is_empty() && !name.is_empty());
    let (kind, name) = parts.ok_or("write it as KIND/NAME, such as Deployment/api")?;
    let typed = kind.split('.').next().unwrap_or(kind);
    let is_typed = |(kind, short): &(&str, &str)| {
        [*kind, *short, format!("{kind}s").as_str()]
            .iter()
            .any(|name| name.eq_ignore_ascii_case(typed))
    };
    let workloads = KINDS.iter().map(|kind| (kind.name, kind.short_name));
    let kind = workloads
        .chain(AUTOSCALERS)
        .find(is_typed)
        .map_or(kind, |(kind, _)| kind);
    Ok(Target {
        kind: kind.to_owned(),
        namespace: String::new(),
        name: name.to_owned(),
    })
}
