//! Settings that were given and have no effect. They are no error: a dead sidecar is the greater harm.

use clap::{Args, Command};

use super::resolver::{PREFIX, Resolver, variable_name};
use super::{ClusterFlags, Env, ProbeFlags, ServeFlags, Url};
use crate::text::one_line;

/// The Jaro similarity above which a name is taken for a slip of the hand.
const ALIKE: f64 = 0.8;

/// A warning for each.
pub fn settings(flags: &ServeFlags, endpoint: &Url, env: &Env) -> Vec<String> {
    unknown_variables(env).into_iter().chain(other_endpoints(flags, endpoint, env)).collect()
}

/// A misspelt timeout would silently leave the default, and so could restart etcd too soon.
fn unknown_variables(env: &Env) -> Vec<String> {
    let commands = [ServeFlags::augment_args, ProbeFlags::augment_args, ClusterFlags::augment_args]
        .map(|with_flags| with_flags(Command::new("")));
    let flags = commands.iter().flat_map(Command::get_arguments).filter_map(|flag| flag.get_long());
    let known: Vec<_> = flags.map(|flag| variable_name("", flag)).collect();
    let names = env.iter().filter(|(_, value)| !value.trim().is_empty()).map(|(name, _)| name);
    names
        .filter_map(|name| name.strip_prefix(PREFIX))
        .filter(|name| !known.iter().any(|known| known == name) && !is_from_a_service(name))
        .map(|name| {
            let scored = known.iter().map(|known| (strsim::jaro(known, &name.to_ascii_uppercase()), known));
            let cure = match scored.max_by(|a, b| a.0.total_cmp(&b.0)) {
                Some((score, nearest)) if score > ALIKE => format!("did you mean {PREFIX}{nearest}?"),
                _ => "see `etcd-vitals serve --help`".into(),
            };
            format!("{PREFIX}{} is no setting, and is ignored; {cure}", one_line(name))
        })
        .collect()
}

/// Kubernetes injects these for a Service whose name begins with `etcd-vitals`.
fn is_from_a_service(name: &str) -> bool {
    name.split('_').any(|word| matches!(word, "PORT" | "SERVICE"))
}

/// Several ports may be one member's listeners, or several members of one host.
fn other_endpoints(flags: &ServeFlags, endpoint: &Url, env: &Env) -> Option<String> {
    let given = Resolver::new(env).given("endpoint", &flags.connection.endpoint)?;
    let mut ports = given.text.split(',').filter_map(|url| Url::parse(url.trim(), false).ok()?.port());
    ports.any(|port| Some(port) != endpoint.port()).then(|| {
        format!(
            "{} names several ports, and only {endpoint} is watched; give only this member's URL",
            given.origin
        )
    })
}
