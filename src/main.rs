//! The `tickmesh` command.

mod allocator;

#[global_allocator]
static ALLOCATOR: allocator::Allocator = allocator::Allocator;

fn main() -> std::process::ExitCode {
    if std::env::args_os().any(|argument| argument == "--json") {
        allocator::refuse_in_json();
    }
    tickmesh::cli::main()
}
