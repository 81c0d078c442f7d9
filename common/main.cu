// Makes a step a program that checks and times itself, with nothing but nvcc. Each step's first comment has the line.
//
// It checks a few rows of one head, and takes the mean of ten calls. ./run steps does both with more care.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <vector>

#include <cuda_fp16.h>

// A step defines one of these. The others are null.
[[gnu::weak]] void attention(const __half* q, const __half* k, const __half* v, __half* o, int batch, int heads,
                             int seq, int dim, bool causal);
[[gnu::weak]] void attention_backward(const __half* q, const __half* k, const __half* v, const __half* o,
                                      const float* lse, const __half* d_o, __half* dq, __half* dk, __half* dv,
                                      int batch, int heads, int seq, int dim, bool causal);
[[gnu::weak]] void decode(const __half* q, const __half* k, const __half* v, __half* o, int batch, int heads, int seq,
                          int dim);

namespace checker {  // a step may use the same names

#ifdef FP8
constexpr double kAllowedError = 0.07;
#else
constexpr double kAllowedError = 0.003;
#endif

constexpr int kDim = 128;

void require(cudaError_t error) {
  if (error == cudaSuccess) return;
  std::fprintf(stderr, "CUDA reports: %s\n", cudaGetErrorString(error));
  std::exit(2);
}

/// The host's copy of some rows, and the GPU's.
template <class T>
struct Rows {
  std::vector<T> host;
  T* gpu = nullptr;

  explicit Rows(std::vector<T> values) : host(std::move(values)) {
    require(cudaMalloc(&gpu, host.size() * sizeof(T)));
    send();
  }
  Rows(const Rows&) = delete;
  ~Rows() { cudaFree(gpu); }

  void send() { require(cudaMemcpy(gpu, host.data(), host.size() * sizeof(T), cudaMemcpyHostToDevice)); }
  void fetch() { require(cudaMemcpy(host.data(), gpu, host.size() * sizeof(T), cudaMemcpyDeviceToHost)); }
  double operator()(size_t row, int col) const { return float(host[row * kDim + col]); }
};

std::vector<__half> zeros(size_t rows) { return std::vector<__half>(rows * kDim); }

/// Drawing each value would take many seconds, as nvcc does not optimise host code. So long tensors repeat themselves.
std::vector<__half> normal(size_t rows) {
  constexpr size_t kPeriod = 500'009;  // a prime, so that no two rows are the same
  static std::mt19937 random;
  std::normal_distribution<float> draw;
  std::vector<__half> values(rows * kDim);
  for (size_t i = 0; i < std::min(kPeriod, values.size()); ++i) values[i] = draw(random);
  for (size_t i = kPeriod; i < values.size(); i += kPeriod) {
    std::copy_n(values.data(), std::min(kPeriod, values.size() - i), values.data() + i);
  }
  return values;
}

double dot(const Rows<__half>& a, size_t i, const Rows<__half>& b, size_t j) {
  double sum = 0;
  for (int col = 0; col < kDim; ++col) sum += a(i, col) * b(j, col);
  return sum;
}

/// Prints one line, and returns whether the result is right.
bool check_and_time(bool causal) {
  const int heads = decode ? 8 : 32, seq = decode ? 32'768 : 2048, queries = decode ? 1 : seq;
  const size_t q_rows = size_t{1} * heads * queries, k_rows = size_t{1} * heads * seq;
  Rows q(normal(q_rows)), k(normal(k_rows)), v(normal(k_rows)), o(zeros(q_rows));
  Rows d_o(zeros(q_rows)), dq(zeros(q_rows)), dk(zeros(k_rows)), dv(zeros(k_rows));
  Rows lse(std::vector<float>(q_rows, std::log(seq)));
  const auto call = [&] {
    if (attention) attention(q.gpu, k.gpu, v.gpu, o.gpu, 1, heads, seq, kDim, causal);
    if (decode) decode(q.gpu, k.gpu, v.gpu, o.gpu, 1, heads, seq, kDim);
    if (attention_backward)
      attention_backward(q.gpu, k.gpu, v.gpu, o.gpu, lse.gpu, d_o.gpu, dq.gpu, dk.gpu, dv.gpu, 1, heads, seq, kDim,
                         causal);
    require(cudaGetLastError());
  };

  // The formulas in double, for the last head. dO is zero in all other rows, so that these make the whole gradient.
  const size_t first_query = q_rows - queries, first_key = k_rows - seq;
  const double scale = 1 / std::sqrt(kDim);
  std::vector<double> due_o(queries * kDim), due_dq(queries * kDim), due_dk(seq * kDim), due_dv(seq * kDim);
  for (int row = queries - 1; row >= 0; row -= 61) {
    const size_t query = first_query + row;
    std::vector<double> p(causal ? row + 1 : seq);
    double sum = 0, delta = 0;
    for (size_t key = 0; key < p.size(); ++key) sum += p[key] = std::exp(scale * dot(q, query, k, first_key + key));
    for (size_t key = 0; key < p.size(); ++key) {
      p[key] /= sum;
      for (int col = 0; col < kDim; ++col) due_o[row * kDim + col] += p[key] * v(first_key + key, col);
    }
    if (!attention_backward) continue;

    lse.host[query] = std::log(sum);
    std::ranges::copy(normal(1), &d_o.host[query * kDim]);
    for (int col = 0; col < kDim; ++col) o.host[query * kDim + col] = float(due_o[row * kDim + col]);
    for (int col = 0; col < kDim; ++col) delta += d_o(query, col) * due_o[row * kDim + col];
    for (size_t key = 0; key < p.size(); ++key) {
      const double ds = scale * p[key] * (dot(d_o, query, v, first_key + key) - delta);
      for (int col = 0; col < kDim; ++col) {
        due_dq[row * kDim + col] += ds * k(first_key + key, col);
        due_dk[key * kDim + col] += ds * q(query, col);
        due_dv[key * kDim + col] += p[key] * d_o(query, col);
      }
    }
  }
  o.send(), d_o.send(), lse.send();
  call();

  double wrong = 0, all = 0;
  const auto compare = [&](Rows<__half>& got, const std::vector<double>& due) {
    got.fetch();
    for (size_t i = 0; i < due.size(); ++i) {
      if (due[i] != 0) wrong += std::pow(float(got.host[got.host.size() - due.size() + i]) - due[i], 2);
      all += due[i] * due[i];
    }
  };
  if (attention_backward) {
    compare(dq, due_dq), compare(dk, due_dk), compare(dv, due_dv);
    d_o.host = normal(q_rows);  // zeros draw less power, and would run faster
    d_o.send();
  } else {
    compare(o, due_o);
  }
  const double error = std::sqrt(wrong / all);

  constexpr int kCalls = 10;
  cudaEvent_t start, end;
  float milliseconds = 0;
  cudaEventCreate(&start), cudaEventCreate(&end);
  for (int i = 0; i < kCalls; ++i) call();  // wakes the card
  cudaEventRecord(start);
  for (int i = 0; i < kCalls; ++i) call();
  cudaEventRecord(end);
  require(cudaEventSynchronize(end));
  cudaEventElapsedTime(&milliseconds, start, end);
  milliseconds /= kCalls;

  const double flops = (attention_backward ? 10.0 : 4.0) * q_rows * seq * kDim / (causal ? 2 : 1);
  std::printf("%d heads, seq %d, dim %d%s: %s with an error of %.1e, %.3g ms, %.3g TFLOP/s\n", heads, seq, kDim,
              causal ? ", causal" : "", error < kAllowedError ? "pass" : "FAILED", error, milliseconds,
              flops / milliseconds / 1e9);
  return error < kAllowedError;
}

}  // namespace checker

int main() { return checker::check_and_time(false) && (decode || checker::check_and_time(true)) ? 0 : 1; }
