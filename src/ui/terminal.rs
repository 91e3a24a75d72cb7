//! Writing to people and to pipes. A closed stream is no reason to stop in the middle of an apply.

use std::{
    fmt::Write as _,
    io::{self, ErrorKind, Write},
    path::Path,
};

use anstyle::{AnsiColor, Style};
use serde_json::{Value as Json, json};

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GREEN: Style = AnsiColor::Green.on_default();
pub const YELLOW: Style = AnsiColor::Yellow.on_default();
pub const RED: Style = AnsiColor::Red.on_default();

/// Control characters, and those that reorder text or break lines.
fn is_unsafe(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Escapes what a terminal would act on, except line feeds. JSON stays valid and equal.
pub fn harmless(text: &str) -> String {
    text.chars().fold(String::with_capacity(text.len()), |mut safe, c| {
        if is_unsafe(c) && c != '\n' {
            let _ = write!(safe, "\\u{:04x}", u32::from(c));
        } else {
            safe.push(c);
        }
        safe
    })
}

/// A path as a shell takes it.
pub fn shell_word(path: &Path) -> String {
    let text = path.display().to_string();
    let is_plain = text.chars().all(|c| c.is_alphanumeric() || "-_./".contains(c));
    if is_plain { text } else { format!("'{}'", text.replace('\'', r"'\''")) }
}

/// Any text, made harmless and styled. The streams drop styles where they are not wanted.
pub fn paint(style: Style, text: &str) -> String {
    format!("{style}{}{style:#}", harmless(text))
}

/// Writes text that is already harmless to standard output.
pub fn print(text: &str) -> io::Result<()> {
    let mut out = anstream::stdout().lock();
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written,
    }
}

/// Writes text that is already harmless to standard error.
pub fn tell(text: &str) {
    let _ = anstream::stderr().lock().write_all(text.as_bytes());
}

pub fn note(message: &str) {
    tell(&format!("{} {}\n", paint(BOLD, "note:"), harmless(message)));
}

pub fn warn(message: &str) {
    tell(&format!("{} {}\n", paint(YELLOW.bold(), "warning:"), harmless(message)));
}

pub fn error(message: &str) {
    tell(&format!("{} {}\n", paint(RED.bold(), "error:"), harmless(message)));
}

pub fn print_json(json: &Json) -> io::Result<()> {
    print(&harmless(&format!("{json:#}\n")))
}

pub fn list(items: Vec<Json>) -> Json {
    let mut list = json!({"apiVersion": "v1", "kind": "List"});
    list["items"] = items.into();
    list
}

pub fn print_list(items: Vec<Json>) -> io::Result<()> {
    print_json(&list(items))
}

/// Anything but yes, the end of input included, is no.
pub async fn confirm(question: &str) -> bool {
    tell(&format!("{} [yes/no] ", paint(BOLD, question)));
    let answer = tokio::task::spawn_blocking(|| io::stdin().lines().next()?.ok()).await;
    answer.ok().flatten().is_some_and(|answer| matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escaping_leaves_json_equal() {
        let value = json!("é\u{1b}[2J\u{9b}\u{7f}\u{202e}\r\n");
        let safe = harmless(&value.to_string());
        assert!(!safe.contains(is_unsafe));
        assert_eq!(serde_json::from_str::<Json>(&safe).unwrap(), value);
    }
}
