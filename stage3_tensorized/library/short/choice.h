// What stage3/short can run, and where it is faster than stage 3's other kernels. The borders were measured on an H100:
// against tlp and its backward pass, and for other cards and for dropout against the kernels on mma.sync.
#pragma once

#include <optional>
#include <string>

#include "../tlp/choice.h"
#include "base/refuse.h"
#include "plan.h"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::short_heads {

/// Why a table has no kernel for the problem.
inline std::optional<std::string> lacks_kernel(const Problem& problem, std::span<const Sizes> table) {
  const Sizes largest = table.back();
  const char* const when = is_general(problem) ? " with a bias, soft-capping or a v of another width" : "";
  const std::int64_t keys = problem.k.shape.seq, dim = widest_dim(problem);
  if (keys > most_keys(largest)) return sentence("takes at most ", most_keys(largest), " keys", when, ", not ", keys);
  if (dim > largest.width) return sentence("takes head dimensions up to ", largest.width, when, ", not ", dim);
  if (is_general(problem) && problem.dropout.p != 0) return sentence("has no dropout", when);
  if (!problem.bias) return std::nullopt;
  if (keys == 0 || is_empty(problem.q.shape)) return "takes a bias only if there are queries and keys";
  if (problem.bias->type == BiasType::boolean || tlp::has_type_of_q(*problem.bias, problem)) return std::nullopt;
  return "takes a bias only in q's type, or a boolean one";  // it is packed in that type
}

inline std::optional<std::string> refuses(const Problem& problem, const Device& device) {
  if (auto reason = lacks_kernel(problem, table_for(problem, false))) return reason;
  const int bytes = ForwardPlan(problem, device).shared_bytes;
  if (bytes <= device.shared_bytes) return std::nullopt;
  return sentence("needs ", bytes, " bytes of shared memory for ", problem.k.shape.seq, " keys, and ", device.name,
                  " has ", device.shared_bytes);
}

inline bool backward_fits(const BackwardProblem& backward, const Device& device) {
  const Problem& problem = backward.forward;
  if (backward.deterministic && backward.d_bias != nullptr) return false;  // the blocks add to it in any order
  return !lacks_kernel(problem, table_for(problem, true)) &&
         BackwardPlan(problem, device).shared_bytes <= device.shared_bytes;
}

inline bool competes_with_wgmma(const Problem& problem, const Device& device) {
  return device.sm == 90 && problem.dropout.p == 0;
}

/// A packed copy of the bias is worth its time and its memory only if it is read several times.
inline bool packing_pays(const Problem& problem) {
  const Shape& q = problem.q.shape;
  return 4 * BiasTiles(problem).count() <=
         q.batch * q.heads * strips_of(q.seq) * strips_in_whole_pieces(problem.k.shape.seq);
}

/// wgmma is much faster than mma.sync. So on Hopper this kernel wins where tlp's tiles of 128 or 256 rows, and of 64 or
/// 128 columns, would be mostly padding.
inline bool forward_pays(const Problem& problem, const Device& device) {
  const std::int64_t queries = problem.q.shape.seq, keys = problem.k.shape.seq, dim = problem.q.shape.dim;
  if (!packing_pays(problem)) return false;
  if (problem.bias || !competes_with_wgmma(problem, device)) return keys <= 80 || std::max(queries, keys) <= 208;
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
  if (!packing_pays(problem)) return false;
  if (3 * plan.blocks < 2 * std::int64_t{device.multiprocessors} && !is_tiny) return false;
  if (plan.in_parts) return keys <= 80 || std::max(queries, keys) <= 128;
  if (keys <= 208) return true;
  if (!competes_with_wgmma(problem, device) || backward.deterministic) return problem.dropout.p == 0;
  const bool fills_wgmma_tiles = dim > 48 && dim <= 64 && keys <= 256 && problem.mask == Mask::none;
  return dim <= 80 && !fills_wgmma_tiles;
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::short_heads
