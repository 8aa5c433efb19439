//! Slack's Web API under a bot's token: one thread for each incident.

use secrecy::SecretString;
use serde_json::{Value, json};
use stanch_api::{SlackBot, Thread};
use stanch_decide::notify::{Notice, RATE_LIMITED, format};

use crate::{failure::Failure, http::Receiver};

/// Why a message cannot be edited, though its thread can still be answered.
const UNEDITABLE: [&str; 2] = ["cant_update_message", "edit_window_closed"];
/// Why a thread is lost, so that a new one has to start.
const LOST: [&str; 4] = [
    "message_not_found",
    "channel_not_found",
    "is_archived",
    "cannot_reply_to_message",
];

pub struct Bot {
    api: Receiver,
    channel: String,
}

impl Bot {
    pub fn new(
        bot: &SlackBot,
        token: &SecretString,
        ca_bundle: Option<&str>,
    ) -> Result<Self, Failure> {
        let api = Receiver::new(&bot.api_url.as_str().into(), ca_bundle)?;
        Ok(Self {
            api: api.with_bearer(token)?,
            channel: bot.channel.clone(),
        })
    }

    /// Slack refuses with status 200, so the inner error is its code.
    async fn call(&self, method: &str, body: &Value) -> Result<Result<Value, String>, Failure> {
        let mut reply = self.api.call(method, body.to_string()).await?;
        Ok(match reply["error"].take() {
            _ if reply["ok"] == true => Ok(reply),
            Value::String(code) => Err(code),
            _ => Err(String::new()),
        })
    }

    pub async fn check(&self) -> Result<(), Failure> {
        let reply = self.call("auth.test", &json!({})).await?;
        reply.map(drop).map_err(|code| refusal(&code))
    }

    /// Gives the first message of the thread, if this starts one.
    pub async fn send(&self, notice: &Notice, thread: &Thread) -> Result<Option<String>, Failure> {
        if let Some((channel, ts)) = thread.message.as_deref().and_then(|it| it.split_once('/')) {
            match self.follow_up(notice, channel, ts).await? {
                Ok(()) => return Ok(None),
                Err(code) if LOST.contains(&code.as_str()) => {}
                Err(code) => return Err(refusal(&code)),
            }
        }
        let mut body = format::slack(notice);
        body["channel"] = self.channel.as_str().into();
        let reply = self.call("chat.postMessage", &body).await?;
        let reply = reply.map_err(|code| refusal(&code))?;
        // An edit needs the channel's ID, where a post also takes its name.
        let place = reply["channel"].as_str().zip(reply["ts"].as_str());
        Ok(place.map(|(channel, ts)| format!("{channel:.32}/{ts:.32}")))
    }

    /// The edit comes first, because only it is harmless to repeat.
    async fn follow_up(
        &self,
        notice: &Notice,
        channel: &str,
        ts: &str,
    ) -> Result<Result<(), String>, Failure> {
        let whole = format::slack(notice);
        let edit = json!({
            "channel": channel, "ts": ts, "text": whole["text"], "blocks": whole["blocks"], "parse": "none",
        });
        if let Err(code) = self.call("chat.update", &edit).await?
            && !UNEDITABLE.contains(&code.as_str())
        {
            return Ok(Err(code));
        }
        let mut reply = format::slack_reply(notice);
        (reply["channel"], reply["thread_ts"]) = (channel.into(), ts.into());
        Ok(self.call("chat.postMessage", &reply).await?.map(drop))
    }
}

fn refusal(code: &str) -> Failure {
    let (reason, cure) = match code {
        "ratelimited" | "rate_limited" => (RATE_LIMITED, ""),
        "invalid_auth" | "not_authed" | "account_inactive" | "token_revoked" | "token_expired" => {
            ("Rejected", ": check the bot's token, which may be revoked")
        }
        "missing_scope" => ("Rejected", ": give the app the scope chat:write"),
        "channel_not_found" | "not_in_channel" | "is_archived" => {
            ("Rejected", ": check the channel, and invite the bot to it")
        }
        "invalid_blocks" | "invalid_blocks_format" | "msg_too_long" | "msg_blocks_too_long" => {
            ("Refused", "")
        }
        _ => ("ReceiverFailed", ""),
    };
    // Whatever is not a code may quote the request.
    let is_code =
        (1..=64).contains(&code.len()) && code.bytes().all(|b| b.is_ascii_lowercase() || b == b'_');
    let code = if is_code { code } else { "with an error" };
    Failure {
        is_about_message: reason == "Refused",
        ..Failure::new(reason, format!("Slack answered {code}{cure}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_names_its_cure_and_quotes_nothing_but_a_code() {
        for (code, reason, words) in [
            ("token_revoked", "Rejected", "check the bot's token"),
            ("not_in_channel", "Rejected", "invite the bot"),
            ("missing_scope", "Rejected", "chat:write"),
            ("ratelimited", RATE_LIMITED, "ratelimited"),
            ("invalid_blocks", "Refused", "invalid_blocks"),
            (
                "bad header: Bearer 1",
                "ReceiverFailed",
                "answered with an error",
            ),
        ] {
            let failure = refusal(code);
            assert_eq!(failure.reason, reason);
            assert!(failure.message.contains(words), "{}", failure.message);
        }
    }
}
