//! Keeps every message from a client answerable.
//!
//! The transport drops a line that is not JSON without a reply, which leaves the client waiting for
//! ever. So what it could not parse is replaced by something that the tools refuse with a proper error.

use std::{
    borrow::Cow,
    io,
    pin::Pin,
    task::{Context, Poll, ready},
};

use serde_json::{Value, json};
use tokio::io::{AsyncBufRead, AsyncRead, BufReader, ReadBuf};

use crate::{
    json::{Nesting, mend},
    mcp::UNREADABLE,
};

/// The JSON parser gives up at 128 levels. This many are still too deep for the tools.
const KEPT_DEPTH: usize = 100;
/// A longer line is passed on as it comes, for the transport to refuse.
const MAX_LINE: usize = 64 << 20;

pub(super) struct Answerable<R> {
    reader: BufReader<R>,
    line: Vec<u8>,
    /// How much of `line` has been passed on, once it is whole.
    passed: Option<usize>,
}

fn make_answerable(line: &mut Vec<u8>) {
    let mut nesting = Nesting::default();
    line.iter_mut()
        .filter(|byte| nesting.depth_of(**byte) >= KEPT_DEPTH && **byte != b'\n')
        .for_each(|byte| *byte = b' ');
    let text = String::from_utf8_lossy(line);
    let mended = mend(&text);
    let is_altered = matches!((&text, &mended), (Cow::Owned(_), _) | (_, Cow::Owned(_)));
    if let Some(mut message) = is_altered.then(|| serde_json::from_str::<Value>(&mended).ok()).flatten() {
        message
            .pointer_mut("/params/arguments")
            .into_iter()
            .for_each(|arguments| *arguments = json!({UNREADABLE: true}));
        *line = format!("{message}\n").into();
    }
}

impl<R: AsyncRead> Answerable<R> {
    pub(super) fn new(reader: R) -> Self {
        Self { reader: BufReader::with_capacity(64 << 10, reader), line: Vec::new(), passed: None }
    }
}

impl<R: AsyncRead + Unpin> AsyncRead for Answerable<R> {
    fn poll_read(self: Pin<&mut Self>, context: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let Self { reader, line, passed } = self.get_mut();
        let from = loop {
            if let Some(from) = *passed {
                break from;
            }
            let available = ready!(Pin::new(&mut *reader).poll_fill_buf(context))?;
            let length = available.iter().position(|&byte| byte == b'\n').map_or(available.len(), |end| end + 1);
            line.extend(&available[..length]);
            Pin::new(&mut *reader).consume(length);
            if length == 0 || line.ends_with(b"\n") || line.len() > MAX_LINE {
                make_answerable(line);
                *passed = Some(0);
            }
        };
        let to = line.len().min(from + buffer.remaining());
        buffer.put_slice(&line[from..to]);
        *passed = Some(to).filter(|&to| to < line.len());
        if passed.is_none() {
            *line = Vec::new();
        }
        Poll::Ready(Ok(()))
    }
}
