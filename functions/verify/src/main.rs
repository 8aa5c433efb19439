fn main() -> std::process::ExitCode {
    stanch_runtime::lambda::serve(stanch_api::Function::Verify, stanch_verify::handle)
}
