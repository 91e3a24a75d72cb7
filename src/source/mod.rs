//! Where something was written, and errors in the files themselves.

pub mod scalar;
pub mod text;
pub mod yaml;

use std::{fmt, sync::Arc};

use crate::value::{Path, Step};

/// The line of a value and of everything in it.
#[derive(Clone, Debug, Default)]
pub struct Lines {
    pub line: usize,
    /// Where the value was written, if that may be another file than the object's.
    pub file: Option<Arc<str>>,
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

#[derive(Clone, Debug)]
pub struct Origin {
    pub file: Arc<str>,
    pub lines: Lines,
}

impl Origin {
    /// `FILE:LINE` of a field, or of as much of its path as was written.
    pub fn place(&self, field: &str) -> String {
        let path: Path = field.parse().unwrap_or_default();
        let written = path.iter().scan(&self.lines, |lines, step| {
            *lines = lines.child(step)?;
            Some(*lines)
        });
        let lines = written.last().unwrap_or(&self.lines);
        format!("{}:{}", lines.file.as_ref().unwrap_or(&self.file), lines.line)
    }

    pub fn error(&self, field: &str, complaint: impl fmt::Display) -> SourceError {
        let message = if field.is_empty() { complaint.to_string() } else { format!("{field}: {complaint}") };
        SourceError { place: self.place(field), message }
    }
}

/// Something wrong with the files themselves. Nothing runs while there is one.
#[derive(Debug, thiserror::Error)]
#[error("{place}: {message}")]
pub struct SourceError {
    pub place: String,
    pub message: String,
}
