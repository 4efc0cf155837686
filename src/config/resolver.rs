//! Finds each setting's value, and keeps the mistakes and the origins.

use super::{Env, Mistakes};
use crate::text::one_line;

pub const PREFIX: &str = "ETCD_VITALS_";

#[derive(Clone, Debug)]
pub struct Setting {
    pub name: &'static str,
    pub value: String,
    pub origin: String,
}

/// A value as it was typed, and where.
#[derive(Clone, Debug)]
pub struct Given {
    pub text: String,
    pub origin: String,
}

impl Given {
    /// An empty value counts as none, since templates leave many.
    pub fn new(text: &str, origin: impl Into<String>) -> Option<Self> {
        let text = text.trim();
        (!text.is_empty()).then(|| Self { text: text.into(), origin: origin.into() })
    }

    pub fn default(text: impl Into<String>) -> Self {
        Self { text: text.into(), origin: "default".into() }
    }
}

pub struct Resolver<'a> {
    pub env: &'a Env,
    mistakes: Vec<String>,
    settings: Vec<Setting>,
}

impl<'a> Resolver<'a> {
    pub fn new(env: &'a Env) -> Self {
        Self { env, mistakes: Vec::new(), settings: Vec::new() }
    }

    pub fn variable(&self, name: &str) -> Option<Given> {
        Given::new(self.env.get(name)?, name)
    }

    /// The flag, or else our variable for it.
    pub fn given(&self, name: &str, flag: &Option<String>) -> Option<Given> {
        let from_flag = flag.as_ref().and_then(|text| Given::new(text, format!("--{name}")));
        from_flag.or_else(|| self.variable(&variable_name(PREFIX, name)))
    }

    pub fn or_default<T>(
        &mut self,
        name: &'static str,
        flag: &Option<String>,
        default: &str,
        parse: impl FnOnce(&str) -> Result<T, String>,
    ) -> Option<T> {
        let given = self.given(name, flag).unwrap_or_else(|| Given::default(default));
        self.note(name, &given.text, &given.origin);
        self.parse(&given, parse)
    }

    pub fn optional<T>(
        &mut self,
        name: &'static str,
        flag: &Option<String>,
        parse: impl FnOnce(&str) -> Result<T, String>,
    ) -> Option<T> {
        let given = self.given(name, flag)?;
        self.note(name, &given.text, &given.origin);
        self.parse(&given, parse)
    }

    pub fn parse<T>(&mut self, given: &Given, parse: impl FnOnce(&str) -> Result<T, String>) -> Option<T> {
        // What stands before an @ may be a password.
        let shown = given.text.rsplit_once('@').map_or(given.text.clone(), |(_, rest)| format!("...@{rest}"));
        parse(&given.text)
            .map_err(|why| self.mistake(format!("{} \"{}\": {why}", given.origin, one_line(&shown))))
            .ok()
    }

    pub fn note(&mut self, name: &'static str, value: &str, origin: &str) {
        self.settings.push(Setting { name, value: one_line(value), origin: origin.into() });
    }

    pub fn mistake(&mut self, message: String) {
        if !self.mistakes.contains(&message) {
            self.mistakes.push(message);
        }
    }

    /// `build` gives `None` only where a mistake was recorded.
    pub fn finish<T>(self, build: impl FnOnce(Vec<Setting>) -> Option<T>) -> Result<T, Mistakes> {
        build(self.settings).filter(|_| self.mistakes.is_empty()).ok_or(Mistakes(self.mistakes))
    }
}

pub fn variable_name(prefix: &str, flag: &str) -> String {
    format!("{prefix}{}", flag.to_ascii_uppercase().replace('-', "_"))
}
