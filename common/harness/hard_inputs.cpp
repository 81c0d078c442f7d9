#include "harness/hard_inputs.h"

#include <random>

namespace flashladder::harness {

void add_outliers(Inputs& in, float sigma) {
  std::mt19937_64 random(1);
  for (Tensor* tensor : {&in.q, &in.k, &in.v}) {
    const Tensor noise = normal_tensor(tensor->shape, tensor->dtype, random());
    tensor->transform([&](const Index& at, float x) { return random() % 1000 == 0 ? x + sigma * noise[at] : x; });
  }
}

void make_loud_rows(Inputs& in) {
  in.q.transform([](const Index& at, float x) { return at.row % 16 == 0 ? 8 * x : x; });
}

void offset_key_channels(Inputs& in) {
  in.k.transform([](const Index& at, float x) { return at.col < 4 ? x + 60 : x; });
}

void offset_all_scores(Inputs& in) {
  in.q.transform([](const Index& at, float x) { return at.col == 0 ? 30 : x; });
  in.k.transform([](const Index& at, float x) { return at.col == 0 ? x + 40 : x; });
}

}  // namespace flashladder::harness
