//! The text of a file, within a limit.

use std::io::Read;

use super::{Location, SourceError, SourceFile, files::read_within};

pub fn read(name: &str, source: impl Read, max_mib: u64) -> Result<SourceFile, SourceError> {
    let refusal = |message: String| Location::named(name).error(message);
    let bytes = read_within(source, max_mib << 20).map_err(|error| refusal(format!("cannot read: {error}")))?;
    let bytes = bytes.ok_or_else(|| refusal(format!("is larger than the limit of {max_mib} MiB; split it")))?;
    let (text, encoding, malformed) = encoding_rs::UTF_8.decode(&bytes);
    if malformed {
        let line = text.lines().take_while(|line| !line.contains(char::REPLACEMENT_CHARACTER)).count() + 1;
        let message = format!("is not valid {} text; save the file as UTF-8", encoding.name());
        return Err(SourceFile::named(name).at(line).error(message));
    }
    Ok(SourceFile::new(name, text))
}
