//! Alertmanager's call: each alert that fires becomes a signal for `detect`.

use aws_lc_rs::constant_time::verify_slices_are_equal;
use http::{StatusCode, header::AUTHORIZATION};
use secrecy::ExposeSecret;
use stanch_api::{Function, Message, SecretKeyRef, names};
use stanch_decide::detection::alert::Alerts;
use stanch_runtime::{Context, SecretError, queue::Queues};

use crate::{Call, Reply, UNAUTHORIZED};

const MAX_ALERTS: usize = 2000;

pub async fn handle(
    context: &Context,
    queues: &dyn Queues,
    call: &Call<'_>,
) -> anyhow::Result<Reply> {
    if !is_authentic(context, call).await? {
        return Ok(UNAUTHORIZED);
    }
    let Ok(body) = serde_json::from_slice::<Alerts>(call.body) else {
        return Ok((
            StatusCode::BAD_REQUEST,
            "the body is not Alertmanager's JSON",
        ));
    };
    if body.alerts.len() > MAX_ALERTS {
        return Ok((
            StatusCode::PAYLOAD_TOO_LARGE,
            "over 2000 alerts: set max_alerts on the receiver",
        ));
    }
    let messages = body
        .signals(context.now())
        .into_iter()
        .map(Message::Signals);
    // A failure here is a 503, which Alertmanager retries.
    queues.send(Function::Detect, messages.collect()).await?;
    Ok((StatusCode::ACCEPTED, "accepted"))
}

/// Without the Secret, no call is.
async fn is_authentic(context: &Context, call: &Call<'_>) -> anyhow::Result<bool> {
    let header = call
        .headers
        .get(AUTHORIZATION)
        .and_then(|value| value.to_str().ok());
    let bearer = header
        .and_then(|header| header.split_once(' '))
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
    let Some((_, given)) = bearer else {
        return Ok(false);
    };
    let reference = SecretKeyRef {
        name: names::ALERTMANAGER_SECRET.into(),
        key: "token".into(),
    };
    match context.cluster.secret(&reference).await {
        Ok(token) => Ok(verify_slices_are_equal(
            token.expose_secret().as_bytes(),
            given.trim().as_bytes(),
        )
        .is_ok()),
        Err(SecretError::Unreadable(error)) => Err(error.into()),
        Err(error) => {
            tracing::warn!(%error, "refused a call from Alertmanager");
            Ok(false)
        }
    }
}
