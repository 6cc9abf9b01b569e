//! One way to talk to SQLite and PostgreSQL. Statements are in what the two have in common.
//!
//! PostgreSQL gets no named statement and no session state, so a pooler in transaction mode works.

use std::time::Duration;

use postgres::types::{ToSql, Type};
use rusqlite::types::{Value as Cell, ValueRef};

use crate::refusal::{Refusal, Result};

/// Only ever appended to.
const MIGRATIONS: [&str; 3] =
    [include_str!("schema-1.sql"), include_str!("schema-2.sql"), include_str!("schema-3.sql")];
pub(crate) const CONNECTIONS: u32 = 8;
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone, Copy)]
pub(crate) enum Param<'a> {
    Number(i64),
    Text(&'a str),
    Bytes(&'a [u8]),
}

impl From<i64> for Param<'_> {
    fn from(number: i64) -> Self {
        Self::Number(number)
    }
}

impl<'a, T: AsRef<str> + ?Sized> From<&'a T> for Param<'a> {
    fn from(text: &'a T) -> Self {
        Self::Text(text.as_ref())
    }
}

/// Runs a statement, whose `$1`, `$2`… are the further arguments, and gives its rows.
macro_rules! sql {
    ($db:expr, $statement:expr $(, $param:expr)* $(,)?) => {
        $db.query($statement, &[$($crate::database::Param::from($param)),*])
    };
}
pub(crate) use sql;

pub(crate) struct Row(Vec<Cell>);

/// A cell of another type is a fault. Taken as empty or zero, it would pass for an answer.
impl Row {
    pub(crate) fn text(&self, column: usize) -> Result<&str> {
        ValueRef::from(&self.0[column]).as_str().map_err(Refusal::fault)
    }

    pub(crate) fn number(&self, column: usize) -> Result<i64> {
        ValueRef::from(&self.0[column]).as_i64().map_err(Refusal::fault)
    }

    pub(crate) fn parsed<T: std::str::FromStr<Err: std::error::Error>>(&self, column: usize) -> Result<T> {
        self.text(column)?.parse().map_err(Refusal::fault)
    }

    pub(crate) fn bytes(&self, column: usize) -> Result<&[u8]> {
        ValueRef::from(&self.0[column]).as_bytes().map_err(Refusal::fault)
    }
}

enum Connection {
    Sqlite(rusqlite::Connection),
    Postgres(Box<postgres::Client>),
}

pub(crate) struct Db {
    connection: Connection,
    /// While this holds, the connection is not used again: later writes would join a transaction that nobody commits.
    is_in_transaction: bool,
}

impl Db {
    pub(crate) fn query(&mut self, statement: &str, params: &[Param<'_>]) -> Result<Vec<Row>> {
        // PostgreSQL cannot store a NUL character, and both databases must behave alike.
        if params.iter().any(|param| matches!(param, Param::Text(text) if text.contains('\0'))) {
            return Err(Refusal::wrong("Text cannot hold a NUL character."));
        }
        match &mut self.connection {
            Connection::Sqlite(connection) => of_sqlite(connection, statement, params).map_err(Refusal::fault),
            Connection::Postgres(client) => of_postgres(client, statement, params).map_err(Refusal::fault),
        }
    }

    fn script(&mut self, statements: &str) -> Result<()> {
        match &mut self.connection {
            Connection::Sqlite(connection) => connection.execute_batch(statements).map_err(Refusal::fault),
            Connection::Postgres(client) => client.batch_execute(statements).map_err(Refusal::fault),
        }
    }

    /// For the few statements that differ.
    pub(crate) fn either<T>(&self, sqlite: T, postgres: T) -> T {
        if matches!(self.connection, Connection::Sqlite(_)) { sqlite } else { postgres }
    }

    /// All of `work` is on disk when this returns, or none of it.
    pub(crate) fn atomically<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.script(self.either("BEGIN IMMEDIATE", "BEGIN"))?;
        self.is_in_transaction = true;
        let outcome = work(self).and_then(|done| self.script("COMMIT").map(|()| done));
        match if outcome.is_ok() { Ok(()) } else { self.script("ROLLBACK") } {
            Ok(()) => self.is_in_transaction = false,
            Err(refusal) => tracing::error!(cause = refusal.cause, "could not roll back; the connection is closed"),
        }
        outcome
    }

    fn migrate(&mut self) -> Result<()> {
        self.script(self.either("", "SELECT pg_advisory_xact_lock(hashtext('rye_schema'))"))?;
        self.script("CREATE TABLE IF NOT EXISTS rye_schema (version BIGINT PRIMARY KEY)")?;
        let done = sql!(self, "SELECT version FROM rye_schema")?.len();
        let newer = || Refusal::new(503, "The database is of a newer format.", "Upgrade rye-registry.");
        for (script, version) in MIGRATIONS.get(done..).ok_or_else(newer)?.iter().zip(done as i64 + 1..) {
            let script = script.replace("{in 90 days}", &(crate::now() + 90 * 86_400).to_string());
            let for_postgres = script.replace("INTEGER PRIMARY KEY", "BIGSERIAL PRIMARY KEY").replace("BLOB", "BYTEA");
            self.script(
                &self.either(script.replace(" COLLATE \"C\"", ""), for_postgres.replace(" WITHOUT ROWID", "")),
            )?;
            sql!(self, "INSERT INTO rye_schema VALUES ($1)", version)?;
            // Supabase offers every table that lacks this to its anonymous role. It does not bind the owner.
            let tables = script.split("CREATE TABLE ").skip(1).filter_map(|rest| rest.split(' ').next());
            let guards =
                tables.chain(["rye_schema"]).map(|name| format!("ALTER TABLE {name} ENABLE ROW LEVEL SECURITY;"));
            self.script(&self.either(String::new(), guards.collect()))?;
        }
        Ok(())
    }
}

fn of_sqlite(connection: &rusqlite::Connection, statement: &str, params: &[Param<'_>]) -> rusqlite::Result<Vec<Row>> {
    let mut statement = connection.prepare_cached(&statement.replace('$', "?"))?;
    let bind = |param: &Param<'_>| match *param {
        Param::Number(number) => Cell::Integer(number),
        Param::Text(text) => Cell::Text(text.into()),
        Param::Bytes(bytes) => Cell::Blob(bytes.into()),
    };
    let (columns, params) = (0..statement.column_count(), rusqlite::params_from_iter(params.iter().map(bind)));
    statement
        .query_map(params, |row| columns.clone().map(|at| row.get(at)).collect::<rusqlite::Result<_>>().map(Row))?
        .collect()
}

fn of_postgres(
    client: &mut postgres::Client,
    statement: &str,
    params: &[Param<'_>],
) -> std::result::Result<Vec<Row>, postgres::Error> {
    let typed = params.iter().map(|param| -> (&(dyn ToSql + Sync), Type) {
        match param {
            Param::Number(number) => (number, Type::INT8),
            Param::Text(text) => (text, Type::TEXT),
            Param::Bytes(bytes) => (bytes, Type::BYTEA),
        }
    });
    let cell = |row: &postgres::Row, at: usize| match *row.columns()[at].type_() {
        Type::INT8 => row.try_get::<_, Option<i64>>(at).map(Cell::from),
        Type::BYTEA => row.try_get::<_, Option<Vec<u8>>>(at).map(Cell::from),
        _ => row.try_get::<_, Option<String>>(at).map(Cell::from),
    };
    let rows = client.query_typed(statement, &Vec::from_iter(typed))?;
    rows.iter()
        .map(|row| (0..row.len()).map(|at| cell(row, at)).collect::<std::result::Result<_, _>>().map(Row))
        .collect()
}

pub(crate) struct Address(String);

impl Address {
    fn open(&self) -> Result<Db> {
        let is_postgres = self.0.starts_with("postgres://") || self.0.starts_with("postgresql://");
        let connection = if is_postgres { self.postgres()? } else { self.sqlite()? };
        Ok(Db { connection, is_in_transaction: false })
    }

    fn postgres(&self) -> Result<Connection> {
        let address = lilux_postgres::Address::parse(&self.0).map_err(Refusal::fault)?;
        let mut attempts = address.attempts();
        loop {
            let mut config = postgres::Config::from(attempts.config());
            let patience = config.get_connect_timeout().copied().unwrap_or(PATIENCE);
            match config.connect_timeout(patience).connect(address.tls()) {
                Ok(client) => return Ok(Connection::Postgres(client.into())),
                Err(error) => attempts.failed(&error).map_err(Refusal::fault)?,
            }
        }
    }

    fn sqlite(&self) -> Result<Connection> {
        let path = ["sqlite://", "sqlite:"].iter().find_map(|scheme| self.0.strip_prefix(scheme)).unwrap_or(&self.0);
        if path.contains("://") || path.is_empty() || path.starts_with(":memory:") {
            return Err(Refusal::new(
                503,
                "That is no database to keep items in.",
                "Give a file, or a postgres:// URL.",
            ));
        }
        let (path, mut options) = (path.split('?').next().unwrap_or(path), std::fs::File::options());
        // The file holds private items. SQLite gives its other files the same mode.
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        match options.write(true).create_new(true).open(path) {
            Ok(_) => tracing::info!(path, "made a new database"),
            Err(error) if error.kind() == std::io::ErrorKind::AlreadyExists => {}
            Err(error) => return Err(Refusal::fault(error)),
        }
        let connection = rusqlite::Connection::open(path).map_err(Refusal::fault)?;
        connection.busy_timeout(PATIENCE).map_err(Refusal::fault)?;
        connection.set_prepared_statement_cache_capacity(64);
        let settings = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA mmap_size = 1073741824";
        connection.execute_batch(settings).map_err(Refusal::fault)?;
        Ok(Connection::Sqlite(connection))
    }
}

impl r2d2::ManageConnection for Address {
    type Connection = Db;
    type Error = std::io::Error;

    fn connect(&self) -> std::io::Result<Db> {
        self.open().map_err(|refusal| std::io::Error::other(refusal.cause.unwrap_or(refusal.message)))
    }

    fn is_valid(&self, _: &mut Db) -> std::io::Result<()> {
        Ok(())
    }

    fn has_broken(&self, db: &mut Db) -> bool {
        db.is_in_transaction || matches!(&db.connection, Connection::Postgres(client) if client.is_closed())
    }
}

pub(crate) struct Database(r2d2::Pool<Address>);

impl Database {
    /// Brings the schema up to date. Several copies may do so at once.
    pub(crate) fn open(url: &str) -> Result<Self> {
        let address = Address(url.trim().into());
        address.open()?.atomically(Db::migrate)?;
        let pool = r2d2::Pool::builder().max_size(CONNECTIONS).min_idle(Some(0)).connection_timeout(PATIENCE);
        Ok(Self(pool.build_unchecked(address)))
    }

    pub(crate) fn connect(&self) -> Result<r2d2::PooledConnection<Address>> {
        self.0.get().map_err(Refusal::fault)
    }
}
