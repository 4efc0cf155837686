//! When gRPC refuses the sidecar, the verdicts stay right.

use etcd_client::{AlarmAction, AlarmType};

use crate::lab::cluster::Cluster;
use crate::lab::member::{Member, version};
use crate::lab::pki::{P256, Pki};
use crate::lab::sidecar::{Sidecar, serve, url_flags};
use crate::lab::strace::Delay;
use crate::lab::until_true;

/// Two members, and a sidecar beside the follower that etcd will not talk gRPC to.
struct Refused {
    sidecar: Sidecar,
    cluster: Cluster,
    _pki: Option<Pki>,
}

fn without_credentials() -> Refused {
    let mut cluster = Cluster::plan(2, |member| _ = member.flag("--bcrypt-cost=4")).started().led_by_first();
    cluster[0].admin().enable_auth("unused");
    cluster.iter_mut().for_each(|member| member.auth = true);
    let sidecar = Sidecar::beside(&cluster[1]);
    sidecar.expect_warning("user name is empty");
    Refused { sidecar, cluster, _pki: None }
}

fn with_expired_certificate() -> Refused {
    let pki = Pki::new(P256);
    pki.expire("vitals");
    let cluster = Cluster::plan(2, |member| pki.secure(member)).started().led_by_first();
    let sidecar = Sidecar::with(&cluster[1], &pki.flags("vitals"));
    sidecar.expect_warning("the client certificate expired at");
    sidecar.expect_warning("check --cert and --key");
    Refused { sidecar, cluster, _pki: Some(pki) }
}

fn harmless_faults(Refused { sidecar, cluster, .. }: &mut Refused) {
    sidecar.expect_serving();
    let livez = sidecar.watch("/livez");
    sidecar.expect_warning("second-hand evidence");
    assert_eq!(sidecar.metric("second_hand"), 1.0);

    let (admin, id) = (cluster[0].admin(), cluster[0].admin().id());
    admin.alarm(AlarmAction::Activate, AlarmType::Nospace, id);
    sidecar.expect_warning("NOSPACE");
    sidecar.expect_serving();
    admin.alarm(AlarmAction::Deactivate, AlarmType::Nospace, id);
    admin.alarm(AlarmAction::Activate, AlarmType::Corrupt, id);
    sidecar.expect("corrupt", "CORRUPT alarm");
    admin.alarm(AlarmAction::Deactivate, AlarmType::Corrupt, id);
    sidecar.expect_serving();

    cluster[1].start_defrag();
    sidecar.expect_lasting("busy", "defragmenting");
    cluster[1].end_delay();
    sidecar.expect_serving();
    cluster[0].kill();
    sidecar.expect_lasting("no_quorum", "no leader");
    assert_eq!(sidecar.code("/readyz?exclude=NORAFTLEADER"), 200);
    livez.assert_never_failed();

    cluster[1].kill();
    cluster[1].start();
    sidecar.expect("no_quorum", "waiting for quorum");
    cluster[0].start();
    sidecar.expect_serving();
}

fn wedges(Refused { sidecar, cluster, .. }: &mut Refused) {
    sidecar.expect_serving();
    for file in [Member::wal, Member::db] {
        let stuck = Delay::sync(file(&cluster[1]));
        cluster[1].delay(stuck);
        cluster[0].admin().put_in_background();
        if version() < (4, 29) {
            // Their `/health` does not read the db, so only a later write shows that it is stuck.
            sidecar.take_samples("metrics", 4);
            cluster[0].admin().put_in_background();
        }
        sidecar.expect("wedged", "reads hang");
        cluster[1].kill();
        cluster[1].start();
        sidecar.expect_serving();
    }
    cluster[1].freeze();
    sidecar.expect("wedged", "frozen");
}

#[test]
fn without_credentials_harmless_faults_are_told_apart() {
    harmless_faults(&mut without_credentials());
}

#[test]
fn without_credentials_wedges_are_found() {
    wedges(&mut without_credentials());
}

#[test]
fn with_an_expired_certificate_harmless_faults_are_told_apart() {
    harmless_faults(&mut with_expired_certificate());
}

#[test]
fn with_an_expired_certificate_wedges_are_found() {
    wedges(&mut with_expired_certificate());
}

#[test]
fn second_hand_evidence_adds_no_raft_entry() {
    let refused = without_credentials();
    // Older versions have only `/health` to offer over HTTP, which is itself a proposal.
    let others = (version() >= (4, 29)).then(with_expired_certificate);
    for Refused { sidecar, cluster, .. } in [&refused].into_iter().chain(&others) {
        sidecar.expect_serving();
        let index = || cluster[0].metric("etcd_server_proposals_committed_total").unwrap();

        until_true("the cluster version is not set", || {
            cluster[0].metric(&format!("etcd_cluster_version{{cluster_version=\"3.{}", version().0))
                == Some(1.0)
        });
        let before = index();
        sidecar.take_samples("http_checks", 10);
        assert_eq!(index(), before);
    }
}

#[test]
fn with_no_evidence_at_all_etcd_is_left_running() {
    let pki = Pki::new(P256);
    let member = Member::single(|member| pki.secure(member));
    let no_certificate = Sidecar::start(serve().arg(&url_flags(&member)[0]).arg(&pki.flags("vitals")[0]));
    let no_tls = Sidecar::start(serve().arg(url_flags(&member)[0].replace("https", "http")));
    let needless_tls =
        Sidecar::start(serve().arg(format!("--endpoint={}", member.admin_url.replace("http", "https"))));
    let cause = "etcd rejects our certificate, or wants one: check --cert and --key";
    no_certificate.expect_lasting("unknown", cause);
    let log = no_certificate.log();
    assert!(!log.split_once(cause).unwrap().1.contains("unanswered"), "the cause is forgotten: {log}");
    no_tls.expect("unknown", "https://");
    needless_tls.expect("unknown", "use http://");
}

#[test]
fn a_learner_is_not_ready_on_second_hand_evidence() {
    let pki = Pki::new(P256);
    let mut cluster = Cluster::plan(1, |_| ()).started();
    let learner = cluster.add(true);
    pki.secure(cluster[learner].flag("--snapshot-count=5"));
    cluster[learner].start();
    let sidecar = Sidecar::with(&cluster[learner], &pki.flags("vitals")[..1]);
    sidecar.expect_warning("second-hand evidence");
    sidecar.expect("learner", "member promote");
    // Restarted from a snapshot, it may forget its gauge; older versions have nothing else to say it with.
    if version() >= (5, 19) {
        cluster[0].admin().fill(30, 1);
        until_true("it is behind", || {
            cluster[learner].metric("etcd_debugging_snap_save_total_duration_seconds_count") > Some(0.0)
        });
        cluster[learner].kill();
        cluster[learner].start();
        sidecar.expect_metric("etcd_restarts_total", 1.0);
        sidecar.expect_lasting("learner", "member promote");
    }
}
