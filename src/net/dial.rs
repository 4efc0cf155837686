//! Opens connections, and tells a closed port from our own failure to find out.

use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, SocketAddr};
use std::time::{Duration, Instant};

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpStream, UnixStream};

use super::lookup::lookup;
use crate::config::{Address, Url};
use crate::model::Contact;
use crate::text::root_cause;

pub trait Io: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Io for T {}
pub type Stream = Box<dyn Io>;

/// With the time that it took once the name was resolved.
pub async fn connect_timed(url: &Url) -> Result<(Stream, Duration), Contact> {
    let mut url = url.clone();
    if let Address::Tcp { host, port, wildcard: false } = &url.address
        && let Ok([only]) = lookup(host, *port).await.as_deref()
    {
        url.via = Some(*only);
    }
    let began = Instant::now();
    Ok((connect(&url).await?, began.elapsed()))
}

/// Fails with a contact that is not bound.
pub async fn connect(url: &Url) -> Result<Stream, Contact> {
    let unreachable = |error: io::Error| Contact::Unreachable(root_cause(&error));
    match &url.address {
        Address::Unix(path) => match UnixStream::connect(path).await {
            Ok(stream) => Ok(Box::new(stream)),
            Err(error) if error.kind() == ErrorKind::ConnectionRefused => Err(Contact::Refused),
            // If the folder is missing too, or may not be etcd's, the fault is likely ours.
            Err(error)
                if error.kind() == ErrorKind::NotFound
                    && path.is_absolute()
                    && path.parent().is_some_and(|p| p.is_dir()) =>
            {
                Err(Contact::Refused)
            }
            // A socket says at once that its queue is full.
            Err(error) if error.kind() == ErrorKind::WouldBlock => Err(Contact::TimedOut),
            Err(error) => Err(unreachable(error)),
        },
        Address::Tcp { host, port, wildcard } => {
            let unresolved = |error: io::Error| Contact::Unresolved(root_cause(&error));
            let mut addresses: Vec<SocketAddr> = match url.via {
                Some(address) => vec![address],
                None => lookup(host, *port).await.map_err(unresolved)?,
            };
            if *wildcard && addresses.iter().all(SocketAddr::is_ipv6) {
                addresses.push((Ipv4Addr::LOCALHOST, *port).into());
            }
            connect_any(addresses).await
        }
    }
}

async fn connect_any(addresses: Vec<SocketAddr>) -> Result<Stream, Contact> {
    let (mut refused, mut doubt, mut no_ipv6) = (false, None, None);
    for address in addresses {
        match TcpStream::connect(address).await {
            // Dialling a closed local port often enough connects a socket to itself, and would
            // keep etcd from binding it.
            Ok(stream) if stream.local_addr().is_ok_and(|local| local == address) => {
                let _ = stream.set_zero_linger();
                refused = true;
            }
            Ok(stream) => {
                let _ = stream.set_nodelay(true);
                return Ok(Box::new(stream));
            }
            Err(error) if error.kind() == ErrorKind::ConnectionRefused => refused = true,
            Err(error) if address.is_ipv6() && lacks_ipv6(&error) => no_ipv6 = Some(error),
            Err(error) => doubt = Some(error),
        }
    }
    match doubt.or(no_ipv6.filter(|_| !refused)) {
        Some(error) => Err(Contact::Unreachable(root_cause(&error))),
        None if refused => Err(Contact::Refused),
        None => Err(Contact::Unreachable("the name has no address".into())),
    }
}

fn lacks_ipv6(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::AddrNotAvailable | ErrorKind::NetworkUnreachable)
        || rustix::io::Errno::from_io_error(error) == Some(rustix::io::Errno::AFNOSUPPORT)
}
