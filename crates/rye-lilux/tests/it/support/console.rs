//! A running console, and the barest of browsers.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    process::{Child, Stdio},
};

use super::{World, eventually};

pub(crate) struct Console {
    process: Child,
    pub(crate) link: String,
    /// As `host:port`.
    pub(crate) address: String,
    pub(crate) cookie: String,
    pub(crate) key: String,
}

fn between<'a>(text: &'a str, start: &str, end: char) -> &'a str {
    text.split_once(start).unwrap_or_else(|| panic!("no {start} in {text}")).1.split(end).next().unwrap()
}

impl Console {
    /// Its link is not used yet.
    pub(crate) fn start(world: &World, address: &str) -> Self {
        let mut command = world.command();
        command
            .args(["console", "--no-open", "--addr", address])
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::null());
        let mut process = command.spawn().unwrap();
        let link = BufReader::new(process.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        Self { process, address: between(&link, "//", '/').into(), link, cookie: String::new(), key: String::new() }
    }

    pub(crate) fn open(world: &World) -> Self {
        Self::start(world, "0").entered()
    }

    pub(crate) fn entered(mut self) -> Self {
        let (status, reply) = self.send(&format!("GET {}", self.path_of_link()), &[], "");
        assert_eq!(status, 303, "{reply}");
        (self.cookie, self.key) = (between(&reply, "set-cookie: ", ';').into(), between(&reply, "#key=", '\r').into());
        self
    }

    pub(crate) fn path_of_link(&self) -> &str {
        self.link.split_once(&self.address).unwrap().1
    }

    /// The status and the whole reply. `headers` may replace `Host`.
    pub(crate) fn send(&self, line: &str, headers: &[(&str, &str)], body: &str) -> (u16, String) {
        let mut all = std::collections::BTreeMap::from([("Host", &*self.address), ("Connection", "close")]);
        all.extend(headers.iter().copied());
        let head = String::from_iter(all.iter().map(|(name, value)| format!("{name}: {value}\r\n")));
        let (mut stream, mut reply) = (TcpStream::connect(&self.address).unwrap(), String::new());
        stream
            .write_all(format!("{line} HTTP/1.1\r\n{head}Content-Length: {}\r\n\r\n{body}", body.len()).as_bytes())
            .unwrap();
        stream.read_to_string(&mut reply).unwrap();
        (reply[9..12].parse().unwrap(), reply)
    }

    pub(crate) fn get(&self, path: &str) -> String {
        self.send(&format!("GET {path}"), &[("Cookie", &self.cookie)], "").1.replace("<wbr>", "")
    }

    /// Sends a form, and returns the page that it leads to.
    pub(crate) fn post(&self, path: &str, fields: &str) -> String {
        let headers = [("Cookie", &*self.cookie), ("Origin", &format!("http://{}", self.address))];
        let (status, reply) = self.send(&format!("POST {path}"), &headers, &format!("{fields}&key={}", self.key));
        assert_eq!(status, 303, "{reply}");
        self.get(between(&reply, "location: ", '\r'))
    }

    /// The id of the oldest question, once there is one.
    pub(crate) fn question(&self) -> String {
        let mut page = String::new();
        eventually(|| {
            page = self.get("/");
            page.contains("name=\"question\"")
        });
        between(&page, "name=\"question\" value=\"", '"').into()
    }

    /// Returns the notice that follows. Each `once` is a click of its own.
    pub(crate) fn answer(&self, question: &str, answer: &str, once: usize) -> String {
        let page = self.post("/answer", &format!("question={question}&answer={answer}&once={once}"));
        between(page.rsplit_once("</noscript>").unwrap().1, "\">", '<').replace("&quot;", "\"")
    }
}

impl Drop for Console {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
