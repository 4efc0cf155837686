//! The probes' query parameters.

use crate::health::Exclusions;
use crate::text::one_line;

#[derive(Debug, Default, PartialEq)]
pub struct Query {
    pub verbose: bool,
    pub exclusions: Exclusions,
    /// Not an error: in a rolling upgrade a probe may name a check that only a newer sidecar has.
    pub unknown: Vec<String>,
}

impl Query {
    pub fn parse(text: Option<String>) -> Self {
        let mut query = Self::default();
        for (key, value) in form_urlencoded::parse(text.unwrap_or_default().as_bytes()) {
            match (key.to_ascii_lowercase().as_str(), value.to_ascii_lowercase().as_str()) {
                ("verbose", value) => query.verbose = !matches!(value, "false" | "0"),
                ("serializable", "true") | ("consistency", "s") => query.exclude(Exclusions::NO_LEADER),
                ("exclude", _) => value.split(',').for_each(|name| query.exclude(name.trim())),
                _ => {}
            }
        }
        query
    }

    fn exclude(&mut self, name: &str) {
        if !name.is_empty() && !self.exclusions.add(name) {
            self.unknown.push(one_line(name));
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn parse(text: &str) -> Query {
        Query::parse(Some(text.into()))
    }

    #[test]
    fn three_spellings_mean_one_thing() {
        let expected = parse("exclude=NORAFTLEADER");
        assert_ne!(expected, Query::default());
        assert_eq!(parse("serializable=true"), expected);
        assert_eq!(parse("consistency=s"), expected);
        assert_eq!(parse("serializable=false&consistency=l&exclude="), Query::default());
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn commas_repeats_and_letter_case_are_all_the_same(
            names in prop::collection::vec("(?i-u)nospace|corrupt|leader|noraftleader|non_learner", 1..6),
            comma in ",|%2C|,\\+",
        ) {
            let joined = parse(&format!("exclude={}", names.join(&comma)));
            prop_assert_eq!(&joined, &parse(&format!("exclude={}", names.join("&exclude=").to_lowercase())));
            prop_assert!(joined.unknown.is_empty() && joined != Query::default());
        }

        #[test]
        fn an_unknown_name_excludes_nothing_and_stays_on_one_line(bytes: Vec<u8>, raw in "\\PC*") {
            let encoded: String = form_urlencoded::byte_serialize(&bytes).collect();
            let query = parse(&format!("exclude=x{encoded}&x{raw}"));
            prop_assert_eq!(query.exclusions, Exclusions::default());
            prop_assert!(!query.unknown.is_empty() && !query.unknown.concat().contains(char::is_control));
        }
    }
}
