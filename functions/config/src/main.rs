fn main() -> std::process::ExitCode {
    stanch_runtime::lambda::serve(stanch_api::Function::Config, stanch_config::handle)
}
