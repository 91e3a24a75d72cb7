//! An image of providers. Its root is a plugin folder, and running it installs them into `/plugins`.

use std::{
    collections::BTreeSet,
    fs,
    io::Read,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::{
    Binary, Lock, layout,
    oci::{Image, Layer, Reference},
    package,
};

/// Hidden, so that no search for providers looks inside.
const TOOLS: &str = ".tfbridge";

/// `binaries` are installed and locked. Returns the image's digest. It blocks.
pub fn write(binaries: &[Binary], lock: &Lock, reference: Reference, file: &Path) -> Result<String> {
    ensure!(cfg!(target_os = "linux"), "the image holds this machine's binaries, so it must be made on Linux");
    let mut layers = binaries.iter().map(package_layer).collect::<Result<Vec<_>>>()?;
    let (tools, mut command) = this_program().context("cannot find the files of this program")?;
    layers.insert(0, tools);

    let scratch = tempfile::tempdir()?;
    let lock_file = scratch.path().join("tfbridge.lock");
    Lock::update(&lock_file, |it| {
        *it = lock.of_providers(binaries);
        Ok(())
    })?;
    layers.push(vec![(Path::new(TOOLS).join("tfbridge.lock"), lock_file)]);
    command.extend(["provider", "install", "--offline", "--mirror=/"].map(str::to_owned));
    command.extend([format!("--lock-file=/{TOOLS}/tfbridge.lock"), format!("--cache-dir=/{TOOLS}")]);
    command.extend(binaries.iter().map(|binary| format!("{}@{}", binary.source, binary.version)));
    let config = json!({"User": "65532:65532", "Entrypoint": command, "Cmd": ["--plugin-dir=/plugins"]});
    Image { reference, layers, config }.write(file).with_context(|| format!("cannot write {}", file.display()))
}

fn package_layer(binary: &Binary) -> Result<Layer> {
    let home = Path::new(&binary.source).join(&binary.version).join(layout::platform());
    let files = package::files(binary.path.parent().unwrap_or(&binary.path))?;
    Ok(files.into_iter().map(|(name, source)| (home.join(name), source)).collect())
}

/// The files with which it runs in an image that has nothing else, and the command that starts it there.
fn this_program() -> Result<(Layer, Vec<String>)> {
    let program = std::env::current_exe()?;
    let maps = fs::read_to_string("/proc/self/maps")?;
    let mapped = BTreeSet::from_iter(maps.lines().filter_map(|line| Some(PathBuf::from(&line[line.find('/')?..]))));
    let name = |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let libraries = Vec::from_iter(mapped.into_iter().filter(|path| *path != program && is_elf(path)));
    let inside = |library: &PathBuf| format!("/{TOOLS}/{}", name(library));

    // The loader would look for each library by a name that is only a link to its file, so it is given the files.
    let (loaders, others): (Vec<_>, Vec<_>) = libraries.iter().partition(|path| name(path).starts_with("ld-"));
    let preloaded = Vec::from_iter(others.into_iter().map(inside)).join(":");
    let mut command = match loaders.first() {
        Some(loader) => vec![inside(loader), "--preload".to_owned(), preloaded],
        None => Vec::new(),
    };
    command.push(format!("/{TOOLS}/tfbridge"));
    let files = libraries.iter().map(|path| (name(path), path.clone())).chain([("tfbridge".to_owned(), program)]);
    Ok((files.map(|(name, source)| (Path::new(TOOLS).join(name), source)).collect(), command))
}

fn is_elf(path: &Path) -> bool {
    let mut magic = [0; 4];
    fs::File::open(path).and_then(|mut file| file.read_exact(&mut magic)).is_ok() && magic == *b"\x7fELF"
}
