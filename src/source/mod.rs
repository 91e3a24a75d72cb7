//! The user's files as data: their text, the line of each value, and the errors that point there.
//!
//! Nothing here opens a file or prints. Bytes come from a reader or through [`files::Files`], `text` decodes them to a
//! [`SourceFile`], and `yaml` parses that to JSON with its [`Lines`]. An object keeps those as its [`Origin`], which
//! gives the [`Location`] of any field.

pub mod files;
mod location;
pub mod module;
pub mod scalar;
pub mod text;
pub mod yaml;

use std::fmt;

pub use location::{Location, SourceError, SourceFile};

use crate::value::{Path, Step};

/// The line of a value and of everything in it.
#[derive(Clone, Debug, Default)]
pub struct Lines {
    pub line: usize,
    /// Where the value was written, if that may be another file than the object's.
    pub file: Option<SourceFile>,
    /// The value was kept as text, although it had no quotes and looks like a number or a bool.
    pub doubtful: bool,
    pub children: Vec<(Step, Lines)>,
}

impl Lines {
    pub fn has_doubts(&self) -> bool {
        self.doubtful || self.children.iter().any(|(_, child)| child.has_doubts())
    }

    pub fn child(&self, step: &Step) -> Option<&Lines> {
        self.children.iter().find(|(key, _)| key == step).map(|(_, lines)| lines)
    }
}

/// Where an object and its fields were written.
#[derive(Clone, Debug)]
pub struct Origin {
    pub file: SourceFile,
    pub lines: Lines,
}

impl Origin {
    /// The line of a field, or of as much of its path as was written.
    pub fn location(&self, field: &str) -> Location {
        let path: Path = field.parse().unwrap_or_default();
        let written = path.iter().scan(&self.lines, |lines, step| {
            *lines = lines.child(step)?;
            Some(*lines)
        });
        let lines = written.last().unwrap_or(&self.lines);
        // An object that comes from no file has no lines.
        Location {
            file: lines.file.as_ref().unwrap_or(&self.file).clone(),
            line: Some(lines.line).filter(|it| *it > 0),
        }
    }

    /// An empty field stands for the whole object.
    pub fn error(&self, field: &str, complaint: impl fmt::Display) -> SourceError {
        let location = self.location(field);
        if field.is_empty() { location.error(complaint) } else { location.field_error(field, complaint) }
    }
}
