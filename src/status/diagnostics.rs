//! A provider's diagnostics as problems, in the manifest's words.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::{Problem, ProblemReason, Secrets, Severity, clipped};
use crate::{
    schema::{Block, Diagnostic, Shape},
    value::{Path, Step},
};

const MAX_TEXT: usize = 2000;
/// How providers say that a field or a block is missing.
const MISSING: [&str; 5] = [
    "missing required",
    "must be specified",
    "must be configured",
    "no attribute specified",
    "must have a configuration value",
];

/// Something that may be an attribute path, such as `node_config.0.disk_size_gb` or `rule[0].name`.
#[expect(clippy::unwrap_used, reason = "a constant pattern")]
static PATH_LIKE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?-u)[A-Za-z0-9_-]+(?:\.[A-Za-z0-9_-]+|\[[0-9*]+\])*").unwrap());

pub struct Translator<'a> {
    pub block: &'a Block,
    /// Where the block stands in the manifest.
    pub root: &'a str,
    pub secrets: &'a Secrets,
    /// Whether the diagnostics judge the configuration alone.
    pub validating: bool,
}

pub fn full_text(diagnostic: &Diagnostic) -> String {
    match (diagnostic.summary.trim(), diagnostic.detail.trim()) {
        (only, "") | ("", only) => only.to_owned(),
        (summary, detail) => format!("{}: {detail}", summary.trim_end_matches(['.', ':'])),
    }
}

pub fn is_conflict(diagnostic: &Diagnostic) -> bool {
    let text = full_text(diagnostic).to_lowercase();
    [
        "conflicts with",
        "conflicting configuration",
        "cannot be specified when",
        "only one of",
        "cannot be configured together",
        "attributes specified when one",
    ]
    .iter()
    .any(|phrase| text.contains(phrase))
}

/// Whether an error says that a request went out and no clear answer came, so that it may have been carried out.
pub fn is_unanswered(diagnostic: &Diagnostic) -> bool {
    let text = full_text(diagnostic).to_lowercase();
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| text.contains(phrase));
    let cut_off = [
        ": eof",
        "unexpected eof",
        "connection reset",
        "broken pipe",
        "use of closed network connection",
        "statuscode: 200",
        "context canceled",
        "deadline exceeded",
        "client.timeout",
        "i/o timeout",
        "timeout while waiting",
        // Unlike 503, these do not say that the request was turned away.
        "statuscode: 500",
        "statuscode: 502",
        "statuscode: 504",
        "error 500",
        "error 502",
        "error 504",
    ];
    diagnostic.is_error && says(&cut_off) && !says(&["dial tcp", "connection refused"])
}

/// The attribute that a diagnostic is about, and those that its text names, as wire paths.
pub fn mentioned(block: &Block, diagnostic: &Diagnostic) -> Vec<Path> {
    let text = full_text(diagnostic);
    let named = PATH_LIKE.find_iter(&text).filter_map(|token| resolve(block, token.as_str())).map(|(wire, _)| wire);
    named.chain((!diagnostic.path.is_empty()).then(|| diagnostic.path.clone())).collect()
}

/// The wire path that a token spells, and the manifest's spelling of it.
fn resolve(block: &Block, token: &str) -> Option<(Path, String)> {
    let (mut wire, mut spelled) = (Path::default(), String::new());
    let (mut block, mut shape, mut wrapped) = (Some(block), None::<&Shape>, false);
    for part in token.split(['.', '[', ']']).filter(|part| !part.is_empty()) {
        match (block, shape) {
            (Some(inside), _) => {
                let field = inside.by_name(part)?;
                wire.0.push(Step::Name(field.name.clone()));
                spelled += &format!(".{}", field.key);
                (shape, wrapped) = (Some(&field.shape), field.is_wrapped());
            }
            (None, Some(outer @ (Shape::List(item) | Shape::Set(item)))) => {
                let index = if part == "*" { 0 } else { part.parse().ok()? };
                wire.0.push(Step::Index(index));
                if !std::mem::take(&mut wrapped) {
                    spelled += &format!("[{}]", if matches!(outer, Shape::Set(_)) { "*" } else { part });
                }
                shape = Some(item);
            }
            (None, Some(Shape::Map(item))) => {
                wire.0.push(Step::Key(part.to_owned()));
                spelled += &format!("[{part:?}]");
                shape = Some(item);
            }
            _ => return None,
        }
        block = shape.and_then(Shape::as_object);
    }
    Some((wire, spelled))
}

impl Translator<'_> {
    pub fn problem(&self, diagnostic: &Diagnostic) -> Problem {
        let reason = self.reason(diagnostic);
        let original = full_text(diagnostic);
        let scrubbed = self.scrub(&original);
        let is_secret = scrubbed != original;
        let text = clipped(&scrubbed, MAX_TEXT);
        let (mut message, first_named) = self.respell(&text, diagnostic, reason);
        let wire = match first_named {
            _ if !diagnostic.path.is_empty() => Some(diagnostic.path.clone()),
            named if self.validating => named,
            _ => None,
        };
        let field = wire.map(|wire| self.open_part(self.block.view_path(&wire)).under(self.root)).unwrap_or_default();
        if !message.contains(&field) {
            message = format!("{field}: {message}");
        }
        let severity = if diagnostic.is_error { Severity::Error } else { Severity::Warning };
        Problem { severity, ..Problem::naming(reason, field, message) }.secret_if(is_secret)
    }

    /// The schema's names are public, so a cut in the middle of an attribute's path would give the secret away.
    fn scrub(&self, text: &str) -> String {
        let mut cuts = self.secrets.cuts(text);
        let is_open =
            |token: &str| resolve(self.block, token).is_some_and(|(wire, _)| wire.iter().all(|it| self.shows(it)));
        if !cuts.is_empty() {
            PATH_LIKE.find_iter(text).filter(|token| is_open(token.as_str())).for_each(|path| cuts.spare(path.range()));
        }
        cuts.apply()
    }

    /// A map key may be a secret.
    fn shows(&self, step: &Step) -> bool {
        !matches!(step, Step::Key(key) if !self.secrets.shows_key(key))
    }

    fn open_part(&self, path: Path) -> Path {
        Path(path.0.into_iter().take_while(|step| self.shows(step)).collect())
    }

    fn reason(&self, diagnostic: &Diagnostic) -> ProblemReason {
        let text = full_text(diagnostic).to_lowercase();
        if !diagnostic.is_error && text.contains("deprecated") {
            ProblemReason::Deprecated
        } else if !self.validating {
            ProblemReason::ProviderError
        } else if is_conflict(diagnostic) {
            ProblemReason::Conflict
        } else if MISSING.iter().any(|phrase| text.contains(phrase)) {
            ProblemReason::MissingField
        } else {
            ProblemReason::InvalidValue
        }
    }

    /// Rewrites the attribute paths in a text, and returns the first.
    fn respell(&self, text: &str, diagnostic: &Diagnostic, reason: ProblemReason) -> (String, Option<Path>) {
        let mut first = None;
        let lists_fields = matches!(reason, ProblemReason::Conflict | ProblemReason::MissingField);
        let message = PATH_LIKE.replace_all(text, |found: &Captures| {
            let token = found.get_match();
            let (before, word, after) = (&text[..token.start()], token.as_str(), &text[token.end()..]);
            if before.ends_with(['/', ':', '=', '{', '<', '@']) || after.starts_with(['/', '}', '>', '@']) {
                return word.to_owned();
            }
            // A plain word such as `name` is a path only where it is set apart from the prose.
            let set_apart = before.ends_with(['"', '`', ',', '[']) || before.ends_with("conflicts with ");
            match resolve(self.block, word) {
                Some((wire, spelled))
                    if word.contains(['_', '.', '[']) || (set_apart && (lists_fields || wire == diagnostic.path)) =>
                {
                    first.get_or_insert(wire);
                    format!("{}{spelled}", self.root)
                }
                _ => self.near(diagnostic, word).unwrap_or(word).to_owned(),
            }
        });
        (message.into_owned(), first)
    }

    /// The manifest's name for a field in a block on the diagnostic's own path.
    fn near(&self, diagnostic: &Diagnostic, name: &str) -> Option<&str> {
        let blocks = diagnostic.path.iter().filter_map(Step::text).scan(self.block, |block, step| {
            *block = block.by_name(step)?.nested()?;
            Some(*block)
        });
        blocks.filter_map(|block| block.by_name(name)).map(|field| field.key.as_str()).last()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{schema::fixtures::pool, value::Value};

    fn translated(path: &str, summary: &str, detail: &str) -> Problem {
        let mut secrets = Secrets::default();
        secrets.learn(&Value::from("canary").secret());
        let diagnostic = Diagnostic {
            is_error: true,
            summary: summary.into(),
            detail: detail.into(),
            path: path.parse().unwrap_or_default(),
        };
        Translator { block: &pool().block, root: "spec", secrets: &secrets, validating: true }.problem(&diagnostic)
    }

    #[test]
    fn a_path_is_not_cut_where_it_happens_to_hold_a_secret() {
        let mut secrets = Secrets::default();
        secrets.learn_config(&Value::List(["0", "size", "token_wo"].map(|text| Value::from(text).secret()).into()));
        secrets.learn_config(&Value::Map([("tier-0".to_owned(), "open".into())].into()));
        let translator = Translator { block: &pool().block, root: "spec", secrets: &secrets, validating: false };
        for (path, text, expected) in [
            ("", "node_config.0.disk_size_gb is 0", "spec.nodeConfig.diskSizeGb is (sensitive)"),
            ("", "got token_wo for labels.size", "got (sensitive) for labels.(sensitive)"),
            (r#"labels["tier-0"]"#, "bad", r#"spec.labels["tier-0"]: bad"#),
        ] {
            let diagnostic = Diagnostic { path: path.parse().unwrap_or_default(), ..Diagnostic::error(text, "") };
            assert_eq!(translator.problem(&diagnostic).message, expected);
        }
    }

    #[test]
    fn only_a_request_that_went_out_can_be_unanswered() {
        for (text, unanswered) in [
            ("creating EC2 VPC: request send failed, Post \"http://x\": EOF", true),
            ("read tcp 127.0.0.1:1->127.0.0.1:2: read: connection reset by peer", true),
            ("StatusCode: 200, decomposing response: read tcp: use of closed network connection", true),
            ("dial tcp 10.0.0.1:443: i/o timeout", false),
            ("StatusCode: 400, api error VpcLimitExceeded", false),
            ("StatusCode: 500, api error InternalError", true),
            ("googleapi: Error 502: Bad Gateway", true),
            ("StatusCode: 503, api error RequestLimitExceeded", false),
        ] {
            assert_eq!(is_unanswered(&Diagnostic::error(text, "")), unanswered, "{text}");
        }
    }

    #[test]
    fn paths_are_the_users_in_the_field_and_in_the_message() {
        use ProblemReason::*;
        for (path, summary, detail, reason, field, message) in [
            (
                "node_config[0].disk_size_gb",
                "expected node_config.0.disk_size_gb to be at least (10), got 1",
                "",
                InvalidValue,
                "spec.nodeConfig.diskSizeGb",
                "expected spec.nodeConfig.diskSizeGb to be at least (10), got 1",
            ),
            (
                "zone",
                "Conflicting configuration arguments",
                r#""zone": conflicts with name"#,
                Conflict,
                "spec.zone",
                r#"Conflicting configuration arguments: "spec.zone": conflicts with spec.name"#,
            ),
            (
                "rule",
                "Missing required argument",
                r#"The argument "rule.0.from_port" is required."#,
                MissingField,
                "spec.rule",
                r#"Missing required argument: The argument "spec.rule[*].fromPort" is required."#,
            ),
            (
                "name",
                "the name of a zone is too long",
                "",
                InvalidValue,
                "spec.name",
                "spec.name: the name of a zone is too long",
            ),
            (
                "node_config[0].image",
                "needs disk_size_gb, see https://x/token_wo",
                "",
                InvalidValue,
                "spec.nodeConfig.image",
                "spec.nodeConfig.image: needs diskSizeGb, see https://x/token_wo",
            ),
            (
                "rule",
                "Invalid Block",
                "Block rule must have a configuration value as the provider has marked it as required",
                MissingField,
                "spec.rule",
                "spec.rule: Invalid Block: Block rule must have a configuration value as the provider has marked it as required",
            ),
            ("", "token_wo is not canary", "", InvalidValue, "spec.tokenWo", "spec.tokenWo is not (sensitive)"),
            (r#"labels["canary"]"#, "bad key", "", InvalidValue, "spec.labels", "spec.labels: bad key"),
            ("", "no idea", "", InvalidValue, "", "no idea"),
        ] {
            assert_eq!(translated(path, summary, detail), Problem::error(reason, field, message));
        }
    }
}
