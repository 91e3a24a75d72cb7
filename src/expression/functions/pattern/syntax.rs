//! Respells a pattern in Go's syntax for the regex crate.
//!
//! The two differ in what is plain text, in escapes, in the names of groups, and in that Go's `\d`, `\w` and `\s` are ASCII.

use std::collections::BTreeSet;

const MAX_REPEATS: usize = 1000;
const MAX_ALPHABET: usize = 256;
const POSIX_CLASSES: &str = "alnum alpha ascii blank cntrl digit graph lower print punct space upper word xdigit";

/// The pattern with unnamed groups only, and the name of each. `None` if Go would refuse it.
///
/// With an `alphabet`, the result is right only for texts that have no other characters.
pub fn translated(pattern: &str, alphabet: Option<&str>) -> Option<(String, Vec<Option<String>>)> {
    let (mut reader, mut out, mut is_repeated) = (Reader { rest: pattern, names: Vec::new() }, String::new(), false);
    while !reader.rest.is_empty() {
        let repetition = reader.repetition();
        if let Some((text, most)) = repetition {
            out += (!is_repeated && most <= MAX_REPEATS).then_some(text)?;
        } else {
            let item = reader.item()?;
            out += &match alphabet {
                Some(alphabet) if item.starts_with('[') => format!("[{item}&&{alphabet}]"),
                _ => item,
            };
        }
        is_repeated = repetition.is_some();
    }
    Some((out, reader.names))
}

/// The class of a text's characters, if the pattern is worth narrowing to them.
///
/// The crate compiles a Unicode class to tens of kilobytes for each repeat, as in `\p{L}{1,256}`.
pub fn alphabet(pattern: &str, text: &str) -> Option<String> {
    let has_count = pattern.split('{').skip(1).any(|after| after.starts_with(|c: char| c.is_ascii_digit()));
    if !has_count || !(pattern.contains(r"\p") || pattern.contains(r"\P")) {
        return None;
    }
    let others: BTreeSet<char> = text.chars().filter(|c| !c.is_ascii()).collect();
    (others.len() <= MAX_ALPHABET).then(|| format!("[[:ascii:]{}]", String::from_iter(others)))
}

fn literal(c: char) -> String {
    regex::escape(c.encode_utf8(&mut [0; 4]))
}

fn is_name(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

fn count(text: &str) -> Option<usize> {
    let is_plain = text == "0" || text.starts_with(|c| c != '0') && text.bytes().all(|byte| byte.is_ascii_digit());
    is_plain.then(|| text.parse().unwrap_or(usize::MAX))
}

struct Reader<'a> {
    rest: &'a str,
    names: Vec<Option<String>>,
}

impl<'a> Reader<'a> {
    fn skip(&mut self, start: &str) -> bool {
        self.rest.strip_prefix(start).map(|rest| self.rest = rest).is_some()
    }

    fn take(&mut self, bytes: usize) -> Option<&'a str> {
        let taken;
        (taken, self.rest) = self.rest.split_at_checked(bytes)?;
        Some(taken)
    }

    /// The text before `end`, which is passed too.
    fn until(&mut self, end: &str) -> Option<&'a str> {
        let taken;
        (taken, self.rest) = self.rest.split_once(end)?;
        Some(taken)
    }

    fn next_char(&mut self) -> Option<char> {
        let c = self.rest.chars().next()?;
        self.take(c.len_utf8()).map(|_| c)
    }

    /// An operator such as `*?` or `{1,3}`, and its largest count. Any other brace is plain text.
    fn repetition(&mut self) -> Option<(&'a str, usize)> {
        let (length, most) = if self.rest.starts_with(['*', '+', '?']) {
            (1, 0)
        } else {
            let (counts, _) = self.rest.strip_prefix('{')?.split_once('}')?;
            let (least, most) = counts.split_once(',').unwrap_or((counts, ""));
            (counts.len() + 2, count(least)?.max(if most.is_empty() { 0 } else { count(most)? }))
        };
        Some((self.take(length + usize::from(self.rest[length..].starts_with('?')))?, most))
    }

    fn item(&mut self) -> Option<String> {
        if self.skip(r"\Q") {
            return Some(regex::escape(self.until(r"\E").unwrap_or_else(|| std::mem::take(&mut self.rest))));
        }
        if let Some(anchor) = [r"\A", r"\z", r"\b", r"\B"].into_iter().find(|anchor| self.skip(anchor)) {
            return Some(format!("(?-u:{anchor})"));
        }
        if self.is_at_class_escape() {
            return self.class_escape();
        }
        match self.next_char()? {
            '\\' => self.escape().map(literal),
            '[' => self.class(),
            '(' => self.group(),
            c @ ('.' | '^' | '$' | '|' | ')') => Some(c.into()),
            c => Some(literal(c)),
        }
    }

    /// What follows a `(`.
    fn group(&mut self) -> Option<String> {
        if self.skip("?P<") || self.skip("?<") {
            let name = self.until(">").filter(|name| is_name(name))?;
            self.names.push(Some(name.to_owned()));
        } else if self.skip("?)") {
            return Some(String::new());
        } else if self.skip("?") {
            let flags = self.take(self.rest.find(|c| !"imsU-".contains(c))? + 1)?;
            return flags.ends_with([':', ')']).then(|| format!("(?{flags}"));
        } else {
            self.names.push(None);
        }
        Some("(".into())
    }

    /// What follows a `[`. A `]` is plain text at the start, and a `-` wherever it makes no range.
    fn class(&mut self) -> Option<String> {
        let (negation, mut members) = (if self.skip("^") { "^" } else { "" }, String::new());
        while members.is_empty() || !self.skip("]") {
            members += &self.member()?;
        }
        Some(format!("[{negation}{members}]"))
    }

    fn member(&mut self) -> Option<String> {
        if self.rest.strip_prefix("[:").is_some_and(|rest| rest.contains(":]")) && self.skip("[:") {
            let name = self.until(":]")?;
            let is_known = POSIX_CLASSES.split(' ').any(|known| known == name.strip_prefix('^').unwrap_or(name));
            return is_known.then(|| format!("[:{name}:]"));
        }
        if self.is_at_class_escape() {
            return self.class_escape();
        }
        let first = self.character()?;
        let last = if !self.rest.starts_with("-]") && self.skip("-") { self.character()? } else { first };
        Some(format!(r"\x{{{:x}}}-\x{{{:x}}}", u32::from(first), u32::from(last)))
    }

    fn character(&mut self) -> Option<char> {
        if self.skip(r"\") { self.escape() } else { self.next_char() }
    }

    fn is_at_class_escape(&self) -> bool {
        self.rest.strip_prefix('\\').is_some_and(|rest| rest.starts_with(|c| "dDwWsSpP".contains(c)))
    }

    fn class_escape(&mut self) -> Option<String> {
        let escape = self.take(2)?;
        let mut is_negated = escape.ends_with(char::is_uppercase);
        let members = match escape {
            r"\d" | r"\D" => "0-9".into(),
            r"\w" | r"\W" => "[:word:]".into(),
            r"\s" | r"\S" => r"\t\n\f\r ".into(),
            _ => {
                let is_long = self.skip("{");
                is_negated ^= is_long && self.skip("^");
                let name = if is_long { self.until("}") } else { self.take(1) };
                format!(r"\p{{{}}}", name.filter(|name| is_name(name))?)
            }
        };
        Some(format!("[{}{members}]", if is_negated { "^" } else { "" }))
    }

    /// The character that a backslash starts.
    fn escape(&mut self) -> Option<char> {
        let coded = |digits: &str, base| {
            let digits = Some(digits).filter(|digits| !digits.starts_with('+'))?;
            char::from_u32(u32::from_str_radix(digits, base).ok()?)
        };
        // A single digit but 0 would refer back to a group.
        let octal = self.rest.bytes().take(3).take_while(|byte| matches!(byte, b'0'..=b'7')).count();
        if octal > 1 || self.rest.starts_with('0') {
            return coded(self.take(octal)?, 8);
        }
        match self.next_char()? {
            'x' if self.skip("{") => coded(self.until("}")?, 16),
            'x' => coded(self.take(2)?, 16),
            c if c.is_ascii() && !c.is_ascii_alphanumeric() => Some(c),
            c => "afnrtv".find(c).map(|at| char::from(b"\x07\x0c\n\r\t\x0b"[at])),
        }
    }
}
