//! Writes the generated CRDs to the workspace's `crds` folder.

use std::{error::Error, fs, path::Path};

fn main() -> Result<(), Box<dyn Error>> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../crds");
    for crd in stanch_api::crds::all() {
        let plural = crd["spec"]["names"]["plural"]
            .as_str()
            .ok_or("a CRD has no plural")?;
        let header = "# Generated from shared/api by `make crds`. Do not edit.\n";
        let yaml = header.to_owned() + &serde_saphyr::to_string(&crd)?;
        fs::write(folder.join(format!("{plural}.yaml")), yaml)?;
    }
    Ok(())
}
