# SPDX-License-Identifier: MIT
import gc
import os
import sys

import pytest

os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")


def pytest_addoption(parser):
    add = parser.getgroup("architectures", "the sweep in test_architectures.py").addoption
    add("--all-architectures", action="store_true", help="every model type, instead of a sample")
    add("--architecture", action="append", metavar="TYPE", help="this model type; may be repeated")
    add("--architecture-seed", type=int, default=0, metavar="N", help="draws another sample")


def pytest_collection_finish():
    # Tests collect garbage, which takes long if it has to walk all of torch and transformers.
    gc.freeze()


@pytest.fixture(autouse=True)
def seed():
    if torch := sys.modules.get("torch"):
        torch.manual_seed(0)


@pytest.fixture(scope="session")
def checkpoint(tmp_path_factory):
    """Gives the folder of one of the small models in models.py."""
    from models import save

    root = tmp_path_factory.mktemp("checkpoints")

    def folder(name):
        if not (root / name).exists():
            save(name, root / name)
        return root / name

    return folder
