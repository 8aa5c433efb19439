//! The CustomResourceDefinitions, generated from the types.

use kube::CustomResourceExt;
use serde_json::{Value, json};

/// Every CRD, ready to apply.
pub fn all() -> Vec<Value> {
    vec![
        crd::<crate::DetectionPolicy>(None),
        crd::<crate::Incident>(None),
        crd::<crate::InvestigationPolicy>(None),
        crd::<crate::LLMEndpoint>(None),
        crd::<crate::NotificationChannel>(None),
        crd::<crate::SREWatch>(None),
        crd::<crate::SensitiveDataFinding>(None),
        crd::<crate::Silence>(None),
        crd::<crate::RemediationPolicy>(Some((
            "size(self.metadata.name) <= 63",
            "name must be at most 63 characters",
        ))),
        crd::<crate::RemediationRequest>(None),
        crd::<crate::RemediationSettings>(Some((
            "self.metadata.name == 'default'",
            "there is one RemediationSettings and it is named default",
        ))),
    ]
}

fn crd<K: CustomResourceExt>(root_rule: Option<(&str, &str)>) -> Value {
    let mut crd = json!(K::crd());
    let schema = &mut crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
    if let Some((rule, message)) = root_rule {
        schema["x-kubernetes-validations"] = json!([{ "rule": rule, "message": message }]);
    }
    tidy(schema);
    crd
}

/// Puts a generated schema in the form that Kubernetes' own generators give.
fn tidy(schema: &mut Value) {
    let Some(node) = schema.as_object_mut() else {
        return;
    };
    // A stored null would satisfy neither a default nor a rule; without `nullable` it is dropped.
    node.remove("nullable");
    node.remove("title");
    if node.get("type") == Some(&json!("integer")) {
        node.insert("format".into(), "int64".into());
    }
    for bound in ["minimum", "maximum"] {
        if let Some(whole) = node
            .get(bound)
            .and_then(|n| n.as_f64()?.to_string().parse::<i64>().ok())
        {
            node.insert(bound.into(), whole.into());
        }
    }
    if let Some(Value::String(description)) = node.get_mut("description") {
        *description = description.replace('\n', " ");
    }
    if let Some(Value::Object(properties)) = node.get_mut("properties") {
        properties.values_mut().for_each(tidy);
    }
    for child in ["items", "additionalProperties"] {
        node.get_mut(child).map(tidy);
    }
}
