//! The policies in force for an incident, and the findings on its workload.

use k8s_openapi::api::core::v1::Namespace;
use kube::{ResourceExt, api::ListParams};
use stanch_api::{
    FindingSource, Incident, InvestigationPolicy, InvestigationPolicySpec, Managed, ObjectRef,
    RemediationRequest, SREWatch, SensitiveDataFinding, names,
};
use stanch_redact::SecretKind;

use crate::{Cluster, ClusterError};

type Result<T> = std::result::Result<T, ClusterError>;

/// What governs an incident.
#[derive(Clone, Debug)]
pub struct Governance {
    /// `None` once the SREWatch is deleted, or for an incident that was made by hand.
    pub watch: Option<SREWatch>,
    /// The InvestigationPolicy's name, which is `default` for the built-in values.
    pub policy_name: String,
    pub policy: InvestigationPolicySpec,
}

impl Cluster {
    /// The named policy, or else the one named default. `None` means the built-in values.
    pub async fn policy_in_force<P: Managed>(&self, named: Option<&str>) -> Result<Option<P>> {
        if let Some(name) = named.filter(|&name| name != names::DEFAULT)
            && let Some(policy) = self.get(None, name).await?
        {
            return Ok(Some(policy));
        }
        self.get(None, names::DEFAULT).await
    }

    pub async fn governance(&self, incident: &Incident) -> Result<Governance> {
        let watch = match incident.labels().get(names::WATCH_LABEL) {
            None => None,
            // A label may hold only the start of a long name.
            Some(label) => {
                let watches: Vec<SREWatch> = self.list(incident.namespace().as_deref(), "").await?;
                let mut watches = watches.into_iter();
                watches.find(|watch| names::label_value(&watch.name_any()) == *label)
            }
        };
        let named = watch
            .as_ref()
            .and_then(|watch| watch.spec.investigation_policy_ref.as_deref());
        let policy: Option<InvestigationPolicy> = self.policy_in_force(named).await?;
        Ok(Governance {
            watch,
            policy_name: policy
                .as_ref()
                .map_or(names::DEFAULT.to_owned(), ResourceExt::name_any),
            policy: policy.map(|policy| policy.spec).unwrap_or_default(),
        })
    }

    /// Records that `subject` showed secrets of these kinds, in the namespace of its incidents, and
    /// gives the finding as it stands: a person may have acknowledged it before.
    pub async fn record_finding(
        &self,
        namespace: &str,
        subject: &ObjectRef,
        source: FindingSource,
        kinds: &[SecretKind],
    ) -> Result<SensitiveDataFinding> {
        let finding = SensitiveDataFinding::of(namespace, subject, source, kinds);
        if let Some(known) = self.get(Some(namespace), &finding.name_any()).await? {
            return Ok(known);
        }
        match self.create(&finding).await {
            Err(ClusterError::Conflict(_)) => Ok(finding),
            created => created,
        }
    }

    /// The requests that answer this very incident.
    pub async fn requests_of(&self, incident: &Incident) -> Result<Vec<RemediationRequest>> {
        let selector = format!("spec.incidentRef.name={}", incident.name_any());
        let params = ListParams::default().fields(&selector);
        let mut requests: Vec<RemediationRequest> = self
            .list_with(incident.namespace().as_deref(), params)
            .await?;
        requests.retain(|r| Some(&r.spec.incident_ref.uid) == incident.metadata.uid.as_ref());
        Ok(requests)
    }

    /// Whether the namespace of `subject` has been deleted, or is being.
    pub async fn has_lost_namespace(&self, subject: &ObjectRef) -> Result<bool> {
        let Some(name) = &subject.namespace else {
            return Ok(false);
        };
        let namespace: Option<Namespace> = self.get(None, name).await?;
        Ok(namespace.is_none_or(|namespace| namespace.metadata.deletion_timestamp.is_some()))
    }

    /// The findings on a workload, active or not.
    pub async fn findings(
        &self,
        namespace: &str,
        subject: &ObjectRef,
    ) -> Result<Vec<SensitiveDataFinding>> {
        let mut findings: Vec<SensitiveDataFinding> = self
            .list(Some(namespace), &subject.workload_selector())
            .await?;
        findings.retain(|finding| finding.spec.subject.has_name_of(subject));
        Ok(findings)
    }
}
