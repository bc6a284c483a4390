"""Writes the C and C++ that a build adds to its sources: the thunks and table of docs/abi.md.

thunks                   one for each function
cplusplus, launches      what stands before them in C++ units, and in libraries with CUDA
cpu_launches             and in those built with backend="cpu"
packing                  how they rebuild a DLC_UNPACK struct
helpers                  how they reach what DLC_FREE and DLC_CHECK name
table                    `dlcall_library`
kernel_file              what takes the place of all that where there is no host code
"""

from .table import table_source
from .thunks import c_string, kernel_checks, kernel_support, thunk_source

__all__ = ["c_string", "kernel_checks", "kernel_support", "table_source", "thunk_source"]
