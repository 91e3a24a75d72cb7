//! The tree that is evaluated, and how it is read from HCL's.

use std::sync::Arc;

use hcl::edit::{
    Decorated, Formatted, Ident, Span,
    expr::{self, BinaryOperator, Expression, ObjectKey, TraversalOperator, UnaryOperator},
};
use unicode_normalization::UnicodeNormalization;

use super::{
    ExpressionError, Result,
    error::fail,
    functions::{self, Function},
    template::Part,
    types::Constraint,
};
use crate::value::Value;

const MAX_SPLATS: usize = 8;

#[derive(Clone, Debug)]
pub enum Node {
    Literal(Value),
    Variable(String),
    List(Vec<Node>),
    Object(Vec<(Node, Node)>),
    Template(Vec<Part>),
    Unary(UnaryOperator, Box<Node>),
    Binary(BinaryOperator, Box<[Node; 2]>),
    Conditional(Box<[Node; 3]>),
    Traversal(Box<Node>, Vec<Access>),
    For(Box<For>),
    Call {
        function: &'static Function,
        arguments: Vec<Node>,
        expand_last: bool,
    },
    /// `convert(value, TYPE)`
    Convert(Box<Node>, Arc<Constraint>),
    /// Only the reader of a tree can give it a value.
    ProviderCall {
        provider: String,
        name: String,
        arguments: Vec<Node>,
        expand_last: bool,
    },
}

#[derive(Clone, Debug)]
pub enum Access {
    Attribute(String),
    Index(Node),
    /// Applies so many of the accesses that follow to each element.
    Splat(usize),
}

/// `for key, value in collection`
#[derive(Clone, Debug)]
pub struct Loop {
    pub key: Option<String>,
    pub value: String,
    pub collection: Node,
}

#[derive(Clone, Debug)]
pub struct For {
    pub head: Loop,
    pub key: Option<Node>,
    pub value: Node,
    pub filter: Option<Node>,
    pub grouped: bool,
}

pub struct Reader<'a> {
    source: &'a str,
    /// Functions that the caller evaluates itself.
    pub external: &'static [Function],
}

impl<'a> Reader<'a> {
    pub fn new(source: &'a str) -> Self {
        Self { source, external: &[] }
    }

    pub fn source_of(&self, parsed: &impl Span) -> Result<&'a str> {
        let text = parsed.span().and_then(|span| self.source.get(span));
        text.ok_or_else(|| ExpressionError::new("the expression was not parsed from the given source"))
    }

    pub fn node(&mut self, parsed: &Expression) -> Result<Node> {
        Ok(match parsed {
            Expression::Null(_) => Node::Literal(Value::Null),
            Expression::Bool(flag) => Node::Literal(Value::Bool(*flag.value())),
            Expression::Number(number) => exact_number(number)?,
            Expression::String(text) => string(text),
            Expression::Variable(name) => Node::Variable(name.as_str().to_owned()),
            Expression::Parenthesis(inner) => self.node(inner.inner())?,
            Expression::Array(items) => Node::List(self.nodes(items.iter())?),
            Expression::Object(object) => self.object(object)?,
            Expression::StringTemplate(template) => self.quoted_template(template)?,
            Expression::HeredocTemplate(heredoc) => self.heredoc(heredoc)?,
            Expression::UnaryOp(op) => Node::Unary(*op.operator.value(), Box::new(self.node(&op.expr)?)),
            Expression::BinaryOp(op) => {
                Node::Binary(*op.operator.value(), Box::new([self.node(&op.lhs_expr)?, self.node(&op.rhs_expr)?]))
            }
            Expression::Conditional(choice) => Node::Conditional(Box::new([
                self.node(&choice.cond_expr)?,
                self.node(&choice.true_expr)?,
                self.node(&choice.false_expr)?,
            ])),
            Expression::Traversal(path) => {
                Node::Traversal(Box::new(self.node(&path.expr)?), self.accesses(&path.operators)?)
            }
            Expression::ForExpr(parsed) => self.for_expression(parsed)?,
            Expression::FuncCall(call) => self.call(call)?,
        })
    }

    fn nodes<'e>(&mut self, parsed: impl Iterator<Item = &'e Expression>) -> Result<Vec<Node>> {
        parsed.map(|item| self.node(item)).collect()
    }

    fn object(&mut self, object: &expr::Object) -> Result<Node> {
        let entries = object.iter().map(|(key, value)| {
            let key = match key {
                ObjectKey::Ident(name) => string(name.as_str()),
                ObjectKey::Expression(Expression::Null(_)) => string("null"),
                ObjectKey::Expression(key) => self.node(key)?,
            };
            Ok((key, self.node(value.expr())?))
        });
        entries.collect::<Result<_>>().map(Node::Object)
    }

    fn accesses(&mut self, operators: &[Decorated<TraversalOperator>]) -> Result<Vec<Access>> {
        use TraversalOperator::{AttrSplat, FullSplat, GetAttr, Index, LegacyIndex};
        if operators.iter().filter(|operator| matches!(operator.value(), AttrSplat(_) | FullSplat(_))).count()
            > MAX_SPLATS
        {
            return fail(format!("a path has more than the limit of {MAX_SPLATS} splats"));
        }
        let accesses = operators.iter().enumerate().map(|(position, operator)| {
            let rest = operators[position + 1..].iter().map(Decorated::value);
            Ok(match operator.value() {
                GetAttr(name) => Access::Attribute(name.as_str().to_owned()),
                Index(index) => Access::Index(self.node(index)?),
                LegacyIndex(index) => Access::Index(Node::Literal(Value::Number((*index.value()).into()))),
                FullSplat(_) => Access::Splat(rest.count()),
                AttrSplat(_) => {
                    Access::Splat(rest.take_while(|next| matches!(next, GetAttr(_) | LegacyIndex(_))).count())
                }
            })
        });
        accesses.collect()
    }

    pub fn loop_head(
        &mut self,
        key: Option<&Decorated<Ident>>,
        value: &Decorated<Ident>,
        collection: &Expression,
    ) -> Result<Loop> {
        let key = key.map(|name| name.as_str().to_owned());
        Ok(Loop { key, value: value.as_str().to_owned(), collection: self.node(collection)? })
    }

    fn for_expression(&mut self, parsed: &expr::ForExpr) -> Result<Node> {
        let intro = &parsed.intro;
        Ok(Node::For(Box::new(For {
            head: self.loop_head(intro.key_var.as_ref(), &intro.value_var, &intro.collection_expr)?,
            key: parsed.key_expr.as_ref().map(|key| self.node(key)).transpose()?,
            value: self.node(&parsed.value_expr)?,
            filter: parsed.cond.as_ref().map(|filter| self.node(&filter.expr)).transpose()?,
            grouped: parsed.grouping,
        })))
    }

    fn call(&mut self, call: &expr::FuncCall) -> Result<Node> {
        let (name, expand_last) = (call.name.name.as_str(), call.args.expand_final());
        match Vec::from_iter(call.name.namespace.iter().map(|part| part.as_str()))[..] {
            [] if name == "convert" && self.external.is_empty() => return self.conversion(call),
            [] | ["core"] => {}
            // A configuration's alias may follow the provider's name.
            ["provider", ref provider @ ..] if matches!(provider.len(), 1 | 2) && !self.external.is_empty() => {
                let (provider, arguments) = (provider.join("."), self.nodes(call.args.iter())?);
                return Ok(Node::ProviderCall { provider, name: name.to_owned(), arguments, expand_last });
            }
            ["provider", ..] if self.external.is_empty() => {
                return fail("the functions of providers are not available");
            }
            _ => return fail("a function with a namespace is written core::NAME or provider::PROVIDER::NAME"),
        }
        let function = self.external.iter().find(|it| it.name == name).map_or_else(|| functions::find(name), Ok)?;
        Ok(Node::Call { function, arguments: self.nodes(call.args.iter())?, expand_last })
    }

    fn conversion(&mut self, call: &expr::FuncCall) -> Result<Node> {
        let ([value, ty], false) = (&Vec::from_iter(call.args.iter())[..], call.args.expand_final()) else {
            return fail("convert() takes a value and a type");
        };
        let constraint =
            Constraint::read(ty, self.source).map_err(|why| ExpressionError::new(why).within("convert()"))?;
        Ok(Node::Convert(Box::new(self.node(value)?), Arc::new(constraint)))
    }
}

fn string(text: &str) -> Node {
    Node::Literal(Value::String(normalized(text)))
}

/// In Unicode normal form C, which ASCII is already.
pub fn normalized(text: &str) -> String {
    if text.is_ascii() { text.to_owned() } else { text.nfc().collect() }
}

/// The parser's own number is a float, so this reads the source text.
fn exact_number(number: &Formatted<hcl::edit::Number>) -> Result<Node> {
    let text = number.as_repr().map_or_else(|| number.value().to_string(), |text| text.split_whitespace().collect());
    let number = text.parse().map_err(|error| ExpressionError::new(format!("a literal is {error}")))?;
    Ok(Node::Literal(Value::Number(number)))
}
