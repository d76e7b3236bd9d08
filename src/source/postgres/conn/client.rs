//! A query connection.

use std::collections::HashMap;
use std::sync::Arc;

use tokio::task::AbortHandle;
use tokio_postgres::config::{ChannelBinding, SslMode};
use tokio_postgres::types::{FromSqlOwned, ToSql};
use tokio_postgres::{CopyOutStream, Row, Statement};

use super::query_socket::QuerySocket;
use super::service::{RECOGNISE, Service};
use super::session::{self, FOR_QUERIES};
use super::target::{CONNECT_TIMEOUT, SERVER_STARTED, Target};
use super::tls::{Encryption, Failure, Handshake};
use crate::config::ChannelBindingMode;
use crate::model::{ColumnType, Fault, Halt, HaltCode};
use crate::source::driver::user_statements::{self, UserSession};

const VERSION_MIN: i32 = 14_0000;

type Args<'a> = [&'a (dyn ToSql + Sync)];

pub(crate) struct Client {
    pub target: Arc<Target>,
    /// `server_version_num`.
    pub version: i32,
    /// The id of the server's process.
    pub process: i32,
    /// The decimal places of `money` under the database's own locale.
    pub money_digits: i32,
    /// Built-in types by id and modifier. Others can change while we run.
    pub builtin_types: HashMap<(u32, i32), ColumnType>,
    inner: tokio_postgres::Client,
    connection: AbortHandle,
    statements: HashMap<String, Statement>,
}

/// A fault, with the server's code and its message made safe, if it sent them.
#[derive(Debug)]
pub(crate) struct QueryError {
    pub fault: Fault,
    pub answer: Option<(String, String)>,
}

pub(crate) type QueryResult<T> = Result<T, QueryError>;

impl QueryError {
    pub fn code(&self) -> &str {
        self.answer.as_ref().map_or("", |(code, _)| code)
    }

    /// Whether the server refused the statement, and can still be reached.
    pub fn is_refusal(&self) -> bool {
        self.answer.is_some() && !matches!(self.fault, Fault::Unreachable(_))
    }
}

impl From<QueryError> for Fault {
    fn from(error: QueryError) -> Self {
        error.fault
    }
}

impl From<Halt> for QueryError {
    fn from(halt: Halt) -> Self {
        Fault::Halt(halt).into()
    }
}

impl From<Fault> for QueryError {
    fn from(fault: Fault) -> Self {
        Self { fault, answer: None }
    }
}

impl UserSession for Client {
    type Target = Target;

    async fn open_plain(target: &Arc<Target>) -> Result<Self, Fault> {
        let (first, second) = Encryption::attempts(target.config.tls.mode);
        let mut client = match (Self::attempt(target, first).await, second) {
            (Err(failure @ Failure::Rejected(_)), Some(second)) => {
                Self::attempt(target, second).await.map_err(|next| failure.or(next))?
            }
            (outcome, _) => outcome?,
        };
        user_statements::run_initial(&mut client, &target.config.initial_statements).await?;
        Ok(client)
    }

    async fn run(&mut self, statement: &str) -> Result<(), user_statements::Failure> {
        self.inner.batch_execute(statement).await.map_err(|error| match self.error(error) {
            error if error.is_refusal() => {
                user_statements::Failure::Refused { state: error.code().to_owned() }
            }
            error => user_statements::Failure::Fault(error.fault),
        })
    }
}

impl Client {
    pub async fn connect(target: &Arc<Target>) -> Result<Self, Fault> {
        let mut client = Self::open_plain(target).await?;
        let service = if target.has_been_recognised() { "NULL::text" } else { RECOGNISE };
        let server = format!(
            "SELECT current_setting('server_version_num')::int, {SERVER_STARTED},
                    pg_catalog.pg_backend_pid(), pg_catalog.scale(1::money::numeric), ({service})"
        );
        // A pooler may give us a session that we have pinned before.
        client.execute("RESET lc_monetary").await?;
        let server = client.rows_once(&server).await?.pop();
        let server = server.ok_or_else(|| Halt::internal("the server did not describe itself"))?;
        (client.version, client.process) = (server.get(0), server.get(2));
        client.money_digits = server.get(3);
        target.check_same_server(server.get(1))?;
        target.recognise(Service::from_key(server.get(4)));
        if client.version < VERSION_MIN {
            let cause = format!("{target} is version {}", client.version / 1_0000);
            let remedy = "upgrade it to 14 or later";
            return Err(Halt::new(HaltCode::SourceSettings, cause, remedy).into());
        }
        client.execute(&session::pin(FOR_QUERIES)).await?;
        let unpinned = client.rows_once(&session::unpinned(FOR_QUERIES)).await?;
        unpinned.iter().try_for_each(|row| session::check(target, row.get(0)))?;
        Ok(client)
    }

    async fn attempt(target: &Arc<Target>, encryption: Encryption) -> Result<Self, Failure> {
        let settings = &target.config;
        let mut config = tokio_postgres::Config::new();
        config
            .user(&settings.user)
            .dbname(&settings.database)
            .application_name(target.application_name());
        let password = settings.password.get(&target.host, &settings.user).await?;
        if !password.expose().is_empty() {
            config.password(password.expose());
        }
        config.ssl_mode(match encryption {
            Encryption::Off => SslMode::Disable,
            Encryption::IfOffered => SslMode::Prefer,
            Encryption::Required => SslMode::Require,
        });
        config.channel_binding(match settings.tls.channel_binding {
            ChannelBindingMode::Disable => ChannelBinding::Disable,
            ChannelBindingMode::Prefer => ChannelBinding::Prefer,
            ChannelBindingMode::Require => ChannelBinding::Require,
        });
        let connecting = async {
            let socket = QuerySocket::dial(&target.host).await;
            let socket = socket.map_err(|error| target.unreachable(error))?;
            let login = config.connect_raw(socket, Handshake(target.clone())).await;
            login.map_err(|error| target.login_failure(&error))
        };
        let (inner, connection) = (tokio::time::timeout(CONNECT_TIMEOUT, connecting).await)
            .map_err(|_| target.unreachable("it does not answer"))??;
        Ok(Self {
            target: target.clone(),
            version: 0,
            process: 0,
            money_digits: 0,
            builtin_types: HashMap::new(),
            inner,
            connection: tokio::spawn(connection).abort_handle(),
            statements: HashMap::new(),
        })
    }

    /// Runs a statement whose text holds no names or values, preparing it the first time.
    pub async fn rows(&mut self, sql: &str, args: &Args<'_>) -> QueryResult<Vec<Row>> {
        let statement = match self.statements.get(sql) {
            Some(statement) => statement.clone(),
            None => {
                let statement = self.inner.prepare(sql).await.map_err(|error| self.error(error))?;
                self.statements.entry(sql.to_owned()).or_insert(statement).clone()
            }
        };
        self.inner.query(&statement, args).await.map_err(|error| self.error(error))
    }

    pub async fn row(&mut self, sql: &str, args: &Args<'_>) -> QueryResult<Row> {
        let row = self.rows(sql, args).await?.pop();
        row.ok_or_else(|| Halt::internal("a catalog query gave no row").into())
    }

    pub async fn value<T: FromSqlOwned>(&mut self, sql: &str, args: &Args<'_>) -> QueryResult<T> {
        let row = self.row(sql, args).await?;
        row.try_get(0).map_err(|error| self.error(error))
    }

    /// Runs one statement that is not worth preparing. The server refuses a second one.
    pub async fn rows_once(&self, sql: &str) -> QueryResult<Vec<Row>> {
        self.inner.query_typed(sql, &[]).await.map_err(|error| self.error(error))
    }

    /// Runs statements that hold no text of the user's but quoted names.
    pub async fn execute(&self, sql: &str) -> QueryResult<()> {
        self.inner.batch_execute(sql).await.map_err(|error| self.error(error))
    }

    /// Starts `COPY (select) TO STDOUT`. It is prepared, so the server refuses a second statement.
    pub async fn copy_out(&self, select: &str) -> QueryResult<CopyOutStream> {
        let sql = format!("COPY ({select}) TO STDOUT");
        self.inner.copy_out(&sql).await.map_err(|error| self.error(error))
    }

    /// Every later query fails.
    pub fn close(&self) {
        self.connection.abort();
    }

    /// Finishes when the connection has ended.
    pub fn watch(&self) -> AbortHandle {
        self.connection.clone()
    }

    pub fn error(&self, error: tokio_postgres::Error) -> QueryError {
        let answer = error.as_db_error().map(|answer| {
            let code = answer.code().code();
            (code.to_owned(), super::target::safe_message(code, answer.message()))
        });
        QueryError { fault: self.target.query_fault(&error), answer }
    }
}

/// Ends the connection at once, rather than after whatever it is running.
impl Drop for Client {
    fn drop(&mut self) {
        self.close();
    }
}
