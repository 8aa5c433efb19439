//! Labels, reviewers and teams.

use anyhow::Result;
use stanch_forge::{Error, Provider, Routing};
use stanch_sandbox::git_host::{self, BOT, Call, Fault, HostedRepository, REVIEWER, Review};

use crate::host::{FILES, Host, allow, gitlab};

on_every_host!(
    a_bad_name_is_reported_and_does_not_stop_the_others,
    routing_again_keeps_what_is_there_and_a_review_that_was_given,
    a_team_is_asked_for_a_review,
    routing_stops_only_for_a_pause_a_limit_or_an_outage,
);

pub fn routing(labels: &[&str], reviewers: &[&str], teams: &[&str]) -> Routing {
    let [labels, reviewers, teams] =
        [labels, reviewers, teams].map(|names| names.iter().map(|&name| name.into()).collect());
    Routing {
        labels,
        reviewers,
        teams,
    }
}

async fn a_bad_name_is_reported_and_does_not_stop_the_others(host: Host) -> Result<()> {
    let (pull, repository) = (host.open().await?, &host.repository);
    repository.create_label("area/ops & infra").await?;
    let wanted = routing(
        &["area", "area/ops & infra"],
        &["nobody", BOT, "@reviewer"],
        &["ghosts"],
    );
    let problems = host.forge.route(&pull, &wanted, &allow).await?;
    let expected = [
        "the label area does not exist",
        "the reviewer nobody does not exist",
        "the reviewer stanch-bot is the pull request's author",
        "the team ghosts does not exist",
    ];
    assert!(
        problems.len() == expected.len()
            && problems
                .iter()
                .zip(expected)
                .all(|(found, start)| found.starts_with(start)),
        "{problems:#?}"
    );
    let routed = repository.routing(pull.number).await?;
    assert_eq!(routed.labels, ["area/ops & infra"]);
    assert_eq!(routed.reviewers, [REVIEWER]);
    assert_eq!(repository.labels().await?, ["area/ops & infra"]);
    Ok(())
}

async fn routing_again_keeps_what_is_there_and_a_review_that_was_given(host: Host) -> Result<()> {
    let (pull, repository) = (host.open().await?, &host.repository);
    for label in ["first", "second"] {
        repository.create_label(label).await?;
        let wanted = routing(&[label, "first"], &[REVIEWER], &[]);
        assert_eq!(host.forge.route(&pull, &wanted, &allow).await?, [""; 0]);
    }
    assert_eq!(
        repository.routing(pull.number).await?.labels,
        ["first", "second"]
    );

    repository.review(pull.number, Review::Approve).await?;
    let writes = repository.traffic().writes();
    let again = routing(&[], &[REVIEWER], &[]);
    assert_eq!(host.forge.route(&pull, &again, &allow).await?, [""; 0]);
    assert_eq!(repository.traffic().writes(), writes);
    assert!(host.forge.review(&pull).await?.is_approved());
    Ok(())
}

async fn a_team_is_asked_for_a_review(host: Host) -> Result<()> {
    let provider = host.repository.endpoint().provider;
    let host = Host::over(git_host::create_in_organisation(provider, FILES).await?).await?;
    host.repository.create_team("sre", &[REVIEWER]).await?;
    let pull = host.open().await?;
    let owner = host
        .config
        .repository_url
        .rsplit('/')
        .nth(1)
        .unwrap_or_default();
    let wanted = routing(
        &[],
        &[],
        &["others/sre", "ghosts", "sre", &format!("@{owner}/sre")],
    );
    let problems = host.forge.route(&pull, &wanted, &allow).await?;
    assert!(
        matches!(&problems[..], [a, b] if a.starts_with("the team others/sre ") && b.starts_with("the team ghosts ")),
        "{problems:?}"
    );
    let routed = host.repository.routing(pull.number).await?;
    if host.config.provider == Provider::GitLab {
        assert_eq!(routed.reviewers, [REVIEWER]);
    } else {
        assert_eq!(routed.teams, ["sre"]);
    }
    Ok(())
}

async fn routing_stops_only_for_a_pause_a_limit_or_an_outage(host: Host) -> Result<()> {
    let (pull, traffic) = (host.open().await?, host.repository.traffic());
    host.repository.create_label("ops").await?;
    let wanted = routing(&["ops"], &[REVIEWER], &[]);
    let paused = || async { Err(Error::Paused) };
    assert_eq!(
        host.forge.route(&pull, &wanted, &paused).await,
        Err(Error::Paused)
    );
    for fault in [Fault::Down, Fault::TooManyRequests { seconds: 1 }] {
        traffic.fail_once(fault, Call::is_write);
        let stopped = host.forge.route(&pull, &wanted, &allow).await;
        assert!(stopped.is_err_and(|error| error.is_transient()));
    }
    let forbidden = Fault::Reply(reqwest::StatusCode::FORBIDDEN, serde_json::json!({}));
    traffic.fail_once(forbidden, Call::is_write);
    assert_eq!(
        host.forge.route(&pull, &wanted, &allow).await?,
        ["the label ops was refused by the Git host"]
    );
    assert_eq!(
        host.repository.routing(pull.number).await?.reviewers,
        [REVIEWER]
    );
    Ok(())
}

#[tokio::test]
async fn on_gitlab_only_ten_members_of_a_group_are_asked() -> Result<()> {
    let host = gitlab().await?;
    let members: Vec<_> = (10..25).map(|number| format!("dev{number}")).collect();
    let members: Vec<_> = members.iter().map(String::as_str).collect();
    host.repository.create_team("all", &members).await?;
    let pull = host.open().await?;
    for _ in 0..2 {
        let problems = host
            .forge
            .route(&pull, &routing(&[], &[REVIEWER], &["all"]), &allow)
            .await?;
        assert_eq!(
            problems,
            ["the team all is large, so only 10 of its members were asked"]
        );
        let asked = host.repository.routing(pull.number).await?.reviewers;
        assert_eq!(asked, [&members[..10], &[REVIEWER]].concat());
    }
    Ok(())
}

#[tokio::test]
async fn a_reviewer_whom_gitlab_leaves_out_in_silence_is_reported() -> Result<()> {
    let host = gitlab().await?;
    host.repository.use_free_plan();
    host.repository.create_team("sre", &["second"]).await?;
    let pull = host.open().await?;
    let wanted = routing(&[], &["outsider", REVIEWER, "second"], &[]);
    let problems = host.forge.route(&pull, &wanted, &allow).await?;
    assert!(
        matches!(&problems[..], [a, b] if a.contains("outsider was left out") && b.contains("second was left out")),
        "{problems:?}"
    );
    assert_eq!(
        host.repository.routing(pull.number).await?.reviewers,
        [REVIEWER]
    );
    Ok(())
}
