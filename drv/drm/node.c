// SPDX-License-Identifier: MIT
/* Finding DRM nodes, and opening them and /dev/udmabuf or saying why not. */
#include <fcntl.h>
#include <grp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>
#include <xf86drm.h>

#include "base/kernel_file.h"
#include "drv/drm/drm.h"
#include "drv/mapping.h"

#define MOST_DEVICES 64
#define PREFIX "drm:"
#define UDMABUF "/dev/udmabuf"
#define USUAL_UDMABUF_LIMIT (64 * MIB)

const char *drm_node_path(const struct vramp_device_info *info)
{
	return info->name + strlen(PREFIX);
}

/* Names the group to join, where there is one. */
static int explain_closed(const char *path)
{
	struct group entry, *group = NULL;
	char strings[4096], number[16];
	struct stat status;

	if (stat(path, &status) || !status.st_gid || (status.st_mode & 0060) != 0060)
		return fail(EACCES,
			    "%s is closed to all but its owner: udev's usual rules give it to the "
			    "group render or video",
			    path);
	getgrgid_r(status.st_gid, &entry, strings, sizeof(strings), &group);
	snprintf(number, sizeof(number), "%u", status.st_gid);
	return fail(EACCES,
		    "%s is for the group %s, which this process is not in: add the user to it and "
		    "log in again; in a container, docker run --group-add %s",
		    path, group ? group->gr_name : number, number);
}

static int explain_unopened(const char *path)
{
	int code = errno;

	if (code == EPERM)
		return fail(
			EACCES,
			"a device filter refuses %s: docker run --device %s, or DeviceAllow= in "
			"a systemd unit",
			path, path);
	return fail(code, "cannot open %s: %m%s", path, code == EMFILE ? "; check ulimit -n" : "");
}

int drm_node_open(const char *path, int *fd)
{
	*fd = open(path, O_RDWR | O_CLOEXEC);
	if (*fd < 0)
		return errno == EACCES ? explain_closed(path) : explain_unopened(path);
	/* The first to open a card becomes its master, which would shut a display server out. */
	drmDropMaster(*fd);
	return 0;
}

int drm_udmabuf_open(int *fd)
{
	*fd = open(UDMABUF, O_RDWR | O_CLOEXEC);
	if (*fd >= 0)
		return 0;
	if (errno == ENOENT)
		return fail(ENODEV,
			    "there is no " UDMABUF ": use a kernel with CONFIG_UDMABUF; in a "
			    "container, docker run --device " UDMABUF);
	if (errno == EACCES)
		return fail(EACCES,
			    UDMABUF " is closed to this process: add the user to the group "
				    "render, and install 70-vramp.rules, which lets that group in");
	return explain_unopened(UDMABUF);
}

uint64_t drm_udmabuf_limit(void)
{
	long megabytes = (long)kernel_number(0, "", "/sys/module/udmabuf/parameters/size_limit_mb");

	return megabytes > 0 ? (uint64_t)megabytes * MIB : USUAL_UDMABUF_LIMIT;
}

/* The last name in the target of a link under the node's folder in sysfs. */
static bool read_link_name(dev_t node, const char *link, char *name, size_t size)
{
	char path[96], target[256] = "";

	snprintf(path, sizeof(path), "/sys/dev/char/%u:%u/%s", major(node), minor(node), link);
	if (readlink(path, target, sizeof(target) - 1) < 0)
		return false;
	snprintf(name, size, "%s", basename(target));
	return true;
}

/* sysfs needs no access, but names the driver of the bus's device, if it has one at all. */
static void read_driver(const char *path, char *name, size_t size)
{
	drmVersionPtr version = NULL;
	struct stat status;
	int fd;

	if (!drm_node_open(path, &fd)) {
		version = drmGetVersion(fd);
		close(fd);
	}
	if (version)
		snprintf(name, size, "%s", version->name);
	else if (!stat(path, &status) &&
		 !read_link_name(status.st_rdev, "device/driver", name, size))
		read_link_name(status.st_rdev, "device", name, size);
	drmFreeVersion(version);
}

static void describe_node(const drmDevice *device, const char *path, struct vramp_device_info *info)
{
	snprintf(info->name, sizeof(info->name), PREFIX "%s", path);
	read_driver(path, info->description, sizeof(info->description));
	info->total_bytes = mapping_physical_bytes();
	info->free_bytes = mapping_available_bytes();
	info->granularity = DRM_GRANULARITY;
	info->numa_node = -1;
	if (device->bustype != DRM_BUS_PCI)
		return;
	snprintf(info->pci_address, sizeof(info->pci_address), "%04x:%02x:%02x.%x",
		 device->businfo.pci->domain, device->businfo.pci->bus, device->businfo.pci->dev,
		 device->businfo.pci->func);
	info->numa_node = (int32_t)kernel_number(-1, "", "/sys/bus/pci/devices/%s/numa_node",
						 info->pci_address);
}

struct node {
	const drmDevice *device;
	const char *path;
};

/* Devices of every bus. Render nodes come first, since they ask for the least privilege. */
struct nodes {
	drmDevicePtr devices[MOST_DEVICES];
	int device_count;
	struct node nodes[2 * MOST_DEVICES];
	size_t count;
};

static int compare_nodes(const void *left, const void *right)
{
	const struct node *a = left, *b = right;

	return strverscmp(a->path, b->path);
}

static void list_nodes(struct nodes *list)
{
	static const int types[] = { DRM_NODE_RENDER, DRM_NODE_PRIMARY };
	int found = drmGetDevices2(0, list->devices, MOST_DEVICES);

	list->device_count = found < 0 ? 0 : (int)min_u64((uint64_t)found, MOST_DEVICES);
	list->count = 0;
	for (size_t type = 0; type < ARRAY_SIZE(types); type++) {
		size_t first = list->count;

		for (int i = 0; i < list->device_count; i++) {
			const drmDevice *device = list->devices[i];

			if (device->available_nodes & 1 << types[type])
				list->nodes[list->count++] =
					(struct node){ device, device->nodes[types[type]] };
		}
		qsort(list->nodes + first, list->count - first, sizeof(struct node), compare_nodes);
	}
}

static bool is_same_node(const char *path, const struct stat *wanted)
{
	struct stat status;

	return S_ISCHR(wanted->st_mode) && !stat(path, &status) &&
	       status.st_rdev == wanted->st_rdev;
}

/* Describes the first node from `index` on that is the wanted one, or any if that is NULL. */
static bool describe_first(size_t index, const struct stat *wanted, struct vramp_device_info *info)
{
	struct nodes list;

	list_nodes(&list);
	while (wanted && index < list.count && !is_same_node(list.nodes[index].path, wanted))
		index++;
	if (index < list.count)
		describe_node(list.nodes[index].device, list.nodes[index].path, info);
	drmFreeDevices(list.devices, list.device_count);
	return index < list.count;
}

int drm_describe(unsigned int index, struct vramp_device_info *info)
{
	if (describe_first(index, NULL, info))
		return 0;
	return fail(ENODEV, "there is no DRM node in /dev/dri: load a GPU's driver, or vgem for "
			    "none; in a container, docker run --device /dev/dri");
}

int drm_node_find(const char *path, struct vramp_device_info *info)
{
	struct stat wanted;

	if (path[0] != '/')
		return fail(EINVAL,
			    "'drm:%.64s' is no device: use drm, or a node's whole path, as "
			    "in drm:/dev/dri/card0",
			    path);
	if (stat(path, &wanted))
		return fail(ENODEV, "cannot find %.200s: %m; `vramp info` lists the DRM nodes",
			    path);
	if (describe_first(0, &wanted, info))
		return 0;
	return fail(ENODEV, "%.200s is not a DRM node; `vramp info` lists them", path);
}
