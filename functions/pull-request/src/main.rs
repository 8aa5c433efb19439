fn main() -> std::process::ExitCode {
    stanch_runtime::lambda::serve(
        stanch_api::Function::PullRequest,
        stanch_pull_request::handle,
    )
}
