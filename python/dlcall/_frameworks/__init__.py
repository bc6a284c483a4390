"""What runs once for torch and JAX. Each part is imported only when its framework is in use.

contract       all that a framework needs to know of one loaded function
naming         the name by which it knows that function
values         the objects that stand for a number or a string
splitting      whether a call on sharded tensors may be made on each shard
torch_tensors  binds the extension to torch, for direct calls
torch_ops      functions as torch operators
jax_arrays     binds the extension to jaxlib, for direct calls
jax_ops        functions as JAX primitives
"""
