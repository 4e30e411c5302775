# SPDX-License-Identifier: MIT
"""Keeping a model with an automatic budget from running out of memory.

PyTorch's allocators have no hook that could make room and try again. So a pass is guarded: each of
its calls that runs out of memory is made again, after the budget has shrunk. That costs
microseconds a call, which a pass is spared that is just like an earlier one with small needs.
"""

from __future__ import annotations

import errno
import functools
import threading
import traceback
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any

import torch
from torch.overrides import TorchFunctionMode, handle_torch_function, has_torch_function

from . import capture, private
from .auto import AutoBudget

if TYPE_CHECKING:
    from .paged import PagedModel

# A pass without gradients is taken to hold this many tensors like its largest.
_TENSORS_AT_ONCE = 8
_MOST_KINDS = 256
_SIGNS = ("can't allocate memory", "bad_alloc", "ALLOC_FAILED", "out of memory", "a primitive")


def _once(work: Callable[[], Any]) -> Any:
    return work()


# Part of their work may have been done, and cannot be done twice.
_NOT_AGAIN = (_once, torch.Tensor.backward, torch.autograd.backward, torch.autograd.grad)


class _Thread(threading.local):
    guards = 0


_thread = _Thread()


def is_on() -> bool:
    """It is off while it makes a call."""
    return bool(_thread.guards) and has_torch_function((None,))


def _is_out_of_memory(error: BaseException) -> bool:
    if isinstance(error, OSError):
        return error.errno == errno.ENOMEM
    is_said = isinstance(error, RuntimeError) and any(sign in str(error) for sign in _SIGNS)
    return is_said or isinstance(error, (torch.OutOfMemoryError, MemoryError))


def _saving_late(hooks: Any, func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Autograd's hooks get a call's tensors once it has succeeded: checkpointing counts them."""
    (pack, unpack), saved = hooks, []

    def note(tensor: torch.Tensor) -> list[Any]:
        saved.append([tensor.detach()])
        return saved[-1]

    try:
        with torch.autograd.graph.saved_tensors_hooks(note, lambda place: unpack(place[0])):
            result = func(*args, **kwargs)
        if saved:
            with torch.no_grad():
                for place in saved:
                    place[0] = pack(place[0])
        return result
    finally:
        saved.clear()


class _Guard(TorchFunctionMode):
    def __init__(self, auto: AutoBudget, polls: bool) -> None:
        super().__init__()
        self._auto, self._polls = auto, polls
        self.largest = self.made = self._polled = 0

    def run(self, work: Callable[[], Any]) -> Any:
        needs = self._auto.needs
        owed, guards = needs.owed, _thread.guards
        try:
            with self:
                _thread.guards = guards + 1
                return work()
        except BaseException:
            needs.owed = min(owed, needs.owed)  # it was of no use
            raise
        finally:
            _thread.guards = guards

    def __torch_function__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        if torch.compiler.is_compiling():
            return func(*args, **kwargs or {})
        result = self._call(func, args, kwargs or {})
        if type(result) is torch.Tensor and result.layout == torch.strided:
            self._count(result, args)
        return result

    def _call(self, func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if func in _NOT_AGAIN:
            return func(*args, **kwargs)
        wanted, hooks = self._auto.reserve, private.saved_tensor_hooks()
        while True:
            try:
                return _saving_late(hooks, func, args, kwargs) if hooks else func(*args, **kwargs)
            except (RuntimeError, MemoryError, OSError) as error:
                if not _is_out_of_memory(error) or capture.is_underway():
                    raise
                traceback.clear_frames(error.__traceback__)  # they may hold weights
                if not self._auto.give_back(wanted, must=True):
                    raise
            wanted *= 2

    def _count(self, result: torch.Tensor, args: tuple[Any, ...]) -> None:
        if private.is_view(result) or result.is_nested or (args and result is args[0]):
            return
        self.largest, self.made = max(self.largest, result.nbytes), self.made + result.nbytes
        if self._polls and self.made - self._polled > self._auto.reserve // 8:
            self._polled = self.made
            self._auto.keep_free(2 * self.largest)


def _describe(args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Hashable, int]:
    """What kind of call it is, and how much it is asked to do.

    A mask and a KV cache grow with each token, so only their magnitudes count.
    """
    kind: list[Hashable] = [torch.is_grad_enabled()]
    size = 1
    for name, value in (*enumerate(args), *kwargs.items()):
        kind.append(name)
        for leaf in private.tree_leaves(value) if type(value) in (list, tuple, dict) else [value]:
            if isinstance(leaf, torch.Tensor) and "mask" in str(name):
                kind.append(leaf.numel().bit_length())
            elif isinstance(leaf, torch.Tensor):
                kind.append((leaf.numel(), leaf.dtype))
                size += leaf.numel()
            elif isinstance(leaf, (int, float, str)):
                kind.append(leaf)
                size += abs(leaf) if type(leaf) is int else 0
            else:
                kind += [type(leaf), private.context_length(leaf).bit_length()]
    return tuple(kind), size


class Passes:
    """What is known of one model's."""

    def __init__(self) -> None:
        self.is_compiled = False  # the last to begin
        self.has_compiled_parts = False  # in those that are not
        self._needs: dict[Hashable, int] = {}  # by kind
        self._last = 0, 0  # the size of the last that was guarded, and its largest tensor

    def note_a_graph(self) -> None:
        self.has_compiled_parts |= not self.is_compiled

    def run(self, model: PagedModel, call: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        auto, work = model.pager.auto, functools.partial(call, *args, **kwargs)
        if not auto or capture.is_underway() or torch.compiler.is_compiling():
            return work()
        if is_on():  # that of generate(), which steps aside
            again = functools.partial(self._run, model, auto, work, args, kwargs)
            return handle_torch_function(_once, (), again)
        return self._run(model, auto, work, args, kwargs)

    def _run(self, model: PagedModel, auto: AutoBudget, work: Any, args: Any, kwargs: Any) -> Any:
        (kind, size), records = _describe(args, kwargs), torch.is_grad_enabled()
        auto.note(size)
        # The host's memory may be granted, and the process be killed as it writes there.
        is_host = model.pager.device.type == "cpu"
        polls = is_host and auto.is_tight
        need = self._needs.pop(kind, None)  # for good, unless it ends well
        # A graph's calls cannot be made again, nor the plain weights that it has in hand be paged.
        is_graph = self.is_compiled or self.has_compiled_parts
        if is_graph or (need is not None and 2 * need <= auto.free and not polls):
            result = work()
        else:
            if is_host and size > self._last[0] > 0:
                auto.keep_free(2 * self._last[1] * size // self._last[0])
            guard = _Guard(auto, polls)
            result = guard.run(work)
            need = guard.made if records else _TENSORS_AT_ONCE * guard.largest
            self._last = size, guard.largest
        if len(self._needs) > _MOST_KINDS:
            self._needs.clear()
        if need is not None:
            self._needs[kind] = need
        if records and auto.is_tight and not private.is_transforming():
            _prepare_backward(model, result, self._last[1])
        return result


def _prepare_backward(model: PagedModel, result: Any, largest: int) -> None:
    """Its operators cannot be made again, so there must be room before it begins."""

    def make_room(_: object) -> None:
        if (module := model.module()) is not None and model.pager.auto:
            learning = (p for p in module.parameters() if p.requires_grad and p.grad is None)
            # A gradient, and an optimiser's two moments.
            model.pager.auto.keep_free(3 * largest + 3 * sum(p.nbytes for p in learning))

    leaves = private.tree_leaves(result)
    if outputs := [t for t in leaves if isinstance(t, torch.Tensor) and t.grad_fn]:
        torch.autograd.graph.register_multi_grad_hook(outputs, make_room, mode="any")


@functools.cache
def watch_generate(attribute: str) -> None:
    """Guards what it does between its passes, as sampling from a large batch's logits.

    A paged model has its PagedModel under that attribute.
    """

    def wrapper(method: Callable[..., Any]) -> Callable[..., Any]:
        def generate(module: Any, *args: Any, **kwargs: Any) -> Any:
            model, work = (
                vars(module).get(attribute),
                functools.partial(method, module, *args, **kwargs),
            )
            auto = model.pager.auto if model and not is_on() else None
            return _Guard(auto, polls=False).run(work) if auto else work()

        return generate

    private.wrap("transformers:GenerationMixin.generate", wrapper)
