"""Expressions and templates.

Jinja parses them and does nothing else. `compiler` turns its tree into closures over JSON values,
so an expression has no way to name a Python object, and `Scope` meters the data that it touches.
"""

from engine_service.core.expressions.compiler import Expression, Reference
from engine_service.core.expressions.scope import Missing, Scope
from engine_service.core.expressions.templates import expression, template

__all__ = ["Expression", "Missing", "Reference", "Scope", "expression", "template"]
