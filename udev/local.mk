# SPDX-License-Identifier: MIT

# Examples: each changes who may do what on a machine, so installing puts none of them in force.
udevexampledir = $(docdir)/udev
dist_udevexample_DATA = \
	udev/70-vramp.rules \
	udev/vramp-limits.conf \
	udev/vramp-metrics.service \
	udev/vramp-metrics.timer \
	udev/vramp-service.conf
