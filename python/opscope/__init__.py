"""Tells whether a change made a neural network slower, where, and at what accuracy.

import opscope
result = opscope.compare({"old": old_module, "new": new_module}, inputs=(x,))
print(result.total.ratio, result.total.verdict)
"""

from opscope._builds import Build
from opscope._command import Error, InputError, RunError
from opscope._recording import compare, explain, record, tune
from opscope._result import Cause, Change, Comparison, Gate, Result, Row, load

__all__ = [
    "Build",
    "Cause",
    "Change",
    "Comparison",
    "Error",
    "Gate",
    "InputError",
    "Result",
    "Row",
    "RunError",
    "compare",
    "explain",
    "load",
    "record",
    "tune",
]
