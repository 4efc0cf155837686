//! Faults that need the whole machine. They stand together, so that the suite pauses for them only once.

use crate::lab::network::Network;
use crate::lab::sidecar::Sidecar;
use crate::lab::{alone, faults};
use crate::quorum::expect_no_quorum;

#[test]
fn one_expensive_txn_makes_every_member_busy() {
    alone();
    let cluster = faults::cluster_for_expensive_txn();
    let sidecars: Vec<_> = cluster.iter().map(Sidecar::serving).collect();
    let watches: Vec<_> = sidecars.iter().map(|sidecar| sidecar.watch("/livez")).collect();
    faults::expensive_txn(&cluster);
    sidecars[0].expect_lasting("busy", "burning CPU");
    sidecars.iter().for_each(|sidecar| sidecar.expect("busy", "burning CPU"));
    watches.into_iter().for_each(|livez| livez.assert_never_failed());
}

#[test]
fn a_follower_that_waits_for_a_defragmenting_leaders_snapshot_is_not_blamed() {
    alone();
    let Some(network) = Network::private() else { return };
    let mut cluster = faults::cluster_for_network_faults(&network);
    let sidecar = Sidecar::serving(&cluster[1]);
    let livez = sidecar.watch("/livez");
    faults::starve_of_snapshot(&network, &mut cluster, 1);
    sidecar.until_settled();
    expect_no_quorum(&sidecar, "receives no entries");
    cluster[0].end_delay();
    sidecar.expect_serving();
    livez.assert_never_failed();
    assert_eq!(cluster[1].metric("etcd_network_snapshot_receive_success"), Some(1.0));
}
