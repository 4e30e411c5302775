# SPDX-License-Identifier: MIT
"""`python -m vramp.torch.bench`: paged models beside resident ones and beside accelerate."""
