//! The webhook behind a Lambda function URL.

use aws_lambda_events::lambda_function_urls::{
    LambdaFunctionUrlRequest, LambdaFunctionUrlResponse,
};
use base64::{Engine, prelude::BASE64_STANDARD};
use lambda_runtime::{Error, LambdaEvent, service_fn};
use stanch_api::Function;
use stanch_runtime::{lambda, queue::SqsQueues};
use stanch_webhook::Call;

fn main() -> std::process::ExitCode {
    lambda::start(Function::Webhook, async |context| {
        let queues = SqsQueues::from_environment().await?;
        let on_call = service_fn(async |event: LambdaEvent<LambdaFunctionUrlRequest>| {
            let request = event.payload;
            let text = request.body.unwrap_or_default();
            let body = if request.is_base64_encoded {
                BASE64_STANDARD.decode(text)?
            } else {
                text.into_bytes()
            };
            let call = Call {
                method: &request
                    .request_context
                    .http
                    .method
                    .unwrap_or_default()
                    .parse()?,
                path: &request.raw_path.unwrap_or_default(),
                headers: &request.headers,
                body: &body,
            };
            let (status, text) = stanch_webhook::handle(&context, &queues, call).await;
            let mut response = LambdaFunctionUrlResponse::default();
            response.status_code = status.as_u16().into();
            response.body = Some(text.to_owned());
            Ok::<_, Error>(response)
        });
        lambda_runtime::run(on_call)
            .await
            .map_err(anyhow::Error::from_boxed)
    })
}
