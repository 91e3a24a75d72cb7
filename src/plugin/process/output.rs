//! Drains a provider's stderr, keeping only what can explain its death.

use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};

/// The most that is kept of a crash report, and the longest piece that is read at once.
const MAX_KEPT: usize = 8 << 10;
const CRASH_MARKS: [&str; 2] = ["panic: ", "fatal error: "];
/// Begin the messages that quote no values.
const GO_RUNTIME_MARKS: [&str; 3] = ["panic: runtime error: ", "panic: interface conversion: ", "fatal error: "];
const STACK_LINES: usize = 6;
const OPENING_LINES: usize = 3;

#[derive(Default)]
pub struct Output {
    opening: Vec<String>,
    /// What followed the latest crash mark, the mark included.
    crash: String,
    mid_line: bool,
}

/// Reads to the end in bounded memory. A provider blocks if its stderr fills up.
pub async fn drain(stderr: impl AsyncRead + Unpin, output: &parking_lot::Mutex<Output>) {
    let mut reader = BufReader::new(stderr);
    let mut piece = Vec::new();
    while let Ok(1..) = (&mut reader).take(MAX_KEPT as u64).read_until(b'\n', &mut piece).await {
        output.lock().push(&String::from_utf8_lossy(&piece));
        piece.clear();
    }
}

impl Output {
    fn push(&mut self, piece: &str) {
        let starts_line = !std::mem::replace(&mut self.mid_line, !piece.ends_with('\n'));
        if starts_line && CRASH_MARKS.iter().any(|mark| piece.starts_with(mark)) {
            self.crash = piece.to_owned();
        } else if (1..MAX_KEPT).contains(&self.crash.len()) {
            self.crash.push_str(piece);
        }
        if starts_line && self.opening.len() < OPENING_LINES && (2..500).contains(&piece.len()) {
            self.opening.push(printable(piece));
        }
    }

    /// The message of a Go panic and the top of its stack.
    ///
    /// The message is given whole or not at all: a secret cut in half would no longer be recognised and hidden.
    pub fn crash(&self) -> Option<String> {
        self.crash_parts().map(|(message, stack)| report(message, stack))
    }

    /// The same for a caller that may not have caused it, and so cannot hide the secrets in the message.
    pub fn crash_without_values(&self) -> Option<String> {
        let (message, stack) = self.crash_parts()?;
        let is_gos_own = GO_RUNTIME_MARKS.iter().any(|mark| message.starts_with(mark));
        Some(report(if is_gos_own { message } else { "panic: (the message may be about another object)" }, stack))
    }

    fn crash_parts(&self) -> Option<(&str, &str)> {
        match self.crash.split_once("\ngoroutine ") {
            None if self.crash.is_empty() => None,
            None if self.crash.len() < MAX_KEPT => Some((&self.crash, "")),
            None => Some(("panic: (the message is too long to show)", "")),
            parts => parts,
        }
    }

    /// The first lines. Only fit to show for a process that was never sent a value.
    pub fn opening(&self) -> Option<String> {
        (!self.opening.is_empty()).then(|| self.opening.join("\n"))
    }
}

fn report(message: &str, stack: &str) -> String {
    let lines = message.trim_end().lines().chain(stack.lines().skip(1).take(STACK_LINES));
    lines.map(printable).collect::<Vec<_>>().join("\n")
}

fn printable(line: &str) -> String {
    line.chars().filter(|c| *c == '\t' || !c.is_control()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn crash(stderr: &str) -> Option<String> {
        let output = parking_lot::Mutex::default();
        futures::executor::block_on(drain(stderr.as_bytes(), &output));
        output.lock().crash()
    }

    #[test]
    fn a_panic_is_cut_to_its_message_and_first_frames() {
        let stack = "main.f()\n\tmain.go:1\n";
        let stderr = format!("[DEBUG] token\npanic: a\x1b\nb\n\ngoroutine 7 [running]:\n{}", stack.repeat(5000));
        assert_eq!(crash(&stderr).unwrap(), format!("panic: a\nb\n{}", stack.repeat(3).trim_end()));
    }

    #[test]
    fn logs_are_no_crash_even_if_a_long_line_mentions_one() {
        assert_eq!(crash(&format!("[DEBUG] panic: no\n{}panic: no\n", "x".repeat(MAX_KEPT))), None);
    }

    #[test]
    fn a_message_is_never_shown_in_part() {
        let stderr = format!("panic: {}\n\ngoroutine 1 [running]:\n", "secret".repeat(MAX_KEPT));
        assert_eq!(crash(&stderr).unwrap(), "panic: (the message is too long to show)");
    }
}
