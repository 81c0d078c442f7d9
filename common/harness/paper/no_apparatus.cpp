#include "harness/paper/apparatus.h"

flashladder::paper::Apparatus flashladder::paper::apparatus() { return {}; }
