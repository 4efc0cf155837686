//! Liveness from a single look at the listeners, for when no sidecar is watching.

use super::{Contact, Port};

/// `contacts` has each known listener with its address. One look has no stall clock, so only a
/// process that shows no life anywhere fails.
pub fn is_alive(contacts: &[(Port, String, Contact)]) -> (bool, String) {
    let all = |contact: Contact| contacts.iter().all(|(_, _, found)| *found == contact);
    let is_silent =
        |(port, _, contact): &(Port, String, Contact)| *port != Port::Client && *contact == Contact::Silent;
    if let Some((_, address, _)) = contacts.iter().find(|(_, _, contact)| contact.shows_life()) {
        return (true, format!("{address} answers"));
    }
    // With a port that connects and is silent, one that takes no connection has a full listen queue.
    let is_full = |contact: &Contact| *contact == Contact::TimedOut && contacts.iter().any(is_silent);
    for (_, address, contact) in contacts {
        if let Some(why) = contact.obstacle().filter(|_| !is_full(contact)) {
            return (true, format!("cannot try {address}, so etcd gets the benefit of the doubt: {why}"));
        }
    }
    // A frozen etcd's other ports are silent too. If they are closed, we may have the wrong ones.
    if !all(Contact::Refused) && !contacts.iter().any(is_silent) {
        return (
            true,
            "the client port is silent, as it also is before first quorum; the right --peer-url would tell more".into(),
        );
    }
    let word = |contact: &Contact| match contact {
        Contact::Refused => "refuses",
        Contact::TimedOut => "takes no connection",
        _ => "is silent",
    };
    let seen: Vec<_> =
        contacts.iter().map(|(_, address, contact)| format!("{address} {}", word(contact))).collect();
    (false, seen.join(", "))
}
