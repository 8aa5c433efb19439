//! Writes the CRDs, the chart's copies of them and the API reference.

use std::{error::Error, fs, path::Path};

use stanch_api::generated;

fn main() -> Result<(), Box<dyn Error>> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    for (file, crd) in generated::crd_files() {
        let header = "# Generated from shared/api by `make crds`. Do not edit.\n";
        fs::write(
            root.join(file),
            header.to_owned() + &serde_saphyr::to_string(&crd)?,
        )?;
    }
    Ok(fs::write(
        root.join(generated::REFERENCE_FILE),
        generated::reference(),
    )?)
}
