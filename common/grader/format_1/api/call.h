// Lab folders of format 1 include this header by this name.
#pragma once

#include "base/call.h"
