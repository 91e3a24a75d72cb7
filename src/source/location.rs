//! Where something was written, and what is wrong there.

use std::{
    fmt,
    sync::{Arc, OnceLock},
};

/// A file as it was read. Clones share the text.
///
/// An error is shown with its line long after the reading, when the file may have changed and standard input is
/// spent. So every location keeps the text alive.
#[derive(Clone)]
pub struct SourceFile(Arc<Contents>);

struct Contents {
    name: String,
    text: String,
    lines: OnceLock<Vec<String>>,
}

impl SourceFile {
    pub fn new(name: impl Into<String>, text: impl Into<String>) -> Self {
        Self(Arc::new(Contents { name: name.into(), text: text.into(), lines: OnceLock::new() }))
    }

    /// For a file that could not be read, or an input that is no file.
    pub fn named(name: impl Into<String>) -> Self {
        Self::new(name, "")
    }

    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// May hold secrets, as may [`Self::lines`].
    pub fn text(&self) -> &str {
        &self.0.text
    }

    pub fn lines(&self) -> &[String] {
        self.0.lines.get_or_init(|| self.text().lines().map(str::to_owned).collect())
    }

    /// Lines count from 1.
    pub fn at(&self, line: usize) -> Location {
        Location { file: self.clone(), line: Some(line) }
    }
}

impl From<&str> for SourceFile {
    fn from(name: &str) -> Self {
        Self::named(name)
    }
}

/// Leaves out the text, which may hold secrets.
impl fmt::Debug for SourceFile {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.name().fmt(out)
    }
}

/// A line of a file, a whole file, or an input such as `--var x`. Prints as `FILE:LINE`, or as the name alone.
#[derive(Clone, Debug)]
pub struct Location {
    pub file: SourceFile,
    pub line: Option<usize>,
}

impl Location {
    /// A whole file or folder, a flag or an environment variable.
    pub fn named(name: impl fmt::Display) -> Self {
        Self { file: SourceFile::named(name.to_string()), line: None }
    }

    pub fn error(&self, message: impl fmt::Display) -> SourceError {
        SourceError { location: self.clone(), field: String::new(), message: message.to_string() }
    }

    /// An error whose message starts with its field.
    pub fn field_error(&self, field: &str, complaint: impl fmt::Display) -> SourceError {
        SourceError { field: field.to_owned(), ..self.error(format!("{field}: {complaint}")) }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            Some(line) => write!(out, "{}:{line}", self.file.name()),
            None => out.write_str(self.file.name()),
        }
    }
}

/// Something wrong with the files themselves. Nothing runs while there is one.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{location}: {message}")]
pub struct SourceError {
    pub location: Location,
    /// The path of the field or the name of the argument at fault, or empty.
    pub field: String,
    /// Whole: it names the field, if there is one.
    pub message: String,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_keeps_its_parts_and_never_prints_the_text() {
        let error = SourceFile::new("a:1", "password: hunter2").at(1).field_error("a: b", "is wrong");
        assert_eq!((error.to_string().as_str(), error.field.as_str()), ("a:1:1: a: b: is wrong", "a: b"));
        assert!(!format!("{error:?}").contains("hunter2"));
        assert_eq!(Location::named("--var x").error("is wrong").to_string(), "--var x: is wrong");
    }
}
