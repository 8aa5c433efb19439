//! String formats that the API server enforces, for use as `#[schemars(with = "...")]`.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};

/// Gives a type a literal schema.
macro_rules! literal_schema {
    ($name:ident, $schema:tt) => {
        impl schemars::JsonSchema for $name {
            fn inline_schema() -> bool {
                true
            }
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($name).into()
            }
            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!($schema)
            }
        }
    };
}
pub(crate) use literal_schema;

macro_rules! formats {
    ($($name:ident $schema:tt)*) => {
        $(pub(crate) struct $name; $crate::schema::literal_schema!($name, $schema);)*
    };
}
pub(crate) use formats;

const LABEL: &str = "^[a-z0-9]([-a-z0-9]*[a-z0-9])?$";

formats! {
    Name { "type": "string", "minLength": 1, "maxLength": 63, "pattern": LABEL }
    Subdomain {
        "type": "string", "minLength": 1, "maxLength": 253,
        "pattern": r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$"
    }
    Uid {
        "type": "string", "maxLength": 36,
        "pattern": "^[0-9a-f]{8}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{12}$"
    }
    Digest { "type": "string", "pattern": "^sha256:[0-9a-f]{64}$" }
    GitSha { "type": "string", "pattern": "^[0-9a-f]{40}$" }
    GitBranch {
        "type": "string", "minLength": 1, "maxLength": 255,
        "pattern": "^[A-Za-z0-9_][A-Za-z0-9_.-]*(/[A-Za-z0-9_][A-Za-z0-9_.-]*)*$",
        "x-kubernetes-validations": [{
            "rule": "!self.contains('..') && !self.endsWith('.lock') && !self.contains('.lock/') \
                && self != 'HEAD' && !self.startsWith('refs/') && !self.startsWith('stanch/')",
            "message": "must be a plain branch name, not HEAD, refs/..., stanch/... or one containing '..' or '.lock'"
        }]
    }
    BranchPrefix {
        // Gitea takes a name of 100 characters, of which a request's own part may use 63.
        "type": "string", "maxLength": 37,
        "x-kubernetes-validations": [{
            "rule": "self.matches('^[A-Za-z0-9_][A-Za-z0-9_.-]*(/[A-Za-z0-9_][A-Za-z0-9_.-]*)*[/_-]$') \
                && !self.contains('..') && !self.contains('.lock/') && !self.startsWith('refs/')",
            "message": "must be the start of a plain branch name and end with /, - or _, as bots/stanch/ does"
        }]
    }
    GitFilePath {
        "type": "string", "minLength": 1, "maxLength": 512,
        "pattern": r"^[A-Za-z0-9_][A-Za-z0-9_.-]*(/[A-Za-z0-9_][A-Za-z0-9_.-]*)*\.ya?ml$"
    }
    GitPathPattern {
        "type": "string", "minLength": 1, "maxLength": 512,
        "pattern": "^[A-Za-z0-9_][A-Za-z0-9_.-]*(/[A-Za-z0-9_*][A-Za-z0-9_.*-]*)*$",
        "x-kubernetes-validations": [{ "rule": "!self.contains('..')", "message": "must not contain '..'" }]
    }
    HttpsUrl {
        "type": "string", "maxLength": 512,
        "pattern": "^https://[a-z0-9.-]+(:[0-9]+)?(/[A-Za-z0-9_~-][A-Za-z0-9_.~-]*)+$"
    }
    Host { "type": "string", "maxLength": 259, "pattern": "^[a-z0-9.-]+(:[0-9]+)?$" }
    Image { "type": "string", "minLength": 1, "maxLength": 512, "pattern": "^[A-Za-z0-9][A-Za-z0-9_./:@-]*$" }
    RecordId { "type": "string", "minLength": 1, "maxLength": 256 }
}

/// A list in which the API server refuses duplicates.
pub(crate) struct Set<T>(T);

impl<T: JsonSchema> JsonSchema for Set<T> {
    fn inline_schema() -> bool {
        true
    }
    fn schema_name() -> Cow<'static, str> {
        format!("SetOf{}", T::schema_name()).into()
    }
    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let items = generator.subschema_for::<T>();
        json_schema!({ "type": "array", "items": items, "x-kubernetes-list-type": "set" })
    }
}
