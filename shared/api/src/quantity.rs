use std::{fmt, str::FromStr};

use k8s_openapi::apimachinery::pkg::api::resource;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};
use stanch_quantity::{Bytes, QuantityError};

use crate::schema::literal_schema;

/// A memory quantity that keeps the spelling it was given.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Quantity {
    spelling: String,
    bytes: Bytes,
}

literal_schema!(Quantity, {
    "x-kubernetes-int-or-string": true,
    "maxLength": 24,
    "pattern": r"^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$"
});

impl Quantity {
    pub fn bytes(&self) -> Bytes {
        self.bytes
    }
}

impl From<Bytes> for Quantity {
    fn from(bytes: Bytes) -> Self {
        Self {
            spelling: bytes.to_string(),
            bytes,
        }
    }
}

impl FromStr for Quantity {
    type Err = QuantityError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Ok(Self {
            spelling: text.to_owned(),
            bytes: text.parse()?,
        })
    }
}

impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.spelling)
    }
}

impl Serialize for Quantity {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.spelling)
    }
}

impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let resource::Quantity(text) = Deserialize::deserialize(deserializer)?;
        text.parse().map_err(D::Error::custom)
    }
}
