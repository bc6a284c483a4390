"""Gives C declarations their meaning in dlcall, as the signatures of docs/abi.md.

reader, declarations     text into the declarations of each function
cplusplus, instances     the same for C++, with one for each instance of a template, and defaults
unpacking                the members of a DLC_UNPACK struct, as parameters
dimensions, shapes       the expressions among its parameters, and the integers that they give
conditions, launches     what it requires of them, and how a __global__ function is launched
names, kinds, parameters what each part of a function is in Python
conventions              parameters that C passes otherwise than Python does
access, promises         what it does with an array, and what its compiler may assume of one
callbacks, lanes         function pointers, and arrays of vectors
ownership, outcomes      who frees what it hands out, and its check; with helpers for what they name
binding, library         the rules for one function, and for several, with pairing for the runtime's
distribution             which source checks a function of `declare=`, with namespaced for C++
differences              the words for a declaration that the compiler has refused
definitions              a prototype against its definition, with indexing, handover and ordering
spelling                 the types that a definition may have, and what was assumed of them
records, record_table    the layouts of its structs, as data and as text, but for reserved ones
model, table             the result, as data and as text, with escaping

Only a build needs distribution, differences and definitions, so they are not imported here.
"""

from .._c.scanner import CommentsInterfere
from .declarations import EXPORT_WORD
from .library import arrange
from .model import Prototype
from .reader import parse_declarations, require_declarations, scan, scan_cplusplus
from .table import signature_text

# Keeps doc comments. A comment beside `##` or before a directive then misleads the preprocessor:
# if that fails, or scan raises CommentsInterfere, preprocess again without these flags.
SCAN_FLAGS = ("-C",)

__all__ = [
    "EXPORT_WORD",
    "SCAN_FLAGS",
    "CommentsInterfere",
    "Prototype",
    "arrange",
    "parse_declarations",
    "require_declarations",
    "scan",
    "scan_cplusplus",
    "signature_text",
]
