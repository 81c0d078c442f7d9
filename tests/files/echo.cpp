// For read_back.py:  files_echo INPUT OUTPUT LAYOUT  writes q as o, and the first element of each of its rows as lse.
#include <string_view>
#include <vector>

#include "cli/files/tensor_files.h"

int main(int argc, char** argv) {
  using namespace flashladder;
  if (argc != 4) return 2;
  const auto layout = std::string_view(argv[3]) == "bshd" ? files::Layout::bshd : files::Layout::bhsd;
  const files::Inputs inputs = files::read_inputs(argv[1], {layout});

  const reference::Tensor& q = inputs.q;
  std::vector<float> lse;
  for (std::size_t i = 0; i < q.bits.size(); i += q.shape.dim) lse.push_back(reference::decode(q.bits[i], q.dtype));
  files::write_outputs(argv[2], q, lse, inputs.arrangement);
}
