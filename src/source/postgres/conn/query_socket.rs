//! A query connection's socket, which reads a long answer in large batches.
//!
//! The server writes 8 kB at a time. Waking for each write costs about as much as parsing it.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::{AsyncBufRead, AsyncRead, AsyncWrite, BufReader, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::Sleep;

use crate::config::Host;
use crate::net::dial::dial;

const DEAD_AFTER: Duration = Duration::from_secs(30);
const SERVER_WRITE_BYTES: usize = 8 << 10;
const BATCH_BYTES: usize = 256 << 10;
const BATCH_PAUSE: Duration = Duration::from_millis(1);

pub(crate) struct QuerySocket {
    tcp: BufReader<TcpStream>,
    pause: Option<Pin<Box<Sleep>>>,
}

impl QuerySocket {
    pub async fn dial(host: &Host) -> io::Result<Self> {
        let tcp = dial(&host.name, host.port, Some(DEAD_AFTER)).await?;
        Ok(Self { tcp: BufReader::with_capacity(BATCH_BYTES, tcp), pause: None })
    }
}

impl AsyncRead for QuerySocket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        output: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if self.tcp.buffer().is_empty() {
            if let Some(pause) = &mut self.pause {
                ready!(pause.as_mut().poll(context));
                self.pause = None;
            }
            let count = ready!(Pin::new(&mut self.tcp).poll_fill_buf(context))?.len();
            if (SERVER_WRITE_BYTES..BATCH_BYTES).contains(&count) {
                self.pause = Some(Box::pin(tokio::time::sleep(BATCH_PAUSE)));
            }
        }
        Pin::new(&mut self.tcp).poll_read(context, output)
    }
}

impl AsyncWrite for QuerySocket {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.tcp).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.tcp).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.tcp).poll_shutdown(context)
    }
}
