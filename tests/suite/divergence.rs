//! A member whose data is not the cluster's gets no traffic, and is not restarted.

use crate::lab::cluster::Cluster;
use crate::lab::damage::{change_a_value, compact, skip_entries};
use crate::lab::doctor::{commands, contents, cure, doctor, expect, follow};
use crate::lab::load::Load;
use crate::lab::member::version;
use crate::lab::network::Network;
use crate::lab::process::said;
use crate::lab::sidecar::{Sidecar, command};
use crate::lab::until;

#[test]
fn a_member_that_skipped_entries_is_taken_out_under_writes_and_cured() {
    let mut cluster = Cluster::three().led_by_first();
    let sidecars = [1, 0].map(|index| Sidecar::serving(&cluster[index]));
    let readyz = sidecars[1].watch("/readyz");
    let load = Load::start(&cluster[0], 30, None);
    skip_entries(&mut cluster, 1, 3);
    sidecars[0].expect_lasting("corrupt", "its data differs from the majority's: after the same entries");
    assert_eq!(
        ["/readyz/data_corruption", "/health", "/readyz?exclude=CORRUPT"].map(|it| sidecars[0].code(it)),
        [503, 503, 200]
    );
    assert!(sidecars[1].expect_finding("diverged")["cause"].to_string().contains("The data of m1"));
    assert_eq!(sidecars[1].code("/safe-to-stop"), 503);
    until(|| {
        let urls = said(command("endpoints").envs(cluster[0].settings())).1;
        (urls.contains(&cluster[2].client_url) && !urls.contains(&cluster[1].client_url))
            .then_some(())
            .ok_or(urls)
    });
    readyz.assert_never_failed();
    drop(load);
    let [peer, member, _] = &mut cluster[..] else { unreachable!() };
    cure(member, "diverged", peer);
    sidecars[0].expect_serving();
}

#[test]
fn a_changed_value_is_found_by_a_deep_doctor_and_at_the_next_compaction() {
    for has_auth in [false, true] {
        let mut cluster =
            Cluster::plan(3, |member| _ = member.flag("--bcrypt-cost=4")).started().led_by_first();
        change_a_value(&mut cluster, 1);
        if has_auth {
            cluster[0].admin().enable_auth("unused");
            cluster.iter_mut().for_each(|member| member.auth = true);
        }
        let sidecar = Sidecar::serving(&cluster[1]);
        sidecar.until_scraped();
        // Only a cached hash is cheap enough for the sidecar.
        if version() >= (5, 10) {
            compact(&cluster[0]);
            sidecar.expect("corrupt", "its hash at revision");
            cluster[1].kill();
            cluster[1].start();
            sidecar.expect_metric("etcd_restarts_total", 1.0);
            sidecar.expect("corrupt", "its hash at revision");
            cluster[0].admin().put("after the compaction").unwrap();
        }
        let finding = expect(doctor(&cluster[0]).arg("--deep"), "diverged");
        assert!(finding["cause"].to_string().contains("of m1") && commands(&finding).is_empty(), "{finding}");
        if !has_auth {
            let [peer, member, _] = &mut cluster[..] else { unreachable!() };
            cure(member, "diverged", peer);
            sidecar.expect_serving();
        }
    }
}

#[test]
fn without_a_majority_that_agrees_nobody_is_taken_out() {
    let mut cluster = Cluster::three().led_by_first();
    skip_entries(&mut cluster, 1, 3);
    skip_entries(&mut cluster, 2, 7);
    let sidecar = Sidecar::beside(&cluster[1]);
    sidecar.expect_lasting("serving", "");
    let finding = expect(&mut doctor(&cluster[1]), "diverged");
    assert!(finding["member_id"].is_null() && commands(&finding).is_empty(), "{finding}");
}

#[test]
fn a_member_that_was_forced_into_a_cluster_of_its_own_is_unfit_and_cured() {
    let Some(network) = Network::private() else { return };
    let mut cluster = Cluster::plan(3, |member| network.enrol(member)).started().led_by_first();
    // It is not given etcd's settings, so it goes by the peers that it knew.
    let sidecars = [2, 0].map(|index| Sidecar::serving(&cluster[index]));
    until(|| {
        sidecars[0].status()["cluster"]["members"][2].as_object().map(drop).ok_or("no peers yet".into())
    });
    let (livez, readyz) = (sidecars[1].watch("/livez"), sidecars[1].watch("/readyz"));
    cluster[2].kill();
    // If the others reached it, they would learn that they are removed, and exit.
    network.isolate(&cluster, 2);
    cluster[2].flag("--force-new-cluster=true").start();
    sidecars[0].expect_lasting("unfit", "it serves another cluster");
    assert_eq!(sidecars[0].code("/readyz/same_cluster"), 503);
    [livez, readyz].into_iter().for_each(|watch| watch.assert_never_failed());

    let [peer, _, member] = &mut cluster[..] else { unreachable!() };
    let before = contents(peer);
    follow(&sidecars[0].expect_finding("other_cluster"), member);
    assert!(std::fs::exists(member.path("other-cluster.db")).unwrap());
    member.kill();
    member.flags.pop();
    network.heal();
    std::fs::rename(member.path("data/member"), member.path("aside")).unwrap();
    cure(member, "data_lost", peer);
    assert!(before.iter().all(|pair| contents(member).contains(pair)));
    sidecars[0].expect_serving();
}
