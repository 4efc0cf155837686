//! Keeps the steps in segments. Each begins with the engine's state, so the oldest can be dropped.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use miniz_oxide::deflate::compress_to_vec;
use miniz_oxide::inflate::decompress_to_vec;

use super::{FORMAT, MAX_MEBIBYTES, Step};
use crate::engine::{Engine, Verdict};
use crate::health::State;
use crate::model::{Sample, Time};

pub const KEPT: Duration = Duration::from_secs(600);
const SEGMENT: Duration = Duration::from_secs(60);
const SEGMENT_BYTES: usize = 128 << 10;
/// Reached only with an `--interval` of a few hundredths of a second.
const MAX_BYTES: usize = (MAX_MEBIBYTES as usize / 2) << 20;

#[derive(Clone)]
struct Segment {
    began: Time,
    engine: Arc<[u8]>,
    /// Compressed, since samples repeat themselves.
    steps: Arc<[u8]>,
    bytes: usize,
}

#[derive(Default)]
pub struct Recorder {
    /// The last one is open, and its steps are in `open`.
    segments: VecDeque<Segment>,
    open: Vec<u8>,
    state: Option<State>,
}

impl Recorder {
    /// Steps the engine, and records that.
    pub fn step(&mut self, engine: &mut Engine, sample: Option<&Sample>, at: Time) -> Verdict {
        if self.open.len() >= SEGMENT_BYTES
            || self.segments.back().is_none_or(|last| at - last.began >= SEGMENT)
        {
            self.begin_segment(engine, at);
        }
        while self.segments.get(1).is_some_and(|next| at - next.began >= KEPT)
            || self.segments.iter().map(|segment| segment.bytes).sum::<usize>() > MAX_BYTES
        {
            self.segments.pop_front();
        }
        let verdict = engine.step(sample, at);
        let state = Some(verdict.state()).filter(|state| self.state.replace(*state) != Some(*state));
        self.open.extend(b",\n");
        self.open.extend(json(&Step { at, sample, state }));
        verdict
    }

    fn begin_segment(&mut self, engine: &Engine, at: Time) {
        if let Some(last) = self.segments.back_mut() {
            (last.steps, last.bytes) = (compress_to_vec(&self.open, 1).into(), self.open.len());
        }
        self.open.clear();
        self.state = None;
        self.segments.push_back(Segment {
            began: at,
            engine: json(engine).into(),
            steps: [].into(),
            bytes: 0,
        });
    }

    /// The recording, a segment at a time, so that a slow reader holds little. `started` is the wall clock at time 0.
    pub fn chunks(&self, started: SystemTime) -> impl Iterator<Item = Vec<u8>> + use<> {
        let (version, started) = (env!("CARGO_PKG_VERSION"), humantime::format_rfc3339_millis(started));
        let engine =
            self.segments.front().map_or("{}".into(), |first| String::from_utf8_lossy(&first.engine));
        let head = format!(
            r#"{{"format":{FORMAT},"version":"{version}","started":"{started}","engine":{engine},"steps":["#
        );
        let closed =
            self.segments.clone().into_iter().filter_map(|segment| decompress_to_vec(&segment.steps).ok());
        let mut is_first = true;
        let steps = closed.chain([self.open.clone()]).map(move |mut steps| {
            // Every step comes after a comma, which the first must not.
            if !steps.is_empty() && std::mem::take(&mut is_first) {
                steps.remove(0);
            }
            steps
        });
        [head.into_bytes()].into_iter().chain(steps).chain([b"\n]}\n".into()])
    }
}

fn json(value: &impl serde::Serialize) -> Vec<u8> {
    // Serialising fails only for a certificate that expired before 1970, and those are read as 1970.
    serde_json::to_vec(value).unwrap_or_else(|_| b"{}".into())
}
