/* The Lua scripts that Redis runs, built into the program. */
#pragma once

enum script {
    SCRIPT_ROUND,
    SCRIPT_STRICT,
    SCRIPTS,
};

const char *script_text(enum script script);
