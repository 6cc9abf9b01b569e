//! Tells a call's work that its result has been written to the client, which `rmcp` does after the handler returns.

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use rmcp::{
    RoleServer,
    model::{ClientJsonRpcMessage, RequestId, ServerJsonRpcMessage},
    transport::Transport,
};

use crate::execution::Delivery;

/// A reply that has not come up for writing by now was dropped, as that of a cancelled call is.
const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct Deliveries {
    due: Mutex<HashMap<RequestId, Delivery>>,
    under_way: tokio::sync::Mutex<()>,
}

impl Deliveries {
    pub(super) fn expect(self: &Arc<Self>, id: RequestId, delivery: Delivery) {
        if delivery.is_awaited() {
            self.due.lock().insert(id.clone(), delivery);
            let deliveries = self.clone();
            tokio::spawn(async move {
                tokio::time::sleep(PATIENCE).await;
                deliveries.due.lock().remove(&id);
            });
        }
    }

    /// A client that has read a reply must find its delivery confirmed when it calls again.
    pub(super) async fn settled(&self) {
        drop(self.under_way.lock().await);
    }
}

pub(super) struct Confirming<T>(pub(super) T, pub(super) Arc<Deliveries>);

impl<T: Transport<RoleServer>> Transport<RoleServer> for Confirming<T> {
    type Error = T::Error;

    fn send(&mut self, message: ServerJsonRpcMessage) -> impl Future<Output = Result<(), T::Error>> + Send + 'static {
        let delivery = match &message {
            ServerJsonRpcMessage::Response(reply) => self.1.due.lock().remove(&reply.id),
            _ => None,
        };
        let (sent, deliveries) = (self.0.send(message), self.1.clone());
        async move {
            let Some(delivery) = delivery else { return sent.await };
            let _turn = deliveries.under_way.lock().await;
            sent.await.map(|()| delivery.confirm())
        }
    }

    fn receive(&mut self) -> impl Future<Output = Option<ClientJsonRpcMessage>> + Send {
        self.0.receive()
    }

    fn close(&mut self) -> impl Future<Output = Result<(), T::Error>> + Send {
        self.0.close()
    }
}
