//! The file of `--ids`.

use std::{collections::HashSet, fs::File, io, path::Path};

use crate::source::{Location, SourceError, text};

const MAX_FILE_MIB: u64 = 16;

/// Each ID once, with where it first stands.
pub type Ids = Vec<(Location, String)>;

pub fn read(path: &Path) -> Result<Ids, SourceError> {
    let name = path.display().to_string();
    let file = match name.as_str() {
        "-" => text::read("<stdin>", io::stdin(), MAX_FILE_MIB)?,
        _ => {
            let file =
                File::open(path).map_err(|error| Location::named(&name).error(format!("cannot read: {error}")))?;
            text::read(&name, file, MAX_FILE_MIB)?
        }
    };
    let ids = Vec::from_iter(split(file.text()).map(|(line, id)| (file.at(line), id.to_owned())));
    if ids.is_empty() { Err(Location { file, line: None }.error("holds no IDs")) } else { Ok(ids) }
}

/// An ID may hold spaces and commas. The aws command line puts tabs between the items of a list.
fn split(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let mut seen = HashSet::new();
    let lines = (1..).zip(text.lines().flat_map(|line| line.split('\r')));
    let lines = lines.filter(|(_, line)| !line.trim_start().starts_with('#'));
    let ids = lines.flat_map(|(number, line)| line.split('\t').map(move |id| (number, id.trim())));
    ids.filter(move |(_, id)| !id.is_empty() && seen.insert(*id))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn comments_blanks_and_repeats_are_left_out() {
        let found = Vec::from_iter(split("# ours\r\n a b,c \r\n\nd#e\tf\na b,c\rg"));
        assert_eq!(found, [(2, "a b,c"), (4, "d#e"), (4, "f"), (6, "g")]);
    }
}
