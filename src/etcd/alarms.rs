//! Reads the alarms out of `Status.errors` or `/health`. The Alarm call would cost a raft entry each time.

use crate::model::{Alarm, AlarmKind, HttpError};

/// Two kinds for each member of a cluster far larger than any in use.
const MAX_ALARMS: usize = 64;

/// Goes by tokens, since versions space `memberID:<decimal> alarm:<kind>` differently.
pub fn read(errors: &[String]) -> Vec<Alarm> {
    let alarm = |error: &String| {
        let tokens = || error.split(|c: char| !c.is_ascii_alphanumeric()).filter(|token| !token.is_empty());
        let after = |key: &str| tokens().skip_while(|token| !token.eq_ignore_ascii_case(key)).nth(1);
        let name = after("alarm")?;
        let kind = AlarmKind::ALL.into_iter().find(|kind| kind.name() == name)?;
        Some(Alarm { kind, member_id: after("memberID").and_then(|id| id.parse().ok()) })
    };
    errors.iter().filter_map(alarm).take(MAX_ALARMS).collect()
}

/// `get` gives the body at a path.
pub async fn ask_health<F: Future<Output = Result<String, HttpError>>>(
    get: impl Fn(String) -> F,
) -> Result<Vec<Alarm>, HttpError> {
    let unclear = || HttpError::Failed("/health does not tell the alarms".into());
    let health = async |query: &str| {
        let body = get(format!("/health?serializable=true{query}")).await?;
        body.contains(r#""health":"#).then_some(body).ok_or_else(unclear)
    };
    if is_healthy(&health("").await?) {
        return Ok(Vec::new());
    }
    let both = "&exclude=NOSPACE&exclude=CORRUPT";
    let otherwise_healthy = is_healthy(&health(both).await?);
    let mut alarms = Vec::new();
    for (kind, other) in [(AlarmKind::NoSpace, "&exclude=CORRUPT"), (AlarmKind::Corrupt, "&exclude=NOSPACE")]
    {
        let body = health(other).await?;
        let active = if is_healthy(&body) || body.contains(r#""reason""#) {
            body.contains(&format!("ALARM {}", kind.name()))
        } else {
            // 3.4 gives no reason, so the alarm must be all that was wrong, before and after.
            (otherwise_healthy && is_healthy(&health(both).await?)).then_some(true).ok_or_else(unclear)?
        };
        alarms.extend(active.then_some(Alarm { kind, member_id: None }));
    }
    Ok(alarms)
}

pub fn is_healthy(body: &str) -> bool {
    body.contains(r#""health":"true""#)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn other_errors_are_not_alarms() {
        assert_eq!(
            read(&["etcdserver: no leader".into(), "memberID:1 alarm:NONE".into(), "CORRUPT".into()]),
            []
        );
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_spacing_and_order_gives_the_same_alarm(id: u64, corrupt: bool, swap: bool, gap in "[ \n,]{1,3}", colon in ": ?") {
            let kind = if corrupt { AlarmKind::Corrupt } else { AlarmKind::NoSpace };
            let mut fields = [format!("memberID{colon}{id}"), format!("alarm{colon}{}", kind.name())];
            fields.rotate_left(swap.into());
            prop_assert_eq!(read(&[fields.join(&gap) + &gap]), [Alarm { kind, member_id: Some(id) }]);
        }

        #[test]
        fn an_alarm_is_never_made_up(errors in prop::collection::vec("(alarm:|memberID:|NOSPACE|\\PC){0,8}", 0..200)) {
            let alarms = read(&errors);
            prop_assert!(alarms.len() <= errors.iter().filter(|e| e.contains("NOSPACE")).count().min(MAX_ALARMS));
        }
    }
}
