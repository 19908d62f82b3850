//! Builds the library as a shared object, for this crate to embed. Cargo cannot depend on such a file, and
//! `cargo install` installs none.

use std::{env, error::Error, fs, path::Path, process::Command};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=library/src");
    let object = Path::new(&env::var("OUT_DIR")?).join("library.so");
    let target = env::var("TARGET")?;
    if !["x86_64-unknown-linux-gnu", "aarch64-unknown-linux-gnu"].contains(&target.as_str()) {
        return Ok(fs::write(object, [])?);
    }
    let mut rustc = Command::new(env::var("RUSTC")?);
    rustc.args([
        "library/src/lib.rs",
        "--edition=2024",
        "--crate-type=cdylib",
        "--crate-name=tailgate_yield",
    ]);
    rustc.args(["--cfg=shared_object", "--target", &target, "-o"]).arg(&object);
    // It is in the way of every launch, so it is optimised in every profile.
    rustc.args(["-Copt-level=3", "-Clto", "-Ccodegen-units=1", "-Cpanic=abort", "-Cstrip=symbols"]);
    // It is not linked to libc, so that its symbols name no version of glibc. Before 2.34, these two have some of them.
    rustc.arg("-Clink-args=-Wl,-Bsymbolic,-z,nodelete,--no-as-needed -l:libdl.so.2 -l:libpthread.so.0");
    rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    if rustc.status()?.success() { Ok(()) } else { Err("cannot build the library".into()) }
}
