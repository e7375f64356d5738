//! Rebuilds when an embedded model or scenario changes, which `include_dir` cannot ask for.

fn main() {
    println!("cargo::rerun-if-changed=models");
    println!("cargo::rerun-if-changed=scenarios");
}
