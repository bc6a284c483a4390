"""Functions as torch operators, defined when torch first has to see a call.

entry        the ways in, from the extension and from Dynamo
definitions  a function's operators under one name
stable_names the names that users give to those
schema       Python's arguments as an operator's
kernels      what a call would give, for fake tensors
runner       the call itself, with the copies that the runtime asks for
gradients    autograd inside the dispatcher
nodes        what autograd holds for a call, with the dispatcher or without it
updates      the refusals of a write in place that autograd records
streams      use_stream in a backward
batching     torch.vmap
sharding     DTensor
imports      tells it when the user imports that
autocast     the casts of a DLC_AUTOCAST function
writes       an operator that writes, as a pure one and torch's own copy
inductor     where dlcall enters it, to run the next three
lowering     has it call the function, or the native operator, into its own buffers
escapes      keeps what leaves its graph out of the memory that a kernel writes
in_place     turns the pure operator back into a write, where that is provably safe
targets      what its generated code calls
capture      which operators it may put into a CUDA graph
memory       overlaps that the runtime cannot see
library      torch's dispatcher, and what dlcall registers in it
"""

from .entry import define_by_name, main_operator, operator_of

__all__ = ["define_by_name", "main_operator", "operator_of"]
