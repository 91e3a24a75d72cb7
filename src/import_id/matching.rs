//! Which field of a schema a gap stands for.

use crate::schema::{Block, Field};

/// `role-name`, `ROLE_NAME` and `roleName` are all `rolename`.
pub fn squashed(name: &str) -> String {
    name.chars().filter(char::is_ascii_alphanumeric).map(|c| c.to_ascii_lowercase()).collect()
}

/// The squashed name without a last word that only says that it names something.
pub fn stem(name: &str) -> String {
    let name = squashed(name);
    let stem = ["name", "identifier", "id"].iter().find_map(|word| name.strip_suffix(word));
    stem.filter(|stem| !stem.is_empty()).unwrap_or(&name).to_owned()
}

/// The fields on the way to exactly this name, which may have dots.
pub fn exact<'a>(block: &'a Block, name: &str) -> Option<Vec<&'a Field>> {
    let (first, rest) = name.split_once('.').map_or((name, None), |(first, rest)| (first, Some(rest)));
    let field = block.by_name(first).or_else(|| only(block, |name| squashed(name) == squashed(first)))?;
    let inner = match rest {
        Some(rest) => exact(field.written_shape().as_object()?, rest)?,
        None => Vec::new(),
    };
    Some([vec![field], inner].concat())
}

/// The same for a name that a provider's author made up for an error text.
pub fn loose<'a>(type_name: &str, block: &'a Block, name: &str) -> Option<Vec<&'a Field>> {
    let nested = || exact(block, &name.replacen('_', ".", 1));
    exact(block, name).or_else(nested).or_else(|| Some(vec![by_meaning(type_name, block, name)?]))
}

fn by_meaning<'a>(type_name: &str, block: &'a Block, name: &str) -> Option<&'a Field> {
    let wanted = stem(name);
    let mut type_endings = type_name.match_indices('_').map(|(index, _)| squashed(&type_name[index..]));
    if type_endings.any(|ending| ending == wanted) {
        // In `aws_iam_role_policy`, `policy_name` is the object's own `name`, and never its `policy`.
        let own = if squashed(name).ends_with("id") { "id" } else { "name" };
        return block.by_name(own).or_else(|| only(block, |field| stem(field) == wanted && squashed(field) != wanted));
    }
    only(block, |field| stem(field) == wanted)
        .or_else(|| only(block, |field| name.contains('_') && field.ends_with(&format!("_{name}"))))
}

fn only(block: &Block, test: impl Fn(&str) -> bool) -> Option<&Field> {
    let mut found = block.fields().iter().filter(|field| test(&field.name));
    let first = found.next()?;
    found.next().is_none().then_some(first)
}

/// A value that is the address of an object, where a format may want only its name.
pub struct Link<'a> {
    segments: Vec<&'a str>,
}

impl<'a> Link<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let roots = ["https://", "http://", "//", "projects/", "organizations/", "folders/"];
        let segments: Vec<&str> = match text.strip_prefix("arn:") {
            Some(arn) => arn.split([':', '/']).collect(),
            None if roots.iter().any(|root| text.starts_with(root)) => text.split('/').collect(),
            None => return None,
        };
        Some(Self { segments })
    }

    pub fn last(&self) -> &'a str {
        self.segments.last().unwrap_or(&"")
    }

    /// Whether it ends in `keyRings/NAME`, for a gap such as `key_ring_name`.
    pub fn ends_in(&self, gap: &str) -> bool {
        self.segments.iter().nth_back(1).is_some_and(|collection| holds(collection, gap))
    }

    /// The `p` of `projects/p/...`, for the gap `project`.
    pub fn part(&self, gap: &str) -> Option<&'a str> {
        let is_place = |collection: &str| stem(gap) == "location" && ["zones", "regions"].contains(&collection);
        self.segments.windows(2).find(|pair| holds(pair[0], gap) || is_place(pair[0])).map(|pair| pair[1])
    }
}

fn holds(collection: &str, gap: &str) -> bool {
    let collection = squashed(collection).replace("organization", "org");
    collection
        .strip_prefix(&stem(gap).replace("organization", "org"))
        .is_some_and(|ending| ["", "s", "es"].contains(&ending))
}
