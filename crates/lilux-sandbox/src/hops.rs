//! Keeps tools away from a listener on this machine, whatever network they have.
//!
//! Landlock can list the ports that are open to a job but cannot leave one out, and a listener may start after the
//! job has. So the packets of a job's sockets have a hop limit below the usual 64, which loopback never lowers, and
//! the kernel drops those for a listener that wants more.

use std::{io, net::TcpListener};

/// Enough for any route on the internet.
#[cfg(target_os = "linux")]
const OF_TOOLS: i32 = 60;

#[cfg(target_os = "linux")]
fn set(socket: &impl std::os::fd::AsRawFd, (level, option): (i32, i32), value: i32) -> io::Result<()> {
    let (address, length) = (std::ptr::from_ref(&value).cast(), size_of::<i32>() as libc::socklen_t);
    // SAFETY: each of these options takes one integer, which outlives the call.
    match unsafe { libc::setsockopt(socket.as_raw_fd(), level, option, address, length) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

/// The options that hold a socket's hop limit, with their levels.
#[cfg(target_os = "linux")]
pub(crate) const LIMITS: [(i32, i32); 2] =
    [(libc::IPPROTO_IP, libc::IP_TTL), (libc::IPPROTO_IPV6, libc::IPV6_UNICAST_HOPS)];

/// A socket of IPv6 can carry IPv4 too, so it gets both limits.
#[cfg(target_os = "linux")]
pub(crate) fn mark(socket: &impl std::os::fd::AsRawFd, is_ipv6: bool) -> io::Result<()> {
    LIMITS[..=usize::from(is_ipv6)].iter().try_for_each(|option| set(socket, *option, OF_TOOLS))
}

/// A socket with which to connect to `address` for a tool.
pub fn socket_for_tool(address: std::net::SocketAddr) -> io::Result<tokio::net::TcpSocket> {
    let socket = if address.is_ipv6() { tokio::net::TcpSocket::new_v6() } else { tokio::net::TcpSocket::new_v4() }?;
    #[cfg(target_os = "linux")]
    mark(&socket, address.is_ipv6())?;
    Ok(socket)
}

/// Has the kernel drop what tools send to `listener`. Returns whether this system can tell their packets.
pub fn shut_out_tools(listener: &TcpListener) -> io::Result<bool> {
    let is_ipv6 = listener.local_addr()?.is_ipv6();
    #[cfg(target_os = "linux")]
    set(
        listener,
        if is_ipv6 { (libc::IPPROTO_IPV6, libc::IPV6_MINHOPCOUNT) } else { (libc::IPPROTO_IP, libc::IP_MINTTL) },
        OF_TOOLS + 1,
    )?;
    let _ = is_ipv6;
    Ok(cfg!(target_os = "linux") && crate::abilities().guards)
}
