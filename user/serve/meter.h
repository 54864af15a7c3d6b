#pragma once

#include "usage/meter.h"
