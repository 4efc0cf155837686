//! YAML within bounds, for etcd's own file and for manifests.

use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

use crate::text::one_line;

pub fn parse(text: &str) -> Result<Vec<Value>, String> {
    // Room for a thousand real manifests, and none for an alias bomb. A snippet could quote a secret.
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! { max_nodes: 100_000, max_total_scalar_bytes: 4 << 20 },
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: 10_000 },
        duplicate_keys: serde_saphyr::DuplicateKeyPolicy::LastWins,
        // A hexadecimal token or name can look like a float that is too large.
        non_finite_float_policy: serde_saphyr::NonFiniteFloatPolicy::AsString,
        with_snippet: false,
    };
    let documents: Vec<Node> = serde_saphyr::from_multiple_with_options(text, options).map_err(|error| {
        format!("cannot read its YAML: {}; correct the file", one_line(&error.to_string()))
    })?;
    Ok(documents.into_iter().map(|node| node.0).filter(|document| !document.is_null()).collect())
}

/// Holds every scalar as text, since a long token of digits is a number that `Value` refuses.
struct Node(Value);

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self(Value::Null)).map(Self)
    }
}

macro_rules! as_text {
    ($($visit:ident: $kind:ty),+) => {
        $(fn $visit<E>(self, scalar: $kind) -> Result<Value, E> { Ok(scalar.to_string().into()) })+
    };
}

impl<'de> Visitor<'de> for Node {
    type Value = Value;

    as_text!(visit_str: &str, visit_bool: bool, visit_f64: f64);
    as_text!(visit_i64: i64, visit_u64: u64, visit_i128: i128, visit_u128: u128);

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("YAML")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose()).map(|item| item.map(|Self(it)| it)).collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let entries = std::iter::from_fn(|| entries.next_entry::<String, Self>().transpose());
        entries.map(|entry| entry.map(|(key, Self(value))| (key, value))).collect()
    }
}

pub fn as_text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(as_text).collect::<Vec<_>>().join(","),
        other => other.to_string(),
    }
}
