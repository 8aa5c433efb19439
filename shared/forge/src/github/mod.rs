//! GitHub and GitHub Enterprise. What is polled goes through REST, whose unchanged answers cost no
//! quota. GraphQL does what REST cannot: signed commits, auto-merge, the merge queue and guarded
//! deletion.

mod app;
mod dialect;
mod graphql;
mod merging;
mod reads;
mod routing;
mod steps;
mod webhook;
mod wire;

use std::sync::Arc;

use self::app::Installation;
use crate::host::{Host, Scope};
use crate::http::{Api, SignIn, token_of};
use crate::{Config, Credential, Forge, Result};

pub const HOST: Host = Host {
    locate: dialect::locate,
    connect,
    is_authentic: webhook::is_authentic,
    notice: webhook::notice,
};

struct GitHub {
    api: Api,
    /// An App asks teams for reviews with a token of its own. It gets no token at all if it asks
    /// for a permission that it lacks, and not every App may read the organisation's members.
    teams_api: Api,
    is_app: bool,
    scope: Scope,
}

fn connect(config: &Config, root: String, scope: Scope) -> Result<Arc<dyn Forge>> {
    let sign_in = |permissions| -> Result<Box<dyn SignIn>> {
        match &config.credential {
            Credential::GitHubApp(app) => Ok(Box::new(Installation::new(
                app.clone(),
                &root,
                &scope.path,
                &permissions,
            ))),
            Credential::Token(_) => token_of(config),
        }
    };
    let (usual, for_teams) = (
        sign_in(app::permissions(scope.access))?,
        sign_in(app::team_permissions())?,
    );
    let api = |root, sign_in| Api::new(config, &dialect::DIALECT, root, &scope.path, sign_in);
    Ok(Arc::new(GitHub {
        api: api(root.clone(), usual),
        teams_api: api(root, for_teams),
        is_app: matches!(config.credential, Credential::GitHubApp(_)),
        scope,
    }))
}
