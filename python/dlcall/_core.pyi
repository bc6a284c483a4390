from collections.abc import Callable, Iterator, Sequence
from inspect import Signature
from typing import Any, Self, TypeAlias, TypedDict, final

# An expression: a constant, a parameter's name, or an operation followed by its operands. That is
# "negate", "?", "min", "max" or one of C's operators. A cast changes no value, and is left out.
Tree: TypeAlias = int | str | tuple[Any, ...]

class ParameterInfo(TypedDict):
    name: str
    kind: str  # as in the signature table
    type: str | None
    shape: tuple[str, ...] | None  # None unless it is an array with declared axes
    position: int | None  # in the Python signature
    keyword_only: bool
    has_default: bool
    default: Any
    write: bool
    out: bool
    scratch: bool  # it is `out` too, but no result
    saved: bool  # scratch that `_dispatched` and `_attempt` return after the results
    zeroed: bool
    reference: bool  # a DLC_SCALAR
    updated: bool  # a DLC_SCALAR whose new value is a result
    keep: bool
    borrowed: bool
    bytes: bool  # an array of any dtype, whose last dimension counts bytes
    free: str | None  # the function that frees it
    optional: bool
    batch: bool
    inferred: bool
    fixed: int | float | None  # a number's constant
    dtype: str | None  # what a new array gets, where `type` is "char"
    whole: bool  # a struct itself, not a pointer to one
    character: bool  # a plain char
    record: str | None  # the struct that an array's elements make up
    alignment: int  # 0 unless it is stricter than the type's
    strides: tuple[str, ...] | None  # None unless it declares them
    shape_trees: tuple[Tree | None, ...]  # None for any size
    stride_trees: tuple[Tree | None, ...]  # None where it does not follow from sizes alone
    all_stride_trees: tuple[Tree, ...]
    multiple: int  # an inferred integer is one of this
    inplace: bool
    choice: int | None  # the one value for which this overload is taken
    column_major: bool  # where its strides leave the order open, the first axis varies fastest
    derived: Tree | None  # what an integer is computed from

class FieldInfo(TypedDict):
    name: str
    kind: str  # as in the signature table
    type: str
    shape: tuple[int, ...]
    offset: int
    width: int  # 0 unless it is a bit-field
    char: bool
    const: bool

class StructInfo(TypedDict):
    name: str
    size: int  # 0 if it is opaque
    fields: list[FieldInfo]

class OverloadInfo(TypedDict):
    symbol: str
    address: int  # of the bare C function, or zero
    outline: str | None  # of the pointer through which it was found
    passed_count: int  # the first so many parameters are C's
    prototype: str
    doc: str
    file: str
    line: int
    variadic: bool
    cuda: bool
    launch: bool
    parallel: bool
    destructor: bool
    guardable: bool  # the debug mode can run it
    autocast: bool
    chosen_by_size: bool  # its constant dimensions tell it from another overload
    backward_of: str | None  # the name of the function whose gradient it computes
    check: str | None  # the condition of its DLC_CHECK
    conditions: tuple[tuple[str, Tree], ...]  # each with its text, as it was written
    returns: ParameterInfo | None  # None for void, and for a result that its check takes
    parameters: tuple[ParameterInfo, ...]  # in C's order, then choices and sizes

class LinkInfo(TypedDict):
    function: Function  # the backward
    overload: int
    # For its inputs, then its outcomes: the role, the place in the forward, whether it may be NULL.
    matches: tuple[tuple[str, int, bool], ...]
    is_exact: bool

class FlawInfo(TypedDict):
    kind: str
    # Indices among the signatures; -1 where the kind has none.
    subject: int
    other: int
    forward: int
    misfits: tuple[tuple[int, str], ...]  # each forward that it does not fit, and why

@final
class Function:
    @property
    def ctypes(self) -> Any: ...
    __name__: str
    __signature__: Signature
    _owner: Any  # what load() was given; None for closures and callbacks
    _overloads: tuple[OverloadInfo, ...]
    _torch_operator: Any
    _tensor_cls: type | None  # of its results, where no argument decides
    _plain: Function  # the same without a `_tensor_cls`, which alone frameworks know
    def _dispatched(self, *args: Any) -> Any: ...
    def _attempt(self, *args: Any) -> Any: ...
    def _choose(self, args: Sequence[Any], /) -> int: ...
    def _resolve(
        self, args: Sequence[Any], /
    ) -> tuple[int, dict[str, Any], tuple[tuple[tuple[int, ...], tuple[int, ...]], ...]]: ...
    def __call__(self, *args: Any, **kwargs: Any) -> Any: ...

@final
class CopyRequest:
    position: int
    strides: tuple[int, ...]
    alignment: int
    written: bool

@final
class Node:
    apply: Callable[..., Any]
    def __init__(self, plan: object, call: Callable[..., Any] | None) -> None: ...
    def record(self, *inputs: Any) -> Any: ...
    def record_by_copy(self, *inputs: Any) -> Any: ...
    def forward(self, ctx: Any, *inputs: Any) -> Any: ...
    def backward(self, ctx: Any, *gradients: Any) -> tuple[Any, ...]: ...
    @staticmethod
    def as_method(function: Callable[..., Any], /) -> Any:
        """Binds to an instance of the class that holds it, as a builtin would not."""

@final
class Tensor:
    shape: tuple[int, ...]
    ndim: int
    strides: tuple[int, ...]
    dtype: str
    device: str
    readonly: bool
    def data_ptr(self) -> int: ...
    def tolist(self) -> Any: ...
    def __len__(self) -> int: ...
    def __iter__(self) -> Iterator[Any]: ...
    def __dlpack__(
        self,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any: ...
    def __dlpack_device__(self) -> tuple[int, int]: ...
    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any: ...
    def __buffer__(self, flags: int, /) -> memoryview: ...

class Handle:
    @property
    def address(self) -> int: ...
    def __getattr__(self, field: str) -> Any: ...
    def __setattr__(self, field: str, value: Any) -> None: ...
    def __enter__(self) -> Self: ...
    def __exit__(self, *exception: object) -> None: ...

@final
class use_stream:
    def __init__(self, stream: object) -> None: ...
    @staticmethod
    def _innermost() -> use_stream | None: ...
    @property
    def _handle(self) -> int: ...
    def __enter__(self) -> Self: ...
    def __exit__(self, *exception: object) -> None: ...

__version__: str
ABI_VERSION: int

def load(path: bytes, signatures: bytes | None, owner: object, /) -> list[Function]: ...
def from_dlpack(obj: object, /, *, device: object = None, copy: bool | None = None) -> Tensor: ...
def empty(shape: int | tuple[int, ...] | list[int], dtype: object) -> Tensor: ...
def callback(fn: Callable[..., Any], tensor_cls: type | None = None) -> Function: ...
def register(name: str, fn: Callable[..., Any], *, override: bool = False) -> None: ...
def get_function(name: str) -> Callable[..., Any]: ...
def _ufunc(
    function: Function,
    name: str,
    doc: str,
    signature: str | None,
    inputs: tuple[tuple[int, bool, bool], ...],
    outputs: tuple[tuple[int, bool, bool], ...],
    types: bytes,
    bound: dict[str, Any],
    computes_sizes: bool,
    reduced: tuple[Any, ...],
    /,
) -> Any:
    """An operand is its position or -1, whether it is an array, and whether it has batch rows.

    `types` has NumPy's type number of each operand, for each loop. `computes_sizes` needs NumPy
    2.1. `reduced` is for pickle.
    """

def _ufunc_reduced(ufunc: object, /) -> tuple[Any, ...] | None: ...
def _check_tensor_cls(tensor_cls: object, /) -> None: ...
def _with_tensor_cls(function: Function, tensor_cls: type, /) -> Function: ...
def _set_hooks(hooks: dict[str, Any], /) -> None: ...
def _struct_names(owner: object, /) -> dict[str, str]:
    """From each tag and typedef name of what load() has given the owner, to its type's name."""

def _struct_class(owner: object, name: str, /) -> Any: ...
def _library_links(function: Function, /) -> dict[Function, tuple[LinkInfo | None, ...]]:
    """For each function of this one's library, the backward of each overload."""

def _signatures_flaw(text: bytes, /) -> FlawInfo | None:
    """The first overload or backward that could never be used. No symbol is bound."""

def _open_shared_object(path: bytes, /) -> tuple[object, bytes]: ...
def _path_if_loaded(name: bytes, /) -> bytes | None: ...
def _symbol_size(shared_object: object, symbol: bytes, /) -> int: ...
def _variable(runtime: object, symbol: bytes, struct: str, is_const: bool, /) -> Handle: ...
def _find_symbol(shared_object: object, symbol: bytes, /) -> bool | None: ...
def _gradient_name(name: str, /) -> str: ...
def _xla_handlers(major: int = ..., minor: int = ..., /) -> dict[str, object]: ...
def _shares_memory(a: Sequence[Any], b: Sequence[Any] | None = None, /) -> bool: ...
def _start_trial(
    function: Function,
    at_start: bool,
    poison: int,
    order: int,
    hollow: bool,
    skips: bool,
    lines: bool,
    races: bool,
    /,
) -> None: ...
def _take_turns() -> int: ...
def _reinterpret(tensor: Tensor, dtype: str, /) -> Tensor: ...
def _torch_is_plain(*objects: Any) -> bool: ...
def _torch_direct_sees_autocast() -> bool: ...
def _torch_start(finder: Function, /) -> None: ...
def _torch_name(function: Function, name: str, /) -> None: ...
def _fingerprint(function: Function, /) -> int: ...
def _torch_set(objects: dict[str, Any], /) -> None: ...
def _torch_read(tensor: Any, direct: bool, /) -> tuple[Any, ...] | None: ...
def _torch_direct_set(layout: dict[str, int], dtypes: bytes, libc10: bytes, /) -> None: ...
def _torch_direct_empty(extension: bytes, /) -> dict[str, Any]: ...
def _torch_direct_enable(allocates: bool, /) -> None: ...
