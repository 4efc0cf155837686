//! The TCP connections of our network, with the counters that `/proc/net/tcp` lacks. See sock_diag(7).

use std::collections::BTreeSet;
use std::net::{IpAddr, SocketAddr};

use procfs::net::TcpState;
use procfs::process::{FDTarget, Process};
use rustix::net::{self, AddressFamily, RecvFlags, SendFlags, SocketType, netlink};

use crate::model::Traffic;

const SOCK_DIAG_BY_FAMILY: u16 = 20;
const DONE: u16 = 3;
const REQUEST_AND_DUMP: u16 = 0x301;
const ESTABLISHED: u32 = 1 << 1;
const LISTEN: u32 = 1 << 10;
const INET_DIAG_INFO: u16 = 2;
const HEADER: usize = 16;
const DIAG_MESSAGE: usize = 72;

pub struct Socket {
    pub local: SocketAddr,
    pub remote: SocketAddr,
    pub inode: u32,
    pub unread: u64,
    pub received: u64,
    pub traffic: Traffic,
}

/// The established ones with one of these ports at either end. None where the kernel does not tell.
pub fn sockets(ports: &BTreeSet<u16>) -> Vec<Socket> {
    find(ESTABLISHED, |it| [it.local, it.remote].iter().any(|end| ports.contains(&end.port())))
        .unwrap_or_default()
}

/// Addresses and inodes. `/proc/net/tcp` lists every connection too, which takes long on a busy host.
pub fn listeners() -> Vec<(SocketAddr, u64)> {
    if let Some(all) = find(LISTEN, |_| true) {
        return all.iter().map(|it| (it.local, it.inode.into())).collect();
    }
    let all = procfs::net::tcp().into_iter().chain(procfs::net::tcp6()).flatten();
    all.filter(|it| it.state == TcpState::Listen).map(|it| (it.local_address, it.inode)).collect()
}

fn find(states: u32, is_wanted: impl Fn(&Socket) -> bool) -> Option<Vec<Socket>> {
    let mut found = Vec::new();
    dump(AddressFamily::INET, states, |it| found.extend(it.filter(&is_wanted)))?;
    dump(AddressFamily::INET6, states, |it| found.extend(it.filter(&is_wanted)));
    Some(found)
}

/// The inodes of a process's sockets, if its descriptors are ours to read.
pub fn held_by(pid: i32) -> Option<BTreeSet<u64>> {
    let process = Process::new(pid).ok()?;
    // The folder can be listed with fewer rights than its links can be read.
    process.cwd().ok()?;
    let inode = |target| if let FDTarget::Socket(inode) = target { Some(inode) } else { None };
    Some(process.fd().ok()?.flatten().filter_map(|fd| inode(fd.target)).collect())
}

pub fn is_ours(ip: IpAddr) -> bool {
    std::net::UdpSocket::bind((ip, 0)).is_ok()
}

fn dump(family: AddressFamily, states: u32, mut each: impl FnMut(Option<Socket>)) -> Option<()> {
    let socket = net::socket(AddressFamily::NETLINK, SocketType::DGRAM, Some(netlink::SOCK_DIAG)).ok()?;
    let request = [
        &72_u32.to_ne_bytes()[..],
        &SOCK_DIAG_BY_FAMILY.to_ne_bytes(),
        &REQUEST_AND_DUMP.to_ne_bytes(),
        &[0; 8],
        &[family.as_raw() as u8, 6, 1 << (INET_DIAG_INFO - 1), 0],
        &states.to_ne_bytes(),
        &[0; 48],
    ];
    net::send(&socket, &request.concat(), SendFlags::empty()).ok()?;
    let mut buffer = vec![0; 32 << 10];
    loop {
        // The kernel fills each reply before the call that asks for it returns.
        let (length, _) = net::recv(&socket, &mut buffer[..], RecvFlags::DONTWAIT).ok()?;
        let mut rest = &buffer[..length];
        while !rest.is_empty() {
            match u16::from_ne_bytes(at(rest, 4)?) {
                SOCK_DIAG_BY_FAMILY => {}
                // An error may come as the end's own code.
                kind => return (kind == DONE && at(rest, HEADER) == Some([0; 4])).then_some(()),
            }
            let length = (u32::from_ne_bytes(at(rest, 0)?) as usize).max(HEADER);
            each(parse(rest.get(HEADER..length)?, family));
            rest = rest.get(length.next_multiple_of(4)..)?;
        }
    }
}

fn at<const N: usize>(bytes: &[u8], offset: usize) -> Option<[u8; N]> {
    bytes.get(offset..)?.first_chunk().copied()
}

/// An `inet_diag_msg` and its attributes, of which one is a `tcp_info`.
fn parse(message: &[u8], family: AddressFamily) -> Option<Socket> {
    let end = |port, ip| {
        let ip = match family {
            AddressFamily::INET => IpAddr::from(at::<4>(message, ip)?),
            _ => IpAddr::from(at::<16>(message, ip)?).to_canonical(),
        };
        Some(SocketAddr::new(ip, u16::from_be_bytes(at(message, port)?)))
    };
    let mut attribute = message.get(DIAG_MESSAGE..)?;
    while u16::from_ne_bytes(at(attribute, 2)?) != INET_DIAG_INFO {
        let length = usize::from(u16::from_ne_bytes(at(attribute, 0)?)).max(4);
        attribute = attribute.get(length.next_multiple_of(4)..)?;
    }
    let (info, number) = (attribute.get(4..)?, |bytes, offset| at(bytes, offset).map(u32::from_ne_bytes));
    // A peer that is late with its ACK gets a segment twice, and says so. Linux counts that from 4.19.
    let needless = number(info, 216).unwrap_or(0);
    Some(Socket {
        local: end(4, 8)?,
        remote: end(6, 24)?,
        unread: number(message, 56)?.into(),
        inode: number(message, 68)?,
        received: u64::from_ne_bytes(at(info, 128)?),
        traffic: Traffic {
            sent: number(info, 156)?.into(),
            resent: number(info, 100)?.saturating_sub(needless).into(),
        },
    })
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};
    use std::net::{TcpListener, TcpStream};

    use super::*;

    #[test]
    fn a_connection_shows_what_it_sent_and_what_lies_unread() {
        for address in ["127.0.0.1:0", "[::1]:0"] {
            let Ok(listener) = TcpListener::bind(address) else { continue };
            let address = listener.local_addr().unwrap();
            let (mut client, mut server) =
                (TcpStream::connect(address).unwrap(), listener.accept().unwrap().0);
            client.write_all(b"12345").unwrap();
            server.read_exact(&mut [0; 2]).unwrap();
            assert!(find(LISTEN, |it| it.local == address).is_some_and(|found| found.len() == 1));
            let all = sockets(&[address.port()].into());
            let (sender, reader) =
                (all.iter().find(|it| it.remote == address), all.iter().find(|it| it.local == address));
            assert_eq!(sender.unwrap().traffic, Traffic { sent: 1, resent: 0 });
            assert_eq!(reader.map(|it| (it.received, it.unread)), Some((5, 3)));
            assert!(held_by(std::process::id() as i32).unwrap().contains(&reader.unwrap().inode.into()));
        }
    }
}
