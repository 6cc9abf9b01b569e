//! The port of a console, where a person answers what their client cannot ask.
//!
//! The pages are the program's. The kernel only keeps tools away from the port, and knows whether one is open.

use std::{
    fs::File,
    net::{IpAddr, SocketAddr, TcpListener, ToSocketAddrs},
    path::PathBuf,
};

use url::Url;

use crate::{Code, Error, Places, Result, digest::random_token, secrets::CONSOLE_LINK};

/// A listener on this machine that no tool can reach. While it exists, calls wait for answers from it.
pub struct ConsolePort {
    /// Where the pages are served.
    pub listener: TcpListener,
    /// Whether this system keeps out a program that was granted the whole network. If not, only the link does.
    pub is_shielded: bool,
    _lock: File,
}

/// Each console holds the lock of the file that is named for its port.
fn folder(places: &Places) -> PathBuf {
    places.state.join("consoles-v1")
}

fn is_locked(file: PathBuf) -> bool {
    File::open(file).is_ok_and(|file| file.try_lock_shared().is_err())
}

impl ConsolePort {
    /// `address` is `host:port` or a port, and must be of this machine's loopback.
    pub fn open(address: &str, places: &Places) -> Result<Self> {
        let refuse = |cause: &dyn std::fmt::Display| {
            let hint = "Leave --addr out, or give a free port of this machine, such as 127.0.0.1:8765. From another machine, use `ssh -L`.";
            Error::parameters(format!("The console cannot listen at {address:?}: {cause}."), hint)
        };
        let named = match address.trim_start_matches(':').parse::<u16>() {
            Ok(port) => format!("127.0.0.1:{port}"),
            Err(_) => address.into(),
        };
        let first = named.to_socket_addrs().map_err(|error| refuse(&error))?.min_by_key(SocketAddr::is_ipv6);
        let local = first.filter(|address| address.ip().is_loopback());
        let local = local.ok_or_else(|| refuse(&"it can approve things, so it serves only this machine"))?;
        let listener = TcpListener::bind(local).map_err(|error| refuse(&error))?;
        let is_shielded = lilux_sandbox::shut_out_tools(&listener).map_err(|error| refuse(&error))?;
        let port = listener.local_addr().map_err(|error| refuse(&error))?.port();
        let path = Places::private_folder(folder(places))?.join(port.to_string());
        // Others take the lock for an instant to see whether it is held, and a console at another address may share it.
        let lock = File::create(&path).and_then(|file| file.lock().map(|()| file));
        Ok(Self { listener, is_shielded, _lock: lock.map_err(|error| Error::io("lock", &path, &error))? })
    }

    /// The path of a new one-time link. Every server redacts it by its form, without ever knowing it.
    pub fn new_link() -> String {
        format!("{CONSOLE_LINK}{}", random_token())
    }

    /// Whether any console is open.
    pub fn is_any_open(places: &Places) -> bool {
        std::fs::read_dir(folder(places)).into_iter().flatten().flatten().any(|entry| is_locked(entry.path()))
    }

    /// Refuses a request that this process would send to a console for a tool.
    pub(crate) fn refuse_request(url: &Url, places: &Places) -> Result<()> {
        let is_here = |address: IpAddr| address.is_loopback() || address.is_unspecified();
        let is_its_port =
            url.port_or_known_default().is_some_and(|port| is_locked(folder(places).join(port.to_string())));
        if is_its_port
            && url.socket_addrs(|| None).into_iter().flatten().any(|address| is_here(address.ip().to_canonical()))
        {
            return Err(Error::new(
                Code::Denied,
                "That address is the person's console, which no tool may reach.",
                "Do the task without it.",
            ));
        }
        Ok(())
    }
}
