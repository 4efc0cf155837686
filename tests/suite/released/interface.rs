//! Lists the interface of the binary, one fact a line, and compares it with each release's list.
//!
//! To list a new release: `RECORD_INTERFACE=$PWD/tests/released/COMMIT/interface.txt make test TESTS=released`

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::Value;

use crate::lab::member::Member;
use crate::lab::process::{output, said};
use crate::lab::sidecar::{Sidecar, command, url_flags};
use crate::lab::{free_port, until, until_true, web};

type Facts = BTreeSet<String>;

const ROUTES: &str = "/ /livez /readyz /startupz /health /statusz /safe-to-stop /metrics /livez?verbose \
    /livez?exclude=listening /readyz?exclude=NOSPACE /health?exclude=NOSPACE /health?serializable=true&exclude=NOSPACE \
    /health?consistency=serializable&exclude=NOSPACE /livez/nothing /nothing";

fn flags_and_variables(facts: &mut Facts) {
    let help = |subcommand| said(command(subcommand).arg("--help")).1;
    let usage = help("--help");
    let listed = usage.lines().skip_while(|line| *line != "Commands:").skip(1);
    for subcommand in listed.map_while(|line| line.split_whitespace().next()).filter(|name| *name != "help") {
        let help = help(subcommand);
        let lines = help.lines().map(str::trim).filter(|line| line.starts_with('-'));
        let words =
            lines.flat_map(|line| line.split([' ', ',', '[']).filter(|word| !word.is_empty()).take(2));
        for flag in words.filter(|word| word.starts_with('-')) {
            facts.insert(format!("flag {subcommand} {flag}"));
            let variable = format!("ETCD_VITALS_{}", flag.trim_matches('-').to_uppercase().replace('-', "_"));
            if reads(subcommand, &variable) {
                facts.insert(format!("variable {subcommand} {variable}"));
            }
        }
    }
}

/// A variable that is read is named in the refusal of a bad value, or in the list of settings.
fn reads(subcommand: &str, variable: &str) -> bool {
    let mut run = command(subcommand);
    let absent = format!("127.0.0.1:{}", free_port());
    run.env("ETCD_VITALS_ENDPOINT", format!("https://{absent}")).env("ETCD_VITALS_URL", &absent);
    // A second mistake, so that nothing is started.
    run.env("ETCD_VITALS_METRICS_URL", "no url").env(variable, "/dev/null/no value");
    run.args((subcommand == "probe").then_some("readyz"));
    ["serve", "probe", "status", "endpoints", "doctor"].contains(&subcommand)
        && said(&mut run).1.contains(variable)
}

fn shape(facts: &mut Facts, path: &str, value: &Value) {
    facts.insert(format!("json {path}"));
    let kind = match value {
        Value::Null => return,
        Value::Bool(_) => "boolean",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(items) => {
            items.iter().for_each(|item| shape(facts, &format!("{path}[]"), item));
            "array"
        }
        Value::Object(fields) => {
            fields.iter().for_each(|(name, field)| shape(facts, &format!("{path}.{name}"), field));
            "object"
        }
    };
    facts.insert(format!("json {path} {kind}"));
}

fn answers(facts: &mut Facts, when: &str, member: &Member, sidecar: &Sidecar) {
    let status = sidecar.status();
    let name = |check: &Value, field: &str| check[field].as_str().unwrap().to_owned();
    let checks = status["checks"].as_array().unwrap().iter();
    let checks = checks.map(|check| format!("/{}/{}", name(check, "probe"), name(check, "name")));
    for route in ROUTES.split(' ').map(String::from).chain(checks) {
        let response = web::agent(Duration::from_secs(20)).get(sidecar.url(&route)).call().unwrap();
        facts.insert(format!("route {when} {route} {}", response.status().as_u16()));
        for header in response.headers().keys().filter(|name| name.as_str().starts_with("etcd-vitals")) {
            facts.insert(format!("header {route} {header}"));
        }
    }
    shape(facts, "/statusz", &status);
    shape(facts, "/health", &serde_json::from_str(&sidecar.get("/health?exclude=nothing").1).unwrap());
    for line in sidecar.get("/metrics").1.lines().filter(|line| !line.contains("build_info{")) {
        match line.strip_prefix("# ") {
            Some(comment) => facts.extend(comment.strip_prefix("TYPE ").map(|kind| format!("metric {kind}"))),
            None => drop(facts.insert(format!("series {}", line.rsplit_once(' ').unwrap().0))),
        }
    }
    for subcommand in ["status", "endpoints", "doctor"] {
        let output = output(command(subcommand).args(url_flags(member)).arg("--output=json"));
        facts.insert(format!("exit {when} {subcommand} {}", output.status.code().unwrap()));
        shape(facts, subcommand, &serde_json::from_slice(&output.stdout).unwrap());
    }
    for (asks, url) in [("sidecar", sidecar.url("")), ("etcd", format!("127.0.0.1:{}", free_port()))] {
        for question in ["livez", "readyz", "startupz", "safe-to-stop"] {
            let (code, _) = said(command("probe").args([question, "--url", &url]).args(url_flags(member)));
            facts.insert(format!("exit {when} probe {question} asking {asks} {code}"));
        }
    }
}

fn mistakes(facts: &mut Facts) {
    for words in [
        "serve --nothing",
        "serve --interval=soon",
        "status --timeout=soon",
        "endpoints",
        "doctor --output=nothing",
        "install /dev/null/folder",
        "probe livez --nothing",
        "probe startupz --deadline=soon",
        "probe readyz --nothing",
        "probe safe-to-stop --deadline=soon",
        "completions bash",
        "--version",
    ] {
        let (first, rest) = words.split_once(' ').unwrap_or((words, ""));
        facts.insert(format!("exit {words} {}", said(command(first).args(rest.split_whitespace())).0));
    }
}

#[test]
fn the_released_interface_is_all_there() {
    let mut facts = Facts::new();
    flags_and_variables(&mut facts);
    mistakes(&mut facts);
    let mut member = Member::single(|member| _ = member.flag("--quota-backend-bytes=2000000"));
    let sidecar = Sidecar::serving(&member);
    until_true("the members are not listed", || sidecar.status()["cluster"]["failures_tolerated"] == 0);
    until_true("the quota is not known", || sidecar.status()["member"]["db_quota_bytes"].is_number());
    answers(&mut facts, "serving", &member, &sidecar);
    member.exhaust_quota();
    sidecar.expect_metric(r#"alarm{alarm="NOSPACE"}"#, 1.0);
    until(|| {
        sidecar.status()["member"]["alarms"][0]["member_id"].as_str().map(drop).ok_or("no alarm".into())
    });
    answers(&mut facts, "nospace", &member, &sidecar);
    member.kill();
    sidecar.expect("down", "");
    answers(&mut facts, "down", &member, &sidecar);

    if let Some(file) = std::env::var_os("RECORD_INTERFACE") {
        std::fs::write(file, facts.iter().flat_map(|fact| [fact, "\n"]).collect::<String>()).unwrap();
    }
    for release in super::releases() {
        let promised = std::fs::read_to_string(release.join("interface.txt")).unwrap();
        let broken: Vec<_> = promised.lines().filter(|fact| !facts.contains(*fact)).collect();
        assert!(broken.is_empty(), "no longer as in {release:?}: {broken:#?}");
    }
}
