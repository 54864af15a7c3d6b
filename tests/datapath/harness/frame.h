#pragma once

#include "lab/frame.h"
