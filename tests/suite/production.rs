//! A sample of `make test-production`.

use crate::lab::alone_together;
use crate::lab::production::{self, Clients};

#[test]
fn stuck_members_are_wedged() {
    alone_together(&[
        ("a frozen db under load", || production::stuck_db(Clients(200, false))),
        ("in a compaction", || production::stuck_in_a_compaction(Clients(0, false))),
        ("on a vote", || production::stuck_on_a_vote(Clients(0, false))),
        ("a blocked read loop", || production::blocked_read_loop(Clients(0, false))),
    ]);
}

#[test]
fn a_member_that_writes_to_a_slow_disk_is_left_running() {
    crate::lab::alone();
    production::writes_to_a_slow_disk(Clients(50, false));
}
