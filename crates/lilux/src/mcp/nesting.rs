//! Keeps a message that nests too deep answerable.
//!
//! The JSON parser gives up at 128 levels, and the transport then drops the line without a reply,
//! which leaves the client waiting for ever. So whatever lies deeper than [`KEPT`] is blanked. What
//! is left is still too deep for the tools, which refuse it with a proper error.

use std::{
    io,
    pin::Pin,
    task::{Context, Poll, ready},
};

use tokio::io::{AsyncRead, ReadBuf};

const KEPT: usize = 100;

pub(super) struct Shallow<R> {
    reader: R,
    depth: usize,
    in_string: bool,
    is_escaped: bool,
}

impl<R> Shallow<R> {
    pub(super) fn new(reader: R) -> Self {
        Self { reader, depth: 0, in_string: false, is_escaped: false }
    }

    /// Whether the byte is inside a list or object that is too deep. Its brackets are not.
    fn is_too_deep(&mut self, byte: u8) -> bool {
        let before = self.depth;
        match byte {
            b'\n' => (self.depth, self.in_string, self.is_escaped) = (0, false, false),
            _ if std::mem::take(&mut self.is_escaped) => {}
            b'\\' => self.is_escaped = true,
            b'"' => self.in_string = !self.in_string,
            b'[' | b'{' if !self.in_string => self.depth += 1,
            b']' | b'}' if !self.in_string => self.depth = self.depth.saturating_sub(1),
            _ => {}
        }
        before.min(self.depth) >= KEPT
    }
}

impl<R: AsyncRead + Unpin> AsyncRead for Shallow<R> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let start = buffer.filled().len();
        ready!(Pin::new(&mut self.reader).poll_read(context, buffer))?;
        for byte in &mut buffer.filled_mut()[start..] {
            if self.is_too_deep(*byte) {
                *byte = b' ';
            }
        }
        Poll::Ready(Ok(()))
    }
}
