//! Reads a Terraform state file.

use std::{fs::File, io, path::Path};

use crate::{
    source::{Location, SourceError, text},
    statefile::StateFile,
};

const MAX_STATE_MIB: u64 = 256;

pub fn name(file: &Path) -> String {
    if file == Path::new("-") { "<stdin>".to_owned() } else { file.display().to_string() }
}

/// `-` is standard input.
pub fn read(file: &Path) -> Result<StateFile, Vec<SourceError>> {
    let location = Location::named(name(file));
    let source: Box<dyn io::Read> = match file == Path::new("-") {
        true => Box::new(io::stdin()),
        false => Box::new(File::open(file).map_err(|error| vec![location.error(format!("cannot read: {error}"))])?),
    };
    let contents = text::read(&name(file), source, MAX_STATE_MIB).map_err(|error| vec![error])?;
    StateFile::parse(contents.text())
        .map_err(|complaints| complaints.into_iter().map(|it| location.error(it)).collect())
}
