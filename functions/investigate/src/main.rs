fn main() -> std::process::ExitCode {
    stanch_runtime::lambda::serve(
        stanch_api::Function::Investigate,
        stanch_investigate::handle,
    )
}
