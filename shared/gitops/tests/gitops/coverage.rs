//! `coverage` tries a root's containers together, and must still say what `plan` would.

use std::{fmt::Write, fs, process::Command};

use stanch_gitops::{
    Error, Field,
    offline::{Finding, Outcome, coverage},
};
use tempfile::TempDir;

use crate::support::*;

/// A base of workloads. The overlay patches every third one's limit, and leaves the others'.
fn overlay_of(workloads: usize) -> Repo {
    let (mut base, mut patches) = (String::new(), String::new());
    for number in 0..workloads {
        let named = |text: &str| text.replace("name: api", &format!("name: w{number}"));
        write!(
            base,
            "---\n{}",
            named(&with_limit(["128Mi", "0.125Gi"][number % 2]))
        )
        .unwrap();
        if number % 3 == 0 {
            write!(patches, "---\n{}", named(LIMIT_PATCH)).unwrap();
        }
    }
    Repo::new(&[
        ("base/all.yaml", &base),
        ("base/kustomization.yaml", "resources: [all.yaml]\n"),
        ("prod/sizes.yaml", &patches),
        (
            "prod/kustomization.yaml",
            "resources: [../base]\npatches:\n  - path: sizes.yaml\n",
        ),
    ])
}

async fn findings(repo: &Repo) -> Vec<Finding> {
    coverage(&repo.checkout().await, &repo.options, |_, _, _| {})
        .await
        .unwrap()
}

/// Gives how many are fixable.
async fn assert_agrees_with_plan(repo: &Repo) -> usize {
    let mut fixable = 0;
    for finding in findings(repo).await {
        let field = Field::MemoryLimit {
            container: finding.container.unwrap(),
        };
        let target = finding.workload.unwrap();
        match (
            finding.outcome,
            repo.set(&root(&finding.root), &target, &field, "256Mi")
                .await,
        ) {
            (
                Outcome::Fixable {
                    form,
                    file,
                    line,
                    override_added,
                },
                Ok(proof),
            ) => {
                let at = &proof.locations[0];
                assert_eq!(
                    (form, &file, line, override_added),
                    (at.form, &at.file, at.line, proof.override_added),
                    "{target}"
                );
                fixable += 1;
            }
            (Outcome::Refused(told), Err(Error::Refused(planned))) => {
                assert_eq!(told.reason, planned.reason)
            }
            differing => panic!("{target}: {differing:#?}"),
        }
    }
    fixable
}

#[tokio::test]
async fn edits_in_place_and_overrides_are_found_as_a_plan_finds_them() {
    let repo = overlay_of(5).with("dev/kustomization.yaml", "resources: [../base]\n");
    assert_eq!(assert_agrees_with_plan(&repo).await, 10);
}

#[tokio::test]
async fn an_edit_that_restarts_a_neighbour_is_not_hidden_by_the_neighbours_own() {
    let workload =
        |name: &str, limit: &str| with_limit(limit).replace("name: api", &format!("name: {name}"));
    let watcher = workload("watcher", "{{ .Values.watcher }}").replace(
        "  template:\n",
        "  template:\n    metadata: {annotations: {sum: '{{ .Values.watched | sha256sum }}'}}\n",
    );
    let repo = Repo::new(&[
        (
            "chart/Chart.yaml",
            "apiVersion: v2\nname: all\nversion: 1.0.0\n",
        ),
        (
            "chart/values.yaml",
            "watcher: 128Mi\nwatched: 128Mi\nplain: 128Mi\ntwins: 128Mi\n",
        ),
        ("chart/templates/watcher.yaml", &watcher),
        (
            "chart/templates/watched.yaml",
            &workload("watched", "{{ .Values.watched }}"),
        ),
        (
            "chart/templates/plain.yaml",
            &workload("plain", "{{ .Values.plain }}"),
        ),
        (
            "chart/templates/left.yaml",
            &workload("left", "{{ .Values.twins }}"),
        ),
        (
            "chart/templates/right.yaml",
            &workload("right", "{{ .Values.twins }}"),
        ),
    ]);
    assert_eq!(assert_agrees_with_plan(&repo).await, 2);
}

#[tokio::test]
async fn a_root_is_rendered_three_times_however_many_containers_it_has() {
    let (mut repo, folder) = (overlay_of(30), TempDir::new().unwrap());
    let (counter, runs) = (folder.path().join("kustomize"), folder.path().join("runs"));
    let real = stanch_sandbox::tool("kustomize").unwrap();
    let script = format!(
        "#!/bin/sh\necho >> '{}'\nexec '{}' \"$@\"\n",
        runs.display(),
        real.display()
    );
    // A file that this process has had open for writing may still be so in a fork, and then cannot run.
    let draft = folder.path().join("draft");
    fs::write(&draft, script).unwrap();
    assert!(
        Command::new("install")
            .args([&draft, &counter])
            .status()
            .unwrap()
            .success()
    );
    repo.options.renderers = Some(folder.path().to_owned());

    let all = findings(&repo).await;
    let fixable = all
        .iter()
        .filter(|it| matches!(it.outcome, Outcome::Fixable { .. }));
    assert_eq!(fixable.count(), 30);
    assert_eq!(fs::read_to_string(runs).unwrap().lines().count(), 3);
}

#[tokio::test]
async fn a_patch_that_also_reaches_a_renamed_copy_is_judged_alone() {
    let both = "resources: [../base/api, ../base/canary]\n";
    let repo = Repo::new(&[
        ("base/api/api.yaml", DEPLOYMENT),
        ("base/api/kustomization.yaml", "resources: [api.yaml]\n"),
        (
            "base/canary/size.yaml",
            &LIMIT_PATCH.replace("128Mi", "64Mi"),
        ),
        (
            "base/canary/kustomization.yaml",
            "resources: [../api]\nnamePrefix: canary-\npatches: [{path: size.yaml}]\n",
        ),
        ("dev/kustomization.yaml", both),
        ("prod/kustomization.yaml", both),
    ]);
    assert!(assert_agrees_with_plan(&repo).await >= 2);
}
