//! A sample of `make test-production`.

use crate::lab::production::{self, Clients};

#[test]
fn a_frozen_db_under_load_is_wedged() {
    crate::lab::alone();
    production::stuck_db(Clients(200, false));
}

#[test]
fn a_db_stuck_in_a_compaction_is_wedged() {
    production::stuck_in_a_compaction(Clients(0, false));
}

#[test]
fn a_wal_stuck_on_a_vote_is_wedged() {
    production::stuck_on_a_vote(Clients(0, false));
}

#[test]
fn a_blocked_read_loop_is_wedged() {
    production::blocked_read_loop(Clients(0, false));
}

#[test]
fn a_member_that_writes_to_a_slow_disk_is_left_running() {
    crate::lab::alone();
    production::writes_to_a_slow_disk(Clients(50, false));
}
