//! Reads the formats out of a provider's complaint about an import ID.

use super::{
    Format, Pattern,
    format::{Gap, Part, Width},
    pattern,
};

static REGEX_LIST: Pattern = Pattern::new(|| pattern(r"accepted formats: \[(.*)\]"));
static REGEX_GROUP: Pattern = Pattern::new(|| pattern(r"\((?:\?P<(\w+)>)?((?:[^()]|\([^()]*\))*)\)"));
static LONE_REGEX: Pattern = Pattern::new(|| pattern(r"(?:the regex|the format) (\S*\((?:\.\+|\[\^/\]\+)\)\S*)"));
/// The words that come just before a format.
static CUE: Pattern = Pattern::new(|| {
    pattern(
        r"(?i)\b(?:expect(?:ed|ing|s)(?: either| form)?|(?:the|with|in) form(?:at)?s?(?: of)?|shape|use|valid [\w ]+? or)[: ]|\(\),",
    )
});
/// The words that come after the last one.
static END: Pattern = Pattern::new(|| {
    pattern(
        r"(?i)[,.;]? \b(?:got|found|received|but|was provided|and provided|given|where|import id format)\b| \((?:i\.e|e\.g)|[.:] |\.?(?:\n|$)",
    )
});
static ALTERNATIVE: Pattern = Pattern::new(|| pattern(r",? (?:or|and) |, "));
static REMARK: Pattern = Pattern::new(|| pattern(r" for .*|\[[^\]]*\]\*|/\.*$"));
static OPTIONAL_TAIL: Pattern = Pattern::new(|| pattern(r"( ?)\[([^\]]*)\]"));
static BRACKETED: Pattern = Pattern::new(|| pattern(r"\{\{?([\w -]+)\}\}?|<([\w -]+)>"));
static WORDS: Pattern = Pattern::new(|| pattern(r"[A-Za-z][\w-]*(?: [A-Za-z][\w-]*)*"));
static WORD: Pattern = Pattern::new(|| pattern(r"[A-Za-z][\w-]*"));
static UNDERSCORED: Pattern = Pattern::new(|| pattern(r"[A-Za-z][A-Za-z0-9-]*(?:_(?:ARN|ID))?"));
static NOT_AN_ARN: Pattern = Pattern::new(|| pattern(r"arn: invalid prefix|parsed as an ARN|expected an? [\w ]+ ARN$"));
static CAPITALS: Pattern = Pattern::new(|| pattern(r"[A-Z][A-Z0-9-]*"));

/// The formats that the text states, in its order. The ID that it quotes must have been replaced by `()`.
pub fn formats(text: &str) -> Vec<Format> {
    if let Some(list) = REGEX_LIST.captures(text).or_else(|| LONE_REGEX.captures(text)) {
        return list[1].split(' ').filter_map(from_regex).collect();
    }
    let cues: Vec<_> = CUE.find_iter(text).collect();
    let mut stated = cues.iter().rev().map(|cue| from_prose(&text[cue.end()..]));
    let arn = || NOT_AN_ARN.is_match(text).then(|| vec![with_gaps("arn", &WORD)]);
    stated.find(|formats| !formats.is_empty()).or_else(arn).unwrap_or_default()
}

fn from_regex(source: &str) -> Option<Format> {
    let source = source.trim_start_matches('^').trim_end_matches('$');
    let mut format = Format::default();
    let mut read = 0;
    for group in REGEX_GROUP.captures_iter(source) {
        let text = &source[read..group.get_match().start()];
        // A group with no name is named for the collection before it: `projects/(.+)`.
        let collection = text.rsplit('/').nth(1).and_then(|word| word.strip_suffix('s'));
        let name = group.get(1).map(|name| name.as_str()).or(collection).unwrap_or("part");
        let width = match &group[2] {
            "[^/]*" => Width::SegmentOrNothing,
            inside if inside.replace("[^/]", "").contains(['/', '.']) => Width::Path,
            _ => Width::Segment,
        };
        format.push_text(&regex_text(text)?);
        format.parts.push(Part::Gap(Gap::new(name, width)));
        read = group.get_match().end();
    }
    format.push_text(&regex_text(&source[read..])?);
    (read > 0).then_some(format)
}

fn regex_text(source: &str) -> Option<String> {
    (!source.replace(r"\?", "").contains(['(', '[', '*', '+', '?'])).then(|| source.replace('\\', ""))
}

fn from_prose(text: &str) -> Vec<Format> {
    let sentence = END.split(text).next().unwrap_or_default();
    let phrases = ALTERNATIVE.split(sentence).flat_map(|phrase| variants(&REMARK.replace_all(phrase, "")));
    phrases.filter_map(|phrase| from_phrase(&phrase)).collect()
}

/// `a,b[,c][,d]` stands for `a,b`, `a,b,c` and `a,b,c,d`.
fn variants(phrase: &str) -> Vec<String> {
    let mut variants = vec![OPTIONAL_TAIL.split(phrase).next().unwrap_or_default().to_owned()];
    if variants[0].trim().is_empty() {
        return Vec::new();
    }
    for tail in OPTIONAL_TAIL.captures_iter(phrase) {
        variants.push(format!("{}{}{}", variants[variants.len() - 1], &tail[1], &tail[2]));
    }
    variants
}

fn from_phrase(phrase: &str) -> Option<Format> {
    let quoted = phrase.trim().starts_with(['\'', '"', '`']);
    let phrase = phrase.trim_matches([' ', '\'', '"', '`', ',', '.']);
    let gap = if BRACKETED.is_match(phrase) {
        &BRACKETED
    } else if phrase.starts_with("expect") || phrase.contains(['(', '<', '{', '"', '\'']) {
        return None;
    } else if phrase.starts_with("arn:") {
        &CAPITALS
    } else if phrase.contains(['/', ':', ',', '|', '#', '+', ';']) {
        &WORDS
    } else if quoted {
        &WORD
    } else if phrase.contains('_') && !phrase.contains(' ') && phrase.contains(|c: char| c == '-' || c.is_uppercase()) {
        // With no other separator in sight, the underscore is one.
        &UNDERSCORED
    } else {
        return None;
    };
    Some(with_gaps(phrase, gap)).filter(|format| format.gaps().next().is_some() && !phrase.starts_with('/'))
}

/// Makes a gap of each match, named by the group that matched, or else by the whole match.
fn with_gaps(source: &str, gap: &Pattern) -> Format {
    let mut format = Format::default();
    let mut read = 0;
    for found in gap.captures_iter(source) {
        let whole = found.get_match();
        let name = found.iter().skip(1).flatten().next().unwrap_or(whole);
        format.push_text(&source[read..whole.start()]);
        format.parts.push(Part::Gap(Gap::new(name.as_str(), Width::Unstated)));
        read = whole.end();
    }
    format.push_text(&source[read..]);
    format
}
