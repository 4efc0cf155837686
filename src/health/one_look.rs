//! Liveness from a single look at the listeners, for when no sidecar is watching.

use super::{Contact, Port};

/// `contacts` has each known listener with its address. One look has no stall clock, so only a
/// process that shows no life anywhere fails.
pub fn is_alive(contacts: &[(Port, String, Contact)]) -> (bool, String) {
    let all = |contact: Contact| contacts.iter().all(|(_, _, found)| *found == contact);
    let is = |port: Port, contact: Option<Contact>| {
        contacts.iter().any(|(known, _, found)| *known == port && contact.as_ref().is_none_or(|c| c == found))
    };
    if let Some((_, address, _)) = contacts.iter().find(|(_, _, contact)| contact.shows_life()) {
        return (true, format!("{address} answers"));
    }
    for (_, address, contact) in contacts {
        if let Contact::Unreachable(why) = contact {
            return (true, format!("cannot try {address}, so etcd gets the benefit of the doubt: {why}"));
        }
    }
    if !all(Contact::Refused) && !is(Port::Peer, None) && !is(Port::Metrics, Some(Contact::Silent)) {
        return (
            true,
            "the client port is silent, as it also is before first quorum; --peer-url would tell more".into(),
        );
    }
    let word = |contact: &Contact| if *contact == Contact::Refused { "refuses" } else { "is silent" };
    let seen: Vec<_> =
        contacts.iter().map(|(_, address, contact)| format!("{address} {}", word(contact))).collect();
    (false, seen.join(", "))
}
