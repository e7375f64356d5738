//! The text of expressions (`2 * n + 1`) and references (`c[i, 0:64]`), parsed to trees.

use crate::engine::units::{self, Dimension};
use crate::workload::expr::{Operator, Subscript};

/// These limits keep every recursive walk of a tree well inside the stack.
const MAX_DEPTH: u32 = 100;
const MAX_TERMS: u32 = 500;

/// The operators with their binding strengths. Each comes before any that is a prefix of it.
const OPERATORS: &[(&str, Operator, u8)] = &[
    ("||", Operator::Or, 1),
    ("&&", Operator::And, 2),
    ("==", Operator::Equal, 3),
    ("!=", Operator::NotEqual, 3),
    ("<<", Operator::ShiftLeft, 7),
    (">>", Operator::ShiftRight, 7),
    ("<=", Operator::LessOrEqual, 3),
    (">=", Operator::GreaterOrEqual, 3),
    ("<", Operator::Less, 3),
    (">", Operator::Greater, 3),
    ("|", Operator::BitOr, 4),
    ("^", Operator::BitXor, 5),
    ("&", Operator::BitAnd, 6),
    ("+", Operator::Add, 8),
    ("-", Operator::Subtract, 8),
    ("*", Operator::Multiply, 9),
    ("/", Operator::Divide, 9),
    ("%", Operator::Remainder, 9),
];

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Tree<'a> {
    Literal(i64, Dimension),
    /// A size such as `2k`, with its letter, which may also be a name that was meant to multiply.
    ShortSize(i64, &'a str),
    Name(&'a str),
    Binary(Operator, Box<[Tree<'a>; 2]>),
    /// A condition, the value if it holds, and the value if not.
    If(Box<[Tree<'a>; 3]>),
}

impl<'a> Tree<'a> {
    fn binary(operator: Operator, left: Tree<'a>, right: Tree<'a>) -> Tree<'a> {
        Tree::Binary(operator, Box::new([left, right]))
    }

    pub fn mentions(&self, name: &str) -> bool {
        self.has_name(&|own| own == name)
    }

    /// Whether any name that bears on its meaning passes the test.
    pub fn has_name(&self, test: &impl Fn(&str) -> bool) -> bool {
        match self {
            Tree::Literal(..) => false,
            Tree::Name(name) | Tree::ShortSize(_, name) => test(name),
            Tree::Binary(_, parts) => parts.iter().any(|part| part.has_name(test)),
            Tree::If(parts) => parts.iter().any(|part| part.has_name(test)),
        }
    }
}

/// `alias = name[subscripts]?`, of which only the name is required.
#[derive(Debug, PartialEq)]
pub(super) struct Reference<'a> {
    pub alias: Option<&'a str>,
    pub name: &'a str,
    pub subscripts: Vec<Subscript<Tree<'a>>>,
    pub optional: bool,
}

pub(super) fn expression(text: &str) -> Result<Tree<'_>, String> {
    Parser::whole(text, |parser| parser.expression(0))
}

pub(super) fn reference(text: &str) -> Result<Reference<'_>, String> {
    Parser::whole(text, Parser::reference)
}

/// Checks that `text` can be written in an expression.
pub(super) fn name(text: &str) -> Result<&str, String> {
    Parser::whole(text, Parser::name)
        .map_err(|_| format!("`{text}` is not a name: use letters, digits and `_`, and no digit first"))
}

struct Parser<'a> {
    text: &'a str,
    rest: &'a str,
    /// How many parentheses, calls and signs are open.
    depth: u32,
    /// How many numbers and names the expression has had.
    terms: u32,
}

impl<'a> Parser<'a> {
    fn whole<T>(text: &'a str, rule: impl FnOnce(&mut Parser<'a>) -> Result<T, String>) -> Result<T, String> {
        let mut parser = Parser { text, rest: text.trim(), depth: 0, terms: 0 };
        let parsed = rule(&mut parser)?;
        if parser.rest.is_empty() { Ok(parsed) } else { Err(parser.expected("an operator or the end")) }
    }

    fn expected(&self, what: &str) -> String {
        let shorten = |text: &str, most| text.chars().take(most).collect::<String>();
        let found =
            if self.rest.is_empty() { "the end".to_owned() } else { format!("`{}`", shorten(self.rest, 12)) };
        format!("in `{}`: expected {what}, found {found}", shorten(self.text, 120))
    }

    fn take(&mut self, length: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(length);
        self.rest = rest.trim_start();
        taken
    }

    fn eat(&mut self, token: &str) -> bool {
        self.rest.starts_with(token) && !self.take(token.len()).is_empty()
    }

    fn require(&mut self, token: &str) -> Result<(), String> {
        if self.eat(token) { Ok(()) } else { Err(self.expected(&format!("`{token}`"))) }
    }

    fn word(&self) -> &'a str {
        &self.rest[..self.rest.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(self.rest.len())]
    }

    fn name(&mut self) -> Result<&'a str, String> {
        match self.word() {
            word if word.starts_with(|c: char| !c.is_numeric()) => Ok(self.take(word.len())),
            _ => Err(self.expected("a name")),
        }
    }

    fn expression(&mut self, above: u8) -> Result<Tree<'a>, String> {
        let mut left = self.operand()?;
        while let Some(&(token, operator, strength)) =
            OPERATORS.iter().find(|(token, ..)| self.rest.starts_with(token))
        {
            if strength <= above {
                break;
            }
            self.take(token.len());
            left = Tree::binary(operator, left, self.expression(strength)?);
        }
        Ok(left)
    }

    fn operand(&mut self) -> Result<Tree<'a>, String> {
        if self.depth > MAX_DEPTH {
            return Err(format!("an expression is nested at most {MAX_DEPTH} deep"));
        }
        self.depth += 1;
        let terms_before = self.terms;
        let zero = Tree::Literal(0, Dimension::Number);
        let tree = if self.eat("(") {
            let inner = self.expression(0)?;
            self.require(")")?;
            inner
        } else if self.eat("-") {
            Tree::binary(Operator::Subtract, zero, self.operand()?)
        } else if self.eat("!") {
            Tree::binary(Operator::Equal, zero, self.operand()?)
        } else if self.rest.starts_with(|c: char| c.is_ascii_digit() || c == '.') {
            self.literal()?
        } else {
            match self.name().map_err(|_| self.expected("a number or a name"))? {
                "true" => Tree::Literal(1, Dimension::Number),
                "false" => zero,
                function if self.eat("(") => self.call(function)?,
                name => Tree::Name(name),
            }
        };
        self.depth -= 1;
        // An operand with no term inside it is a term itself.
        self.terms = self.terms.max(terms_before + 1);
        if self.terms > MAX_TERMS {
            return Err(format!("an expression has at most {MAX_TERMS} terms"));
        }
        Ok(tree)
    }

    fn literal(&mut self) -> Result<Tree<'a>, String> {
        let start = self.rest;
        let number = self.take(units::number_length(start));
        let touching = start.len() - self.rest.len() == number.len();
        let unit = if touching || units::is_unit(self.word()) { self.take(self.word().len()) } else { "" };
        match units::quantity(&format!("{number}{unit}"))? {
            (_, Dimension::Hertz) => Err("a frequency belongs in a model, not in an expression".to_owned()),
            (value, _) if units::size_letter(unit).is_some() => Ok(Tree::ShortSize(value as i64, unit)),
            (value, dimension) => Ok(Tree::Literal(value as i64, dimension)),
        }
    }

    fn call(&mut self, function: &str) -> Result<Tree<'a>, String> {
        let first = self.expression(0)?;
        let mut others = Vec::new();
        while self.eat(",") {
            others.push(self.expression(0)?);
        }
        self.require(")")?;
        let fold = |operator, first, others: Vec<_>| {
            others.into_iter().fold(first, |a, b| Tree::binary(operator, a, b))
        };
        match (function, others.len()) {
            ("min", 1..) => Ok(fold(Operator::Min, first, others)),
            ("max", 1..) => Ok(fold(Operator::Max, first, others)),
            ("ceil_div", 1) => Ok(fold(Operator::CeilDivide, first, others)),
            ("if", 2) => Ok(Tree::If(Box::new([first, others.remove(0), others.remove(0)]))),
            ("min" | "max", _) => Err(format!("`{function}` takes two or more values")),
            ("ceil_div", _) => Err("`ceil_div` takes two values".to_owned()),
            ("if", _) => Err("`if` takes a condition and two values".to_owned()),
            _ => Err(crate::error::unknown("function", function, ["min", "max", "ceil_div", "if"])),
        }
    }

    fn reference(&mut self) -> Result<Reference<'a>, String> {
        let first = self.name()?;
        let (alias, name) = if self.eat("=") { (Some(first), self.name()?) } else { (None, first) };
        let mut subscripts = Vec::new();
        // `t[i][j]` means `t[i, j]`.
        while self.eat("[") {
            subscripts.push(self.subscript()?);
            while self.eat(",") {
                subscripts.push(self.subscript()?);
            }
            self.require("]")?;
        }
        Ok(Reference { alias, name, subscripts, optional: self.eat("?") })
    }

    fn subscript(&mut self) -> Result<Subscript<Tree<'a>>, String> {
        let start = if self.rest.starts_with(':') { None } else { Some(self.index()?) };
        match (self.eat(":"), start) {
            (false, Some(index)) => Ok(Subscript::At(index)),
            (_, start) if self.rest.starts_with([',', ']']) => Ok(Subscript::Range(start, None)),
            (_, start) => Ok(Subscript::Range(start, Some(self.index()?))),
        }
    }

    /// Each index of a reference is an expression of its own.
    fn index(&mut self) -> Result<Tree<'a>, String> {
        self.terms = 0;
        self.expression(0)
    }
}
