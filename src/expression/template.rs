//! Reading string templates: interpolations, directives and heredocs.

use hcl::edit::{
    Spanned,
    expr::Expression,
    template::{Directive, Element, ForDirective, HeredocTemplate, IfDirective, Strip, Template},
};

use super::{
    Result,
    error::fail,
    syntax::{Loop, Node, Reader, normalized},
};

#[derive(Clone, Debug)]
pub enum Part {
    Text(String),
    Value(Node),
    If(Node, Vec<Part>, Vec<Part>),
    For(Loop, Vec<Part>),
}

/// Where a run of elements sits, which decides how its text is read.
#[derive(Clone, Copy, PartialEq)]
enum TemplateKind {
    Quotes,
    DirectiveInQuotes,
    Heredoc,
}

impl Node {
    /// The template that a text is if it has no tag. The parser takes far longer to find that out.
    pub fn plain_template(text: &str) -> Option<Self> {
        let has_tag = text.contains("${") || text.contains("%{");
        (!has_tag).then(|| Self::Template(vec![Part::Text(normalized(text))]))
    }
}

impl Reader<'_> {
    pub fn quoted_template(&mut self, template: &Template) -> Result<Node> {
        match template.as_single_element() {
            // A lone interpolation keeps the type of its value.
            Some(Element::Interpolation(only)) => self.node(&only.expr),
            _ => self.parts(template, TemplateKind::Quotes, [Strip::None; 2]).map(Node::Template),
        }
    }

    /// A template that is the whole of the source.
    pub fn bare_template(&mut self, template: &Template) -> Result<Node> {
        match template.as_single_element() {
            Some(Element::Interpolation(only)) => self.node(&only.expr),
            _ => self.parts(template, TemplateKind::Heredoc, [Strip::None; 2]).map(Node::Template),
        }
    }

    pub fn heredoc(&mut self, heredoc: &HeredocTemplate) -> Result<Node> {
        let mut parts = self.parts(&heredoc.template, TemplateKind::Heredoc, [Strip::None; 2])?;
        if self.source_of(heredoc)?.starts_with("<<-") {
            dedent(&mut parts);
        }
        Ok(Node::Template(parts))
    }

    /// `around` has the `~` markers of the tags before and after the elements.
    fn parts(&mut self, template: &Template, kind: TemplateKind, around: [Strip; 2]) -> Result<Vec<Part>> {
        let inner = if kind == TemplateKind::Heredoc { kind } else { TemplateKind::DirectiveInQuotes };
        let mut parts = Vec::new();
        for (index, element) in template.iter().enumerate() {
            match element {
                Element::Literal(text) => {
                    let previous = index.checked_sub(1).and_then(|index| template.get(index));
                    let before = previous.map_or(around[0], |element| outer_tags(element)[1]);
                    let after = template.get(index + 1).map_or(around[1], |element| outer_tags(element)[0]);
                    parts.extend(stripped(self.pieces(text, kind)?, before.strip_end(), after.strip_start()));
                }
                Element::Interpolation(interpolation) => parts.push(Part::Value(self.node(&interpolation.expr)?)),
                Element::Directive(directive) => parts.push(match &**directive {
                    Directive::If(directive) => self.if_directive(directive, inner)?,
                    Directive::For(directive) => self.for_directive(directive, inner)?,
                }),
            }
        }
        Ok(parts)
    }

    /// A heredoc's text comes in lines, because a `~` reaches no further than the nearest.
    fn pieces(&self, text: &Spanned<String>, kind: TemplateKind) -> Result<Vec<String>> {
        Ok(match kind {
            TemplateKind::Quotes => vec![text.to_string()],
            TemplateKind::DirectiveInQuotes => vec![unescaped(text)?],
            // The parser removes indentation by other rules than Terraform's, so this goes back to the source.
            TemplateKind::Heredoc => {
                let lines = self.source_of(text)?.split_inclusive('\n');
                lines.map(|line| line.replace("$${", "${").replace("%%{", "%{")).collect()
            }
        })
    }

    fn if_directive(&mut self, directive: &IfDirective, kind: TemplateKind) -> Result<Part> {
        let (start, end) = (&directive.if_expr, directive.endif_expr.strip);
        let middle = directive.else_expr.as_ref();
        let then = self.parts(&start.template, kind, [start.strip, middle.map_or(end, |middle| middle.strip)])?;
        let otherwise = middle.map(|middle| self.parts(&middle.template, kind, [middle.strip, end])).transpose()?;
        Ok(Part::If(self.node(&start.cond_expr)?, then, otherwise.unwrap_or_default()))
    }

    fn for_directive(&mut self, directive: &ForDirective, kind: TemplateKind) -> Result<Part> {
        let start = &directive.for_expr;
        let head = self.loop_head(start.key_var.as_ref(), &start.value_var, &start.collection_expr)?;
        Ok(Part::For(head, self.parts(&start.template, kind, [start.strip, directive.endfor_expr.strip])?))
    }
}

/// The markers of an element's first and last tag.
fn outer_tags(element: &Element) -> [Strip; 2] {
    match element {
        Element::Literal(_) => [Strip::None; 2],
        Element::Interpolation(interpolation) => [interpolation.strip; 2],
        Element::Directive(directive) => match &**directive {
            Directive::If(directive) => [directive.if_expr.strip, directive.endif_expr.strip],
            Directive::For(directive) => [directive.for_expr.strip, directive.endfor_expr.strip],
        },
    }
}

fn stripped(mut pieces: Vec<String>, start: bool, end: bool) -> impl Iterator<Item = Part> {
    if start && let Some(first) = pieces.first_mut() {
        *first = first.trim_start().to_owned();
    }
    if end && let Some(last) = pieces.last_mut() {
        *last = last.trim_end().to_owned();
    }
    pieces.into_iter().map(|piece| Part::Text(normalized(&piece)))
}

/// Removes the indentation that all lines share. Blank lines neither count nor change.
fn dedent(parts: &mut [Part]) {
    let (mut common, mut starts, mut at_start) = (usize::MAX, Vec::new(), true);
    for piece in in_source_order(parts) {
        let ends_line = piece.as_ref().is_some_and(|text| text.ends_with('\n'));
        match piece {
            Some(text) if at_start && !(ends_line && text.trim().is_empty()) => {
                common = common.min(text.chars().take_while(|c| c.is_whitespace()).count());
                starts.push(text);
            }
            None if at_start => common = 0,
            _ => {}
        }
        at_start = ends_line;
    }
    starts.into_iter().for_each(|text| *text = text.chars().skip(common).collect());
}

/// Every piece of text, with `None` for each tag between them.
fn in_source_order(parts: &mut [Part]) -> Vec<Option<&mut String>> {
    let mut pieces = Vec::new();
    for part in parts {
        let bodies = match part {
            Part::Text(text) => {
                pieces.push(Some(text));
                continue;
            }
            Part::Value(_) => vec![],
            Part::If(_, then, otherwise) => vec![then, otherwise],
            Part::For(_, body) => vec![body],
        };
        pieces.push(None);
        pieces.extend(bodies.into_iter().flat_map(|body| in_source_order(body).into_iter().chain([None])));
    }
    pieces
}

/// The parser leaves backslash escapes alone inside a directive, so such text goes through it again.
fn unescaped(text: &str) -> Result<String> {
    match format!("\"{}\"", text.replace("${", "$\\u007b").replace("%{", "%\\u007b")).parse() {
        Ok(Expression::String(text)) => Ok(text.into_value()),
        _ => fail("syntax error: the text inside a %{...} directive has a stray quote or backslash"),
    }
}
