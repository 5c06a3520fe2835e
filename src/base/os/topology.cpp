#include "base/os/topology.h"

#include <hwloc.h>

#include <algorithm>
#include <memory>

namespace dunnock::base {
namespace {

/// What this process may use, or null. It is never freed, since other threads may read it until the process ends.
hwloc_topology_t topology() {
  static hwloc_topology* const loaded = []() -> hwloc_topology_t {
    hwloc_topology_t own = nullptr;
    if (hwloc_topology_init(&own) != 0) return nullptr;
    // Linux says all that is needed, and hwloc prints a warning where the processor contradicts it.
    hwloc_topology_set_components(own, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, "x86");
    hwloc_topology_set_flags(own, HWLOC_TOPOLOGY_FLAG_IS_THISSYSTEM | HWLOC_TOPOLOGY_FLAG_RESTRICT_TO_CPUBINDING |
                                      HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING);
    return hwloc_topology_load(own) == 0 ? own : nullptr;
  }();
  return loaded;
}

/// For the objects of a type that have any cores, calls `visit(object, its number of cores)`.
template <class Visitor>
void each_with_cores(hwloc_obj_type_t type, const Visitor& visit) {
  if (topology() == nullptr) return;
  for (hwloc_obj_t object = nullptr; (object = hwloc_get_next_obj_by_type(topology(), type, object)) != nullptr;) {
    const int cores = hwloc_get_nbobjs_inside_cpuset_by_type(topology(), object->cpuset, HWLOC_OBJ_CORE);
    if (cores > 0) visit(*object, static_cast<std::size_t>(cores));
  }
}

}  // namespace

std::size_t core_cache_bytes() {
  std::size_t least = 0;
  each_with_cores(HWLOC_OBJ_L2CACHE, [&](const hwloc_obj& cache, std::size_t cores) {
    const std::size_t share = cache.attr->cache.size / cores;
    if (least == 0 || share < least) least = share;
  });
  return least;
}

bool interleave_over_nodes(std::byte* start, std::size_t bytes, std::size_t threads) {
  const std::unique_ptr<hwloc_bitmap_s, void (*)(hwloc_bitmap_t)> nodes(hwloc_bitmap_alloc(), hwloc_bitmap_free);
  if (!nodes) return false;
  std::size_t most_cores = 0;
  each_with_cores(HWLOC_OBJ_NUMANODE, [&](const hwloc_obj& node, std::size_t cores) {
    hwloc_bitmap_set(nodes.get(), node.os_index);
    most_cores = std::max(most_cores, cores);
  });
  if (hwloc_bitmap_weight(nodes.get()) < 2 || threads <= most_cores) return false;
  // A container may forbid it, which costs only speed.
  hwloc_set_area_membind(topology(), start, bytes, nodes.get(), HWLOC_MEMBIND_INTERLEAVE, HWLOC_MEMBIND_BYNODESET);
  return true;
}

}  // namespace dunnock::base
