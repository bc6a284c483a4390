"""dlcall.check: tests kernels from their prototypes.

subject, sizes, supplies, cases, layouts    make the calls
child, worker, runs                         make them under the debug mode, in another process
comparison, properties, reference,
gradients, overflow, rebuilt                say what is wrong with the results
blame, search, wording                      decide whose fault that is, shrink it and report it
numbers, command                            the element types, and `dlcall check`
"""

from __future__ import annotations

import operator
import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from .. import _core
from .._errors import CheckError
from .._library import Library
from . import wording
from .cases import Lacking
from .search import Search
from .subject import Subject

_WORK = 2000  # for the cases of a function, in runs on small arrays
_LATER_WORK = 700  # for each further overload, which mostly shares its code


class Verdict(NamedTuple):
    """On one overload."""

    title: str
    cases: int = 0  # that have passed
    finding: str = ""
    unchecked: tuple[str, ...] = ()

    def __str__(self) -> str:
        if self.finding:
            return self.finding
        if not self.cases:
            return f"{self.title}: not checked: {'; '.join(self.unchecked)}"
        lines = (f"\n  unchecked: {each}" for each in self.unchecked)
        return f"{self.title}: passed {self.cases} case{'s' * (self.cases > 1)}{''.join(lines)}"


class Job(NamedTuple):
    subject: Subject
    reference: Callable[..., Any] | None
    inputs: Any
    seed: int

    def _why_not(self) -> str | None:
        info = self.subject.info
        if info["cuda"]:
            return 'it needs a GPU; build it with backend="cpu"'
        if not info["guardable"] or info["variadic"]:
            return "it has no prototype" if info["variadic"] else "it is a function of tvm-ffi"
        if info["destructor"]:
            return "it is a destructor"
        has_tensors = any(each.is_tensor for each in self.subject.model.params)
        if not (has_tensors or self.reference or self.inputs):
            return "it has no arrays, and is called only if it has a reference or inputs"
        return None

    def run(self) -> Verdict:
        subject = self.subject
        if why := self._why_not():
            return Verdict(subject.title, unchecked=(why,))
        links = _core._library_links(subject.function).get(subject.function)
        link = links[subject.index] if links else None
        search = Search(subject, self.reference, self.inputs, link, self.seed)
        try:
            with np.errstate(all="ignore"):
                found = search.run(_LATER_WORK if subject.index else _WORK)
        except Lacking as lack:
            return Verdict(subject.title, unchecked=(f"{lack}; give it with inputs=",))
        if found:
            has_only_sizes = isinstance(self.inputs, dict) and {*self.inputs} <= {*subject.sizes}
            text = wording.finding(
                subject,
                *found,
                has_reference=bool(self.reference),
                has_inputs=bool(self.inputs) and not has_only_sizes,
                seed=self.seed,
            )
            return Verdict(subject.title, search.passed, text)
        for each in (search.maker.supplies, search.reference):
            if each and each.error and not each.has_succeeded:
                raise each.error
        for name in sorted(search.maker.left_out):
            search.note(f"any '{name}' but None; give it with inputs=")
        if search.gradient and not search.gradient.has_run and subject.epsilon < 0.01:
            search.note("its backward, since every call was declined or gave NaN")
        if not search.passed and not search.notes:
            search.note(subject.refusal)
        return Verdict(subject.title, search.passed, unchecked=tuple(search.notes.values()))


def _functions_of(target: object) -> list[_core.Function]:
    if isinstance(target, Library):
        return [*{each.__name__: each for each in target.__functions__.values()}.values()]
    if isinstance(target, _core.Function) and target._overloads:
        return [target]
    raise TypeError(f"check() takes a library or one of its functions, not {target!r}")


def _by_function(argument: str, given: Any, functions: list[_core.Function]) -> dict[str, Any]:
    """A library's is a dict by the functions' names. For `inputs`, other keys are parameters."""
    names = [each.__name__ for each in functions]
    if not isinstance(given, Mapping):
        if given is not None and names[1:]:
            raise TypeError(f"for a library, '{argument}' must be a dict by function name")
        return dict.fromkeys(names, given)
    found, unknown = {}, set(given)
    for name, function in zip(names, functions, strict=True):
        own = {p["name"] for info in function._overloads for p in info["parameters"]}
        shared = {key: given[key] for key in given if key in own and argument == "inputs"}
        found[name] = given[name] if name in given and name not in shared else shared or None
        unknown -= {name, *shared}
    if unknown:
        what = "function or parameter" if argument == "inputs" else "function"
        raise ValueError(f"'{argument}' names {min(map(repr, unknown))}, which is no {what} here")
    return found


def jobs(target: object, reference: Any, inputs: Any, seed: int) -> Iterator[Job]:
    functions, seed = _functions_of(target), operator.index(seed)
    if seed < 0:
        raise ValueError(f"'seed' must not be negative, but it is {seed}")
    references = _by_function("reference", reference, functions)
    supplies = _by_function("inputs", inputs, functions)
    for function in functions:
        name = function.__name__
        if references[name] is not None and not callable(references[name]):
            raise TypeError(f"'reference' must be callable, not {type(references[name]).__name__}")
        for index in range(len(function._overloads)):
            yield Job(Subject(function, index), references[name], supplies[name], seed)


def check(target: object, reference: Any, inputs: Any, seed: int) -> str:
    verdicts = [job.run() for job in list(jobs(target, reference, inputs, seed))]
    if findings := [each.finding for each in verdicts if each.finding]:
        raise CheckError("\n\n".join(findings))
    # A test that passes must not be taken for more than it is.
    wanting = [each for each in verdicts if not each.cases or "inputs=" in str(each)]
    if wanting and (isinstance(target, _core.Function) or "inputs=" in "".join(map(str, wanting))):
        text = "\n".join(map(str, wanting))
        warnings.warn(f"dlcall.check left something unchecked:\n{text}", stacklevel=3)
    return "\n".join(map(str, verdicts))
