//! The `bnlang` command.

fn main() -> std::process::ExitCode {
    bnlang::cli::main()
}
