# SPDX-License-Identifier: MIT
"""An edit to a weight lasts, or is refused as it is made."""

import contextlib
import copy
import errno
import random
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from torch import nn

from models import (
    DEVICE,
    TORCH_DEVICE,
    WIDTH,
    Chain,
    assert_paged,
    assert_same,
    check,
    on_the_host,
    pair,
    plain_share,
    sample,
)
from vramp.torch import cache_of, layout, offload, set_budget, stats, summary


def array(weight):
    return weight.detach().numpy()


def assign(weight, value):
    weight.data = value


def over_storage(weight):
    return weight.new_empty(0).set_(weight.untyped_storage())


def swap_rows(rows):
    rows[[0, 1]] = rows[[1, 0]]


def normalise(weight):
    inputs = torch.arange(2.0 * WIDTH, device=weight.device).view(2, -1).to(weight.dtype)
    nn.functional.batch_norm(inputs, weight.data[0], weight.data[1], training=True)


EDITS = {
    "in place": lambda w: w.mul_(2),
    "out": lambda w: torch.neg(w, out=w.data),
    "foreach": lambda w: torch._foreach_mul_([w.data], 2),
    "one bit": lambda w: w.data.view(torch.uint8)[-1, -1].bitwise_xor_(1),
    "swapped rows": lambda w: swap_rows(w.data),
    "permuted columns": lambda w: w.data.copy_(w.roll(16, 1)),
    "doubled and halved": lambda w: (w.data[0].mul_(2), w.data[1].div_(2)),
    "negated": lambda w: w.data.neg_(),
    "transposed in place": lambda w: w.t_(),
    "transposed data": lambda w: assign(w, w.data.T),
    "new data": lambda w: assign(w, 2 * w.data),
    "swapped tensors": lambda w: torch.utils.swap_tensors(w, nn.Parameter(2 * w)),
    "shallow copy": lambda w: copy.copy(w).mul_(2),
    "set": lambda w: w.new_empty(0).set_(w).mul_(2),
    "undeclared view": lambda w: w.data.unsafe_chunk(2)[1].mul_(2),
    "lazy negative": lambda w: torch._neg_view(w.data).fill_(1),
    "running statistics": normalise,
    "storage": lambda w: w.untyped_storage().fill_(0),
    "storage item": lambda w: w.untyped_storage().__setitem__(3, 7),
    "storage copy": lambda w: w.untyped_storage().copy_((2 * w).untyped_storage()),
    "tensor over storage": lambda w: over_storage(w).mul_(2),
    "dlpack": lambda w: torch.from_dlpack(w.detach()).mul_(2),
    "capsule": lambda w: torch.from_dlpack(torch.utils.dlpack.to_dlpack(w.data)).mul_(2),
}
if DEVICE == "host":
    EDITS |= {
        "numpy": lambda w: swap_rows(array(w)),
        "numpy out": lambda w: np.negative(array(w), out=array(w)),
        "forced numpy": lambda w: w.numpy(force=True).fill(0),
        "asarray": lambda w: np.asarray(w.data).fill(0),
        "through numpy": lambda w: torch.from_numpy(array(w)).mul_(2),
        "numpy of a row": lambda w: array(w[3]).fill(1),
        "numpy dlpack": lambda w: np.from_dlpack(w.data).fill(0),
    }
REFUSALS = (RuntimeError, ValueError, BufferError)


# They would change its shape in place, or need its memory outside an operator.
NOT_WHILE_STREAMED = ("transposed in place", "set", "storage", "dlpack", "capsule")


def resize(model, budget):
    """A weight that has an alias may lie in the way."""
    try:
        set_budget(model, budget)
    except OSError as error:
        if error.errno not in (errno.EBUSY, errno.ENOSPC):
            raise


def assert_equal_after_paging(model, reference):
    """Whatever can leave the device does, and comes back from its source."""
    resize(model, "60%")
    cache_of(model).clear()
    assert_same(model.state_dict(), reference.state_dict())


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("edit", EDITS)
@torch.no_grad()
def test_an_edit_to_a_resident_weight_lasts(edit, dtype):
    model, reference = pair(Chain(8).to(dtype), "100%")
    for module in (model, reference):
        EDITS[edit](module.layers[-1].weight)
    assert_equal_after_paging(model, reference)
    assert plain_share(model) == 0


@pytest.mark.parametrize("edit", EDITS)
@torch.no_grad()
def test_an_edit_to_a_paged_weight_lasts_or_is_refused(edit):
    model, reference = pair(Chain(8))
    is_refused = any(word == edit or word in edit.split() for word in NOT_WHILE_STREAMED)
    with pytest.raises(REFUSALS) if is_refused else contextlib.nullcontext():
        for module in (model, reference):
            EDITS[edit](module.layers[0].weight)
    assert stats(model).leases == 0
    assert_equal_after_paging(model, reference)
    assert plain_share(model) == 0
    check(model, reference)


ALIASES = {
    "data": lambda w: w.data,
    "detach": lambda w: w.detach(),
    "view": lambda w: w[1],
    "storage": lambda w: w.untyped_storage(),
    "dlpack": lambda w: torch.from_dlpack(w.detach()),
} | ({"numpy": array} if DEVICE == "host" else {})


def zero(alias):
    (alias.fill if isinstance(alias, np.ndarray) else alias.fill_)(0)


@pytest.mark.parametrize("kind", ALIASES)
@torch.no_grad()
def test_an_alias_from_before_a_budget_change_still_edits_the_weight(kind):
    model, reference = pair(Chain(8), "100%")
    aliases = [ALIASES[kind](module.layers[0].weight) for module in (model, reference)]
    resize(model, "70%")
    check(model, reference)
    while aliases:
        zero(aliases.pop())
    assert_equal_after_paging(model, reference)


@pytest.mark.parametrize("kind", ALIASES)
@torch.no_grad()
def test_a_weight_is_paged_again_once_it_has_no_alias(kind):
    model, _ = pair(Chain(8), "100%")
    alias = ALIASES[kind](model.layers[-1].weight.neg_())
    model.layers[-1].weight.neg_()
    with pytest.raises(OSError, match=r"stay resident.*layers\.7\.weight"):
        set_budget(model, "50%")
    del alias
    set_budget(model, "50%")
    assert plain_share(model) == 0


@on_the_host
@pytest.mark.parametrize("budget", ["50%", "100%"])
@torch.no_grad()
def test_an_array_of_a_streamed_weight_is_the_weight(budget):
    model, reference = pair(Chain(8))
    arrays = [[array(layer.weight) for layer in each.layers] for each in (model, reference)]
    set_budget(model, budget)
    check(model, reference)
    for each in arrays:
        torch.from_numpy(each[0]).mul_(2)
        swap_rows(each[5])
    check(model, reference)
    del arrays, each
    check(model, reference)
    assert_equal_after_paging(model, reference)
    set_budget(model, "100%")
    assert plain_share(model) == 1
    check(model, reference)


@on_the_host
@torch.no_grad()
def test_an_array_of_a_view_from_before_a_weight_was_resident_is_the_weight():
    model, reference = pair(Chain(8))
    states = [each.state_dict() for each in (model, reference)]
    set_budget(model, "100%")
    arrays = [state["layers.0.weight"].numpy() for state in states]
    resize(model, "70%")
    while arrays:
        zero(arrays.pop())
    assert_equal_after_paging(model, reference)


@on_the_host
@torch.no_grad()
def test_reading_a_streamed_weights_rows_as_arrays_copies_it_once(monkeypatch):
    model, reference = pair(Chain(8))
    reads, read = [], layout.read
    monkeypatch.setattr(layout, "read", lambda *args: reads.append(read(*args)))
    rows = [array(row).tolist() for row in model.layers[0].weight]
    assert rows == reference.layers[0].weight.tolist()
    assert len(reads) == 1


@pytest.mark.parametrize("seed", range(6))
@torch.no_grad()
def test_any_mix_of_edits_passes_and_budgets_matches_a_plain_model(seed):
    choose, aliases, made = random.Random(seed), [], 0
    model, reference = pair(Chain(16), "100%")
    edits = [edit for name, edit in EDITS.items() if "storage" not in name]
    for _ in range(40):
        # Few enough that the rest still has room.
        index = choose.randrange(3)
        weights = [module.layers[index].weight for module in (model, reference)]
        match choose.choice(["edit", "alias", "use", "budget", "pass"]):
            case "edit":
                edit = choose.choice(edits)
                with contextlib.suppress(*REFUSALS):
                    edit(weights[0])
                    made += 1
                    edit(weights[1])
            case "alias":
                aliases.append([weight.data[0] for weight in weights])
            case "use" if aliases:
                with contextlib.suppress(*REFUSALS):
                    for alias in aliases.pop():
                        alias.add_(1)
                del alias
            case "budget":
                resize(model, choose.choice(["50%", "80%", "100%", "100%"]))
            case "pass":
                check(model, reference)
    assert made
    aliases.clear()
    assert_equal_after_paging(model, reference)


@pytest.mark.parametrize("budget", ["50%", "100%"])
@torch.no_grad()
def test_two_weights_may_be_swapped(budget):
    model, reference = pair(Chain(8), budget)
    for module in (model, reference):
        torch.utils.swap_tensors(module.layers[0].weight, module.layers[1].weight)
    set_budget(model, "100%")
    assert_equal_after_paging(model, reference)


def test_no_tensor_gives_up_its_values_for_a_paged_weights():
    model, reference = pair(Chain(8))
    check(model, reference)
    weights = {type(layer.weight) is nn.Parameter: layer.weight for layer in model.layers}
    with pytest.raises(RuntimeError, match="incompatible"):
        weights[True].data = weights[False].data
    with pytest.raises(RuntimeError, match="no address"):
        over_storage(weights[False])
    check(model, reference)


@torch.no_grad()
def test_an_edit_outlives_the_model_in_its_state_dict():
    model, reference = pair(Chain(8))
    state, cache = model.state_dict(), cache_of(model)
    set_budget(model, "100%")
    for module in (model, reference):
        module.layers[0].weight.data.neg_()
    del model
    cache.clear()
    assert_same(state, reference.state_dict())


@pytest.mark.parametrize("foreach", [False, True])
@pytest.mark.parametrize("kind", [torch.optim.SGD, torch.optim.AdamW])
def test_every_weight_can_be_trained(kind, foreach):
    model, reference = pair(Chain(8))
    x = sample()
    for module in (model, reference):
        optimiser = kind(module.parameters(), 0.01, foreach=foreach)
        for _ in range(4):
            module(x).square().mean().backward()
            optimiser.step()
            optimiser.zero_grad()
    torch.testing.assert_close(model.state_dict(), reference.state_dict())
    assert_paged(model)


def disk_use(folder):
    """Of the nameless files that this process has open there."""
    links = [link for link in Path("/proc/self/fd").iterdir() if link.exists()]
    files = [link.stat() for link in links if str(link.readlink()).startswith(str(folder))]
    return sum({file.st_ino: file.st_size for file in files}.values())


@torch.no_grad()
def test_scratch_holds_what_was_changed_once_and_goes_with_the_model(tmp_path):
    model, reference = pair(Chain(8), device=DEVICE, budget="50%", scratch=tmp_path)
    size = model.layers[0].weight.nbytes
    model.load_state_dict(reference.state_dict())
    assert disk_use(tmp_path) == 0
    for _ in range(10):
        for module in (model, reference):
            module.layers[0].weight.mul_(1.1)
            module.layers[1].weight[3] += 1
        check(model, reference, passes=1)
    assert size < disk_use(tmp_path) < 4 * size
    assert not list(tmp_path.iterdir())
    del model
    assert disk_use(tmp_path) == 0


@torch.no_grad()
def test_an_edit_that_scratch_cannot_take_changes_nothing_and_loses_nothing(tmp_path):
    model, reference = pair(Chain(8), device=DEVICE, budget="50%", scratch=tmp_path / "missing")
    with pytest.raises(OSError, match="missing"):
        model.layers[0].weight.neg_()
    set_budget(model, "100%")
    for module in (model, reference):
        module.layers[-1].weight.neg_()
    with pytest.warns(UserWarning, match="stays resident"):
        assert_equal_after_paging(model, reference)
    (tmp_path / "missing").mkdir()
    set_budget(model, "50%")
    check(model, reference)


@pytest.mark.parametrize("seed", range(3))
@torch.no_grad()
def test_writes_to_any_parts_of_a_weight_add_up(seed):
    choose, (model, reference) = random.Random(seed), pair(Chain(8))
    for turn in range(60):
        rows, columns = (
            slice(*sorted(choose.choices(range(WIDTH), k=2)), choose.randint(1, 3)) for _ in "rc"
        )
        for module in (model, reference):
            weight = module.layers[0].weight
            (weight.T if turn % 5 == 0 else weight)[rows, columns].add_(weight[turn, 0].clone())
    assert_equal_after_paging(model, reference)


@pytest.mark.parametrize("budget", ["50%", "100%"])
@torch.no_grad()
def test_new_data_is_the_weight_while_it_is_shared_and_is_then_paged(budget):
    model, reference = pair(Chain(8), budget)
    values = [torch.ones(WIDTH, WIDTH, device=TORCH_DEVICE) for _ in range(2)]
    model.layers[0].weight.data, reference.layers[0].weight.data = values
    check(model, reference)
    while values:
        values.pop().div_(WIDTH)
    check(model, reference)
    assert "not paged        0" in summary(model)
    assert_equal_after_paging(model, reference)


@pytest.mark.parametrize("budget", ["50%", "100%"])
def test_an_optimiser_and_hooks_from_before_the_paging_have_the_models_weights(budget):
    module, seen = Chain(8), []
    reference = copy.deepcopy(module).to(TORCH_DEVICE)
    optimisers = [torch.optim.SGD(m.parameters(), foreach=False) for m in (module, reference)]
    module.layers[0].bias.register_hook(seen.append)
    earlier = module(sample().cpu())
    offload(module, budget, device=DEVICE)
    x = sample()
    for each in (module, reference):
        each(x).sum().backward()
    assert_same(seen, [reference.layers[0].bias.grad])
    for optimiser in optimisers:
        optimiser.step()
    del earlier
    assert_equal_after_paging(module, reference)


@pytest.mark.parametrize("owner", ["torch", "numpy", "memmap", "file"])
def test_what_a_weight_was_made_from_is_no_longer_the_weight(owner, tmp_path):
    module = Chain(8)
    state = module.state_dict()
    if owner in ("numpy", "memmap"):
        arrays = [tensor.numpy().copy() for tensor in state.values()]
        for number, values in enumerate(arrays if owner == "memmap" else ()):
            np.save(tmp_path / f"{number}.npy", values)
            arrays[number] = np.load(tmp_path / f"{number}.npy", mmap_mode="r+")
        state = dict(zip(state, map(torch.from_numpy, arrays), strict=True))
    elif owner == "file":
        save_file(state, tmp_path / "weights")
        state = load_file(tmp_path / "weights")
    module.load_state_dict(state, assign=True)
    aliases = arrays if owner in ("numpy", "memmap") else list(state.values())
    del state
    model, reference = pair(module)
    for alias in aliases:
        zero(alias)
    check(model, reference)


def test_memory_that_only_the_module_has_is_not_copied(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path / "missing"))
    module = Chain(8)
    save_file(module.layers[0].state_dict(), tmp_path / "weights")
    module.layers[0].load_state_dict(load_file(tmp_path / "weights"), assign=True)
    addresses = {parameter.data_ptr() for parameter in module.parameters()}
    borrowed = cache_of(pair(module)[0])._handle.borrowed.values()
    assert {memory.address for memories in borrowed for memory in memories} == addresses
