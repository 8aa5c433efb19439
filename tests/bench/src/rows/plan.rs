//! `stanch plan` beside one bare render, and in a large repository beside its root alone.

use std::path::Path;

use anyhow::Result;
use stanch_sandbox::{process, tool};

use crate::{
    Scale,
    fleet::objects::workload_name,
    measure::{self, median, wall_time},
    report::Row,
    repository::{self, chart, monorepo, overlays},
};

const RUNS: usize = 5;
const FILES_PER_SERVICE: usize = 7;
pub const RAISE: [&str; 3] = ["plan", "--memory", "384Mi"];

/// The milliseconds of a command on the first workload of a generated repository.
pub async fn time(checkout: &Path, verb: &[&str], selection: &[&str]) -> Result<f64> {
    let target = format!("Deployment/{}", workload_name(0));
    wall_time(RUNS, "Mi", || {
        let mut command = measure::stanch(verb)?;
        command.current_dir(checkout).args(selection);
        command.args([&target, "--container", "app"]);
        Ok(command)
    })
    .await
}

pub async fn run(scale: Scale) -> Result<Vec<Row>> {
    let mut ratios = Vec::new();
    for workloads in [1, 5, 20].map(|size| scale.of(size)) {
        let checkout = repository::write(
            &[overlays("apps", 0..workloads), chart("helm", 0..workloads)].concat(),
        )?;
        // In production the limit is edited in place. In staging it is shared, and gets an override.
        for layer in ["production", "staging"] {
            let (root, values) = (format!("apps/{layer}"), format!("helm/{layer}.yaml"));
            let roots: [(_, &[&str], &[&str]); 2] = [
                ("kustomize", &["build", &root], &["--path", &root]),
                (
                    "helm",
                    &["template", "helm/chart", "-f", &values],
                    &["--path", "helm/chart", "-f", &values],
                ),
            ];
            for (renderer, arguments, selection) in roots {
                let render = wall_time(RUNS, "Deployment", || {
                    let mut command = process::command(tool(renderer)?)?;
                    command.current_dir(&checkout).args(arguments);
                    Ok(command)
                })
                .await?;
                let plan = time(checkout.path(), &RAISE, selection).await?;
                eprintln!(
                    "  {renderer}, {layer}, {workloads} workloads: {plan:.0} ms beside {render:.0} ms"
                );
                ratios.push(plan / render);
            }
        }
    }
    let name = format!("`stanch plan`, median of {} roots", ratios.len());
    let per_render = Row::new(name, (median(&ratios), "×"), (1.0, "one bare render"), 5.0);

    let root = overlays("apps", 0..5);
    let all = [
        root.clone(),
        monorepo(5..5 + scale.of(5000) / FILES_PER_SERVICE),
    ]
    .concat();
    let selection = ["--path", "apps/production"];
    let alone = time(repository::write(&root)?.path(), &RAISE, &selection).await?;
    let among = time(repository::write(&all)?.path(), &RAISE, &selection).await?;
    let name = format!("`stanch plan` in a repository of {} files", all.len());
    Ok(vec![
        per_render,
        Row::new(
            name,
            (among, "ms"),
            (alone, "the root alone"),
            alone + 500.0,
        ),
    ])
}
