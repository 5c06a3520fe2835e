#pragma once

#include <cstddef>

// The machine's caches and NUMA nodes, as hwloc sees them. A build without it knows of neither.
namespace dunnock::base {

/// The least second-level cache that a core has to itself, or has its share of. 0 if unknown.
std::size_t core_cache_bytes();

/// If `threads` need the cores of several nodes, spreads untouched pages evenly over the nodes. Otherwise a matrix
/// would lie in the node of the thread that packed it, and all threads would read from one node at a time. Returns
/// whether that was called for.
bool interleave_over_nodes(std::byte* start, std::size_t bytes, std::size_t threads);

}  // namespace dunnock::base
