use crate::support::*;

async fn raised(text: &str, desired: &str) -> String {
    let repo = Repo::new(&[("app/api.yaml", text)]);
    repo.apply(
        &repo
            .set(&root("app"), &api(), &limit(), desired)
            .await
            .unwrap(),
    );
    repo.read("app/api.yaml")
}

#[tokio::test]
async fn only_the_values_own_bytes_change() {
    let block = with_limit("200Mi");
    let flow = "{kind: Deployment, metadata: {name: api}, spec: {template: {spec: {containers: [{name: app, resources: {limits: {memory: 200Mi}}}]}}}}";
    for text in [
        with_limit("'200Mi'  # tuned"),
        with_limit("\"200Mi\""),
        with_limit("\"200Mi\"# née"),
        with_limit("!!str 200Mi"),
        with_limit(">-\n                200Mi"),
        block.replace('\n', "\r\n"),
        format!("\u{feff}{block}"),
        block.trim_end().into(),
        format!("---\n# café\nkind: Service\n---\n{block}...\n"),
        format!("kind: List\nitems:\n  -\n{}", indent(&block, 4)),
        flow.into(),
        yaml(&block).to_string(),
    ] {
        assert_eq!(raised(&text, "300Mi").await, text.replace("200Mi", "300Mi"));
    }
}

#[tokio::test]
async fn the_files_unit_stays_where_it_is_exact() {
    for (old, desired, written) in [
        ("1Gi", "2048Mi", "2Gi"),
        ("1024Mi", "2Gi", "2048Mi"),
        ("1.5Gi", "2304Mi", "2304Mi"),
        ("1G", "2000M", "2G"),
        ("1G", "1430Mi", "1430Mi"),
        ("268435456", "512Mi", "536870912"),
        ("129e6", "200M", "200000000"),
    ] {
        assert_eq!(raised(&with_limit(old), desired).await, with_limit(written));
    }
}

#[tokio::test]
async fn an_anchor_that_feeds_only_the_limit_is_edited() {
    let text = format!("{}x-unused: 1\n", with_limit("&size 200Mi"));
    assert_eq!(raised(&text, "300Mi").await, text.replace("200Mi", "300Mi"));
}

#[tokio::test]
async fn a_limit_leaves_the_anchor_that_it_shares_with_the_request() {
    let scalar = with_limit("*size").replace("128Mi", "&size 128Mi");
    assert_eq!(
        raised(&scalar, "300Mi").await,
        scalar.replace("*size", "300Mi")
    );

    let merged = DEPLOYMENT.replace("requests:", "requests: &sizes").replace(
        "limits:\n              memory: 128Mi",
        "limits:\n              <<: *sizes",
    );
    assert_eq!(
        raised(&merged, "300Mi").await,
        format!("{merged}              memory: 300Mi\n")
    );
}
