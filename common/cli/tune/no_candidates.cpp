// The linker takes this from the library only for a program that does not define candidates() itself.
#include "cli/tune/candidates.h"

std::vector<flashladder::tune::Candidate> flashladder::tune::candidates() { return {}; }
