//! The three gRPC sources.

use std::sync::Arc;
use std::time::Instant;

use etcd_client::Client;
use hyper::header::HeaderValue;

use super::deadline::within_noting_delay;
use super::grpc::{self, Problem};
use super::needs::Call;
use super::{ErrorKind, Observer, link};
use crate::health::{Contact, Observation, Port, Read};

pub async fn sample(observer: Arc<Observer>, call: Call) {
    loop {
        let turn = observer.turn();
        let (mut began, mut token) = (turn.began, observer.token.borrow().value.clone());
        let mut result = attempt(&observer, call, token.clone()).await;
        if wants_login(&result, token.is_some()) && observer.log_in(token.take()).await {
            (began, token) = (Instant::now(), observer.token.borrow().value.clone());
            result = attempt(&observer, call, token).await;
        }
        settle(&observer, call, began, result).await;
        observer.rest(turn, |_| observer.policy.interval).await;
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
    within_noting_delay(observer.policy.timeout, work, on_slow).await.unwrap_or(Err(Problem::Hang))
}

async fn settle(observer: &Observer, call: Call, began: Instant, result: Result<Observation, Problem>) {
    use Problem::*;
    let read = |read| match call {
        Call::Serializable => Some(Observation::Serializable(read)),
        Call::Linearizable => Some(Observation::Linearizable(read)),
        Call::Status => None,
    };
    let (observation, error, denied) = match (result, call) {
        (Ok(observation), _) => (Some(observation), None, None),
        // etcd gets the read index first and checks permissions second, so these prove the read.
        (Err(NotLoggedIn(_) | Forbidden(_)), Call::Linearizable)
        | (Err(Forbidden(_)), Call::Serializable) => (read(Read::Ok), None, None),
        (Err(Learner), Call::Linearizable) => (read(Read::Learner), None, None),
        (Err(Hang | LeaderChanged), _) => (read(Read::Hang), Some(ErrorKind::Timeout), None),
        (Err(NoConnection), _) => (None, Some(ErrorKind::Connect), None),
        (Err(Learner), _) => (None, Some(ErrorKind::Denied), Some("refused by a learner".into())),
        (Err(NotLoggedIn(why) | Forbidden(why)), _) => {
            let why = format!("{why}; see --user and --password-file, or the user of --cert");
            (None, Some(ErrorKind::Denied), Some(why))
        }
        (Err(Other(why)), _) => (None, Some(ErrorKind::Protocol), Some(why)),
    };
    observer.count(call.source(), began, error).await;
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
        needs.denied[call as usize] = denied.map(|why| format!("gRPC fails: {why}"));
    });
    let after = observer.needs.borrow().denial();
    if before != after {
        observer.report(Instant::now(), Observation::Denied(after)).await;
    }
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
