//! Reading a repository, and making and deleting Stanch's branch.

use std::io::Read;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Context, Result};
use stanch_forge::{Error, NewCommit};
use stanch_sandbox::git_host::{Call, Fault};

use crate::host::{AFTER, BEFORE, BRANCH, Host, PATH, allow};

on_every_host!(
    reads_give_the_exact_bytes_of_a_commit_and_tell_absence_from_failure,
    a_commit_that_a_force_push_dropped_is_no_ancestor,
    a_commit_is_made_once_whichever_reply_is_lost,
    a_commit_sits_on_its_base_whatever_has_become_of_the_base_branch,
    a_branch_that_holds_other_work_is_neither_adopted_nor_deleted,
    only_branches_under_the_configured_prefix_are_written,
);

async fn reads_give_the_exact_bytes_of_a_commit_and_tell_absence_from_failure(
    host: Host,
) -> Result<()> {
    let Host {
        forge,
        base,
        repository,
        ..
    } = &host;
    let later = repository
        .commit("main", "Change it", &[(PATH, AFTER)])
        .await?;
    forge.check_access(None).await?;
    assert_eq!(forge.default_branch().await?, "main");
    assert_eq!(forge.branch_head("main").await?.as_ref(), Some(&later));
    assert_eq!(forge.branch_head("mai").await?, None);
    assert_eq!(forge.read_file(base, PATH).await?, Some(BEFORE.into()));
    assert_eq!(forge.read_file(base, "apps/none.yaml").await?, None);
    assert!(matches!(
        forge.read_file(base, "../../x").await,
        Err(Error::Invalid(_)) | Ok(None)
    ));

    let archive = forge.archive(base).await?;
    let mut archive = tar::Archive::new(flate2::read::GzDecoder::new(archive.as_slice()));
    let is_it = |path: &std::path::Path| path.iter().skip(1).eq(PATH.split('/'));
    let mut file = archive
        .entries()?
        .flatten()
        .find(|entry| entry.path().is_ok_and(|path| is_it(&path)))
        .context("no file")?;
    let mut content = String::new();
    file.read_to_string(&mut content)?;
    assert_eq!(content, BEFORE);

    assert!(forge.is_ancestor(base, &later).await?);
    assert!(forge.is_ancestor(base, base).await?);
    assert!(!forge.is_ancestor(&later, base).await?);
    let unknown = "1".repeat(40);
    assert!(forge.is_ancestor(&unknown, base).await.is_err());
    assert!(forge.is_ancestor(base, &unknown).await.is_err());
    assert!(forge.read_file(&unknown, PATH).await.is_err());
    assert_eq!(repository.traffic().writes(), 0);
    Ok(())
}

async fn a_commit_that_a_force_push_dropped_is_no_ancestor(host: Host) -> Result<()> {
    let Host {
        forge,
        base,
        repository,
        ..
    } = &host;
    let dropped = repository
        .commit("main", "Leak it", &[("leak.txt", "x\n")])
        .await?;
    for as_root in [false, true] {
        repository.force_push("main", base, as_root).await?;
        let head = forge.branch_head("main").await?.context("no head")?;
        assert!(!forge.is_ancestor(&dropped, &head).await?, "{as_root}");
        assert_eq!(forge.is_ancestor(base, &head).await?, !as_root);
    }
    Ok(())
}

async fn a_commit_is_made_once_whichever_reply_is_lost(host: Host) -> Result<()> {
    let Host {
        forge,
        base,
        repository,
        ..
    } = &host;
    let unrelated = repository
        .commit("main", "Move on", &[("other.txt", "x\n")])
        .await?;
    for lost in 0..2 {
        let commit = NewCommit {
            branch: format!("{BRANCH}-{lost}"),
            ..host.new_commit()
        };
        let writes = AtomicUsize::new(0);
        let is_lost =
            move |call: &Call| call.is_write() && writes.fetch_add(1, Ordering::Relaxed) == lost;
        repository.traffic().fail_once(Fault::LoseReply, is_lost);
        let first = forge.commit_to_new_branch(&commit, &allow).await;
        // GitLab needs only one write.
        assert!(
            first.as_ref().is_err_and(Error::is_transient) || lost == 1 && first.is_ok(),
            "{first:?}"
        );
        repository.traffic().recover();

        let head = forge.commit_to_new_branch(&commit, &allow).await?;
        assert_eq!(repository.head(&commit.branch).await?, head);
        assert_eq!(forge.commit(&head).await?.parents, [base.as_str()]);
        assert_eq!(forge.read_file(&head, PATH).await?, Some(AFTER.into()));
        assert!(!forge.is_ancestor(&head, &unrelated).await?);
        assert!(forge.delete_branch(&commit.branch, &head, &allow).await?);
        assert!(forge.delete_branch(&commit.branch, &head, &allow).await?);
    }
    assert_eq!(repository.branches().await?, ["main"]);
    Ok(())
}

async fn a_commit_sits_on_its_base_whatever_has_become_of_the_base_branch(
    host: Host,
) -> Result<()> {
    let Host {
        forge,
        base,
        repository,
        ..
    } = &host;
    for (number, moved_by) in [None, Some("other.txt"), Some(PATH)]
        .into_iter()
        .enumerate()
    {
        if let Some(path) = moved_by {
            repository
                .commit("main", "Move on", &[(path, "x\n")])
                .await?;
        }
        let main = repository.head("main").await?;
        let commit = NewCommit {
            branch: format!("{BRANCH}-{number}"),
            base_branch: Some("main".into()),
            ..host.new_commit()
        };
        let head = forge.commit_to_new_branch(&commit, &allow).await?;
        assert_eq!(forge.commit(&head).await?.parents, [base.as_str()]);
        assert_eq!(forge.commit_to_new_branch(&commit, &allow).await?, head);
        assert_eq!(repository.head(&commit.branch).await?, head);
        assert_eq!(repository.head("main").await?, main);
    }
    Ok(())
}

async fn a_branch_that_holds_other_work_is_neither_adopted_nor_deleted(host: Host) -> Result<()> {
    let Host {
        forge,
        base,
        repository,
        ..
    } = &host;
    repository.create_branch(BRANCH, base).await?;
    let theirs = repository
        .commit(
            BRANCH,
            "Raise the limit",
            &[(PATH, "memory: 9Gi\n"), ("apps/patch.yaml", "new: true\n")],
        )
        .await?;
    let refused = forge.commit_to_new_branch(&host.new_commit(), &allow).await;
    assert!(matches!(refused, Err(Error::Conflict(_))), "{refused:?}");
    assert!(!forge.delete_branch(BRANCH, base, &allow).await?);
    assert_eq!(repository.head(BRANCH).await?, theirs);

    let on_main = NewCommit {
        branch: "main".into(),
        ..host.new_commit()
    };
    assert!(matches!(
        forge.commit_to_new_branch(&on_main, &allow).await,
        Err(Error::Invalid(_))
    ));
    assert!(matches!(
        forge.delete_branch("main", base, &allow).await,
        Err(Error::Invalid(_))
    ));
    Ok(())
}

async fn only_branches_under_the_configured_prefix_are_written(host: Host) -> Result<()> {
    for prefix in ["fix/", ""] {
        let forge = host.connect_with(|config| config.branch_prefix = prefix.into())?;
        let refused = [
            forge
                .commit_to_new_branch(&host.new_commit(), &allow)
                .await
                .err(),
            forge.delete_branch("main", &host.base, &allow).await.err(),
        ];
        assert!(
            refused
                .iter()
                .all(|error| matches!(error, Some(Error::Invalid(_)))),
            "{refused:?}"
        );
    }
    assert_eq!(host.repository.traffic().writes(), 0);

    let forge = host.connect_with(|config| config.branch_prefix = "fix/".into())?;
    let commit = NewCommit {
        branch: "fix/web".into(),
        message: "fix(web): raise the limit\n\nWhy.\n\nSigned-off-by: Stanch <stanch@example.com>"
            .into(),
        ..host.new_commit()
    };
    let head = forge.commit_to_new_branch(&commit, &allow).await?;
    assert_eq!(
        host.repository.commit_message(&head).await?,
        commit.message.as_str()
    );
    assert!(forge.delete_branch("fix/web", &head, &allow).await?);
    Ok(())
}
