//! The scrape config, the rules and the dashboard under a real Prometheus.

use std::process::{Command, Stdio};

use serde_json::Value;

use crate::lab::cluster::Cluster;
use crate::lab::kubeadm::{shipped, yaml};
use crate::lab::member::{Member, tool};
use crate::lab::pki::{P256, Pki};
use crate::lab::process::{Process, run};
use crate::lab::sidecar::Sidecar;
use crate::lab::{free_port, until, web};

fn program(name: &str) -> Command {
    Command::new(tool("TOOLS").join("prometheus/usr/bin").join(name))
}

fn read(file: &str) -> String {
    std::fs::read_to_string(shipped("prometheus").join(file)).unwrap()
}

#[test]
fn promtool_passes_and_every_alert_has_a_case_and_a_runbook() {
    run(program("promtool").args(["check", "config"]).arg(shipped("prometheus/prometheus.yml")));
    run(program("promtool").args(["test", "rules"]).arg(shipped("prometheus/rules.test.yml")));
    for rule in yaml(&read("rules.yml"))[0]["groups"][0]["rules"].as_array().unwrap() {
        let name = rule["alert"].as_str().unwrap();
        assert!(read("rules.test.yml").contains(&format!("alertname: {name}\n")), "{name}");
        assert_eq!(rule["annotations"]["runbook_url"], format!("docs/runbooks.md#{}", name.to_lowercase()));
        assert!(include_str!("../../docs/runbooks.md").contains(&format!("\n## {name}\n")), "{name}");
    }
}

#[test]
fn every_finding_has_an_alert_and_a_row_in_the_manual() {
    // An alert on a state or on a gauge of their own covers these.
    let covered =
        ["split_brain", "no_quorum", "member_not_serving", "learner_caught_up", "nospace", "corrupt"];
    let page = Sidecar::beside(&Member::new("absent")).get("/metrics").1;
    let problems: Vec<_> = page
        .lines()
        .filter_map(|line| line.strip_prefix("etcd_vitals_finding{")?.split('"').nth(1))
        .collect();
    let rules = read("rules.yml");
    let alerted: Vec<_> =
        rules.split("problem=").skip(1).flat_map(|rest| rest.split('"').nth(1).unwrap().split('|')).collect();
    assert!(alerted.iter().all(|problem| problems.contains(problem)), "{alerted:?}");
    for problem in problems {
        assert!(alerted.contains(&problem) || covered.contains(&problem), "{problem}");
        assert!(include_str!("../../docs/cluster.md").contains(&format!("`{problem}`")), "{problem}");
    }
}

#[test]
fn an_alert_fires_on_a_real_nospace_and_every_dashboard_query_has_data() {
    let pki = Pki::new(P256);
    let cluster =
        Cluster::plan(3, |member| pki.secure(member.flag("--quota-backend-bytes=1048576"))).started();
    let sidecars: Vec<_> = cluster.iter().map(|member| Sidecar::with(member, &pki.flags("vitals"))).collect();
    let targets: Vec<_> = sidecars.iter().map(|sidecar| sidecar.address.as_str()).collect();
    pki.write(
        "prometheus.yml",
        read("prometheus.yml").replace("15s", "1s").replace("127.0.0.1:2385", &targets.join("\", \"")),
    );
    pki.write("rules.yml", read("rules.yml").replace("for: 1m", "for: 1s"));
    let address = format!("127.0.0.1:{}", free_port());
    let flags = [
        ("config.file", pki.path("prometheus.yml")),
        ("storage.tsdb.path", pki.path("data")),
        ("web.listen-address", address.clone()),
    ];
    let _prometheus = Process::spawn(
        program("prometheus")
            .args(flags.map(|(flag, value)| format!("--{flag}={value}")))
            .stderr(Stdio::null()),
    );
    let values = |query: &str| -> Result<Vec<String>, String> {
        let query: String = form_urlencoded::byte_serialize(query.as_bytes()).collect();
        let (_, body) = web::get(&format!("http://{address}/api/v1/query?query={query}"))?;
        let reply: Value = serde_json::from_str(&body).map_err(|_| body.clone())?;
        Ok(reply["data"]["result"]
            .as_array()
            .ok_or(body)?
            .iter()
            .map(|series| series["value"][1].as_str().unwrap().into())
            .collect())
    };
    let expect = |query: &str, wanted: &dyn Fn(&[String]) -> bool| {
        until(|| {
            values(query).and_then(|found| wanted(&found).then_some(()).ok_or(format!("{query}: {found:?}")))
        });
    };

    let dashboard: Value = serde_json::from_str(&read("dashboard.json")).unwrap();
    let filled = |target: &Value| {
        target["expr"].as_str().unwrap().replace("$instance", ".*").replace("$__rate_interval", "1m")
    };
    for target in
        dashboard["panels"].as_array().unwrap().iter().flat_map(|panel| panel["targets"].as_array().unwrap())
    {
        expect(&filled(target), &|found| !found.is_empty() && !found.contains(&"NaN".into()));
    }
    let states = &dashboard["panels"][0];
    let is_serving = |value: &String| {
        states["fieldConfig"]["defaults"]["mappings"][0]["options"][value]["text"] == "serving"
    };
    expect(&filled(&states["targets"][0]), &|found| found.len() == 3 && found.iter().all(is_serving));

    assert_eq!(values(r#"ALERTS{alertstate="firing"}"#), Ok(Vec::new()));
    cluster[0].exhaust_quota();
    expect(r#"ALERTS{alertname="EtcdAlarmActive",alarm="NOSPACE",alertstate="firing"}"#, &|found| {
        found.len() == 3
    });
}
