"""Parses the expressions of `where` and `expr`, and checks them against the fields.

Python's parser reads the text into a tree, and only the nodes below become Terms. Nothing is ever executed.
"""

import ast
import functools
import re
import warnings
from collections.abc import Callable, Sequence
from typing import NoReturn

import pyarrow.compute as pc

from ....errors import Unusable
from ..config import INTEGER_TYPES, Field
from ..config_node import suggest
from ..times import parse_time
from .terms import BOOL, FLOAT, FLOAT32, INT, TEXT, TIME_PARTS, WHOLE_FLOAT32, Term, column, constant

_MOST_CHARACTERS, _MOST_LEVELS, _MOST_TERMS = 100_000, 100, 100_000
_YEAR_10000 = 253_402_300_800  # in seconds
_ARITHMETIC = {ast.Add: "add", ast.Sub: "subtract", ast.Mult: "multiply", ast.FloorDiv: "floor_divide", ast.Mod: "mod"}
_COMPARISONS = {
    ast.Eq: "equal",
    ast.NotEq: "not_equal",
    ast.Lt: "less",
    ast.LtE: "less_equal",
    ast.Gt: "greater",
    ast.GtE: "greater_equal",
}
_OF_FLOATS = {"floor": "floor", "ceil": "ceil", "round": "rint", "sqrt": "sqrt", "log1p": "log1p"}
_FUNCTIONS = (*TIME_PARTS, *_OF_FLOATS, "abs", "min", "max", "missing")
# Quoted text, which stays as it is; a name in backticks; a word of SQL; spaces or a comment; or a bare date.
_SPELLINGS = re.compile(
    r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|`([^`]*)`|\b(AND|OR|NOT|IN)\b|(\s+|#.*)"""
    r"|\b(\d{4}-\d\d?-\d\d?|(?:19|20)\d\d/\d\d?/\d\d?|\d\d?[-/]\d\d?[-/](?:19|20)\d\d)\b"
)


class BadExpression(ValueError):
    """Its text continues a sentence that starts with the config's key."""


def parse_expression(text: str, find: Callable[[str], Field]) -> Term:
    """`find` gives the field that a name stands for."""
    if len(text) > _MOST_CHARACTERS:
        raise BadExpression(f"is longer than the limit of {_MOST_CHARACTERS:,} characters")
    quoted: dict[str, str] = {}

    def as_python(match: re.Match[str]) -> str:
        if match[1] is not None:
            quoted[name := f"_quoted{len(quoted)}"] = match[1]
            return name
        if match[4]:
            raise BadExpression(f"has {match[4]}: put a date in quotes, as in '2018-01-31', and spaces in arithmetic")
        return match[2].lower() if match[2] else " " if match[3] else match[0]

    source = _SPELLINGS.sub(as_python, text).strip()
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source, mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise BadExpression(
            f"cannot be read: {text[:200]!r}. Compare with ==, !=, <, <=, > and >=, join with and, or and not, and "
            "put text in quotes and an unusual name in `backticks`."
        ) from error
    level: list[ast.AST] = [tree]
    for _ in range(_MOST_LEVELS):
        level = [child for node in level for child in ast.iter_child_nodes(node)]
    if level:
        raise BadExpression(f"is nested deeper than the limit of {_MOST_LEVELS} levels")
    return _Checker(lambda name: find(quoted.get(name, name))).term(tree)


def value_of(field: Field) -> Term:
    """The field's parsed value, before any vocabulary or scaling."""
    return column(field.value, INT if field.type in INTEGER_TYPES else FLOAT32 if field.type == "float" else TEXT)


class _Checker:
    def __init__(self, find: Callable[[str], Field]) -> None:
        self._find, self._terms = find, 0

    def term(self, node: ast.expr) -> Term:
        self._terms += 1
        if self._terms > _MOST_TERMS:  # the middle of `a < b < c` counts twice, and so doubles at each level
            raise BadExpression(f"has more than the limit of {_MOST_TERMS:,} terms")
        match node:
            case ast.Constant(value=bool() | int() | float() | str() as value):
                if isinstance(value, int) and value >= 2**63:
                    _fail(node, "does not fit a 64-bit integer")
                return constant(value)
            case ast.Name(id="true" | "false" as name):
                return constant(name == "true")
            case ast.Name(id=name):
                if (field := self._find(name)).number_list or field.index_of:
                    _fail(node, "is a list" if field.number_list else f"is an index; use {field.index_of}")
                return value_of(field)
            case ast.BoolOp(op=operator, values=values):
                return _joined("logical_and" if isinstance(operator, ast.And) else "logical_or", self._tests(values))
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                return _not(*self._tests([operand]))
            case ast.UnaryOp(op=ast.USub() | ast.UAdd() as sign, operand=operand):
                [number] = self._numbers(operand)
                if isinstance(sign, ast.UAdd):
                    return number
                is_constant = number.operation == "constant"
                return constant(-number.detail) if is_constant else Term("negative", number.dtype, (number,))
            case ast.BinOp(op=operator) if isinstance(operator, (ast.Div, *_ARITHMETIC)):
                return self._arithmetic(node)
            case ast.Compare(left=left, ops=operators, comparators=rights):
                pairs = zip([left, *rights], operators, rights, strict=False)
                return _joined("logical_and", [self._comparison(*pair) for pair in pairs])
            case ast.IfExp(test=test, body=body, orelse=otherwise):
                branches = self._numbers(body, otherwise)
                return Term("where", branches[0].dtype, (*self._tests([test]), *branches))
            case ast.Call(func=ast.Name(id=name), args=arguments, keywords=[]):
                return self._call(node, name.lower(), arguments)
            case ast.BinOp(op=ast.BitAnd() | ast.BitOr()) | ast.UnaryOp(op=ast.Invert()):
                _fail(node, "has &, | or ~; write and, or and not")
        _fail(node, "is nothing that an expression can hold")

    def _tests(self, nodes: list[ast.expr]) -> list[Term]:
        terms = [self.term(node) for node in nodes]
        for node, term in zip(nodes, terms, strict=True):
            if term.dtype != BOOL:
                _fail(node, "is not true or false; compare it with something")
        return terms

    def _numbers(self, *nodes: ast.expr, terms: Sequence[Term] = ()) -> tuple[Term, ...]:
        """All as integers, or all as floats. True counts as 1. `terms` are the nodes' own, if they are at hand."""
        terms = terms or [self.term(node) for node in nodes]
        for node, term in zip(nodes, terms, strict=True):
            if term.dtype == TEXT:
                _fail(node, "is text, where a number is needed")
        dtype = FLOAT if any(term.dtype in (FLOAT, FLOAT32) for term in terms) else INT
        return tuple(term.cast(dtype) for term in terms)

    def _arithmetic(self, node: ast.BinOp) -> Term:
        left, right = self._numbers(node.left, node.right)
        operation = _ARITHMETIC.get(type(node.op), "divide")
        if operation == "divide" or (operation == "floor_divide" and left.dtype == FLOAT):
            quotient = Term("divide", FLOAT, (left.cast(FLOAT), right.cast(FLOAT)))
            return quotient if operation == "divide" else Term("floor", FLOAT, (quotient,))
        is_safe = right.operation == "constant" and right.detail > 0
        if operation in ("floor_divide", "mod") and left.dtype == INT and not is_safe:
            return Term("divide_integers", FLOAT, (left, right), operation)  # only floats can say that it was by 0
        return Term(operation, left.dtype, (left, right))

    def _comparison(self, left: ast.expr, operator: ast.cmpop, right: ast.expr) -> Term:
        if isinstance(operator, ast.In | ast.NotIn):
            found = self._membership(left, right)
            return found if isinstance(operator, ast.In) else _not(found)
        if type(operator) not in _COMPARISONS:
            _fail(left, "is compared by `is`; write ==, or missing(FIELD)")
        left, right = self._as_time(left, right), self._as_time(right, left)
        terms = self.term(left), self.term(right)
        if terms[0].dtype == terms[1].dtype == TEXT:
            if not isinstance(operator, ast.Eq | ast.NotEq) or not (terms[0].columns or terms[1].columns):
                _fail(left, "is text: compare a field of text with ==, != or in")
            same = Term("same_text", BOOL, terms)
            return same if isinstance(operator, ast.Eq) else _not(same)
        return Term(_COMPARISONS[type(operator)], BOOL, _as_stored(*self._numbers(left, right, terms=terms)))

    def _membership(self, left: ast.expr, right: ast.expr) -> Term:
        item = self.term(left)
        if isinstance(right, ast.Name) and item.operation == "constant" and item.dtype == TEXT:
            if not (field := self._find(right.id)).is_list:
                _fail(right, "is no list of tokens; compare it with ==")
            token = pc.utf8_lower(item.detail).as_py() if field.tokenizer.lower else item.detail
            return Term("has_token", BOOL, (value_of(field),), (field, token))
        if not isinstance(right, ast.List | ast.Tuple | ast.Set) or not right.elts or not item.columns:
            _fail(right, "cannot follow `in`: write FIELD in [1, 2], or 'TOKEN' in FIELD")
        choices = [self.term(self._as_time(node, left)) for node in right.elts]
        for node, choice in zip(right.elts, choices, strict=True):
            if choice.operation != "constant" or (choice.dtype == TEXT) != (item.dtype == TEXT):
                _fail(node, f"must be {'text in quotes' if item.dtype == TEXT else 'a number'}")
        if item.dtype != TEXT:
            is_whole = item.dtype in (BOOL, INT) and all(choice.dtype != FLOAT for choice in choices)
            item = item.cast(INT if is_whole else FLOAT)
            are_small = all(abs(choice.detail) < WHOLE_FLOAT32 for choice in choices)
            if _is_float_field(item) or (are_small and FLOAT32 in item.columns.values()):
                item = item.cast(FLOAT32)
        return Term("is_in", BOOL, (item,), tuple(choice.detail for choice in choices))

    def _as_time(self, node: ast.expr, other: ast.expr) -> ast.expr:
        """A date in quotes that is compared with a timestamp field becomes its seconds."""
        is_name = isinstance(other, ast.Name) and other.id not in ("true", "false")
        if not (isinstance(node, ast.Constant) and is_name and self._find(ast.unparse(other)).type == "timestamp"):
            return node
        if isinstance(node.value, int | float) and node.value >= _YEAR_10000:
            _fail(node, "is past the year 9999; a timestamp field holds seconds, whatever its `unit`")
        if not isinstance(node.value, str):
            return node
        try:
            return ast.Constant(parse_time(ast.literal_eval(node), None, None))
        except Unusable:
            _fail(node, "is no time; write it as '2018-01-31' or '2018-01-31T12:00:00'")

    def _call(self, node: ast.Call, name: str, arguments: list[ast.expr]) -> Term:
        if name not in _FUNCTIONS:
            _fail(node.func, f"is no function. {suggest(name, _FUNCTIONS)}")
        if len(arguments) != (wanted := 2 if name in ("min", "max") else 1):
            _fail(node, f"needs {wanted} argument{'s' * (wanted - 1)}")
        if name == "missing":
            return self._is_missing(arguments[0])
        numbers = self._numbers(*arguments)
        if name in TIME_PARTS:
            if numbers[0].dtype != INT:
                _fail(arguments[0], "is no timestamp")
            return Term(name, INT, numbers)
        if name in ("floor", "ceil", "round") and numbers[0].dtype == INT:
            return numbers[0]
        if name in _OF_FLOATS:
            return Term(_OF_FLOATS[name], FLOAT, (numbers[0].cast(FLOAT),))
        return Term({"min": "minimum", "max": "maximum"}.get(name, name), numbers[0].dtype, numbers)

    def _is_missing(self, node: ast.expr) -> Term:
        term = self.term(node)
        field = self._find(node.id) if isinstance(node, ast.Name) and term.columns else None
        mark = field.missing if field else None
        if term.dtype == TEXT and term.columns:
            return Term("same_text", BOOL, (term, constant(mark or "")))
        if field and mark is not None and mark == mark:  # not NaN
            if not field.missing_is_reserved:
                _fail(
                    node,
                    f"may hold a real {mark}, which missing() cannot tell from a missing cell. Compare it with ==, or "
                    "give it `missing: nan`, or `missing: {reserved: N}` with an N that no cell has",
                )
            return Term("equal", BOOL, (term, constant(mark).cast(term.dtype)))
        if term.dtype == TEXT:
            _fail(node, "is no field")
        return Term("isnan", BOOL, (term.cast(FLOAT),)) if field else _not(Term("isfinite", BOOL, (term.cast(FLOAT),)))


def _as_stored(*terms: Term) -> tuple[Term, ...]:
    """A float field has 32 bits, and so must what it is compared with, or `price == 0.1` would never hold."""
    if any(map(_is_float_field, terms)):
        return tuple(term.cast(FLOAT32) for term in terms)
    if terms[0].dtype == FLOAT and any(FLOAT32 in term.columns.values() for term in terms):
        return tuple(Term("round_small", FLOAT, (term,)) for term in terms)  # `time + duration` keeps its seconds
    return terms


def _is_float_field(term: Term) -> bool:
    return term.operation == "cast" and term.operands[0].dtype == FLOAT32


def _joined(operation: str, terms: list[Term]) -> Term:
    """As a balanced tree, so that a long chain is not a deep one."""
    if len(terms) > 2:
        terms = [_joined(operation, terms[: len(terms) // 2]), _joined(operation, terms[len(terms) // 2 :])]
    return functools.reduce(lambda left, right: Term(operation, BOOL, (left, right)), terms)


def _not(term: Term) -> Term:
    return Term("logical_not", BOOL, (term,))


def _fail(node: ast.expr, problem: str) -> NoReturn:
    raise BadExpression(f"is wrong: {ast.unparse(node)[:100]} {problem}")
