# SPDX-License-Identifier: MIT
"""Telling where a model's passes begin, whichever of its modules the program calls."""

from __future__ import annotations

import functools
import inspect
import threading
import types
import weakref
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from torch import Tensor, nn
from torch.compiler import is_dynamo_compiling
from torch.overrides import handle_torch_function

from . import guard, private

if TYPE_CHECKING:
    from .paged import PagedModel

Forward = Callable[..., Any]

# They leave their fused paths under the guard, and then round differently.
_FUSED = (nn.MultiheadAttention, nn.TransformerEncoder, nn.TransformerEncoderLayer)
# Of each weight in one pass, on average.
_MOST_USES = 16


class _Thread(threading.local):
    models: tuple[PagedModel, ...] = ()  # that it is inside a call of
    failure: Exception | None = None


_thread = _Thread()


def is_underway() -> bool:
    return bool(_thread.models) or private.is_in_backward()


def fail(error: Exception) -> None:
    """For code that cannot raise, as a finaliser. The pass does so as it ends."""
    _thread.failure = _thread.failure or error


class Compiled(NamedTuple):
    """A forward() that torch.compile is to compile, while all that is around it runs as it is."""

    compiler: object
    own: Forward

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        try:
            # It begins no graph in PyTorch's own code, such as a Sequential's.
            is_skipped = getattr(self.own, "__module__", "").startswith("torch.nn.")
            private.set_compiler(self.compiler)
            return _graph(self.own, args, kwargs) if is_skipped else self.own(*args, **kwargs)
        finally:
            private.set_compiler(None)


def _graph(own: Forward, args: Any, kwargs: Any) -> Any:
    return own(*args, **kwargs)


class Interposed:
    """Takes the place of a module's forward(), and calls `around(module, forward, ...)`.

    A hook would not do: wrappers such as PEFT's go around it, and fused paths turn off for it.
    A bound method would make a cycle, and `del model` would no longer give the memory back.
    """

    compiles = True  # under torch.compile, the module's own forward()

    def __init__(self, module: nn.Module, around: Forward, is_unit: bool = False) -> None:
        """`is_unit` makes it one call to guard.py, which then stays out of it."""
        functools.update_wrapper(self, type(module).forward, updated=())
        self.__signature__ = inspect.signature(module.forward)
        self._module, self._own = weakref.ref(module), vars(module).get("forward")
        self._around, self._is_unit = around, is_unit
        vars(module)["forward"] = _as_a_method(self) if is_unit else self

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if (module := self._module()) is None:
            raise ReferenceError("keep a paged model itself, not only its forward()")
        if is_dynamo_compiling():
            return self._traced(module, args, kwargs)
        own = self._own or types.MethodType(type(module).forward, module)
        if (compiler := private.compiler()) is not None:
            try:
                private.set_compiler(None)
                own = Compiled(compiler, own) if self.compiles else own
                return self._around(module, own, *args, **kwargs)
            finally:
                private.set_compiler(compiler)
        if self._is_unit and guard.is_on():
            return handle_torch_function(self, (), *args, **kwargs)
        return self._around(module, own, *args, **kwargs)

    def _traced(self, module: nn.Module, args: Any, kwargs: Any) -> Any:
        """In a graph of its caller's. tracing.py sees to the weights."""
        if self._own:
            return self._own(*args, **kwargs)
        return type(module).forward(module, *args, **kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy of the module has plain weights, and must not call the original."""
        module: Any = self._module()
        return functools.partial, (self._own,) if self._own else (type(module).forward, module)


class _Entry(Interposed):
    """A module that may begin a pass, and otherwise costs one as little as it can."""

    def __init__(self, module: nn.Module, model: PagedModel, is_root: bool) -> None:
        super().__init__(module, functools.partial(_call, model, is_root))
        self._model = model

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if (
            is_dynamo_compiling()
            or self._model not in _thread.models
            or private.compiler() is not None
            or self._own
            or (module := self._module()) is None
        ):
            return Interposed.__call__(self, *args, **kwargs)
        self._model.entered.add(id(module))
        return type(module).forward(module, *args, **kwargs)


def _as_a_method(unit: Interposed) -> Forward:
    """A compiler tells other callables apart, so it would compile each layer that has one anew."""

    def __call__(self: Forward, /, *args: Any, **kwargs: Any) -> Any:  # pickle needs that name
        return self(*args, **kwargs)

    first = inspect.Parameter("_", inspect.Parameter.POSITIONAL_ONLY)
    parameters = [first, *unit.__signature__.parameters.values()]
    vars(__call__).update(__signature__=unit.__signature__.replace(parameters=parameters))
    private.never_compile(__call__, nor_its_calls=False)
    return types.MethodType(__call__, unit)


def as_it_is(_: nn.Module, own: Forward, /, *args: Any, **kwargs: Any) -> Any:
    return own(*args, **kwargs)


def _entries(module: nn.Module) -> Iterator[nn.Module]:
    """The modules that a program may call by themselves: a body, an encoder, one layer."""
    for child in module.children():
        if isinstance(module, (nn.ModuleList, nn.Sequential)) and next(child.children(), None):
            yield child
        elif next(child.children(), None) is not None:
            yield from (child, *_entries(child))


def mark(root: nn.Module, model: PagedModel) -> None:
    for module in root.modules():
        if isinstance(module, _FUSED):
            Interposed(module, as_it_is, True)
    for module in dict.fromkeys(_entries(root)):
        if type(module).forward is not nn.Module.forward:
            _Entry(module, model, False)
    _Entry(root, model, True)


def _call(
    model: PagedModel, is_root: bool, module: nn.Module, own: Forward, /, *args: Any, **kwargs: Any
) -> Any:
    outer = _thread.models
    if type(own) is Compiled and not model.is_compiled:
        model.pager.expect_graphs(model)
    # Backward calls a layer again if it was checkpointed.
    if model in outer or private.is_in_backward():
        if type(own) is Compiled and model in outer:
            model.passes.note_a_graph()
        model.entered.add(id(module))
        return own(*args, **kwargs)
    # Children that are called in turn, as a body and then its head, make one pass.
    if is_root or model.pager.running() is not model or id(module) in model.entered:
        model.pager.begin_pass(model, module)
        model.entered, model.graph_steps.first = set(), None
    model.entered.add(id(module))
    try:
        _thread.models, model.passes.is_compiled = (*outer, model), type(own) is Compiled
        result = _pass(model, module, own, args, kwargs)
        if failure := _thread.failure:
            _thread.failure = None
            raise failure
        return result
    except BaseException as error:
        private.drop_leases(error.__traceback__)
        raise
    finally:
        _thread.models = outer
        model.pager.runs.end()


def _pass(model: PagedModel, module: nn.Module, own: Forward, args: Any, kwargs: Any) -> Any:
    """The module's leases end with this frame, while the pass can still fail."""
    return model.passes.run(model, own, args, kwargs)


class GraphSteps:
    """A graph that was compiled around a whole model does not say where its passes begin."""

    def __init__(self) -> None:
        self.first: object = None
        self.count = 0

    def is_first(self, step: object, most: int) -> bool:
        """After `most` steps, the program is taken to have gone on to another graph."""
        self.count += 1
        if self.first is not None and step != self.first and self.count <= most:
            return False
        self.first, self.count = step, 0
        return True


def in_a_graph(
    model: PagedModel | None, step: object, work: Callable[..., Tensor], *args: Any
) -> Tensor:
    """Runs one operator of a compiled graph, as a part of its model's pass."""
    if model is None:
        return work(*args)
    model.is_compiled, outer = True, _thread.models
    if model in outer:
        model.passes.note_a_graph()
    if model in outer or private.is_in_backward():
        return work(*args)
    if model.pager.running() is not model:
        model.graph_steps.first = None
    if model.graph_steps.is_first(step, _MOST_USES * len(model.members)):
        model.pager.begin_pass_in_a_graph(model)
    try:
        _thread.models = (*outer, model)
        return work(*args)
    finally:
        _thread.models = outer


# A program may call forward() itself.
private.calls.update(call.__code__ for call in (Interposed.__call__, _Entry.__call__, _pass))
private.never_compile(Interposed.__call__, nor_its_calls=False)
private.never_compile(_Entry.__call__, nor_its_calls=False)
