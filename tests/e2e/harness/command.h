#pragma once

#include "lab/command.h"
