//! Picks our few series out of Prometheus text as it streams by, in constant memory.

use std::time::Duration;

use hyper::StatusCode;

use crate::config::Url;
use crate::model::{HttpError, Scrape};
use crate::net::Dialer;
use crate::net::http::Request;
use crate::text::one_line;

/// Ours are under 150 bytes; a longer line is someone else's and is skipped.
const MAX_LINE: usize = 1024;
/// Removed members keep their series until etcd restarts, so this is well above any cluster's size.
const MAX_PEERS: usize = 1024;
/// etcd's page is about 0.2 MiB, and ten times that with `--metrics=extensive`.
const MAX_BYTES: usize = 16 << 20;

pub async fn scrape(dialer: &Dialer, url: &Url, timeout: Duration) -> Result<Scrape, HttpError> {
    let mut reader = Reader::default();
    match Request::new(dialer, url, "/metrics").stream(timeout, MAX_BYTES, |chunk| reader.feed(chunk)).await?
    {
        StatusCode::OK => {
            reader.finish().ok_or_else(|| HttpError::Failed("these are not etcd's metrics".into()))
        }
        status => Err(HttpError::Failed(format!("HTTP status {}", status.as_u16()))),
    }
}

#[derive(Default)]
struct Reader {
    line: Vec<u8>,
    scrape: Scrape,
    is_etcd: bool,
    /// Defragment calls begun, less those ended.
    open_defrags: f64,
}

impl Reader {
    fn feed(&mut self, chunk: &[u8]) {
        for piece in chunk.split_inclusive(|byte| *byte == b'\n') {
            let room = MAX_LINE - self.line.len();
            self.line.extend_from_slice(&piece[..piece.len().min(room)]);
            if piece.ends_with(b"\n") {
                self.end_line();
            }
        }
    }

    /// `None` if the text was not etcd's.
    fn finish(mut self) -> Option<Scrape> {
        self.end_line();
        // On older versions the gauge falls when the first defrag ends, even if another was waiting.
        if self.open_defrags > 0.0 {
            self.scrape.defragmenting = Some(true);
        }
        self.is_etcd.then_some(self.scrape)
    }

    fn end_line(&mut self) {
        let mut line = std::mem::take(&mut self.line);
        if line.len() < MAX_LINE
            && let Some((name, labels, value)) = std::str::from_utf8(&line).ok().and_then(split)
        {
            self.take(name, labels, value);
        }
        line.clear();
        self.line = line;
    }

    fn take(&mut self, name: &str, labels: &str, value: f64) {
        let (scrape, count, on) = (&mut self.scrape, value as u64, value > 0.0);
        let is_defrag = || label(labels, "grpc_method") == Some("Defragment");
        match name {
            "etcd_server_has_leader" => (scrape.has_leader, self.is_etcd) = (on, true),
            "etcd_server_id" => {
                scrape.member_id = label(labels, "server_id").and_then(|id| u64::from_str_radix(id, 16).ok())
            }
            "etcd_server_is_leader" => scrape.is_leader = on,
            "etcd_server_is_learner" => scrape.is_learner = on,
            "etcd_server_leader_changes_seen_total" => scrape.leader_changes = count,
            "etcd_server_proposals_committed_total" => scrape.committed = count,
            "etcd_server_proposals_applied_total" => scrape.applied = count,
            "etcd_server_snapshot_apply_in_progress_total" => scrape.applying_snapshot = on,
            "etcd_server_quota_backend_bytes" => scrape.db_quota = on.then_some(count),
            "etcd_server_version" => scrape.version = label(labels, "server_version").map(one_line),
            "etcd_disk_defrag_inflight" => scrape.defragmenting = Some(on),
            "grpc_server_started_total" if is_defrag() => self.open_defrags += value,
            "grpc_server_handled_total" if is_defrag() => self.open_defrags -= value,
            "etcd_network_snapshot_receive_inflights_total" => scrape.receiving_snapshot |= on,
            "etcd_network_peer_sent_failures_total" => {
                scrape.send_failures = scrape.send_failures.saturating_add(count)
            }
            "etcd_network_peer_sent_bytes_total" if scrape.sent_bytes.len() < MAX_PEERS => {
                let peer = label(labels, "To").and_then(|id| u64::from_str_radix(id, 16).ok());
                scrape.sent_bytes.extend(peer.map(|peer| (peer, count)));
            }
            "etcd_mvcc_db_total_size_in_bytes" => scrape.db_size = Some(count),
            "etcd_mvcc_db_total_size_in_use_in_bytes" => scrape.db_in_use = Some(count),
            // Link keepalives come from member 0.
            "etcd_network_peer_received_bytes_total" if label(labels, "From") != Some("0") => {
                scrape.received_bytes = scrape.received_bytes.saturating_add(count)
            }
            "etcd_debugging_mvcc_current_revision" => scrape.upkeep.revision = Some(value as i64),
            "etcd_debugging_mvcc_compact_revision" => scrape.upkeep.compact_revision = value as i64,
            "etcd_debugging_mvcc_db_compaction_last" => scrape.upkeep.compacted_at = count,
            "etcd_debugging_mvcc_keys_total" => scrape.upkeep.keys = count,
            "etcd_debugging_mvcc_slow_watcher_total" => scrape.upkeep.slow_watchers = count,
            "etcd_cluster_version" if on => {
                scrape.upkeep.cluster_version = label(labels, "cluster_version").map(one_line)
            }
            "etcd_network_peer_round_trip_time_seconds_sum"
            | "etcd_network_peer_round_trip_time_seconds_count" => {
                let peer = label(labels, "To").and_then(|id| u64::from_str_radix(id, 16).ok());
                let Some(peer) = peer.filter(|_| scrape.round_trips.len() < MAX_PEERS) else { return };
                let total = scrape.round_trips.entry(peer).or_default();
                if name.ends_with("_sum") { total.micros = (value * 1e6) as u64 } else { total.count = count }
            }
            "process_open_fds" => scrape.open_descriptors = Some(count),
            "process_max_fds" => scrape.max_descriptors = Some(count),
            "process_start_time_seconds" => scrape.start_time = Some((value * 1e3) as u64),
            "etcd_disk_wal_fsync_duration_seconds_count" => scrape.wal_syncs.count = count,
            "etcd_disk_wal_fsync_duration_seconds_sum" => scrape.wal_syncs.micros = (value * 1e6) as u64,
            "etcd_disk_backend_commit_duration_seconds_count" => scrape.backend_commits.count = count,
            "etcd_disk_backend_commit_duration_seconds_sum" => {
                scrape.backend_commits.micros = (value * 1e6) as u64
            }
            _ => {}
        }
    }
}

/// A sample line's name, labels and value.
fn split(line: &str) -> Option<(&str, &str, f64)> {
    let (name, rest) = line.split_at(line.find(['{', ' ', '\t']).filter(|_| !line.starts_with('#'))?);
    // A label's value may hold a brace; what follows the labels may not.
    let (labels, rest) = rest.strip_prefix('{').map_or(Some(("", rest)), |rest| rest.rsplit_once('}'))?;
    let value: f64 = rest.split_whitespace().next()?.parse().ok()?;
    value.is_finite().then_some((name, labels, value))
}

/// The label's value, still escaped.
fn label<'a>(mut labels: &'a str, wanted: &str) -> Option<&'a str> {
    loop {
        let (name, rest) = labels.split_once("=\"")?;
        let mut escaped = false;
        let end = rest.find(|c| {
            let closes = c == '"' && !escaped;
            escaped = c == '\\' && !escaped;
            closes
        })?;
        if name.trim_matches([',', ' ']) == wanted {
            return Some(&rest[..end]);
        }
        labels = &rest[end + 1..];
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn read(text: &[u8], chunk: usize) -> Option<Scrape> {
        let mut reader = Reader::default();
        for chunk in text.chunks(chunk) {
            reader.feed(chunk);
            assert!(reader.line.len() <= MAX_LINE);
        }
        reader.finish()
    }

    #[test]
    fn comments_exponents_timestamps_and_a_missing_last_newline_are_read() {
        let text = b"# etcd_server_is_learner 1\netcd_server_quota_backend_bytes 2.147483648e+09 17\r\n\
                     process_cpu_seconds_total NaN\netcd_server_has_leader 1";
        assert_eq!(
            read(text, 7),
            Some(Scrape { has_leader: true, db_quota: Some(1 << 31), ..Scrape::default() })
        );
    }

    #[test]
    fn a_defrag_runs_until_its_call_has_ended_in_any_way() {
        for (started, expected) in [(3, false), (4, true)] {
            let text = format!(
                "etcd_server_has_leader 1\netcd_disk_defrag_inflight 0\n\
                 grpc_server_handled_total{{grpc_code=\"OK\",grpc_method=\"Defragment\"}} 2\n\
                 grpc_server_handled_total{{grpc_code=\"Unknown\",grpc_method=\"Defragment\"}} 1\n\
                 grpc_server_started_total{{grpc_method=\"Defragment\"}} {started}\n\
                 grpc_server_started_total{{grpc_method=\"Watch\"}} 9\n"
            );
            assert_eq!(read(text.as_bytes(), 7).unwrap().defragmenting, Some(expected));
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn other_labels_long_lines_and_chunking_change_nothing(
            peer: u64, bytes: u32, chunk in 1..3000usize, long in 1000..3000usize,
            other in r#"(To=|[a-z ,{}=]|\\"|\\\\|\\n){0,12}"#,
        ) {
            let text = format!(
                "{}etcd_server_is_learner 1\netcd_server_has_leader 0\n\
                 etcd_network_peer_sent_bytes_total{{a=\"{other}\",To=\"{peer:x}\",z=\"{other}\"}} {bytes}\n",
                "x".repeat(long),
            );
            let expected = Scrape { sent_bytes: [(peer, bytes.into())].into(), ..Scrape::default() };
            prop_assert_eq!(read(text.as_bytes(), chunk), Some(expected));
        }

        #[test]
        fn garbage_is_not_etcd(bytes: Vec<u8>, text in "(etcd_server_version|[{}\"=\\\\ \n1é]){0,60}", chunk in 1..64usize) {
            prop_assert_eq!(read(&bytes, chunk), None);
            prop_assert_eq!(read(text.as_bytes(), chunk), None);
        }
    }
}
