//! A team's shared vectors, in PostgreSQL with pgvector.
//!
//! Ranking stays on each machine: everyone has a different set of items, and an exact scan of
//! one's own beats an approximate one of everybody's. The store holds digests and vectors, no text.
//! No statement is prepared under a name, so a pooler in transaction mode works.

use std::{sync::Arc, time::Duration};

use lilux_postgres::Address;
use tokio::sync::Mutex;
use tokio_postgres::{Client, types::Type};

use crate::{Call, Code, Error, Result, search::card::Key};

const CONNECT_PATIENCE: Duration = Duration::from_secs(5);
const QUERY_PATIENCE: Duration = Duration::from_secs(30);

/// One batch is one transaction. It is under a lock, since two `CREATE … IF NOT EXISTS` at once can still collide.
/// Supabase grants each new table to the roles of its public API, which sign in as one role and then take on another.
const SCHEMA: &str = "SELECT pg_advisory_xact_lock(hashtext('lilux_vectors_v1'));
    CREATE EXTENSION IF NOT EXISTS vector;
    CREATE TABLE IF NOT EXISTS lilux_vectors_v1
        (model text, content bytea, embedding vector NOT NULL, PRIMARY KEY (model, content));
    ALTER TABLE lilux_vectors_v1 ENABLE ROW LEVEL SECURITY;
    DROP POLICY IF EXISTS members ON lilux_vectors_v1;
    CREATE POLICY members ON lilux_vectors_v1
        USING (current_user = session_user AND current_user NOT IN ('anon', 'authenticated'))";
/// Whether there is nothing that this role could add of that. A member may use a table that they cannot alter.
const IS_READY: &str = "SELECT FROM pg_class
    WHERE oid = to_regclass('lilux_vectors_v1') AND (relrowsecurity OR NOT pg_has_role(relowner, 'USAGE'))";

pub(super) struct Postgres {
    address: Address,
    client: Mutex<Option<Arc<Client>>>,
}

fn trouble(cause: &dyn std::error::Error) -> Error {
    let cause = cause.source().unwrap_or(cause);
    let hint = "Check VECTOR_DB_URL, and that the database has the pgvector extension.";
    Error::new(Code::Failed, format!("The vector database failed: {cause}."), hint)
}

impl Postgres {
    pub(super) fn connect(url: &str, call: &Call) -> Result<Self> {
        let store = Self { address: Address::parse(url).map_err(|error| trouble(&error))?, client: Mutex::default() };
        store.with_client(call, async |_| Ok(())).map(|()| store)
    }

    /// Connects again if the connection was lost.
    fn with_client<T>(
        &self,
        call: &Call,
        work: impl AsyncFnOnce(&Client) -> Result<T, tokio_postgres::Error>,
    ) -> Result<T> {
        let run = async {
            let mut known = self.client.lock().await;
            let client = match known.take().filter(|client| !client.is_closed()) {
                Some(client) => client,
                None => {
                    tokio::time::timeout(CONNECT_PATIENCE, self.open()).await.map_err(|error| trouble(&error))??
                }
            };
            let outcome = tokio::time::timeout(QUERY_PATIENCE, work(&client)).await.map_err(|error| trouble(&error))?;
            *known = Some(client);
            outcome.map_err(|error| trouble(&error))
        };
        call.wait(run)
    }

    async fn open(&self) -> Result<Arc<Client>> {
        let mut attempts = self.address.attempts();
        let (client, connection) = loop {
            match attempts.config().connect(self.address.tls()).await {
                Ok(connected) => break connected,
                Err(error) => attempts.failed(&error).map_err(|error| trouble(&error))?,
            }
        };
        tokio::spawn(connection);
        if client.query_typed(IS_READY, &[]).await.map_err(|error| trouble(&error))?.is_empty() {
            client.batch_execute(SCHEMA).await.map_err(|error| trouble(&error))?;
        }
        Ok(client.into())
    }

    pub(super) fn get(&self, model: &str, keys: &[Key], call: &Call) -> Result<Vec<(Key, Vec<f32>)>> {
        let keys: Vec<_> = keys.iter().map(Key::as_slice).collect();
        let query = "SELECT content, embedding::real[] FROM lilux_vectors_v1 WHERE model = $1 AND content = ANY($2)";
        let rows = self.with_client(call, async |client| {
            client.query_typed(query, &[(&model, Type::TEXT), (&keys, Type::BYTEA_ARRAY)]).await
        })?;
        Ok(rows
            .iter()
            .filter_map(|row| Some((row.try_get::<_, &[u8]>(0).ok()?.try_into().ok()?, row.try_get(1).ok()?)))
            .collect())
    }

    pub(super) fn put(&self, model: &str, vectors: &[(Key, Vec<f32>)], call: &Call) -> Result<()> {
        // Rows are inserted in order, so that two members who insert the same ones cannot deadlock.
        let query = "INSERT INTO lilux_vectors_v1 SELECT $1, content, embedding::vector
            FROM unnest($2::bytea[], $3::text[]) AS given (content, embedding) ORDER BY content ON CONFLICT DO NOTHING";
        let (keys, texts): (Vec<_>, Vec<_>) =
            vectors.iter().map(|(key, vector)| (key.as_slice(), format!("{vector:?}"))).unzip();
        if keys.is_empty() {
            return Ok(());
        }
        self.with_client(call, async |client| {
            client
                .query_typed(query, &[(&model, Type::TEXT), (&keys, Type::BYTEA_ARRAY), (&texts, Type::TEXT_ARRAY)])
                .await
        })
        .map(drop)
    }
}
