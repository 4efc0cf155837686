//! The three gRPC sources.

use std::sync::Arc;
use std::time::{Duration, Instant};

use etcd_client::Client;
use hyper::header::HeaderValue;
use tokio::sync::watch;

use super::deadline::within_noting_delay;
use super::grpc::{self, Problem};
use super::needs::{Call, Turn};
use super::{ErrorKind, Observer, link};
use crate::health::{Contact, Observation, Port, Read};

pub async fn sample(observer: Arc<Observer>, call: Call) {
    let (mut limit, mut vouched) = (observer.policy.timeout, observer.vouched.subscribe());
    loop {
        let turn = observer.turn();
        let (mut began, mut token) = (turn.began, observer.token.borrow().value.clone());
        let mut result = attempt(&observer, call, token.clone(), limit).await;
        if wants_login(&result, token.is_some()) && observer.log_in(token.take()).await {
            (began, token) = (Instant::now(), observer.token.borrow().value.clone());
            result = attempt(&observer, call, token, limit).await;
        }
        if call == Call::Linearizable && matches!(result, Ok(_) | Err(Problem::Forbidden(_))) {
            // It went to the backend just as a serializable read does, so that one can be saved.
            settle(&observer, Call::Serializable, began, Ok(Observation::Serializable(Read::Ok))).await;
            observer.vouched.send_replace(Some(turn));
        }
        let error = settle(&observer, call, began, result).await;
        observer.count(call.source(), began, error).await;
        match call {
            Call::Serializable => limit = rest_while_vouched_for(&observer, turn, &mut vouched).await,
            _ => observer.rest(turn, |_| observer.policy.interval).await,
        }
    }
}

/// Rests until a linearizable read is late, and gives the time limit for the serializable one.
async fn rest_while_vouched_for(
    observer: &Observer,
    mut turn: Turn,
    vouched: &mut watch::Receiver<Option<Turn>>,
) -> Duration {
    let (policy, mut grace) = (&observer.policy, Duration::ZERO);
    loop {
        tokio::select! {
            // If both reads hang, this one must tell first, or the leader would get the blame.
            () = observer.rest(turn, |_| policy.interval + grace) => return policy.timeout - grace * 2,
            Ok(()) = vouched.changed() => {}
        }
        (turn, grace) = (vouched.borrow().unwrap_or(turn), policy.timeout / 30);
    }
}

fn wants_login<T>(result: &Result<T, Problem>, has_token: bool) -> bool {
    match result {
        Err(Problem::NotLoggedIn(_)) => true,
        // Without a token we are the certificate's user, and --user may be allowed more.
        Err(Problem::Forbidden(_)) => !has_token,
        _ => false,
    }
}

pub async fn attempt(
    observer: &Observer,
    call: Call,
    token: Option<HeaderValue>,
    limit: Duration,
) -> Result<Observation, Problem> {
    let work = async {
        let client = &mut observer.client(token).await?;
        Ok(match call {
            Call::Status => Observation::Status(grpc::status(client).await?),
            Call::Serializable => {
                grpc::read(client, true).await.map(|()| Observation::Serializable(Read::Ok))?
            }
            Call::Linearizable => {
                match grpc::read(client, false).await {
                    Err(Problem::LeaderChanged) => grpc::read(client, false).await,
                    result => result,
                }?;
                Observation::Linearizable(Read::Ok)
            }
        })
    };
    let on_slow = || observer.note_slow(call);
    within_noting_delay(limit, work, on_slow).await.unwrap_or(Err(Problem::Hang))
}

async fn settle(
    observer: &Observer,
    call: Call,
    began: Instant,
    result: Result<Observation, Problem>,
) -> Option<ErrorKind> {
    use Problem::*;
    let read = |read| match call {
        Call::Serializable => Some(Observation::Serializable(read)),
        Call::Linearizable => Some(Observation::Linearizable(read)),
        Call::Status => None,
    };
    let (observation, error, denied) = match (result, call) {
        (Ok(observation), _) => (Some(observation), None, None),
        (Err(Hang | LeaderChanged), _) => (read(Read::Hang), Some(ErrorKind::Timeout), None),
        (Err(problem), Call::Linearizable) if problem.as_linearizable_read().is_some() => {
            (problem.as_linearizable_read().and_then(read), None, None)
        }
        (Err(Forbidden(_)), Call::Serializable) => (read(Read::Ok), None, None),
        (Err(NoConnection), _) => (None, Some(ErrorKind::Connect), None),
        (Err(Learner), _) => (None, Some(ErrorKind::Denied), Some("refused by a learner".into())),
        (Err(NotLoggedIn(why) | Forbidden(why)), _) => {
            let why = format!("{why}; see --user and --password-file, or the user of --cert");
            (None, Some(ErrorKind::Denied), Some(why))
        }
        (Err(Other(why) | BadLogin(why)), _) => (None, Some(ErrorKind::Protocol), Some(why)),
    };
    if error.is_none() {
        observer.report(began, Observation::Port(Port::Client, Contact::Answered)).await;
    }
    if let Some(observation) = observation {
        observer.report(began, observation).await;
    }

    let before = observer.needs.borrow().denial();
    observer.update(|needs| {
        // Where gRPC refuses a read, the second-hand source says whether it is in trouble.
        if denied.is_none() || call == Call::Status {
            needs.troubled[call as usize] = error.is_some() && denied.is_none();
        }
        needs.denied[call as usize] = denied;
    });
    let after = observer.needs.borrow().denial();
    if before != after {
        observer.report(Instant::now(), Observation::Denied(after)).await;
    }
    error
}

impl Observer {
    /// Waits while the link is connecting, so a silent port shows as a hanging call.
    pub(super) async fn client(&self, token: Option<HeaderValue>) -> Result<Client, Problem> {
        let mut link = self.link.subscribe();
        let state =
            link.wait_for(|state| !matches!(state, link::State::Connecting)).await.map(|state| state.clone());
        match state {
            Ok(link::State::Up(sender)) => grpc::client(sender, &self.connection.endpoint, token).await,
            Ok(link::State::Rejected(why)) => Err(Problem::Other(why)),
            _ => Err(Problem::NoConnection),
        }
    }

    pub(super) fn note_slow(&self, call: Call) {
        self.update(|needs| {
            needs.troubled[call as usize] = true;
            needs.redials += u64::from(call == Call::Serializable);
        });
    }
}
