//! A connection to a database that fails the test on any error.

use std::cell::RefCell;
use std::error::Error;

use mysql_async::prelude::Queryable;
use mysql_async::{Conn, OptsBuilder};
use postgres::{Client, NoTls, SimpleQueryMessage};
use serde_json::Value;
use tokio::runtime::{Builder, Runtime};

type Failure = Box<dyn Error + Send + Sync>;

pub struct Session(RefCell<Link>);

enum Link {
    Postgres(Box<Client>),
    Mysql(Conn, Runtime),
}

impl Session {
    /// Connects to PostgreSQL as the superuser.
    pub fn open(port: u16, database: &str) -> Result<Self, Failure> {
        let mut config = Client::configure();
        config.host("127.0.0.1").port(port).user("postgres").dbname(database);
        Ok(Self(RefCell::new(Link::Postgres(Box::new(config.connect(NoTls)?)))))
    }

    /// Connects to MySQL as root.
    pub fn open_mysql(port: u16, database: &str) -> Result<Self, Failure> {
        let options = OptsBuilder::default().ip_or_hostname("127.0.0.1").tcp_port(port);
        let options = options.user(Some("root")).db_name(Some(database)).prefer_socket(false);
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let connection = runtime.block_on(Conn::new(options))?;
        Ok(Self(RefCell::new(Link::Mysql(connection, runtime))))
    }

    /// Runs statements. On PostgreSQL, several in one call are one transaction, unless they say
    /// otherwise; on MySQL each commits by itself.
    #[track_caller]
    pub fn sql(&self, sql: &str) {
        self.values(sql);
    }

    /// Runs statements as one transaction.
    #[track_caller]
    pub fn transaction(&self, sql: &str) {
        let sql = sql.trim_end().trim_end_matches(';');
        self.sql(&if self.is_mysql() { format!("BEGIN; {sql}; COMMIT") } else { sql.to_owned() });
    }

    pub fn try_sql(&self, sql: &str) -> Result<(), Failure> {
        self.query(sql).map(drop)
    }

    /// The first column of every row, as text. NULL is empty.
    #[track_caller]
    pub fn values(&self, sql: &str) -> Vec<String> {
        match self.query(sql) {
            Ok(values) => values,
            Err(error) => panic!("{sql}\nfailed: {error:?}"),
        }
    }

    /// The answer of a query that gives one row.
    #[track_caller]
    pub fn value(&self, sql: &str) -> String {
        let mut values = self.values(sql);
        assert_eq!(values.len(), 1, "rows from {sql}");
        values.remove(0)
    }

    /// Whether a boolean query gives one row, which is true.
    #[track_caller]
    pub fn holds(&self, sql: &str) -> bool {
        self.values(sql) == [if self.is_mysql() { "1" } else { "t" }]
    }

    /// The rows of a table or subquery, as the server turns them into JSON.
    #[track_caller]
    pub fn rows(&self, table: &str) -> Vec<Value> {
        let from = format!("FROM {table} AS each_row");
        let object = match &mut *self.0.borrow_mut() {
            Link::Postgres(_) => "to_json(each_row)".to_owned(),
            Link::Mysql(connection, runtime) => {
                let statement = runtime.block_on(connection.prep(format!("SELECT * {from}")));
                let statement = statement.unwrap();
                let columns = statement.columns();
                const BINARY: u16 = 63;
                let pairs = Vec::from_iter(columns.iter().map(|column| {
                    let name = column.name_str();
                    match column.character_set() {
                        BINARY => format!("'{name}', `{name}`"),
                        // MariaDB mixes no character sets in one object.
                        _ => format!("'{name}', CONVERT(`{name}` USING utf8mb4)"),
                    }
                }));
                // Or it would be cached, with the columns that the table has now.
                runtime.block_on(connection.close(statement.clone())).unwrap();
                format!("JSON_OBJECT({})", pairs.join(", "))
            }
        };
        let rows = self.values(&format!("SELECT {object} {from}"));
        rows.iter().map(|row| serde_json::from_str(row).unwrap()).collect()
    }

    /// Every column of every row of one of MySQL's `SHOW` statements.
    pub fn columns(&self, sql: &str) -> Vec<Vec<String>> {
        let Link::Mysql(connection, runtime) = &mut *self.0.borrow_mut() else { unreachable!() };
        let rows: Vec<mysql_async::Row> = runtime.block_on(connection.query(sql)).unwrap();
        rows.into_iter()
            .map(|row| row.unwrap().into_iter().map(mysql_async::from_value).collect())
            .collect()
    }

    fn is_mysql(&self) -> bool {
        matches!(*self.0.borrow(), Link::Mysql(..))
    }

    fn query(&self, sql: &str) -> Result<Vec<String>, Failure> {
        match &mut *self.0.borrow_mut() {
            Link::Postgres(client) => {
                let first_column = |message| match message {
                    SimpleQueryMessage::Row(row) => Some(row.get(0).unwrap_or_default().to_owned()),
                    _ => None,
                };
                Ok(client.simple_query(sql)?.into_iter().filter_map(first_column).collect())
            }
            Link::Mysql(..) if sql.is_empty() => Ok(Vec::new()),
            Link::Mysql(connection, runtime) => runtime.block_on(async {
                let (mut results, mut values) = (connection.query_iter(sql).await?, Vec::new());
                while !results.is_empty() {
                    for row in results.collect::<mysql_async::Row>().await? {
                        let bytes = row.get::<Option<Vec<u8>>, _>(0).flatten().unwrap_or_default();
                        values.push(String::from_utf8_lossy(&bytes).into_owned());
                    }
                }
                // The error of a last statement is still to be read.
                results.drop_result().await?;
                Ok(values)
            }),
        }
    }
}
