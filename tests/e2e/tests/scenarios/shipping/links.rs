//! What each function can reach, as its dependencies show.

use std::{collections::BTreeSet, process::Command};

use anyhow::{Context as _, Result, ensure};
use serde_json::Value;

/// The workspace's crates that are linked into `package`.
fn linked<'a>(packages: &'a [Value], package: &'a str) -> BTreeSet<&'a str> {
    let (mut found, mut pending) = (BTreeSet::new(), vec![package]);
    while let Some(name) = pending.pop() {
        let own = packages.iter().find(|package| package["name"] == name);
        if let Some(own) = own.filter(|_| found.insert(name)) {
            let dependencies = own["dependencies"].as_array().into_iter().flatten();
            let normal = dependencies.filter(|dependency| dependency["kind"].is_null());
            pending.extend(normal.filter_map(|dependency| dependency["name"].as_str()));
        }
    }
    found
}

#[test]
fn what_calls_a_model_links_no_git_host_and_only_what_edits_links_the_renderer() -> Result<()> {
    let output = Command::new(env!("CARGO"))
        .args(["metadata", "--no-deps", "--offline", "--format-version=1"])
        .output()?;
    ensure!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    let metadata: Value = serde_json::from_slice(&output.stdout)?;
    let packages = metadata["packages"].as_array().context("no packages")?;
    let functions = packages
        .iter()
        .filter(|package| {
            let manifest = std::path::Path::new(package["manifest_path"].as_str().unwrap());
            manifest.ancestors().nth(2).unwrap().ends_with("functions")
        })
        .filter_map(|package| package["name"].as_str());
    let linking = |library: &str| {
        let links = |function: &&str| linked(packages, function).contains(library);
        functions.clone().filter(links).collect::<BTreeSet<_>>()
    };

    assert_eq!(linking("stanch-model"), ["stanch-investigate"].into());
    assert_eq!(
        linking("stanch-gitops"),
        ["stanch-policy", "stanch-pull-request"].into()
    );
    let with_credential = linking("stanch-forge");
    assert!(with_credential.contains("stanch-pull-request"));
    assert!(!with_credential.contains("stanch-investigate"));
    Ok(())
}
