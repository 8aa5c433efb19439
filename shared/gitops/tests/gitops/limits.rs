use std::{fs, os::unix::fs::symlink, process::Command, time::Duration};

use stanch_gitops::{Checkout, Error, Reason, blob_id, offline};

use crate::support::*;

#[tokio::test]
async fn an_archive_plans_like_a_folder_and_is_left_unchanged() {
    let checkout = Checkout::unpack(archive(&[("app/api.yaml", DEPLOYMENT)]))
        .await
        .unwrap();
    let options = Repo::new(&[]).options;
    for desired in ["256Mi", "512Mi"] {
        let proof = offline::plan(&checkout, &root("app"), &api(), &limit(), desired, &options)
            .await
            .unwrap();
        assert_eq!(proof.edits[0].blob, Some(blob_id(DEPLOYMENT.as_bytes())));
        assert_eq!(proof.planned[0].before.as_deref(), Some("128Mi"));
    }
}

#[tokio::test]
async fn an_archive_entry_outside_the_top_folder_is_refused() {
    for path in ["../../x", "../other/x"] {
        refusal(
            Checkout::unpack(archive(&[("a", ""), (path, "")])).await,
            Reason::LeavesCheckout,
        );
    }
}

#[tokio::test]
async fn an_archive_cut_short_is_transient() {
    let mut bytes = archive(&[("app/api.yaml", DEPLOYMENT)]);
    bytes.truncate(bytes.len() - 4);
    assert!(matches!(
        Checkout::unpack(bytes).await,
        Err(Error::Transient(_))
    ));
}

#[tokio::test]
async fn a_reference_that_leaves_the_checkout_is_refused() {
    let outside = Repo::new(&[("api.yaml", DEPLOYMENT)]);
    let absolute = outside.path().join("api.yaml").display().to_string();
    let plugin = format!(
        "apiVersion: builtin\nkind: PatchTransformer\nmetadata: {{name: a}}\npath: {absolute}\n"
    );
    for kustomization in [
        format!("resources: [{absolute}]"),
        format!("Resources: [../../..{absolute}]"),
        format!("resources: ['a: b/../../../..{absolute}']"),
        format!("patchesStrategicMerge: ['{absolute}#: a']"),
        "resources: [link.yaml]".into(),
        "resources: [loop/a.yaml]".into(),
        format!("patches: [{{path: {absolute}}}]"),
        format!("configMapGenerator: [{{name: a, files: [key={absolute}]}}]"),
        format!("transformers: [{plugin:?}]"),
        "transformers: [plugin.yaml]".into(),
        "transformers: [plugins]".into(),
        format!("helmCharts: [{{name: api, valuesFile: {absolute}}}]"),
    ] {
        let repo = Repo::new(&[
            ("app/kustomization.yaml", &kustomization),
            ("app/plugin.yaml", &plugin),
            (
                "app/plugins/kustomization.yaml",
                "resources: [../plugin.yaml]",
            ),
        ])
        .with_chart("app/charts/api");
        symlink(&absolute, repo.path().join("app/link.yaml")).unwrap();
        symlink("loop", repo.path().join("app/loop")).unwrap();
        assert_eq!(
            refusal(repo.raise(&root("app")).await, Reason::LeavesCheckout)
                .file
                .unwrap(),
            "app/kustomization.yaml"
        );
    }
    let chart = Repo::new(&[]).with_chart("chart");
    symlink(&absolute, chart.path().join("chart/templates/link.yaml")).unwrap();
    refusal(chart.raise(&root("chart")).await, Reason::LeavesCheckout);
}

#[tokio::test]
async fn a_plugin_is_never_run() {
    let repo = Repo::new(&[
        ("app/kustomization.yaml", "generators: [g.yaml]"),
        (
            "app/g.yaml",
            "apiVersion: example.com/v1\nkind: Decrypt\nmetadata: {name: a}",
        ),
    ]);
    refusal(repo.raise(&root("app")).await, Reason::Unsupported);
}

#[tokio::test]
async fn an_alias_bomb_is_refused_before_a_renderer_sees_it() {
    let levels =
        (1..30).map(|level| format!("a{level}: &a{level} [*a{0}, *a{0}, *a{0}]\n", level - 1));
    let bomb = format!(
        "{DEPLOYMENT}a0: &a0 [x]\n{}",
        levels.collect::<Vec<_>>().concat()
    );
    let repo = Repo::new(&[
        ("app/kustomization.yaml", "resources: [../plain/api.yaml]"),
        ("plain/api.yaml", &bomb),
    ])
    .with_chart("chart")
    .with("chart/values.yaml", &bomb);
    for folder in ["app", "plain", "chart"] {
        assert!(
            refusal(repo.raise(&root(folder)).await, Reason::LimitExceeded)
                .message
                .contains("aliases expand")
        );
    }
}

#[tokio::test]
async fn a_chart_is_stopped_at_each_cap() {
    for (template, cap) in [
        (
            "{{ $n := until 9999 }}{{ range $n }}{{ range $n }}{{ range $n }}{{ end }}{{ end }}{{ end }}",
            "processor time",
        ),
        ("{{ $s := repeat 2000000000 \"x\" }}", "memory"),
        ("a: {{ repeat 300000 \"x\" }}", "output"),
    ] {
        let mut repo = Repo::new(&[("chart/templates/loop.yaml", template)]).with_chart("chart");
        repo.options.limits.helm_cpu = Duration::from_secs(2);
        repo.options.limits.output_bytes = 100_000;
        let refusal = refusal(repo.raise(&root("chart")).await, Reason::LimitExceeded);
        assert!(refusal.message.contains(cap), "{refusal}");
    }
}

/// The roots of [`chart_with`]: the chart, and kustomizations that run helm on it.
const ROOTS: [&str; 3] = ["app/charts/api", "app", "overlay"];

fn chart_with(template: &str) -> Repo {
    let charts = "helmCharts: [{name: api, releaseName: api}]";
    Repo::new(&[
        ("app/charts/api/templates/more.yaml", template),
        ("app/kustomization.yaml", charts),
        ("overlay/kustomization.yaml", "resources: [../app]"),
    ])
    .with_chart("app/charts/api")
}

/// A sound chart, and a helm that runs this shell script in place of rendering it.
fn chart_with_helm(script: &str) -> (Repo, tempfile::TempDir) {
    let (mut repo, folder) = (chart_with(""), tempfile::tempdir().unwrap());
    let real = repo
        .options
        .renderers
        .replace(folder.path().into())
        .unwrap();
    symlink(real.join("kustomize"), folder.path().join("kustomize")).unwrap();
    let helm = real.join("helm").display().to_string();
    let script = format!("#!/bin/sh\n[ $1 = version ] && exec '{helm}' \"$@\"\n{script}\n");
    fs::write(folder.path().join("script"), script).unwrap();
    // A program that this process had open for writing could be busy in another test's fork.
    let mut install = Command::new("install");
    install.args(["script", "helm"]).current_dir(folder.path());
    assert!(install.status().unwrap().success());
    (repo, folder)
}

#[tokio::test]
async fn a_chart_over_the_memory_cap_is_refused_the_same_way_each_time() {
    // Just over the cap is where Go's runtime most often dies without naming the cause.
    let repo = chart_with("{{ $s := repeat 1100000000 \"x\" }}");
    for folder in ROOTS.repeat(5) {
        let refusal = refusal(repo.raise(&root(folder)).await, Reason::LimitExceeded);
        assert!(refusal.message.contains("MiB of memory"), "{refusal}");
    }
}

#[tokio::test]
async fn a_crash_of_the_runtime_is_the_memory_cap_whatever_it_prints() {
    for script in [
        "echo 'SIGSEGV: segmentation violation' >&2; echo 'rax 0x0' >&2; exit 2",
        "echo 'panic: nil' >&2; echo 'fatal error: panic during malloc' >&2; exit 2",
        "exit 2",
        "kill -SEGV $$",
    ] {
        let (repo, _helm) = chart_with_helm(script);
        for folder in ROOTS {
            let refusal = refusal(repo.raise(&root(folder)).await, Reason::LimitExceeded);
            assert!(refusal.message.contains("MiB of memory"), "{refusal}");
        }
    }
}

#[tokio::test]
async fn a_panic_of_helm_is_a_failed_render_without_its_stack() {
    let (repo, _helm) =
        chart_with_helm("echo 'panic: nil map' >&2; echo 'goroutine 1 [running]:' >&2; exit 2");
    for folder in ROOTS {
        let refusal = refusal(repo.raise(&root(folder)).await, Reason::RenderFailed);
        assert!(refusal.message.ends_with("panic: nil map"), "{refusal}");
    }
}

#[tokio::test]
async fn a_chart_that_fails_in_the_words_of_a_cap_is_a_failed_render() {
    for words in [
        "fatal error: runtime: out of memory",
        "signal: killed",
        "(is 'helm' installed?): exit status 2",
    ] {
        let repo = chart_with(&format!("{{{{ fail {words:?} }}}}"));
        for folder in ROOTS {
            refusal(repo.raise(&root(folder)).await, Reason::RenderFailed);
        }
    }
}

#[tokio::test]
async fn a_small_chart_fits_in_a_quarter_of_the_memory_cap() {
    let mut repo = chart_with("");
    repo.options.limits.memory_bytes /= 4;
    for folder in ROOTS {
        let location = repo.locate(&root(folder)).await.unwrap();
        assert_eq!(location.value, "128Mi");
    }
}

#[tokio::test]
async fn references_in_a_circle_are_refused() {
    let chart = "apiVersion: v2\nname: a\nversion: 1.0.0\ndependencies: [{name: a, version: 1.0.0, repository: 'file://.'}]";
    let repo = Repo::new(&[
        ("a/kustomization.yaml", "resources: [../b]"),
        ("b/kustomization.yaml", "resources: [../a]"),
        ("chart/Chart.yaml", chart),
    ]);
    assert!(
        refusal(repo.raise(&root("a")).await, Reason::RenderFailed)
            .message
            .contains("cycle")
    );
    refusal(repo.raise(&root("chart")).await, Reason::LimitExceeded);
}

#[tokio::test]
async fn kustomize_sees_only_the_references_that_were_walked() {
    let outside = Repo::new(&[("api.yaml", &with_limit("1Gi"))]);
    let absolute = outside.path().join("api.yaml").display().to_string();
    let merged = format!("resources: [api.yaml]\n<<: {{resources: [{absolute}]}}\n");
    let repo = Repo::new(&[
        ("app/kustomization.yaml", &merged),
        ("app/api.yaml", DEPLOYMENT),
    ]);
    assert_eq!(repo.locate(&root("app")).await.unwrap().value, "128Mi");

    let tagged =
        "apiVersion: builtin\nkind: PatchTransformer\nmetadata: {name: a}\npath: !!binary L2E=\n";
    let repo = repo
        .with("app/kustomization.yaml", "transformers: [plugin.yaml]")
        .with("app/plugin.yaml", tagged);
    refusal(repo.raise(&root("app")).await, Reason::Unsupported);
}

#[tokio::test]
async fn deeply_nested_matrices_elsewhere_stop_nothing() {
    let list = "{list: {elements: [{a: b}, {a: c}]}}";
    let nested = (0..30).fold("{list: {elements: []}}".to_owned(), |inner, _| {
        format!("{{matrix: {{generators: [{list}, {inner}]}}}}")
    });
    let set = format!(
        "apiVersion: argoproj.io/v1alpha1\nkind: ApplicationSet\nmetadata: {{name: all}}\nspec: {{generators: [{nested}]}}\n"
    );
    let repo = Repo::new(&[("app/api.yaml", DEPLOYMENT), ("other/set.yaml", &set)]);
    assert_adds(
        &repo.raise(&root("app")).await.unwrap(),
        "app/api.yaml",
        "memory: 256Mi",
    );
}

#[tokio::test]
async fn a_kustomization_linked_from_another_environment_is_not_edited() {
    let repo = Repo::new(&[
        ("base/api.yaml", DEPLOYMENT),
        ("base/kustomization.yaml", "resources: [api.yaml]\n"),
        ("staging/kustomization.yaml", "resources: [../base]\n"),
        ("prod/README", ""),
    ]);
    symlink(
        "../staging/kustomization.yaml",
        repo.path().join("prod/kustomization.yaml"),
    )
    .unwrap();
    refusal(repo.raise(&root("prod")).await, Reason::Shared);
}
