use std::{fs, path::Path};

#[test]
fn the_committed_crds_match_the_types() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../crds");
    for crd in stanch_api::crds::all() {
        let file = format!("{}.yaml", crd["spec"]["names"]["plural"].as_str().unwrap());
        let text = fs::read_to_string(folder.join(&file)).unwrap_or_default();
        let committed: serde_json::Value = serde_saphyr::from_str(&text).unwrap();
        assert!(committed == crd, "crds/{file} is stale: run `make crds`");
    }
}
