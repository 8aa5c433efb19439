use stanch_gitops::{Form, Reason, offline::Selection};

use crate::support::*;

const TEMPLATE: &str = "chart/templates/api.yaml";

fn repo(prod: &str) -> Repo {
    Repo::new(&[("prod.yaml", prod)]).with_chart("chart")
}

fn prod() -> Selection {
    Selection {
        values: vec!["prod.yaml".into()],
        ..root("chart")
    }
}

#[tokio::test]
async fn the_values_file_that_wins_is_edited() {
    assert_adds(
        &repo("memoryLimits: 128Mi\n").raise(&prod()).await.unwrap(),
        "prod.yaml",
        "memoryLimits: 256Mi",
    );
    assert_adds(
        &repo("").raise(&root("chart")).await.unwrap(),
        "chart/values.yaml",
        "memoryLimits: 256Mi",
    );
}

#[tokio::test]
async fn a_chart_default_is_overridden_in_the_releases_values() {
    let proof = repo("replicas: 3\n").raise(&prod()).await.unwrap();
    assert_adds(&proof, "prod.yaml", "memoryLimits: 256Mi");
    assert_eq!(
        (proof.locations[0].form, proof.override_added),
        (Form::ChartDefault, true)
    );
}

#[tokio::test]
async fn a_value_from_the_command_line_is_in_no_file() {
    let set = |pair: &str| Selection {
        set: vec![pair.into()],
        ..root("chart")
    };
    assert_adds(
        &repo("").raise(&set("image.tag=2")).await.unwrap(),
        "chart/values.yaml",
        "memoryLimits: 256Mi",
    );
    refusal(
        repo("").raise(&set("memoryLimits=128Mi")).await,
        Reason::SourceNotFound,
    );
}

#[tokio::test]
async fn a_literal_or_a_default_in_a_template_is_found() {
    for (written, line) in [
        ("64Mi", "memory: 256Mi"),
        (
            "{{ .Values.none | default \"64Mi\" }}",
            "memory: {{ .Values.none | default \"256Mi\" }}",
        ),
    ] {
        let repo = repo("").replacing(TEMPLATE, "{{ .Values.memoryLimits }}", written);
        assert_adds(&repo.raise(&prod()).await.unwrap(), TEMPLATE, line);
    }
}

#[tokio::test]
async fn a_number_that_the_template_gives_a_unit_is_found() {
    let repo = repo("memoryLimits: 128\n").replacing(TEMPLATE, "Limits }}", "Limits }}Mi");
    assert_adds(
        &repo.raise(&prod()).await.unwrap(),
        "prod.yaml",
        "memoryLimits: 256",
    );
}

#[tokio::test]
async fn a_computed_limit_is_refused() {
    let repo = repo("memoryLimits: 64\n").replacing(
        TEMPLATE,
        "{{ .Values.memoryLimits }}",
        "{{ mul 2 .Values.memoryLimits }}Mi",
    );
    assert_eq!(
        refusal(repo.raise(&prod()).await, Reason::SourceNotFound)
            .file
            .unwrap(),
        TEMPLATE
    );
}

#[tokio::test]
async fn what_follows_from_the_limit_is_listed_and_what_is_random_is_not() {
    let env = "          env:\n            - {name: GOMEMLIMIT, value: '{{ .Values.memoryLimits }}B'}\n          resources:";
    let secret = "kind: Secret\napiVersion: v1\nmetadata: {name: api}\nstringData: {password: '{{ randAlpha 20 }}'}\n";
    let repo = repo("memoryLimits: 128Mi\n")
        .replacing(TEMPLATE, "          resources:", env)
        .with("chart/templates/secret.yaml", secret);
    let proof = repo.raise(&prod()).await.unwrap();
    let derived: Vec<_> = proof
        .derived
        .iter()
        .map(|it| (it.path.as_str(), it.after.as_deref()))
        .collect();
    assert_eq!(
        derived,
        [(
            "spec.template.spec.containers[app].env[GOMEMLIMIT].value",
            Some("256MiB")
        )]
    );
    assert!(
        proof.notes[0].ends_with("stringData.password of Secret api"),
        "{:?}",
        proof.notes
    );
}

#[tokio::test]
async fn one_key_for_two_workloads_is_refused_with_the_other() {
    let repo = repo("memoryLimits: 128Mi\n");
    let web = repo.read(TEMPLATE).replace("name: api", "name: web");
    let refusal = refusal(
        repo.with("chart/templates/web.yaml", web)
            .raise(&prod())
            .await,
        Reason::Shared,
    );
    assert!(refusal.message.contains("Deployment web"), "{refusal}");
}

#[tokio::test]
async fn one_anchor_for_two_workloads_is_split() {
    for (values, line) in [
        ("web: &m 128Mi\nmemoryLimits: *m\n", "memoryLimits: 256Mi"),
        (
            "memoryLimits: &m 128Mi\nweb: *m\n",
            "memoryLimits: &m 256Mi web: 128Mi",
        ),
    ] {
        let repo = repo(values);
        let web = repo
            .read(TEMPLATE)
            .replace("name: api", "name: web")
            .replace("memoryLimits", "web");
        assert_adds(
            &repo
                .with("chart/templates/web.yaml", web)
                .raise(&prod())
                .await
                .unwrap(),
            "prod.yaml",
            line,
        );
    }
}

#[tokio::test]
async fn a_marker_that_breaks_the_render_is_bisected_away() {
    let guard = "{{ if ne .Values.buffer \"128Mi\" }}{{ fail \"buffer\" }}{{ end }}";
    let repo =
        repo("buffer: 128Mi\nmemoryLimits: 128Mi\n").with("chart/templates/guard.yaml", guard);
    assert_adds(
        &repo.raise(&prod()).await.unwrap(),
        "prod.yaml",
        "memoryLimits: 256Mi",
    );
}

#[tokio::test]
async fn the_charts_schema_binds_the_edit_and_not_the_markers() {
    let schema = r#"{"properties": {"memoryLimits": {"enum": ["128Mi", "256Mi"]}}}"#;
    let repo = repo("memoryLimits: 128Mi\n").with("chart/values.schema.json", schema);
    assert_adds(
        &repo.raise(&prod()).await.unwrap(),
        "prod.yaml",
        "memoryLimits: 256Mi",
    );
    refusal(
        repo.set(&prod(), &api(), &limit(), "512Mi").await,
        Reason::Unproven,
    );
}

#[tokio::test]
async fn a_dependencys_default_is_overridden_under_its_alias() {
    let parent = "apiVersion: v2\nname: shop\nversion: 1.0.0\ndependencies:\n  - {name: api, alias: backend, version: 1.0.0, repository: 'file://../lib/api'}\n";
    let bare = || {
        Repo::new(&[
            ("shop/Chart.yaml", parent),
            ("shop/values.yaml", "team: shop\n"),
        ])
    };
    for repo in [
        bare().with_chart("lib/api"),
        bare().with_chart("shop/charts/api"),
        bare().with("shop/charts/api-1.0.0.tgz", archive(&chart("1.0.0"))),
    ] {
        assert_adds(
            &repo.raise(&root("shop")).await.unwrap(),
            "shop/values.yaml",
            "backend: memoryLimits: 256Mi",
        );
    }
}

#[tokio::test]
async fn a_default_inside_a_list_is_overridden_with_the_whole_list() {
    let repo = repo("")
        .replacing(
            "chart/values.yaml",
            "memoryLimits: 128Mi",
            "sizes: [{name: a, memory: 64Mi}, {name: b, memory: 128Mi}]",
        )
        .replacing(
            TEMPLATE,
            ".Values.memoryLimits",
            "(last .Values.sizes).memory",
        );
    repo.apply(&repo.raise(&prod()).await.unwrap());
    assert_eq!(
        yaml(&repo.read("prod.yaml")),
        yaml("sizes: [{name: a, memory: 64Mi}, {name: b, memory: 256Mi}]")
    );
}

#[tokio::test]
async fn a_preset_in_a_library_chart_gives_way_to_explicit_resources() {
    let library = [
        (
            "Chart.yaml",
            "apiVersion: v2\nname: common\nversion: 1.0.0\ntype: library",
        ),
        (
            "templates/_preset.tpl",
            "{{ define \"preset\" }}{limits: {cpu: 1, memory: 128Mi}}{{ end }}",
        ),
    ];
    let choice = "resources: {{ with .Values.app.resources }}{{ toJson . }}{{ else }}{{ include \"preset\" . }}{{ end }}\n";
    let repo = repo("")
        .with("chart/charts/common.tgz", archive(&library))
        .replacing(
            "chart/values.yaml",
            "memoryLimits: 128Mi",
            "metrics: {resources: {}}\napp: {resources: {}}",
        );
    let template = repo
        .read(TEMPLATE)
        .split("resources:")
        .next()
        .unwrap()
        .to_owned()
        + choice;
    assert_adds(
        &repo.with(TEMPLATE, template).raise(&prod()).await.unwrap(),
        "prod.yaml",
        "app: resources: limits: cpu: 1 memory: 256Mi",
    );
}

#[tokio::test]
async fn a_values_file_that_does_not_parse_is_named() {
    let refusal = refusal(
        repo("a:\n\tb: 1\n").raise(&prod()).await,
        Reason::RenderFailed,
    );
    assert!(
        refusal.message.starts_with("cannot read prod.yaml"),
        "{refusal}"
    );
}
