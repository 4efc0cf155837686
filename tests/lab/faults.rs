//! The situations that take several steps to make, for the suite, the scoreboard and the soak alike.

use etcd_client::{Compare, CompareOp, Txn, TxnOp};

use super::cluster::Cluster;
use super::member::{Member, version};
use super::network::Network;
use super::strace::Delay;
use super::until_true;

/// Lasts until [`Member::end_delay`], as do the others that delay a member.
pub fn restart_into_long_load(member: &mut Member) {
    member.kill();
    member.start_with(Some(Delay::read(member.wal())));
    member.until_bound();
}

/// The file's next sync never returns, and a write through another member makes sure that there is one.
pub fn stick_file(cluster: &mut Cluster, index: usize, file: fn(&Member) -> String) {
    let delay = Delay::sync(file(&cluster[index]));
    cluster[index].delay(delay);
    let writer = &cluster[(index + 1) % cluster.len()];
    let puts = || writer.metric("grpc_server_started_total{grpc_method=\"Put\"");
    let before = puts();
    writer.admin().put_in_background();
    until_true("the write has not begun", || puts() > before);
}

/// Every read will be logged, to a pipe that nobody drains.
pub fn prepare_blocked_log(member: &mut Member) {
    let prefix = if version() < (6, 0) { "experimental-" } else { "" };
    member.flag(format!("--{prefix}warning-apply-duration=1ns")).undrained_log = true;
}

/// Fills that pipe a little, and says whether the read still worked.
pub fn read_that_is_logged(member: &Member) -> bool {
    let read = async |client: &mut etcd_client::Client| client.get("k".repeat(2000), None).await;
    member.admin().call_within(std::time::Duration::from_secs(3), read).is_ok()
}

pub fn cluster_for_expensive_txn() -> Cluster {
    let cluster = Cluster::plan(3, |member| _ = member.flag("--max-txn-ops=20000")).started();
    cluster[0].admin().fill(50, 1000);
    cluster
}

/// Minutes of work on any machine.
pub fn expensive_txn(cluster: &Cluster) {
    let compares = vec![Compare::version("fill/", CompareOp::Greater, 0).with_prefix(); 10_000];
    let txn = Txn::new().when(compares).and_then([TxnOp::put("done", "", None)]);
    cluster[0].admin().in_background(async |client| drop(client.txn(txn).await));
}

/// Member 0 leads, and with pre-vote a cut-off follower's elections cannot disturb it.
pub fn cluster_for_network_faults(network: &Network) -> Cluster {
    let prepare =
        |member: &mut Member| network.enrol(member.flag("--pre-vote=true").flag("--snapshot-count=100"));
    Cluster::plan(3, prepare).started().led_by_first()
}

pub fn starve_of_large_packets(network: &Network, cluster: &Cluster, index: usize) {
    network.drop_large_packets(cluster, index);
    cluster[0].admin().put(vec![b'x'; 100_000]).unwrap();
}

/// The follower needs a snapshot, and the leader is in a defrag.
pub fn starve_of_snapshot(network: &Network, cluster: &mut Cluster, index: usize) {
    network.isolate(cluster, index);
    // etcd keeps 5,000 entries for slow followers.
    cluster[0].admin().fill(7000, 1);
    cluster[0].start_defrag();
    network.heal();
}

/// A cluster whose fourth member is in the middle of applying its first snapshot.
pub fn long_join() -> Cluster {
    let mut cluster = Cluster::plan(3, |member| _ = member.flag("--snapshot-count=5")).started();
    cluster[0].admin().fill(30, 1);
    let joiner = cluster.add(false);
    // Its last step is a rename to the db's name, which etcd spells relative to its folder.
    cluster[joiner].start_with(Some(Delay::rename(Some("data/member/snap/db".into()))));
    cluster[joiner].until_bound();
    cluster
}
