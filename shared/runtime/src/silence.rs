//! Whether a person has asked Stanch to propose nothing for an incident.

use stanch_api::{Incident, Silence};

use crate::{ClusterError, Context};

impl Context {
    /// The hold or Silence that forbids a proposal for `incident`, as a sentence.
    pub async fn why_muted(&self, incident: &Incident) -> Result<Option<String>, ClusterError> {
        if incident.is_held() {
            let why = "A person holds this incident, so no fix is proposed until `stanch release`.";
            return Ok(Some(why.to_owned()));
        }
        let silences: Vec<Silence> = self.cluster.list(None, "").await?;
        let silence = Silence::muting(&silences, incident, self.now());
        Ok(silence.map(|silence| format!("No fix is proposed while {}.", silence.describe())))
    }
}
