#include "cli/program.h"

int main(int argc, char** argv) { return flashladder::cli::run_program(argc, argv); }
