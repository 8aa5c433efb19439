//! The short campaign. A failure names its seed, which `make chaos` can replay.

use anyhow::Result;
use stanch_chaos::{Guard, Plan, Story, Violation, run};

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn six_workloads_survive_their_faults() -> Result<()> {
    let tally = Box::pin(run(Plan::new(1, Story::ALL.into_iter().take(6)))).await?;
    assert!(tally.total_faults() > 50, "{tally}");
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_doubled_count_is_caught_when_detect_loses_its_marks() {
    let plan = Plan {
        without: Some(Guard::Marks),
        upheavals: Vec::new(),
        ..Plan::new(1, [Story::Warnings; 3])
    };
    let error = Box::pin(run(plan)).await.unwrap_err();
    let violation = error.downcast_ref();
    assert!(
        matches!(violation, Some(Violation::Overcounted(_))),
        "{error:#}"
    );
}
