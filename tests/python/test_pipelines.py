# SPDX-License-Identifier: MIT
"""Diffusion pipelines and diffusers' models, paged from their folders or from memory."""

import ctypes
import functools
import gc
import re
import shutil
import weakref
from pathlib import Path

import pytest
import torch

import vramp.torch
from models import DEVICE, TORCH_DEVICE, aligned, on_the_host
from pipelines import PIPELINES, build, diffusers, draw

Pipeline = diffusers.DiffusionPipeline
draw = functools.partial(draw, steps=2)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    @functools.cache
    def save(name):
        folder = tmp_path_factory.mktemp(name)
        build(name, **{"layers": 2} if name in ("flux", "wan") else {}).save_pretrained(folder)
        return folder

    return save


@pytest.fixture(scope="module")
def wanted(saved):
    @functools.cache
    def image(name, dtype=torch.float32):
        return draw(resident(saved(name), torch_dtype=dtype))

    return image


def resident(folder, kind=Pipeline, **options):
    return aligned(kind.from_pretrained(str(folder), **options).to(TORCH_DEVICE))


def paged(folder, budget="25%", kind=Pipeline, **options):
    return vramp.torch.from_pretrained(kind, folder, budget, device=DEVICE, **options)


def table(pipe):
    """The cells of each row of its summary."""
    rows = (re.split(r"  +", line) for line in vramp.torch.summary(pipe).splitlines()[2:])
    return {row[0]: row[1:] for row in rows if len(row) >= 5}


@pytest.mark.parametrize(
    ("name", "dtype", "budget"),
    [
        *((name, torch.float32, "25%") for name in PIPELINES),
        ("flux", torch.bfloat16, "60%"),
        ("sdxl", torch.float16, "40%"),  # it widens its VAE for each image
        ("wan", torch.bfloat16, "40%"),  # some of its modules stay in float32
        ("qwen_image", torch.bfloat16, "50%"),  # its encoder's vision tower never runs
    ],
)
def test_images_are_the_resident_pipelines(saved, wanted, name, dtype, budget):
    pipe = paged(saved(name), budget, dtype=dtype)
    for _ in range(2):
        assert torch.equal(draw(pipe), wanted(name, dtype))
    stats = vramp.torch.stats(pipe)
    assert stats.evictions > 0
    assert stats.peak_device_bytes <= stats.budget_bytes


def test_weights_that_never_run_are_not_called_streamed(saved):
    pipe = paged(saved("flux"))
    for _ in range(2):
        draw(pipe)
    assert [name for name, row in table(pipe).items() if row[4] != "0 B"] == ["vae", "all"]
    (unused,) = re.findall(r"unused +(\d+)", vramp.torch.summary(pipe.vae))
    assert 0 < int(unused) < len([*pipe.vae.parameters()]) - len([*pipe.vae.decoder.parameters()])


def test_a_share_is_of_all_components_in_one_cache(saved, wanted):
    pipe = resident(saved("flux"))
    modules = [pipe.text_encoder, pipe.text_encoder_2, pipe.transformer, pipe.vae]
    total = sum(weight.nbytes for module in modules for weight in module.parameters())
    with pytest.raises(vramp.torch.BudgetError):
        vramp.torch.offload(pipe, "4KiB", device=DEVICE)
    assert {type(w) for module in modules for w in module.parameters()} == {torch.nn.Parameter}

    assert vramp.torch.offload(pipe, "50%", device=DEVICE) is pipe
    assert {vramp.torch.cache_of(module) for module in modules} == {vramp.torch.cache_of(pipe)}
    assert vramp.torch.stats(pipe).budget_bytes == pytest.approx(total / 2, rel=0.05)
    assert torch.equal(draw(pipe), wanted("flux"))
    vramp.torch.set_budget(pipe, "100%")
    assert list(table(pipe)) == ["text_encoder", "text_encoder_2", "transformer", "vae", "all"]
    assert all(row[0] != "0 B" == row[1] for row in table(pipe).values())
    with pytest.raises(ValueError, match="paged already"):
        vramp.torch.offload(pipe, device=DEVICE)


def test_mixed_variants_in_shards_from_the_hub(saved, tmp_path):
    repository = tmp_path / "models--org--name"
    folder = shutil.copytree(saved("flux"), repository / "snapshots" / ("a" * 40))
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(folder.name)
    pipe = Pipeline.from_pretrained(folder)
    for name in ("transformer", "text_encoder_2"):
        half = getattr(pipe, name).half()
        half.save_pretrained(folder / name, variant="fp16", max_shard_size="200KB")
    options = {"variant": "fp16", "torch_dtype": {"default": torch.bfloat16}}
    options["torch_dtype"]["text_encoder_2"] = torch.float16
    hub = {"cache_dir": tmp_path, "local_files_only": True}
    got = paged("org/name", kind=diffusers.AutoPipelineForText2Image, **options, **hub)
    pipe = resident(folder, **options)
    for name in ("text_encoder", "text_encoder_2", "transformer", "vae"):
        states = (getattr(each, name).state_dict() for each in (got, pipe))
        torch.testing.assert_close(*states, rtol=0, atol=0)


@pytest.mark.parametrize("is_paged", [False, True])
def test_components_that_are_passed_in_share_the_budget(saved, wanted, is_paged):
    load = functools.partial(paged, budget="100%") if is_paged else resident
    transformer = load(saved("flux"), kind=diffusers.AutoModel, subfolder="transformer")
    pipe = paged(saved("flux"), transformer=transformer)
    assert pipe.transformer is transformer
    assert vramp.torch.cache_of(transformer) is vramp.torch.cache_of(pipe.vae)
    budgets = {vramp.torch.stats(each).budget_bytes for each in (pipe, paged(saved("flux")))}
    assert len(budgets) == 1
    assert torch.equal(draw(pipe), wanted("flux"))


def test_components_in_two_caches_are_refused(saved):
    names = ("transformer", "transformer_2")
    given = {n: paged(saved("wan"), "50%", diffusers.AutoModel, subfolder=n) for n in names}
    with pytest.raises(ValueError, match="transformer_2 is paged in another cache"):
        paged(saved("wan"), kind=diffusers.WanPipeline, **given)
    pipe = paged(saved("wan"), kind=diffusers.WanPipeline, transformer_2=None)
    assert list(table(pipe)) == ["text_encoder", "transformer", "vae", "all"]


def test_kept_and_replaced_components(saved, wanted):
    pipe = paged(saved("flux"), keep=["vae", "transformer.proj_out"])
    assert table(pipe)["vae"][:3] == ["0 B"] * 3
    assert type(pipe.transformer.proj_out.weight) is torch.nn.Parameter
    assert torch.equal(draw(pipe), wanted("flux"))
    pipe.transformer = resident(saved("flux"), diffusers.AutoModel, subfolder="transformer")
    assert "transformer is outside the budget" in vramp.torch.summary(pipe)
    assert torch.equal(draw(pipe), wanted("flux"))
    vramp.torch.offload(pipe)
    assert table(pipe)["transformer"][3] == table(pipe)["vae"][3] == "0 B"
    assert torch.equal(draw(pipe), wanted("flux"))


def test_pickled_components_are_refused(saved, tmp_path):
    folder = shutil.copytree(saved("flux"), tmp_path / "copy")
    vae = diffusers.AutoencoderKL.from_pretrained(saved("flux"), subfolder="vae")
    shutil.rmtree(folder / "vae")
    vae.save_pretrained(folder / "vae", safe_serialization=False)
    with pytest.raises(ValueError, match="vae has pickled weights"):
        paged(folder)
    assert table(paged(folder, vae=vae))["vae"][3] == "0 B"


def test_a_weight_that_the_checkpoint_lacks_is_named(saved):
    with pytest.raises(ValueError, match=r"lacks transformer_blocks\.2\."):
        paged(saved("flux") / "transformer", kind=diffusers.FluxTransformer2DModel, num_layers=3)


def test_what_people_do_with_a_pipeline(saved, wanted):
    pipe, plain = paged(saved("sdxl")), resident(saved("sdxl"))
    assert pipe.to(TORCH_DEVICE) is pipe
    assert pipe.device == pipe._execution_device == plain.device
    assert pipe.dtype == pipe.unet.dtype == torch.float32
    for call in (
        pipe.enable_model_cpu_offload,
        pipe.enable_sequential_cpu_offload,
        lambda: pipe.enable_group_offload(plain.device, offload_type="leaf_level"),
        lambda: pipe.unet.enable_group_offload(plain.device, num_blocks_per_group=1),
        lambda: diffusers.hooks.apply_group_offloading(
            pipe.text_encoder, "cpu", "cpu", "leaf_level"
        ),
    ):
        with pytest.raises(RuntimeError, match="since vramp pages"):
            call()
    images = []
    for each in (pipe, plain):
        each.vae.enable_tiling()
        each.fuse_qkv_projections()
        editor = diffusers.AutoPipelineForImage2Image.from_pipe(each)
        images.append(draw(editor, image=wanted("sdxl").repeat(1, 1, 2, 1), strength=0.5))
    assert torch.equal(*images)

    plain.vae.enable_group_offload(plain.device, offload_type="leaf_level")
    with pytest.raises(ValueError, match="offloaded already"):
        vramp.torch.offload(plain, device=DEVICE)


@pytest.mark.parametrize(("name", "budget"), [("flux", "25%"), ("wan", "100%")])
def test_fused_projections_are_paged_too(saved, name, budget):
    pipe, plain = paged(saved(name), budget), resident(saved(name))
    outside = table(pipe)["all"][3]
    for call in ("fuse_qkv_projections", "unfuse_qkv_projections"):
        for each in (pipe, plain):
            getattr(each.transformer, call)()
        assert table(pipe)["all"][3] == outside
        assert torch.equal(draw(pipe, steps=1), draw(plain, steps=1))


@pytest.mark.parametrize("budget", ["25%", "100%"])
def test_a_textual_inversion_comes_and_goes(saved, wanted, budget):
    pipe, plain = paged(saved("flux"), budget), resident(saved("flux"))
    outside, vectors = table(pipe)["all"][3], {"<noon>": torch.randn(2, 32)}
    for each in (pipe, plain):
        each.load_textual_inversion(vectors)
    images = [draw(each, steps=1, prompt="a <noon>") for each in (pipe, plain)]
    assert torch.equal(*images)
    pipe.unload_textual_inversion()
    assert torch.equal(draw(pipe), wanted("flux"))
    assert table(pipe)["all"][3] == outside


def test_a_pipeline_is_saved_over_its_own_files(saved, wanted, tmp_path):
    folder = shutil.copytree(saved("flux"), tmp_path / "copy")
    pipe = paged(folder)
    for size in ("1GB", "300KB"):
        pipe.save_pretrained(folder, max_shard_size=size)
        assert torch.equal(draw(pipe), wanted("flux"))
    assert not (folder / "transformer/diffusion_pytorch_model.safetensors").exists()
    assert torch.equal(draw(resident(folder)), wanted("flux"))


def test_deleting_a_pipeline_gives_its_memory_back(saved):
    pipe = paged(saved("flux"))
    draw(pipe)
    cache = weakref.ref(vramp.torch.cache_of(pipe))
    del pipe
    gc.collect()  # diffusers' registry of hooks makes a cycle with the transformer
    assert cache() is None


def test_a_modular_pipeline(saved):
    plain = diffusers.ModularPipeline.from_pretrained(str(saved("flux")))
    plain.load_components()
    pipe = paged(saved("flux"), kind=diffusers.ModularPipeline)
    options = {"prompt": "noon", "height": 16, "width": 16, "num_inference_steps": 2}
    options |= {"max_sequence_length": 24, "output_type": "pt", "output": "images"}
    images = [
        each.to(TORCH_DEVICE)(generator=torch.Generator().manual_seed(1), **options)
        for each in (pipe, aligned(plain))
    ]
    assert torch.equal(*images)
    assert vramp.torch.stats(pipe).evictions > 0


def peak_during(work):
    """How far it raises the process's memory. The heap first gives back what it could reuse."""

    def memory(field):
        return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) << 10

    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = memory("VmRSS")
    work()
    return memory("VmHWM") - before


@on_the_host
def test_no_component_has_to_fit_in_memory(tmp_path):
    def use(dtype):
        draw(pipe := paged(tmp_path, "8MiB", dtype=dtype), steps=1)
        pipe.save_pretrained(tmp_path / "copy", max_shard_size="4MB")

    (pipe := build("flux", layers=5, heads=24).to(torch.bfloat16)).save_pretrained(tmp_path)
    stored = sum(weight.nbytes for weight in pipe.transformer.parameters())
    draw(pipe, steps=1)  # PyTorch keeps the kernels that it makes for these shapes
    del pipe
    for dtype in (torch.float32, torch.bfloat16):
        assert peak_during(functools.partial(use, dtype)) < 0.7 * stored
    shutil.rmtree(tmp_path)


@pytest.mark.parametrize(("name", "part"), [("flux", "transformer"), ("sdxl", "unet")])
def test_repeated_blocks_compile_no_more_often_than_resident_ones(saved, wanted, name, part):
    def graphs_of(pipe, backend):
        graphs = []
        torch.compiler.reset()
        getattr(pipe, part).compile_repeated_blocks(
            backend=lambda *args: graphs.append(0) or backend(*args), fullgraph=True
        )
        for _ in range(2):
            torch.testing.assert_close(draw(pipe), wanted(name))
        return len(graphs)

    draw(pipe := paged(saved(name)))
    ours = graphs_of(pipe, torch._dynamo.lookup_backend("aot_eager"))
    assert 0 < ours == graphs_of(resident(saved(name)), lambda graph, _: graph)
