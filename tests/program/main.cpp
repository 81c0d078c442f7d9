// The program with every kernel, and with the paper's experiments that need no apparatus.
#include "cli/program.h"
#include "experiments/experiment.h"

int main(int argc, char** argv) {
  using namespace flashladder;
  return cli::run_program(argc, argv, {.paper = [](const cli::Options& options) { return paper::run(options, {}); }});
}
