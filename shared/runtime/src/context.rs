//! What a host gives a function, and the one way in which both hosts call it.

use std::{panic::AssertUnwindSafe, sync::Arc};

use futures::{FutureExt, future::BoxFuture};
use jiff::Timestamp;
use stanch_api::{Function, Message};
use stanch_redact::Redacted;
use tracing::Instrument;

use crate::{Clock, Cluster};

#[derive(Clone)]
pub struct Context {
    pub function: Function,
    pub cluster: Cluster,
    pub clock: Clock,
}

impl Context {
    pub fn now(&self) -> Timestamp {
        self.clock.now()
    }
}

type Handle = dyn Fn(Context, Message) -> BoxFuture<'static, anyhow::Result<()>> + Send + Sync;

/// A function bound to its context.
#[derive(Clone)]
pub struct Handler {
    context: Context,
    handle: Arc<Handle>,
}

impl Handler {
    pub fn new<F>(
        context: Context,
        handle: impl Fn(Context, Message) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = anyhow::Result<()>> + Send + 'static,
    {
        Self {
            context,
            handle: Arc::new(move |context, message| handle(context, message).boxed()),
        }
    }

    pub fn function(&self) -> Function {
        self.context.function
    }

    /// Handles one message, and says whether it is done with. A panic fails that message alone.
    pub async fn call(&self, message: Message) -> bool {
        // A function records `incident` on the current span once it knows it.
        let span = tracing::info_span!(
            "handle",
            function = self.function().name(),
            object = message.subject(),
            incident = tracing::field::Empty
        );
        let handled = AssertUnwindSafe((self.handle)(self.context.clone(), message)).catch_unwind();
        let error = match handled.instrument(span.clone()).await {
            Ok(Ok(())) => return true,
            Ok(Err(error)) => Redacted::new(format!("{error:#}")),
            Err(_) => Redacted::new("the function panicked"),
        };
        tracing::error!(parent: &span, %error, "the message failed");
        false
    }
}
