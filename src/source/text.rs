//! The text of a file, within a limit.

use std::io::Read;

use super::SourceError;

pub fn text_of(name: &str, source: impl Read, max_mib: u64) -> Result<String, SourceError> {
    let refusal = |message| SourceError { place: name.to_owned(), message };
    let mut bytes = Vec::new();
    let limit = max_mib << 20;
    source.take(limit + 1).read_to_end(&mut bytes).map_err(|error| refusal(format!("cannot read: {error}")))?;
    if bytes.len() as u64 > limit {
        return Err(refusal(format!("is larger than the limit of {max_mib} MiB; split it")));
    }
    let (text, encoding, malformed) = encoding_rs::UTF_8.decode(&bytes);
    if malformed {
        let line = text.lines().take_while(|line| !line.contains(char::REPLACEMENT_CHARACTER)).count() + 1;
        let message = format!("is not valid {} text; save the file as UTF-8", encoding.name());
        return Err(SourceError { place: format!("{name}:{line}"), message });
    }
    crate::ui::excerpt::remember(name, &text);
    Ok(text.into_owned())
}
