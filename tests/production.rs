//! `make test-production`: every stuck and every slow member of the lab, under each load.

#[allow(dead_code)]
mod lab;

macro_rules! under_each_load {
    ($($case:ident),+ $(,)?) => {$(
        mod $case {
            under_each_load!($case: idle 0 false, at_50 50 false, at_200 200 false, at_1000 1000 false, secure_200 200 true);
        }
    )+};
    ($case:ident: $($name:ident $rate:literal $is_secure:literal),+) => {$(
        #[test]
        fn $name() {
            crate::lab::production::$case(crate::lab::production::Clients($rate, $is_secure));
        }
    )+};
}

under_each_load!(
    stuck_db,
    stuck_wal,
    stuck_leader,
    stuck_in_a_compaction,
    stuck_on_a_vote,
    stopped_process,
    blocked_log,
    blocked_read_loop,
    cold_compaction,
    writes_to_a_slow_disk,
    defrag_on_a_slow_disk,
    large_delete_with_little_cpu,
    expensive_txn_with_little_cpu,
    lost_quorum,
    frozen_peers,
);
