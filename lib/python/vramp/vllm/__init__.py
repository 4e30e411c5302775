# SPDX-License-Identifier: MIT
"""vramp in vLLM. doc/engines.md has the command lines.

Every process of every vLLM imports this module, as its plug-in. So it only registers names, and
vLLM imports what is behind them when its configuration asks for one.
"""

import logging
from collections.abc import Callable
from typing import Any

from . import load_format


def _register_connector() -> None:
    from vllm.distributed.kv_transfer.kv_connector.factory import KVConnectorFactory

    KVConnectorFactory.register_connector("VrampConnector", __name__, "VrampConnector")


_REGISTRARS: list[Callable[[], None]] = [
    _register_connector,
    load_format.register,
    load_format.make_paging_eager,
]


def register() -> None:
    """The entry point in `vllm.general_plugins`. No version of vLLM makes it raise."""
    for registrar in _REGISTRARS:
        try:
            registrar()
        except Exception:
            logging.getLogger("vramp").debug("%s failed", registrar.__name__, exc_info=True)


def __getattr__(name: str) -> Any:
    if name not in ("VrampConnector", "VrampSpec"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from . import connector

    return getattr(connector, name)
