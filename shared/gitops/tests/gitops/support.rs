//! Small repositories, and the objects that a cluster would show for them.

use std::{collections::BTreeMap, fs, path::Path};

use async_trait::async_trait;
use flate2::{Compression, write::GzEncoder};
use serde_json::{Value, json};
use stanch_gitops::{
    Change, Checkout, Error, Field, Location, LookupError, Objects, Options, Proof, Reason,
    Refusal, Target, apply_edits,
    offline::{self, Selection},
    plan, trace,
};
use tempfile::TempDir;

pub const URL: &str = "https://git.example.com/acme/fleet";

pub const DEPLOYMENT: &str = "\
apiVersion: apps/v1
kind: Deployment
metadata:
  name: api
spec:
  template:
    spec:
      containers:
        - name: app
          image: example.com/acme/api:1.9
          resources:
            requests:
              memory: 128Mi
            limits:
              memory: 128Mi
";

pub const LIMIT_PATCH: &str = "\
apiVersion: apps/v1
kind: Deployment
metadata:
  name: api
spec:
  template:
    spec:
      containers:
        - name: app
          resources:
            limits:
              memory: 128Mi
";

const VALUES: &str = "\
image:
  repository: example.com/acme/api
  tag: ''
memoryLimits: 128Mi
";

const TEMPLATE: &str = "\
apiVersion: apps/v1
kind: Deployment
metadata:
  name: api
spec:
  template:
    spec:
      containers:
        - name: app
          image: {{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
          resources:
            limits:
              memory: {{ .Values.memoryLimits }}
";

pub fn chart(version: &str) -> [(&'static str, String); 3] {
    let chart = format!("apiVersion: v2\nname: api\nversion: {version}\nappVersion: '1.9'\n");
    [
        ("Chart.yaml", chart),
        ("values.yaml", VALUES.into()),
        ("templates/api.yaml", TEMPLATE.into()),
    ]
}

/// The Deployment with another spelling of its limit.
pub fn with_limit(limit: &str) -> String {
    format!("{}{limit}\n", DEPLOYMENT.strip_suffix("128Mi\n").unwrap())
}

pub fn indent(text: &str, by: usize) -> String {
    text.lines()
        .map(|line| format!("{:by$}{line}\n", ""))
        .collect::<Vec<_>>()
        .concat()
}

pub fn yaml(text: &str) -> Value {
    serde_saphyr::from_str(text).unwrap()
}

pub fn archive(files: &[(&str, impl AsRef<[u8]>)]) -> Vec<u8> {
    let mut tar = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
    for (path, content) in files {
        // Written into the header directly, because the builder refuses `..`.
        let (mut header, path) = (tar::Header::new_gnu(), format!("top/{path}"));
        header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
        header.set_size(content.as_ref().len() as u64);
        header.set_cksum();
        tar.append(&header, content.as_ref()).unwrap();
    }
    tar.into_inner().unwrap().finish().unwrap()
}

pub fn api() -> Target {
    Target {
        kind: "Deployment".into(),
        namespace: String::new(),
        name: "api".into(),
    }
}

pub fn limit() -> Field {
    Field::MemoryLimit {
        container: "app".into(),
    }
}

pub fn change(field: Field, previous: &str, desired: &str) -> Change {
    Change {
        field,
        previous: previous.into(),
        desired: desired.into(),
    }
}

pub fn root(path: &str) -> Selection {
    Selection {
        root: Some(path.into()),
        ..Selection::default()
    }
}

#[track_caller]
pub fn refusal<T: std::fmt::Debug>(outcome: Result<T, Error>, reason: Reason) -> Refusal {
    match outcome {
        Err(Error::Refused(refusal)) if refusal.reason == reason => refusal,
        other => panic!("expected {reason:?}, got {other:#?}"),
    }
}

/// The one file that a proof edits, and the lines that it adds, without their indent.
#[track_caller]
pub fn added(proof: &Proof) -> (&str, String) {
    assert!(
        proof
            .edits
            .iter()
            .all(|edit| edit.path == proof.edits[0].path),
        "{}",
        proof.diff
    );
    let lines = proof
        .diff
        .lines()
        .skip(2)
        .filter_map(|line| line.strip_prefix('+'));
    (
        &proof.edits[0].path,
        lines.map(str::trim).collect::<Vec<_>>().join(" "),
    )
}

#[track_caller]
pub fn assert_adds(proof: &Proof, file: &str, lines: &str) {
    assert_eq!(added(proof), (file, lines.to_owned()), "{}", proof.diff);
}

pub struct Repo {
    folder: TempDir,
    pub options: Options,
}

impl Repo {
    pub fn new(files: &[(&str, &str)]) -> Self {
        let [_, helm] = ["kustomize", "helm"].map(|name| stanch_sandbox::tool(name).unwrap());
        let options = Options {
            renderers: helm.parent().map(Path::to_owned),
            ..Options::default()
        };
        let repo = Self {
            folder: TempDir::new().unwrap(),
            options,
        };
        files
            .iter()
            .fold(repo, |repo, (path, content)| repo.with(path, content))
    }

    pub fn with(self, path: &str, content: impl AsRef<[u8]>) -> Self {
        let path = self.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
        self
    }

    pub fn with_chart(self, folder: &str) -> Self {
        chart("1.0.0").iter().fold(self, |repo, (path, content)| {
            repo.with(&format!("{folder}/{path}"), content)
        })
    }

    pub fn replacing(self, path: &str, old: &str, new: &str) -> Self {
        let text = self.read(path);
        assert!(text.contains(old), "{path} has no {old}");
        self.with(path, text.replace(old, new))
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.path().join(path)).unwrap()
    }

    pub async fn checkout(&self) -> Checkout {
        Checkout::open(self.path()).await.unwrap()
    }

    pub async fn locate(&self, selection: &Selection) -> Result<Location, Error> {
        offline::locate(
            &self.checkout().await,
            selection,
            &api(),
            &limit(),
            &self.options,
        )
        .await
    }

    pub async fn set(
        &self,
        selection: &Selection,
        target: &Target,
        field: &Field,
        desired: &str,
    ) -> Result<Proof, Error> {
        offline::plan(
            &self.checkout().await,
            selection,
            target,
            field,
            desired,
            &self.options,
        )
        .await
    }

    /// Raises the limit of `api`'s `app` to 256Mi.
    pub async fn raise(&self, selection: &Selection) -> Result<Proof, Error> {
        self.set(selection, &api(), &limit(), "256Mi").await
    }

    /// Plans from the live object, which is the last in the cluster.
    pub async fn plan(&self, cluster: &Snapshot, changes: &[Change]) -> Result<Proof, Error> {
        let delivery = trace(cluster, cluster.target()).await?;
        let target = Target {
            namespace: "shop".into(),
            ..api()
        };
        plan(
            &self.checkout().await,
            &delivery,
            &target,
            changes,
            &self.options,
        )
        .await
    }

    pub async fn raise_in(&self, cluster: &Snapshot) -> Result<Proof, Error> {
        self.plan(cluster, &[change(limit(), "128Mi", "256Mi")])
            .await
    }

    pub fn apply(&self, proof: &Proof) {
        let mut by_file: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for edit in &proof.edits {
            by_file
                .entry(self.path().join(&edit.path))
                .or_default()
                .push(edit);
        }
        for (file, edits) in by_file {
            fs::write(
                &file,
                apply_edits(fs::read(&file).ok().as_deref(), edits).unwrap(),
            )
            .unwrap();
        }
    }
}

pub fn kustomization(name: &str, spec: &str) -> String {
    let source = "sourceRef: {kind: GitRepository, name: fleet}";
    let head = "apiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization";
    format!(
        "{head}\nmetadata: {{name: {name}, namespace: flux-system}}\nspec:\n  interval: 10m\n  prune: true\n  {source}\n{}",
        indent(spec, 2)
    )
}

pub fn git_repository() -> Value {
    json!({
        "apiVersion": "source.toolkit.fluxcd.io/v1", "kind": "GitRepository",
        "metadata": {"name": "fleet", "namespace": "flux-system"},
        "spec": {"url": "ssh://git@git.example.com/acme/fleet.git", "ref": {"branch": "main"}, "interval": "1m"},
    })
}

pub fn live_api() -> Value {
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "api", "namespace": "shop"}})
}

/// Objects as they were read from a cluster at one moment.
#[derive(Clone, Default)]
pub struct Snapshot {
    pub objects: Vec<Value>,
    pub unreachable_kind: Option<&'static str>,
}

impl Snapshot {
    /// Each object applies the next, and marks it as its controller would.
    pub fn chain(objects: impl IntoIterator<Item = Value>) -> Self {
        let mut objects: Vec<_> = objects.into_iter().collect();
        for at in 1..objects.len() {
            let [owner, object] = objects.get_disjoint_mut([at - 1, at]).unwrap();
            own(owner, object);
        }
        objects.insert(0, git_repository());
        Self {
            objects,
            unreachable_kind: None,
        }
    }

    pub fn beside(mut self, object: Value) -> Self {
        self.objects.insert(0, object);
        self
    }

    pub fn target(&self) -> &Value {
        self.objects.last().unwrap()
    }

    pub fn edit(&mut self, kind: &str) -> &mut Value {
        self.objects
            .iter_mut()
            .rfind(|object| object["kind"] == kind)
            .unwrap()
    }
}

fn own(owner: &mut Value, object: &mut Value) {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let [kind, name, namespace] = [
        &object["kind"],
        &object["metadata"]["name"],
        &object["metadata"]["namespace"],
    ]
    .map(text);
    let group = text(&object["apiVersion"])
        .split('/')
        .next()
        .unwrap()
        .to_owned();
    let (by, marks) = (owner["metadata"].clone(), &mut object["metadata"]);
    match text(&owner["kind"]).as_str() {
        "ApplicationSet" => {
            marks["ownerReferences"] =
                json!([{"kind": "ApplicationSet", "name": by["name"], "controller": true}]);
        }
        "Application" => {
            let id = format!("{}:{group}/{kind}:{namespace}/{name}", text(&by["name"]));
            marks["annotations"]["argocd.argoproj.io/tracking-id"] = id.into();
            owner["status"]["resources"] =
                json!([{"group": group, "kind": kind, "namespace": namespace, "name": name}]);
        }
        flux => {
            let prefix = if flux == "HelmRelease" {
                "helm"
            } else {
                "kustomize"
            };
            for key in ["name", "namespace"] {
                marks["labels"][format!("{prefix}.toolkit.fluxcd.io/{key}")] = by[key].clone();
            }
            owner["status"]["inventory"]["entries"] =
                json!([{"id": format!("{namespace}_{name}_{group}_{kind}"), "v": "v1"}]);
        }
    }
}

#[async_trait]
impl Objects for Snapshot {
    async fn get(
        &self,
        api_version: &str,
        kind: &str,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Value>, LookupError> {
        let all = self.list(api_version, kind, Some(namespace)).await?;
        Ok(all
            .into_iter()
            .find(|object| object["metadata"]["name"] == name))
    }

    async fn list(
        &self,
        api_version: &str,
        kind: &str,
        namespace: Option<&str>,
    ) -> Result<Vec<Value>, LookupError> {
        assert_ne!(kind, "Secret");
        if self.unreachable_kind == Some(kind) {
            return Err(LookupError("connection refused".into()));
        }
        let wanted = |object: &&Value| {
            object["apiVersion"] == api_version
                && object["kind"] == kind
                && namespace.is_none_or(|own| object["metadata"]["namespace"] == own)
        };
        Ok(self.objects.iter().filter(wanted).cloned().collect())
    }
}
