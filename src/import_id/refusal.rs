//! What a failed import means.

use super::{Format, Pattern, pattern, stated};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// The ID is malformed. The provider may have stated no formats.
    BadId(Vec<Format>),
    /// The API answered that the object does not exist, so it is safe to create one.
    NotFound,
    /// The type cannot be imported at all.
    Unsupported,
    Other,
}

/// An ID that names nothing, sent to hear how it is refused.
pub struct Probe {
    pub id: String,
    /// Whether a read follows the import. Many types parse the ID only then.
    pub reads: bool,
}

/// Only slashes fail a pattern that is not anchored, and they are never read. Only one word fails a split.
pub fn probes(nonce: u64) -> [Probe; 2] {
    let word = format!("tfbridge-probe-{nonce:016x}");
    [Probe { id: "/".repeat(12), reads: false }, Probe { id: word, reads: true }]
}

static UNSUPPORTED: Pattern =
    Pattern::new(|| pattern(r"(?i)(?:doesn't|does not) support import|import not implemented"));
/// Signs that the API was not reached or would not say. Some of these texts also say "not found".
static NO_ANSWER: Pattern = Pattern::new(|| {
    pattern(
        r"(?ix) dial\ (?:tcp|unix) | connection\ (?:refused|reset) | no\ such\ host | i/o\ timeout | timed\ out
        | deadline\ exceeded | context\ canceled | x509: | tls: | \bEOF\b | proxyconnect | send\ request
        | (?:error|status(?:\ ?code)?|code|http):?\ (?:40[137]|429|5\d\d)\b
        | access\ ?denied | permission[\ _]denied | forbidden | unauthori[sz]ed | not\ authori[sz]ed | unauthenticated
        | not\ have\ (?:permission|access) | authentication\ failed | oauth2: | (?:security|access)\ token | expired\ ?token
        | (?:retrieve|refresh|cached|default|valid|load|get)\ credential | credentials\ (?:file|not) | \bexec:
        | config\ profile | error\ connecting | throttl",
    )
});
static MALFORMED: Pattern = Pattern::new(|| {
    pattern(
        r"(?ix) accepted\ formats | (?:unexpected|wrong|invalid|incorrect)\ (?:\w+\ ){0,3}(?:format|identifier|specifier)
        | (?:unexpected|invalid)\ (?:\w+\ ){0,5}id\b | (?:of|in|fit|use|be)\ the\ form(?:at)?\b | \bin\ format\b
        | pars(?:e|ing)\ (?:\w+\ ){0,4}(?:id|arn|format)\b | \bid(?:\ \(\))?\ must\ be | arn:\ invalid\ prefix | parsed\ as\ an?\b
        | wrong\ number\ of\ parts | please\ use\ \w+_id | to\ have\ (?:either\ )?shape | match\ the\ regex | fit\ naming",
    )
});
/// How the AWS and Google clients say it.
static ABSENT: Pattern = Pattern::new(|| {
    pattern(
        r"couldn't find resource|non-existent remote object|googleapi: Error 404|\b(?:NoSuch[A-Z]\w*|[\w.]*NotFound(?:Exception|Fault)?):",
    )
});
static LOOSELY_ABSENT: Pattern = Pattern::new(|| pattern(r#"["']([^"']+)["'] (?:was )?(?:not found|does not exist)"#));

/// Reads the errors of an import of `id`, or of the read after it. `id` is empty for an import by identity.
pub fn classify(error_text: &str, id: &str) -> Refusal {
    // What the user typed must not be taken for what the provider said.
    let text = without_echo(error_text, id);
    if UNSUPPORTED.is_match(&text) {
        Refusal::Unsupported
    } else if NO_ANSWER.is_match(&text) {
        Refusal::Other
    } else if MALFORMED.is_match(&text) {
        Refusal::BadId(stated::formats(&text))
    } else if ABSENT.is_match(&text) || names_as_absent(error_text, id) {
        Refusal::NotFound
    } else {
        Refusal::Other
    }
}

fn without_echo(text: &str, id: &str) -> String {
    let quotes = [("(\"", "\")"), ("([", "])"), ("\"", "\""), ("'", "'"), ("(", ")"), ("[", "]")];
    quotes.iter().fold(text.to_owned(), |text, (open, close)| text.replace(&format!("{open}{id}{close}"), "()"))
}

/// A bare "not found" counts only if it is about the object itself, not a file, a profile or a login.
fn names_as_absent(text: &str, id: &str) -> bool {
    let own_name = id.rsplit('/').next().unwrap_or(id);
    LOOSELY_ABSENT.captures_iter(text).any(|found| [id, own_name].contains(&&found[1]))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each line is an ID, a text and a verdict or the formats, with ` => ` between them.
    #[test]
    fn real_refusals_are_understood() {
        let cases = include_str!("refusals.txt").lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
        let wrong: Vec<String> = cases
            .filter_map(|line| {
                let [id, text, expected] = line.split(" => ").collect::<Vec<_>>()[..] else { panic!("{line}") };
                let found = match classify(&text.replace("\\n", "\n"), id) {
                    Refusal::BadId(formats) if formats.is_empty() => "BadId".to_owned(),
                    Refusal::BadId(formats) => formats.iter().map(Format::to_string).collect::<Vec<_>>().join(" | "),
                    other => format!("{other:?}"),
                };
                (found != expected).then(|| format!("{line}\n    found {found}"))
            })
            .collect();
        assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    }
}
