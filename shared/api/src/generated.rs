//! The files that `make crds` writes from the types.

use std::fmt::Write;

use serde_json::{Value, json};

use crate::{crds, names::SYSTEM_NAMESPACE};

/// The CRDs, by their paths from the workspace's root.
pub fn crd_files() -> Vec<(String, Value)> {
    let copies = |crd: Value| {
        let file = format!("crds/{}.yaml", text(&crd["spec"]["names"]["plural"]));
        // These let the chart's first upgrade adopt what its install created, and never delete it.
        let mut in_chart = crd.clone();
        in_chart["metadata"]["labels"] = json!({ "app.kubernetes.io/managed-by": "Helm" });
        in_chart["metadata"]["annotations"] = json!({
            "helm.sh/resource-policy": "keep",
            "meta.helm.sh/release-name": "stanch",
            "meta.helm.sh/release-namespace": SYSTEM_NAMESPACE,
        });
        [(format!("infra/helm/stanch/{file}"), in_chart), (file, crd)]
    };
    crds::all().into_iter().flat_map(copies).collect()
}

pub const REFERENCE_FILE: &str = "docs/api.md";

/// The API reference, in Markdown.
pub fn reference() -> String {
    let (mut index, mut kinds) = (String::new(), String::new());
    for crd in crds::all() {
        let (kind, scope) = (
            text(&crd["spec"]["names"]["kind"]),
            text(&crd["spec"]["scope"]),
        );
        let schema = &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
        let (anchor, about) = (kind.to_lowercase(), cell(&schema["description"]));
        _ = writeln!(index, "| [{kind}](#{anchor}) | {scope} | {about} |");
        _ = writeln!(kinds, "\n## {kind}\n\n{about}{}\n", rules(schema));
        kinds.push_str("| Field | Type | Default | Meaning |\n|---|---|---|---|\n");
        write_fields(&mut kinds, schema, "");
    }
    format!(
        "<!-- Generated from shared/api by `make crds`. Do not edit. -->\n# API reference\n\n\
         Every kind is in `{}`, and has an example in [crds/examples](../crds/examples).\n\
         `kubectl explain` prints the same descriptions, and the CRDs hold each field's pattern.\n\n\
         | Kind | Scope | Purpose |\n|---|---|---|\n{index}{kinds}",
        crate::names::API_VERSION
    )
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn cell(value: &Value) -> String {
    // Within a code span, a bracket is no tag.
    let parts = text(value)
        .split('`')
        .enumerate()
        .map(|(index, part)| match index % 2 {
            0 => part.replace('<', "&lt;"),
            _ => part.to_owned(),
        });
    parts.collect::<Vec<_>>().join("`").replace('|', r"\|")
}

fn rules(schema: &Value) -> String {
    let own = items(&schema["x-kubernetes-validations"]);
    let all = own.chain(items(&schema["items"]["x-kubernetes-validations"]));
    let messages: Vec<_> = all
        .map(|rule| cell(&rule["message"]))
        .filter(|m| !m.is_empty())
        .collect();
    if messages.is_empty() {
        return String::new();
    }
    format!(" Rules: {}.", messages.join("; "))
}

fn type_of(schema: &Value) -> String {
    let choices: Vec<_> = items(&schema["enum"]).filter_map(Value::as_str).collect();
    let (least, most) = (&schema["minimum"], &schema["maximum"]);
    match text(&schema["type"]) {
        _ if !choices.is_empty() => format!("`{}`", choices.join("`, `")),
        _ if schema["format"] == "date-time" => "time".to_owned(),
        "array" => match schema["maxItems"].as_u64() {
            Some(most) => format!("list of up to {most}: {}", type_of(&schema["items"])),
            None => format!("list: {}", type_of(&schema["items"])),
        },
        "object" if schema["additionalProperties"].is_object() => {
            format!("map to {}", type_of(&schema["additionalProperties"]))
        }
        number if least.is_number() && most.is_number() => format!("{number}, {least} to {most}"),
        "" => "integer or string".to_owned(),
        other => other.to_owned(),
    }
}

fn write_fields(table: &mut String, schema: &Value, prefix: &str) {
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        let default = match &field["default"] {
            _ if items(&schema["required"]).any(|required| required == name) => {
                "required".to_owned()
            }
            Value::Null | Value::Object(_) => String::new(),
            Value::String(default) => format!("`{default}`"),
            default => format!("`{default}`"),
        };
        let (r#type, meaning) = (type_of(field), cell(&field["description"]) + &rules(field));
        _ = writeln!(
            table,
            "| `{prefix}{name}` | {type} | {default} | {} |",
            meaning.trim()
        );
        // Kubernetes documents its own types, which every kind would repeat.
        if name != "conditions" && field["properties"]["matchExpressions"].is_null() {
            write_fields(table, field, &format!("{prefix}{name}."));
            write_fields(table, &field["items"], &format!("{prefix}{name}[]."));
        }
    }
}
