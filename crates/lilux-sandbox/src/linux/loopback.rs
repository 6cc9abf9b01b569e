//! A network that has only loopback, so that a job can reach its own servers and none of the machine's.

use std::{
    fs::File,
    io,
    net::UdpSocket,
    os::fd::{AsFd, AsRawFd},
    path::{Path, PathBuf},
};

use rustix::thread::{LinkNameSpaceType, UnshareFlags};

use super::{dns, namespaces::unshare};
use crate::process::{REFUSED, note};

/// Where a resolver asks when it finds no name server in its settings.
const NAME_SERVER: &str = "127.0.0.1:53";

pub(super) struct Loopback {
    namespace: File,
    name_server: UdpSocket,
}

impl Loopback {
    /// Makes the network on another thread. A process cannot leave one that it has entered, and a warden that
    /// waits does not yet know whether its job will want it.
    pub(super) fn new() -> io::Result<Self> {
        let make = || {
            unshare(UnshareFlags::NEWNET)?;
            bring_up()?;
            Ok(Self { namespace: File::open("/proc/thread-self/ns/net")?, name_server: UdpSocket::bind(NAME_SERVER)? })
        };
        std::thread::Builder::new().spawn(make)?.join().unwrap_or_else(|_| Err(io::ErrorKind::Other.into()))
    }

    pub(super) fn enter(&self) -> io::Result<()> {
        Ok(rustix::thread::move_into_link_name_space(self.namespace.as_fd(), Some(LinkNameSpaceType::Network))?)
    }

    /// Answers each lookup with "no such name", and notes the name: a program's own error often leaves it out.
    pub(super) fn refuse_lookups(self) {
        let mut packet = [0; 512];
        while let Ok((length, asker)) = self.name_server.recv_from(&mut packet) {
            let Some(name) = dns::refuse(&mut packet[..length]) else { continue };
            if name.contains('.') && !name.ends_with(".arpa") && !name.ends_with(".localhost") {
                crate::lookups::append(&name);
                note(&mut REFUSED.lock().hosts, name);
            }
            let _ = self.name_server.send_to(&packet[..length], asker);
        }
    }
}

fn bring_up() -> io::Result<()> {
    let socket = UdpSocket::bind("0.0.0.0:0")?;
    // SAFETY: all zeros is a valid `ifreq`, and it outlives the call that reads it.
    let result = unsafe {
        let mut request: libc::ifreq = std::mem::zeroed();
        request.ifr_name[..2].copy_from_slice(&[b'l' as _, b'o' as _]);
        request.ifr_ifru.ifru_flags = libc::IFF_UP as _;
        libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request)
    };
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// A stand-in for `/etc/hosts` in the warden's `folder`, which names only the job's own loopback.
pub(super) fn hosts_file(folder: &Path) -> io::Result<PathBuf> {
    let file = folder.join("own-hosts");
    if !file.exists() {
        let machine = rustix::system::uname().nodename().to_string_lossy().into_owned();
        std::fs::write(&file, format!("127.0.0.1 localhost {machine}\n::1 localhost\n"))?;
    }
    Ok(file)
}
