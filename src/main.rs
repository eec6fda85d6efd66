//! The `raybatch` command.

fn main() -> std::process::ExitCode {
    raybatch::cli::run(std::env::args_os().collect()).into()
}
