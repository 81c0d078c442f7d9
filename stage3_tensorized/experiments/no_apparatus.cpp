// The linker takes this from the library only for a program that does not define apparatus() itself.
#include "apparatus.h"

flashladder::paper::Apparatus flashladder::paper::apparatus() { return {}; }
