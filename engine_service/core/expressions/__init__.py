"""Expressions and templates.

Jinja parses them and does nothing else. `compiler` turns its tree into closures over JSON values,
so an expression has no way to name a Python object, and `Scope` meters the data that it touches.

    templates  finds the expressions in text, lists and objects
    syntax     has Jinja parse one, and says what to write where it cannot
    compiler   makes a `Part` of each node of the tree; `calls` does so for filters
    mistakes   sees what is sure to fail, from the types that each part can give
    paths, operators, numbers, patterns, substrings and filters/ do the work at run time
"""

from engine_service.core.expressions.compiler import Expression, Reference
from engine_service.core.expressions.scope import LEFT_OUT, Missing, Scope
from engine_service.core.expressions.templates import expression, template, text_template

__all__ = [
    "LEFT_OUT",
    "Expression",
    "Missing",
    "Reference",
    "Scope",
    "expression",
    "template",
    "text_template",
]
