# SPDX-License-Identifier: MIT
"""Steering transformers' loader, so that a quantised checkpoint stays as it is stored.

A library's own layers get stand-ins for their tensors. Where the model wants plain values, the
loader gets one packed tensor in the place of the codes and scales.
"""

from __future__ import annotations

import collections
import contextlib
import copy
import functools
import re
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch import nn

from .. import deriving, private
from ..deferred import Deferred
from ..packed import Parts
from ..parts import named_weights
from . import FORMS
from .form import Config, Form

_IN_A_LAYER = re.compile(r"\.\d+\.")


def _as_dict(config: Any) -> Config:
    return dict(config.to_dict() if hasattr(config, "to_dict") else config or {})


def form_of(name: str, config: Config) -> Form:
    is_bnb = config.get("load_in_4bit") or config.get("load_in_8bit")
    method = "bitsandbytes" if is_bnb else config.get("quant_method", "an unknown method")
    if not (form := FORMS.get(method := str(getattr(method, "value", method)))):
        raise ValueError(
            f"{name} is quantised with {method!r}, which cannot be paged. These can: "
            f"{', '.join(FORMS)}"
        )
    form.require_libraries()
    return form


class Loading:
    """One call of from_pretrained(). Without a quantised checkpoint, it changes nothing."""

    def __init__(self, name: str, device: torch.device) -> None:
        self._name, self._device = name, device
        self._form: Form | None = None
        self._replaced = contextlib.ExitStack()

    @contextlib.contextmanager
    def steer(self) -> Iterator[None]:
        with private.replacing({private.CHOOSE_QUANTISER: self._choose}), self._replaced:
            yield

    def _choose(
        self, real: Any, config: Any, given: Any, device_map: Any, *rest: Any, **kwargs: Any
    ) -> Any:
        """That comes before any weight is fetched."""
        owners = (config, config.get_text_config(decoder=True))
        owner = next((o for o in owners if getattr(o, "quantization_config", None)), None)
        if kwargs.get("gguf_file") and not given:
            given = private.find("transformers:GgufConfig")()
        if given and not (owner or kwargs.get("gguf_file")):
            raise TypeError(
                f"quantization_config cannot be used here, since {self._name} is not quantised: "
                "load it as usual, and then call offload(), or save it and page that"
            )
        if not (owner or given):
            return real(config, given, device_map, *rest, **kwargs)
        stored = _as_dict(owner.quantization_config if owner else given)
        self._form = form = form_of(self._name, stored)
        if getattr(config, "distributed_config", None):
            raise ValueError(
                f"{self._name} is quantised, and cannot be paged with a distributed_config"
            )
        asked = given.get_loading_attributes() if hasattr(given, "get_loading_attributes") else {}
        options = form.options(stored | asked, self._device)
        if owner:
            owner.quantization_config = stored | options
        if given and not isinstance(given, dict):
            vars(given := copy.copy(given)).update(options)
        replacements = {private.LOAD_WEIGHTS: self._load, **form.replacements(self._device)}
        self._replaced.enter_context(private.replacing(replacements))
        return real(config, given, {"": torch.device("cpu")}, *rest, **kwargs)

    def _load(self, real: Any, model: Any, state_dict: Any, load_config: Any, **kwargs: Any) -> Any:
        form, self._form = self._form, None
        if not form:  # these are an adapter's
            return real(model=model, state_dict=state_dict, load_config=load_config, **kwargs)
        quantiser, groups = load_config.hf_quantizer, _groups(state_dict, form.endings)
        targets = private.targets_of({*state_dict, *groups}, model, load_config.weight_mapping)
        stored, wanted = dict(state_dict), _Wanted(model, targets)
        for name, keys in groups.items():
            if name in wanted and _is_plain(wanted[name]):
                parts: Parts = {part: stored[key] for part, key in keys.items()}
                if (weight := form.pack(name, parts, wanted[name].dtype, quantiser)) is not None:
                    for key in keys.values():
                        del stored[key]
                    stored[name] = weight
        for name, tensor in stored.items():
            is_matrix = type(tensor) is Deferred and tensor.dim() > 1
            if not (is_matrix and name in wanted and _is_plain(wanted[name])):
                continue
            if _has_values(tensor):
                tensor.cast_with(functools.partial(deriving.cast, name))
            elif form.endings:  # the loader would take the codes for values
                raise ValueError(f"{name} is {tensor.dtype}, but the checkpoint lacks its scales")
        finish = form.present(stored, wanted)
        result = real(model=model, state_dict=stored, load_config=load_config, **kwargs)
        if not result[0].conversion_errors:  # which transformers reports
            _refuse_gaps(model, result[0])
            if finish:
                finish()
        if not form.can_undo_conversions(quantiser.quantization_config):
            private.forget_converters(model)
        return result


class _Wanted(Mapping[str, torch.Tensor]):
    """The model's tensor as it is now, by the checkpoint's name for it."""

    def __init__(self, model: nn.Module, targets: dict[str, str]) -> None:
        names = dict(named_weights(model))
        self._model, self._targets = model, {k: t for k, t in targets.items() if t in names}

    def __getitem__(self, key: str) -> torch.Tensor:
        module, _, name = self._targets[key].rpartition(".")
        tensor: torch.Tensor = getattr(self._model.get_submodule(module), name)
        return tensor

    def __iter__(self) -> Iterator[str]:
        return iter(self._targets)

    def __len__(self) -> int:
        return len(self._targets)


def _is_plain(tensor: torch.Tensor) -> bool:
    return type(tensor) is nn.Parameter and _has_values(tensor)


def _has_values(tensor: torch.Tensor) -> bool:
    return tensor.is_floating_point() and tensor.element_size() > 1


def _groups(stored: Mapping[str, Any], endings: Mapping[str, str]) -> dict[str, dict[str, str]]:
    """For each weight that has parts, their keys."""
    groups: dict[str, dict[str, str]] = collections.defaultdict(dict)
    for key in stored:
        if ending := next(filter(key.endswith, endings), None):
            name = key.removesuffix(ending) + endings[ending]
            groups[name][ending.lstrip("._")] = key
            groups[name] |= {"weight": name} if name in stored else {}
    return groups


def _refuse_gaps(model: Any, report: Any) -> None:
    """The loader would fill them with random values, in memory, and only warn."""
    body = {id(tensor) for _, tensor in named_weights(model.base_model)}
    for name, tensor in named_weights(model):
        is_missing = name in report.missing_keys and name not in model.all_tied_weights_keys
        owner = model.get_submodule(name.rpartition(".")[0]) if is_missing else None
        if not (owner is not None and id(tensor) in body and _IN_A_LAYER.search(name)):
            continue
        # A layer that is not compressed yet has zero points even where they are all 0.
        is_zeros = "zero_point" in name and _is_plain(getattr(owner, "weight", tensor))
        if not is_zeros and (tensor.dim() > 1 or "weight_" in name or "g_idx" in name):
            unused = (
                f"; it has no use for {min(report.unexpected_keys)}"
                if report.unexpected_keys
                else ""
            )
            raise ValueError(f"transformers finds no {name} in this quantised checkpoint{unused}")
