//! The figures, as a table and as target/bench.json.

use anyhow::Result;
use comfy_table::{Table, presets::ASCII_MARKDOWN};
use serde::Serialize;

/// Ten times the input may take ten times as long. Work that is exactly linear would miss that on
/// every other run, so a fifth is added for noise.
pub const MAX_GROWTH: f64 = 12.0;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Row {
    name: String,
    value: f64,
    unit: &'static str,
    baseline: f64,
    baseline_is: &'static str,
    /// The most that the value may be.
    target: f64,
    pub met: bool,
}

impl Row {
    pub fn new(
        name: impl Into<String>,
        (value, unit): (f64, &'static str),
        (baseline, baseline_is): (f64, &'static str),
        target: f64,
    ) -> Self {
        Self {
            name: name.into(),
            value,
            unit,
            baseline,
            baseline_is,
            target,
            met: value <= target,
        }
    }

    /// From the milliseconds at the usual size and at ten times that.
    pub fn growth(name: impl Into<String>, [usual, tenfold]: [f64; 2]) -> Self {
        let baseline = (usual, "a tenth of that");
        Self::new(name, (tenfold, "ms"), baseline, usual * MAX_GROWTH)
    }

    /// A benchmark that gave no figure has met no target.
    pub fn failed(name: &str) -> Self {
        let name = format!("{name} could not be measured");
        Self::new(name, (f64::NAN, ""), (f64::NAN, ""), f64::NAN)
    }
}

pub fn table(rows: &[Row]) -> Table {
    let mut table = Table::new();
    table.load_style(ASCII_MARKDOWN);
    table.set_header(["What", "Stanch", "Baseline", "Target", "Met"]);
    table.add_rows(rows.iter().map(|row| {
        let show = |value: f64| {
            let decimals = usize::from(value < 100.0 && value.fract() != 0.0);
            format!("{value:.decimals$} {}", row.unit).trim().to_owned()
        };
        [
            row.name.clone(),
            show(row.value),
            format!("{} ({})", show(row.baseline), row.baseline_is),
            format!("≤ {}", show(row.target)),
            if row.met { "yes" } else { "MISSED" }.to_owned(),
        ]
    }));
    table
}

pub fn save(rows: &[Row]) -> Result<()> {
    let folder = stanch_sandbox::workspace().join("target");
    std::fs::create_dir_all(&folder)?;
    let text = serde_json::to_string_pretty(rows)? + "\n";
    Ok(std::fs::write(folder.join("bench.json"), text)?)
}
