fn main() -> std::process::ExitCode {
    stanch_runtime::lambda::serve(stanch_api::Function::Policy, stanch_policy::handle)
}
