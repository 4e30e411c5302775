# SPDX-License-Identifier: MIT
import os
import subprocess
import sys
from pathlib import Path


def test_each_of_two_ranks_pages_its_own_part(checkpoint, tmp_path):
    def start(rank):
        program = Path(__file__).with_name("two_ranks.py")
        command = [sys.executable, program, rank, tmp_path / "meeting", checkpoint("llama")]
        environment = {"RANK": rank, "LOCAL_RANK": rank, "WORLD_SIZE": "2"}
        environment |= {"GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": ""}
        return subprocess.Popen(command, env=os.environ | environment)

    ranks = [start(rank) for rank in "01"]
    try:
        assert [rank.wait(300) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()
