//! etcd's own HTTP checks, which need no login. Each stands in for one call while gRPC refuses it.

use std::sync::Arc;
use std::time::Instant;

use hyper::StatusCode;

use super::alarms::{self, is_healthy};
use super::deadline::within_noting_delay;
use super::grpc::Problem;
use super::needs::Call;
use super::web::{self, Miss};
use super::{Observer, Source, first_hand};
use crate::health::{Observation, Read};

/// Alarms change seldom, and etcd logs a warning for every `/health` that finds one.
const ALARM_INTERVALS: u32 = 5;
const IGNORING_ALARMS: &str = "/health?exclude=NOSPACE&exclude=CORRUPT";

pub async fn sample(observer: Arc<Observer>, call: Call) {
    loop {
        observer.until(|needs| needs.is_denied(call)).await;
        let turn = observer.turn();
        let mut intervals = 1;
        match call {
            Call::Serializable => serializable(&observer).await,
            Call::Linearizable => linearizable(&observer).await,
            Call::Status => {
                let observer = &*observer;
                let get = |path: String| async move { Some(get(observer, &path, || ()).await.ok()?.1) };
                if let Some(alarms) = alarms::ask_health(get).await {
                    observer.report(turn.began, Observation::Alarms(alarms)).await;
                    intervals = ALARM_INTERVALS;
                }
            }
        }
        observer.rest(turn, |_| observer.policy.interval * intervals).await;
    }
}

enum Answer {
    Read(Read),
    /// Before 3.4.29 and 3.5.11.
    NoSuchRoute,
    None,
}

async fn serializable(observer: &Observer) {
    let mut began = Instant::now();
    let read = match check(observer, Call::Serializable, "/readyz/serializable_read").await {
        Answer::Read(read) => Some(read),
        // Versions that old give Status to anyone, and it waits for the backend as a read does.
        Answer::NoSuchRoute => {
            began = Instant::now();
            match first_hand::attempt(observer, Call::Status, None, observer.policy.timeout).await {
                Ok(_) => Some(Read::Ok),
                Err(Problem::Hang) => Some(Read::Hang),
                Err(_) => None,
            }
        }
        Answer::None => None,
    };
    observer.update(|needs| {
        needs.troubled[Call::Serializable as usize] = read == Some(Read::Hang);
        needs.redials += u64::from(read == Some(Read::Hang));
    });
    if let Some(read) = read {
        observer.report(began, Observation::Serializable(read)).await;
    }
}

async fn linearizable(observer: &Observer) {
    let began = Instant::now();
    let mut answer = check(observer, Call::Linearizable, "/readyz/linearizable_read").await;
    if let Answer::NoSuchRoute = answer {
        answer = check(observer, Call::Linearizable, IGNORING_ALARMS).await;
        // The only read that these versions offer. Its success vouches for the weaker one.
        if let Answer::Read(Read::Ok) = answer {
            observer.report(began, Observation::Serializable(Read::Ok)).await;
        }
    }
    // etcd's own read works on a learner, and its gauge can be wrong after a restart.
    if matches!(answer, Answer::Read(Read::Ok)) && is_learner(observer).await {
        answer = Answer::Read(Read::Learner);
    }
    if let Answer::Read(read) = answer {
        observer.update(|needs| needs.troubled[Call::Linearizable as usize] = read == Read::Hang);
        observer.report(began, Observation::Linearizable(read)).await;
    }
}

async fn is_learner(observer: &Observer) -> bool {
    let reply = get(observer, "/readyz/non_learner", || ()).await;
    reply.is_ok_and(|(status, _)| status == StatusCode::SERVICE_UNAVAILABLE)
}

async fn check(observer: &Observer, call: Call, path: &str) -> Answer {
    let mut reply = get(observer, path, || observer.note_slow(call)).await;
    if reply.as_ref().is_ok_and(|(_, body)| body.contains("leader changed")) {
        reply = get(observer, path, || observer.note_slow(call)).await;
    }
    match reply {
        // The body must be etcd's too: many servers answer 200 to anything.
        Ok((StatusCode::OK, body)) if body.trim() == "ok" || is_healthy(&body) => Answer::Read(Read::Ok),
        Ok((StatusCode::SERVICE_UNAVAILABLE, body)) if is_etcds_timeout(&body, call) => {
            Answer::Read(Read::Hang)
        }
        Ok((StatusCode::NOT_FOUND, _)) => Answer::NoSuchRoute,
        Err(Miss::Silent) => Answer::Read(Read::Hang),
        _ => Answer::None,
    }
}

/// Any other failure of the serializable check says too little to count toward a restart.
fn is_etcds_timeout(body: &str, call: Call) -> bool {
    call == Call::Linearizable || body.contains("timed out") || body.contains("deadline exceeded")
}

async fn get(observer: &Observer, path: &str, on_slow: impl FnOnce()) -> Result<(StatusCode, String), Miss> {
    let began = Instant::now();
    let mut request = web::Request::new(&observer.dialer, observer.connection.metrics_or_endpoint(), path);
    let reply = within_noting_delay(observer.policy.timeout, request.text(), on_slow).await;
    let reply = reply.unwrap_or_else(|| Err(request.timed_out()));
    let error = reply.as_ref().err().map(Miss::kind);
    observer.count(Source::HttpChecks, began, error).await;
    reply
}
