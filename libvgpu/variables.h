// HAMi's variables, for a process that has no limits file. They are read once.
#pragma once

#include "grant.h"

enum grant_state variables_read(void);
struct limit variables_limit(int ordinal, int index);
