# SPDX-License-Identifier: MIT

# Files and the transfer pipeline
library_sources += \
	drv/file.c drv/file.h
