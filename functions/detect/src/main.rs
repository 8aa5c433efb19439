fn main() -> std::process::ExitCode {
    stanch_runtime::lambda::serve(stanch_api::Function::Detect, stanch_detect::handle)
}
