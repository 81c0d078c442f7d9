// What stage3/short can run, and where it is faster than stage 3's other kernels. The borders were measured on an H100:
// against tlp and its backward pass, and for other cards and for dropout against the kernels on mma.sync.
#pragma once

#include <optional>
#include <string>

#include "base/refuse.h"
#include "plan.h"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::short_heads {

inline std::optional<std::string> refuses(const Problem& problem, const Device& device) {
  const std::int64_t keys = problem.k.shape.seq;
  if (keys > kMostKeys) return sentence("takes at most ", kMostKeys, " keys, not ", keys);
  const int bytes = ForwardPlan(problem, device).shared_bytes;
  if (bytes <= device.shared_bytes) return std::nullopt;
  return sentence("needs ", bytes, " bytes of shared memory for ", keys, " keys, and ", device.name, " has ",
                  device.shared_bytes);
}

inline bool backward_fits(const BackwardProblem& problem, const Device& device) {
  const Shape& k = problem.forward.k.shape;
  return k.seq <= kMostKeys && k.dim <= kWidest &&
         BackwardPlan(problem.forward, device).shared_bytes <= device.shared_bytes;
}

inline bool competes_with_wgmma(const Problem& problem, const Device& device) {
  return device.sm == 90 && problem.dropout.p == 0;
}

/// wgmma is much faster than mma.sync. So on Hopper this kernel wins where tlp's tiles of 128 or 256 rows, and of 64 or
/// 128 columns, would be mostly padding.
inline bool forward_pays(const Problem& problem, const Device& device) {
  const std::int64_t queries = problem.q.shape.seq, keys = problem.k.shape.seq, dim = problem.q.shape.dim;
  if (!competes_with_wgmma(problem, device)) return keys <= 80 || std::max(queries, keys) <= 208;
  if (keys <= 80) return dim <= 80 || queries <= 80;
  if (keys <= 144 && queries <= 144) return queries > 128 || dim <= (queries <= 112 ? 80 : 32);
  return dim <= 64 && (queries <= 64 || (queries > 256 && queries <= 272));
}

/// One launch saves so much that it wins almost wherever it fits, if there are enough heads to fill the card.
inline bool backward_pays(const BackwardProblem& backward, const Device& device) {
  const Problem& problem = backward.forward;
  const std::int64_t queries = problem.q.shape.seq, keys = problem.k.shape.seq, dim = problem.q.shape.dim;
  const BackwardPlan plan(problem, device);
  const bool is_tiny = std::int64_t{plan.group} * strips_of(queries) * strips_of(keys) * plan.sizes.width <= 4096;
  if (3 * plan.blocks < 2 * std::int64_t{device.multiprocessors} && !is_tiny) return false;
  if (plan.in_parts) return keys <= 80 || std::max(queries, keys) <= 128;
  if (keys <= 208) return true;
  if (!competes_with_wgmma(problem, device) || backward.deterministic) return problem.dropout.p == 0;
  const bool fills_wgmma_tiles = dim > 48 && dim <= 64 && keys <= 256 && problem.mask == Mask::none;
  return dim <= 80 && !fills_wgmma_tiles;
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::short_heads
