# SPDX-License-Identifier: MIT

# Devices
library_sources += \
	drv/backend.h \
	drv/copy.c \
	drv/device.c drv/device.h drv/device-private.h \
	drv/event.c \
	drv/host/host.c \
	drv/host/queue.c drv/host/queue.h \
	drv/lane.c drv/lane.h \
	drv/region.c drv/region.h \
	drv/seams.c drv/seams.h \
	drv/mapping.c drv/mapping.h \
	drv/stream.c
library_sources += drv/cuda/absent.c

# Files and the transfer pipeline
library_sources += \
	drv/file.c drv/file.h
