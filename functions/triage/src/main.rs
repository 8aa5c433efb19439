use stanch_api::Function;

fn main() -> std::process::ExitCode {
    stanch_runtime::lambda::serve(Function::Triage, stanch_triage::handle)
}
