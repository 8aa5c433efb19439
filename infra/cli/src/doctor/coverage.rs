//! Whether anything is watched, and whether what is watched could ever get a pull request.

use kube::ResourceExt;
use stanch_api::{RemediationPolicy, SREWatch};
use stanch_decide::remediation::permission::Scope;
use stanch_requests::read_settings;
use stanch_runtime::Cluster;

use super::{Check, Checks, Health};

const NAME: &str = "policies";

fn accepts(policy: &RemediationPolicy, watch: &SREWatch) -> bool {
    let (own, watched) = (watch.namespace().unwrap_or_default(), watch.scope());
    let mut targets = policy.spec.targets.namespaces.iter();
    targets.any(|target| {
        let mut scopes = policy.spec.actions.iter().map(|action| Scope {
            request_namespace: &own,
            target_namespace: target,
            action: action.r#type,
        });
        watched.covers(Some(target)) && scopes.any(|scope| scope.within(policy).is_ok())
    })
}

fn judge(watches: &[SREWatch], policies: &[RemediationPolicy]) -> Vec<Check> {
    if watches.is_empty() {
        let message = "there is no SREWatch, so nothing is watched: create one, as in crds/examples/srewatch.yaml";
        return vec![Health::Fault.of("watches", message)];
    }
    if policies.is_empty() {
        let message =
            "there is no RemediationPolicy, so Stanch only diagnoses: add one to get pull requests";
        return vec![Health::Warning.of(NAME, message)];
    }
    let checks = watches.iter().map(|watch| {
        let (own, name) = (watch.namespace().unwrap_or_default(), watch.name_any());
        let Some(policy) = policies.iter().find(|policy| accepts(policy, watch)) else {
            let message = format!(
                "none would accept a request from the SREWatch {own}/{name}: give a RemediationPolicy \
                 {own} in requestNamespaces, and a watched namespace in targets.namespaces"
            );
            return Health::Fault.of(NAME, message);
        };
        let message = format!("{} accepts requests from the SREWatch {own}/{name}", policy.name_any());
        Health::Ok.of(NAME, message)
    });
    checks.collect()
}

pub(super) async fn check(cluster: &Cluster) -> Checks {
    let (watches, policies, settings) = tokio::try_join!(
        cluster.list(None, ""),
        cluster.list(None, ""),
        read_settings(cluster)
    )?;
    let mut checks = judge(&watches, &policies);
    if settings.is_some_and(|settings| settings.spec.paused) {
        checks
            .push(Health::Warning.of("paused", "nothing is written to Git until `stanch resume`"));
    }
    Ok(checks)
}
