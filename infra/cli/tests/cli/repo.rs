//! `locate`, `plan` and `coverage`, run as a person runs them.

use std::{
    fs,
    process::{Command, Output},
};

use serde_json::{Value, json};
use tempfile::TempDir;

const DEPLOYMENT: &str = "\
apiVersion: apps/v1
kind: Deployment
metadata:
  name: api
spec:
  template:
    spec:
      containers:
        - name: proxy
        - name: app
          resources:
            limits:
              memory: 128Mi
";

fn checkout(files: &[(&str, &str)]) -> TempDir {
    let folder = TempDir::new().unwrap();
    for (path, content) in files {
        let path = folder.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }
    folder
}

fn overlays() -> TempDir {
    let database = "apiVersion: example.com/v1\nkind: Database\nmetadata: {name: db}\nspec: {resources: {limits: {memory: 1Gi}}}\n";
    checkout(&[
        ("base/api.yaml", DEPLOYMENT),
        ("base/kustomization.yaml", "resources: [api.yaml]\n"),
        ("dev/kustomization.yaml", "resources: [../base]\n"),
        ("prod/kustomization.yaml", "resources: [../base, db.yaml]\n"),
        ("prod/db.yaml", database),
        ("broken/kustomization.yaml", "resources: [gone.yaml]\n"),
    ])
}

fn command(repo: &TempDir, line: &str) -> Command {
    let kustomize = stanch_sandbox::tool("kustomize").unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_stanch"));
    command.args(line.split(' ')).arg("--repo").arg(repo.path());
    command.env("PATH", kustomize.parent().unwrap());
    command
}

fn stanch(repo: &TempDir, line: &str) -> Output {
    command(repo, line).output().unwrap()
}

#[track_caller]
fn stdout(output: Output) -> String {
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn locate_gives_the_file_the_line_and_what_else_it_feeds() {
    let repo = overlays();
    let line = "locate --path prod deploy/api --container app";
    assert_eq!(
        stdout(stanch(&repo, line)),
        "base/api.yaml:13: 128Mi\n  also feeds dev\n"
    );
    let answer: Value =
        serde_json::from_str(&stdout(stanch(&repo, &format!("{line} -o json")))).unwrap();
    assert_eq!(
        answer,
        json!({"file": "base/api.yaml", "line": 13, "value": "128Mi", "form": "Manifest", "alsoFeeds": ["dev"]})
    );
}

#[test]
fn plan_changes_no_file_and_git_applies_its_diff() {
    let file = "app/my api é.yaml";
    for text in [
        DEPLOYMENT.into(),
        DEPLOYMENT.replace('\n', "\r\n"),
        DEPLOYMENT.replace('\n', "\r"),
        format!("\u{feff}{}", DEPLOYMENT.trim_end()),
    ] {
        let repo = checkout(&[(file, &text)]);
        let read = || fs::read_to_string(repo.path().join(file)).unwrap();
        let diff = stdout(stanch(
            &repo,
            "plan --path app Deployment/api --container app --memory 0.5Gi",
        ));
        assert_eq!(read(), text);
        fs::write(repo.path().join("fix.diff"), &diff).unwrap();
        stdout(
            Command::new("git")
                .args(["apply", "fix.diff"])
                .current_dir(repo.path())
                .output()
                .unwrap(),
        );
        assert_eq!(read(), text.replace("128Mi", "0.5Gi"));
    }
}

#[test]
fn each_kind_of_no_has_its_status_and_names_the_cause() {
    let repo = overlays();
    for (line, status, says) in [
        (
            "plan --path prod Deployment/api --container app --memory 1GB",
            2,
            "is not a quantity",
        ),
        ("locate --path prod api --container app", 2, "KIND/NAME"),
        ("locate --path prod Deployment/api", 2, "--container"),
        (
            "locate --path prod --values v.yaml Deployment/api -c app",
            2,
            "has no Chart.yaml",
        ),
        (
            "locate --path prod Deployment/web -c app",
            3,
            "does not render Deployment web",
        ),
        (
            "locate --path prod Database/db -c app",
            3,
            "cannot change the memory limit",
        ),
        (
            "locate --path broken Deployment/api -c app",
            3,
            "look at: broken/kustomization.yaml",
        ),
        ("locate Deployment/api -c app", 3, "by dev, prod"),
        (
            "plan --path prod Deployment/api -c app --memory 128Mi",
            3,
            "already",
        ),
    ] {
        let output = stanch(&repo, line);
        let message = String::from_utf8(output.stderr).unwrap();
        assert!(
            output.status.code() == Some(status)
                && message.contains(says)
                && output.stdout.is_empty(),
            "{line}: {message}"
        );
    }
}

#[test]
fn a_missing_renderer_is_a_failure_and_not_a_refusal() {
    let repo = overlays();
    for line in ["locate --path prod Deployment/api -c app", "coverage"] {
        let output = command(&repo, line)
            .env("PATH", repo.path())
            .output()
            .unwrap();
        assert_eq!(output.status.code(), Some(1));
        assert!(
            String::from_utf8(output.stderr)
                .unwrap()
                .contains("kustomize is not on PATH")
        );
    }
}

#[test]
fn coverage_lists_every_container_and_ends_with_totals() {
    let report = stdout(stanch(&overlays(), "coverage"));
    let lines: Vec<_> = report
        .lines()
        .map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "))
        .collect();
    for line in [
        "Deployment/api app: fixable by overriding base/api.yaml:13",
        "Deployment/api proxy: it has no memory limit",
        "not rendered: broken/gone.yaml does not exist (see broken/kustomization.yaml)",
        "Database/db: an operator makes the pods of a Database (see prod/db.yaml)",
        "Manifest 0 2",
        "OperatorManaged 1 0",
        "RenderFailed 0 1",
    ] {
        assert!(
            lines.iter().any(|own| own == line),
            "no {line:?} in\n{report}"
        );
    }
    assert!(report.ends_with("Memory limits fixable: 2 of 3. Containers with no limit: 2.\n"));
}
