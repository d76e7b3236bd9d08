//! A query connection's socket, which reads a long answer in large batches.
//!
//! The server writes 8 kB at a time. Waking for each write costs about as much as parsing it.

use std::io;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::Sleep;

use crate::config::Host;
use crate::net::dial::dial;

const DEAD_AFTER: Duration = Duration::from_secs(30);
const SERVER_WRITE_BYTES: usize = 8 << 10;
/// After a read of this much, the server is likely to have more by the time that it is parsed.
const WORTHWHILE_BYTES: usize = 64 << 10;
const BATCH_BYTES: usize = 256 << 10;
const BATCH_PAUSE: Duration = Duration::from_millis(1);

pub(crate) struct QuerySocket {
    tcp: TcpStream,
    /// A `BufReader` would write to all of its room, most of which a connection seldom needs.
    batch: Vec<u8>,
    taken: usize,
    pause: Option<Pin<Box<Sleep>>>,
}

impl QuerySocket {
    pub async fn dial(host: &Host) -> io::Result<Self> {
        let tcp = dial(&host.name, host.port, Some(DEAD_AFTER)).await?;
        Ok(Self { tcp, batch: Vec::with_capacity(BATCH_BYTES), taken: 0, pause: None })
    }
}

impl AsyncRead for QuerySocket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        output: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if self.taken == self.batch.len() {
            if let Some(pause) = &mut self.pause {
                ready!(pause.as_mut().poll(context));
                self.pause = None;
            }
            let Self { tcp, batch, taken, .. } = &mut *self;
            batch.clear();
            *taken = 0;
            let count = ready!(pin!(tcp.read_buf(batch)).poll(context))?;
            if (SERVER_WRITE_BYTES..WORTHWHILE_BYTES).contains(&count) {
                self.pause = Some(Box::pin(tokio::time::sleep(BATCH_PAUSE)));
            }
        }
        let count = output.remaining().min(self.batch.len() - self.taken);
        output.put_slice(&self.batch[self.taken..][..count]);
        self.taken += count;
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for QuerySocket {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        // The long answer has ended, and the pause after its last read would delay the next.
        if self.pause.take().is_some() {
            context.waker().wake_by_ref();
        }
        Pin::new(&mut self.tcp).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.tcp).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.tcp).poll_shutdown(context)
    }
}
