//! How Kubernetes adds up what a pod's containers ask for.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Main,
    Sidecar,
    Init,
}

impl Role {
    pub fn of_init_container(restart_policy: Option<&str>) -> Self {
        match restart_policy {
            Some("Always") => Self::Sidecar,
            _ => Self::Init,
        }
    }
}

/// The most that runs at one time: the main containers with every sidecar, or one init container
/// with the sidecars that start before it. Init containers and sidecars must come in their order.
pub fn peak(containers: impl IntoIterator<Item = (Role, u64)>) -> u64 {
    let (mut main, mut sidecars, mut while_starting) = (0u64, 0u64, 0);
    for (role, amount) in containers {
        match role {
            Role::Main => main = main.saturating_add(amount),
            Role::Sidecar => sidecars = sidecars.saturating_add(amount),
            Role::Init => while_starting = sidecars.saturating_add(amount).max(while_starting),
        }
    }
    main.saturating_add(sidecars).max(while_starting)
}

#[cfg(test)]
mod tests {
    use super::{Role::*, peak};

    #[test]
    fn an_init_container_runs_beside_the_sidecars_that_precede_it() {
        assert_eq!(peak([(Main, 64), (Sidecar, 64), (Init, 240)]), 304);
        assert_eq!(peak([(Main, 64), (Init, 240), (Sidecar, 64)]), 240);
        assert_eq!(
            peak([(Main, 64), (Main, 200), (Init, 240), (Sidecar, 64)]),
            328
        );
    }
}
