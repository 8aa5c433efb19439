use stanch_api::Function;

fn main() -> std::process::ExitCode {
    stanch_runtime::lambda::serve(Function::Notify, stanch_notify::handle)
}
