//! The only way out for a tool with a list of hosts.
//!
//! The tool has a network of its own with nothing in it but our listeners. One is an HTTP proxy.
//! Since not every program obeys proxy variables, each granted host also gets a loopback address,
//! through `/etc/hosts`, on which we listen and forward.

use std::{
    collections::BTreeSet,
    io,
    net::{IpAddr, Ipv4Addr, SocketAddr},
    path::Path,
    sync::Arc,
};

use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use parking_lot::Mutex;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    sync::Semaphore,
    task::JoinSet,
};
use url::{Host, Position, Url};

use crate::{Error, Network, Permissions, Result, permissions::host_and_port};

const PROXY: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::new(127, 77, 0, 1)), 3128);
const MAX_CONNECTIONS: usize = 128;
const MAX_HEAD: usize = 64 << 10;

#[derive(Clone)]
pub(super) struct Relay {
    granted: Arc<Network>,
    /// Where to listen, and where that leads.
    routes: Vec<(SocketAddr, Host, u16)>,
    refused: Arc<Mutex<BTreeSet<String>>>,
    /// Whether public addresses are open besides the granted hosts.
    reaches_internet: bool,
    /// A proxy to use in place of the one in the person's variables, and the hosts that it is not for.
    proxy: Option<(String, String)>,
}

impl Relay {
    pub(super) fn new(permissions: &Permissions) -> Self {
        let mut routes: Vec<(SocketAddr, Host, u16)> = Vec::new();
        let entries = if let Network::Hosts(hosts) = &permissions.network { Some(hosts) } else { None };
        for (index, (host, port)) in entries.into_iter().flatten().filter_map(|entry| host_and_port(entry)).enumerate()
        {
            let known = routes.iter().find(|(_, other, _)| *other == host).map(|(address, ..)| address.ip());
            let address = match &host {
                Host::Domain(name) if name == "localhost" => Ipv4Addr::LOCALHOST.into(),
                Host::Domain(_) => {
                    known.unwrap_or(Ipv4Addr::new(127, 77, 1 + (index / 250) as u8, 1 + (index % 250) as u8).into())
                }
                Host::Ipv4(address) if address.is_loopback() => (*address).into(),
                Host::Ipv6(address) if address.is_loopback() => (*address).into(),
                _ => continue,
            };
            for port in port.map_or(vec![80, 443], |port| vec![port]) {
                let listen = SocketAddr::new(address, port);
                if listen != PROXY && routes.iter().all(|(other, ..)| *other != listen) {
                    routes.push((listen, host.clone(), port));
                }
            }
        }
        Self {
            granted: Arc::new(permissions.network.clone()),
            routes,
            refused: Arc::default(),
            reaches_internet: false,
            proxy: None,
        }
    }

    /// Also lets through all that is neither on this machine nor on its network.
    pub(super) fn with_internet(self, proxy: Option<(String, String)>) -> Self {
        Self { reaches_internet: true, proxy, ..self }
    }

    /// The sandbox's side of the network. For a list of hosts, also points the tool at the relay.
    pub(super) fn prepare(&self, folder: &Path, env: &mut Vec<(String, String)>) -> Result<lilux_sandbox::Network> {
        match &*self.granted {
            Network::Any => return Ok(lilux_sandbox::Network::Open),
            closed if closed.is_closed() && !self.reaches_internet => {
                let has_loopback = lilux_sandbox::abilities().namespaces;
                return Ok(if has_loopback { lilux_sandbox::Network::Private } else { lilux_sandbox::Network::Closed });
            }
            Network::Hosts(_) => {}
        }
        let mut hosts = BTreeSet::from(["127.0.0.1 localhost\n".to_owned()]);
        let named = self.routes.iter().filter(|(_, host, _)| matches!(host, Host::Domain(_)));
        hosts.extend(named.map(|(listen, host, _)| format!("{} {host}\n", listen.ip())));
        let hosts_file = folder.join("hosts");
        std::fs::write(&hosts_file, String::from_iter(hosts))
            .map_err(|error| Error::io("write", &hosts_file, &error))?;
        let variables = ["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"];
        env.extend(variables.map(|name| (name.into(), format!("http://{PROXY}"))));
        // The tool's own servers are not behind the proxy. If it has a grant on this machine, `localhost` means that.
        let is_local = |host: &Host| !matches!(host, Host::Domain(name) if name != "localhost");
        if !self.reaches_internet && !self.routes.iter().any(|(_, host, _)| is_local(host)) {
            env.extend(["NO_PROXY", "no_proxy"].map(|name| (name.into(), "localhost,127.0.0.1,::1".into())));
        }
        let listen = [PROXY].into_iter().chain(self.routes.iter().map(|(listen, ..)| *listen)).collect();
        Ok(lilux_sandbox::Network::Relayed { listen, hosts_file })
    }

    /// Serves the listeners, in the order that [`prepare`](Self::prepare) gave, until the set is dropped.
    pub(super) fn serve(&self, listeners: Vec<std::net::TcpListener>) -> io::Result<JoinSet<()>> {
        let (mut tasks, slots) = (JoinSet::new(), Arc::new(Semaphore::new(MAX_CONNECTIONS)));
        let targets = [None].into_iter().chain(self.routes.iter().map(|(_, host, port)| Some((host.clone(), *port))));
        for (listener, target) in listeners.into_iter().zip(targets) {
            listener.set_nonblocking(true)?;
            let (listener, relay, slots) = (TcpListener::from_std(listener)?, self.clone(), slots.clone());
            tasks.spawn(async move {
                let mut connections = JoinSet::new();
                while let Ok((mut tool, _)) = listener.accept().await {
                    let (relay, target, slot) = (relay.clone(), target.clone(), slots.clone().acquire_owned().await);
                    while connections.try_join_next().is_some() {}
                    connections.spawn(async move {
                        let _slot = slot;
                        tool.set_nodelay(true)?;
                        let mut remote = match target {
                            // A program that ignores proxy variables would go past the person's proxy too.
                            Some((host, port)) => connect(format!("{host}:{port}")).await?,
                            None => match relay.negotiate(&mut tool).await? {
                                Some(remote) => remote,
                                None => return Ok((0, 0)),
                            },
                        };
                        tokio::io::copy_bidirectional(&mut tool, &mut remote).await
                    });
                }
            });
        }
        Ok(tasks)
    }

    /// The hosts that the tool asked the proxy for in vain.
    pub(super) fn refused(&self) -> Vec<String> {
        self.refused.lock().iter().cloned().collect()
    }

    /// The person's own proxy for this address, if they have one. A tool's grant on this machine needs none.
    fn proxy_for(&self, url: &Url) -> Option<Intercept> {
        let is_local = match url.host()? {
            Host::Domain(name) => name == "localhost",
            Host::Ipv4(address) => address.is_loopback(),
            Host::Ipv6(address) => address.is_loopback(),
        };
        let named = |(proxy, except): &(String, String)| Matcher::builder().all(proxy).no(except).build();
        let matcher = self.proxy.as_ref().map_or_else(Matcher::from_env, named);
        matcher.intercept(&url.as_str().parse().ok()?).filter(|_| self.reaches_internet || !is_local)
    }

    /// `None` if the tool may not reach the host. With a proxy, and no tunnel, the connection is to that.
    async fn connect(
        &self,
        (host, port): (&Host, u16),
        proxy: Option<&Intercept>,
        is_tunnel: bool,
    ) -> io::Result<Option<TcpStream>> {
        let (target, is_granted) = (format!("{host}:{port}"), self.granted.allows(host, Some(port)));
        if !is_granted && !self.reaches_internet {
            return Ok(None);
        }
        // The addresses that were judged are the ones connected to, whatever the name says next time.
        let addresses: Vec<_> = match tokio::net::lookup_host(&target).await {
            // Behind a proxy, outside names often do not resolve here.
            Err(_) if proxy.is_some() && (is_granted || (port == 443 && target.contains('.'))) => Vec::new(),
            found => found?.collect(),
        };
        match proxy {
            _ if !is_granted && !addresses.iter().all(is_public) => Ok(None),
            Some(proxy) if is_tunnel => tunnel(proxy, &target).await.map(Some),
            Some(proxy) => connect_to(proxy).await.map(Some),
            None => connect(&addresses[..]).await.map(Some),
        }
    }

    /// Reads one proxy request. Whatever the tool sends later goes to that same host. `None` if it is answered already.
    async fn negotiate(&self, tool: &mut TcpStream) -> io::Result<Option<TcpStream>> {
        let mut received = Vec::new();
        let Head { url, forward, has_body, length } = loop {
            if received.len() > MAX_HEAD || tool.read_buf(&mut received).await? == 0 {
                return Err(io::ErrorKind::InvalidData.into());
            }
            if let Some(head) = Head::parse(&received).map_err(io::Error::other)? {
                break head;
            }
        };
        let target = url.host().map(|host| host.to_owned()).zip(url.port_or_known_default());
        let (host, port) = target.ok_or(io::ErrorKind::InvalidData)?;
        let proxy = self.proxy_for(&url);
        // Many proxies open tunnels only for HTTPS, so a plain request without a body goes to them as it is.
        let plain = forward.as_ref().filter(|_| !has_body).map(|head| {
            let Some(proxy) = &proxy else { return head.clone() };
            let mut parts = head.splitn(2, |&byte| byte == b'\n');
            let method = parts.next().and_then(|line| line.split(|&byte| byte == b' ').next()).unwrap_or_default();
            [method, format!(" {url} HTTP/1.1\r\n{}", credentials(proxy)).as_bytes(), parts.next().unwrap_or_default()]
                .concat()
        });
        let remote =
            self.connect((&host, port), proxy.as_ref(), plain.is_none()).await.map_err(|_| "502 Bad Gateway").and_then(
                |remote| {
                    let mut refused = self.refused.lock();
                    let has_room = remote.is_none() && refused.len() < 8;
                    refused.extend(has_room.then(|| format!("{host}:{port}")));
                    remote.ok_or("403 Host not granted to this tool")
                },
            );
        match (remote, forward) {
            // A proxy would serve a second request for any host, so nothing more of the tool's is passed on.
            (Ok(mut remote), _) if let Some(request) = plain => {
                remote.write_all(&request).await?;
                let (mut reply, mut status) = (tokio::io::BufReader::new(remote), Vec::new());
                (&mut reply).take(MAX_HEAD as u64).read_until(b'\n', &mut status).await?;
                // Not every server says that it closes, and the tool would then send its next request into the void.
                tool.write_all(&[&status[..], b"Connection: close\r\n"].concat()).await?;
                tokio::io::copy_buf(&mut reply, tool).await.map(|_| None)
            }
            (Ok(mut remote), forward) => {
                match forward {
                    Some(head) => remote.write_all(&head).await?,
                    None => tool.write_all(b"HTTP/1.1 200 Connected\r\n\r\n").await?,
                }
                remote.write_all(&received[length..]).await?;
                Ok(Some(remote))
            }
            (Err(status), _) => {
                tool.write_all(
                    format!("HTTP/1.1 {status}\r\nContent-Length: 0\r\nConnection: close\r\n\r\n").as_bytes(),
                )
                .await?;
                Err(io::Error::other(status))
            }
        }
    }
}

/// Whether the address is neither this machine's nor of a network that it is on.
fn is_public(address: &SocketAddr) -> bool {
    // Connecting a datagram socket sends nothing, and shows which of our addresses faces the other.
    let ours = || {
        let socket = std::net::UdpSocket::bind(if address.is_ipv4() { "0.0.0.0:0" } else { "[::]:0" }).ok()?;
        socket.connect(address).and_then(|()| socket.local_addr()).ok().map(|ours| ours.ip().to_canonical())
    };
    match (address.ip().to_canonical(), ours()) {
        (IpAddr::V4(other), ours) => {
            let is_reserved = matches!(other.octets(), [0 | 224.., ..] | [100, 64..128, ..]);
            let is_near = matches!(ours, Some(IpAddr::V4(ours)) if ours.octets()[..3] == other.octets()[..3]);
            !(other.is_loopback() || other.is_private() || other.is_link_local() || is_reserved || is_near)
        }
        (IpAddr::V6(other), ours) => {
            let is_near = matches!(ours, Some(IpAddr::V6(ours)) if ours.segments()[..3] == other.segments()[..3]);
            other.segments()[0] >> 13 == 1 && !is_near
        }
    }
}

async fn connect_to(proxy: &Intercept) -> io::Result<TcpStream> {
    connect(format!("{}:{}", proxy.uri().host().unwrap_or_default(), proxy.uri().port_u16().unwrap_or(80))).await
}

/// The header with which to sign in to it, if any.
fn credentials(proxy: &Intercept) -> String {
    let value = proxy.basic_auth().and_then(|value| value.to_str().ok());
    value.map(|value| format!("Proxy-Authorization: {value}\r\n")).unwrap_or_default()
}

async fn tunnel(proxy: &Intercept, target: &str) -> io::Result<TcpStream> {
    let (mut stream, credentials) = (connect_to(proxy).await?, credentials(proxy));
    stream.write_all(format!("CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n{credentials}\r\n").as_bytes()).await?;
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") && head.len() < MAX_HEAD {
        head.push(stream.read_u8().await?);
    }
    let is_open = head.split(|&byte| byte == b' ').nth(1).is_some_and(|status| status.starts_with(b"2"));
    is_open.then_some(stream).ok_or_else(|| io::Error::other("the proxy refused"))
}

async fn connect(target: impl tokio::net::ToSocketAddrs) -> io::Result<TcpStream> {
    let mut failure = io::ErrorKind::AddrNotAvailable.into();
    for address in tokio::net::lookup_host(target).await? {
        match async { lilux_sandbox::socket_for_tool(address)?.connect(address).await }.await {
            Ok(remote) => return remote.set_nodelay(true).map(|()| remote),
            Err(error) => failure = error,
        }
    }
    Err(failure)
}

struct Head {
    url: Url,
    /// The head to send on, or `None` for a tunnel.
    forward: Option<Vec<u8>>,
    has_body: bool,
    length: usize,
}

impl Head {
    fn parse(received: &[u8]) -> Result<Option<Self>, Box<dyn std::error::Error + Send + Sync>> {
        let mut headers = [httparse::EMPTY_HEADER; 128];
        let mut request = httparse::Request::new(&mut headers);
        let httparse::Status::Complete(length) = request.parse(received)? else { return Ok(None) };
        let (method, target) = (request.method.unwrap_or_default(), request.path.unwrap_or_default());
        if method == "CONNECT" {
            return Ok(Some(Self { url: format!("https://{target}").parse()?, forward: None, has_body: true, length }));
        }
        let url: Url = target.parse()?;
        let path = &url[Position::BeforePath..Position::AfterQuery];
        // The tool's next request may be for another host, so this connection must not be reused.
        let mut head =
            format!("{method} {path} HTTP/1.{}\r\nConnection: close\r\n", request.version.unwrap_or(1)).into_bytes();
        let is_ours =
            |name: &str| ["connection", "proxy-connection"].iter().any(|ours| name.eq_ignore_ascii_case(ours));
        for header in request.headers.iter().filter(|header| !is_ours(header.name)) {
            head.extend([header.name.as_bytes(), b": ", header.value, b"\r\n"].concat());
        }
        head.extend(b"\r\n");
        let has_body = request.headers.iter().any(|header| {
            ["content-length", "transfer-encoding"].iter().any(|name| header.name.eq_ignore_ascii_case(name))
        });
        Ok(Some(Self { url, forward: Some(head), has_body, length }))
    }
}
