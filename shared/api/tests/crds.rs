use std::{fs, path::Path};

use stanch_api::generated;

fn committed(file: &str) -> String {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    fs::read_to_string(root.join(file)).unwrap_or_default()
}

#[test]
fn the_committed_crds_match_the_types() {
    for (file, crd) in generated::crd_files() {
        let committed: serde_json::Value = serde_saphyr::from_str(&committed(&file)).unwrap();
        assert!(committed == crd, "{file} is stale: run `make crds`");
    }
}

#[test]
fn the_api_reference_matches_the_types() {
    let file = generated::REFERENCE_FILE;
    assert!(
        committed(file) == generated::reference(),
        "{file} is stale: run `make crds`"
    );
}
