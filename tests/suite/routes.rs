//! The form of the answers.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::lab::member::Member;
use crate::lab::sidecar::Sidecar;
use crate::lab::web;

#[test]
fn probes_read_like_etcds() {
    let mut member = Member::single(|_| ());
    let sidecar = Sidecar::serving(&member);
    for path in ["/livez", "/readyz", "/startupz", "/readyz/leader", "/livez/not_wedged", "/startupz/loaded"]
    {
        assert_eq!(sidecar.get(path), (200, "ok\n".into()), "{path}");
    }
    assert_eq!(
        sidecar.get("/readyz?verbose&exclude=Leader,newer%0A%5B-%5Dcheck").1,
        "[+]serializable_read ok\n[+]linearizable_read ok\n[+]data_corruption ok\n[+]non_learner ok\n\
         [+]leader excluded: ok\n[+]new_connections ok\n[+]same_cluster ok\nwarn: no such check or alarm to exclude: \"newer\\n[-]check\"\nok\n"
    );
    assert_eq!(
        sidecar.get("/livez/leader"),
        (404, "no such check; /livez has listening, not_wedged\n".into())
    );
    assert_eq!(sidecar.code("/nothing"), 404);

    member.kill();
    sidecar.expect("down", "nothing listens");
    let body = sidecar.get("/livez").1;
    assert!(body.starts_with("[-]listening failed: down: nothing listens on http://"), "{body}");
    assert!(body.ends_with("\n[+]not_wedged ok\nlivez check failed\n"), "{body}");
    assert_eq!(sidecar.code("/readyz?exclude=NORAFTLEADER"), 503);
    assert_eq!(sidecar.code("/health?serializable=true"), 503);
}

#[test]
fn the_second_address_serves_metrics_alone() {
    let port = crate::lab::free_port();
    let _sidecar = Sidecar::with(&Member::new("absent"), &[format!("--metrics-listen=:{port}")]);
    let get = |path| web::get(&format!("http://127.0.0.1:{port}{path}")).unwrap();
    assert!(get("/metrics").1.contains("etcd_vitals_build_info"));
    assert_eq!(["/livez", "/statusz", "/", "/recording"].map(|path| get(path).0), [404; 4]);
}

#[test]
fn only_get_and_head_are_allowed() {
    let sidecar = Sidecar::beside(&Member::new("absent"));
    let agent = web::agent(Duration::from_secs(10));
    for path in ["/livez", "/readyz/leader", "/health", "/statusz", "/metrics"] {
        let response = agent.post(sidecar.url(path)).send_empty().unwrap();
        assert_eq!(
            (response.status().as_u16(), response.headers()["allow"].to_str().unwrap()),
            (405, "GET, HEAD")
        );
    }
    assert_eq!(agent.head(sidecar.url("/readyz")).call().unwrap().status(), 503);
    assert_eq!(agent.head(sidecar.url("/metrics")).call().unwrap().status(), 200);
}

#[test]
fn every_series_is_there_from_the_start_and_facts_match_etcds() {
    let mut member = Member::new("single");
    let sidecar = Sidecar::beside(&member);
    let series = || -> BTreeSet<String> {
        let page = sidecar.get("/metrics").1;
        page.lines()
            .filter(|line| !line.starts_with('#'))
            .map(|line| line.rsplit_once(' ').unwrap().0.into())
            .collect()
    };
    let at_start = series();
    member.start();
    sidecar.expect_serving();
    assert_eq!(series(), at_start);
    let manual = include_str!("../../docs/metrics.md");
    for line in sidecar.get("/metrics").1.lines().filter_map(|line| line.strip_prefix("# TYPE etcd_vitals_"))
    {
        assert!(
            manual.contains(&format!("`{}", line.split(' ').next().unwrap())),
            "{line} is not in the manual"
        );
    }
    assert_eq!((sidecar.metric("state{"), sidecar.metric(r#"state{state="serving"}"#)), (1.0, 1.0));
    assert_eq!(sidecar.metric("probe_ok{"), 3.0);
    sidecar.expect_metric("db_quota_bytes", 2147483648.0);
    crate::lab::until_true("the sizes differ", || {
        Some(sidecar.metric("db_size_bytes")) == member.metric("etcd_mvcc_db_total_size_in_bytes")
    });

    let status = sidecar.status();
    assert_eq!(status["member"]["id"], format!("{:x}", member.admin().id()));
    assert_eq!(status["member"]["is_leader"], true);
    let last = status["transitions"].as_array().unwrap().last().unwrap();
    assert_eq!((&last["state"], &last["at"]), (&status["state"], &status["since"]));
}
