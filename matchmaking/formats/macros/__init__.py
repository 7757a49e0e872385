"""The macro language that submit files and config files share."""

from matchmaking.formats.macros.functions import constant
from matchmaking.formats.macros.statements import Assignment, Directive, StatementReader
from matchmaking.formats.macros.table import Macros
from matchmaking.formats.macros.template import MacroError

__all__ = ["Assignment", "Directive", "MacroError", "Macros", "StatementReader", "constant"]
