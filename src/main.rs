//! The `tickmesh` command.

fn main() -> std::process::ExitCode {
    tickmesh::cli::main()
}
