//! Generates the gRPC bindings, and names the commit. protox parses the `.proto` files, so no protoc is needed.

use std::{
    env,
    error::Error,
    fs,
    path::{Path, PathBuf},
    process::Command,
};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=proto");
    let commit = commit().unwrap_or_else(|| "unknown commit".to_owned());
    println!("cargo::rustc-env=TFBRIDGE_VERSION={} ({commit})", env::var("CARGO_PKG_VERSION")?);
    plugin_clients()?;
    bridge_api()
}

fn commit() -> Option<String> {
    println!("cargo::rerun-if-env-changed=TFBRIDGE_COMMIT");
    if let Some(given) = env::var("TFBRIDGE_COMMIT").ok().filter(|given| !given.is_empty()) {
        return Some(given);
    }
    // Without --git-dir, a copy of the source inside another repository would get that one's commit.
    let git = |words: &[&str]| {
        let output = Command::new("git").args(["--git-dir=.git", "rev-parse"]).args(words).output().ok()?;
        output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned())
    };
    // The log of HEAD grows with each commit and each checkout.
    for file in ["HEAD", "logs/HEAD"] {
        if let Some(path) = git(&["--git-path", file]).filter(|path| Path::new(path).exists()) {
            println!("cargo::rerun-if-changed={path}");
        }
    }
    git(&["--short=7", "HEAD"])
}

/// Messages hold secrets, so none of them gets a `Debug`.
fn bindings() -> tonic_prost_build::Builder {
    tonic_prost_build::configure().btree_map(".").skip_debug(["."]).emit_rerun_if_changed(false)
}

fn plugin_clients() -> Result<(), Box<dyn Error>> {
    let files = protox::compile(["plugin.proto", "tfplugin5.proto", "tfplugin6.proto"], ["proto"])?;
    Ok(bindings().build_server(false).build_transport(false).compile_fds(files)?)
}

fn bridge_api() -> Result<(), Box<dyn Error>> {
    let mut compiler = protox::Compiler::new(["proto"])?;
    compiler.include_source_info(true).include_imports(true).open_file("tfbridge/v1/bridge.proto")?;
    let descriptor = PathBuf::from(env::var("OUT_DIR")?).join("tfbridge_descriptor.bin");
    fs::write(descriptor, compiler.encode_file_descriptor_set())?;
    Ok(bindings().compile_fds(compiler.file_descriptor_set())?)
}
